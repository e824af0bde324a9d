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
  tb_write_text(
      "vocab.json",
      "{\"New\": 4, \"ĠYork\": 8, \"id\": 2, \"1984\": 5, \",\": 9, \"name\": 6, \"York\": 7}");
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
      "{\"4,8\": \"x\", \"5,9\": [\"y\"]}",
      "{\"<a_1><b_1>\": [\"x\"], \"<a_2><b_2>\": \"y\"}",
  };
  for (size_t i = 0; i < TB_COUNT(files); i++) {
    const char *items = read_text(files[i], OPTIONS(TAGS));
    if (strcmp(items, "x=4 8;y=5 9;") != 0) fail_msg("%s\ngave %s", files[i], items);
  }
}

TB_TEST(under_headings_only_a_known_one_or_a_run_holds_tokens) {
  GIVES("movie_id,sid_1,sid_2\n0,12,7\n", "0=12 7;", 0);
  GIVES("# movie_id,sid_1,sid_2\n0,12,7\n", "0=12 7;", 0);
  GIVES("# by x, today\nsid_1,sid_2,sku\n# a remark\n12,7,x\n", "x=12 7;", 0);
  GIVES("id,c0,c1,c2,stock\nx,4,8,1,30\n", "x=4 8 1;", 0);
  GIVES("stock,id,code[0],Code[1],top10\n30,x,4,8,1\n", "x=4 8;", 0);
  GIVES("id,tokens,address1,address2\nx,4 8,1,2\n", "x=4 8;", 0);
  GIVES("c0,c1\n4,8\n5,\n", "4 8;5;", 0);
  static const char *const unsettled[] = {
      "id,a,b\nx,4,8\n",
      "sku,path\nx,4 8\n",
      "path\n4 8\n",
      "id,c1,c0\nx,8,4\n",
      "id,c0,c1,c3\nx,4,8,1\n",
      "id,c0,c1,stock,c2\nx,4,8,30,1\n",
      "id,c2,stock,c0,c1\nx,1,30,4,8\n",
      "id,c0,c1,e0,e1\nx,4,8,1,2\n",
      "id,code,code.1,code.2\nx,4,8,1\n",
      "id,y2023,y2024\nx,4,8\n",
      "sid,c0,c1\n7,4,8\n",
      "x,NA,NA\ny,4,8\n",
      "# sku,a,b\n7,4,8\n",
  };
  for (size_t i = 0; i < TB_COUNT(unsettled); i++)
    FAILS(unsettled[i],
          "line 1: the headings do not settle which columns hold the tokens; give --tokens", 0);
  FAILS("c0,c1,stock\n4,8,30\n", "as in --id 3, or --id none", 0);
  FAILS("x\t4 8\t30\n", "as in --id 1, or --id none", 0);
  FAILS("title,c0,c1,stock\nBox,4,8,30\n", "as in --id 1, or --id none", 0);
  FAILS("id,c0,c1\nx,4,8,30\ny,5,9,31\n", "line 2: it has 4 cells", 0);
}

TB_TEST(a_column_of_tokens_is_never_dropped_for_its_bad_cells) {
  assert_string_equal(read_text("id,c0,c1,c2\nx,4,8,NA\ny,5,9,NA\nz,6,7,1\n", OPTIONS(0)),
                      "line 2, column 4: 'NA' is no token id");
  FAILS("id,c0,c1,c2\nx,4,8,1.500\ny,5,9,1.250\n", "line 2, column 4: '1.500' is not a token id",
        0);
  FAILS("4,8,NA\n5,9,NA\n6,7,1\n", "line 1, column 3: 'NA'", 0);
  FAILS("4,8,1.500\n5,9,1.250\n", "line 1, column 3: '1.500'", 0);
  FAILS("4,8,NA\n5,9,NA\n", "every item has the id \"NA\"", 0);
  FAILS("id,c0,c1\nx,#DIV/0!,8\n", "line 2, column 2: '#DIV/0!' is a spreadsheet's error", 0);
  FAILS("tokens\n4 8\n#N/A\n", "line 3, column 1: '#N/A' is a spreadsheet's error", 0);
  FAILS("id,c0,c1\n#REF!,4,8\n", "line 2: the id '#REF!' is a spreadsheet's error", 0);
  FAILS("sku,a,b\nx,NA,NA\ny,4,8\n", "line 2, column 2: 'NA'", .tokens = "2-3");
}

