/* Lets the owner of a thread pause or stop the work on it. Work that can be long asks tb_go_on
 * between its pieces: one change, or one logits row planned or read. A thread has no pace until it
 * is given one. */
#ifndef TOMBOLA_CORE_BASE_PACE_H
#define TOMBOLA_CORE_BASE_PACE_H

#include <stdatomic.h>

#include "core/base/error.h"

typedef struct tb_pace {
  atomic_bool due; /* any thread may set it */
  /* Called while `due` is set, and may block. Once it says no, it leaves `due` set and says no
   * until the work has ended. */
  bool (*may_go_on)(struct tb_pace *pace);
} tb_pace;

/* This thread's; NULL is none. */
extern _Thread_local tb_pace *tb_own_pace;

static inline bool tb_is_due(const tb_pace *pace) {
  return pace && atomic_load_explicit(&pace->due, memory_order_relaxed);
}

/* Fails with TOMBOLA_UNAVAILABLE if the work is to stop. */
static inline tombola_status tb_go_on(tombola_error *error) {
  tb_pace *pace = tb_own_pace;
  if (__builtin_expect(!tb_is_due(pace), 1) || pace->may_go_on(pace)) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "the step was cancelled");
}

#endif
