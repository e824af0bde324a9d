/* The queue of steps that are expected to take 10 ms or more. They start in order, on workers of
 * low priority, so the system's scheduler puts any short step ahead of them. */
#ifndef TOMBOLA_SERVER_LONG_STEPS_H
#define TOMBOLA_SERVER_LONG_STEPS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "core/base/cancellation.h"
#include "server/waiter.h"

/* A call's place in the queue, whose lock guards the last two. */
typedef struct tb_long_step {
  tb_waiter *waiter;
  const tb_cancellation *cancellation;
  bool is_queued;
  TAILQ_ENTRY(tb_long_step) link;
} tb_long_step;

typedef struct tb_long_steps {
  pthread_mutex_t lock; /* guards changes to all below */
  pthread_cond_t changed;
  TAILQ_HEAD(, tb_long_step) steps;
  atomic_uint waiting;
  atomic_bool closed;
} tb_long_steps;

void tb_long_steps_open(tb_long_steps *queue);
void tb_long_steps_close(tb_long_steps *queue);

/* A call that is cancelled, before this or while it waits, leaves the queue and is woken. */
void tb_long_steps_add(tb_long_steps *queue, tb_long_step *step);
void tb_long_steps_cancel(tb_long_steps *queue, tb_long_step *step);

/* NULL if no step comes within `seconds`, or the queue is closed. */
tb_waiter *tb_long_steps_take(tb_long_steps *queue, int seconds);

#endif
