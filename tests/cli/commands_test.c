/* The tombola program, drawing in its own process. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cli/programs.h"
#include "tombola/tombola.h"

static int set_up(void **state) {
  if (tb_set_up_programs(state)) return 1;
  tb_write_logits("ramp.npy", 1, 4, (float[]){0, 1, 2, 3});
  tb_write_logits("ramps.npy", 3, 4, (float[]){0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3});
  tb_write_logits("nan.npy", 3, 2, (float[]){1, 0, NAN, 0, 0, 1});
  tb_write_logits("tenths.npy", 1, 4, (float[]){logf(4), logf(3), logf(2), 0});
  static const float zeros[2 * 1000];
  tb_write_logits("flat.npy", 2, 1000, zeros);
  tb_write_text("vocab.json", "{\"Ġcaf\":0, \"Ã\":1, \"©\":2, \"ěġ\":3}");
  return 0;
}

static double number_at(const json_t *object, const char *key) {
  if (!json_is_number(json_object_get(object, key))) fail_msg("no number '%s'", key);
  return json_number_value(json_object_get(object, key));
}

/* The first line of a run that succeeded. */
static json_t *first_line(tb_run run) {
  if (run.status) fail_msg("exit status %d: %s", run.status, run.err);
  json_t *lines = tb_parse_lines(run.out);
  json_t *line = json_incref(json_array_get(lines, 0));
  json_decref(lines);
  assert_non_null(line);
  return line;
}

static double field_of(tb_run run, const char *key) {
  json_t *line = first_line(run);
  const double value = number_at(line, key);
  json_decref(line);
  return value;
}

TB_TEST(help_lists_every_command_and_every_setting) {
  const char *const commands[] = {"sample", "decode", "serve", "bench"};
  for (size_t i = 0; i < TB_COUNT(commands); i++) {
    tb_assert_contains(tb_shell("tombola --help").out, commands[i]);
    const tb_run run = tb_shell("tombola %s --help", commands[i]);
    assert_int_equal(run.status, 0);
    tb_assert_contains(run.out, "--threads");
  }
  for (size_t i = 0; tombola_setting_at(i); i++) {
    tb_assert_contains(tb_shell("tombola sample -h | tr - _").out, tombola_setting_at(i)->name);
  }
}

TB_TEST(the_version_lists_as_usable_just_the_back_ends_that_draw) {
  tb_assert_contains(tb_shell("tombola --version").out,
                     "tombola " TOMBOLA_VERSION " (draw version 1)\nback ends built in: portable");
  for (tombola_backend kind = TOMBOLA_BACKEND_PORTABLE; tombola_backend_name(kind); kind++) {
    const char *name = tombola_backend_name(kind);
    const int listed = tb_shell("tombola --version | grep 'usable here:.* %s'", name).status;
    assert_int_equal(listed, tb_shell("tombola sample ramp.npy --backend %s", name).status);
  }
}

