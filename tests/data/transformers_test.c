/* Tombola's processed distribution against transformers' and SGLang's, on real logits and on every
 * back end. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/files/logits_file.h"
#include "tests/cli/fixtures.h"
#include "tombola/tombola.h"

enum { MAX_PROMPT = 64, FEWEST_ANSWERS = 120 };

static double number_at(const json_t *answer, const char *key) {
  assert_true(json_is_number(json_object_get(answer, key)));
  return json_number_value(json_object_get(answer, key));
}

static void score_all(tombola *handle, const tb_logits_file *file, const json_t *answer,
                      float *logprobs) {
  tombola_error error;
  tombola_settings settings = tombola_default_settings();
  settings.logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  json_t *given = json_object_get(answer, "settings");
  for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
    const char *value = json_string_value(json_object_iter_value(at));
    if (tombola_settings_set(&settings, json_object_iter_key(at), value, &error)) {
      fail_msg("%s", error.message);
    }
  }
  int32_t prompt[MAX_PROMPT];
  const json_t *ids = json_object_get(answer, "prompt");
  assert_true(json_array_size(ids) <= MAX_PROMPT);
  for (size_t i = 0; i < json_array_size(ids); i++) {
    prompt[i] = (int32_t)json_integer_value(json_array_get(ids, i));
  }
  const tombola_state state = {.settings = &settings, .prompt = {prompt, json_array_size(ids)}};
  const tombola_step step = {
      .size = sizeof step,
      .vocab_size = file->vocab_size,
      .logits = tb_logits_file_rows(file, (uint32_t)number_at(answer, "row"), 1),
      .row_count = 1,
      .kinds = &(tombola_row_kind){TOMBOLA_SCORE_ALL},
      .states = &state,
      .state_count = 1};
  tombola_results results = TOMBOLA_RESULTS_INIT;
  results.scores = logprobs;
  results.scores_capacity = file->vocab_size;
  if (tombola_run(handle, &step, &results, &error)) fail_msg("%s", error.message);
  tombola_settings_free(&settings);
}

/* Adds a little-endian word to zlib's CRC-32. */
static uint32_t crc32_add(uint32_t crc, uint32_t word) {
  crc = ~crc ^ word;
  for (int bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320U : 0);
  return ~crc;
}

/* The accuracy that Tombola promises for a logprob. NaN fails. */
static void assert_close(double ours, double theirs, int line) {
  if (fabs(ours - theirs) <= 1e-5 + 1e-6 * fabs(theirs)) return;
  fail_msg("answer %d: logprob %.7f, but the engine has %.7f", line, ours, theirs);
}

static void compare(const float *logprobs, uint32_t vocab_size, const json_t *answer, int line) {
  uint32_t kept = 0, crc = 0;
  double sum = 0;
  for (uint32_t token = 0; token < vocab_size; token++) {
    if (logprobs[token] == -INFINITY) continue;
    kept++;
    crc = crc32_add(crc, token);
    sum += logprobs[token];
  }
  if (kept != number_at(answer, "kept") || crc != number_at(answer, "kept_crc32")) {
    fail_msg("answer %d: our %u kept tokens are not the engine's %.0f", line, kept,
             number_at(answer, "kept"));
  }
  assert_close(sum / kept, number_at(answer, "mean_logprob"), line);
  const json_t *listed = json_object_get(answer, "logprobs");
  assert_true(json_array_size(listed) > 0);
  for (size_t i = 0; i < json_array_size(listed); i++) {
    int token = 0;
    double logprob = 0;
    assert_int_equal(json_unpack(json_array_get(listed, i), "[iF]", &token, &logprob), 0);
    assert_close(logprobs[token], logprob, line);
  }
}

static void compare_all(tombola *handle, const tb_logits_file *file, const char *path) {
  print_message("%s\n", path);
  FILE *answers = fopen(path, "r");
  assert_non_null(answers);
  float *logprobs = test_calloc(file->vocab_size, sizeof *logprobs);
  int line = 0;
  for (json_t *answer; (answer = json_loadf(answers, JSON_DISABLE_EOF_CHECK, NULL));) {
    score_all(handle, file, answer, logprobs);
    compare(logprobs, file->vocab_size, answer, ++line);
    json_decref(answer);
  }
  assert_true(feof(answers) && line >= FEWEST_ANSWERS);
  test_free(logprobs);
  fclose(answers);
}

static void kept_sets_and_probabilities_agree(void **state) {
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  options.backend = *(const tombola_backend *)*state;
  tombola *handle = NULL;
  const tombola_status opened = tombola_open(&options, &handle, NULL);
  if (opened == TOMBOLA_UNSUPPORTED && options.backend != TOMBOLA_BACKEND_PORTABLE) skip();
  assert_int_equal(opened, TOMBOLA_OK);
  tb_logits_file file;
  assert_int_equal(tb_logits_file_open("tests/data/gpt2.npy", NULL, &file, NULL), TOMBOLA_OK);
  compare_all(handle, &file, "tests/data/transformers.jsonl");
  compare_all(handle, &file, "tests/data/stages.jsonl");
  tb_logits_file_close(&file);
  tombola_close(handle);
}

#define ON(backend)                                                                       \
  {                                                                                       \
    .name = "kept_sets_and_probabilities_agree on " #backend,                             \
    .test_func = kept_sets_and_probabilities_agree, .initial_state = &(tombola_backend) { \
      TOMBOLA_BACKEND_##backend                                                           \
    }                                                                                     \
  }

int main(void) {
  const struct CMUnitTest tests[] = {ON(PORTABLE), ON(AVX2), ON(AVX512)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
