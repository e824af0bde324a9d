#include "core/engine/step.h"

#include "core/base/error.h"
#include "core/settings/check.h"

static tombola_status check_array(const char *name, const void *items, size_t count, size_t limit,
                                  tombola_error *error) {
  if (count && !items) return TB_INVALID(error, "%s has %zu entries but is NULL", name, count);
  if (count > limit)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%s has %zu entries; the limit is %zu", name,
                   count, limit);
  return TOMBOLA_OK;
}

static bool same_tokens(tombola_tokens a, tombola_tokens b) {
  return a.count == b.count && (!a.count || a.ids == b.ids);
}

bool tb_same_history(const tombola_state *state, const tombola_state *other) {
  return (state->prompt.count || state->output.count) &&
         same_tokens(state->prompt, other->prompt) && same_tokens(state->output, other->output);
}

static bool same_name(const char *name, const char *other) {
  return name && other ? !strcmp(name, other) : name == other;
}

bool tb_same_lists(const tombola_state *state, const tombola_state *other) {
  if (!same_name(state->trie, other->trie) || !same_name(state->filter, other->filter) ||
      state->excluded.ids != other->excluded.ids || state->excluded.count != other->excluded.count)
    return false;
  const tombola_settings *own = state->settings ? state->settings : &tb_default_settings;
  const tombola_settings *others = other->settings ? other->settings : &tb_default_settings;
  for (size_t i = 0; own != others && i < tb_setting_count; i++) {
    if (!tb_is_list(&tb_settings[i])) continue;
    const tb_list a = tb_list_in(own, &tb_settings[i]), b = tb_list_in(others, &tb_settings[i]);
    if (a.items != b.items || a.count != b.count) return false;
  }
  return true;
}

/* `checked` has passed this already, or is NULL. Lengths past the history's limit are left to fail
 * their own row or change. */
static tombola_status check_state(const tombola_state *state, const tombola_state *checked,
                                  tombola_error *error) {
  TB_TRY(check_array("prompt", state->prompt.ids, state->prompt.count, INT32_MAX, error));
  TB_TRY(check_array("output", state->output.ids, state->output.count, INT32_MAX, error));
  if (state->trie && !*state->trie)
    return TB_INVALID(error, "the trie's name is empty; NULL is none");
  if (state->filter && !*state->filter)
    return TB_INVALID(error, "the filter's name is empty; NULL is none");
  const bool has_its_size = !state->settings || state->settings->size == sizeof *state->settings;
  if (checked && has_its_size && tb_same_lists(state, checked)) return TOMBOLA_OK;
  const tombola_items *excluded = &state->excluded;
  TB_TRY(check_array("excluded", (const void *)excluded->ids, excluded->count, TOMBOLA_MAX_HISTORY,
                     error));
  for (size_t i = 0; i < excluded->count; i++)
    if (!excluded->ids[i]) return TB_INVALID(error, "excluded item %zu is NULL", i);
  return state->settings ? tb_settings_check_readable(state->settings, error) : TOMBOLA_OK;
}

static tombola_status check_matrix(const char *name, const void *data, size_t rows, size_t width,
                                   size_t stride, size_t item_size, tombola_error *error) {
  if (!rows) return TOMBOLA_OK;
  if (!data && width) return TB_INVALID(error, "%s has %zu rows but its data is NULL", name, rows);
  if (stride < width)
    return TB_INVALID(error, "%s: a stride of %zu is less than a row of %zu", name, stride, width);
  size_t bytes;
  if (__builtin_mul_overflow(stride, rows * item_size, &bytes) || bytes > (size_t)1 << 48)
    return TB_INVALID(error, "%s: %zu rows with a stride of %zu cannot be in memory", name, rows,
                      stride);
  return TOMBOLA_OK;
}

static tombola_status check_memory(const char *name, tombola_memory memory, tombola_error *error) {
  if ((unsigned)memory <= TOMBOLA_DEVICE) return TOMBOLA_OK;
  return TB_INVALID(error, "%s: %d is no kind of memory", name, (int)memory);
}

static tombola_status check_logits(const char *name, const tombola_logits *logits, uint32_t width,
                                   size_t stride, tombola_error *error) {
  if ((unsigned)logits->dtype > TOMBOLA_BF16)
    return TB_INVALID(error, "%s: %d is no dtype", name, (int)logits->dtype);
  TB_TRY(check_memory(name, logits->memory, error));
  return check_matrix(name, logits->data, logits->rows, width, stride,
                      tb_dtype_bytes(logits->dtype), error);
}

