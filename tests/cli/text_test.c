#include <stdlib.h>
#include <string.h>

#include "client/cli/text/tokenizer.h"
#include "tests/cli/fixtures.h"

/* JSON is written here with ' for ". */
static tombola_status open_json(const char *json, tb_tokenizer *tokenizer, tombola_error *error) {
  char text[512];
  (void)snprintf(text, sizeof text, "%s", json);
  for (char *at = strchr(text, '\''); at; at = strchr(at, '\'')) *at = '"';
  tb_write_text("file.json", text);
  return tb_tokenizer_open("file.json", tokenizer, error);
}

/* `expected` is tokens 0, 1, ..., each quoted as for people and followed by |. */
static void assert_tokens(const char *json, const char *expected) {
  tb_tokenizer tokenizer;
  tombola_error error;
  if (open_json(json, &tokenizer, &error)) fail_msg("%s", error.message);
  char text[256] = "";
  FILE *out = fmemopen(text, sizeof text, "w");
  assert_non_null(out);
  for (int32_t token = 0; tb_token_bytes(&tokenizer, token).data; token++) {
    tb_text_write(tb_token_bytes(&tokenizer, token), TB_TEXT_QUOTED, out);
    fputc('|', out);
  }
  fclose(out);
  assert_string_equal(text, expected);
  tb_tokenizer_close(&tokenizer);
}

/* Feeds one byte at a time, so that every character is split. */
static void assert_shown(const char *bytes, tb_text_style style, const char *expected) {
  char text[256] = "";
  FILE *out = fmemopen(text, sizeof text, "w");
  assert_non_null(out);
  tb_text_stream stream = {0};
  for (; *bytes; bytes++) tb_text_feed(&stream, (tb_span){bytes, 1}, style, out);
  tb_text_end(&stream, style, out);
  fclose(out);
  assert_string_equal(text, expected);
}

TB_TEST(a_byte_level_vocab_gives_bytes) {
  assert_tokens(
      "{'Ġthe':0, 'Ċ':1, 'Ã©':2, 'Ã':3, 'Ā':4, 'ġ':5, 'ł':6, 'Ń':7, 'model':8, '<｜x｜>':9}",
      " the|\\n|é|\\xc3|\\x00|\\x7f|\\xa0|\\xad|model|<｜x｜>|");
}

TB_TEST(added_tokens_of_a_byte_level_tokenizer_are_literal) {
  assert_tokens(
      "{'added_tokens':[{'id':1,'content':'<é>'},{'id':2,'content':'<end>'}],"
      " 'decoder':{'type':'Sequence','decoders':[{'type':'ByteLevel'}]},"
      " 'model':{'type':'BPE','vocab':{'Ã©':0,'old':1},'merges':[]}}",
      "é|<é>|<end>|");
}

TB_TEST(sentencepiece_has_space_marks_and_byte_pieces) {
  assert_tokens(
      "{'decoder':{'type':'Sequence','decoders':[{'type':'Replace'},{'type':'ByteFallback'}]},"
      " 'model':{'type':'BPE','vocab':{'▁a▁b':0,'<0x0A>':1,'é':2,'Ġ':3,'<0xZZ>':4}}}",
      " a b|\\n|é|Ġ|<0xZZ>|");
  assert_tokens("{'model':{'type':'Unigram','vocab':[['<unk>',0],['▁é',-1.5],['<0xE2>',-2]]}}",
                "<unk>| é|\\xe2|");
  assert_tokens("{'▁a':0, '▁b':1, 'Ġ':2}", " a| b|Ġ|");
}

TB_TEST(wordpiece_joins_its_continuations) {
  assert_tokens("{'model':{'type':'WordPiece','vocab':{'play':0,'##ing':1}}}", " play|ing|");
}

TB_TEST(a_piece_may_hold_nul) {
  assert_tokens("{'▁\\u0000a':0, '\\\\u0000':1}", " \\x00a|\\\\u0000|");
}

TB_TEST(files_saved_on_windows_are_read) {
  assert_tokens("\xEF\xBB\xBF\r\n{\r\n  '\\u0120a': 0,\r\n  'b': 1.0\r\n}\r\n", " a|b|");
}

