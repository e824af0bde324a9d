/* Threads that share a completion queue take turns at its socket, so each message wakes a second
 * thread and runs on cold caches. A call has work for one thread at a time, so the others sleep.
 *
 * A worker whose work is long does not count, and another is woken or started in its place. Either
 * it says so itself, or an overseer finds it still at the work of the last tick. */
#include "server/workers.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/queue.h>
#include <time.h>

#include "core/base/error.h"
#include "server/room.h"

/* A call is active in the period of its last request, and in the next. */
enum { PERIOD_TICKS = 1000000000 / TB_TICK };
/* A worker that has taken this much memory gives it back once it has been idle this long, or at
 * once if memory is getting short. */
enum { IDLE_MS = 1000, KEPT_BYTES = 32 << 20 };

typedef struct worker {
  tb_workspace workspace;
  tb_workers *team;
  pthread_t thread;
  size_t taken_before; /* tb_memory_taken_here, when it last gave memory back */
  tb_number event;     /* odd while it works on one */

  /* The team's lock guards changes to these. */
  LIST_ENTRY(worker) link;
  uint64_t seen_event;
  atomic_bool is_long;
  bool has_left; /* then its thread touches it no more */
} worker;

struct tb_workers {
  tb_service *service;
  grpc_completion_queue *queue;
  tb_pool *pool;
  pthread_t overseer;
  bool has_overseer;

  pthread_mutex_t lock; /* guards all below, though the atomic ones may be read without it */
  pthread_cond_t needed, called;
  LIST_HEAD(, worker) all;
  uint32_t count, calls;
  uint32_t active[2]; /* calls, by the parity of the period of their last request */
  _Atomic tb_activity period;
  atomic_uint awake, wanted, long_steps;
  atomic_bool is_crowded;
  bool stopping;
  tb_metrics bygone; /* of the workers that have left */
};

static void staff(tb_workers *team);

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

/* False if so many sleep already that it should leave instead. */
static bool sleep_while_spare(worker *self) {
  tb_workers *team = self->team;
  if (team->awake <= team->wanted) return true;
  if (is_swollen(self)) give_memory_back(self);
  pthread_mutex_lock(&team->lock);
  const bool is_spare = team->awake > team->wanted && !team->stopping;
  const bool leaves = is_spare && team->count - team->awake > 2 * team->service->options.threads;
  if (leaves) {
    team->awake--;
    team->count--;
    self->has_left = true;
    pthread_detach(pthread_self()); /* so that an exit at any moment leaves none to be joined */
  } else if (is_spare) {
    team->awake--;
    while (team->awake >= team->wanted && !team->stopping)
      pthread_cond_wait(&team->needed, &team->lock);
    team->awake++;
  }
  pthread_mutex_unlock(&team->lock);
  return !leaves;
}

static void set_long(worker *self, bool is_long) {
  tb_workers *team = self->team;
  if (self->is_long == is_long) return;
  pthread_mutex_lock(&team->lock);
  team->long_steps += is_long - self->is_long;
  self->is_long = is_long;
  staff(team);
  pthread_mutex_unlock(&team->lock);
}

static void *work(void *context) {
  worker *self = context;
  tb_workspace *workspace = &self->workspace;
  while (sleep_while_spare(self)) {
    const gpr_timespec deadline =
        is_swollen(self) ? tb_deadline_in(IDLE_MS) : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const grpc_event event = grpc_completion_queue_next(self->team->queue, deadline, NULL);
    if (event.type == GRPC_QUEUE_SHUTDOWN) break;
    if (event.type == GRPC_QUEUE_TIMEOUT) {
      give_memory_back(self);
      continue;
    }
    tb_waiter *waiter = event.tag;
    tb_add(&self->event, 1);
    atomic_load_explicit(&waiter->resume, memory_order_acquire)(waiter, workspace, event.success);
    tb_add(&self->event, 1);
    set_long(self, false);
    tb_arena_reset(&workspace->arena);
    if (is_swollen(self) && tb_memory_in_use() > memory_limit(self) / 4) give_memory_back(self);
  }
  return NULL;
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
  LIST_INSERT_HEAD(&team->all, added, link);
  team->count++;
  team->awake++;
  return TOMBOLA_OK;
}

static void remove_worker(tb_workers *team, worker *gone) {
  LIST_REMOVE(gone, link);
  tb_metrics_add(&team->bygone, &gone->workspace.metrics);
  free_worker(gone);
}