TB_TEST(a_line_that_could_be_two_things_is_refused) {
  FAILS("0,1,2\n4,8,1\n", "line 1 could be headings or an item; give --header", 0);
  FAILS("sku,0,1\nx,4,8\n", "give --header", 0);
  FAILS("id,1,2\nx,4,8\n", "give --header", 0);
  GIVES("0,1,2\n4,8,1\n", "0 1 2;4 8 1;", .header = TB_HEADER_NO);
  GIVES("sku,0,1\n7,4,8\n", "7=4 8;", .header = TB_HEADER_YES);
  GIVES("sku,c0,c1\nx,0,1\n", "x=0 1;", 0);
  GIVES("c0,c1,c2\n0,1,2\n", "0 1 2;", 0);
  FAILS("x,4,8\n# y,5,9\n", "line 2 could be a comment or an item", 0);
  GIVES("#x,4,8\n\"# y\",5,9\n", "#x=4 8;# y=5 9;", 0);
}

TB_TEST(json_may_be_keyed_by_the_sequence) {
  GIVES("{\"<a_1><b_2>\": [101, 102]}", "101=4 9;102=4 9;", TAGS);
  GIVES("{\"[4, 8]\": [101], \"(5, 9)\": 102, \"6 7\": [], \"3\": \"x\"}", "101=4 8;102=5 9;x=3;",
        0);
  GIVES("{\"4,8\": \"x\"}\n{\"5\": [\"x\"]}\n", "x=4 8;x=5;", 0);
  GIVES("{\"4\": [7], \"5\": [8]}", "7=4;8=5;", .tokens = "key");
  const char *either = "{\"4,8\": [1, 2], \"5,9\": [3, 4]}";
  FAILS(either, "give --tokens key, or --id key", 0);
  GIVES(either, "1=4 8;2=4 8;3=5 9;4=5 9;", .tokens = "key");
  GIVES(either, "4,8=1 2;5,9=3 4;", .id = "key");
  FAILS("{\"4,8\": [1], \"5,9\": [2], \"NA\": [3]}", "item \"NA\": 'NA' is no token id", 0);
  FAILS("{\"4,8\": null}", "an id must be a string or a whole number", 0);
}

TB_TEST(words_of_the_vocabulary_may_be_a_heading_or_plain_text) {
  FAILS("name\nNew ĠYork\n", "line 1 could be headings or an item", WORDS);
  FAILS("sku\tname\nx\tNew ĠYork\n", "line 1 could be headings or an item", WORDS);
  GIVES("name\nNew ĠYork\n", "4 8;", WORDS, .header = TB_HEADER_YES, .tokens = "name");
  GIVES("name\nNew ĠYork\n", "6;4 8;", WORDS, .header = TB_HEADER_NO);
  FAILS("id,tokens\nx,New York\n", "seem to be plain text", WORDS);
  FAILS("{\"x\": \"New York\"}", "seem to be plain text", WORDS);
  GIVES("id,tokens\nx,New York\ny,New ĠYork\n", "x=4 7;y=4 8;", WORDS);
  GIVES("{\"x\": [\"New\", \"York\"]}", "x=4 7;", WORDS);
  FAILS("1,New York\n2,Oslo\n", "column 1 could hold ids", 0);
  GIVES("1,New York\n2,Oslo\n", "New York=1;Oslo=2;", .tokens = "1");
}

TB_TEST(json_keys_are_not_taken_for_what_they_are_not) {
  FAILS("{\"sku\": [1, 2], \"a0\": [3, 4], \"a1\": [5, 6]}", "headings of a table's columns", 0);
  FAILS("{\"c0\": [3, 4], \"c1\": [5, 6]}", "or give --id key", 0);
  GIVES("{\"c0\": [3, 4], \"c1\": [5, 6]}", "c0=3 4;c1=5 6;", .id = "key");
#define COLUMN "[1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7,8,9,1,2,3,4,5,6]"
  FAILS("{\"coarse\": " COLUMN ", \"fine\": " COLUMN "}", "headings of a table's columns", 0);
  FAILS("{\"id\": [1, 2], \"c0\": [3, 4], \"c1\": [5, 6]}", "headings of a table's columns", 0);
  FAILS("{\"sid_1\": [3], \"sid_2\": [5], \"Item ID\": [\"x\"]}", "save it as CSV", 0);
  GIVES("{\"key\": [4, 8], \"lamp\": [5, 9]}", "key=4 8;lamp=5 9;", 0);
  GIVES("{\"item_0\": [4, 8], \"item_1\": [5, 9]}", "item_0=4 8;item_1=5 9;", 0);
  GIVES("{\"key\": [4], \"a0\": [5, 8], \"a1\": [5, 9]}", "key=4;a0=5 8;a1=5 9;", 0);
  GIVES("{\"9 11\": [4], \"x\": [5]}", "9 11=4;x=5;", 0);
  FAILS("[[4, 8]]", "no key for --tokens or --id", .id = "sku");
  FAILS("{\"x\": [4, 8]}", "no key for --tokens or --id", .tokens = "path");
  const char *by_row = "{\"0\": {\"id\": \"x\", \"tokens\": [4]}}";
  FAILS(by_row, "give --id id, or --id key", 0);
  GIVES(by_row, "x=4;", .id = "id");
  GIVES(by_row, "0=4;", .id = "key");
  GIVES("{\"7\": {\"id\": 7, \"tokens\": [4]}}", "7=4;", 0);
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
  GIVES("1.0\t4 8\n1.10\t5 9\n", "1.0=4 8;1.10=5 9;", .id = "1");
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
  tb_write_text("other.json", "{\"New\": 7}");
  FAILS("4 8", "'New' has another id", .vocab = {"vocab.json", "other.json"}, .vocab_count = 2);
  FAILS("x,New York\ny,Old Town\n", "token names need --vocab", 0);
  FAILS("4 8", "--vocab absent.json: No such file", .vocab = {"absent.json"}, .vocab_count = 1);
}

