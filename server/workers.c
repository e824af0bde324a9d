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
  tb_workers *team;
  pthread_t thread;
  tb_number event;     /* odd while it works on one */
  uint64_t seen_event; /* by the monitor */
  struct worker *older;
} worker;

/* Only the monitor adds workers, and none leaves before the team stops. */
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

/* Once stuck workers have made the team grow, a sleeper keeps no memory at all. */
static void sleep_while_spare(worker *self) {
  tb_workers *team = self->team;
  if (team->awake <= team->wanted) return;
  if (tb_workspace_is_swollen(&self->workspace)) tb_workspace_shrink(&self->workspace);
  if (team->count - team->awake > team->service->options.threads)
    tb_workspace_free(&self->workspace);
  pthread_mutex_lock(&team->lock);
  team->awake--;
  while (team->awake >= team->wanted && !team->stopping)
    pthread_cond_wait(&team->needed, &team->lock);
  team->awake++;
  pthread_mutex_unlock(&team->lock);
}

static void *work(void *context) {
  worker *self = context;
  tb_workspace *workspace = &self->workspace;
  for (;;) {
    sleep_while_spare(self);
    const gpr_timespec deadline = tb_workspace_is_swollen(workspace)
                                      ? tb_deadline_in(1000 * TB_IDLE_SECONDS)
                                      : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const grpc_event event = grpc_completion_queue_next(self->team->queue, deadline, NULL);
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
    tb_call *call = tb_long_steps_take(queue, TB_IDLE_SECONDS);
    if (call) {
      tb_call_run_long_step(call, workspace);
      tb_workspace_reset(workspace);
    } else if (tb_workspace_is_swollen(workspace)) {
      tb_workspace_shrink(workspace);
    }
  }
  return NULL;
}

/* A worker for long steps opens its engine only when it gets one. */
static tombola_status add_worker(tb_workers *team, bool is_long, tombola_error *error) {
  worker *added = malloc(sizeof *added);
  if (!added) return TB_NO_MEMORY(error);
  *added = (worker){{team->service, team->pools[is_long], .defers_long_steps = !is_long},
                    team,
                    .older = team->newest};
  tombola_status status = is_long ? TOMBOLA_OK : tb_workspace_prepare(&added->workspace, error);
  pthread_mutex_lock(&team->lock);
  if (!status && pthread_create(&added->thread, NULL, is_long ? work_on_long_steps : work, added))
    status = TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
  team->count += !status && !is_long;
  team->awake += !status && !is_long;
  pthread_mutex_unlock(&team->lock);
  if (status) {
    tb_workspace_free(&added->workspace);
    free(added);
  } else {
    team->newest = added;
  }
  return status;
}

static void wake_or_start_workers(tb_workers *team, uint32_t active_calls) {
  uint32_t stuck = 0;
  for (worker *each = team->newest; each; each = each->older) {
    const uint64_t event = each->event;
    stuck += event % 2 && event == each->seen_event;
    each->seen_event = event;
  }
  team->stuck = stuck;
  const uint32_t most = (uint32_t)team->service->options.threads;
  const uint32_t others = active_calls > stuck ? active_calls - stuck : 1;
  pthread_mutex_lock(&team->lock);
  team->wanted = stuck + (others < most ? others : most);
  for (uint32_t i = team->awake; i < team->wanted; i++) pthread_cond_signal(&team->needed);
  pthread_mutex_unlock(&team->lock);
  /* If the system grants no more, calls wait for those that there are. */
  while (team->count < team->wanted && !add_worker(team, false, NULL)) continue;
}

static void *monitor(void *context) {
  tb_workers *team = context;
  tb_service *service = team->service;
  uint32_t active_calls = 0;
  for (uint64_t tick = 1; !team->stopping; tick++) {
    nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
    if (tick % TICKS_BETWEEN_COUNTS == 0) active_calls = tb_calls_count_active(&service->calls);
    wake_or_start_workers(team, active_calls);
    tb_admission_update(&service->admission);
    if (tick % TICKS_IN_A_SECOND) continue;
    /* Clients that gRPC turns away reach none of the server's code, so this looks for causes. */
    (void)tb_check_descriptors(NULL);
    if (tb_check_resident_memory(service)) (void)malloc_trim(0);
  }
  return NULL;
}

tombola_status tb_workers_start(tb_service *service, tb_workers **workers, tombola_error *error) {
  tb_workers *team = *workers = malloc(sizeof *team);
  if (!team) return TB_NO_MEMORY(error);
  *team = (tb_workers){.service = service,
                       .queue = grpc_completion_queue_create_for_next(NULL),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .needed = PTHREAD_COND_INITIALIZER,
                       .wanted = 1};
  /* Long steps leave one CPU alone, since even a thread of low priority can keep its CPU until the
   * system's next tick, which is milliseconds away. */
  const uint32_t threads = (uint32_t)service->options.threads,
                 long_threads = threads - (threads > 1);
  TB_TRY(tb_pool_create(threads, &team->pools[false], error));
  TB_TRY(tb_pool_create(long_threads, &team->pools[true], error));
  for (uint32_t i = 0; i < threads + long_threads; i++)
    TB_TRY(add_worker(team, i >= threads, error));
  service->resident_at_start = tb_resident_memory();
  team->has_monitor = pthread_create(&team->monitor, NULL, monitor, team) == 0;
  return team->has_monitor ? TOMBOLA_OK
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
