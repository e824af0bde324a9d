#include "tests/server/regions/rounds.h"

#include "core/base/seeds.h"

/* Both distributions are wide and alike, so that every matrix sways the tokens. */
void tb_matrices_fill(tb_matrices *matrices, uint64_t seed) {
  uint64_t counter = seed << 32;
  for (size_t row = 0; row < TB_SLOTS; row++) {
    for (size_t i = 0; i < TB_COUNT(matrices->logits[row]); i++)
      matrices->logits[row][i] = (float)(tb_mix(++counter) % 512) / 256;
    for (size_t i = 0; i < TB_COUNT(matrices->masks[row]); i++)
      matrices->masks[row][i] = (int32_t)(tb_mix(++counter) | 0xff);
  }
  for (size_t row = 0; row < TB_COUNT(matrices->draft_logits); row++)
    for (size_t i = 0; i < TB_COUNT(matrices->draft_logits[row]); i++)
      matrices->draft_logits[row][i] = (uint16_t)(0x3f00 + tb_mix(++counter) % 256);
}

tombola_step tb_rounds_step(const tb_matrices *matrices, tombola_memory memory) {
  static const int32_t tokens[TB_DRAFTS] = {3, 5};
  static tombola_row_kind kinds[TB_ROUNDS];
  static tombola_drafts drafts[TB_ROUNDS];
  static const uint64_t seeds[TB_ROUNDS] = {1, 2, 3};
  static tombola_settings settings;
  static const tombola_state state = {.settings = &settings};
  settings = tombola_default_settings();
  settings.logprobs = 0;
  settings.rule = TOMBOLA_RULE_TOKEN;
  for (uint32_t i = 0; i < TB_ROUNDS; i++) {
    kinds[i] = TOMBOLA_VERIFY;
    drafts[i] = (tombola_drafts){{tokens, TB_DRAFTS}, NULL, true, i * TB_DRAFTS};
  }
  return (tombola_step){
      .size = sizeof(tombola_step),
      .vocab_size = TB_VOCAB,
      .logits = {matrices->logits, TOMBOLA_F32, TB_SLOTS, TB_COUNT(*matrices->logits), memory},
      .masks = {*matrices->masks, TB_SLOTS, TB_VOCAB / 32 + 1, TB_COUNT(*matrices->masks), memory},
      .draft_logits = {matrices->draft_logits, TOMBOLA_BF16, TB_COUNT(matrices->draft_logits),
                       TB_COUNT(*matrices->draft_logits), memory},
      .row_count = TB_ROUNDS,
      .kinds = kinds,
      .drafts = drafts,
      .states = &state,
      .state_count = 1,
      .seeds = seeds};
}

tombola_results tb_rounds_results(tb_verdicts *verdicts) {
  return (tombola_results){sizeof(tombola_results), .token_stride = TB_DRAFTS + 1,
                           .tokens = verdicts->tokens, .logprobs = verdicts->logprobs};
}

void tb_assert_verdicts(const tb_verdicts *verdicts, uint64_t seed) {
  static tb_matrices matrices;
  tb_matrices_fill(&matrices, seed);
  tb_verdicts expected;
  const tombola_step step = tb_rounds_step(&matrices, TOMBOLA_HOST);
  const tombola_results results = tb_rounds_results(&expected);
  tombola *embedded;
  tb_assert_ok(tombola_open(NULL, &embedded, NULL));
  tb_assert_ok(tombola_run(embedded, &step, &results, NULL));
  tombola_close(embedded);
  assert_memory_equal(verdicts, &expected, sizeof expected);
}
