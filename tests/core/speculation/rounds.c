#include "tests/core/speculation/rounds.h"

#include <stdio.h>

#include "tests/support/batch.h"

void tb_put_tries(tombola *handle, const tb_round_cases *rounds) {
  for (uint32_t row = 0; rounds->tries && row < rounds->step.row_count; row++) {
    const tb_item_list *items = &rounds->tries[row];
    if (!items->count) continue;
    const tombola_trie_source source = {.size = sizeof source,
                                        .count = items->count,
                                        .tokens = items->tokens,
                                        .length = items->length};
    tombola_trie *trie;
    tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
    tb_assert_ok(tombola_put_trie(handle, rounds->step.states[row].trie, trie, NULL));
    tombola_trie_free(trie);
  }
}

tombola_results tb_round_results_for(const tombola_step *step, tb_test_arena *arena) {
  size_t stride = 1;
  for (uint32_t row = 0; step->drafts && row < step->row_count; row++)
    if (step->drafts[row].tokens.count >= stride) stride = step->drafts[row].tokens.count + 1;
  /* As many rows as there are slots have room for everything. */
  const tombola_step slots = {.vocab_size = step->vocab_size,
                              .row_count = step->row_count * (uint32_t)stride,
                              .change_count = step->change_count};
  tombola_results results = tb_results_for(&slots, arena);
  results.token_stride = (uint32_t)stride;
  results.origins = TB_NEW(arena, int32_t, slots.row_count);
  results.token_counts = TB_NEW(arena, uint32_t, step->row_count);
  results.accepted = TB_NEW(arena, uint32_t, step->row_count);
  return results;
}

static bool slot_agrees(const tb_answer *expected, int32_t origin, const tombola_results *results,
                        size_t slot) {
  const tb_answer actual = tb_answer_in(results, slot);
  if (tb_answers_agree(expected, &actual) && results->origins[slot] == origin) return true;
  printf("  in slot %zu, of origin %d for %d\n", slot % results->token_stride,
         results->origins[slot], origin);
  return false;
}

bool tb_round_agrees(const tb_round_answer *expected, const tombola_results *results,
                     uint32_t row) {
  static const tb_answer unused = TB_NO_ANSWER;
  const tb_answer actual = {.status = results->statuses[row],
                            .error = results->errors[row],
                            .finish = results->finishes[row]};
  bool same = tb_answers_agree(&expected->row, &actual);
  for (uint32_t i = 0; same && i < results->token_stride; i++) {
    const bool used = i < expected->token_count;
    same = slot_agrees(used ? &expected->slots[i] : &unused, used ? expected->origins[i] : -1,
                       results, (size_t)row * results->token_stride + i);
  }
  if (same && results->token_counts[row] == expected->token_count &&
      results->accepted[row] == expected->accepted)
    return true;
  printf("  in row %u, which accepts %u of %u tokens for %u of %u\n", row, results->accepted[row],
         results->token_counts[row], expected->accepted, expected->token_count);
  return false;
}

tombola_settings tb_settings_with(tombola_rule rule) {
  tombola_settings settings = tombola_default_settings();
  settings.rule = rule;
  settings.seed = 0;
  return settings;
}

tombola_step tb_example_step(const tb_example *example, uint32_t count, tb_test_arena *arena) {
  tombola_state *state = TB_NEW(arena, tombola_state, 1);
  tombola_row_kind *kinds = TB_NEW(arena, tombola_row_kind, count);
  tombola_drafts *drafts = TB_NEW(arena, tombola_drafts, count);
  uint32_t *logits_counts = TB_NEW(arena, uint32_t, count);
  uint64_t *seeds = TB_NEW(arena, uint64_t, count);
  state->settings = &example->settings;
  for (uint32_t row = 0; row < count; row++) {
    kinds[row] = TOMBOLA_VERIFY;
    drafts[row] = (tombola_drafts){example->drafts, example->parents,
                                   example->draft_logits.rows || example->probabilities, 0};
    logits_counts[row] = example->logits.rows;
    seeds[row] = row;
  }
  return (tombola_step){
      .size = sizeof(tombola_step),
      .vocab_size = example->vocab_size,
      .logits = example->logits,
      .masks = example->masks,
      .draft_vocab_size = example->draft_vocab_size,
      .draft_logits = example->draft_logits,
      .draft_probabilities = example->probabilities,
      .draft_probability_count = example->probabilities ? (uint32_t)example->drafts.count : 0,
      .row_count = count,
      .kinds = kinds,
      .logits_rows = TB_NEW(arena, uint32_t, count),
      .logits_counts = logits_counts,
      .mask_rows = example->masks.rows ? TB_NEW(arena, int32_t, count) : NULL,
      .drafts = drafts,
      .states = state,
      .state_count = 1,
      .seeds = seeds};
}
