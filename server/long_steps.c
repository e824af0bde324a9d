#include "server/long_steps.h"

#include <time.h>

void tb_long_steps_open(tb_long_steps *queue) {
  *queue = (tb_long_steps){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
  TAILQ_INIT(&queue->steps);
}

void tb_long_steps_close(tb_long_steps *queue) {
  pthread_mutex_lock(&queue->lock);
  queue->closed = true;
  pthread_cond_broadcast(&queue->changed);
  pthread_mutex_unlock(&queue->lock);
}

void tb_long_steps_add(tb_long_steps *queue, tb_long_step *step) {
  pthread_mutex_lock(&queue->lock);
  if (tb_is_cancelled(step->cancellation)) {
    tb_wake(step->waiter);
  } else {
    TAILQ_INSERT_TAIL(&queue->steps, step, link);
    step->is_queued = true;
    queue->waiting++;
    pthread_cond_signal(&queue->changed);
  }
  pthread_mutex_unlock(&queue->lock);
}

static void dequeue(tb_long_steps *queue, tb_long_step *step) {
  TAILQ_REMOVE(&queue->steps, step, link);
  step->is_queued = false;
  queue->waiting--;
}

void tb_long_steps_cancel(tb_long_steps *queue, tb_long_step *step) {
  pthread_mutex_lock(&queue->lock);
  if (step->is_queued) {
    dequeue(queue, step);
    tb_wake(step->waiter);
  }
  pthread_mutex_unlock(&queue->lock);
}

tb_waiter *tb_long_steps_take(tb_long_steps *queue, int seconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  pthread_mutex_lock(&queue->lock);
  for (int late = 0; !queue->waiting && !queue->closed && !late;)
    late = pthread_cond_timedwait(&queue->changed, &queue->lock, &deadline);
  tb_long_step *step = TAILQ_FIRST(&queue->steps);
  if (step) dequeue(queue, step);
  pthread_mutex_unlock(&queue->lock);
  return step ? step->waiter : NULL;
}
