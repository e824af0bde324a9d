/* `tombola beam`, and --trie on the other commands, embedded and served. */
#include <math.h>
#include <signal.h>
#include <string.h>

#include "tests/cli/programs.h"

/* The tokens have probabilities of 1, 2, 3 and 4 tenths, and then the reverse. */
static int set_up(void **state) {
  if (tb_set_up_programs(state)) return 1;
  const float rows[] = {0, logf(2), logf(3), logf(4), logf(4), logf(3), logf(2), 0};
  tb_write_logits("steps.npy", 2, 4, rows);
  tb_write_logits("step.npy", 1, 4, rows);
  tb_write_logits("narrow.npy", 2, 3, rows);
  tb_write_logits("nan.npy", 2, 4, (float[]){0, 0, 0, 0, 0, NAN, 0, 0});
  tb_write_text("vocab.json", "{\"Ġcaf\":3, \"Ã©\":1}");
  tb_write_text("items.json",
                "{\"lamp\":[3,1], \"pen\":[2,2], \"pen, red\":[2,2], \"d\\u001bsk\":[0,3]}");
  return tb_shell("tombola trie build items.json -o items.trie").status;
}

#define BEAM "tombola beam steps.npy --trie items.trie "
#define LAMP "score -2.1203, tokens 3 1, item \"lamp\"\n"
#define PENS "score -2.8134, tokens 2 2, items \"pen\" \"pen, red\"\n"
#define DESK "score -4.6052, tokens 0 3, item \"d\\x1bsk\"\n"

TB_TEST(results_are_items_best_first_and_no_more_than_there_are) {
  const tb_run run = tb_expect(BEAM "--width 5", 0, "1: " LAMP "2: " PENS "3: " DESK);
  assert_string_equal(run.err, "");
  tb_expect(BEAM "--width 1", 0, "1: " LAMP);
  tb_expect(BEAM "--width 1 --tokenizer vocab.json", 0,
            "1: score -2.1203, tokens 3 1 \" café\", item \"lamp\"\n");
}

TB_TEST(json_has_the_tokens_the_plain_sum_and_the_items) {
  json_t *lines = tb_parse_lines(tb_shell(BEAM "--width 2 --json").out);
  int first = 0, second = 0;
  double score = 0, ranked_score = 0;
  const char *item = NULL, *other = NULL, *finish = NULL;
  assert_int_equal(json_array_size(lines), 2);
  assert_int_equal(json_unpack(json_array_get(lines, 1), "{s:[ii!], s:f, s:f, s:[ss!], s:s !}",
                               "tokens", &first, &second, "score", &score, "ranked_score",
                               &ranked_score, "items", &item, &other, "finish", &finish),
                   0);
  assert_true(first == 2 && second == 2);
  assert_true(fabs(score - log(0.06)) < 1e-6 && fabs(ranked_score - log(0.06) / 2) < 1e-6);
  assert_string_equal(other, "pen, red");
  assert_string_equal(finish, "trie_leaf");
  json_decref(lines);
}

TB_TEST(without_a_trie_the_search_ends_with_the_rows_or_a_stop) {
  tb_expect("tombola beam steps.npy --width 1", 0, "1: score -1.8326, tokens 3 0\n");
  tb_expect("tombola beam steps.npy --width 2 --stop-tokens 2 --length-penalty 0", 0,
            "1: score -1.2040, tokens 2\n2: score -1.8326, tokens 3 0\n");
}

TB_TEST(items_are_excluded_by_flag_or_by_a_file_however_it_was_saved) {
  const char *const rest = "1: score -2.8134, tokens 2 2, item \"pen\"\n2: " DESK;
  tb_expect(BEAM "--width 5 --exclude lamp --exclude 'pen, red'", 0, rest);
  const char *const files[] = {"lamp\npen, red", "\xEF\xBB\xBFlamp\r\n\r\n pen, red \r\n",
                               "lamp\rpen, red\r", "id\n# seen\n\"lamp\"\n\"pen, red\"\n",
                               "user,Item ID,day\n7,lamp,3\n7,\"pen, red\",4\n"};
  for (size_t i = 0; i < TB_COUNT(files); i++) {
    tb_write_text("seen.txt", files[i]);
    assert_string_equal(tb_expect(BEAM "--width 5 --exclude-file seen.txt", 0, rest).err, "");
  }
  tb_write_text("seen.txt", "sku,name\nlamp,Lamp\n");
  tb_expect_error(BEAM "--width 1 --exclude-file seen.txt", 1, "seems to be a row of a table");
  tb_write_text("seen.txt", "");
  tb_expect(BEAM "--width 1 --exclude-file seen.txt", 0, "1: " LAMP);
  tb_assert_contains(tb_expect(BEAM "--width 1 --exclude lamp,pen", 0, "1: " LAMP).err,
                     "such as 'lamp,pen'; give one id for each --exclude");
}

