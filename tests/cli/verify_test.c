/* tombola verify, embedded and served. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cli/programs.h"

static int set_up(void **state) {
  if (tb_set_up_programs(state)) return 1;
  tb_write_certain("target.npy", 3, 10, (int32_t[]){4, 9, 2});
  tb_write_certain("right.npy", 2, 10, (int32_t[]){4, 9});
  tb_write_certain("wrong.npy", 2, 10, (int32_t[]){4, 7});
  tb_write_certain("wide.npy", 2, 12, (int32_t[]){4, 9});
  tb_write_logits("p.npy", 2, 3, (float[]){0, 0, logf(2), logf(3), 0, -INFINITY});
  tb_write_logits("q.npy", 1, 2, (float[]){logf(4), 0});
  tb_write_logits("nan.npy", 2, 3, (float[]){99, 0, 0, NAN, 0, 0});
  tb_write_logits("same.npy", 3, 2, (float[]){2, 1.5F, 2, 1.5F, 2, 1.5F});
  tb_write_text("vocab.json", "{\"a\":4, \"Ġb\":9}");
  return 0;
}

#define VERIFY "tombola verify --seed 1 "

TB_TEST(a_round_gives_the_accepted_drafts_and_one_more_token) {
  tb_expect(VERIFY "target.npy --draft-tokens 4,9 --json", 0,
            "{\"tokens\":[4,9,2],\"accepted\":2,\"draft_tokens\":[4,9],\"path\":[0,1],"
            "\"rule\":\"match\"}\n");
  tb_expect(VERIFY "target.npy --draft wrong.npy --json", 0,
            "{\"tokens\":[4,9],\"accepted\":1,\"draft_tokens\":[4,7],\"path\":[0],"
            "\"rule\":\"block\"}\n");
  tb_expect(VERIFY "target.npy --draft wrong.npy --rule token --tokenizer vocab.json", 0,
            "token accepts 1 of the drafts [4,7]\n"
            "draft 0: token 4 \"a\"\n"
            "target row 1: token 9 \" b\"\n");
}

TB_TEST(without_the_last_row_there_is_no_extra_token) {
  tb_assert_contains(tb_shell(VERIFY "right.npy --draft right.npy --rule match --json").out,
                     "{\"tokens\":[4,9],\"accepted\":2,");
}

TB_TEST(a_round_reports_the_entropy_and_the_kept_set) {
  tb_expect(VERIFY "same.npy --draft-tokens 0,1 --top-k 1 --entropy --kept-tokens 4", 0,
            "match accepts 1 of the drafts [0,1]\n"
            "draft 0: token 0, entropy 0.6628\n"
            "  logprob 0.0000 among 1 kept: 0\n"
            "target row 1: token 0, entropy 0.6628\n"
            "  logprob 0.0000 among 1 kept: 0\n");
}

TB_TEST(score_reports_on_each_token_under_its_history) {
  tb_expect(
      "tombola score same.npy --score-tokens 0,0,1 --frequency-penalty 0.5 "
      "--logprobs-mode tempered --spawn-server",
      0,
      "step 0: token 0, logprob -0.4741, rank 1\n"
      "step 1: token 0, logprob -0.6931, rank 1\n"
      "step 2: token 1, logprob -0.4741, rank 1\n");
  tb_assert_contains(
      tb_shell("tombola score same.npy --score-tokens 1 --top-k 1 --kept-tokens 1 --json").out,
      "\"kept_count\":1,\"kept_logprob\":null,\"kept_tokens\":[0]}");
  tb_expect_error("tombola score same.npy", 2, "give the tokens to score");
  tb_expect_error("tombola score same.npy --score-tokens 0,0,0,0", 2, "the file has 3 rows");
  tb_expect_error("tombola score same.npy --score-tokens 99999", 2, "outside the vocabulary");
  tb_expect_error("tombola score nan.npy --score-tokens 0,0", 1, "logits row 1: ");
}

TB_TEST(drafts_end_at_their_padding) {
  tb_assert_contains(tb_shell(VERIFY "target.npy --draft-tokens 4,-1 --json").out,
                     "{\"tokens\":[4,9],\"accepted\":1,");
  tb_assert_contains(tb_shell(VERIFY "target.npy --draft right.npy --draft-tokens 4,-1 --json").out,
                     "{\"tokens\":[4,9],\"accepted\":1,");
}

TB_TEST(a_tree_gives_its_accepted_path) {
  tb_write_certain("tree.npy", 4, 10, (int32_t[]){4, 0, 9, 2});
  tb_assert_contains(
      tb_shell(VERIFY "tree.npy --draft-tokens 3,4,9 --draft-parents=-1,-1,1 --json").out,
      "\"tokens\":[4,9,2],\"accepted\":2,\"draft_tokens\":[3,4,9],\"path\":[1,2]");
}

TB_TEST(settings_hold_inside_the_round) {
  tb_assert_contains(
      tb_shell(VERIFY "same.npy --draft-tokens 0,0 --temperature 0 --frequency-penalty 1 --json")
          .out,
      "{\"tokens\":[0,1],\"accepted\":1,");
  tb_expect(
      VERIFY
      "target.npy --draft right.npy --stop-tokens 4 --logprobs 1 --tokenizer vocab.json --json",
      0,
      "{\"tokens\":[4],\"accepted\":1,\"draft_tokens\":[4],\"path\":[0],\"rule\":\"block\","
      "\"texts\":[\"a\"],\"logprobs\":[{\"logprob\":0.0,\"rank\":1,\"top_logprobs\":"
      "[{\"token\":4,\"logprob\":0.0,\"text\":\"a\"}]}],\"finish\":\"stop_token\"}\n");
}

TB_TEST(a_round_follows_a_trie_to_its_item) {
  tb_write_text("items.json", "{\"near\": [4, 9], \"far\": [3, 9]}");
  assert_int_equal(tb_shell("tombola trie build items.json -o items.trie").status, 0);
  tb_expect(VERIFY "target.npy --draft right.npy --trie items.trie", 0,
            "block accepts 2 of the drafts [4,9], finished: trie_leaf, item \"near\"\n"
            "draft 0: token 4\n"
            "draft 1: token 9\n");
  tb_assert_contains(tb_shell(VERIFY "target.npy --draft-tokens 4,1 --trie items.trie --json").out,
                     "\"finish\":\"trie_leaf\",\"items\":[\"near\"]}");
}

TB_TEST(a_larger_draft_vocabulary_is_cut_with_a_note) {
  const tb_run run = tb_shell(VERIFY "target.npy --draft wide.npy --json");
  tb_assert_contains(run.out, "\"tokens\":[4,9,2]");
  tb_assert_contains(run.err, "past the target's 10");
}

TB_TEST(a_drafter_with_nothing_left_ends_its_drafts) {
  tb_write_logits("five.npy", 4, 5, (float[20]){[0] = 99, [9] = 99});
  tb_write_logits("two.npy", 3, 2, (float[6]){[0] = 99});
  tb_expect(VERIFY "five.npy --draft two.npy --bad-words 0,0 --bad-words 0,1 --json", 0,
            "{\"tokens\":[0,4],\"accepted\":1,\"draft_tokens\":[0],\"path\":[0],"
            "\"rule\":\"block\"}\n");
}

static double share_of(const json_t *line, const char *tokens) {
  return json_number_value(json_object_get(json_object_get(line, "counts"), tokens)) / 20000;
}

/* The target's first row is 1/4, 1/4, 1/2 and its second 3/4, 1/4; the drafter's is 4/5, 1/5. */
TB_TEST(draws_count_outcomes_that_follow_the_target) {
  const char *const rules[] = {"match", "token", "block"};
  for (size_t i = 0; i < TB_COUNT(rules); i++) {
    json_t *lines = tb_parse_lines(
        tb_shell(VERIFY "p.npy --draft q.npy --draws 20000 --json --rule %s", rules[i]).out);
    const json_t *line = json_array_get(lines, 0);
    assert_true(fabs(share_of(line, "2") - 0.5) < 0.015);
    assert_true(fabs(share_of(line, "0,0") - 0.1875) < 0.015);
    assert_true(fabs(share_of(line, "1") + share_of(line, "1,0") + share_of(line, "1,1") - 0.25) <
                0.015);
    assert_true(!i ||
                fabs(json_number_value(json_object_get(line, "mean_accepted")) - 0.45) < 0.015);
    json_decref(lines);
  }
  tb_expect(VERIFY "target.npy --draft wrong.npy --draws 7 --tokenizer vocab.json", 0,
            "7 rounds: block accepts 1.000 drafts, and gives 2.000 tokens, a round\n"
            "     count    drawn  tokens\n"
            "         7  100.00%  4,9 \"a\" \" b\"\n");
}

