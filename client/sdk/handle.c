/* Every call of the SDK goes through a handle. The handle checks a step, keeps it while it is in
 * flight, and copies its outcome into the caller's results.
 *
 * Where the step runs is up to the handle's transport (transport.h): an engine in this process, or
 * a server. The code above that is shared, so both give the same results and the same errors. */
#include <stdlib.h>
#include <unistd.h>

#include "client/sdk/results.h"
#include "client/sdk/shards.h"
#include "core/base/error.h"
#include "core/engine/step.h"

typedef struct submitted {
  tombola_step step;
  tombola_results results;
  tb_envelope envelope;
  /* An embedded step ends when the next is submitted, and these keep what its wait will return. */
  bool ended;
  tombola_status status;
  tombola_error error;
  tb_arena endings;
} submitted;

struct tombola {
  tb_transport *transport;
  pid_t opener; /* a forked child has none of its threads, and shares its sockets */
  uint32_t oldest, in_flight;
  tb_sharded_step sharded;
  submitted queue[TOMBOLA_MAX_IN_FLIGHT];
};

tombola_status tombola_open(const tombola_options *options, tombola **handle,
                            tombola_error *error) {
  static const tombola_options default_options = TOMBOLA_OPTIONS_INIT;
  if (!handle) return TB_INVALID(error, "there is nowhere to put the handle");
  *handle = NULL;
  if (!options) options = &default_options;
  TB_TRY(TB_CHECK_SIZE(options, "options", TOMBOLA_OPTIONS_INIT, error));
  if ((unsigned)options->transport > TOMBOLA_TRANSPORT_CUDA)
    return TB_INVALID(error, "%d is no transport", (int)options->transport);
  tb_transport *transport;
  TB_TRY((options->address ? tb_open_served : tb_open_embedded)(options, &transport, error));
  *handle = calloc(1, sizeof **handle);
  if (!*handle) {
    transport->close(transport);
    return TB_NO_MEMORY(error);
  }
  (*handle)->transport = transport;
  (*handle)->opener = getpid();
  return TOMBOLA_OK;
}

void tombola_close(tombola *handle) {
  if (!handle || handle->opener != getpid()) return;
  handle->transport->close(handle->transport);
  for (size_t i = 0; i < TOMBOLA_MAX_IN_FLIGHT; i++) tb_arena_free(&handle->queue[i].endings);
  free(handle);
}

tombola_backend tombola_backend_in_use(const tombola *handle) {
  const tb_engine *engine = handle ? handle->transport->engine : NULL;
  return engine ? tb_engine_backend(engine) : TOMBOLA_BACKEND_AUTO;
}

tb_sharded_step *tb_sharded_step_of(tombola *handle) { return &handle->sharded; }

/* An embedded handle can still draw in a child: its seeds and its threads notice the fork. */
static tombola_status check_process(const tombola *handle, tombola_error *error) {
  if (handle->transport->engine || handle->opener == getpid()) return TOMBOLA_OK;
  return TB_INVALID(error, "the handle connected before this process forked; fork first");
}