TB_TEST(wrong_usage_and_settings_exit_2_and_name_the_cause) {
  const char *const cases[][2] = {
      {"tombola", "Usage"},
      {"tombola simple", "unknown command 'simple'"},
      {"tombola sample", "no logits file"},
      {"tombola sample ramp.npy nan.npy", "one logits file"},
      {"tombola sample ramp.npy --colour", "'--colour'"},
      {"tombola sample ramp.npy --top-p", "--top-p needs a value"},
      {"tombola sample ramp.npy --json=1", "--json takes no value"},
      {"tombola sample ramp.npy -x", "unknown flag '-x'"},
      {"tombola sample ramp.npy -- --json", "not both 'ramp.npy' and '--json'"},
      {"tombola trie build items.csv -o", "-o needs a value"},
      {"tombola load --rate ,", "--rate is empty"},
      {"tombola decode ramp.npy --draws 2", "'--draws'"},
      {"tombola sample ramp.npy --draws 0", "--draws"},
      {"tombola sample ramp.npy --threads -1", "--threads"},
      {"tombola sample ramp.npy --backend neon", "'neon'"},
      {"tombola sample ramp.npy --transport shm", "needs --server or --spawn-server"},
      {"tombola sample ramp.npy --transport rdma", "not one of inline|shm|cuda"},
      {"tombola sample ramp.npy --tls-ca ca.pem", "--tls-ca needs --server"},
      {"tombola sample ramp.npy --timeout 1", "--timeout needs --server"},
      {"tombola sample ramp.npy --no-failover", "--no-failover needs --server"},
      {"tombola sample ramp.npy --map-trie", "--map-trie needs --trie"},
      {"tombola verify ramp.npy --draft-tensor q", "--draft-tensor needs --draft"},
      {"tombola load --tensor q", "--tensor needs a logits file"},
      {"tombola load --prompt 1 --prompt-length 9", "--prompt-length needs"},
      {"tombola load --length 5 --max-tokens 9", "--length needs random lengths"},
      {"tombola load --tokenizer vocab.json", "flag '--tokenizer'"},
      {"tombola bench ramp.npy --tokenizer vocab.json", "flag '--tokenizer'"},
      {"tombola sample ramp.npy --rule block", "--rule is for 'tombola verify'"},
      {"tombola sample ramp.npy --draft-top-k 8", "--draft-top-k is for 'tombola verify'"},
      {"tombola sample ramp.npy --length-penalty 2", "--length-penalty is for 'tombola beam'"},
      {"tombola decode ramp.npy --early-stopping true", "--early-stopping is for 'tombola beam'"},
      {"tombola load --in-flight 65", "from 1 to 64"},
      {"tombola beam ramp.npy --width 2 --length 5", "unknown flag '--length'"},
      {"tombola sample ramp.npy --temp=0", "did you mean --temperature?"},
      {"tombola sample ramp.npy --repeat-penalty 2", "did you mean --repetition-penalty?"},
      {"tombola sample ramp.npy --temper=0", "if you mean --temperature"},
      {"tombola sample ramp.npy --explain --json", "--explain is for people"},
      {"tombola sample ramp.npy --device 1", "needs --backend cuda"},
      {"tombola sample ramp.npy --server unix:none --spawn-server", "not both"},
      {"tombola bench ramp.npy --duration nan", "--duration"},
      {"tombola sample ramp.npy --temperature nan", "temperature"},
      {"tombola sample ramp.npy --top-p 1.5", "top_p"},
      {"tombola sample ramp.npy --seed -2", "seed"},
      {"tombola sample ramp.npy --prompt 1,x", "'x'"},
      {"tombola sample ramp.npy --prompt -1", "--prompt"},
      {"tombola sample ramp.npy --prompt -4 --json", "prompt"},
      {"tombola decode ramp.npy --ban 4", "banned_tokens"},
      {"tombola bench ramp.npy --logit-bias 4:1", "logit_bias"},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) tb_expect_error(cases[i][0], 2, cases[i][1]);
}

TB_TEST(failed_work_exits_1_and_names_the_cause) {
  tb_expect_error("tombola sample none.npy", 1, "none.npy: No such file");
  tb_expect_error("tombola sample \"$(printf '\\033x')\"", 1, "\\x1bx: No such file");
  tb_expect_error("head -c 80 ramps.npy | tombola sample /dev/stdin", 1, "truncated");
  tb_expect_error("tombola sample - --tokenizer - < ramp.npy", 1, "standard input is given twice");
  tb_expect_error("tombola sample ramp.npy --tokenizer ramp.npy", 1, "ramp.npy: it has zero bytes");
  tb_expect_error("CUDA_VISIBLE_DEVICES= tombola sample ramp.npy --backend cuda", 1,
                  "no GPU can be used");
  tb_expect_error("tombola sample ramp.npy --ban 0:9", 1, "row 0: ");
  tb_expect_error("tombola sample ramp.npy >/dev/full", 1, "cannot write");
}

#define GREEDY " --temperature 0 --seed 0"

