/* `tombola trie`, and a server's folder of tries. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "tests/cli/programs.h"

#define THERE " --server unix:tries.sock"

static int set_up(void **state) {
  if (tb_set_up_programs(state)) return 1;
  tb_write_text("three.csv", "id,c0,c1\nx,4,8\ny,5,9\nz,4,8\n");
  tb_write_text("one.json", "[[1, 2]]");
  return tb_shell(
             "tombola trie build three.csv -o three.trie && "
             "tombola trie build one.json -o one.trie")
      .status;
}

TB_TEST(build_and_info_describe_the_trie) {
  const tb_run built = tb_shell("tombola trie build - --output piped.trie < three.csv");
  tb_assert_contains(built.out, "3 items, 2 sequences");
  tb_assert_contains(built.err, "items from line 2, tokens in columns 2-3, ids in column 1");
  tb_assert_contains(built.err, "the first item is \"x\": 4 8\n");
  tb_expect("cmp piped.trie three.trie", 0, "");
  tb_assert_contains(tb_shell("tombola trie build three.csv -o piped.trie --json").out,
                     "{\"items\":3,\"sequences\":2,\"bytes\":");
  tb_assert_contains(tb_shell("tombola trie info three.trie").out,
                     "    0            1         2.00            2\n");
  tb_assert_contains(
      tb_shell("tombola trie info three.trie --json").out,
      "\"levels\":[{\"nodes\":1,\"max_fan_out\":2},{\"nodes\":2,\"max_fan_out\":1},");
}

TB_TEST(dump_lists_every_item_in_a_form_that_builds_again) {
  tb_expect("tombola trie dump three.trie", 0, "\"x\": 4 8\n\"z\": 4 8\n\"y\": 5 9\n");
  tb_expect("tombola trie dump one.trie --json --map-trie", 0, "{\"id\":\"0\",\"tokens\":[1,2]}\n");
  tb_expect(
      "tombola trie dump three.trie --json | tombola trie build - -o again.trie > /dev/null && "
      "cmp again.trie three.trie",
      0, "");
  tb_expect_error("tombola trie dump three.csv", 1, "not a trie");
}

/* The command has opened the trie by the time it reads the FIFO, which holds it until the copy. */
#define DECODE_WHILE_OVERWRITTEN(flags)                                                          \
  "rm -f gate && mkfifo gate && cp three.trie live.trie && "                                     \
  "{ { cp other.trie live.trie; } > gate & "                                                     \
  "tombola decode flat.npy --temperature 0 --seed 0 --trie live.trie --exclude-file gate " flags \
  " | tail -n 1; }"

TB_TEST(writing_over_a_trie_has_no_effect_unless_it_is_mapped) {
  tb_write_logits("flat.npy", 2, 10, (float[20]){0});
  tb_write_text("other.csv", "id,c0,c1\np,4,8\nq,5,9\nr,4,8\n");
  assert_int_equal(tb_shell("tombola trie build other.csv -o other.trie").status, 0);
  tb_expect(DECODE_WHILE_OVERWRITTEN(""), 0,
            "step 1: token 8, finished: trie_leaf, items \"x\" \"z\"\n");
  tb_expect(DECODE_WHILE_OVERWRITTEN("--map-trie"), 0,
            "step 1: token 8, finished: trie_leaf, items \"p\" \"r\"\n");
}

TB_TEST(a_failed_build_names_the_cause_and_writes_nothing) {
  tb_write_text("prefix.json", "{\"long\": [1, 2], \"short\": [1]}");
  tb_expect_error(
      "tombola trie build prefix.json -o new.trie", 1,
      "item \"short\" is a prefix of item \"long\": give the items an end token (--end-token)");
  assert_int_equal(access("new.trie", F_OK), -1);
  assert_int_equal(tb_shell("tombola trie build prefix.json -o new.trie --end-token 0").status, 0);
  tb_expect_error("tombola trie build one.json -o ./one.json", 2, "would overwrite an input");
  tb_expect_error("tombola trie build one.json -o absent/a.trie", 1, "cannot write absent/a.trie");
  tb_expect_error("tombola trie build one.json", 2, "with -o");
  tb_expect_error("tombola trie build one.json -o a --top-k 3", 2,
                  "see 'tombola trie build --help'");
  tb_expect_error("tombola trie info three.csv", 1, "not a trie");
  tb_expect_error("tombola trie list", 2, "with --server");
  tb_expect_error("tombola trie plant", 2, "unknown command 'plant'");
}

