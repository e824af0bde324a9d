#include "client/served/keeper.h"

#include <pthread.h>
#include <time.h>

#include "core/base/error.h"
#include "core/base/thread.h"

/* Held for all of an addition or a removal, so that one thread has ended before the next starts. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_t keeper;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t emptied = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, tb_ward) wards;

static void *keep(void *unused) {
  pthread_mutex_lock(&lock);
  while (!LIST_EMPTY(&wards)) {
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    next.tv_sec++;
    pthread_cond_clockwait(&emptied, &lock, CLOCK_MONOTONIC, &next);
    for (tb_ward *each = LIST_FIRST(&wards); each; each = LIST_NEXT(each, link))
      each->visit(each->context);
  }
  pthread_mutex_unlock(&lock);
  return unused;
}

tombola_status tb_keeper_add(tb_ward *ward, tombola_error *error) {
  pthread_mutex_lock(&turn);
  pthread_mutex_lock(&lock);
  const bool is_kept = !LIST_EMPTY(&wards) || tb_start_thread(&keeper, keep, NULL);
  if (is_kept) LIST_INSERT_HEAD(&wards, ward, link);
  pthread_mutex_unlock(&lock);
  pthread_mutex_unlock(&turn);
  return is_kept ? TOMBOLA_OK : TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "cannot start a thread");
}

void tb_keeper_remove(tb_ward *ward) {
  pthread_mutex_lock(&turn);
  pthread_mutex_lock(&lock);
  LIST_REMOVE(ward, link);
  const bool was_last = LIST_EMPTY(&wards);
  if (was_last) pthread_cond_signal(&emptied);
  pthread_mutex_unlock(&lock);
  if (was_last) pthread_join(keeper, NULL);
  pthread_mutex_unlock(&turn);
}