TB_TEST(flags_reach_the_draw) {
  const struct {
    const char *flags;
    int token;
  } cases[] = {
      {"--transport inline --backend portable --threads 1", 3},
      {"--ban 1,2:258000", 0},
      {"--ban 3 --banned-tokens 2 --ban 1", 0},
      {"--bad-words 0,3 --bad-words 2 --prompt 0", 1},
      {"--logit-bias 0:5", 0},
      {"--prompt '[3, 2]' --repetition-penalty 9", 1},
      {"--prompt 3 --presence-penalty 2", 3},
      {"--prompt 3 --presence-penalty 2 --penalize-prompt", 2},
      {"--prompt 3 --presence-penalty 2 --penalize-prompt false", 3},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    const tb_run run = tb_shell("tombola sample %s ramp.npy --json" GREEDY, cases[i].flags);
    if (field_of(run, "token") != cases[i].token) fail_msg("%s: %s", cases[i].flags, run.out);
  }
}

TB_TEST(a_bad_row_costs_only_itself) {
  const char *const commands[] = {"sample", "sample --draws 3", "decode"};
  for (size_t i = 0; i < TB_COUNT(commands); i++) {
    const tb_run run = tb_shell("tombola %s nan.npy --json" GREEDY, commands[i]);
    assert_int_equal(run.status, 1);
    json_t *lines = tb_parse_lines(run.out);
    assert_int_equal(json_array_size(lines), 3);
    for (size_t row = 0; row < 3; row++) {
      assert_int_equal(json_is_string(json_object_get(json_array_get(lines, row), "error")),
                       row == 1);
    }
    json_decref(lines);
  }
  const tb_run run =
      tb_expect("tombola sample nan.npy" GREEDY, 1, "row 0: token 0\nrow 2: token 1\n");
  tb_assert_contains(run.err, "row 1: ");
}

TB_TEST(rows_past_one_batch_all_print_even_from_a_pipe) {
  static int32_t tokens[3000];
  for (int32_t i = 0; i < 3000; i++) tokens[i] = i % 7;
  tb_write_certain("many.npy", 3000, 7, tokens);
  json_t *lines = tb_parse_lines(tb_shell("cat many.npy | tombola sample - --json").out);
  assert_int_equal(json_array_size(lines), 3000);
  for (size_t i = 0; i < 3000; i++) {
    assert_int_equal(number_at(json_array_get(lines, i), "row"), i);
    assert_int_equal(number_at(json_array_get(lines, i), "token"), tokens[i]);
  }
  json_decref(lines);
}

/* What the library draws for each sample index, under one seed and from one flat row. */
static void draw_by_sample_index(uint32_t rows, uint32_t vocab_size, const float *logits,
                                 int32_t *tokens) {
  tombola *handle;
  assert_int_equal(tombola_open(NULL, &handle, NULL), TOMBOLA_OK);
  tombola_settings settings = tombola_default_settings();
  settings.seed = 7;
  for (uint32_t row = 0; row < rows; row++) {
    const tombola_state own = {.settings = &settings, .sample_index = row};
    const tombola_step step = {.size = sizeof step,
                               .vocab_size = vocab_size,
                               .logits = {.data = logits, .rows = 1},
                               .row_count = 1,
                               .states = &own,
                               .state_count = 1};
    const tombola_results results = {.size = sizeof results, .tokens = tokens + row};
    assert_int_equal(tombola_run(handle, &step, &results, NULL), TOMBOLA_OK);
  }
  tombola_close(handle);
}

