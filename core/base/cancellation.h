/* A step may carry a flag that another thread sets to stop it. The engine and the CPU back end read
 * the flag between changes and between rows; a row that has started runs to its end. Once set, the
 * flag stays set until the step has ended. */
#ifndef TOMBOLA_CORE_BASE_CANCELLATION_H
#define TOMBOLA_CORE_BASE_CANCELLATION_H

#include "core/base/error.h"

/* A plain bool, read with the compiler's atomics, so that C++ can include this header. */
typedef struct tb_cancellation {
  bool requested;
} tb_cancellation;

/* A status past the public ones, which never leaves the process. */
#define TB_PRIVATE_STATUS(n) ((tombola_status)(n)) /* NOLINT(*EnumCastOutOfRange) */

/* The status of each change and row that the flag stopped. Only the server cancels
 * steps, and it sends no reply for them. */
#define TB_CANCELLED TB_PRIVATE_STATUS(100)

static inline void tb_cancel(tb_cancellation *flag) {
  __atomic_store_n(&flag->requested, true, __ATOMIC_RELAXED);
}

/* `flag` is NULL for a step that cannot be cancelled. */
static inline bool tb_is_cancelled(const tb_cancellation *flag) {
  return flag && __atomic_load_n(&flag->requested, __ATOMIC_RELAXED);
}

tombola_status tb_fail_as_cancelled(tombola_error *error);

static inline tombola_status tb_check_cancelled(const tb_cancellation *flag, tombola_error *error) {
  return tb_is_cancelled(flag) ? tb_fail_as_cancelled(error) : TOMBOLA_OK;
}

#endif
