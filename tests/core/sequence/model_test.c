/* Random changes to a handle's sequences, mirrored on plain histories. After each, the reference
 * must give what the sequence does: so no count, ban or stop outlives the tokens behind it, nor
 * does a back end's copy of one. TOMBOLA_GAMES sets how many series of changes are run. */
#include "tests/support/generate.h"
#include "tests/support/reference.h"
#include "tests/support/testing.h"

enum { SEQUENCES = 5, MOST_OUTPUT = 4000, TURNS = 250 };

typedef struct mirror {
  bool exists;
  tb_test_case test_case; /* whose output is set when it is asked */
  int32_t output[MOST_OUTPUT];
  uint32_t position;
} mirror;

typedef struct model {
  const tb_fixture *fixture;
  tb_id_source source;
  mirror mirrors[SEQUENCES];
} model;

static uint64_t id_of(const model *now, const mirror *which) {
  return tb_mix((uint64_t)(which - now->mirrors));
}

/* Processed scores of an untruncated row show every bias, count and ban. */
static tombola_settings random_settings(const model *now) {
  tb_random *random = now->source.random;
  tombola_settings settings = tombola_default_settings();
  settings.seed = tb_below(random, 1000);
  settings.logprobs = 2;
  settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  tb_random_adjustments(&now->source, &settings);
  if (tb_one_in(random, 4)) settings.penalty_window = (int32_t)tb_up_to(random, 2000);
  if (tb_one_in(random, 4)) tb_random_bans(&now->source, &settings);
  if (tb_one_in(random, 5)) tb_random_stops(&now->source, &settings);
  if (tb_one_in(random, 2)) tb_random_history_rules(&now->source, &settings);
  if (tb_one_in(random, 4)) tb_random_reasoning(&now->source, &settings);
  if (tb_one_in(random, 8)) tb_random_truncation(random, now->source.vocab_size, &settings);
  return settings;
}

/* The same counts may serve the new settings, or may only seem to. */
static tombola_settings nearby_settings(const model *now, tombola_settings settings) {
  const tombola_settings other = random_settings(now);
  const uint32_t which = tb_below(now->source.random, 12);
  if (which == 0) settings.repetition_penalty = other.repetition_penalty;
  if (which == 1) settings.frequency_penalty = other.frequency_penalty;
  if (which == 2) settings.presence_penalty = other.presence_penalty;
  if (which == 3) settings.penalize_prompt = !settings.penalize_prompt;
  if (which == 4) settings.penalty_window = other.penalty_window;
  if (which == 5) settings.logit_bias = other.logit_bias;
  if (which == 7) settings.penalty_exempt = other.penalty_exempt;
  if (which == 8) settings.repetition_in_prompt = !settings.repetition_in_prompt;
  if (which == 9) settings.dry_allowed_length = other.dry_allowed_length;
  if (which == 10) settings.dry_window = other.dry_window;
  if (which == 11) settings.loop_period = other.loop_period;
  if (which == 6 && settings.logit_bias.count) {
    const size_t count = settings.logit_bias.count;
    tombola_bias *biases = TB_NEW(now->source.arena, tombola_bias, count);
    memcpy(biases, settings.logit_bias.items, count * sizeof *biases);
    biases[tb_below(now->source.random, count)].bias = 0.25F;
    settings.logit_bias.items = biases;
  }
  return settings;
}

/* Mostly a few tokens, and at times enough that they are all counted afresh. */
static uint32_t random_length(const model *now, uint32_t most) {
  tb_random *random = now->source.random;
  const uint32_t length = tb_one_in(random, 3) ? tb_below(random, 1500) : tb_up_to(random, 20) - 1;
  return length < most ? length : most;
}

static tombola_tokens lengthen(const model *now, mirror *which) {
  const tombola_tokens tokens =
      tb_random_tokens(&now->source, random_length(now, MOST_OUTPUT - TURNS - which->position));
  memcpy(which->output + which->position, tokens.ids, tokens.count * sizeof *tokens.ids);
  which->position += (uint32_t)tokens.count;
  return tokens;
}

static tombola_change start(model *now, mirror *which) {
  const mirror *source = &now->mirrors[tb_below(now->source.random, SEQUENCES)];
  if (source->exists) {
    *which = *source;
    return (tombola_change){.kind = TOMBOLA_FORK,
                            .source = id_of(now, source),
                            .state.sample_index = ++which->test_case.sample_index};
  }
  which->exists = true;
  which->position = 0;
  which->test_case = (tb_test_case){.settings = random_settings(now)};
  which->test_case.prompt = tb_random_tokens(&now->source, random_length(now, UINT32_MAX));
  which->test_case.output = lengthen(now, which);
  return (tombola_change){.kind = TOMBOLA_ADD, .state = tb_state_of(&which->test_case)};
}

