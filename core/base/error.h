/* Failures that name their cause. */
#ifndef TOMBOLA_CORE_BASE_ERROR_H
#define TOMBOLA_CORE_BASE_ERROR_H

#include "core/base/memory.h"
#include "tombola/types.h"

/* Writes the message, unless `error` is NULL. */
__attribute__((cold, format(printf, 2, 3))) void tb_describe(tombola_error *error,
                                                             const char *format, ...);

/* Describes a failure and evaluates to its status. */
#define TB_FAIL(error, status, ...) (tb_describe(error, __VA_ARGS__), (tombola_status)(status))
#define TB_INVALID(error, ...) TB_FAIL(error, TOMBOLA_INVALID_ARGUMENT, __VA_ARGS__)
#define TB_NO_MEMORY(error) TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "%s", tb_memory_shortage())

/* Returns from the calling function if `call` fails. */
#define TB_TRY(call)                             \
  do {                                           \
    const tombola_status tb_try_status = (call); \
    if (tb_try_status) return tb_try_status;     \
  } while (0)

static inline bool tb_is_failure(tombola_status status) { return status > TOMBOLA_FINISHED; }

#endif
