#include "core/engine/inputs.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/base/id_order.h"
#include "core/settings/check.h"

/* Lists of probabilities come rounded, or cut short, but by no more than this. */
#define SUM_TOLERANCE 0.02

static bool is_ascending(const int32_t *ids, uint32_t count) {
  for (uint32_t i = 1; i < count; i++)
    if (ids[i] <= ids[i - 1]) return false;
  return true;
}

/* The lowest of the ids that occur twice. `order` has room for each distinct one. */
static int32_t repeated_id(const tombola_sparse_row *sparse, const uint32_t *ordinals,
                           int32_t *order) {
  int32_t lowest = INT32_MAX;
  for (uint32_t i = 0; i < sparse->count; i++) order[ordinals[i]] = (int32_t)i;
  for (uint32_t i = 0; i < sparse->count; i++)
    if (order[ordinals[i]] != (int32_t)i && sparse->ids[i] < lowest) lowest = sparse->ids[i];
  return lowest;
}

static tombola_status sort_columns(const char *name, uint32_t id_limit, tb_arena *arena,
                                   const tombola_sparse_row *sparse, tb_row_plan *plan,
                                   tombola_error *error) {
  uint32_t distinct;
  const uint32_t *ordinals =
      tb_order_ids(sparse->ids, sparse->count, id_limit - 1, arena, &distinct);
  int32_t *ids = TB_ARENA_NEW(arena, int32_t, sparse->count);
  float *logits = TB_ARENA_NEW(arena, float, sparse->count);
  if (!ordinals || !ids || !logits) return TB_NO_MEMORY(error);
  if (distinct < sparse->count)
    return TB_INVALID(error, "%s lists token %d twice", name, repeated_id(sparse, ordinals, ids));
  for (uint32_t i = 0; i < sparse->count; i++) {
    ids[ordinals[i]] = sparse->ids[i];
    logits[ordinals[i]] = sparse->logits[i];
  }
  plan->input.sparse.ids = ids;
  plan->input.sparse.logits = logits;
  return TOMBOLA_OK;
}

tombola_status tb_read_sparse(const char *name, const tombola_sparse_row *sparse,
                              uint32_t vocab_size, tb_arena *arena, tb_row_plan *plan,
                              tombola_error *error) {
  uint32_t id_limit = 0;
  TB_TRY(tb_tokens_check(name, (tombola_tokens){sparse->ids, sparse->count}, vocab_size, &id_limit,
                         error));
  const double *log_normalizer = sparse->has_log_normalizer ? &sparse->log_normalizer : NULL;
  plan->input = (tb_row_input){TB_SPARSE, TOMBOLA_F32,
                               .sparse = {sparse->logits, sparse->ids, log_normalizer}};
  plan->columns = sparse->count;
  if (is_ascending(sparse->ids, sparse->count)) return TOMBOLA_OK;
  return sort_columns(name, id_limit, arena, sparse, plan, error);
}

static void read_dense(const tombola_logits *dense, const tb_pieces *pieces, uint32_t columns,
                       size_t start, tb_row_plan *plan) {
  const size_t offset = start * tb_dtype_bytes(dense->dtype);
  if (pieces)
    plan->input = (tb_row_input){TB_SCATTERED, dense->dtype, .scattered = {pieces, offset}};
  else
    plan->input = (tb_row_input){TB_DENSE, dense->dtype,
                                 .dense = {(const char *)dense->data + offset, dense->memory}};
  plan->columns = columns;
}

tombola_status tb_read_logits(const tb_envelope *envelope, uint64_t index, tb_arena *arena,
                              tb_row_plan *plan, tombola_error *error) {
  const tombola_step *step = envelope->step;
  const tombola_logits *dense = &step->logits;
  if (index < dense->rows) {
    read_dense(dense, envelope->logits, step->vocab_size, index * tb_logits_stride(step), plan);
    return TOMBOLA_OK;
  }
  if (index - dense->rows >= step->sparse_count)
    return TB_INVALID(error, "there is no logits row %" PRIu64 ": the step has %u", index,
                      dense->rows + step->sparse_count);
  const tombola_sparse_row *sparse = &step->sparse[index - dense->rows];
  if (sparse->has_log_normalizer && !isfinite(sparse->log_normalizer))
    return TB_INVALID(error, "the sparse row's log_normalizer is %g", sparse->log_normalizer);
  return tb_read_sparse("the sparse row", sparse, step->vocab_size, arena, plan, error);
}

static tombola_status take_logarithms(const tombola_probabilities *list, uint64_t index,
                                      float *logits, tombola_error *error) {
  double sum = 0;
  for (uint32_t i = 0; i < list->count; i++) {
    const float probability = list->probabilities[i];
    if (!(probability >= 0 && probability <= 1 + SUM_TOLERANCE))
      return TB_INVALID(error, "draft row %" PRIu64 ": token %d has a probability of %g", index,
                        list->ids[i], probability);
    logits[i] = probability > 0 ? (float)tb_log(probability) : -INFINITY;
    sum += probability;
  }
  if (fabs(sum - 1) <= SUM_TOLERANCE) return TOMBOLA_OK;
  return TB_INVALID(error, "draft row %" PRIu64 ": the probabilities sum to %g, not 1", index, sum);
}

tombola_status tb_read_draft_row(const tb_envelope *envelope, uint64_t index, tb_arena *arena,
                                 tb_row_plan *plan, tombola_error *error) {
  const tombola_step *step = envelope->step;
  const tombola_logits *dense = &step->draft_logits;
  /* A wider drafter's last columns are padding, or tokens that the target cannot emit. */
  const uint32_t width = tb_draft_vocab_size(step);
  const uint32_t vocab_size = width < step->vocab_size ? width : step->vocab_size;
  if (index < dense->rows) {
    read_dense(dense, envelope->draft_logits, vocab_size, index * tb_draft_stride(step), plan);
    return TOMBOLA_OK;
  }
  if (index - dense->rows >= step->draft_probability_count)
    return TB_INVALID(error, "there is no draft row %" PRIu64 ": the step has %u", index,
                      dense->rows + step->draft_probability_count);
  const tombola_probabilities *list = &step->draft_probabilities[index - dense->rows];
  float *logits = TB_ARENA_NEW(arena, float, list->count);
  if (!logits) return TB_NO_MEMORY(error);
  TB_TRY(take_logarithms(list, index, logits, error));
  const tombola_sparse_row sparse = {.ids = list->ids, .logits = logits, .count = list->count};
  return tb_read_sparse("the draft row", &sparse, vocab_size, arena, plan, error);
}

tombola_status tb_read_mask(const tombola_step *step, int64_t index, tb_row_plan *plan,
                            tombola_error *error) {
  static const int32_t no_words[1];
  const tombola_masks *masks = &step->masks;
  if (index < 0 || index >= masks->rows)
    return TB_INVALID(error, "there is no mask row %" PRId64 ": the step has %u", index,
                      masks->rows);
  plan->mask = masks->words ? masks->data + (size_t)index * tb_mask_stride(step) : no_words;
  plan->mask_words = masks->words;
  plan->mask_memory = masks->memory;
  return TOMBOLA_OK;
}
