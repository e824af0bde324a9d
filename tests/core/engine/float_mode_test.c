/* The caller's floating-point mode changes no result, and is left as it was. */
#include <fenv.h>
#include <float.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "tests/support/batch.h"
#include "tests/support/generate.h"
#include "tests/support/testing.h"

/* The register with the rounding mode, the traps and the flushing of denormals. */
#ifdef __x86_64__
enum { FLUSH_DENORMALS = 0x8040 };
static uint32_t read_control(void) { return _mm_getcsr(); }
static void write_control(uint32_t control) { _mm_setcsr(control); }
#else
enum { FLUSH_DENORMALS = 1 << 24 };
static uint32_t read_control(void) {
  uint64_t control;
  __asm__ volatile("mrs %0, fpcr" : "=r"(control));
  return (uint32_t)control;
}
static void write_control(uint32_t control) {
  __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)control));
}
#endif

/* Each is false if this machine has no such mode. */
static bool flush_denormals(void) {
  write_control(read_control() | FLUSH_DENORMALS);
  const volatile float tiny = FLT_TRUE_MIN;
  return tiny * 2 == 0;
}
static bool round_down(void) { return !fesetround(FE_DOWNWARD); }
static bool round_up(void) { return !fesetround(FE_UPWARD); }
static bool trap_everything(void) { return feenableexcept(FE_ALL_EXCEPT) != -1; }

typedef struct outcome {
  tombola_settings parsed;
  tombola_status set, checked;
  bool restored;
} outcome;

/* The handle's threads start inside the mode, and so inherit it. */
static void check_under(const tb_fixture *fixture, bool (*enter)(void)) {
  const tb_case_batch batch = tb_random_cases(fixture->random, 300, 600, fixture->arena);
  const tombola_step step = tb_step_of(batch.cases, batch.count, fixture->arena);
  const tombola_results results = tb_results_for(&step, fixture->arena);
  tombola *handle = tb_open_handle(fixture, 4);
  outcome found = {.parsed = tombola_default_settings()};

  feclearexcept(FE_ALL_EXCEPT);
  const bool entered = enter();
  const uint32_t control = read_control();
  const int flags = fetestexcept(FE_ALL_EXCEPT);
  for (int round = 0; round < 3; round++) (void)tombola_run(handle, &step, &results, NULL);
  found.set = tombola_settings_set(&found.parsed, "logit_bias", "1:1e-42,2:0.1,3:-0.1", NULL);
  if (!found.set) found.set = tombola_settings_set(&found.parsed, "min_p", "0.1", NULL);
  if (!found.set) found.set = tombola_settings_set(&found.parsed, "top_p", "0.3", NULL);
  found.checked = tombola_settings_check(&found.parsed, NULL);
  found.restored = read_control() == control && fetestexcept(FE_ALL_EXCEPT) == flags;
  fesetenv(FE_DFL_ENV);

  tombola_close(handle);
  const tombola_bias *biases = found.parsed.logit_bias.items;
  const bool nearest = !found.set && biases[0].bias == 1e-42F && biases[1].bias == 0.1F &&
                       biases[2].bias == -0.1F && found.parsed.min_p == 0.1 &&
                       found.parsed.top_p == 0.3;
  tombola_settings_free(&found.parsed);
  if (!entered) skip();
  assert_true(found.restored);
  assert_true(tb_results_agree(batch.answers, batch.count, &results));
  tb_assert_ok(found.checked);
  assert_true(nearest);
}

static void flushing_denormals_changes_nothing(const tb_fixture *fixture) {
  check_under(fixture, flush_denormals);
}
static void rounding_down_changes_nothing(const tb_fixture *fixture) {
  check_under(fixture, round_down);
}
static void rounding_up_changes_nothing(const tb_fixture *fixture) {
  check_under(fixture, round_up);
}
static void no_trap_fires(const tb_fixture *fixture) { check_under(fixture, trap_everything); }

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(flushing_denormals_changes_nothing),
      TB_BACKEND_TEST(rounding_down_changes_nothing),
      TB_BACKEND_TEST(rounding_up_changes_nothing),
      TB_BACKEND_TEST(no_trap_fires),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
