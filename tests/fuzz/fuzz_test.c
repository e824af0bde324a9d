/* A short, seeded run of each fuzz target, with any compiler: examples with a few bytes changed. */
#include <stdlib.h>

#include "tests/fuzz/targets.h"
#include "tests/support/testing.h"

enum { MOST_EXAMPLES = 64, MUTANTS = 2000, MOST_TARGETS = 16 };

static struct example {
  char *data;
  size_t size;
} examples[MOST_EXAMPLES];
static uint32_t example_count;

static void keep(const void *data, size_t size) {
  assert_true(example_count < MOST_EXAMPLES && size);
  examples[example_count++] = (struct example){tb_fuzz_text(data, size), size};
}

/* Returns the new size, which is at least 1. */
static size_t mutate(tb_random *random, uint8_t *data, size_t size) {
  static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff, '9', '-', ','};
  const size_t at = tb_below(random, size), from = tb_below(random, size);
  const size_t span = 1 + tb_below(random, size - (at > from ? at : from)) % 16;
  switch (tb_below(random, 8)) {
    case 0:
      return at + 1;
    case 1:
      memmove(data + at, data + from, span);
      return size;
    case 2:
    case 3:
      data[at] = edges[tb_below(random, sizeof edges)];
      return size;
    default:
      data[at] ^= 1 << tb_below(random, 8);
      return size;
  }
}

/* The input has an allocation of its own size, so that AddressSanitizer sees a read past it. */
static bool accepts_mutant(const tb_fuzz_target *target, tb_random *random) {
  const struct example *parent = &examples[tb_below(random, example_count)];
  uint8_t *data = (uint8_t *)tb_fuzz_text((uint8_t *)parent->data, parent->size);
  size_t size = parent->size;
  for (uint32_t changes = 1 + tb_below(random, 4); changes--;) size = mutate(random, data, size);
  uint8_t *exact = realloc(data, size);
  TB_REQUIRE(exact);
  const bool accepted = target->run(exact, size);
  free(exact);
  return accepted;
}

static void examples_are_accepted_and_mutants_do_no_harm(void **state) {
  const tb_fuzz_target *target = *state;
  example_count = 0;
  target->give_examples(keep);
  for (uint32_t i = 0; i < example_count; i++)
    if (!target->run((uint8_t *)examples[i].data, examples[i].size))
      fail_msg("example %u is refused", i);
  tb_random random = {1};
  int accepted = 0;
  for (int i = 0; i < MUTANTS; i++) accepted += accepts_mutant(target, &random);
  assert_true(accepted > 0 && accepted < MUTANTS);
  for (uint32_t i = 0; i < example_count; i++) free(examples[i].data);
}

int main(void) {
  struct CMUnitTest tests[MOST_TARGETS] = {0};
  size_t count = 0;
  for (; tb_fuzz_targets[count]; count++)
    tests[count] = (struct CMUnitTest){.name = tb_fuzz_targets[count]->name,
                                       .test_func = examples_are_accepted_and_mutants_do_no_harm,
                                       .initial_state = (void *)tb_fuzz_targets[count]};
  return _cmocka_run_group_tests("fuzz", tests, count, NULL, NULL);
}
