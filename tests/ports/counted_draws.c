/* Draws that each dwell on one of the kernel's hot loops, for instructions_test.sh to count. Each
 * stands between two calls of `mark`, and prints its name, its logits and its budget. */
#include <stdio.h>
#include <string.h>

#include "tests/support/halves.h"
#include "tests/support/random.h"
#include "tests/support/test_case.h"

enum { VOCAB = 32768, PERIOD = 1021, MASK_WORDS = VOCAB / 32, TYPES = 3 };

typedef struct loop {
  const char *name;
  double budgets[TYPES]; /* instructions a logit, in the order of `types` */
  const char *settings[2][2];
  bool masked;
} loop;

static const struct {
  const char *name;
  tombola_dtype dtype;
} types[TYPES] = {{"f32", TOMBOLA_F32}, {"f16", TOMBOLA_F16}, {"bf16", TOMBOLA_BF16}};

/* Budgets are about 1.2 times gcc 12's counts. */
static const loop loops[] = {
    {"pass", {1.5, 1.1, 1.0}, {{"temperature", "0"}}, false},
    {"masked_pass", {2.8, 3.2, 3.2}, {{"temperature", "0"}}, true},
    {"noise", {2.5, 2.2, 2.1}, {{"temperature", "1"}}, false},
    {"masses", {11, 11, 11}, {{"temperature", "0"}, {"logprobs", "0"}}, false},
};

__attribute__((noinline)) static void mark(void) { __asm__ volatile(""); }

/* One period and its copies, since every instruction of this is logged too. */
static tombola_logits make_logits(tombola_dtype dtype, tb_test_arena *arena) {
  const size_t width = dtype == TOMBOLA_F32 ? 4 : 2;
  char *row = TB_NEW(arena, char, (VOCAB + PERIOD) * width);
  tb_random random = {1};
  for (size_t i = 0; i < PERIOD; i++) {
    const float logit = (float)(2 * tb_bell(&random));
    if (dtype == TOMBOLA_F32)
      memcpy(row + i * width, &logit, width);
    else
      memcpy(row + i * width, &(uint16_t){tb_half_bits(dtype, logit)}, width);
  }
  for (size_t i = PERIOD; i < VOCAB; i += PERIOD) memcpy(row + i * width, row, PERIOD * width);
  return (tombola_logits){.data = row, .dtype = dtype, .rows = 1};
}

static bool draw(tombola *handle, const loop *each, tombola_logits logits, tb_test_arena *arena) {
  tb_test_case test_case = tb_case_of(NULL, VOCAB);
  test_case.dense = logits;
  for (size_t i = 0; i < TB_COUNT(each->settings) && each->settings[i][0]; i++) {
    if (tombola_settings_set(&test_case.settings, each->settings[i][0], each->settings[i][1], NULL))
      return false;
  }
  if (each->masked) {
    int32_t *words = memset(TB_NEW(arena, int32_t, MASK_WORDS), 0x5a, MASK_WORDS * sizeof *words);
    test_case.masks = (tombola_masks){.data = words, .rows = 1, .words = MASK_WORDS};
  }
  mark();
  const tombola_status status = tb_run_case(handle, &test_case, arena).status;
  mark();
  return !status;
}

int main(void) {
  tb_test_arena arena = {0};
  tombola *handle;
  bool drawn = !tombola_open(NULL, &handle, NULL);
  for (size_t type = 0; type < TYPES && drawn; type++) {
    const tombola_logits logits = make_logits(types[type].dtype, &arena);
    for (const loop *each = loops; each < loops + TB_COUNT(loops) && drawn; each++) {
      drawn = draw(handle, each, logits, &arena);
      printf("%s/%s %d %g\n", each->name, types[type].name, VOCAB, each->budgets[type]);
    }
  }
  tombola_close(handle);
  tb_test_arena_free(&arena);
  return !drawn;
}
