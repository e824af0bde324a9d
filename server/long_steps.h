/* The queue of steps that are expected to take 10 ms or more. They start in order, on workers of
 * low priority, so the system's scheduler puts any short step ahead of them. */
#ifndef TOMBOLA_SERVER_LONG_STEPS_H
#define TOMBOLA_SERVER_LONG_STEPS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

typedef struct tb_long_steps {
  pthread_mutex_t lock; /* guards changes to all below */
  pthread_cond_t changed;
  TAILQ_HEAD(, tb_call) calls;
  atomic_uint waiting;
  atomic_bool closed;
} tb_long_steps;

void tb_long_steps_open(tb_long_steps *queue);
void tb_long_steps_close(tb_long_steps *queue);

/* A call that is cancelled, before this or while it waits, leaves the queue and is woken. */
void tb_long_steps_add(tb_long_steps *queue, struct tb_call *call);
void tb_long_steps_cancel(tb_long_steps *queue, struct tb_call *call);

/* NULL if no step comes within `seconds`, or the queue is closed. */
struct tb_call *tb_long_steps_take(tb_long_steps *queue, int seconds);

#endif