TB_TEST(row_i_of_the_whole_file_has_the_sample_index_i) {
  enum { ROWS = 2500, VOCAB = 50 }; /* three steps */
  static const float zeros[ROWS * VOCAB];
  static int32_t expected[ROWS];
  tb_write_logits("equal.npy", ROWS, VOCAB, zeros);
  draw_by_sample_index(ROWS, VOCAB, zeros, expected);
  const char *const places[] = {"", "--shards 3", "--spawn-server"};
  for (size_t i = 0; i < TB_COUNT(places); i++) {
    json_t *lines =
        tb_parse_lines(tb_shell("tombola sample equal.npy --seed 7 --json %s", places[i]).out);
    assert_int_equal(json_array_size(lines), ROWS);
    for (size_t row = 0; row < ROWS; row++)
      assert_int_equal(number_at(json_array_get(lines, row), "token"), expected[row]);
    json_decref(lines);
  }
  tb_expect("tombola sample equal.npy | cut -d' ' -f4 | sort -u | wc -l", 0, "50\n");
}

/* The command has mapped its logits by the time it reads the FIFO, which holds it until the end of
 * the change. The old date makes the write show, however coarse the clock. */
TB_TEST(logits_that_change_in_use_are_an_error_and_give_no_token) {
  const char *const changes[] = {"cp ramps.npy live.npy", ": > live.npy"};
  const char *const commands[] = {"sample", "decode", "beam --width 2",
                                  "verify --draft-tokens 1,2"};
  for (size_t i = 0; i < TB_COUNT(changes) * TB_COUNT(commands); i++) {
    tb_write_logits("live.npy", 3, 4, (float[12]){0});
    const tb_run run = tb_shell(
        "rm -f gate && mkfifo gate && touch -d 2020-01-01 live.npy && "
        "{ { %s; cat vocab.json; } > gate & tombola %s live.npy --tokenizer gate; }",
        changes[i % 2], commands[i / 2]);
    assert_int_equal(run.status, 1);
    assert_string_equal(run.out, "");
    tb_assert_contains(run.err, "changed while in use");
  }
}

TB_TEST(a_picked_seed_serves_all_rows_and_replays) {
  json_t *lines = tb_parse_lines(tb_shell("tombola sample flat.npy --json").out);
  const double seed = number_at(json_array_get(lines, 0), "seed");
  const double token = number_at(json_array_get(lines, 0), "token");
  assert_true(number_at(json_array_get(lines, 1), "seed") == seed);
  json_decref(lines);
  assert_true(field_of(tb_shell("tombola sample flat.npy --json --seed %.0f", seed), "token") ==
              token);
  assert_true(field_of(tb_shell("tombola sample flat.npy --json"), "seed") != seed);
  tb_assert_contains(tb_shell("tombola decode flat.npy").err, "--seed ");
}

TB_TEST(draws_use_successive_seeds_across_batches_and_the_wrap) {
  /* The second of these 4,097 seeds is the largest, and the last is 4,094. */
  json_t *all = first_line(
      tb_shell("tombola sample flat.npy --json --draws 4097 --seed 18446744073709551614"));
  const char *const parts[] = {"--draws 4094 --seed 0", "--seed 4094",
                               "--seed 18446744073709551614", "--seed 18446744073709551615"};
  json_int_t counts[1000] = {0};
  char key[16];
  for (size_t i = 0; i < TB_COUNT(parts); i++) {
    json_t *line = first_line(tb_shell("tombola sample flat.npy --json %s", parts[i]));
    if (i) counts[(int)number_at(line, "token")]++;
    for (int token = 0; token < 1000; token++) {
      (void)snprintf(key, sizeof key, "%d", token);
      counts[token] += json_integer_value(json_object_get(json_object_get(line, "counts"), key));
    }
    json_decref(line);
  }
  for (int token = 0; token < 1000; token++) {
    (void)snprintf(key, sizeof key, "%d", token);
    const json_t *count = json_object_get(json_object_get(all, "counts"), key);
    assert_int_equal(json_integer_value(count), counts[token]);
  }
  json_decref(all);
}

