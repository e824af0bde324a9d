#include "tests/support/batch.h"

#include <stdio.h>
#include <string.h>

static void gather_masks(const tb_test_case *cases, tombola_step *step, tb_test_arena *arena) {
  const uint32_t count = step->row_count, words = (step->vocab_size + 31) / 32;
  int32_t *data = TB_NEW(arena, int32_t, (size_t)count *words);
  int32_t *mask_rows = TB_NEW(arena, int32_t, count);
  for (uint32_t row = 0; row < count; row++) {
    const tombola_masks *own = &cases[row].masks;
    mask_rows[row] = own->rows ? (int32_t)row : -1;
    if (!own->rows) continue;
    memcpy(data + (size_t)row * words, tb_mask_of(own),
           (own->words < words ? own->words : words) * sizeof *data);
  }
  step->masks = (tombola_masks){data, count, words, 0, TOMBOLA_HOST};
  step->mask_rows = mask_rows;
}

static void gather_logits(const tb_test_case *cases, tombola_step *step, tb_test_arena *arena) {
  const uint32_t count = step->row_count;
  const size_t columns = step->vocab_size;
  float *dense = TB_NEW(arena, float, count *columns);
  tombola_sparse_row *sparse = TB_NEW(arena, tombola_sparse_row, count);
  uint32_t *logits_rows = TB_NEW(arena, uint32_t, count);
  for (uint32_t row = 0; row < count; row++) {
    logits_rows[row] = cases[row].sparse ? count + step->sparse_count : row;
    if (cases[row].sparse)
      sparse[step->sparse_count++] = *cases[row].sparse;
    else
      memcpy(dense + row * columns, cases[row].logits, columns * sizeof *dense);
  }
  step->logits = (tombola_logits){dense, TOMBOLA_F32, count, 0, TOMBOLA_HOST};
  step->sparse = sparse;
  step->logits_rows = logits_rows;
}

tombola_step tb_step_of(const tb_test_case *cases, uint32_t count, tb_test_arena *arena) {
  tombola_state *states = TB_NEW(arena, tombola_state, count);
  tombola_row_kind *kinds = TB_NEW(arena, tombola_row_kind, count);
  tombola_tokens *score_tokens = TB_NEW(arena, tombola_tokens, count);
  for (uint32_t row = 0; row < count; row++) {
    states[row] = tb_state_of(&cases[row]);
    kinds[row] = cases[row].kind;
    score_tokens[row] = cases[row].score_tokens;
  }
  tombola_step step = {.size = sizeof step,
                       .vocab_size = cases->vocab_size,
                       .row_count = count,
                       .kinds = kinds,
                       .score_tokens = score_tokens,
                       .states = states,
                       .state_count = count};
  gather_logits(cases, &step, arena);
  gather_masks(cases, &step, arena);
  return step;
}

tombola_step tb_step_over(const float *logits, uint32_t vocab_size, uint32_t count,
                          tb_test_arena *arena) {
  return (tombola_step){.size = sizeof(tombola_step),
                        .vocab_size = vocab_size,
                        .logits = {logits, TOMBOLA_F32, 1, 0, TOMBOLA_HOST},
                        .row_count = count,
                        .logits_rows = TB_NEW(arena, uint32_t, count)};
}

tombola_results tb_results_for(const tombola_step *step, tb_test_arena *arena) {
  const size_t rows = step->row_count, entries = rows * step->vocab_size;
  size_t scores = 0;
  for (size_t row = 0; step->kinds && row < rows; row++) {
    if (step->kinds[row] == TOMBOLA_SCORE_ALL) scores += step->vocab_size;
    if (step->kinds[row] == TOMBOLA_SCORE) scores += step->score_tokens[row].count;
  }
  return (tombola_results){.size = sizeof(tombola_results),
                           .tokens = TB_NEW(arena, int32_t, rows),
                           .statuses = TB_NEW(arena, tombola_status, rows),
                           .errors = TB_NEW(arena, tombola_error, rows),
                           .finishes = TB_NEW(arena, tombola_finish, rows),
                           .seeds = TB_NEW(arena, uint64_t, rows),
                           .positions = TB_NEW(arena, uint32_t, rows),
                           .logprobs = TB_NEW(arena, float, rows),
                           .ranks = TB_NEW(arena, uint32_t, rows),
                           .top_counts = TB_NEW(arena, uint32_t, rows),
                           .top_stride = step->vocab_size,
                           .top_tokens = TB_NEW(arena, int32_t, entries),
                           .top_logprobs = TB_NEW(arena, float, entries),
                           .scores = TB_NEW(arena, float, scores),
                           .scores_capacity = scores,
                           .change_statuses = TB_NEW(arena, tombola_status, step->change_count),
                           .change_errors = TB_NEW(arena, tombola_error, step->change_count),
                           .entropies = TB_NEW(arena, float, rows),
                           .kept_counts = TB_NEW(arena, uint32_t, rows),
                           .kept_logprobs = TB_NEW(arena, float, rows),
                           .kept_stride = step->vocab_size,
                           .kept_tokens = TB_NEW(arena, int32_t, entries)};
}

bool tb_results_agree(const tb_answer *expected, uint32_t count, const tombola_results *results) {
  float *scores = results->scores;
  for (uint32_t row = 0; row < count; scores += expected[row++].score_count) {
    tb_answer actual = tb_answer_in(results, row);
    actual.status = results->statuses[row];
    actual.error = results->errors[row];
    actual.finish = results->finishes[row];
    actual.scores = scores;
    if (tb_answers_agree(&expected[row], &actual)) continue;
    printf("  in row %u\n", row);
    return false;
  }
  return true;
}

int32_t *tb_draw_across_seeds(tombola *handle, const tb_test_case *test_case, uint32_t count,
                              tb_test_arena *arena) {
  enum { BATCH = 512 };
  int32_t *tokens = TB_NEW(arena, int32_t, count);
  uint64_t seeds[BATCH];
  const tombola_state state = tb_state_of(test_case);
  tombola_step step = tb_step_over(test_case->logits, test_case->vocab_size, BATCH, arena);
  if (test_case->dense.rows) step.logits = test_case->dense;
  step.states = &state;
  step.state_count = 1;
  step.seeds = seeds;
  for (uint32_t first = 0; first < count; first += BATCH) {
    step.row_count = count - first < BATCH ? count - first : BATCH;
    for (uint32_t row = 0; row < step.row_count; row++) seeds[row] = first + row;
    const tombola_results results = {.size = sizeof results, .tokens = tokens + first};
    (void)tombola_run(handle, &step, &results, NULL);
  }
  return tokens;
}
