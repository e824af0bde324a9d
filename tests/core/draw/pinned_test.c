/* Results that this draw version has given, which no change may move. A change that has to is a new
 * TOMBOLA_DRAW_VERSION, and pins new values here. */
#include <inttypes.h>

#include "core/draw/lanes_scalar.h"
#include "tests/support/testing.h"

_Static_assert(TOMBOLA_DRAW_VERSION == 1, "these are the results of version 1");

enum { VOCAB = 5003, SHOWN = 6, POSITIONS = 200 };

typedef struct pin {
  const char *settings[5][2];
  uint32_t sample_index;
  int32_t tokens[SHOWN]; /* the first that a sequence draws */
  uint32_t logprob_bits; /* of the first */
  uint64_t digest;       /* of the tokens, logprobs and ranks at all positions */
} pin;

// clang-format off
static const pin pins[] = {
    {{{"seed", "0"}}, 0,
     {4057, 2949, 1609, 2018, 3820, 1265}, 0xc10f8ddf, 0x184704c7bb26684b},
    {{{"seed", "0"}}, 1,
     {3857, 2412, 1536, 2808, 2800, 3961}, 0xc10767df, 0x52f00cf9d13ce859},
    {{{"seed", "18446744073709551615"}, {"temperature", "0.7"}, {"logprobs_mode", "processed"}}, 0,
     {2041, 2796, 4437, 2951, 4232, 2247}, 0xc0928e77, 0xe94919d8d6d85a39},
    {{{"seed", "42"}, {"top_p", "0.9"}, {"logprobs_mode", "processed"}}, 0,
     {2111, 100, 1165, 447, 2946, 4093}, 0xc0dafddb, 0xa6514985ea2abc1f},
    {{{"seed", "42"}, {"top_k", "50"}, {"top_p", "0.9"}, {"temperature", "0.8"}}, 0,
     {865, 363, 4600, 3770, 3820, 3588}, 0xc09e7bbd, 0xd37ce7cf10442471},
    {{{"seed", "4294967296"}, {"min_p", "0.05"}, {"logprobs_mode", "processed"}}, 0,
     {2650, 4200, 4437, 2635, 1596, 1682}, 0xc09e9932, 0xe341166376e5f5f4},
    {{{"seed", "7"}, {"repetition_penalty", "1.3"}, {"frequency_penalty", "0.1"},
      {"presence_penalty", "0.2"}, {"logprobs_mode", "processed"}}, 0,
     {3979, 491, 1050, 3143, 556, 3621}, 0xc0d375bd, 0x4a1a2915b61f9199},
};
// clang-format on

/* Multiples of 2^-12 from a hash, the same whatever the compiler or the C library. */
static void fill_row(float *logits, uint64_t position) {
  for (uint64_t token = 0; token < VOCAB; token++) {
    const uint64_t word = tb_mix(position << 32 | (token + 1));
    logits[token] = (float)((word & 0x7fff) + (word >> 16 & 0x7fff)) * 0x1p-12F;
  }
}

static pin play(const tb_fixture *fixture, const pin *given) {
  float logits[VOCAB] = {0};
  tb_test_case test_case = tb_case_of(logits, VOCAB);
  for (size_t i = 0; i < TB_COUNT(given->settings) && given->settings[i][0]; i++)
    tb_assert_ok(tombola_settings_set(&test_case.settings, given->settings[i][0],
                                      given->settings[i][1], NULL));
  test_case.settings.logprobs = 0;
  test_case.sample_index = given->sample_index;
  const uint64_t sequence = (uint64_t)(given - pins);
  tb_add_sequence(fixture->handle, sequence, &test_case);
  pin found = {0};
  for (uint32_t position = 0; position < POSITIONS; position++) {
    fill_row(logits, position);
    const tb_answer answer =
        tb_run_sequence_case(fixture->handle, sequence, &test_case, fixture->arena);
    if (position < SHOWN) found.tokens[position] = answer.token;
    if (!position) found.logprob_bits = lanes_to_bits(answer.logprob);
    found.digest = tb_mix(found.digest + ((uint64_t)answer.rank << 32 | (uint32_t)answer.token));
    found.digest = tb_mix(found.digest + lanes_to_bits(answer.logprob));
  }
  return found;
}

static void pinned_seeds_give_pinned_tokens_and_logprobs(const tb_fixture *fixture) {
  int moved = 0;
  for (const pin *given = pins; given < pins + TB_COUNT(pins); given++) {
    const pin found = play(fixture, given);
    const int32_t *tokens = found.tokens;
    if (!memcmp(tokens, given->tokens, sizeof found.tokens) &&
        found.logprob_bits == given->logprob_bits && found.digest == given->digest)
      continue;
    print_message("pin %td is now {%d, %d, %d, %d, %d, %d}, 0x%08x, 0x%016" PRIx64 "\n",
                  given - pins, tokens[0], tokens[1], tokens[2], tokens[3], tokens[4], tokens[5],
                  found.logprob_bits, found.digest);
    moved++;
  }
  assert_int_equal(moved, 0);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(pinned_seeds_give_pinned_tokens_and_logprobs),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
