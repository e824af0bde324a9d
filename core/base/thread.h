/* The threads that the library starts. */
#ifndef TOMBOLA_CORE_BASE_THREAD_H
#define TOMBOLA_CORE_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Starts a thread with every signal blocked, since signals belong to the host program. False if the
 * system refuses. */
static inline bool tb_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all, found;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &found);
  const bool started = pthread_create(thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &found, NULL);
  return started;
}

#endif
