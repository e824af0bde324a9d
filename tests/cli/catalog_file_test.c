/* Catalog files, as people save them. */
#include <stdio.h>
#include <string.h>

#include "client/cli/catalog/catalog_file.h"
#include "tests/cli/fixtures.h"

/* "ID=TOKEN TOKEN;" for each item, or else the error. */
static const char *read_file(const char *name, tb_catalog_options options) {
  static char text[512];
  tb_catalog_file catalog;
  tombola_error error;
  FILE *out = fmemopen(text, sizeof text, "w");
  const tombola_status status = tb_catalog_file_open(name, &options, &catalog, &error);
  if (status) fputs(error.message, out);
  const tombola_trie_source *source = &catalog.source;
  for (size_t i = 0, at = 0; !status && i < source->count; i++) {
    if (source->ids) fprintf(out, "%s=", source->ids[i]);
    const size_t end = source->starts ? source->starts[i + 1] : at + source->length;
    for (; at < end; at++) fprintf(out, "%d%c", source->tokens[at], at + 1 < end ? ' ' : ';');
  }
  fclose(out);
  tb_catalog_file_close(&catalog);
  return text;
}

static const char *read_text(const char *text, tb_catalog_options options) {
  tb_write_text("items.txt", text);
  return read_file("items.txt", options);
}

#define OPTIONS(...) ((tb_catalog_options){__VA_ARGS__})
#define TAGS .vocab = {"added_tokens.json"}, .vocab_count = 1
#define WORDS .vocab = {"vocab.json"}, .vocab_count = 1
#define GIVES(text, items, ...) assert_string_equal(read_text(text, OPTIONS(__VA_ARGS__)), items)
#define FAILS(text, cause, ...) tb_assert_contains(read_text(text, OPTIONS(__VA_ARGS__)), cause)

static int set_up(void **state) {
  if (tb_enter_scratch(state)) return 1;
  tb_write_text("added_tokens.json", "{\"<a_1>\": 4, \"<a_2>\": 5, \"<b_1>\": 8, \"<b_2>\": 9}");
  tb_write_text("vocab.json", "{\"New\": 4, \"ĠYork\": 8, \"id\": 2, \"1984\": 5, \",\": 9}");
  tb_write_text("tokenizer.json",
                "{\"model\": {\"vocab\": {\"ĠYork\": 8}},"
                " \"added_tokens\": [{\"id\": 4, \"content\": \"<a_1>\"}]}");
  return 0;
}

TB_TEST(every_way_of_saving_one_catalog_gives_the_same_items) {
  static const char *const files[] = {
      "x,4,8\ny,5,9\n",
      "x\t4\t8\ny\t5\t9",
      "\xEF\xBB\xBFid;c0;c1\r\nx;4;8\r\n\r\n;;\r\ny;5;9\r\n",
      "Catalog of 2024, second draft\n\nItem ID,Level 1,Level 2\nx,4,8\ny,5,9\n",
      "sep=;\rc0;c1;id\r4;8;x\r5;9;y\r",
      "# id,c0,c1\n\"x\", \"4\" ,8.0,\n# a remark\ny,5.0e0,9,\n",
      ",0,1\nx,4,8\ny,5,9\n",
      ",id,0,1\n0,x,4,8\n1,y,5,9\n",
      "x\t4 8\ny\t5,9\n",
      "x;4,8\ny;5,9\n",
      "id,title,price,tokens\nx,\"A \"\"big\"\"\nbox, red\",3,\"[4, 8]\"\ny,Pen,4,\"[5, 9]\"\n",
      "id,tokens\nx,4,8\ny,5,9\n",
      "x,<a_1>,<b_1>\ny,<a_2>,<b_2>\n",
      "sid\ttitle\tid\n<a_1><b_1>\t\"Big box\tx\n<a_2> <b_2>\tRuler, 12\"\ty\n",
      "x,\"['<a_1>', '<b_1>']\"\ny,\"['<a_2>', '<b_2>']\"\n",
      "{\"x\": [4, 8], \"y\": [5.0, 9]}",
      "\xEF\xBB\xBF{\"x\": [\"<a_1>\", \"<b_1>\"],\r\n \"y\": \"<a_2><b_2>\"}\r\n",
      "{\"x\": {\"title\": \"Box\", \"tokens\": [4, 8]}, \"y\": {\"tokens\": [5, 9]}}",
      "[{\"id\": \"x\", \"tokens\": [4, 8]}, {\"token_ids\": [5, 9], \"item_id\": \"y\"}]",
      "{\"version\": 3, \"items\": {\"x\": [4, 8], \"y\": [5, 9]}}",
      "{\"id\": \"x\", \"tokens\": [4, 8]}\r\n\r\n{\"id\": \"y\", \"tokens\": \"5 9\"}\r\n",
      "{\"x\": [4, 8]}\n{\"y\": [5, 9]}\n",
  };
  for (size_t i = 0; i < TB_COUNT(files); i++) {
    const char *items = read_text(files[i], OPTIONS(TAGS));
    if (strcmp(items, "x=4 8;y=5 9;") != 0) fail_msg("%s\ngave %s", files[i], items);
  }
}