static void staff(tb_workers *team) {
  const uint32_t most = (uint32_t)team->service->options.threads + team->is_crowded;
  const uint32_t active = team->active[0] + team->active[1];
  const uint32_t others = active > team->long_steps ? active - team->long_steps : 1;
  team->wanted = team->long_steps + (others < most ? others : most);
  for (uint32_t i = team->awake; i < team->wanted; i++) pthread_cond_signal(&team->needed);
  /* If the system grants no more, calls wait for those that there are. */
  while (team->count < team->wanted && !team->stopping && !add_worker(team, NULL)) continue;
}

static void look_at_workers(tb_workers *team) {
  team->long_steps = 0;
  for (worker *each = LIST_FIRST(&team->all), *next; each; each = next) {
    next = LIST_NEXT(each, link);
    const uint64_t event = each->event;
    each->is_long = event % 2 && (event == each->seen_event || each->is_long);
    each->seen_event = event;
    team->long_steps += each->is_long;
    if (each->has_left) remove_worker(team, each);
  }
}

static void *oversee(void *context) {
  tb_workers *team = context;
  pthread_mutex_lock(&team->lock);
  for (uint64_t tick = 1; !team->stopping; tick++) {
    if (tick % PERIOD_TICKS == 0) {
      team->active[++team->period % 2] = 0;
      team->is_crowded = false;
    }
    look_at_workers(team);
    staff(team);
    if (!team->calls && !team->long_steps) pthread_cond_wait(&team->called, &team->lock);
    pthread_mutex_unlock(&team->lock);
    tb_room_tend(team->service->room);
    nanosleep(&(struct timespec){.tv_nsec = TB_TICK}, NULL);
    pthread_mutex_lock(&team->lock);
  }
  pthread_mutex_unlock(&team->lock);
  return NULL;
}

static tombola_status start_threads(tb_workers *team, tombola_error *error) {
  const tb_server_options *options = &team->service->options;
  TB_TRY(tb_pool_create((uint32_t)options->threads, &team->pool, error));
  team->wanted = 1;
  while (team->count < options->threads) TB_TRY(add_worker(team, error));
  team->has_overseer = pthread_create(&team->overseer, NULL, oversee, team) == 0;
  return team->has_overseer ? TOMBOLA_OK
                            : TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
}

/* ---- The team, from outside ---------------------------------------------------------------- */

tombola_status tb_workers_start(tb_service *service, tb_workers **workers, tombola_error *error) {
  tb_workers *team = calloc(1, sizeof *team);
  if (!team) return TB_NO_MEMORY(error);
  team->service = service;
  team->period = 2; /* so that a mark of 0 is long past */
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
  for (worker *each = LIST_FIRST(&workers->all), *next; each; each = next) {
    next = LIST_NEXT(each, link);
    if (!each->has_left) pthread_join(each->thread, NULL);
    free_worker(each);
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
  pthread_mutex_unlock(&workers->lock);
}

static void forget(tb_workers *team, tb_activity mark) {
  if (mark + 1 >= team->period) team->active[mark % 2]--;
}

void tb_workers_note_request(tb_workers *workers, tb_activity *mark) {
  if (*mark == workers->period) return;
  pthread_mutex_lock(&workers->lock);
  forget(workers, *mark);
  *mark = workers->period;
  workers->active[*mark % 2]++;
  staff(workers);
  pthread_mutex_unlock(&workers->lock);
}

void tb_workers_remove_call(tb_workers *workers, tb_activity mark) {
  pthread_mutex_lock(&workers->lock);
  workers->calls--;
  forget(workers, mark);
  staff(workers);
  pthread_mutex_unlock(&workers->lock);
}

void tb_workers_note_crowd(tb_workers *workers) {
  if (workers->is_crowded) return;
  pthread_mutex_lock(&workers->lock);
  workers->is_crowded = true;
  staff(workers);
  pthread_mutex_unlock(&workers->lock);
}

void tb_workers_step_aside(tb_workspace *workspace) { set_long((worker *)workspace, true); }

uint32_t tb_workers_wanted(const tb_workers *workers) { return workers->wanted; }
uint32_t tb_workers_long_steps(const tb_workers *workers) { return workers->long_steps; }

void tb_workers_add_metrics(tb_workers *workers, tb_metrics *total) {
  pthread_mutex_lock(&workers->lock);
  tb_metrics_add(total, &workers->bygone);
  for (worker *each = LIST_FIRST(&workers->all); each; each = LIST_NEXT(each, link))
    tb_metrics_add(total, &each->workspace.metrics);
  pthread_mutex_unlock(&workers->lock);
}