#define ON_SALE                                                                                 \
  "1: score -1.6052, tokens 0 3, item \"d\\x1bsk\"\n2: score -2.8134, tokens 2 2, item \"pen, " \
  "red\"\n"

TB_TEST(a_filter_picks_and_boosts_items_however_it_was_saved) {
  const char *const files[] = {
      "pen, red\n\"d\x1bsk\" 3\n", "# sale\n\n pen, red\t0 \rd\x1bsk\t3e0",
      "\xEF\xBB\xBFid,boost\r\n\"pen, red\",\r\n\"d\x1bsk\",\"3.0\"\r\n,\r\n",
      "sku;boost\npen, red;0\nd\x1bsk ; +3",
      "Sale\nBoost,Item ID,Remarks\n# a note\n,\"pen, red\",old\n3,d\x1bsk,\n"};
  for (size_t i = 0; i < TB_COUNT(files); i++) {
    tb_write_text("sale.txt", files[i]);
    assert_string_equal(tb_expect(BEAM "--width 5 --filter sale.txt", 0, ON_SALE).err, "");
  }
  tb_assert_contains(
      tb_shell("tombola trie filter items.trie --filter sale.txt -o sale.filter").out,
      "a filter of 2 items with boosts");
  tb_expect(BEAM "--width 5 --filter sale.filter", 0, ON_SALE);
  tb_assert_contains(tb_shell("tombola decode steps.npy --trie items.trie --filter sale.txt").err,
                     "has boosts");
  const char *const bad[][2] = {
      {"lamp\r\nsofa 2", "line 2: the trie has no item \"sofa\""},
      {"big sofa", "line 1: the trie has no item \"big sofa\""},
      {"lamp high", "\"high\", which is no finite boost"},
      {"Item ID,stock\nlamp,30", "line 1: it has a column \"stock\""},
      {"user,item_id,day\n7,lamp,3", "line 1: it has a column \"user\""},
      {"lamp\n#N/A", "line 2: the trie has no item \"#N/A\""},
      {"id;boost\nlamp;1,5", "line 2: \"lamp\" is followed by \"1,5\""},
      {"id,boost\nlamp,1,5", "line 2: it has 3 cells"},
      {"7.0", "no item \"7\""},
      {"", "the file is empty"},
      {"lamp,nan", "no finite boost"},
      {"lamp 2", "no item \"lamp 2\"; put a comma before a boost"},
      {"id,item_id,boost\n1,lamp,2", "line 1: several columns could have the ids"},
      {"lamp,1\nlamp, 2", "\"lamp\" is given two boosts"}};
  for (size_t i = 0; i < TB_COUNT(bad); i++) {
    tb_write_text("bad.txt", bad[i][0]);
    tb_assert_contains(tb_expect(BEAM "--width 5 --filter bad.txt", 1, "").err, bad[i][1]);
  }
}

TB_TEST(a_server_is_lent_a_filter_or_holds_it_by_name) {
  tb_write_text("sale.txt", "pen, red\nd\x1bsk,3\n");
  assert_int_equal(tb_shell("mkdir held && cp items.trie held && tombola trie filter items.trie "
                            "--filter sale.txt -o held/sale.filter")
                       .status,
                   0);
  tb_process server = tb_start("tombolad --listen unix:socket");
  tb_expect(BEAM "--width 5 --filter sale.txt --server unix:socket", 0, ON_SALE);
  tb_expect("tombola trie list --server unix:socket --json", 0, "");
  assert_int_equal(tb_shell("tombola trie put held/sale.filter --server unix:socket").status, 0);
  tb_assert_contains(tb_shell("tombola trie list --server unix:socket").out, "sale: a filter of 2");
  tb_expect("tombola trie drop sale --server unix:socket", 0, "");
  tb_expect("tombola trie list --server unix:socket --json", 0, "");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);

  server = tb_start("tombolad --listen unix:socket --tries held --trie-changes admin");
  tb_expect(BEAM "--width 5 --filter sale.txt --server unix:socket", 0, ON_SALE);
  tb_expect("tombola trie drop sale --server unix:socket", 1, "");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
}