static tombola_status check_device_drafts(const tombola_step *step, tombola_error *error) {
  const tombola_device_drafts *drafts = &step->device_drafts;
  if (!tb_has_device_drafts(step))
    return drafts->width || drafts->counts
               ? TB_INVALID(error, "device_drafts has a width or counts, but no tokens")
               : TOMBOLA_OK;
  if (drafts->tokens && drafts->tokens64)
    return TB_INVALID(error, "device_drafts has both tokens and tokens64");
  if (step->row_count && !step->kinds)
    return TB_INVALID(error, "device_drafts needs kinds; without those, all rows draw");
  if (drafts->width <= TOMBOLA_MAX_DRAFTS) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "device_drafts.width is %u; the limit is %d",
                 drafts->width, TOMBOLA_MAX_DRAFTS);
}

static tombola_status check_drafts(const tombola_step *step, tombola_error *error) {
  if (step->draft_vocab_size > TOMBOLA_MAX_VOCAB_SIZE)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "draft_vocab_size is %u; the limit is %d",
                   step->draft_vocab_size, TOMBOLA_MAX_VOCAB_SIZE);
  TB_TRY(check_logits("draft_logits", &step->draft_logits, tb_draft_vocab_size(step),
                      tb_draft_stride(step), error));
  TB_TRY(check_array("draft_probabilities", step->draft_probabilities,
                     step->draft_probability_count, TOMBOLA_MAX_READS, error));
  for (uint32_t i = 0; i < step->draft_probability_count; i++) {
    const tombola_probabilities *row = &step->draft_probabilities[i];
    TB_TRY(check_array("a draft row's ids", row->ids, row->count, TOMBOLA_MAX_VOCAB_SIZE, error));
    TB_TRY(check_array("a draft row's probabilities", row->probabilities, row->count, SIZE_MAX,
                       error));
  }
  for (uint32_t row = 0; step->drafts && row < step->row_count; row++) {
    const tombola_tokens tokens = tb_row_drafts(step, row).tokens;
    if (tokens.ids || !tb_has_device_drafts(step))
      TB_TRY(check_array("a row's drafts", tokens.ids, tokens.count, TOMBOLA_MAX_READS, error));
    else if (tokens.count > step->device_drafts.width)
      return TB_INVALID(error, "row %u reads %zu device drafts, but device_drafts.width is %u", row,
                        tokens.count, step->device_drafts.width);
  }
  return check_device_drafts(step, error);
}

/* A byte or an int32 for each token would be read as bits, and allow the wrong tokens. Up to two
 * words are let through, since those are also the packed masks of the smallest vocabularies. */
static tombola_status check_mask_width(const tombola_step *step, tombola_error *error) {
  const uint32_t words = step->masks.words, vocab_size = step->vocab_size;
  if (!step->masks.rows || !vocab_size || words <= 2 || words * sizeof(int32_t) < vocab_size)
    return TOMBOLA_OK;
  return TB_INVALID(error,
                    "a mask has %u words, which is a byte or more for each of %u tokens; pack 32 "
                    "tokens into each int32, and pass %u words",
                    words, vocab_size, (vocab_size + 31) / 32);
}

static tombola_status check_inputs(const tombola_step *step, tombola_error *error) {
  if (step->vocab_size > TOMBOLA_MAX_VOCAB_SIZE)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "vocab_size is %u; the limit is %d",
                   step->vocab_size, TOMBOLA_MAX_VOCAB_SIZE);
  if (!step->vocab_size &&
      (step->row_count || step->logits.rows || step->sparse_count || step->draft_logits.rows))
    return TB_INVALID(error, "vocab_size is 0");
  TB_TRY(check_logits("logits", &step->logits, step->vocab_size, tb_logits_stride(step), error));
  TB_TRY(check_memory("masks", step->masks.memory, error));
  if (step->masks.data && !step->masks.rows && !step->mask_rows && step->row_count)
    return TB_INVALID(error, "masks.data is set but masks.rows is 0");
  TB_TRY(check_matrix("masks", step->masks.data, step->masks.rows, step->masks.words,
                      tb_mask_stride(step), sizeof *step->masks.data, error));
  TB_TRY(check_mask_width(step, error));
  TB_TRY(check_array("sparse", step->sparse, step->sparse_count, TOMBOLA_MAX_ROWS, error));
  for (uint32_t i = 0; i < step->sparse_count; i++) {
    const tombola_sparse_row *row = &step->sparse[i];
    TB_TRY(check_array("a sparse row's ids", row->ids, row->count, TOMBOLA_MAX_VOCAB_SIZE, error));
    TB_TRY(check_array("a sparse row's logits", row->logits, row->count, SIZE_MAX, error));
  }
  return TOMBOLA_OK;
}

