/* How the library reports a failure: a function returns a tombola_status, and writes a message that
 * names the cause to its last argument, unless that is NULL. TB_FAIL does both, and TB_TRY passes a
 * failure up to the caller. */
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
#define TB_LACKS_DESCRIPTORS " has run out of file descriptors; raise its limit (ulimit -n)"
#define TB_NO_DESCRIPTORS(error) \
  TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "this process" TB_LACKS_DESCRIPTORS)

/* Returns from the calling function if `call` fails. */
#define TB_TRY(call)                             \
  do {                                           \
    const tombola_status tb_try_status = (call); \
    if (tb_try_status) return tb_try_status;     \
  } while (0)

/* If `status` is a failure, starts its message with where it happened. Returns `status`. */
__attribute__((format(printf, 3, 4))) tombola_status tb_locate(tombola_status status,
                                                               tombola_error *error,
                                                               const char *format, ...);

/* A path as the arguments of "%s%s". A long one loses its start, which says least. */
const char *tb_end_of_path(const char *path);
#define TB_SHOWN_PATH(path) tb_end_of_path(path) == (path) ? "" : "...", tb_end_of_path(path)

/* Refuses a public struct whose `size` is not this release's, and names its initialiser. */
#define TB_CHECK_SIZE(given, name, initialiser, error)                            \
  ((given)->size == sizeof *(given)                                               \
       ? TOMBOLA_OK                                                               \
       : TB_INVALID(error,                                                        \
                    name ".size is %zu, not %zu; start from " #initialiser        \
                         ", and rebuild the program with this library's headers", \
                    (given)->size, sizeof *(given)))

static inline bool tb_is_failure(tombola_status status) { return status > TOMBOLA_FINISHED; }

#endif