TB_TEST(items_without_ids_may_have_mixed_lengths) {
  GIVES("4,8,1\n5\n6,7,,\n", "4 8 1;5;6 7;", 0);
  GIVES("tokens\n4 8 1\n5\n6 7\n", "4 8 1;5;6 7;", 0);
  GIVES("[[4, 8, 1], [5], [6, 7]]", "4 8 1;5;6 7;", 0);
  GIVES("[4, 8, 1]\n[5]\n[\"6\", \"7\"]\n", "4 8 1;5;6 7;", 0);
  GIVES("[\"<a_1><b_1>\", \"<a_2>\"]", "4 8;5;", TAGS);
  GIVES("4,8,1\n5,-1,-1\n", "4 8 1;5;", .has_pad_token = true, .pad_token = -1);
}

TB_TEST(an_id_is_the_one_column_of_numbers_beside_titles) {
  GIVES("<a_1><b_1>\tKey\t0\n<a_2><b_2>\tPen 2\t007\n", "0=4 8;007=5 9;", TAGS);
  GIVES("7.0\t4 8\n1.200000e+01\t5 9\n", "7=4 8;12=5 9;", 0);
  GIVES("key,4,8\n\"a \"\"b\"\"\",5,9\n", "key=4 8;a \"b\"=5 9;", 0);
  GIVES("{\"id\": 7, \"tokens\": [4]}", "7=4;", 0);
}

TB_TEST(flags_settle_what_a_file_leaves_open) {
  GIVES("7,4,8\n9,5,9\n", "7=4 8;9=5 9;", .id = "1");
  GIVES("4,8,1,2\n5,9,3,4\n", "4 8;5 9;", .tokens = "1-2", .id = "none");
  GIVES("sku,path,rank\nx,4 8,1\ny,5 9,2\n", "x=4 8;y=5 9;", .id = "SKU", .tokens = "path");
  GIVES("{\"sku\": \"x\", \"path\": [4, 8]}", "x=4 8;", .id = "sku", .tokens = "path");
  GIVES("2024,1\nx 4  8\ny 5 9\n", "x=4 8;y=5 9;", .skip = 1, .delimiter = " ");
}

TB_TEST(names_come_from_any_kind_of_vocabulary) {
  GIVES("id\ttokens\nx\tNew ĠYork\ny\t1984 ,\n", "x=4 8;y=5 9;", WORDS);
  GIVES("{\"x\": [\"New\", \"1984\", 1984]}", "x=4 5 1984;", WORDS);
  GIVES("[[\"<a_1>\", \"ĠYork\"]]", "4 8;", .vocab = {"tokenizer.json"}, .vocab_count = 1);
  GIVES("[[\"<a_2>\", \"New\"]]", "5 4;", .vocab = {"vocab.json", "added_tokens.json"},
        .vocab_count = 2);
  FAILS("4 8", "--vocab absent.json: No such file", .vocab = {"absent.json"}, .vocab_count = 1);
}