static tombola_change alter(model *now, mirror *which) {
  tombola_settings *settings = &which->test_case.settings;
  tombola_change change = {.kind = TB_PICK(now->source.random, tombola_change_kind, TOMBOLA_UPDATE,
                                           TOMBOLA_UPDATE, TOMBOLA_APPEND, TOMBOLA_APPEND,
                                           TOMBOLA_TRUNCATE, TOMBOLA_TRUNCATE, TOMBOLA_DROP)};
  if (change.kind == TOMBOLA_APPEND && which->position > MOST_OUTPUT - TURNS)
    change.kind = TOMBOLA_DROP;
  if (change.kind == TOMBOLA_UPDATE) {
    *settings =
        tb_one_in(now->source.random, 3) ? random_settings(now) : nearby_settings(now, *settings);
    change.state.settings = settings;
  }
  if (change.kind == TOMBOLA_APPEND) change.state.output = lengthen(now, which);
  if (change.kind == TOMBOLA_TRUNCATE)
    change.position = which->position -= random_length(now, which->position);
  which->exists = change.kind != TOMBOLA_DROP;
  return change;
}

static bool row_agrees(const model *now, mirror *which, tombola_row_kind kind) {
  tb_test_arena arena = {0};
  tb_test_case test_case = which->test_case;
  test_case.vocab_size = now->source.vocab_size;
  test_case.logits = tb_model_logits(now->source.random, test_case.vocab_size, &arena);
  test_case.output = (tombola_tokens){which->output, which->position};
  test_case.kind = kind;
  tb_answer expected = tb_blank_answer(&test_case, &arena);
  expected.status = TOMBOLA_UNKNOWN_SEQUENCE;
  if (which->exists) expected = tb_reference(&test_case, &arena);
  const tb_answer actual =
      tb_run_sequence_case(now->fixture->handle, id_of(now, which), &test_case, &arena);
  const bool agrees = tb_answers_agree(&expected, &actual);
  if (!agrees) tb_print_case(&test_case);
  if (kind == TOMBOLA_DRAW && !actual.status) which->output[which->position++] = actual.token;
  tb_test_arena_free(&arena);
  return agrees;
}

static void play(const tb_fixture *fixture, uint32_t vocab_size) {
  model *now = TB_NEW(fixture->arena, model, 1);
  now->fixture = fixture;
  now->source = (tb_id_source){fixture->random, fixture->arena, vocab_size,
                               TB_TOKENS(1, 0, (int32_t)vocab_size - 1, (int32_t)vocab_size / 2)};
  for (int turn = 0; turn < TURNS; turn++) {
    mirror *which = &now->mirrors[tb_below(fixture->random, SEQUENCES)];
    tombola_change change = which->exists ? alter(now, which) : start(now, which);
    change.sequence = id_of(now, which);
    tb_assert_ok(tombola_apply(fixture->handle, &change, NULL));
    if (!row_agrees(now, which, TOMBOLA_SCORE_ALL) || !row_agrees(now, which, TOMBOLA_DRAW) ||
        !row_agrees(now, &now->mirrors[tb_below(fixture->random, SEQUENCES)], TOMBOLA_SCORE_ALL))
      fail_msg("after turn %d, a change of kind %d", turn, (int)change.kind);
  }
  for (const mirror *which = now->mirrors; which < now->mirrors + SEQUENCES; which++) {
    const tombola_change drop = {.kind = TOMBOLA_DROP, .sequence = id_of(now, which)};
    tb_assert_status(tombola_apply(fixture->handle, &drop, NULL),
                     which->exists ? TOMBOLA_OK : TOMBOLA_UNKNOWN_SEQUENCE);
  }
}

static void sequences_follow_their_plain_histories(const tb_fixture *fixture) {
  const uint32_t sizes[] = {300, 40, 5, 2000, 300, 40};
  const uint64_t games = tb_number_from_environment("TOMBOLA_GAMES", 2 * TB_COUNT(sizes));
  for (uint64_t game = 0; game < games; game++) {
    play(fixture, sizes[game % TB_COUNT(sizes)]);
    tb_test_arena_free(fixture->arena);
  }
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(sequences_follow_their_plain_histories),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
