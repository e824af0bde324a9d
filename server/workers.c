#include "server/workers.h"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <time.h>

#include "core/base/error.h"
#include "server/call.h"
#include "server/host.h"

enum { TICK_NANOSECONDS = 10000000, TICKS_IN_A_SECOND = 100, TICKS_BETWEEN_COUNTS = 4 };
/* On a busy CPU, a long step gets about a tenth of the time that a short one does. */
enum { LONG_STEP_NICENESS = 10 };

typedef struct worker {
  tb_workspace workspace;
  tb_workers *workers;
  pthread_t thread;
  tb_number event;     /* rises as it starts and ends each event, so it is odd during one */
  uint64_t seen_event; /* `event` at the monitor's last look */
  struct worker *older;
} worker;

/* Only the monitor adds workers, and none leaves before all stop. */
struct tb_workers {
  tb_service *service;
  grpc_completion_queue *queue;
  tb_pool *pools[2]; /* by is_long; a pool's threads inherit the priority of those that use it */
  pthread_t monitor;
  bool has_monitor;
  worker *_Atomic newest;
  atomic_uint count, stuck; /* of the workers for short steps */

  pthread_mutex_t lock; /* guards changes to all below */
  pthread_cond_t needed;
  atomic_uint awake, wanted;
  atomic_bool stopping;
};

/* Stuck workers can leave many more threads than --threads. Those sleep with no memory at all. */
static void sleep_while_spare(worker *self) {
  tb_workers *workers = self->workers;
  if (workers->awake <= workers->wanted) return;
  if (tb_workspace_is_oversized(&self->workspace)) tb_workspace_shrink(&self->workspace);
  if (workers->count - workers->awake > workers->service->options.threads)
    tb_workspace_free(&self->workspace);
  pthread_mutex_lock(&workers->lock);
  workers->awake--;
  while (workers->awake >= workers->wanted && !workers->stopping)
    pthread_cond_wait(&workers->needed, &workers->lock);
  workers->awake++;
  pthread_mutex_unlock(&workers->lock);
}

static void *work(void *context) {
  worker *self = context;
  tb_workspace *workspace = &self->workspace;
  for (;;) {
    sleep_while_spare(self);
    const gpr_timespec deadline = tb_workspace_is_oversized(workspace)
                                      ? tb_deadline_in(1000 * TB_IDLE_SECONDS)
                                      : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const grpc_event event = grpc_completion_queue_next(self->workers->queue, deadline, NULL);
    if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
    if (event.type == GRPC_QUEUE_TIMEOUT) {
      tb_workspace_shrink(workspace);
      continue;
    }
    tb_waiter *waiter = event.tag;
    tb_add(&self->event, 1);
    atomic_load_explicit(&waiter->resume, memory_order_acquire)(waiter, workspace, event.success);
    tb_add(&self->event, 1);
    tb_workspace_reset(workspace);
  }
}

/* Linux applies these two calls to one thread. If it refuses them, short steps only get slower. */
static void *work_on_long_steps(void *context) {
  tb_workspace *workspace = &((worker *)context)->workspace;
  tb_long_steps *queue = &workspace->service->long_steps;
  (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
  (void)setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + LONG_STEP_NICENESS);
  while (!queue->closed) {
    tb_call *call = (tb_call *)tb_long_steps_take(queue, TB_IDLE_SECONDS);
    if (call) {
      tb_call_run_long_step(call, workspace);
      tb_workspace_reset(workspace);
    } else if (tb_workspace_is_oversized(workspace)) {
      tb_workspace_shrink(workspace);
    }
  }
  return NULL;
}

/* A worker for long steps opens its engine only when it gets one. */
static tombola_status add_worker(tb_workers *workers, bool is_long, tombola_error *error) {
  worker *added = malloc(sizeof *added);
  if (!added) return TB_NO_MEMORY(error);
  *added = (worker){{workers->service, workers->pools[is_long], .defers_long_steps = !is_long},
                    workers,
                    .older = workers->newest};
  tombola_status status = is_long ? TOMBOLA_OK : tb_workspace_prepare(&added->workspace, error);
  pthread_mutex_lock(&workers->lock);
  if (!status && pthread_create(&added->thread, NULL, is_long ? work_on_long_steps : work, added))
    status = TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
  workers->count += !status && !is_long;
  workers->awake += !status && !is_long;
  pthread_mutex_unlock(&workers->lock);
  if (status) {
    tb_workspace_free(&added->workspace);
    free(added);
  } else {
    workers->newest = added;
  }
  return status;
}