TB_TEST(codes_take_offsets_and_several_end_tokens) {
  tb_expect(
      "tombola trie build three.csv -o codes.trie --offsets 100,200 --end-token 7,0 > /dev/null && "
      "tombola trie dump codes.trie | tail -n 1",
      0, "\"y\": 105 209 7 0\n");
  tb_expect_error("tombola trie build three.csv -o codes.trie --offsets 100", 1,
                  "item \"x\" has 2 codes, but there are 1 offsets");
  tb_expect_error(
      "echo '{\"<a>\": 4}' > tags.json && "
      "echo '<a><a>' | tombola trie build - -o codes.trie --vocab tags.json --offsets 1,2",
      1, "--offsets is for codes");
}

TB_TEST(plain_text_is_told_how_to_be_tokenized) {
  const char *const files[] = {"New York\nOslo\n", "id,name\n1,New York\n", "1,New York\n2,Oslo\n",
                               "[\"New York\", \"Oslo\"]", "{\"ny\": \"New York\"}"};
  for (size_t i = 0; i < TB_COUNT(files); i++) {
    tb_write_text("names.txt", files[i]);
    tb_expect_error("tombola trie build names.txt -o names.trie", 1, "tokenizer=tokenizer");
  }
  assert_null(strstr(tb_shell("printf 'c0,c1\\nNA,4\\n' | tombola trie build - -o a.trie").err,
                     "plain text"));
}

TB_TEST(an_update_removes_and_then_adds) {
  tb_write_text("new.csv", "id,c0,c1\nx,1,2\nw,1,3\n");
  tb_write_text("gone.txt", "y\r\n");
  tb_expect(
      "cp three.trie next.trie && tombola trie update next.trie --add new.csv --remove x "
      "--remove-file gone.txt --offsets 0,10 -o next.trie > /dev/null && tombola trie dump "
      "next.trie",
      0, "\"x\": 1 12\n\"w\": 1 13\n\"z\": 4 8\n");
  tb_assert_contains(tb_shell("tombola trie update next.trie --remove w -o last.trie").out,
                     "2 items");
  tb_expect_error("tombola trie update next.trie --remove y -o last.trie", 1,
                  "next.trie: the trie has no item \"y\" to remove");
  tb_expect_error("tombola trie update next.trie --add new.csv --add new.csv -o last.trie", 2,
                  "--add is given twice");
  tb_assert_contains(
      tb_shell("echo x 2 | tombola trie filter next.trie --filter - -o x.filter").out,
      "1 items with boosts");
  tb_write_text("indexed.csv", ",c0,c1\n0,7,8\n");
  assert_int_equal(tb_shell("tombola trie build indexed.csv -o zero.trie").status, 0);
  tb_expect_error("tombola trie update zero.trie --add indexed.csv -o last.trie", 1,
                  "its ids count from 0");
  tb_assert_contains(
      tb_shell("tombola trie update zero.trie --add indexed.csv --id none -o last.trie").out,
      "2 items");
  tb_expect_error("tombola trie update next.trie -o last.trie", 2, "give the changes");
  tb_expect_error("tombola trie update next.trie --add new.csv -o new.csv", 2, "would overwrite");
}

/* Each trie's name and number of items. */
static const char *listing(void) {
  return tb_shell("tombola trie list" THERE " | grep : | cut -d' ' -f1,2 | xargs").out;
}

TB_TEST(a_server_takes_lists_and_drops_tries) {
  tb_process server = tb_start("tombolad --listen unix:tries.sock");
  tb_assert_contains(tb_shell("tombola trie put ./three.trie" THERE).out, "three: 3 items");
  tb_assert_contains(tb_shell("tombola trie put one.trie --name a --json" THERE).out,
                     "\"name\":\"a\"");
  assert_string_equal(listing(), "a: 1 three: 3\n");
  tb_expect("tombola trie drop a" THERE, 0, "");
  tb_expect_error("tombola trie drop a" THERE, 1, "there is no trie a");
  assert_string_equal(listing(), "three: 3\n");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
}

static void reload_until(const tb_process *server, const char *expected) {
  assert_int_equal(kill(server->id, SIGHUP), 0);
  for (int tries = 0; tries < 600 && strcmp(listing(), expected) != 0; tries++) usleep(50000);
  assert_string_equal(listing(), expected);
}