TB_TEST(a_histogram_stands_beside_the_processed_probabilities) {
  const tb_run run = tb_shell("tombola sample tenths.npy --draws 50000 --seed 1 --top-k 2");
  tb_assert_contains(run.out, "row 0: 50000 draws from 2 possible tokens");
  tb_assert_contains(run.out, "57.14%  ##############################\n");
  tb_assert_contains(run.out, "42.86%  ######################");
  tb_assert_contains(tb_shell("tombola sample flat.npy --draws 9 --seed 1").out,
                     "others          0    0.00%   98.00%");
  tb_expect("tombola sample ramp.npy --draws 5 --json" GREEDY, 0,
            "{\"row\":0,\"counts\":{\"3\":5}}\n");
}

TB_TEST(logprobs_are_valid_json_and_list_no_impossible_token) {
  tb_write_certain("certain.npy", 1, 3, (int32_t[]){0});
  json_t *line = first_line(tb_shell("tombola sample certain.npy --json --logprobs 2147483647"));
  assert_int_equal(json_array_size(json_object_get(line, "top_logprobs")), 1);
  json_decref(line);
  line = first_line(tb_shell("tombola decode tenths.npy --json --logprobs 2 --ban 0" GREEDY));
  assert_true(fabs(number_at(line, "logprob") - log(0.3)) < 1e-5);
  assert_int_equal(number_at(line, "rank"), 2);
  const json_t *best = json_array_get(json_object_get(line, "top_logprobs"), 0);
  assert_int_equal(number_at(best, "token"), 0);
  assert_true(fabs(number_at(best, "logprob") - log(0.4)) < 1e-5);
  json_decref(line);
  tb_write_logits("extreme.npy", 1, 2, (float[]){3e38F, -3e38F});
  assert_int_equal(
      field_of(tb_shell("tombola sample extreme.npy --json --logprobs 2 --ban 0"), "token"), 1);
  tb_expect("tombola sample tenths.npy --logprobs 1 --tokenizer vocab.json" GREEDY, 0,
            "row 0: token 0 \" caf\", logprob -0.9163, rank 1\n    -0.9163       0 \" caf\"\n");
}

TB_TEST(decode_keeps_history_and_says_why_it_stops) {
  tb_expect("tombola decode ramps.npy --json --presence-penalty 9" GREEDY, 0,
            "{\"step\":0,\"token\":3}\n{\"step\":1,\"token\":2}\n{\"step\":2,\"token\":1}\n");
  tb_expect("tombola decode ramps.npy --json --presence-penalty 9 --stop-tokens 2" GREEDY, 0,
            "{\"step\":0,\"token\":3}\n{\"step\":1,\"token\":2,\"finish\":\"stop_token\"}\n");
  tb_expect("tombola decode ramps.npy --max-tokens 1" GREEDY, 0,
            "step 0: token 3, finished: max_tokens\n");
  tb_expect("tombola decode ramps.npy --json --max-tokens 0" GREEDY, 0,
            "{\"step\":0,\"finish\":\"max_tokens\"}\n");
}

TB_TEST(decode_shows_text_with_split_characters_joined) {
  tb_write_certain("text.npy", 6, 5, (int32_t[]){0, 1, 2, 3, 4, 1});
  tb_expect("tombola decode text.npy --tokenizer vocab.json", 0, " café\\x1b\\x7f<4>\\xc3\n");
  const tb_run run = tb_expect(
      "tombola decode text.npy --tokenizer vocab.json --stop-sequences 1,2", 0, " café\n");
  tb_assert_contains(run.err, "finished: stop_sequence");
  tb_expect("tombola decode text.npy --tokenizer vocab.json --json --seed 0", 0,
            "{\"step\":0,\"token\":0,\"text\":\" caf\"}\n"
            "{\"step\":1,\"token\":1,\"text\":\"\"}\n"
            "{\"step\":2,\"token\":2,\"text\":\"\\u00E9\"}\n"
            "{\"step\":3,\"token\":3,\"text\":\"\\u001B\\u007f\"}\n"
            "{\"step\":4,\"token\":4}\n"
            "{\"step\":5,\"token\":1,\"text\":\"\\uFFFD\"}\n");
}

