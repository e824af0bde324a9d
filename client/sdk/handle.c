/* A handle: its transport, and the steps in flight on it. */
#include <stdlib.h>

#include "client/sdk/results.h"
#include "client/sdk/transport.h"
#include "core/base/error.h"
#include "core/engine/step.h"

typedef struct submitted {
  tombola_step step;
  tombola_results results;
} submitted;

struct tombola {
  tb_transport *transport;
  uint32_t oldest, in_flight;
  submitted queue[TOMBOLA_MAX_IN_FLIGHT];
};

static const tombola_results no_results = TOMBOLA_RESULTS_INIT;

tombola_status tombola_open(const tombola_options *options, tombola **handle,
                            tombola_error *error) {
  static const tombola_options default_options = TOMBOLA_OPTIONS_INIT;
  if (!handle) return TB_INVALID(error, "there is nowhere to put the handle");
  *handle = NULL;
  if (!options) options = &default_options;
  if (options->size != sizeof *options)
    return TB_INVALID(error, "options.size is %zu, not %zu; start from TOMBOLA_OPTIONS_INIT",
                      options->size, sizeof *options);
  tb_transport *transport;
  TB_TRY((options->address ? tb_open_served : tb_open_embedded)(options, &transport, error));
  *handle = calloc(1, sizeof **handle);
  if (!*handle) {
    transport->close(transport);
    return TB_NO_MEMORY(error);
  }
  (*handle)->transport = transport;
  return TOMBOLA_OK;
}

void tombola_close(tombola *handle) {
  if (!handle) return;
  handle->transport->close(handle->transport);
  free(handle);
}

tombola_backend tombola_backend_in_use(const tombola *handle) {
  return handle ? handle->transport->backend : TOMBOLA_BACKEND_AUTO;
}

static tombola_status check_handle(const tombola *handle, bool idle, tombola_error *error) {
  if (!handle) return TB_INVALID(error, "the handle is NULL");
  if (idle && handle->in_flight)
    return TB_INVALID(error, "%u submitted steps are in flight; wait for them first",
                      handle->in_flight);
  return TOMBOLA_OK;
}

tombola_status tb_idle_transport(tombola *handle, tb_transport **transport, tombola_error *error) {
  TB_TRY(check_handle(handle, true, error));
  *transport = handle->transport;
  return TOMBOLA_OK;
}

static tombola_status refuse(const tombola_step *step, const tombola_results *results,
                             tombola_status status, const tombola_error *cause,
                             tombola_error *error) {
  tb_results_fail(results, step, status, cause);
  return TB_FAIL(error, status, "%s", cause->message);
}

static tombola_status check_and_send(tombola *handle, const tombola_step *step,
                                     const tombola_results *results, bool alone,
                                     tombola_error *error) {
  TB_TRY(check_handle(handle, alone, error));
  if (handle->in_flight == TOMBOLA_MAX_IN_FLIGHT)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%d steps are in flight, which is the limit",
                   TOMBOLA_MAX_IN_FLIGHT);
  size_t score_count;
  TB_TRY(tb_step_check(step, &score_count, error));
  TB_TRY(tb_results_check(results, score_count, error));
  return handle->transport->send(handle->transport, step, error);
}

static tombola_status receive(tombola *handle, const tombola_step *step,
                              const tombola_results *results, tombola_error *error) {
  tombola_error cause;
  tb_outcome outcome;
  const tombola_status status =
      handle->transport->receive(handle->transport, step, &outcome, &cause);
  return status ? refuse(step, results, status, &cause, error)
                : tb_results_fill(results, step, &outcome, error);
}

tombola_status tombola_run(tombola *handle, const tombola_step *step,
                           const tombola_results *results, tombola_error *error) {
  if (!results) results = &no_results;
  tombola_error cause;
  const tombola_status status = check_and_send(handle, step, results, true, &cause);
  return status ? refuse(step, results, status, &cause, error)
                : receive(handle, step, results, error);
}

tombola_status tombola_submit(tombola *handle, const tombola_step *step,
                              const tombola_results *results, tombola_error *error) {
  if (!results) results = &no_results;
  TB_TRY(check_and_send(handle, step, results, false, error));
  handle->queue[(handle->oldest + handle->in_flight++) % TOMBOLA_MAX_IN_FLIGHT] =
      (submitted){*step, *results};
  return TOMBOLA_OK;
}

tombola_status tombola_wait(tombola *handle, tombola_error *error) {
  if (!handle || !handle->in_flight) return TB_INVALID(error, "no step is in flight");
  const submitted *oldest = &handle->queue[handle->oldest];
  handle->oldest = (handle->oldest + 1) % TOMBOLA_MAX_IN_FLIGHT;
  handle->in_flight--;
  return receive(handle, &oldest->step, &oldest->results, error);
}
