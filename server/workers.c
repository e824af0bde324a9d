/* Threads that share a completion queue take turns at its socket, so each message wakes a second
 * thread and runs on cold caches. A call has work for one thread at a time, so the others sleep.
 *
 * A step cannot be interrupted, and some legal ones take seconds. So an overseer looks at the
 * workers each tick, and for each that is still in the step of its last look, it wakes or starts
 * another. Short steps then keep their threads, and the kernel shares out the CPUs. */
#include "server/workers.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "core/base/error.h"

enum { TICK_MS = 10 };
/* A worker that has taken this much memory gives it back once it has been idle this long, or at
 * once if memory is getting short. */
enum { IDLE_MS = 1000, KEPT_BYTES = 32 << 20 };

typedef struct worker {
  tb_workers *team;
  pthread_t thread;
  tb_number turn;      /* odd while it works */
  uint64_t seen_turn;  /* the overseer's */
  size_t taken_before; /* tb_memory_taken_here, when it last gave memory back */
  tb_workspace workspace;
} worker;

struct tb_workers {
  tb_service *service;
  grpc_completion_queue *queue;
  tb_pool *pool;
  pthread_t overseer;
  bool has_overseer;

  pthread_mutex_t lock; /* guards all below, though `awake` and `wanted` may be read without it */
  pthread_cond_t needed, called;
  uint32_t count, calls, long_steps;
  atomic_uint awake, wanted;
  bool stopping;
  worker *workers[];
};

/* ---- A worker ------------------------------------------------------------------------------ */

static tombola_status create_engine(const tb_workers *team, tb_engine **engine,
                                    tombola_error *error) {
  const tb_server_options *options = &team->service->options;
  return tb_engine_create(options->backend, (int)options->device, team->pool, engine, error);
}

static uint64_t memory_limit(const worker *self) {
  return self->team->service->options.limits.memory_bytes;
}

static bool is_swollen(const worker *self) {
  const size_t taken =
      tb_memory_taken_here() - self->taken_before + self->workspace.largest_message;
  return taken > KEPT_BYTES || taken > memory_limit(self) / 16;
}

/* An engine keeps what its largest step took, so a new one takes its place. */
static void give_memory_back(worker *self) {
  tb_workspace *workspace = &self->workspace;
  tb_engine *fresh;
  if (!create_engine(self->team, &fresh, NULL)) {
    tb_engine_destroy(workspace->engine);
    workspace->engine = fresh;
  }
  tb_arena_free(&workspace->arena);
  workspace->largest_message = 0;
  self->taken_before = tb_memory_taken_here();
  (void)malloc_trim(0);
}

static void sleep_while_spare(worker *self) {
  tb_workers *team = self->team;
  if (team->awake <= team->wanted) return;
  if (is_swollen(self)) give_memory_back(self);
  pthread_mutex_lock(&team->lock);
  if (team->awake > team->wanted) {
    team->awake--;
    while (team->awake >= team->wanted && !team->stopping)
      pthread_cond_wait(&team->needed, &team->lock);
    team->awake++;
  }
  pthread_mutex_unlock(&team->lock);
}

static void *work(void *context) {
  worker *self = context;
  tb_workspace *workspace = &self->workspace;
  for (;;) {
    sleep_while_spare(self);
    const gpr_timespec deadline =
        is_swollen(self) ? tb_deadline_in(IDLE_MS) : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const grpc_event event = grpc_completion_queue_next(self->team->queue, deadline, NULL);
    if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
    if (event.type == GRPC_QUEUE_TIMEOUT) {
      give_memory_back(self);
      continue;
    }
    tb_waiter *waiter = event.tag;
    tb_add(&self->turn, 1);
    atomic_load_explicit(&waiter->resume, memory_order_acquire)(waiter, workspace, event.success);
    tb_add(&self->turn, 1);
    tb_arena_reset(&workspace->arena);
    if (is_swollen(self) && tb_memory_in_use() > memory_limit(self) / 4) give_memory_back(self);
  }
}

/* ---- The team, with its lock held ---------------------------------------------------------- */

static void free_worker(worker *self) {
  tb_engine_destroy(self->workspace.engine);
  tb_arena_free(&self->workspace.arena);
  free(self);
}

static tombola_status add_worker(tb_workers *team, tombola_error *error) {
  worker *added = calloc(1, sizeof *added);
  if (!added) return TB_NO_MEMORY(error);
  added->team = team;
  added->workspace.service = team->service;
  tombola_status status = create_engine(team, &added->workspace.engine, error);
  if (!status && pthread_create(&added->thread, NULL, work, added))
    status = TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start thread %u", team->count + 1);
  if (status) {
    free_worker(added);
    return status;
  }
  team->workers[team->count++] = added;
  team->awake++;
  return TOMBOLA_OK;
}