TB_TEST(bench_prints_one_object_for_the_rows_that_work) {
  const tb_run run =
      tb_shell("tombola bench nan.npy --json --duration 0.01 --top-p 0.9 --prompt 1");
  assert_int_equal(run.status, 1);
  tb_assert_contains(run.err, "row 1: ");
  json_t *lines = tb_parse_lines(run.out);
  assert_int_equal(json_array_size(lines), 1);
  assert_int_equal(number_at(json_array_get(lines, 0), "rows"), 2);
  assert_true(number_at(json_array_get(lines, 0), "us_per_row") > 0);
  assert_true(number_at(json_array_get(lines, 0), "read_floor_us") > 0);
  json_decref(lines);
  tb_assert_contains(tb_shell("tombola bench flat.npy --duration 0.01").out, "read floor");
}

TB_TEST(shards_print_what_whole_rows_do) {
  const char *const commands[] = {"sample ramps.npy --logprobs 2 --top-p 0.9", "sample nan.npy",
                                  "sample flat.npy --draws 300 --top-p 0.01",
                                  "decode flat.npy --top-k 700 --presence-penalty -9 --json",
                                  "decode ramps.npy --temperature 0 --ban 3"};
  for (size_t i = 0; i < TB_COUNT(commands); i++) {
    const tb_run whole = tb_shell("tombola %s --seed 5", commands[i]);
    char *expected = strdup(whole.out);
    assert_true(*expected);
    for (int shards = 1; shards < 9; shards += 3) {
      const tb_run split = tb_shell("tombola %s --seed 5 --shards %d", commands[i], shards);
      assert_int_equal(split.status, whole.status);
      assert_string_equal(split.out, expected);
    }
    free(expected);
  }
  assert_int_equal(tb_shell("tombola sample ramp.npy --shards 2 --spawn-server").status, 2);
  tb_expect_error(
      "tombola sample ramp.npy --shards 2 --top-p 0.5 --logprobs 1 --logprobs-mode processed", 2,
      "processed logprobs");
}

/* In one step, these draws would list more tokens than a digest may. */
TB_TEST(shards_take_many_draws_with_a_large_top_k) {
  enum { VOCAB = 1 << 15 };
  float *logits = calloc(VOCAB, sizeof *logits);
  assert_non_null(logits);
  for (size_t i = 1; i < VOCAB; i++) logits[i] = -INFINITY;
  tb_write_logits("one.npy", 1, VOCAB, logits);
  free(logits);
  tb_expect("tombola sample one.npy --seed 1 --top-k 32000 --draws 2200 --shards 1 --json", 0,
            "{\"row\":0,\"counts\":{\"0\":2200}}\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(help_lists_every_command_and_every_setting),
      cmocka_unit_test(the_version_lists_as_usable_just_the_back_ends_that_draw),
      cmocka_unit_test(wrong_usage_and_settings_exit_2_and_name_the_cause),
      cmocka_unit_test(failed_work_exits_1_and_names_the_cause),
      cmocka_unit_test(flags_reach_the_draw),
      cmocka_unit_test(a_bad_row_costs_only_itself),
      cmocka_unit_test(rows_past_one_batch_all_print_even_from_a_pipe),
      cmocka_unit_test(row_i_of_the_whole_file_has_the_sample_index_i),
      cmocka_unit_test(logits_that_change_in_use_are_an_error_and_give_no_token),
      cmocka_unit_test(a_picked_seed_serves_all_rows_and_replays),
      cmocka_unit_test(draws_use_successive_seeds_across_batches_and_the_wrap),
      cmocka_unit_test(a_histogram_stands_beside_the_processed_probabilities),
      cmocka_unit_test(logprobs_are_valid_json_and_list_no_impossible_token),
      cmocka_unit_test(decode_keeps_history_and_says_why_it_stops),
      cmocka_unit_test(decode_shows_text_with_split_characters_joined),
      cmocka_unit_test(shards_print_what_whole_rows_do),
      cmocka_unit_test(shards_take_many_draws_with_a_large_top_k),
      cmocka_unit_test(bench_prints_one_object_for_the_rows_that_work),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
