#include "client/served/keepalive.h"

#include <pthread.h>
#include <time.h>

#include "core/base/error.h"
#include "core/base/thread.h"

/* Held for all of an addition or a removal, so that one thread has ended before the next starts. */
static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t emptied = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, tb_keepalive) entries;

static void *visit_every_second(void *unused) {
  pthread_mutex_lock(&lock);
  while (!LIST_EMPTY(&entries)) {
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    next.tv_sec++;
    pthread_cond_clockwait(&emptied, &lock, CLOCK_MONOTONIC, &next);
    for (tb_keepalive *each = LIST_FIRST(&entries); each; each = LIST_NEXT(each, link))
      each->poll(each->context);
  }
  pthread_mutex_unlock(&lock);
  return unused;
}

tombola_status tb_keepalive_start(tb_keepalive *keepalive, tombola_error *error) {
  pthread_mutex_lock(&lifecycle);
  pthread_mutex_lock(&lock);
  const bool has_thread =
      !LIST_EMPTY(&entries) || tb_start_thread(&thread, visit_every_second, NULL);
  if (has_thread) LIST_INSERT_HEAD(&entries, keepalive, link);
  pthread_mutex_unlock(&lock);
  pthread_mutex_unlock(&lifecycle);
  return has_thread ? TOMBOLA_OK : TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
}

void tb_keepalive_stop(tb_keepalive *keepalive) {
  pthread_mutex_lock(&lifecycle);
  pthread_mutex_lock(&lock);
  LIST_REMOVE(keepalive, link);
  const bool was_last = LIST_EMPTY(&entries);
  if (was_last) pthread_cond_signal(&emptied);
  pthread_mutex_unlock(&lock);
  if (was_last) pthread_join(thread, NULL);
  pthread_mutex_unlock(&lifecycle);
}