static uint32_t least(uint64_t a, uint64_t b) { return (uint32_t)(a < b ? a : b); }

static void update_wanted(tb_workers *team) {
  const tb_server_options *options = &team->service->options;
  const uint32_t others = team->calls > team->long_steps ? team->calls - team->long_steps : 1;
  team->wanted = least(team->long_steps + least(others, options->threads), options->limits.steps);
  for (uint32_t i = team->awake; i < team->wanted; i++) pthread_cond_signal(&team->needed);
}

static void look_for_long_steps(tb_workers *team) {
  team->long_steps = 0;
  for (uint32_t i = 0; i < team->count; i++) {
    worker *each = team->workers[i];
    const uint64_t turn = each->turn;
    team->long_steps += turn % 2 && turn == each->seen_turn;
    each->seen_turn = turn;
  }
  update_wanted(team);
  /* If the system grants no more, calls wait for those that there are. */
  while (team->count < team->wanted && !add_worker(team, NULL)) continue;
}

static void *oversee(void *context) {
  tb_workers *team = context;
  pthread_mutex_lock(&team->lock);
  while (!team->stopping) {
    look_for_long_steps(team);
    if (!team->calls && !team->long_steps) pthread_cond_wait(&team->called, &team->lock);
    pthread_mutex_unlock(&team->lock);
    nanosleep(&(struct timespec){.tv_nsec = TICK_MS * 1000000L}, NULL);
    pthread_mutex_lock(&team->lock);
  }
  pthread_mutex_unlock(&team->lock);
  return NULL;
}

static tombola_status start_threads(tb_workers *team, tombola_error *error) {
  const tb_server_options *options = &team->service->options;
  TB_TRY(tb_pool_create((uint32_t)options->threads, &team->pool, error));
  update_wanted(team);
  while (team->count < least(options->threads, options->limits.steps))
    TB_TRY(add_worker(team, error));
  team->has_overseer = pthread_create(&team->overseer, NULL, oversee, team) == 0;
  return team->has_overseer ? TOMBOLA_OK
                            : TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
}

/* ---- The team, from outside ---------------------------------------------------------------- */

tombola_status tb_workers_start(tb_service *service, tb_workers **workers, tombola_error *error) {
  tb_workers *team = calloc(1, sizeof *team + service->options.limits.steps * sizeof(worker *));
  if (!team) return TB_NO_MEMORY(error);
  team->service = service;
  team->queue = grpc_completion_queue_create_for_next(NULL);
  pthread_mutex_init(&team->lock, NULL);
  pthread_cond_init(&team->needed, NULL);
  pthread_cond_init(&team->called, NULL);
  pthread_mutex_lock(&team->lock);
  const tombola_status status = start_threads(team, error);
  pthread_mutex_unlock(&team->lock);
  if (status)
    tb_workers_stop(team);
  else
    *workers = team;
  return status;
}

void tb_workers_stop(tb_workers *workers) {
  if (!workers) return;
  grpc_completion_queue_shutdown(workers->queue);
  pthread_mutex_lock(&workers->lock);
  workers->stopping = true;
  pthread_cond_broadcast(&workers->needed);
  pthread_cond_signal(&workers->called);
  pthread_mutex_unlock(&workers->lock);
  if (workers->has_overseer) pthread_join(workers->overseer, NULL);
  for (uint32_t i = 0; i < workers->count; i++) {
    pthread_join(workers->workers[i]->thread, NULL);
    free_worker(workers->workers[i]);
  }
  tb_pool_destroy(workers->pool);
  grpc_completion_queue_destroy(workers->queue);
  pthread_cond_destroy(&workers->needed);
  pthread_cond_destroy(&workers->called);
  pthread_mutex_destroy(&workers->lock);
  free(workers);
}

grpc_completion_queue *tb_workers_queue(const tb_workers *workers) { return workers->queue; }

void tb_workers_add_call(tb_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  if (!workers->calls++) pthread_cond_signal(&workers->called);
  update_wanted(workers);
  pthread_mutex_unlock(&workers->lock);
}

void tb_workers_remove_call(tb_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  workers->calls--;
  update_wanted(workers);
  pthread_mutex_unlock(&workers->lock);
}

uint32_t tb_workers_long_steps(tb_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  const uint32_t count = workers->long_steps;
  pthread_mutex_unlock(&workers->lock);
  return count;
}

void tb_workers_add_metrics(tb_workers *workers, tb_metrics *total) {
  pthread_mutex_lock(&workers->lock);
  for (uint32_t i = 0; i < workers->count; i++)
    tb_metrics_add(total, &workers->workers[i]->workspace.metrics);
  pthread_mutex_unlock(&workers->lock);
}
