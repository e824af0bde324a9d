/* The threads that wait on gRPC's completion queue, and resume the waiters that it returns.
 *
 * Threads that share a queue take turns at its socket, so each message wakes a second thread and
 * runs on cold caches. So only as many workers are awake as there are active calls, up to
 * --threads. A monitor looks at them every 10 ms. A worker that it finds still at the same event is
 * stuck, as in a step that outran its estimate, and another is woken or started beside it.
 *
 * Further workers, of low priority, run only the queue of long steps. */
#ifndef TOMBOLA_SERVER_WORKERS_H
#define TOMBOLA_SERVER_WORKERS_H

#include "server/workspace.h"

typedef struct tb_workers tb_workers;

/* Stop them whether or not this succeeds. No operation may be pending by then. Accepts NULL. */
tombola_status tb_workers_start(tb_service *service, tb_workers **out, tombola_error *error);
void tb_workers_stop(tb_workers *workers);

grpc_completion_queue *tb_workers_queue(const tb_workers *workers);
/* How many should be awake. */
uint32_t tb_workers_wanted(const tb_workers *workers);
void tb_workers_add_metrics(tb_workers *workers, tb_metrics *total);

#endif
