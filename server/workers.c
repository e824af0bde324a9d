/* Threads that share a completion queue take turns at its socket, so each message wakes a second
 * thread and runs on cold caches. A call has work for one thread at a time, so the others sleep.
 * They still look at the queue now and then, lest a long step keep a new client waiting. */
#include "server/workers.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "core/base/error.h"
#include "proto/rpc.h"

enum { MOST_DEFAULT_THREADS = 16, NAP_MS = 250 };
/* A worker that has been idle this long gives memory back, if a step took more than this. */
enum { IDLE_MS = 1000, KEPT_BYTES = 32 << 20 };

typedef struct worker {
  tb_workers *team;
  pthread_t thread;
  tb_workspace workspace;
} worker;

struct tb_workers {
  grpc_completion_queue *queue;
  tb_pool *pool;
  uint32_t count;

  pthread_mutex_t lock; /* guards the next four */
  pthread_cond_t needed;
  uint32_t calls, awake;
  bool stopping;

  worker workers[];
};

/* Naps if enough others are awake. Returns whether the worker is needed. */
static bool take_turn(tb_workers *team) {
  pthread_mutex_lock(&team->lock);
  bool needed = team->stopping || team->awake == 1 || team->awake <= team->calls;
  if (!needed) {
    const gpr_timespec later =
        gpr_time_add(gpr_now(GPR_CLOCK_REALTIME), gpr_time_from_millis(NAP_MS, GPR_TIMESPAN));
    const struct timespec until = {later.tv_sec, later.tv_nsec};
    team->awake--;
    pthread_cond_timedwait(&team->needed, &team->lock, &until);
    team->awake++;
  }
  pthread_mutex_unlock(&team->lock);
  return needed;
}

static void *work(void *context) {
  worker *self = context;
  tb_arena *arena = &self->workspace.arena;
  pthread_mutex_lock(&self->team->lock);
  self->team->awake++;
  pthread_mutex_unlock(&self->team->lock);
  for (;;) {
    const bool swollen = arena->capacity + self->workspace.largest_request > KEPT_BYTES;
    gpr_timespec deadline = swollen ? tb_deadline_in(IDLE_MS) : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    if (!take_turn(self->team)) deadline = gpr_inf_past(GPR_CLOCK_MONOTONIC);
    const grpc_event event = grpc_completion_queue_next(self->team->queue, deadline, NULL);
    if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
    if (event.type == GRPC_OP_COMPLETE) {
      tb_waiter *waiter = event.tag;
      tb_resume *resume = atomic_load_explicit(&waiter->resume, memory_order_acquire);
      resume(waiter, &self->workspace, event.success);
      tb_arena_reset(arena);
    } else if (swollen) {
      tb_arena_free(arena);
      self->workspace.largest_request = 0;
      (void)malloc_trim(0);
    }
  }
}

static tombola_status add_worker(tb_workers *team, tombola_backend backend, tombola_error *error) {
  worker *added = &team->workers[team->count];
  added->team = team;
  TB_TRY(tb_engine_create(backend, team->pool, &added->workspace.engine, error));
  if (pthread_create(&added->thread, NULL, work, added)) {
    tb_engine_destroy(added->workspace.engine);
    return TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start thread %u", team->count + 1);
  }
  team->count++;
  return TOMBOLA_OK;
}

tombola_status tb_workers_start(tombola_backend backend, uint32_t threads, tb_workers **workers,
                                tombola_error *error) {
  if (!threads)
    threads = tb_cpu_count() < MOST_DEFAULT_THREADS ? tb_cpu_count() : MOST_DEFAULT_THREADS;
  tb_workers *team = calloc(1, sizeof *team + threads * sizeof *team->workers);
  if (!team) return TB_NO_MEMORY(error);
  team->queue = grpc_completion_queue_create_for_next(NULL);
  pthread_mutex_init(&team->lock, NULL);
  pthread_cond_init(&team->needed, NULL);
  tombola_status status = tb_pool_create(threads, &team->pool, error);
  while (!status && team->count < threads) status = add_worker(team, backend, error);
  if (status)
    tb_workers_stop(team);
  else
    *workers = team;
  return status;
}

void tb_workers_stop(tb_workers *workers) {
  grpc_completion_queue_shutdown(workers->queue);
  pthread_mutex_lock(&workers->lock);
  workers->stopping = true;
  pthread_cond_broadcast(&workers->needed);
  pthread_mutex_unlock(&workers->lock);
  for (uint32_t i = 0; i < workers->count; i++) {
    pthread_join(workers->workers[i].thread, NULL);
    tb_engine_destroy(workers->workers[i].workspace.engine);
    tb_arena_free(&workers->workers[i].workspace.arena);
  }
  if (workers->pool) tb_pool_destroy(workers->pool);
  grpc_completion_queue_destroy(workers->queue);
  pthread_cond_destroy(&workers->needed);
  pthread_mutex_destroy(&workers->lock);
  free(workers);
}

grpc_completion_queue *tb_workers_queue(const tb_workers *workers) { return workers->queue; }

void tb_workers_add_call(tb_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  if (++workers->calls > workers->awake) pthread_cond_signal(&workers->needed);
  pthread_mutex_unlock(&workers->lock);
}

void tb_workers_remove_call(tb_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  workers->calls--;
  pthread_mutex_unlock(&workers->lock);
}

uint32_t tb_workers_call_count(tb_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  const uint32_t calls = workers->calls;
  pthread_mutex_unlock(&workers->lock);
  return calls;
}
