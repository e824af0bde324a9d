#include "client/cli/commands/load/client.h"

#include <string.h>

#include "core/base/clock.h"
#include "core/base/error.h"
#include "core/cuda/device/device.h"

tb_load_client tb_load_client_new(const tb_setup *setup, const tb_load_rows *rows,
                                  uint32_t number) {
  const uint32_t count = (uint32_t)setup->arguments->load.in_flight;
  tb_micro_batch *batches = TB_ZEROED(tb_micro_batch, count);
  for (uint32_t i = 0; i < count; i++) {
    batches[i].workload = tb_workload_new(setup, rows, number * count + i);
    batches[i].results = tb_must(tombola_results_new());
  }
  return (tb_load_client){.setup = setup,
                          .rows = rows,
                          .expected = tb_must(tombola_results_new()),
                          .batches = batches,
                          .batch_count = count};
}

static void disconnect(tb_load_client *client) {
  tombola_close(client->handle);
  tombola_close(client->checker);
  client->handle = client->checker = NULL;
  client->in_doubt = false;
  for (uint32_t i = 0; i < client->batch_count; i++)
    tb_workload_restart(client->batches[i].workload);
}

void tb_load_client_free(tb_load_client *client) {
  disconnect(client);
  tombola_results_free(client->expected);
  for (uint32_t i = 0; i < client->batch_count; i++) {
    tombola_results_free(client->batches[i].results);
    tb_workload_free(client->batches[i].workload);
  }
  free(client->batches);
}

static tombola_memory memory_of(const tb_setup *setup) {
  const bool on_gpu = setup->options.transport == TOMBOLA_TRANSPORT_CUDA ||
                      setup->options.backend == TOMBOLA_BACKEND_CUDA;
  return on_gpu ? TOMBOLA_DEVICE : TOMBOLA_HOST;
}

bool tb_needs_buffers(const tb_setup *setup) {
  return setup->options.transport != TOMBOLA_TRANSPORT_INLINE || memory_of(setup) == TOMBOLA_DEVICE;
}

static tombola_status fill_buffer(tb_load_client *client, tombola_error *error) {
  const tb_load_rows *rows = client->rows;
  const tombola_memory memory = memory_of(client->setup);
  TB_TRY(tombola_buffer_create(client->handle, memory, rows->size, &client->buffer, error));
  if (memory == TOMBOLA_HOST) {
    memcpy(client->buffer, rows->data, rows->size);
    return TOMBOLA_OK;
  }
  tb_device device;
  TB_TRY(tb_device_open(client->setup->options.device, &device, error));
  TB_TRY(tb_device_copy(&device, client->buffer, rows->data, rows->size, NULL, error));
  return tb_cuda_stream_wait(&device, NULL, error);
}

static void point_at_buffer(const tb_load_client *client, tombola_logits *logits) {
  if (!client->buffer || !logits->data) return;
  logits->data = (uint8_t *)client->buffer + ((const uint8_t *)logits->data - client->rows->data);
  logits->memory = memory_of(client->setup);
}

static tombola_status open_handles(tb_load_client *client, tombola_error *error) {
  static const tombola_options one_thread = {.size = sizeof one_thread, .threads = 1};
  TB_TRY(tombola_open(&client->setup->options, &client->handle, error));
  TB_TRY(tb_constraint_share(&client->setup->constraint, client->handle, error));
  if (tb_needs_buffers(client->setup)) TB_TRY(fill_buffer(client, error));
  if (!client->setup->arguments->load.check) return TOMBOLA_OK;
  TB_TRY(tombola_open(&one_thread, &client->checker, error));
  return tb_constraint_share(&client->setup->constraint, client->checker, error);
}

tombola_status tb_load_client_connect(tb_load_client *client, tombola_error *error) {
  const tombola_status status = open_handles(client, error);
  if (status) disconnect(client);
  return status;
}

/* ---- Checking ------------------------------------------------------------------------------ */

