#include "tests/core/speculation/step_inputs.h"

#include <stdio.h>

#include "core/draw/scalar.h"
#include "core/engine/step.h"
#include "tests/support/halves.h"
#include "tests/support/reference.h"
#include "tests/support/reference_history.h"

static tombola_tokens output_at(const tb_stand *at) {
  return tb_joined(at->rounds->step.states[at->row].output, at->path, at->arena);
}

static tb_item_list trie_of(const tb_stand *at) {
  return at->rounds->tries ? at->rounds->tries[at->row] : (tb_item_list){0};
}

static bool starts_with(tb_item_list trie, uint32_t item, tombola_tokens output) {
  return output.count <= trie.length && !memcmp(trie.tokens + (size_t)item * trie.length,
                                                output.ids, output.count * sizeof *output.ids);
}

tombola_finish tb_finish_at(const tb_stand *at) {
  const tb_item_list trie = trie_of(at);
  const tombola_tokens output = output_at(at);
  for (uint32_t item = 0; item < trie.count; item++)
    if (output.count == trie.length && starts_with(trie, item, output))
      return TOMBOLA_FINISH_TRIE_LEAF;
  const tombola_state *state = &at->rounds->step.states[at->row];
  return tb_reference_finish_after(state->settings, state->prompt, output);
}

/* The trie becomes an allow-list. */
static void follow_trie(tb_item_list trie, tb_test_case *test_case, tb_test_arena *arena) {
  const tombola_tokens listed = test_case->settings.allowed_tokens, output = test_case->output;
  int32_t *ids = TB_NEW(arena, int32_t, trie.count);
  size_t count = 0;
  for (uint32_t item = 0; item < trie.count && output.count < trie.length; item++) {
    const int32_t next = trie.tokens[(size_t)item * trie.length + output.count];
    bool is_listed = !listed.ids;
    for (size_t i = 0; listed.ids && i < listed.count; i++) is_listed |= listed.ids[i] == next;
    if (is_listed && starts_with(trie, item, output)) ids[count++] = next;
  }
  test_case->settings.allowed_tokens = (tombola_tokens){ids, count};
  test_case->follows_trie = true;
}

/* Its logits are all -inf, for the caller to fill. */
static tb_test_case blank_case(const tb_stand *at, uint32_t offset, float **logits) {
  const tombola_step *step = &at->rounds->step;
  const tombola_state *state = &step->states[at->row];
  *logits = TB_NEW(at->arena, float, step->vocab_size);
  for (uint32_t token = 0; token < step->vocab_size; token++) (*logits)[token] = -INFINITY;
  tb_test_case test_case = {.vocab_size = step->vocab_size,
                            .logits = *logits,
                            .settings = *state->settings,
                            .prompt = state->prompt,
                            .output = output_at(at),
                            .sample_index = state->sample_index};
  if (step->mask_rows[at->row] >= 0) {
    test_case.masks = step->masks;
    test_case.masks.rows = (uint32_t)step->mask_rows[at->row] + offset + 1;
  }
  if (trie_of(at).count) follow_trie(trie_of(at), &test_case, at->arena);
  return test_case;
}

static void read_dense(const tombola_logits *dense, size_t start, uint32_t columns, float *logits) {
  const size_t width = tb_dtype_bytes(dense->dtype);
  const char *from = (const char *)dense->data + start * width;
  if (dense->dtype == TOMBOLA_F32) memcpy(logits, from, columns * width);
  for (size_t token = 0; dense->dtype != TOMBOLA_F32 && token < columns; token++) {
    uint16_t bits;
    memcpy(&bits, from + token * width, width);
    logits[token] = tb_half_value(dense->dtype, bits);
  }
}

tb_test_case tb_target_case(const tb_stand *at, uint32_t offset) {
  const tombola_step *step = &at->rounds->step;
  const uint32_t index = step->logits_rows[at->row] + offset;
  float *logits;
  tb_test_case test_case = blank_case(at, offset, &logits);
  if (index < step->logits.rows) {
    read_dense(&step->logits, index * tb_logits_stride(step), step->vocab_size, logits);
    return test_case;
  }
  const tombola_sparse_row *sparse = test_case.sparse = &step->sparse[index - step->logits.rows];
  for (uint32_t i = 0; i < sparse->count; i++) logits[sparse->ids[i]] = sparse->logits[i];
  return test_case;
}

static void lift_settings(tb_test_case *test_case) {
  const tombola_settings given = test_case->settings;
  test_case->settings = tombola_default_settings();
  test_case->settings.seed = given.seed;
  test_case->settings.order = given.order;
  test_case->masks = (tombola_masks){0};
}

static bool read_probabilities(const tombola_probabilities *list, float *logits,
                               tombola_error *cause) {
  double sum = 0;
  for (uint32_t i = 0; i < list->count; i++) {
    const float probability = list->probabilities[i];
    logits[list->ids[i]] = probability > 0 ? (float)tb_log(probability) : -INFINITY;
    sum += probability;
  }
  if (sum >= 0.98 && sum <= 1.02) return true;
  (void)snprintf(cause->message, sizeof cause->message, "probabilit");
  return false;
}

static double either(double own, double targets) { return own == -1 ? targets : own; }

bool tb_draft_case(const tb_stand *at, uint32_t offset, uint32_t draft_row, tb_test_case *test_case,
                   tombola_error *cause) {
  const tombola_step *step = &at->rounds->step;
  const uint32_t dense = step->draft_logits.rows;
  float *logits;
  *test_case = blank_case(at, offset, &logits);
  const tombola_settings given = test_case->settings;
  if (given.draft_unconstrained || draft_row >= dense) lift_settings(test_case);
  tombola_settings *settings = &test_case->settings;
  settings->logprobs = -1;
  settings->entropy = false;
  settings->kept_tokens = 0;
  if (draft_row >= dense)
    return read_probabilities(&step->draft_probabilities[draft_row - dense], logits, cause);
  read_dense(&step->draft_logits, draft_row * tb_draft_stride(step), tb_draft_vocab_size(step),
             logits);
  settings->chain = given.chain;
  settings->top_n_sigma = given.top_n_sigma;
  settings->typical_p = given.typical_p;
  settings->epsilon_cutoff = given.epsilon_cutoff;
  settings->eta_cutoff = given.eta_cutoff;
  settings->xtc_probability = given.xtc_probability;
  settings->xtc_threshold = given.xtc_threshold;
  settings->dynatemp_exponent = given.dynatemp_exponent;
  settings->min_keep = given.min_keep;
  settings->temperature = either(given.draft_temperature, given.temperature);
  settings->dynatemp_range = given.draft_temperature >= 0 ? 0 : given.dynatemp_range;
  settings->min_p = either(given.draft_min_p, given.min_p);
  settings->top_k = (int32_t)either(given.draft_top_k, given.top_k);
  settings->top_p = either(given.draft_top_p, given.top_p);
  return true;
}
