/* Tombola's beam search against transformers' `generate`, on gpt2 and on every back end. */
#include <jansson.h>
#include <stdio.h>

#include "tests/search/driver.h"

enum { MOST_WIDTH = 4, FEWEST_ANSWERS = 50 };

static tombola_tokens tokens_in(const json_t *array, tb_test_arena *arena) {
  int32_t *ids = TB_NEW(arena, int32_t, json_array_size(array));
  for (size_t i = 0; i < json_array_size(array); i++)
    ids[i] = (int32_t)json_integer_value(json_array_get(array, i));
  return (tombola_tokens){ids, json_array_size(array)};
}

static void put_items(const tb_fixture *fixture, const json_t *items) {
  tombola_tokens all = {0};
  uint64_t *starts = TB_NEW(fixture->arena, uint64_t, json_array_size(items) + 1);
  for (size_t i = 0; i < json_array_size(items); i++) {
    const tombola_tokens item = tokens_in(json_array_get(items, i), fixture->arena);
    for (size_t at = 0; at < item.count; at++) all = tb_extended(all, item.ids[at], fixture->arena);
    starts[i + 1] = all.count;
  }
  const tombola_trie_source source = {sizeof source, json_array_size(items), all.ids,
                                      .starts = starts};
  tb_put_catalog(fixture->handle, "catalog", &source);
}

/* The model's row after `output`. The tokens that were not recorded share the mass that is left. */
static void recall_row(const json_t *rows, const char *output, uint32_t vocab_size, float *logits) {
  double log_total = 0, left = 0;
  const json_t *ids = NULL, *values = NULL;
  if (json_unpack(json_object_get(rows, output), "[Foo]", &log_total, &ids, &values))
    fail_msg("transformers never had the beam [%s]", output);
  for (size_t i = 0; i < json_array_size(ids); i++)
    left -= exp(json_number_value(json_array_get(values, i)));
  left = fmax(left + exp(log_total), 1e-30);
  const float share = (float)log(left / (double)(vocab_size - json_array_size(ids)));
  for (uint32_t token = 0; token < vocab_size; token++) logits[token] = share;
  for (size_t i = 0; i < json_array_size(ids); i++)
    logits[json_integer_value(json_array_get(ids, i))] =
        (float)json_number_value(json_array_get(values, i));
}

static tombola_endings search(tombola *handle, const json_t *rows, uint32_t vocab_size,
                              float *logits) {
  char outputs[MOST_WIDTH][64] = {""}, next[MOST_WIDTH][sizeof *outputs];
  uint32_t beams = 1;
  int32_t tokens[MOST_WIDTH], parents[MOST_WIDTH];
  tombola_endings endings = {0};
  const tombola_results results = {sizeof results,      .token_counts = &beams,
                                   .endings = &endings, .token_stride = MOST_WIDTH,
                                   .tokens = tokens,    .origins = parents};
  tombola_step step = tb_beam_step(logits, vocab_size);
  step.logits_counts = &step.logits.rows;
  while (beams) {
    for (uint32_t i = 0; i < beams; i++)
      recall_row(rows, outputs[i], vocab_size, logits + (size_t)i * vocab_size);
    step.logits.rows = beams;
    tb_assert_ok(tombola_run(handle, &step, &results, NULL));
    for (uint32_t i = 0; i < beams; i++) {
      const char *parent = outputs[parents[i]];
      (void)snprintf(next[i], sizeof *next, "%.50s%s%d", parent, *parent ? "," : "", tokens[i]);
    }
    memcpy(outputs, next, beams * sizeof *next);
  }
  return endings;
}

static void start(const tb_fixture *fixture, const json_t *data, const json_t *answer) {
  tombola_settings settings = tombola_default_settings();
  json_t *given = json_object_get(answer, "settings");
  for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at))
    tb_assert_ok(tombola_settings_set(&settings, json_object_iter_key(at),
                                      json_string_value(json_object_iter_value(at)), NULL));
  const tombola_state state = {
      &settings, tokens_in(json_object_get(data, "prompt"), fixture->arena),
      .trie = json_is_true(json_object_get(answer, "trie")) ? "catalog" : NULL};
  tb_start_search(fixture->handle, &state);
  tombola_settings_free(&settings);
}

static void the_results_and_their_scores_are_transformers(const tb_fixture *fixture) {
  json_t *data = json_load_file("tests/data/transformers_beams.json", 0, NULL);
  const json_t *answers = json_object_get(data, "answers");
  assert_true(json_array_size(answers) >= FEWEST_ANSWERS);
  put_items(fixture, json_object_get(data, "items"));
  const uint32_t vocab_size = (uint32_t)json_integer_value(json_object_get(data, "vocab_size"));
  float *logits = TB_NEW(fixture->arena, float, (size_t)MOST_WIDTH *vocab_size);
  for (size_t i = 0; i < json_array_size(answers); i++) {
    const json_t *expected = json_object_get(json_array_get(answers, i), "results");
    start(fixture, data, json_array_get(answers, i));
    const tombola_endings endings =
        search(fixture->handle, json_object_get(data, "rows"), vocab_size, logits);
    if (endings.count != json_array_size(expected))
      fail_msg("answer %zu has %zu results, not %zu", i, json_array_size(expected), endings.count);
    for (size_t place = 0; place < endings.count; place++) {
      const json_t *result = json_array_get(expected, place);
      if (!tb_are_same(endings.items[place].tokens,
                       tokens_in(json_array_get(result, 0), fixture->arena)))
        fail_msg("answer %zu differs at result %zu", i, place);
      const double score = json_number_value(json_array_get(result, 1));
      tb_assert_near(endings.items[place].ranked_score, score, 1e-5 + 1e-4 * fabs(score));
    }
  }
  json_decref(data);
}

int main(void) {
  static const tb_test tests[] = {TB_BACKEND_TEST(the_results_and_their_scores_are_transformers)};
  return tb_run_tests(tests, TB_COUNT(tests));
}