static bool same_endings(tombola_endings got, tombola_endings expected) {
  if (got.count != expected.count) return false;
  for (size_t i = 0; i < got.count; i++) {
    const tombola_tokens one = got.items[i].tokens, other = expected.items[i].tokens;
    if (one.count != other.count || got.items[i].score != expected.items[i].score ||
        (one.count && memcmp(one.ids, other.ids, one.count * sizeof *one.ids) != 0))
      return false;
  }
  return true;
}

static bool row_agrees(const tombola_results *got, const tombola_results *expected, uint32_t row,
                       tombola_error *error) {
  if (expected->row_count != got->row_count || expected->token_stride != got->token_stride) {
    tb_describe(error, "the results have another shape than the embedded engine's");
    return false;
  }
  const size_t first = (size_t)row * got->token_stride;
  bool same_origins = true;
  for (size_t slot = first; slot < first + got->token_stride; slot++) {
    same_origins &= got->origins[slot] == expected->origins[slot];
    if (got->tokens[slot] == expected->tokens[slot]) continue;
    tb_describe(error, "row %u has token %d, and the embedded engine %d", row, got->tokens[slot],
                expected->tokens[slot]);
    return false;
  }
  if (same_origins && got->finishes[row] == expected->finishes[row] &&
      same_endings(got->endings[row], expected->endings[row]))
    return true;
  tb_describe(error, "row %u has other origins or ends otherwise than the embedded engine's", row);
  return false;
}

/* Skips the rows that failed, which are already counted as errors. */
static bool checker_agrees(tb_load_client *client, tb_micro_batch *batch) {
  (void)tombola_run(client->checker, &batch->step, client->expected, NULL);
  for (uint32_t row = 0; row < batch->step.row_count; row++)
    if (!tb_is_failure(batch->results->statuses[row]) &&
        !row_agrees(batch->results, client->expected, row, &batch->record.error))
      return false;
  return true;
}

/* ---- Stepping ------------------------------------------------------------------------------ */

static bool only_rows_failed(const tombola_step *step, const tombola_results *results,
                             tombola_status status) {
  if (results->row_count != step->row_count) return false;
  for (uint32_t i = 0; i < step->change_count; i++)
    if (results->change_statuses[i]) return false;
  return status != TOMBOLA_UNAVAILABLE && status != TOMBOLA_DEVICE_FAILED;
}

static tombola_status submit(tb_load_client *client, tb_micro_batch *batch) {
  if (!client->handle) TB_TRY(tb_load_client_connect(client, &batch->record.error));
  batch->step = tb_workload_plan(batch->workload, batch->record.due_ns);
  tombola_step placed = batch->step;
  point_at_buffer(client, &placed.logits);
  point_at_buffer(client, &placed.draft_logits);
  return tombola_submit(client->handle, &placed, batch->results, &batch->record.error);
}

void tb_load_client_send(tb_load_client *client, const tb_step_record *record) {
  tb_micro_batch *batch =
      &client->batches[(client->oldest + client->in_flight++) % client->batch_count];
  batch->record = *record;
  batch->refusal = submit(client, batch);
  if (batch->refusal) client->in_doubt = true;
}

bool tb_load_client_is_ready(const tb_load_client *client) {
  bool ready = false;
  return client->batches[client->oldest].refusal || tombola_poll(client->handle, &ready, NULL) ||
         ready;
}

const tb_step_record *tb_load_client_receive(tb_load_client *client) {
  tb_micro_batch *batch = &client->batches[client->oldest];
  client->oldest = (client->oldest + 1) % client->batch_count;
  client->in_flight--;
  tb_step_record *record = &batch->record;
  const tombola_status status =
      batch->refusal ? batch->refusal : tombola_wait(client->handle, &record->error);
  record->done_ns = tb_now_ns();
  if (status) record->cause = tombola_status_name(status);
  if (batch->refusal || (status && !only_rows_failed(&batch->step, batch->results, status))) {
    client->in_doubt = true;
  } else if (client->checker && !checker_agrees(client, batch)) {
    record->cause = TB_WRONG_TOKEN;
    client->in_doubt = true;
  } else {
    tb_workload_advance(batch->workload, batch->results, record);
  }
  if (client->in_doubt && !client->in_flight) disconnect(client);
  return record;
}