TB_TEST(a_round_that_fails_exits_1_and_names_the_cause) {
  tb_expect_error(VERIFY "target.npy --draft wrong.npy --draft-tokens 4,9", 1,
                  "draft row 1: draft token 9 has q = 0");
  tb_expect_error(VERIFY "target.npy --draft-tokens 4,9 --draft-parents 1,0", 1, "cycle");
  tb_expect_error(VERIFY "target.npy --draft none.npy", 1, "none.npy");
  tb_expect_error(VERIFY "p.npy --draft nan.npy --draws 5", 1, "draft row 1: the logit of token 0");
  tb_expect(VERIFY "nan.npy --draft-tokens 0 --json", 1,
            "{\"round\":0,\"error\":\"logits row 1: the logit of token 0 is NaN or +inf\"}\n");
}

TB_TEST(wrong_usage_exits_2_and_names_the_cause) {
  const char *const cases[][2] = {
      {VERIFY "target.npy", "no drafts given"},
      {VERIFY "target.npy --draft-tokens 4",
       "1 drafts need exactly 2 target rows, or one fewer, but target.npy has 3"},
      {VERIFY "target.npy --draft-tokens 4,10", "token 10"},
      {VERIFY "target.npy --draft-tokens 4,-2", "'-2'"},
      {VERIFY "target.npy --draft-tokens 4,x", "'x'"},
      {VERIFY "target.npy --draft-tokens $(seq -s, 256)", "at most 255"},
      {VERIFY "target.npy --draft-tokens 4,9 --rule token", "give --draft"},
      {VERIFY "target.npy --draft-tokens 4,9 --rule best", "--rule"},
      {VERIFY "target.npy --draft-tokens 4,9 --draft q.npy", "q.npy has 1"},
      {VERIFY "target.npy --draft-tokens 4,9 --draft-parents 0", "one entry for each"},
      {VERIFY "target.npy --draft right.npy --draft-parents 0,0", "needs --rule match"},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) tb_expect_error(cases[i][0], 2, cases[i][1]);
}

