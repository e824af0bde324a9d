/* The joint distribution of a whole output, decoded over several rounds, against an enumeration in
 * float64. A biased verifier still accepts at a healthy rate, so only this can show that it is
 * exact. The seeds are fixed, and the conformance test carries the results over to every back end.
 * TOMBOLA_TEXTS=N decodes N texts for each case. */
#include "tests/core/speculation/models.h"
#include "tests/core/speculation/rounds.h"
#include "tests/support/reference.h"
#include "tests/support/statistics.h"

/* An output's number has a digit for each token, which is its id plus 1, and then zeros. */
enum { VOCAB = 4, LENGTH = 4, BASE = VOCAB + 1, OUTPUTS = BASE * BASE * BASE * BASE };

static tb_toy_model target = {TB_THE_TARGET, VOCAB};
static uint32_t text_count;

static int32_t number_of(tombola_tokens output) {
  int32_t number = 0;
  for (size_t i = 0; i < LENGTH; i++)
    number = number * BASE + (i < output.count ? output.ids[i] + 1 : 0);
  return number;
}

static double chance_given_coin(const tombola_settings *settings, tombola_tokens output,
                                int32_t token, tb_test_arena *arena) {
  if (tb_reference_finish(settings, output)) return token < 0;
  float logits[VOCAB];
  tb_toy_logits(&target, output, logits);
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  test_case.settings = *settings;
  test_case.output = output;
  const tb_ranking kept = tb_reference_truncate(
      tb_reference_ranking(tb_reference_logits(&test_case, arena), VOCAB, arena), &test_case);
  double own = 0, total = 0;
  for (const tb_ranked_token *entry = kept.entries; entry < kept.entries + kept.count; entry++) {
    const double weight = exp(entry->logit / settings->temperature);
    total += weight;
    if (entry->token == token) own = weight;
  }
  return own / total;
}

/* XTC's coin is flipped afresh at each position. */
static double chance_of_next(const tombola_settings *settings, tombola_tokens output, int32_t token,
                             tb_test_arena *arena) {
  tombola_settings heads = *settings, tails = *settings;
  heads.xtc_probability = 1;
  tails.xtc_probability = 0;
  const double chance = settings->xtc_probability;
  return (1 - chance) * chance_given_coin(&tails, output, token, arena) +
         (chance > 0 ? chance * chance_given_coin(&heads, output, token, arena) : 0);
}

static const double *enumerate(const tombola_settings *settings, tb_test_arena *arena) {
  double *probabilities = TB_NEW(arena, double, OUTPUTS), total = 0;
  for (int32_t number = 0; number < OUTPUTS; number++) {
    int32_t ids[LENGTH];
    tombola_tokens output = {ids, 0};
    double chance = 1;
    for (int32_t unit = OUTPUTS / BASE; unit && chance > 0; unit /= BASE) {
      const int32_t token = number / unit % BASE - 1;
      chance *= chance_of_next(settings, output, token, arena);
      if (token >= 0) ids[output.count++] = token;
    }
    total += probabilities[number] = chance;
  }
  tb_assert_near(total, 1, 1e-12);
  return probabilities;
}

typedef tombola_status decoder(tombola *handle, tombola_speculation *speculation, tb_text *text);

static tombola_status decode_soundly(tombola *handle, tombola_speculation *speculation,
                                     tb_text *text) {
  (void)text;
  return tombola_speculate(handle, speculation, NULL, NULL);
}

static double deviation_of(const tb_fixture *fixture, tombola_settings settings,
                           tb_likeness likeness, decoder *decode) {
  tb_toy_model drafter = {likeness, VOCAB};
  settings.max_tokens = LENGTH;
  settings.draft_unconstrained = likeness != TB_GOOD_DRAFTER;
  int32_t *numbers = TB_NEW(fixture->arena, int32_t, text_count);
  for (uint32_t i = 0; i < text_count; i++) {
    tb_text text;
    settings.seed = tb_random_word(fixture->random);
    tombola_speculation speculation = tb_toy_speculation(&settings, &target, &drafter, &text);
    speculation.max_drafts = 2 + i % 2;
    if (likeness == TB_BAD_DRAFTER) {
      speculation.drafter.vocab_size = VOCAB - 1;
      speculation.drafter.stride = VOCAB;
    }
    tb_assert_ok(decode(fixture->handle, &speculation, &text));
    numbers[i] = number_of(tb_tokens_of(&text));
  }
  return tb_deviation(numbers, text_count, enumerate(&settings, fixture->arena), OUTPUTS,
                      fixture->arena);
}