TB_TEST(the_settings_of_a_search_are_flags) {
  tb_expect(BEAM "--beam-widths 1,5", 0, "1: " LAMP);
  tb_expect(BEAM "--width 5 --beam-margin 1", 0, "1: " LAMP "2: " PENS);
  tb_assert_contains(tb_expect(BEAM "--beam-widths 3,0", 2, "").err, "the width of step 2");
  tb_assert_contains(tb_shell(BEAM "--width 2 --beam-sampling true").err, "seed");
}

TB_TEST(the_other_commands_follow_a_trie_and_name_the_items_reached) {
  tb_expect("tombola decode steps.npy --trie items.trie --top-k 1 --seed 1 --exclude lamp --json",
            0,
            "{\"step\":0,\"token\":2}\n"
            "{\"step\":1,\"token\":2,\"finish\":\"trie_leaf\",\"items\":[\"pen\",\"pen, red\"]}\n");
  tb_expect("tombola decode steps.npy --trie items.trie --top-k 1", 0,
            "step 0: token 3\nstep 1: token 1, finished: trie_leaf, item \"lamp\"\n");
  const tb_run prose = tb_expect(
      "tombola decode steps.npy --trie items.trie --top-k 1 --tokenizer vocab.json", 0, " café\n");
  tb_assert_contains(prose.err, "item: lamp");
  tb_expect("tombola sample step.npy --trie items.trie --ban 2,3 --seed 1 --draws 50 --json", 0,
            "{\"row\":0,\"counts\":{\"0\":50}}\n");
  const char *const verify =
      "tombola verify steps.npy --trie items.trie --top-k 1 --draft-tokens 3";
  tb_expect(verify, 0,
            "match accepts 1 of the drafts [3], finished: trie_leaf, item \"lamp\"\n"
            "draft 0: token 3\ntarget row 1: token 1\n");
  tb_assert_contains(tb_shell("%s --json", verify).out, "\"items\":[\"lamp\"]");
  assert_int_equal(tb_shell("tombola bench steps.npy --trie items.trie --duration 0.01").status, 0);
}

TB_TEST(wrong_usage_and_failed_searches_name_the_cause) {
  static const struct {
    const char *command;
    int status;
    const char *cause;
  } cases[] = {
      {BEAM, 2, "--width N"},
      {BEAM "--width 4097", 2, "from 0 to 4096"},
      {BEAM "--width 2 --top-k 5", 2, "cannot use top_k"},
      {BEAM "--width 2 --max-tokens 0", 2, "nothing to search"},
      {"tombola beam steps.npy --width 2 --exclude lamp", 2, "needs --trie"},
      {"tombola beam narrow.npy --width 2 --trie items.trie", 2, "token 3 is outside"},
      {"tombola decode steps.npy --beam-width 2", 2, "'tombola beam'"},
      {"tombola beam steps.npy --width 2 --trie items.json", 1, "items.json"},
      {BEAM "--width 2 --filter a.txt --filter b.txt", 2, "--filter is given twice"},
      {BEAM "--width 2 --exclude-file absent.txt", 1, "absent.txt"},
      {BEAM "--width 2 --ban 0:4", 1, "step 0: nothing left"},
      {"tombola beam nan.npy --width 3 --trie items.trie", 1, "token 1 is NaN"},
      {"tombola beam step.npy --width 3 --trie items.trie", 1, "items have up to 2 tokens"},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++)
    tb_expect_error(cases[i].command, cases[i].status, cases[i].cause);
}

TB_TEST(a_server_is_lent_the_trie_and_gives_the_same_results) {
  tb_process server = tb_start("tombolad --listen unix:socket");
  tb_expect(BEAM "--width 5 --exclude lamp --server unix:socket", 0, "1: " PENS "2: " DESK);
  tb_expect("tombola sample step.npy --trie items.trie --ban 2,3 --server unix:socket", 0,
            "row 0: token 0\n");
  const tb_run load = tb_shell(
      "tombola load steps.npy --trie items.trie --server unix:socket --check --concurrency 2 "
      "--duration 0.1 --warm-up 0 --workload beam --beam-width 2");
  if (load.status) fail_msg("%s", load.err);
  tb_expect("tombola trie list --server unix:socket --json", 0, "");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
}

TB_TEST(a_server_that_has_the_trie_need_not_allow_changes) {
  assert_int_equal(tb_shell("mkdir tries && cp items.trie tries/").status, 0);
  tb_process server = tb_start("tombolad --listen unix:socket --tries tries --trie-changes admin");
  tb_expect(BEAM "--width 1 --server unix:socket", 0, "1: " LAMP);
  tb_write_text("other.json", "[[1]]");
  assert_int_equal(tb_shell("tombola trie build other.json -o other.trie").status, 0);
  tb_expect_error("tombola beam steps.npy --trie other.trie --width 1 --server unix:socket", 1,
                  "--trie: ");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
}

