#include "tests/support/test_case.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/draw/lanes_scalar.h"

tb_test_case tb_case_of(const float *logits, uint32_t vocab_size) {
  tb_test_case test_case = {
      .vocab_size = vocab_size, .logits = logits, .settings = tombola_default_settings()};
  test_case.settings.seed = 0;
  return test_case;
}

tombola_state tb_state_of(const tb_test_case *test_case) {
  return (tombola_state){&test_case->settings, test_case->prompt, test_case->output,
                         .sample_index = test_case->sample_index};
}

static uint32_t room_for(const tb_test_case *test_case, int32_t wanted) {
  if (wanted <= 0) return 0;
  return (uint32_t)wanted < test_case->vocab_size ? (uint32_t)wanted : test_case->vocab_size;
}

static uint32_t top_room(const tb_test_case *test_case) {
  return room_for(test_case, test_case->settings.logprobs);
}

tb_answer tb_answer_in(const tombola_results *results, size_t slot) {
  return (tb_answer){.token = results->tokens[slot],
                     .logprob = results->logprobs[slot],
                     .rank = results->ranks[slot],
                     .top_count = results->top_counts[slot],
                     .top_tokens = results->top_tokens + slot * results->top_stride,
                     .top_logprobs = results->top_logprobs + slot * results->top_stride,
                     .entropy = results->entropies[slot],
                     .kept_logprob = results->kept_logprobs[slot],
                     .kept_count = results->kept_counts[slot],
                     .kept_room = results->kept_stride,
                     .kept_tokens = results->kept_tokens + slot * results->kept_stride};
}

tb_answer tb_blank_answer(const tb_test_case *test_case, tb_test_arena *arena) {
  tb_answer answer = TB_NO_ANSWER;
  answer.kept_room = room_for(test_case, test_case->settings.kept_tokens);
  answer.kept_tokens = TB_NEW(arena, int32_t, answer.kept_room);
  for (uint32_t i = 0; i < answer.kept_room; i++) answer.kept_tokens[i] = -1;
  answer.top_tokens = TB_NEW(arena, int32_t, top_room(test_case));
  answer.top_logprobs = TB_NEW(arena, float, top_room(test_case));
  if (test_case->kind == TOMBOLA_SCORE) answer.score_count = test_case->score_tokens.count;
  if (test_case->kind == TOMBOLA_SCORE_ALL) answer.score_count = test_case->vocab_size;
  answer.scores = TB_NEW(arena, float, answer.score_count);
  for (size_t i = 0; i < answer.score_count; i++) answer.scores[i] = NAN;
  return answer;
}

/* Values that no row returns, so that a field left unwritten shows. */
static void spoil(tb_answer *answer) {
  answer->status = TOMBOLA_UNAVAILABLE;
  answer->token = -2;
  answer->logprob = answer->entropy = answer->kept_logprob = INFINITY;
  answer->rank = answer->top_count = answer->kept_count = UINT32_MAX;
  for (uint32_t i = 0; i < answer->kept_room; i++) answer->kept_tokens[i] = -2;
  for (size_t i = 0; i < answer->score_count; i++) answer->scores[i] = INFINITY;
}

static tombola_results results_into(tb_answer *answer, uint32_t top_stride) {
  return (tombola_results){.size = sizeof(tombola_results),
                           .tokens = &answer->token,
                           .statuses = &answer->status,
                           .errors = &answer->error,
                           .finishes = &answer->finish,
                           .logprobs = &answer->logprob,
                           .ranks = &answer->rank,
                           .top_counts = &answer->top_count,
                           .top_stride = top_stride,
                           .top_tokens = top_stride ? answer->top_tokens : NULL,
                           .top_logprobs = top_stride ? answer->top_logprobs : NULL,
                           .scores = answer->scores,
                           .scores_capacity = answer->score_count,
                           .entropies = &answer->entropy,
                           .kept_counts = &answer->kept_count,
                           .kept_logprobs = &answer->kept_logprob,
                           .kept_stride = answer->kept_room,
                           .kept_tokens = answer->kept_room ? answer->kept_tokens : NULL};
}

static tb_answer ask(tombola *handle, const uint64_t *sequence, const tb_test_case *test_case,
                     tb_test_arena *arena) {
  const tombola_state state = tb_state_of(test_case);
  const tombola_logits plain = {test_case->logits, TOMBOLA_F32, 1, 0, TOMBOLA_HOST};
  const tombola_logits dense = test_case->dense.rows ? test_case->dense : plain;
  const uint32_t logits_row = test_case->sparse ? dense.rows : dense.rows - 1;
  const int32_t mask_row = (int32_t)test_case->masks.rows - 1;
  const tombola_step step = {.size = sizeof step,
                             .vocab_size = test_case->vocab_size,
                             .logits = dense,
                             .sparse = test_case->sparse,
                             .sparse_count = test_case->sparse ? 1 : 0,
                             .masks = test_case->masks,
                             .row_count = 1,
                             .sequences = sequence,
                             .kinds = &test_case->kind,
                             .logits_rows = &logits_row,
                             .mask_rows = &mask_row,
                             .score_tokens = &test_case->score_tokens,
                             .states = sequence ? NULL : &state,
                             .state_count = sequence ? 0 : 1};
  tb_answer answer = tb_blank_answer(test_case, arena);
  spoil(&answer);
  const tombola_results results = results_into(&answer, top_room(test_case));
  (void)tombola_run(handle, &step, &results, NULL);
  return answer;
}