TB_TEST(tokens_that_the_file_lacks_have_no_text) {
  tb_tokenizer tokenizer;
  assert_int_equal(open_json("{'a':5}", &tokenizer, NULL), TOMBOLA_OK);
  assert_int_equal(tb_token_bytes(&tokenizer, 5).size, 1);
  const int32_t absent[] = {-1, 4, 6, INT32_MAX};
  for (size_t i = 0; i < TB_COUNT(absent); i++) {
    assert_null(tb_token_bytes(&tokenizer, absent[i]).data);
  }
  tb_tokenizer_close(&tokenizer);
}

TB_TEST(other_json_is_refused_by_cause) {
  const char *const cases[][2] = {
      {"", "empty"},
      {"['a']", "no JSON object"},
      {"{'a':0,\n'b'", "line 2"},
      {"{}", "no vocabulary"},
      {"{'model':{'type':'BPE'}}", "no vocabulary"},
      {"{'model':{'vocab':[['a',0],7]}}", "token 1 has no text"},
      {"{'tokenizer_class':'GPT2Tokenizer'}", "\"tokenizer_class\" has no token id"},
      {"{'a':-1}", "no token id"},
      {"{'a':0.5}", "no token id"},
      {"{'a':4194304}", "no token id"},
  };
  for (size_t i = 0; i < TB_COUNT(cases); i++) {
    tb_tokenizer tokenizer;
    tombola_error error;
    assert_int_equal(open_json(cases[i][0], &tokenizer, &error), TOMBOLA_INVALID_ARGUMENT);
    tb_assert_contains(error.message, cases[i][1]);
  }
}

TB_TEST(split_characters_are_joined) { assert_shown("aé語🎲", TB_TEXT_PROSE, "aé語🎲"); }

TB_TEST(control_characters_are_never_raw_for_people) {
  const char bytes[] = "\x1b[2J\r\x7f\xc2\x9b\n\t\"\\";
  assert_shown(bytes, TB_TEXT_PROSE, "\\x1b[2J\\x0d\\x7f\\u009b\n\t\"\\");
  assert_shown(bytes, TB_TEXT_QUOTED, "\\x1b[2J\\x0d\\x7f\\u009b\\n\\t\\\"\\\\");
  assert_shown(bytes, TB_TEXT_VALID, bytes);
}

TB_TEST(stray_bytes_never_make_invalid_utf8) {
  assert_shown("\xe8\xaa!\x80\xf0\x9f", TB_TEXT_VALID, "\uFFFD!\uFFFD\uFFFD");
  assert_shown("\xe8\xaa!\x80\xf0\x9f", TB_TEXT_PROSE, "\\xe8\\xaa!\\x80\\xf0\\x9f");
  /* Overlong forms, a surrogate, and the first code point past Unicode's end. */
  assert_shown("\xc0\x80\xe0\x80\x80", TB_TEXT_PROSE, "\\xc0\\x80\\xe0\\x80\\x80");
  assert_shown("\xed\xa0\x80", TB_TEXT_PROSE, "\\xed\\xa0\\x80");
  assert_shown("\xf4\x90\x80\x80", TB_TEXT_PROSE, "\\xf4\\x90\\x80\\x80");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_byte_level_vocab_gives_bytes),
      cmocka_unit_test(added_tokens_of_a_byte_level_tokenizer_are_literal),
      cmocka_unit_test(sentencepiece_has_space_marks_and_byte_pieces),
      cmocka_unit_test(wordpiece_joins_its_continuations),
      cmocka_unit_test(a_piece_may_hold_nul),
      cmocka_unit_test(files_saved_on_windows_are_read),
      cmocka_unit_test(tokens_that_the_file_lacks_have_no_text),
      cmocka_unit_test(other_json_is_refused_by_cause),
      cmocka_unit_test(split_characters_are_joined),
      cmocka_unit_test(control_characters_are_never_raw_for_people),
      cmocka_unit_test(stray_bytes_never_make_invalid_utf8),
  };
  return cmocka_run_group_tests(tests, tb_enter_scratch, NULL);
}
