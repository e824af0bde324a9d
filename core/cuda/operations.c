#include "core/cuda/operations.h"

#include "core/cuda/views.h"
#include "core/draw/as_given.h"
#include "core/draw/beam_top_k.h"

static void *take_results(tb_packet *packet, size_t count, size_t item_bytes) {
  return tb_cuda_take(&packet->results, count * item_bytes).host;
}

/* A beam's own basis takes the place of the raw view. */
static bool has_own_basis(const tb_operation *operation) {
  return operation->kind == TB_BEAM_CANDIDATES && operation->mode == TOMBOLA_LOGPROBS_PROCESSED &&
         operation->basis != operation->row;
}

static void pack_measure(tb_packet *packet, const tb_task *task, const tb_operation *operation,
                         tb_cuda_operation *packed) {
  packed->needs_entropy = operation->entropy;
  packed->needs_size = operation->size;
  packed->needs_normalizer = operation->count || operation->normalizer || operation->entropy;
  packed->measures_drawn = task->draw && operation->tokens == task->draw->tokens;
  if (operation->tokens && !packed->measures_drawn)
    packed->tokens =
        tb_cuda_copy(&packet->tables, operation->tokens, packed->count * sizeof *packed->tokens);
  packed->logprobs = take_results(packet, packed->count, sizeof *packed->logprobs);
}

static void pack_sum(tb_packet *packet, const tb_shard_operands *shard, tb_cuda_operation *packed) {
  packed->marks = tb_cuda_copy(&packet->tables, shard->marks, packed->count * sizeof *shard->marks);
  packed->max = shard->max;
  packed->temperature = shard->temperature;
  packed->masses = take_results(packet, packed->count, sizeof *packed->masses);
}

static void pack_picks(tb_packet *packet, const tb_operation *operation,
                       tb_cuda_operation *packed) {
  const tombola_tokens allowed = operation->row->params->allowed;
  packed->needs_normalizer = operation->kind == TB_BEAM_CANDIDATES || operation->logprobs;
  packed->needs_given = operation->shard && operation->shard->given;
  if (operation->shard && operation->kind == TB_FRONTIER)
    packed->marks = tb_cuda_copy(&packet->tables, operation->shard->marks, sizeof *packed->marks);
  if (packed->count > operation->row->columns) packed->count = operation->row->columns;
  if (operation->kind == TB_BEAM_CANDIDATES && allowed.ids && packed->count > allowed.count)
    packed->count = (uint32_t)allowed.count;
  packed->picks = take_results(packet, packed->count, sizeof *packed->picks);
  if (packed->count > TB_CUDA_SHORTLIST)
    packed->keys = tb_cuda_take(&packet->scratch, packed->count * sizeof *packed->keys).device;
}

static tb_cuda_operation pack_operation(tb_packet *packet, const tb_task *task,
                                        const tb_operation *operation) {
  tb_cuda_operation packed = {
      .kind = operation->kind,
      .count = operation->count,
      .is_untruncated = operation->mode != TOMBOLA_LOGPROBS_PROCESSED || has_own_basis(operation),
      .fills_slot = !operation->reports_kept_set,
      .report = take_results(packet, 1, sizeof *packed.report)};
  if (operation->ranks) packed.ranks = take_results(packet, packed.count, sizeof *packed.ranks);
  if (operation->kind == TB_MEASURE)
    pack_measure(packet, task, operation, &packed);
  else if (operation->kind == TB_SUM)
    pack_sum(packet, operation->shard, &packed);
  else
    pack_picks(packet, operation, &packed);
  return packed;
}

static const tb_cuda_view *pack_second_view(tb_packet *packet, const tb_row_plan *plan,
                                            bool is_raw) {
  tb_cuda_view view;
  tb_pack_view(packet, plan, is_raw, &view);
  return tb_cuda_copy(&packet->tables, &view, sizeof view);
}

static tb_cuda_slot *pack_slot(tb_packet *packet, const tb_operation *last, uint32_t top_stride) {
  const uint32_t wanted = last->kind == TB_TOP && !last->reports_kept_set ? last->count : 0;
  const tb_cuda_slot slot = {.logprob = NAN,
                             .top_capacity = wanted < top_stride ? wanted : top_stride};
  const tb_cuda_address room =
      tb_cuda_take(&packet->tables, sizeof slot + slot.top_capacity * sizeof(tb_cuda_top_entry));
  if (room.host) memcpy(room.host, &slot, sizeof slot);
  return room.device;
}