static void wake_or_start_workers(tb_workers *workers, uint32_t active_calls) {
  uint32_t stuck = 0;
  for (worker *each = workers->newest; each; each = each->older) {
    const uint64_t event = each->event;
    stuck += event % 2 && event == each->seen_event;
    each->seen_event = event;
  }
  workers->stuck = stuck;
  const uint32_t most = (uint32_t)workers->service->options.threads;
  const uint32_t others = active_calls > stuck ? active_calls - stuck : 1;
  pthread_mutex_lock(&workers->lock);
  workers->wanted = stuck + (others < most ? others : most);
  for (uint32_t i = workers->awake; i < workers->wanted; i++) pthread_cond_signal(&workers->needed);
  pthread_mutex_unlock(&workers->lock);
  /* If the system grants no more threads, calls wait for the existing workers. */
  while (workers->count < workers->wanted && !add_worker(workers, false, NULL)) continue;
}

static void *monitor(void *context) {
  tb_workers *workers = context;
  tb_service *service = workers->service;
  uint32_t active_calls = 0;
  for (uint64_t tick = 1; !workers->stopping; tick++) {
    nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
    if (tick % TICKS_BETWEEN_COUNTS == 0) active_calls = tb_calls_count_active(&service->calls);
    wake_or_start_workers(workers, active_calls);
    tb_admission_update(&service->admission);
    if (tick % TICKS_IN_A_SECOND) continue;
    /* Clients that gRPC turns away reach none of the server's code, so this looks for causes. */
    (void)tb_check_descriptors(NULL);
    if (tb_check_resident_memory(service)) (void)malloc_trim(0);
  }
  return NULL;
}

tombola_status tb_workers_start(tb_service *service, tb_workers **out, tombola_error *error) {
  tb_workers *workers = *out = malloc(sizeof *workers);
  if (!workers) return TB_NO_MEMORY(error);
  *workers = (tb_workers){.service = service,
                          .queue = grpc_completion_queue_create_for_next(NULL),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .needed = PTHREAD_COND_INITIALIZER,
                          .wanted = 1};
  /* Long steps leave one CPU alone, since even a thread of low priority can keep its CPU until the
   * system's next tick, which is milliseconds away. */
  const uint32_t threads = (uint32_t)service->options.threads,
                 long_threads = threads - (threads > 1);
  TB_TRY(tb_pool_create(threads, &workers->pools[false], error));
  TB_TRY(tb_pool_create(long_threads, &workers->pools[true], error));
  for (uint32_t i = 0; i < threads + long_threads; i++)
    TB_TRY(add_worker(workers, i >= threads, error));
  service->resident_at_start = tb_resident_memory();
  workers->has_monitor = pthread_create(&workers->monitor, NULL, monitor, workers) == 0;
  return workers->has_monitor ? TOMBOLA_OK
                              : TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
}

void tb_workers_stop(tb_workers *workers) {
  if (!workers) return;
  pthread_mutex_lock(&workers->lock);
  workers->stopping = true;
  pthread_cond_broadcast(&workers->needed);
  pthread_mutex_unlock(&workers->lock);
  if (workers->has_monitor) pthread_join(workers->monitor, NULL);
  tb_long_steps_close(&workers->service->long_steps);
  grpc_completion_queue_shutdown(workers->queue);
  for (worker *each = workers->newest, *older; each; each = older) {
    pthread_join(each->thread, NULL);
    older = each->older;
    tb_workspace_free(&each->workspace);
    free(each);
  }
  tb_pool_destroy(workers->pools[false]);
  tb_pool_destroy(workers->pools[true]);
  grpc_completion_queue_destroy(workers->queue);
  free(workers);
}

grpc_completion_queue *tb_workers_queue(const tb_workers *workers) { return workers->queue; }
uint32_t tb_workers_wanted(const tb_workers *workers) { return workers->wanted; }

void tb_workers_add_metrics(tb_workers *workers, tb_metrics *total) {
  tb_count(total, TB_METRIC_LONG_STEPS, workers->stuck);
  for (worker *each = workers->newest; each; each = each->older)
    tb_metrics_add(total, &each->workspace.metrics);
}
