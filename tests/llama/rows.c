#include "tests/llama/rows.h"

#include "client/cli/files/logits_file.h"

float *tb_gpt2_row(const tb_fixture *fixture, uint32_t row) {
  tb_logits_file file;
  tb_assert_ok(tb_logits_file_open("tests/data/gpt2.npy", NULL, &file, NULL));
  float *logits = TB_NEW(fixture->arena, float, TB_GPT2_VOCAB);
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = TB_GPT2_VOCAB,
                             .logits = tb_logits_file_rows(&file, row, 1),
                             .row_count = 1,
                             .kinds = &(tombola_row_kind){TOMBOLA_SCORE_ALL}};
  const tombola_results results = {
      .size = sizeof results, .scores = logits, .scores_capacity = TB_GPT2_VOCAB};
  tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  tb_logits_file_close(&file);
  for (uint32_t token = 0; token < TB_GPT2_VOCAB; token++)
    logits[token] += 4 + 0.03F * (float)tb_uniform(fixture->random);
  return logits;
}