static bool prepares_a_sequence(const tombola_step *step) {
  for (uint32_t i = 0; i < step->change_count; i++)
    if (step->changes[i].kind != TOMBOLA_DROP) return true;
  return false;
}

static tombola_status check_states(const tombola_step *step, tombola_error *error) {
  if (step->row_count && !step->sequences && !step->states && !step->seeds &&
      prepares_a_sequence(step))
    return TB_INVALID(error,
                      "the step changes a sequence, but its rows name none and would draw with the "
                      "default settings; give sequences, or states if the rows are stateless");
  if (step->sequences && (step->state_count || step->seeds))
    return TB_INVALID(error, "states and seeds are for stateless rows, but these name sequences");
  if (step->state_count > 1 && step->state_count != step->row_count)
    return TB_INVALID(error, "there are %u states for %u rows; give one for each, or one for all",
                      step->state_count, step->row_count);
  if (step->states && !step->state_count && step->row_count)
    return TB_INVALID(error, "states is set but state_count is 0");
  TB_TRY(check_array("states", step->states, step->state_count, TOMBOLA_MAX_ROWS, error));
  for (uint32_t i = 0; i < step->state_count; i++)
    TB_TRY(check_state(&step->states[i], i ? &step->states[i - 1] : NULL, error));
  return TOMBOLA_OK;
}

static tombola_status count_scores(const tombola_step *step, size_t *count, tombola_error *error) {
  *count = 0;
  for (uint32_t row = 0; step->kinds && row < step->row_count; row++) {
    const size_t scores = tb_row_score_count(step, row);
    if (scores > TOMBOLA_MAX_LOGPROBS - *count)
      return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the step asks for more than %d scores",
                     TOMBOLA_MAX_LOGPROBS);
    const tombola_tokens tokens = tb_row_score_tokens(step, row);
    TB_TRY(check_array("score_tokens", tokens.ids, tokens.count,
                       scores ? SIZE_MAX : TOMBOLA_MAX_READS, error));
    *count += scores;
  }
  return TOMBOLA_OK;
}

/* Whether the rows may read anything but one logits row each, in order. */
static bool is_laid_out(const tombola_step *step) {
  return step->kinds || step->logits_rows || step->logits_counts;
}

const tombola_step *tb_with_row_count(const tombola_step *step, tombola_step *copy) {
  if (!step || step->size != sizeof *step || step->row_count || is_laid_out(step)) return step;
  const uint64_t rows = (uint64_t)step->logits.rows + step->sparse_count;
  if (!rows) return step;
  *copy = *step;
  copy->row_count = rows < UINT32_MAX ? (uint32_t)rows : UINT32_MAX;
  return copy;
}

tombola_status tb_step_check(const tombola_step *step, size_t *score_count, tombola_error *error) {
  if (!step) return TB_INVALID(error, "the step is NULL");
  TB_TRY(TB_CHECK_SIZE(step, "step", TOMBOLA_STEP_INIT, error));
  if (step->row_count > TOMBOLA_MAX_ROWS)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the step has %u rows; the limit is %d",
                   step->row_count, TOMBOLA_MAX_ROWS);
  TB_TRY(check_array("changes", step->changes, step->change_count, TOMBOLA_MAX_ROWS, error));
  for (uint32_t i = 0; i < step->change_count; i++)
    TB_TRY(check_state(&step->changes[i].state, NULL, error));
  if (!step->row_count && is_laid_out(step) &&
      (step->logits.rows || step->sparse_count || step->draft_logits.rows))
    return TB_INVALID(error,
                      "the step has logits but no row_count, which has no default beside kinds, "
                      "logits_rows or logits_counts; set it, or leave out the logits");
  TB_TRY(check_inputs(step, error));
  TB_TRY(check_drafts(step, error));
  TB_TRY(check_states(step, error));
  if (step->row_count && !step->kinds && (step->drafts || step->score_tokens))
    return TB_INVALID(error, "drafts and score_tokens need kinds; without those, all rows draw");
  if (step->row_count && !step->kinds && (step->draft_logits.rows || step->draft_probability_count))
    return TB_INVALID(error,
                      "draft_logits and draft_probabilities need kinds; without those, all rows "
                      "draw from the target's logits");
  return count_scores(step, score_count, error);
}
