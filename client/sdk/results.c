#include "client/sdk/results.h"

#include <math.h>
#include <string.h>

#include "client/sdk/owned_results.h"
#include "core/base/error.h"

const tombola_results tb_no_results = TOMBOLA_RESULTS_INIT;

static tombola_status check_results(const tombola_results *results, size_t score_count,
                                    tombola_error *error) {
  TB_TRY(TB_CHECK_SIZE(results, "results", TOMBOLA_RESULTS_INIT, error));
  const bool is_callers = !results->storage;
  if (is_callers && results->scores && results->scores_capacity < score_count)
    return TB_INVALID(error, "the step returns %zu scores, but scores_capacity is %zu", score_count,
                      results->scores_capacity);
  if (is_callers && (results->top_tokens || results->top_logprobs) && !results->top_stride)
    return TB_INVALID(error, "top_tokens or top_logprobs is set, but top_stride is 0");
  if (is_callers && results->kept_tokens && !results->kept_stride)
    return TB_INVALID(error, "kept_tokens is set in the results, but kept_stride is 0");
  if ((results->device_top_tokens || results->device_top_tokens64 ||
       results->device_top_logprobs) &&
      !results->top_stride)
    return TB_INVALID(error,
                      "device_top_tokens or device_top_logprobs is set, but top_stride is 0");
  if ((results->device_tokens || results->device_top_tokens) &&
      (results->device_tokens64 || results->device_top_tokens64))
    return TB_INVALID(error, "device tokens are either int32 or int64, but results has both kinds");
  return TOMBOLA_OK;
}

tombola_status tb_results_reserve(const tombola_results *results, const tombola_step *step,
                                  size_t score_count, tombola_error *error) {
  TB_TRY(check_results(results, score_count, error));
  return results->storage ? tb_owned_results_reserve(results->storage, step, &score_count, error)
                          : TOMBOLA_OK;
}

static uint32_t token_stride(const tombola_results *results) {
  return results->token_stride ? results->token_stride : 1;
}

static bool has_slots(const tombola_results *results) {
#define IS_SET(array, field) results->array ||
  return TB_SLOT_RESULTS(IS_SET) results->top_counts || results->top_tokens ||
         results->top_logprobs || results->kept_tokens;
}

static tb_device_results device_results_of(const tombola_results *results) {
  const bool are_int64 =
      results->device_tokens64 || (results->device_top_tokens64 && !results->device_tokens);
  return (tb_device_results){
      .tokens = are_int64 ? (void *)results->device_tokens64 : results->device_tokens,
      .top_tokens = are_int64 ? (void *)results->device_top_tokens64 : results->device_top_tokens,
      .statuses = results->device_statuses,
      .token_counts = results->device_token_counts,
      .logprobs = results->device_logprobs,
      .top_logprobs = results->device_top_logprobs,
      .ranks = results->device_ranks,
      .token_row_stride = results->device_token_row_stride,
      .token_stride = token_stride(results),
      .top_stride = results->top_stride,
      .pad_token = results->pad_token,
      .are_int64 = are_int64};
}

tb_envelope tb_envelope_for(const tombola_step *step, const tombola_results *results) {
  const tb_device_results device = device_results_of(results);
  tb_envelope envelope = {.step = step, .device = device, .omits_endings = !results->endings};
  const tb_owned_results *owned = results->storage;
  if (owned) {
    envelope.slot_limit = tb_owned_slot_limit(owned, step);
    envelope.omits_endings = owned->omits_endings;
  } else if (has_slots(results) || device.tokens || tb_has_device_logprobs(&device)) {
    envelope.slot_limit = device.token_stride;
  }
  return envelope;
}

static void put_change(const tombola_results *results, uint32_t index,
                       const tb_change_outcome *change) {
  if (results->change_statuses) results->change_statuses[index] = change->status;
  if (results->change_unknown_excluded)
    results->change_unknown_excluded[index] = change->unknown_excluded;
  if (results->change_errors && change->message)
    tb_describe(&results->change_errors[index], "%s", change->message);
}

static void put_slot(const tombola_results *results, size_t index, tb_slot slot) {
#define PUT_SLOT(array, field) \
  if (results->array) results->array[index] = slot.field;
  TB_SLOT_RESULTS(PUT_SLOT)
  for (uint32_t i = 0; results->kept_tokens && i < results->kept_stride; i++)
    results->kept_tokens[index * results->kept_stride + i] =
        i < slot.kept_listed ? slot.kept_tokens[i] : -1;

  const uint32_t top = slot.top_count < results->top_stride ? slot.top_count : results->top_stride;
  const size_t start = index * results->top_stride;
  if (results->top_counts) results->top_counts[index] = top;
  if (top && results->top_tokens)
    memcpy(results->top_tokens + start, slot.top_tokens, top * sizeof *slot.top_tokens);
  if (top && results->top_logprobs)
    memcpy(results->top_logprobs + start, slot.top_logprobs, top * sizeof *slot.top_logprobs);
  for (uint32_t i = top; results->storage && i < results->top_stride; i++) {
    results->top_tokens[start + i] = -1;
    results->top_logprobs[start + i] = -INFINITY;
  }
}

static void put_row(const tombola_results *results, uint32_t index, const tb_row_outcome *row) {
#define PUT_ROW(array, field) \
  if (results->array) results->array[index] = row->field;
  TB_ROW_RESULTS(PUT_ROW)
  if (results->errors && row->message) tb_describe(&results->errors[index], "%s", row->message);
  if (results->endings) results->endings[index] = row->endings;
  const uint32_t stride = has_slots(results) ? token_stride(results) : 0;
  for (uint32_t i = 0; i < stride; i++)
    put_slot(results, (size_t)index * stride + i, tb_slot_at(row, i));
}