/* Tempered logprobs are of the task's own view, at a temperature that may depend on the row. */
static void pack_tempering(const tb_stage *stage, tb_cuda_task *packed) {
  packed->stages[packed->stage_count] = *stage;
  packed->raw_temperature = stage->extras[0] > 0 ? 0 : (float)stage->value;
}

/* The distribution that the task's untruncated operations read. */
static void pack_untruncated(tb_packet *packet, const tb_row_plan *plan, tombola_logprobs_mode mode,
                             tb_cuda_task *packed) {
  packed->raw_temperature = plan->params->raw_temperature;
  packed->has_normalizer = mode == TOMBOLA_LOGPROBS_RAW && tb_log_normalizer(&plan->input);
  if (packed->has_normalizer) packed->log_normalizer = *plan->input.sparse.log_normalizer;
  if (mode == TOMBOLA_LOGPROBS_PROCESSED) return;
  if (mode == TOMBOLA_LOGPROBS_TEMPERED) {
    pack_tempering(&plan->params->tempering, packed);
    return;
  }
  tb_row_plan beyond = *plan; /* what the mode leaves out */
  if (mode == TOMBOLA_LOGPROBS_MASKED) beyond.mask = NULL;
  if (!tb_has_filter(&beyond)) return;
  const tb_row_plan given = tb_plan_as_given(plan, mode);
  packed->raw = pack_second_view(packet, &given, true);
}

void tb_pack_reports(tb_packet *packet, const tb_task *task, const tb_device_results *device,
                     tb_cuda_address operations, tb_cuda_task *packed) {
  tombola_logprobs_mode mode = TOMBOLA_LOGPROBS_PROCESSED;
  for (uint32_t i = 0; i < task->report_count; i++) {
    const tb_cuda_operation operation = pack_operation(packet, task, &task->reports[i]);
    if (operations.host) ((tb_cuda_operation *)operations.host)[i] = operation;
    if (task->reports[i].mode == TOMBOLA_LOGPROBS_PROCESSED)
      packed->needs_cut = true;
    else
      mode = task->reports[i].mode;
  }
  packed->operations = operations.device;
  packed->operation_count = task->report_count;
  if (task->draw && tb_has_device_logprobs(device))
    packed->slot = pack_slot(packet, &task->reports[task->report_count - 1], device->top_stride);
  if (has_own_basis(task->reports)) {
    packed->raw = pack_second_view(packet, task->reports->basis, false);
    packed->raw_temperature = packed->temperature;
    packed->has_normalizer = false;
    return;
  }
  pack_untruncated(packet, task->plan, mode, packed);
}

/* ---- Results ---- */

static void unpack_numbers(const tb_cuda_operation *from, const tb_operation *to) {
  if (to->normalizer) *to->normalizer = from->report->normalizer;
  if (to->entropy) *to->entropy = from->report->entropy;
  if (to->size) *to->size = from->report->count;
  if (!to->count) return;
  if (from->logprobs) memcpy(to->logprobs, from->logprobs, to->count * sizeof *to->logprobs);
  if (from->masses) memcpy(to->shard->masses, from->masses, to->count * sizeof *from->masses);
  if (from->ranks) memcpy(to->ranks, from->ranks, to->count * sizeof *to->ranks);
}

void tb_unpack_report(const tb_cuda_operation *from, tb_operation *to, const tb_job *job) {
  if (to->kind == TB_MEASURE || to->kind == TB_SUM) {
    unpack_numbers(from, to);
    return;
  }
  const tb_normalizer *normalizer = &from->report->normalizer;
  if (to->kind == TB_BEAM_CANDIDATES) {
    if (!from->report->count) return;
    const tb_beam_tokens best = {to->beam,
                                 from->report->count,
                                 &from->picks->token,
                                 &from->picks->logit,
                                 sizeof *from->picks / sizeof(float),
                                 *normalizer};
    tb_beam_top_k_add_tokens(job->beam_top_k, &best);
    return;
  }
  to->count = from->report->count;
  for (uint32_t i = 0; i < from->report->count; i++) {
    const tb_cuda_pick pick = from->picks[i];
    to->tokens[i] = pick.token;
    if (to->logits) to->logits[i] = pick.logit;
    if (to->logprobs) to->logprobs[i] = tb_logprob(pick.logit, normalizer);
    if (from->needs_given) to->shard->given[i] = pick.given;
  }
}
