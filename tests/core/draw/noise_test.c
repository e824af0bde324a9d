#include "core/draw/noise.h"

#include <stdlib.h>

#include "tests/support/testing.h"

/* The philox4x32 10 lines of Random123 1.14's kat_vectors. */
static void philox_gives_the_published_answers(const tb_fixture *fixture) {
  (void)fixture;
  static const struct {
    uint32_t counter[4], key[2], output[4];
  } answers[] = {
      {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      {{0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff},
       {0xffffffff, 0xffffffff},
       {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
       {0xa4093822, 0x299f31d0},
       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
  };
  for (size_t i = 0; i < TB_COUNT(answers); i++) {
    uint64_t state[4];
    for (size_t word = 0; word < 4; word++) state[word] = answers[i].counter[word];
    tb_philox(state, (uint64_t)answers[i].key[1] << 32 | answers[i].key[0]);
    for (size_t word = 0; word < 4; word++)
      assert_int_equal((uint32_t)state[word], answers[i].output[word]);
  }
}

static int ascending(const void *first, const void *second) {
  const uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
  return (a > b) - (a < b);
}

/* Two of these words would be equal by chance once in 900 tries. */
static void no_word_serves_twice_across_keys_streams_and_indexes(const tb_fixture *fixture) {
  (void)fixture;
  enum { INDEXES = 130 };
  static const tb_noise_key keys[] = {{0, 0, 0, 0},        {1, 0, 0, 0}, {1ULL << 32, 0, 0, 0},
                                      {0, 1, 0, 0},        {0, 0, 1, 0}, {0, 1U << 31, 0, 0},
                                      {0, 0, 1U << 23, 0}, {0, 1, 1, 0}};
  uint32_t words[TB_COUNT(keys) * 3 * INDEXES];
  size_t count = 0;
  for (size_t key = 0; key < TB_COUNT(keys); key++) {
    for (uint32_t index = 0; index < INDEXES; index++) {
      words[count++] = tb_noise_word(&keys[key], TB_STREAM_GROUP, index);
      words[count++] = tb_noise_word(&keys[key], TB_STREAM_LEADER, index);
      words[count++] = tb_noise_word(&keys[key], TB_STREAM_MEMBER, index);
    }
  }
  qsort(words, count, sizeof *words, ascending);
  for (size_t i = 1; i < count; i++) assert_true(words[i] != words[i - 1]);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(philox_gives_the_published_answers),
      TB_TEST(no_word_serves_twice_across_keys_streams_and_indexes),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