tb_answer tb_run_case(tombola *handle, const tb_test_case *test_case, tb_test_arena *arena) {
  return ask(handle, NULL, test_case, arena);
}

tb_answer tb_run_sequence_case(tombola *handle, uint64_t sequence, const tb_test_case *test_case,
                               tb_test_arena *arena) {
  return ask(handle, &sequence, test_case, arena);
}

static bool same_integer(const char *name, size_t index, int64_t expected, int64_t actual) {
  if (expected == actual) return true;
  printf("%s[%zu] should be %" PRId64 " but is %" PRId64 "\n", name, index, expected, actual);
  return false;
}

static bool same_float(const char *name, size_t index, float expected, float actual) {
  if (isnan(expected) ? isnan(actual) : lanes_to_bits(expected) == lanes_to_bits(actual))
    return true;
  printf("%s[%zu] should be %.9g but is %.9g\n", name, index, expected, actual);
  return false;
}

static bool same_status(const tb_answer *expected, const tb_answer *actual) {
  if (expected->status == actual->status && strstr(actual->error.message, expected->error.message))
    return true;
  printf("the status should be %s (%s) but is %s (%s)\n", tombola_status_name(expected->status),
         expected->error.message, tombola_status_name(actual->status), actual->error.message);
  return false;
}

static int32_t kept_token_at(const tb_answer *answer, size_t index) {
  return index < answer->kept_room ? answer->kept_tokens[index] : -1;
}

static bool same_kept_set(const tb_answer *expected, const tb_answer *actual) {
  bool same = same_integer("kept_counts", 0, expected->kept_count, actual->kept_count) &&
              same_float("kept_logprobs", 0, expected->kept_logprob, actual->kept_logprob);
  for (size_t i = 0; same && (i < expected->kept_room || i < actual->kept_room); i++)
    same = same_integer("kept_tokens", i, kept_token_at(expected, i), kept_token_at(actual, i));
  return same;
}

bool tb_answers_agree(const tb_answer *expected, const tb_answer *actual) {
  bool same = same_status(expected, actual) &&
              same_integer("tokens", 0, expected->token, actual->token) &&
              same_integer("finishes", 0, expected->finish, actual->finish) &&
              same_float("logprobs", 0, expected->logprob, actual->logprob) &&
              same_integer("ranks", 0, expected->rank, actual->rank) &&
              same_integer("top_counts", 0, expected->top_count, actual->top_count) &&
              same_float("entropies", 0, expected->entropy, actual->entropy) &&
              same_kept_set(expected, actual);
  for (size_t i = 0; same && i < expected->top_count; i++)
    same = same_integer("top_tokens", i, expected->top_tokens[i], actual->top_tokens[i]) &&
           same_float("top_logprobs", i, expected->top_logprobs[i], actual->top_logprobs[i]);
  for (size_t i = 0; same && i < expected->score_count; i++)
    same = same_float("scores", i, expected->scores[i], actual->scores[i]);
  return same;
}

void tb_print_case(const tb_test_case *test_case) {
  const tombola_settings *settings = &test_case->settings;
  printf("  row: kind %d, vocabulary %u, dtype %d, %s, %u mask words, history %zu + %zu\n",
         (int)test_case->kind, test_case->vocab_size, (int)test_case->dense.dtype,
         test_case->sparse ? "sparse" : "dense", test_case->masks.words, test_case->prompt.count,
         test_case->output.count);
  printf("  temperature %.9g, min_p %.17g, top_k %d, top_p %.17g, logprobs %d, mode %d\n",
         settings->temperature, settings->min_p, settings->top_k, settings->top_p,
         settings->logprobs, (int)settings->logprobs_mode);
  printf("  entropy %d, kept_tokens %d\n", settings->entropy, settings->kept_tokens);
  printf(
      "  order %d, %zu stages; sigma %g, typical %.17g, epsilon %g, eta %g, XTC %g at %g, "
      "range %g to the %g, min_keep %d\n",
      (int)settings->order, settings->chain.count, settings->top_n_sigma, settings->typical_p,
      settings->epsilon_cutoff, settings->eta_cutoff, settings->xtc_probability,
      settings->xtc_threshold, settings->dynatemp_range, settings->dynatemp_exponent,
      settings->min_keep);
  printf("  penalties %g %g %g over %d; %zu biases, %zu + %zu bans, %zu allowed, n-gram %d\n",
         settings->repetition_penalty, settings->frequency_penalty, settings->presence_penalty,
         settings->penalty_window, settings->logit_bias.count, settings->banned_tokens.count,
         settings->banned_ranges.count, settings->allowed_tokens.count, settings->no_repeat_ngram);
}

tombola_tokens tb_joined(tombola_tokens first, tombola_tokens second, tb_test_arena *arena) {
  int32_t *ids = TB_NEW(arena, int32_t, first.count + second.count);
  for (size_t i = 0; i < first.count; i++) ids[i] = first.ids[i];
  for (size_t i = 0; i < second.count; i++) ids[first.count + i] = second.ids[i];
  return (tombola_tokens){ids, first.count + second.count};
}