static void check_every_rule_and_drafter(const tb_fixture *fixture, tombola_settings settings) {
  for (settings.rule = 0; settings.rule <= TOMBOLA_RULE_BLOCK; settings.rule++) {
    for (tb_likeness likeness = TB_GOOD_DRAFTER; likeness <= TB_DISJOINT_DRAFTER; likeness++) {
      const double found = deviation_of(fixture, settings, likeness, decode_soundly);
      if (!(found < TB_FITS))
        fail_msg("rule %d, drafter %d: %.1f deviations", (int)settings.rule, (int)likeness, found);
    }
  }
}

static void outputs_follow_the_target(const tb_fixture *fixture) {
  check_every_rule_and_drafter(fixture, tombola_default_settings());
}

static void outputs_follow_the_truncated_target(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.temperature = 1.5;
  settings.top_p = 0.8;
  settings.draft_top_k = 2;
  check_every_rule_and_drafter(fixture, settings);
}

static void outputs_follow_the_target_under_xtc(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.xtc_probability = 0.4;
  settings.xtc_threshold = 0.25;
  check_every_rule_and_drafter(fixture, settings);
}

static void outputs_follow_the_target_under_penalties_and_stops(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.repetition_penalty = 1.5;
  settings.frequency_penalty = 0.5;
  settings.penalty_window = 2;
  settings.stop_tokens = TB_TOKENS(1);
  settings.stop_sequences = (tombola_phrases){(const tombola_tokens[]){TB_TOKENS(2, 0)}, 1};
  settings.min_tokens = 1;
  check_every_rule_and_drafter(fixture, settings);
}

static void outputs_follow_the_target_under_dry(const tb_fixture *fixture) {
  tombola_settings settings = tombola_default_settings();
  settings.dry_multiplier = 1.5;
  settings.dry_allowed_length = 1;
  check_every_rule_and_drafter(fixture, settings);
}

/* ---- The same test, of verifiers with a fault ---- */

/* Stops the loop when it starts a second round. */
static tombola_status forward_once(void *calls, const tombola_forward *call, tombola_error *error) {
  return ++*(int *)calls > 1 ? TOMBOLA_FINISHED : tb_toy_forward(&target, call, error);
}

/* Passing the output as a prompt starts every round at position 0, and so with the same noise. */
static tombola_status decode_with_reused_noise(tombola *handle, tombola_speculation *speculation,
                                               tb_text *text) {
  tombola_settings settings = *speculation->state.settings;
  speculation->state.settings = &settings;
  speculation->target.forward = forward_once;
  while (text->count < LENGTH) {
    int calls = 0;
    settings.max_tokens = LENGTH - (int32_t)text->count;
    speculation->state.prompt = tb_tokens_of(text);
    speculation->target.context = &calls;
    tb_assert_ok(tombola_speculate(handle, speculation, NULL, NULL));
  }
  return TOMBOLA_OK;
}

/* Keeps the last row's token of probability 0, so that only the frequencies show the fault. */
static tombola_status repeat_last_drafts_row(void *model, const tombola_forward *call,
                                             tombola_error *error) {
  const tombola_status status = tb_toy_forward(model, call, error);
  float *last = (float *)call->logits + (size_t)(call->rows - 1) * VOCAB;
  for (int token = 0; call->rows > 1 && token < VOCAB; token++)
    if (isfinite(last[token])) last[token] = last[token - VOCAB];
  return status;
}

static tombola_status decode_with_wrong_extra_row(tombola *handle, tombola_speculation *speculation,
                                                  tb_text *text) {
  speculation->target.forward = repeat_last_drafts_row;
  return decode_soundly(handle, speculation, text);
}

static void check_shows(const tb_fixture *fixture, tb_likeness likeness, decoder *faulty) {
  for (tombola_rule rule = 0; rule <= TOMBOLA_RULE_BLOCK; rule++) {
    const double found = deviation_of(fixture, tb_settings_with(rule), likeness, faulty);
    if (!(found > TB_MISFITS && isfinite(found)))
      fail_msg("rule %d: %.1f deviations", (int)rule, found);
  }
}

static void noise_that_returns_in_a_later_round_would_show(const tb_fixture *fixture) {
  check_shows(fixture, TB_BAD_DRAFTER, decode_with_reused_noise);
}

static void an_extra_token_from_the_last_drafts_row_would_show(const tb_fixture *fixture) {
  check_shows(fixture, TB_GOOD_DRAFTER, decode_with_wrong_extra_row);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(outputs_follow_the_target),
      TB_TEST(outputs_follow_the_truncated_target),
      TB_TEST(outputs_follow_the_target_under_xtc),
      TB_TEST(outputs_follow_the_target_under_penalties_and_stops),
      TB_TEST(outputs_follow_the_target_under_dry),
      TB_TEST(noise_that_returns_in_a_later_round_would_show),
      TB_TEST(an_extra_token_from_the_last_drafts_row_would_show),
  };
  text_count = (uint32_t)tb_number_from_environment("TOMBOLA_TEXTS", 6000);
  return tb_run_tests(tests, TB_COUNT(tests));
}
