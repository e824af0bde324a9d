#include "core/base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/base/forks.h"
#include "core/base/thread.h"

enum {
  DEFAULT_MOST_THREADS = 16,
  MOST_THREADS = 1024,
  /* Waking an idle core takes about this long, so a helper waits that long before it sleeps. */
  SPIN_NANOSECONDS = 50000
};

/* A run offers seats. A helper that takes one works until the tasks run out; the caller then takes
 * back the empty seats and waits only for the helpers that came. */
struct tb_pool {
  atomic_flag busy; /* held by the caller of the current run, who owns the next three lines */
  tb_pool_work *task;
  void *context;
  uint32_t count, started, most_helpers, generation;
  atomic_uint next_task, seats, finished, sleepers;
  atomic_bool closing;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  pthread_t helpers[];
};

uint32_t tb_cpu_count(void) {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (uint32_t)CPU_COUNT(&cpus);
}

static void work(tb_pool *pool, tb_arena *scratch) {
  for (uint32_t index; (index = atomic_fetch_add(&pool->next_task, 1)) < pool->count;)
    pool->task(pool->context, index, scratch);
}

static void sleep_until_needed(tb_pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  pool->sleepers++;
  while (!pool->seats && !pool->closing) pthread_cond_wait(&pool->wake, &pool->mutex);
  pool->sleepers--;
  pthread_mutex_unlock(&pool->mutex);
}

/* False when the pool closes. */
static bool take_seat(tb_pool *pool) {
  const int64_t deadline = tb_now_ns() + SPIN_NANOSECONDS;
  while (!pool->closing) {
    unsigned seats = pool->seats;
    if (seats && atomic_compare_exchange_weak(&pool->seats, &seats, seats - 1)) return true;
    if (tb_now_ns() < deadline)
      sched_yield();
    else
      sleep_until_needed(pool);
  }
  return false;
}

static void *help(void *argument) {
  tb_pool *pool = argument;
  tb_arena scratch = {0};
  (void)tb_float_mode_enter();
  while (take_seat(pool)) {
    work(pool, &scratch);
    pool->finished++;
  }
  tb_arena_free(&scratch);
  return NULL;
}

/* If the system grants fewer threads, the work only takes longer. */
static void start_helpers(tb_pool *pool, uint32_t wanted) {
  while (pool->started < wanted && tb_start_thread(&pool->helpers[pool->started], help, pool))
    pool->started++;
  if (pool->started < wanted) pool->most_helpers = pool->started;
}

static void wake_helpers(tb_pool *pool, uint32_t count) {
  pthread_mutex_lock(&pool->mutex);
  while (count--) pthread_cond_signal(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

/* A forked child has none of the helpers, and they may have held the mutex or the condition. */
static void begin_without_helpers(tb_pool *pool) {
  pool->generation = tb_fork_generation();
  pool->started = pool->sleepers = 0;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
}

static void share(tb_pool *pool, uint32_t helpers, tb_arena *scratch) {
  if (pool->generation != tb_fork_generation()) begin_without_helpers(pool);
  if (helpers > pool->most_helpers) helpers = pool->most_helpers;
  if (pool->started < helpers) start_helpers(pool, helpers);
  pool->next_task = 0;
  pool->finished = 0;
  pool->seats = helpers;
  if (pool->sleepers) wake_helpers(pool, helpers);
  work(pool, scratch);
  const uint32_t seated = helpers - atomic_exchange(&pool->seats, 0);
  while (pool->finished < seated) sched_yield();
}

void tb_pool_run(tb_pool *pool, uint32_t helpers, tb_pool_work *task, void *context, uint32_t count,
                 tb_arena *scratch) {
  if (!helpers || atomic_flag_test_and_set(&pool->busy)) {
    for (uint32_t index = 0; index < count; index++) task(context, index, scratch);
    return;
  }
  pool->task = task;
  pool->context = context;
  pool->count = count;
  share(pool, helpers, scratch);
  atomic_flag_clear(&pool->busy);
}

tombola_status tb_pool_create(uint32_t threads, tb_pool **pool, tombola_error *error) {
  if (threads > MOST_THREADS)
    return TB_INVALID(error, "threads must be at most %d, not %u", MOST_THREADS, threads);
  if (!threads) {
    const uint32_t cpus = tb_cpu_count();
    threads = cpus < DEFAULT_MOST_THREADS ? cpus : DEFAULT_MOST_THREADS;
  }
  *pool = malloc(sizeof **pool + threads * sizeof(pthread_t));
  if (!*pool) return TB_NO_MEMORY(error);
  **pool = (tb_pool){.busy = ATOMIC_FLAG_INIT, .most_helpers = threads - 1};
  begin_without_helpers(*pool);
  return TOMBOLA_OK;
}

void tb_pool_destroy(tb_pool *pool) {
  if (!pool) return;
  pool->closing = true;
  wake_helpers(pool, pool->started);
  for (uint32_t i = 0; i < pool->started; i++) pthread_join(pool->helpers[i], NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  free(pool);
}
