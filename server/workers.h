/* The threads that wait on gRPC's completion queue, and run what it completes. */
#ifndef TOMBOLA_SERVER_WORKERS_H
#define TOMBOLA_SERVER_WORKERS_H

#include <stdatomic.h>

#include "server/methods.h"

typedef struct tb_workers tb_workers;

/* The first member of anything that waits for an operation. Whichever thread resumes a waiter owns
 * it until it waits again, so it needs no lock. */
typedef struct tb_waiter tb_waiter;
typedef void tb_resume(tb_waiter *waiter, tb_workspace *workspace, bool succeeded);
struct tb_waiter {
  tb_resume *_Atomic resume;
};

/* The tag for an operation after which a worker calls `resume`. */
static inline void *tb_then(tb_waiter *waiter, tb_resume *resume) {
  atomic_store_explicit(&waiter->resume, resume, memory_order_release);
  return waiter;
}

tombola_status tb_workers_start(tb_service *service, tb_workers **workers, tombola_error *error);
/* No operation may be pending. Accepts NULL. */
void tb_workers_stop(tb_workers *workers);

grpc_completion_queue *tb_workers_queue(const tb_workers *workers);

/* As many workers stay awake as there are calls that may bring steps, up to --threads. */
void tb_workers_add_call(tb_workers *workers);
void tb_workers_remove_call(tb_workers *workers);

uint32_t tb_workers_long_steps(tb_workers *workers);
void tb_workers_add_metrics(tb_workers *workers, tb_metrics *total);

#endif