TB_TEST(a_bad_line_is_named_and_never_skipped) {
  FAILS("4,x,8\n5,6,9\n5,6,7\n", "line 1: 'x' is no token id", 0);
  FAILS("4 8 x\n5 6 9\n5 6 7\n", "line 1: 'x' is no token id", 0);
  FAILS("a,b\r\n\r\n4,8\r\n5,1.5\r\n6,7\r\n", "line 4: '1.5' is not a token id", 0);
  FAILS("4,1.000\n5,6\n6,7\n", "line 1: '1.000'", 0);
  FAILS("4,8,1\n5,,9\n", "line 2: column 2 should hold one token", 0);
  FAILS("4,8\n5,-1\n", "line 2: token -1 is not from 0 to 4194303; if it pads", 0);
  FAILS("4,99999999999\n", "line 1: token 99999999999", 0);
  FAILS("id,c0\nx,4\n,5\n", "line 3: the item's id is empty", 0);
  FAILS("caf\xe9,4,8\n", "line 1: the item's id is not UTF-8", 0);
  FAILS("tokens,title,id\n4 8,Box,1\n5 9,Pen, red,2\n6 7,Cup,3\n", "line 3: it has 4 cells", 0);
  FAILS("<a_1><b_1>\n", "line 1: '<a_1>' is no token id; token names need --vocab", 0);
  FAILS("<a_1><b_1>\n<a_1><b_7>\n", "line 2: the vocabulary has no token '<b_7>'", TAGS);
  FAILS("[4, 8]\n\n[5, null]\n", "line 3: a token must be", 0);
  FAILS("[4, 8]\n[5,\n 9,]\n", "line 3: bad JSON", 0);
  FAILS("{\"x\": [4], \"y\": []}", "item \"y\": the item has no tokens", 0);
  FAILS("{\"x\": [4], \"x\": [5]}", "duplicate object key", 0);
  FAILS("{\"id\": 1, \"tokens\": [4]}\n[5]\n", "line 2: this item has no id", 0);
}

TB_TEST(an_ambiguous_file_is_refused_with_the_way_out) {
  FAILS("4 8\t1 2\n5 9\t3 4\n", "line 1: it is unclear which columns hold the tokens", 0);
  FAILS("id,c0,c1\nx,4,\"1,500\"\ny,5,9\n", "give --tokens", 0);
  FAILS("x,Box,4,8\ny,Pen,5,9\n", "columns 1 and 2 could both hold the ids", 0);
  FAILS("x,4;8;1\ny,5;9;2\n", "give --delimiter", 0);
  FAILS("id,c1,c0\nx,8,4\n", "line 1: the tokens' headings are out of order", 0);
  FAILS("x,4,8\ny,5,9\nTotal,9,17\n", "line 3: it looks like a row of totals", 0);
  FAILS("1.23457E+11\t4 8\n", "may have lost digits", 0);
  FAILS("1E+11\t4 8\n", "may have lost digits", 0);
  FAILS("{\"path\": [4, 8]}\n{\"path\": [5, 9]}\n", "give --tokens", 0);
  FAILS("{\"sku\": \"x\", \"tokens\": [4, 8]}", "name the key with --id", 0);
  FAILS("id,tokens\n", "no line has token ids", 0);
  FAILS("[]", "no tokens", 0);
}

static const char *read_array(const char *type, const char *order, const char *shape,
                              const void *data, size_t size) {
  char header[128];
  /* 118 bytes put the values where NumPy does. */
  const int used = snprintf(header, sizeof header, "{'descr':'%s','fortran_order':%s,'shape':%s}",
                            type, order, shape);
  snprintf(header + used, sizeof header - (size_t)used, "%*s", 118 - used, "");
  tb_write_npy("items.npy", 1, header, data, size);
  return read_file("items.npy", OPTIONS(0));
}