static bool keep_ending(tombola_ending *ending, tb_arena *arena) {
  const size_t count = ending->items.count;
  const char **ids =
      (const char **)tb_arena_copy(arena, (const void *)ending->items.ids, count, sizeof *ids);
  ending->items.ids = ids;
  ending->tokens.ids =
      tb_arena_copy(arena, ending->tokens.ids, ending->tokens.count, sizeof(int32_t));
  if (!ids || !ending->tokens.ids) return false;
  for (size_t i = 0; i < count; i++) {
    ids[i] = tb_arena_copy(arena, ids[i], strlen(ids[i]) + 1, 1);
    if (!ids[i]) return false;
  }
  return true;
}

/* False if memory runs out, which leaves none. */
static bool keep_endings(tombola_endings *endings, tb_arena *arena) {
  if (!endings->count) return true;
  tombola_ending *items = tb_arena_copy(arena, endings->items, endings->count, sizeof *items);
  for (size_t i = 0; items && i < endings->count; i++)
    if (!keep_ending(&items[i], arena)) items = NULL;
  *endings = (tombola_endings){items, items ? endings->count : 0};
  return items;
}

/* `scores` is NULL for a row that has none to give. Returns where the next row's start. */
static size_t put_scores(const tombola_results *results, size_t start, size_t count,
                         const float *scores) {
  if (!results->scores || !count) return start;
  /* Only a step that was refused can ask for more than fits. */
  if (count > results->scores_capacity - start) count = results->scores_capacity - start;
  if (scores)
    memcpy(results->scores + start, scores, count * sizeof *scores);
  else
    for (size_t i = 0; i < count; i++) results->scores[start + i] = NAN;
  return start + count;
}

static void put_score_starts(const tombola_results *results, const tombola_step *step) {
  size_t *starts = results->score_starts;
  if (!starts || !results->scores_capacity) return;
  starts[0] = 0;
  for (uint32_t i = 0; i < step->row_count; i++)
    starts[i + 1] = starts[i] + tb_row_score_count(step, i);
}

static tombola_status put_outcome(const tombola_results *results, const tombola_step *step,
                                  const tb_outcome *outcome, tb_arena *keep, tombola_error *error) {
  /* In a step of one thing, the message need not say which. */
  const bool alone = step->change_count + step->row_count == 1;
  tombola_status first = TOMBOLA_OK;
  for (uint32_t i = 0; i < step->change_count; i++) {
    const tb_change_outcome *change = &outcome->changes[i];
    put_change(results, i, change);
    if (first || !tb_is_failure(change->status)) continue;
    first = alone ? TB_FAIL(error, change->status, "%s", change->message)
                  : TB_FAIL(error, change->status, "change %u: %s", i, change->message);
  }
  size_t scores = 0;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const tb_row_outcome *row = &outcome->rows[i];
    put_row(results, i, row);
    scores =
        put_scores(results, scores, tb_row_score_count(step, i), row->status ? NULL : row->scores);
    if (keep && results->endings && !keep_endings(&results->endings[i], keep) && !first)
      first = TB_FAIL(error, TOMBOLA_OUT_OF_MEMORY, "row %u: out of memory for its endings", i);
    if (first || !tb_is_failure(row->status)) continue;
    first = alone ? TB_FAIL(error, row->status, "%s", row->message)
                  : TB_FAIL(error, row->status, "row %u: %s", i, row->message);
  }
  put_score_starts(results, step);
  return first;
}

tombola_status tb_results_fill(const tombola_results *results, const tombola_step *step,
                               const tb_outcome *outcome, tb_arena *keep, tombola_error *error) {
  tb_owned_results *owned = results->storage;
  if (!owned) return put_outcome(results, step, outcome, keep, error);
  const tombola_status cut = tb_owned_results_widen(owned, step, outcome, error);
  tb_arena_reset(&owned->endings);
  const tombola_status first =
      put_outcome(&owned->results, step, outcome, &owned->endings, cut ? NULL : error);
  return cut ? cut : first;
}

bool tb_results_have_known_lengths(const tombola_results *results, const tombola_step *step) {
  return step && step->size == sizeof *step && results->size == sizeof *results &&
         step->row_count <= TOMBOLA_MAX_ROWS && step->change_count <= TOMBOLA_MAX_ROWS;
}

void tb_results_fail(const tombola_results *results, const tombola_step *step,
                     tombola_status status, const tombola_error *cause) {
  tb_owned_results *owned = results->size == sizeof *results ? results->storage : NULL;
  if (owned) tb_owned_results_empty(owned);
  if (!tb_results_have_known_lengths(results, step)) return;
  if (owned) {
    size_t score_count;
    const bool is_readable = !tb_step_check(step, &score_count, NULL);
    if (tb_owned_results_reserve(owned, step, is_readable ? &score_count : NULL, NULL)) return;
    results = &owned->results;
  }
  const tb_change_outcome change = {status, .message = cause->message};
  const tb_row_outcome row = {.status = status, .message = cause->message};
  size_t scores = 0;
  for (uint32_t i = 0; i < step->change_count; i++) put_change(results, i, &change);
  for (uint32_t i = 0; i < step->row_count; i++) {
    put_row(results, i, &row);
    scores = put_scores(results, scores, tb_row_score_count(step, i), NULL);
  }
  put_score_starts(results, step);
}
