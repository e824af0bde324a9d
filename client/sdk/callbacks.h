/* What the SDK's loops, speculative or over a lazy mask, make of a callback's answer. */
#ifndef TOMBOLA_CLIENT_SDK_CALLBACKS_H
#define TOMBOLA_CLIENT_SDK_CALLBACKS_H

#include "core/base/error.h"

/* Why the loop ends. Its functions return whether it goes on. It ends without a failure when the
 * sequence has ended or a callback has stopped it, and then `status` stays TOMBOLA_OK. */
typedef struct tb_loop_end {
  tombola_status status;
  tombola_error *error; /* the caller's, or NULL */
  tombola_error cause;  /* for a callback to write to */
} tb_loop_end;

/* Records the status of one of the library's own calls, which has described any failure. */
static inline bool tb_goes_on(tb_loop_end *end, tombola_status status) {
  end->status = status;
  return !status;
}

/* Likewise for a callback, whose message may be empty or lack its final zero. */
static inline bool tb_goes_on_after(tb_loop_end *end, const char *name, tombola_status status) {
  if (!tb_is_failure(status)) return status == TOMBOLA_OK;
  const char *cause = *end->cause.message ? end->cause.message : tombola_status_name(status);
  return tb_goes_on(end, TB_FAIL(end->error, status, "%s failed: %.*s", name,
                                 (int)sizeof end->cause.message, cause));
}

static inline tombola_error *tb_empty_cause(tb_loop_end *end) {
  *end->cause.message = '\0';
  return &end->cause;
}

/* Calls `function` with the arguments and an empty error. Evaluates to whether the loop goes on. */
#define TB_CALL_BACK(end, name, function, ...) \
  tb_goes_on_after(end, name, function(__VA_ARGS__, tb_empty_cause(end)))

#endif