static tombola_status check_handle(const tombola *handle, bool idle, tombola_error *error) {
  if (!handle) return TB_INVALID(error, "the handle is NULL");
  TB_TRY(check_process(handle, error));
  if (handle->sharded.transport)
    return TB_INVALID(error, "a sharded step is under way; merge it to its end first");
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

bool tb_try_elsewhere(tb_transport *transport, tombola_status status, tombola_error *cause,
                      tombola_error *error) {
  if (transport->recover && transport->recover(transport, status, cause)) return true;
  if (status) tb_describe(error, "%s", cause->message);
  return false;
}

tombola_status tombola_buffer_create(tombola *handle, tombola_memory memory, size_t size,
                                     void **data, tombola_error *error) {
  if (!data) return TB_INVALID(error, "there is nowhere to put the buffer");
  *data = NULL;
  TB_TRY(check_handle(handle, false, error));
  tb_handle_buffer *buffer;
  tombola_status status;
  tombola_error cause;
  do status = tb_buffers_add(&handle->transport->buffers, memory, size, &buffer, &cause);
  while (tb_try_elsewhere(handle->transport, status, &cause, error));
  if (!status) *data = buffer->block.data;
  return status;
}

void tombola_buffer_free(tombola *handle, void *data) {
  if (!handle || check_process(handle, NULL)) return;
  tb_buffers *buffers = &handle->transport->buffers;
  tb_buffers_remove(buffers, tb_buffers_find(buffers, data));
}

static submitted *in_flight(tombola *handle, uint32_t index) {
  return &handle->queue[(handle->oldest + index) % TOMBOLA_MAX_IN_FLIGHT];
}

/* The library's own results would be resized under the step that is still to fill them. */
static tombola_status check_unused(tombola *handle, const tombola_results *results,
                                   tombola_error *error) {
  if (!handle || results->size != sizeof *results || !results->storage) return TOMBOLA_OK;
  bool is_used = handle->sharded.transport && handle->sharded.results.storage == results->storage;
  for (uint32_t i = 0; i < handle->in_flight; i++)
    is_used |= in_flight(handle, i)->results.storage == results->storage;
  if (!is_used) return TOMBOLA_OK;
  return TB_INVALID(error, "a step in flight has these results; give each step results of its own");
}

static tombola_status refuse(const tombola_step *step, const tombola_results *results,
                             tombola_status status, const tombola_error *cause,
                             tombola_error *error) {
  tb_results_fail(results, step, status, cause);
  return TB_FAIL(error, status, "%s", cause->message);
}

static tombola_status check_call(const tombola *handle, const tombola_step *step,
                                 const tombola_results *results, bool alone, tombola_error *error) {
  TB_TRY(check_handle(handle, alone, error));
  if (handle->in_flight == TOMBOLA_MAX_IN_FLIGHT)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%d steps are in flight, which is the limit",
                   TOMBOLA_MAX_IN_FLIGHT);
  size_t score_count;
  TB_TRY(tb_step_check(step, &score_count, error));
  return tb_results_reserve(results, step, score_count, error);
}

/* `keep`, unless it is NULL, takes a copy of the endings. */
static tombola_status receive(tombola *handle, const tb_envelope *envelope,
                              const tombola_results *results, tb_arena *keep,
                              tombola_error *error) {
  tombola_error cause;
  tb_outcome outcome;
  const tombola_status status =
      handle->transport->receive(handle->transport, envelope, &outcome, &cause);
  return status ? refuse(envelope->step, results, status, &cause, error)
                : tb_results_fill(results, envelope->step, &outcome, keep, error);
}

/* An asynchronous engine reads the device results of a step before it learns of a refusal. */
static void pad_on_device(const tombola *handle, const tombola_step *step,
                          const tombola_results *results, bool replayed, tombola_status failure) {
  tb_engine *engine = handle ? handle->transport->engine : NULL;
  if (!engine || !tb_results_have_known_lengths(results, step)) return;
  tb_envelope envelope = tb_envelope_for(step, results);
  envelope.replayed = replayed;
  tb_engine_pad(engine, &envelope, failure);
}

tombola_status tombola_run(tombola *handle, const tombola_step *step,
                           const tombola_results *results, tombola_error *error) {
  if (!results) results = &tb_no_results;
  tombola_step counted;
  step = tb_with_row_count(step, &counted);
  TB_TRY(check_unused(handle, results, error));
  tombola_error cause;
  tombola_status status = check_call(handle, step, results, true, &cause);
  if (!status) {
    const tb_envelope envelope = tb_envelope_for(step, results);
    status = handle->transport->send(handle->transport, &envelope, &cause);
    if (!status) return receive(handle, &envelope, results, NULL, error);
  }
  pad_on_device(handle, step, results, false, status);
  return refuse(step, results, status, &cause, error);
}

/* An embedded engine has one step under way at a time. */
static void end_newest(tombola *handle) {
  if (!handle || !handle->transport->engine || !handle->in_flight) return;
  submitted *last = in_flight(handle, handle->in_flight - 1);
  if (last->ended) return;
  tb_arena_reset(&last->endings);
  last->status = receive(handle, &last->envelope, &last->results, &last->endings, &last->error);
  last->ended = true;
}

static tombola_status add_to_queue(tombola *handle, const tombola_step *step,
                                   const tombola_results *results, bool replayed,
                                   tombola_error *error) {
  TB_TRY(check_unused(handle, results, error));
  TB_TRY(check_call(handle, step, results, false, error));
  submitted *next = in_flight(handle, handle->in_flight);
  next->step = *step;
  next->results = *results;
  next->envelope = tb_envelope_for(&next->step, results);
  next->envelope.replayed = replayed;
  next->ended = false;
  TB_TRY(handle->transport->send(handle->transport, &next->envelope, error));
  handle->in_flight++;
  return TOMBOLA_OK;
}