TB_TEST(served_output_equals_embedded_output) {
  const char *const commands[] = {
      "p.npy --draft q.npy --draws 9000 --json --rule token --presence-penalty 1 --prompt 1",
      "p.npy --draft q.npy --logprobs 2 --top-p 0.7 --ban 0",
      "nan.npy --draft-tokens 0 --json",
  };
  const char *const places[] = {"--server unix:socket", "--server unix:socket --transport shm",
                                "--backend portable --threads 2"};
  tb_process server = tb_start("tombolad --listen unix:socket");
  for (size_t i = 0; i < TB_COUNT(commands); i++) {
    char *expected = strdup(tb_shell(VERIFY "%s", commands[i]).out);
    assert_true(expected && strlen(expected) > 16);
    for (size_t j = 0; j < TB_COUNT(places); j++)
      assert_string_equal(tb_shell(VERIFY "%s %s", commands[i], places[j]).out, expected);
    free(expected);
  }
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_round_gives_the_accepted_drafts_and_one_more_token),
      cmocka_unit_test(a_round_reports_the_entropy_and_the_kept_set),
      cmocka_unit_test(score_reports_on_each_token_under_its_history),
      cmocka_unit_test(without_the_last_row_there_is_no_extra_token),
      cmocka_unit_test(drafts_end_at_their_padding),
      cmocka_unit_test(a_tree_gives_its_accepted_path),
      cmocka_unit_test(settings_hold_inside_the_round),
      cmocka_unit_test(a_round_follows_a_trie_to_its_item),
      cmocka_unit_test(a_larger_draft_vocabulary_is_cut_with_a_note),
      cmocka_unit_test(a_drafter_with_nothing_left_ends_its_drafts),
      cmocka_unit_test(draws_count_outcomes_that_follow_the_target),
      cmocka_unit_test(a_round_that_fails_exits_1_and_names_the_cause),
      cmocka_unit_test(wrong_usage_exits_2_and_names_the_cause),
      cmocka_unit_test(served_output_equals_embedded_output),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
