#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/flags/values.h"
#include "client/cli/print/report.h"
#include "core/settings/search.h"

/* A token that the tokenizer lacks adds nothing. */
static json_t *text_of(const tb_setup *setup, tombola_tokens tokens, tb_text_style style) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = tb_must(open_memstream(&text, &size));
  tb_text_stream stream = {0};
  for (size_t i = 0; i < tokens.count; i++)
    tb_text_feed(&stream, tb_token_bytes(&setup->tokenizer, tokens.ids[i]), style, out);
  tb_text_end(&stream, style, out);
  json_t *string = fclose(out) ? NULL : json_stringn(text, size);
  free(text);
  return tb_must(string);
}

static void print_json(const tb_setup *setup, const tombola_ending *ending) {
  json_t *line = tb_must(
      json_pack("{s:o, s:f, s:o, s:f, s:s}", "tokens", tb_json_tokens(ending->tokens), "score",
                ending->score, "items", tb_json_items(ending->items), "ranked_score",
                ending->ranked_score, "finish", tombola_finish_name(ending->finish)));
  if (setup->arguments->tokenizer)
    tb_json_set(line, "text", text_of(setup, ending->tokens, TB_TEXT_VALID));
  tb_json_print(setup, line);
}

static void print_plain(const tb_setup *setup, size_t place, const tombola_ending *ending) {
  printf("%zu: score %.4f, tokens", place + 1, ending->score);
  for (size_t i = 0; i < ending->tokens.count; i++) printf(" %" PRId32, ending->tokens.ids[i]);
  if (setup->arguments->tokenizer) {
    json_t *text = text_of(setup, ending->tokens, TB_TEXT_QUOTED);
    printf(" \"%s\"", json_string_value(text));
    json_decref(text);
  }
  tb_report_items(ending->items);
  putchar('\n');
}

/* The search ends with the file at the latest. */
static tb_exit fit_to_file(tb_setup *setup) {
  tombola_settings *settings = &setup->settings;
  const uint32_t rows = setup->file.logits.rows;
  if (!tb_widest_beam(settings)) return TB_MISUSED("give the number of beams: --width N");
  if ((uint32_t)settings->max_tokens > rows) settings->max_tokens = (int32_t)rows;
  if (!settings->max_tokens) return TB_MISUSED("max_tokens is 0, so there is nothing to search");
  if (settings->min_tokens > settings->max_tokens) settings->min_tokens = settings->max_tokens;
  const tombola_trie *trie = setup->constraint.trie;
  if (trie && tombola_trie_describe(trie)->max_length > (uint32_t)settings->max_tokens)
    tb_note("items have up to %" PRIu32 " tokens, but the search has only %" PRId32 " steps",
            tombola_trie_describe(trie)->max_length, settings->max_tokens);
  return TB_EXIT_OK;
}

static tb_exit search(tb_setup *setup) {
  if (!setup->settings.beam_sampling) setup->seed_was_picked = false; /* nothing is drawn */
  tb_report_seed(setup);
  TB_OR_EXIT(fit_to_file(setup));
  TB_OR_EXIT(tb_setup_add_sequence(setup));
  const tombola_results *results = setup->results;
  for (uint32_t row = 0; row < setup->file.logits.rows && !(row && *results->finishes); row++) {
    tombola_step step = tb_setup_step(setup, row, 1);
    step.sequences = &tb_setup_sequence;
    TB_OR_EXIT(tb_setup_run(setup, &step));
    if (!tb_is_row_failure(*results->statuses)) continue;
    tb_report_failure(setup, (tb_row_label){"step", row}, results->errors);
    return TB_EXIT_FAILED;
  }
  const tombola_endings endings = *results->endings;
  for (size_t i = 0; i < endings.count; i++) {
    if (setup->arguments->json)
      print_json(setup, &endings.items[i]);
    else
      print_plain(setup, i, &endings.items[i]);
  }
  return endings.count ? TB_EXIT_OK : TB_FAILED("every beam ended before it reached an item");
}

static tb_exit take_width(tb_arguments *arguments, tb_flag *flag, const char *value) {
  flag = tb_flag_named(arguments, "beam-width");
  return tb_take_setting(arguments, flag, value);
}

const tb_command tb_beam_command = {
    .name = "beam",
    .summary = "Run a beam search, whose steps are the rows of a logits file",
    .description =
        "Takes row i as the logits of every beam at step i, and prints the results, best first.\n"
        "With --trie they are items of its catalog.",
    .flags = (const tb_flag[]){{"width", "N", "The number of beams, and the most results",
                                .take = take_width},
                               {.help = NULL}},
    .takes = TB_TAKES_SEARCH | TB_TAKES_TOKENIZER,
    .draw = search,
};