TB_TEST(a_bad_line_is_named_and_never_skipped) {
  FAILS("4,x,8\n5,6,9\n5,6,7\n", "line 1, column 2: 'x' is no token id", 0);
  FAILS("4 8 x\n5 6 9\n5 6 7\n", "line 1, column 1: 'x' is no token id", 0);
  FAILS("c0,c1\r\n\r\n4,8\r\n5,1.5\r\n6,7\r\n", "line 4, column 2: '1.5' is not a token id", 0);
  FAILS("4,1.000\n5,6\n6,7\n", "line 1, column 2: '1.000'", 0);
  FAILS("4,8,1\n5,,9\n", "line 2, column 2: it should hold one token", 0);
  FAILS("4,8\n5,-1\n", "line 2, column 2: token -1 is not from 0 to 4194303; if it pads", 0);
  FAILS("4,99999999999\n", "line 1, column 2: token 99999999999", 0);
  FAILS("id,sid\nx,4\n,5\n", "line 3: the item's id is empty", 0);
  FAILS("caf\xe9,4,8\n", "line 1: the item's id is not UTF-8", 0);
  FAILS("tokens,title,id\n4 8,Box,1\n5 9,Pen, red,2\n6 7,Cup,3\n", "line 3: it has 4 cells", 0);
  FAILS("<a_1><b_1>\n", "line 1, column 1: '<a_1>' is no token id; token names need --vocab", 0);
  FAILS("<a_1><b_1>\n<a_1><b_7>\n", "line 2, column 1: the vocabulary has no token '<b_7>'", TAGS);
  FAILS("[4, 8]\n\n[5, null]\n", "line 3: a token must be", 0);
  FAILS("[4, 8]\n[5,\n 9,]\n", "line 3: bad JSON", 0);
  FAILS("{\"x\": [4], \"y\": []}", "item \"y\": the item has no tokens", 0);
  FAILS("{\"x\": [4], \"x\": [5]}", "duplicate object key", 0);
  FAILS("{\"id\": 1, \"tokens\": [4]}\n[5]\n", "line 2: this item has no id", 0);
}

TB_TEST(an_ambiguous_file_is_refused_with_the_way_out) {
  FAILS("4 8\t1 2\n5 9\t3 4\n", "no heading says which columns hold the tokens", 0);
  FAILS("id,c0,c1\nx,4,\"1,500\"\ny,5,9\n", "line 2, column 3: it should hold one token", 0);
  FAILS("x,Box,4,8\ny,Pen,5,9\n", "the ids' column is unclear", 0);
  FAILS("x,4;8;1\ny,5;9;2\n", "give --delimiter", 0);
  FAILS("x,4,8\ny,5,9\nTotal,9,17\n", "line 3: it looks like a row of totals", 0);
  FAILS("1.23457E+11\t4 8\n", "may have lost digits", 0);
  FAILS("1.23457E+17\t4 8\n", "may have lost digits", .id = "1");
  FAILS("1E+11\t4 8\n", "may have lost digits", 0);
  FAILS("{\"path\": [4, 8]}\n{\"path\": [5, 9]}\n", "give --tokens", 0);
  FAILS("{\"sku\": \"x\", \"tokens\": [4, 8]}", "name the key with --id", 0);
  FAILS("id,tokens\n", "no items, only a header", 0);
  FAILS("sku,c0,c1\n", "no items, only a header", 0);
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
  tb_assert_contains(read_file("items.npy", OPTIONS(.skip = 1)), "no flag for lines or columns");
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
  FAILS("\xFF\xFE", "the file has no items", 0);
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
      cmocka_unit_test(under_headings_only_a_known_one_or_a_run_holds_tokens),
      cmocka_unit_test(a_column_of_tokens_is_never_dropped_for_its_bad_cells),
      cmocka_unit_test(a_line_that_could_be_two_things_is_refused),
      cmocka_unit_test(json_may_be_keyed_by_the_sequence),
      cmocka_unit_test(words_of_the_vocabulary_may_be_a_heading_or_plain_text),
      cmocka_unit_test(json_keys_are_not_taken_for_what_they_are_not),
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
