/* A waiter is a continuation: it is the tag of a gRPC operation, and names the function that a
 * worker calls when the operation completes. */
#ifndef TOMBOLA_SERVER_WAITER_H
#define TOMBOLA_SERVER_WAITER_H

#include <grpc/grpc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

struct tb_workspace;

/* A member of anything that waits for an operation. Whichever thread resumes a waiter owns it until
 * it waits again, so it needs no lock. */
typedef struct tb_waiter tb_waiter;
typedef void tb_resume(tb_waiter *waiter, struct tb_workspace *workspace, bool succeeded);
struct tb_waiter {
  tb_resume *_Atomic resume;
  grpc_call *call; /* if it belongs to one */
};

/* The tag for an operation after which a worker calls `resume`. */
static inline void *tb_then(tb_waiter *waiter, tb_resume *resume) {
  atomic_store_explicit(&waiter->resume, resume, memory_order_release);
  return waiter;
}

/* Has a worker resume a call's waiter that waits for no operation. Any thread may call this. */
static inline void tb_wake(tb_waiter *waiter) {
  grpc_call *call = waiter->call;
  if (grpc_call_start_batch(call, NULL, 0, tb_then(waiter, waiter->resume), NULL)) abort();
}

#endif