/* Of the 64 texts of six bits, these phrases leave a number that a direct count gives. */
TB_TEST(phrases_see_each_beams_own_tokens) {
  tb_write_logits("bits.npy", 6, 2, (float[]){0, 1, 2, 0, 0, 3, 1, 0, 0, 2, 3, 0});
  json_t *lines = tb_parse_lines(
      tb_shell("tombola beam bits.npy --width 64 --bad-words 1,1,0 --stop-sequences 0,1,0,0 --json")
          .out);
  size_t expected = 0;
  for (int length = 1; length <= 6; length++) {
    for (int bits = 0; bits < 1 << length; bits++) {
      char text[8] = "";
      for (int i = 0; i < length; i++) text[i] = bits >> i & 1 ? '1' : '0';
      const char *stop = strstr(text, "0100");
      expected += !strstr(text, "110") && (stop ? !stop[4] : length == 6);
    }
  }
  assert_int_equal(json_array_size(lines), expected);
  json_decref(lines);
}

TB_TEST(a_killed_command_leaves_no_trie_on_the_server) {
  static const float zeros[4 * 20000];
  tb_write_logits("long.npy", TB_COUNT(zeros) / 4, 4, zeros);
  tb_process server = tb_start("tombolad --listen unix:socket");
  /* Its output overfills a pipe, so it runs until it is killed. */
  tb_process client =
      tb_start("tombola sample long.npy --trie items.trie --server unix:socket --seed 1");
  tb_assert_contains(tb_shell("tombola trie list --server unix:socket").out, "0 in all");
  tb_expect("tombola trie list --server unix:socket | grep -c 'using 0 of'", 1, "0\n");
  assert_int_equal(tb_stop(&client, SIGKILL), 128 + SIGKILL);
  tb_expect(
      "timeout 60 sh -c 'until tombola trie list --server unix:socket | grep -q \"using 0 of\"; do "
      "sleep 0.05; done'",
      0, "");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
}

TB_TEST(every_exclude_file_counts) {
  tb_write_text("lamp.txt", "lamp\n");
  tb_write_text("none.txt", "");
  tb_expect(BEAM "--width 1 --exclude-file lamp.txt --exclude-file none.txt", 0, "1: " PENS);
}

TB_TEST(every_text_file_may_be_utf16) {
  assert_int_equal(
      tb_shell("echo lamp > seen.txt && for file in seen.txt items.json vocab.json; do "
               "(printf '\\377\\376'; iconv -f UTF-8 -t UTF-16LE $file) > wide-$file; done")
          .status,
      0);
  tb_expect(
      "tombola trie build wide-items.json -o wide.trie > /dev/null && cmp wide.trie items.trie", 0,
      "");
  tb_expect(BEAM "--width 1 --exclude-file wide-seen.txt", 0, "1: " PENS);
  tb_assert_contains(tb_shell(BEAM "--width 1 --tokenizer wide-vocab.json --json").out,
                     "\"text\":\" caf\\u00E9\"");
  tb_expect_error("tail -c +3 wide-seen.txt | " BEAM "--width 1 --exclude-file -", 1,
                  "save it as UTF-8");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(results_are_items_best_first_and_no_more_than_there_are),
      cmocka_unit_test(json_has_the_tokens_the_plain_sum_and_the_items),
      cmocka_unit_test(without_a_trie_the_search_ends_with_the_rows_or_a_stop),
      cmocka_unit_test(items_are_excluded_by_flag_or_by_a_file_however_it_was_saved),
      cmocka_unit_test(a_filter_picks_and_boosts_items_however_it_was_saved),
      cmocka_unit_test(a_server_is_lent_a_filter_or_holds_it_by_name),
      cmocka_unit_test(the_settings_of_a_search_are_flags),
      cmocka_unit_test(the_other_commands_follow_a_trie_and_name_the_items_reached),
      cmocka_unit_test(wrong_usage_and_failed_searches_name_the_cause),
      cmocka_unit_test(a_server_is_lent_the_trie_and_gives_the_same_results),
      cmocka_unit_test(a_server_that_has_the_trie_need_not_allow_changes),
      cmocka_unit_test(phrases_see_each_beams_own_tokens),
      cmocka_unit_test(a_killed_command_leaves_no_trie_on_the_server),
      cmocka_unit_test(every_exclude_file_counts),
      cmocka_unit_test(every_text_file_may_be_utf16),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