TB_TEST(sighup_reloads_the_folder_and_a_bad_file_leaves_the_old_trie) {
  tb_expect(
      "mkdir served && cd served && cp ../one.trie a.trie && cp a.trie b.trie && "
      "cp a.trie c.trie && cp a.trie d.trie && touch notes.txt .hidden.trie",
      0, "");
  tb_process server =
      tb_start("tombolad --listen unix:tries.sock --tries served --trie-changes anyone 2>log");
  assert_string_equal(listing(), "a: 1 b: 1 c: 1 d: 1\n");

  assert_int_equal(tb_shell("tombola trie put three.trie --name d" THERE).status, 0);
  tb_expect(
      "cd served && head -c 200 ../three.trie > a.trie && cp ../three.trie b.trie && "
      "rm c.trie d.trie && cp ../one.trie e.trie",
      0, "");
  reload_until(&server, "a: 1 b: 3 d: 3 e: 1\n");
  assert_int_equal(tb_stop(&server, SIGTERM), 0);
  tb_assert_contains(tb_shell("cat log").out, "cannot load served/a.trie: the trie is truncated");

  tb_expect_error("tombolad --listen unix:tries.sock --tries served", 1, "served/a.trie");
  tb_expect_error("tombolad --listen unix:tries.sock --tries absent", 1, "cannot read --tries");
}

TB_TEST(a_server_maps_its_tries_only_when_asked) {
  tb_expect("mkdir held && cp three.trie held/", 0, "");
  for (int asked = 0; asked < 2; asked++) {
    tb_process server =
        tb_start(asked ? "tombolad --listen unix:tries.sock --tries held --map-tries"
                       : "tombolad --listen unix:tries.sock --tries held");
    assert_string_equal(listing(), "three: 3\n");
    assert_int_equal(tb_shell("grep -q held/three.trie /proc/%d/maps", (int)server.id).status,
                     !asked);
    assert_int_equal(tb_stop(&server, SIGTERM), 0);
  }
}

TB_TEST(flags_say_how_to_read_a_catalog) {
  tb_write_text("names.json", "{\"<a>\": 4, \"<b>\": 5}");
  tb_write_text("odd.txt", "1 2 3\nx:<a>:8:-1\ny:<b>:9:-1\nz:<a>:8:-1\n");
  tb_expect(
      "tombola trie build odd.txt -o odd.trie --vocab names.json --skip 1 --delimiter : "
      "--pad-token -1 --tokens 2- --id 1 > /dev/null && cmp odd.trie three.trie",
      0, "");
  tb_assert_contains(tb_shell("tombola trie build three.csv -o odd.trie --vocab names.json").err,
                     "--vocab has no effect");
  tb_assert_contains(tb_shell("echo 0,1 | tombola trie build - -o odd.trie --header no").err,
                     "the first item is \"0\": 0 1\n");
  tb_expect_error("tombola trie build odd.txt -o names.json --vocab names.json", 2,
                  "would overwrite an input");
  tb_expect_error("tombola trie build odd.txt -o odd.trie --pad-token x", 2, "--pad-token: 'x'");
  tb_expect_error("tombola trie build - -o odd.trie < /dev/zero", 1, "not text");
  tb_expect_error("tombola trie", 2, "trie build");
  tb_assert_contains(tb_shell("tombola trie --help").out, "trie drop");
  tb_expect_error("tombola trie list --server unix:absent --timeout 0", 2, "--timeout: '0'");
  tb_expect_error("tombola trie list --server unix:absent --timeout 0.5", 1, "unix:absent");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(build_and_info_describe_the_trie),
      cmocka_unit_test(dump_lists_every_item_in_a_form_that_builds_again),
      cmocka_unit_test(writing_over_a_trie_has_no_effect_unless_it_is_mapped),
      cmocka_unit_test(a_server_maps_its_tries_only_when_asked),
      cmocka_unit_test(a_failed_build_names_the_cause_and_writes_nothing),
      cmocka_unit_test(codes_take_offsets_and_several_end_tokens),
      cmocka_unit_test(plain_text_is_told_how_to_be_tokenized),
      cmocka_unit_test(an_update_removes_and_then_adds),
      cmocka_unit_test(a_server_takes_lists_and_drops_tries),
      cmocka_unit_test(sighup_reloads_the_folder_and_a_bad_file_leaves_the_old_trie),
      cmocka_unit_test(flags_say_how_to_read_a_catalog),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