/* The step before ends even if this one is refused, or else the launch that follows a failed
 * tombola_prepare would run it again. */
static tombola_status submit(tombola *handle, const tombola_step *step,
                             const tombola_results *results, bool replayed, tombola_error *error) {
  if (!results) results = &tb_no_results;
  tombola_step counted;
  step = tb_with_row_count(step, &counted);
  end_newest(handle);
  const tombola_status status = add_to_queue(handle, step, results, replayed, error);
  if (status) pad_on_device(handle, step, results, replayed, status);
  return status;
}

tombola_status tombola_submit(tombola *handle, const tombola_step *step,
                              const tombola_results *results, tombola_error *error) {
  return submit(handle, step, results, false, error);
}

static tombola_status check_in_flight(const tombola *handle, tombola_error *error) {
  if (!handle || !handle->in_flight) return TB_INVALID(error, "no step is in flight");
  return check_process(handle, error);
}

tombola_status tombola_wait(tombola *handle, tombola_error *error) {
  TB_TRY(check_in_flight(handle, error));
  const submitted *oldest = in_flight(handle, 0);
  handle->oldest = (handle->oldest + 1) % TOMBOLA_MAX_IN_FLIGHT;
  handle->in_flight--;
  if (!oldest->ended) return receive(handle, &oldest->envelope, &oldest->results, NULL, error);
  return oldest->status ? TB_FAIL(error, oldest->status, "%s", oldest->error.message) : TOMBOLA_OK;
}

tombola_status tombola_poll(tombola *handle, bool *ready, tombola_error *error) {
  if (!ready) return TB_INVALID(error, "there is nowhere to put the answer");
  *ready = false;
  TB_TRY(check_in_flight(handle, error));
  *ready = in_flight(handle, 0)->ended || handle->transport->is_ready(handle->transport);
  return TOMBOLA_OK;
}

tombola_status tb_check_embedded(const tombola *handle, const char *call, tombola_error *error) {
  if (!handle || handle->transport->engine) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "%s needs an embedded handle, and this one is served",
                 call);
}

tombola_status tombola_reserve(tombola *handle, const tombola_step_shape *shape,
                               tombola_error *error) {
  TB_TRY(tb_check_embedded(handle, __func__, error));
  TB_TRY(check_handle(handle, true, error));
  if (!shape) return TB_INVALID(error, "the shape is NULL");
  TB_TRY(TB_CHECK_SIZE(shape, "shape", TOMBOLA_STEP_SHAPE_INIT, error));
  return tb_engine_reserve(handle->transport->engine, *shape, error);
}

tombola_status tombola_capture(tombola *handle, const tombola_step *step,
                               const tombola_results *results, uint32_t overlay_capacity,
                               tombola_error *error) {
  if (!results) results = &tb_no_results;
  tombola_step counted;
  step = tb_with_row_count(step, &counted);
  TB_TRY(tb_check_embedded(handle, __func__, error));
  TB_TRY(check_call(handle, step, results, true, error));
  const tb_envelope envelope = tb_envelope_for(step, results);
  return tb_engine_capture(handle->transport->engine, &envelope, overlay_capacity, error);
}

tombola_status tombola_prepare(tombola *handle, const tombola_step *step,
                               const tombola_results *results, tombola_error *error) {
  TB_TRY(tb_check_embedded(handle, __func__, error));
  return submit(handle, step, results, true, error);
}

tombola_status tombola_compact(tombola *handle, const tombola_step *step, uint32_t count,
                               int32_t *ids, float *logits, tombola_sparse_row *rows,
                               tombola_error *error) {
  TB_TRY(tb_check_embedded(handle, __func__, error));
  TB_TRY(check_call(handle, step, &tb_no_results, true, error));
  if (!count || !ids || !logits || !rows)
    return TB_INVALID(error, "compacting needs a count above 0, and ids, logits and rows to fill");
  const tombola_step dense = {.size = sizeof dense,
                              .vocab_size = step->vocab_size,
                              .logits = step->logits,
                              .cuda_stream = step->cuda_stream,
                              .row_count = step->logits.rows};
  TB_TRY(check_call(handle, &dense, &tb_no_results, true, error));
  return tb_engine_compact(handle->transport->engine, &dense, count, ids, logits, rows, error);
}