TB_TEST(an_array_may_hold_any_kind_of_integer) {
  const char *items = "4 200;5 9;";
  assert_string_equal(read_array("<i4", "False", "(2,2)", (int32_t[]){4, 200, 5, 9}, 16), items);
  assert_string_equal(read_array("<i8", "True", "(2,2)", (int64_t[]){4, 5, 200, 9}, 32), items);
  assert_string_equal(read_array("|u1", "False", "(2,2)", (uint8_t[]){4, 200, 5, 9}, 4), items);
  assert_string_equal(read_array(">i2", "False", "(2,2)", "\0\4\0\310\0\5\0\11", 8), items);
  tb_assert_contains(read_array("<i4", "False", "(2,1)", (int32_t[]){4, -1}, 8), "row 1: token -1");
  tb_assert_contains(read_array("<i8", "False", "(1,1)", (int64_t[]){4294967300}, 8), "4294967300");
  tb_assert_contains(read_array("<i4", "False", "(2,2)", (int32_t[]){4, 8, 5}, 12), "truncated");
  tb_assert_contains(read_array("<i4", "False", "(2,)", (int32_t[]){4, 8}, 8), "[items, length]");
  tb_assert_contains(read_array("<f4", "False", "(1,1)", (float[]){4}, 4), "save integers");
}

TB_TEST(utf16_is_read_in_either_byte_order) {
  uint16_t text[] = u"\uFEFFid\ttokens\r\ncaf\u00E9\U0001F600\t4 8\r\n";
  const size_t size = sizeof text - sizeof *text;
  for (int order = 0; order < 2; order++) {
    tb_write_file("items.txt", text, size);
    assert_string_equal(read_file("items.txt", OPTIONS(0)), "caf\u00E9\U0001F600=4 8;");
    for (size_t i = 0; i < TB_COUNT(text); i++) text[i] = __builtin_bswap16(text[i]);
  }
  tb_write_file("items.txt", text, size - 1);
  tb_assert_contains(read_file("items.txt", OPTIONS(0)), "UTF-16, but is broken at byte 46");
  tb_write_file("items.txt", text + 1, size - 2);
  tb_assert_contains(read_file("items.txt", OPTIONS(0)), "save it as UTF-8");
  FAILS("\xFF\xFE", "no line has token ids", 0);
}

TB_TEST(options_that_do_not_fit_and_items_past_a_limit_are_named) {
  FAILS("id,c0\nx,4\n", "--tokens: the table has no column 'codes'", .tokens = "codes");
  FAILS("id,key,tokens\nx,y,4 8\n", "columns 1 and 2 could both hold the ids; choose with --id", 0);
  FAILS("{\"tokens\": [4], \"codes\": [5]}", "it has both \"tokens\" and \"codes\"", 0);
  FAILS("{\"id\": 1, \"tokens\": 4}", "must be a list or a string", 0);
  FAILS("version https://git-lfs.github.com/spec/v1\n", "git lfs pull", 0);
  GIVES("exported today\n[4, 8]\n", "4 8;", .skip = 1);
  GIVES("\u00A0x\u00A0,4,8\n", "x=4 8;", 0);
  char text[4 * TOMBOLA_MAX_ITEM_LENGTH];
  (void)snprintf(text, sizeof text, "{\"%0*d\": [4]}", TOMBOLA_MAX_ITEM_ID + 1, 0);
  FAILS(text, "id is over 4096 bytes", 0);
  char *end = text;
  for (int i = 0; i <= TOMBOLA_MAX_ITEM_LENGTH; i++) end = stpcpy(end, "4 ");
  FAILS(text, "the item has over 4096 tokens", 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_way_of_saving_one_catalog_gives_the_same_items),
      cmocka_unit_test(items_without_ids_may_have_mixed_lengths),
      cmocka_unit_test(an_id_is_the_one_column_of_numbers_beside_titles),
      cmocka_unit_test(flags_settle_what_a_file_leaves_open),
      cmocka_unit_test(names_come_from_any_kind_of_vocabulary),
      cmocka_unit_test(a_bad_line_is_named_and_never_skipped),
      cmocka_unit_test(an_ambiguous_file_is_refused_with_the_way_out),
      cmocka_unit_test(an_array_may_hold_any_kind_of_integer),
      cmocka_unit_test(utf16_is_read_in_either_byte_order),
      cmocka_unit_test(options_that_do_not_fit_and_items_past_a_limit_are_named),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
