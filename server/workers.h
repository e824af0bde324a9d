/* The threads that wait on gRPC's completion queue, and run what it completes. */
#ifndef TOMBOLA_SERVER_WORKERS_H
#define TOMBOLA_SERVER_WORKERS_H

#include "server/methods.h"
#include "server/waiter.h"

typedef struct tb_workers tb_workers;

/* Work that lasts for a tick is long. Its pace is due at each further one. */
enum { TB_TICK = 10000000 }; /* nanoseconds */

tombola_status tb_workers_start(tb_service *service, tb_workers **workers, tombola_error *error);
/* No operation may be pending. Accepts NULL. */
void tb_workers_stop(tb_workers *workers);

grpc_completion_queue *tb_workers_queue(const tb_workers *workers);

/* As many workers stay awake as there are calls that have lately brought a request, up to
 * --threads. A call keeps its mark, which starts at 0, for these. */
typedef uint64_t tb_activity;
void tb_workers_add_call(tb_workers *workers);
void tb_workers_note_request(tb_workers *workers, tb_activity *mark);
void tb_workers_remove_call(tb_workers *workers, tb_activity mark);

/* Says that every turn is taken, so that one more worker is needed for brief steps. */
void tb_workers_note_crowd(tb_workers *workers);
/* Says that what this worker is doing is long, so that another takes its place. */
void tb_workers_step_aside(tb_workspace *workspace);

uint32_t tb_workers_wanted(const tb_workers *workers);
uint32_t tb_workers_long_steps(const tb_workers *workers);
void tb_workers_add_metrics(tb_workers *workers, tb_metrics *total);

#endif
