#include "client/cli/print/report.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/error.h"

void tb_report_seed(const tb_setup *setup) {
  if (setup->seed_was_picked && !setup->arguments->json)
    tb_note("picked a seed; --seed %" PRIu64 " repeats this run", setup->settings.seed);
}

bool tb_has_reports(const tb_setup *setup) {
  return setup->settings.logprobs >= 0 || setup->settings.entropy || setup->settings.kept_tokens;
}

void tb_drop_reports(tb_setup *setup) {
  tombola_settings *settings = &setup->settings;
  if (settings->logprobs >= 0) tb_note("--logprobs has no effect with --draws");
  if (settings->entropy) tb_note("--entropy has no effect with --draws");
  if (settings->kept_tokens) tb_note("--kept-tokens has no effect with --draws");
  settings->logprobs = -1;
  settings->entropy = false;
  settings->kept_tokens = 0;
}

json_t *tb_json_token_text(const tb_setup *setup, int32_t token) {
  const tb_span bytes = tb_token_bytes(&setup->tokenizer, token);
  return bytes.data ? tb_json_text(&(tb_text_stream){0}, bytes, true) : NULL;
}

static void print_quoted(tb_span text) {
  fputs(" \"", stdout);
  tb_text_write(text, TB_TEXT_QUOTED, stdout);
  putchar('"');
}

void tb_report_items(tombola_items items) {
  if (items.count) fputs(items.count > 1 ? ", items" : ", item", stdout);
  for (size_t i = 0; i < items.count; i++) print_quoted(tb_span_of(items.ids[i]));
}

tombola_items tb_items_reached(const tombola_results *results, uint32_t index) {
  const tombola_endings endings = results->endings[index];
  return endings.count ? endings.items->items : (tombola_items){0};
}

void tb_report_finish(const tombola_results *results, uint32_t index) {
  const tombola_finish finish = results->finishes[index];
  if (finish) printf(", finished: %s", tombola_finish_name(finish));
  tb_report_items(tb_items_reached(results, index));
  putchar('\n');
}

void tb_json_add_finish(const tombola_results *results, uint32_t index, json_t *line) {
  const tombola_finish finish = results->finishes[index];
  if (finish) tb_json_set(line, "finish", json_string(tombola_finish_name(finish)));
  const tombola_items items = tb_items_reached(results, index);
  if (items.count) tb_json_set(line, "items", tb_json_items(items));
}

json_t *tb_json_line(tb_row_label place) {
  return tb_must(json_pack("{sI}", place.unit, (json_int_t)place.number));
}

void tb_json_print(const tb_setup *setup, json_t *line) {
  if (setup->seed_was_picked)
    tb_json_set(line, "seed", json_integer((json_int_t)setup->settings.seed));
  tb_json_write(line);
}

void tb_report_failure(tb_setup *setup, tb_row_label place, const tombola_error *error) {
  setup->any_row_failed = true;
  if (!setup->arguments->json) {
    tb_note("%s %" PRIu32 ": %s", place.unit, place.number, error->message);
    return;
  }
  json_t *line = tb_json_line(place);
  tb_json_set(line, "error", tb_json_string(error->message));
  tb_json_print(setup, line);
}

/* JSON has no infinity or NaN, which a file that is rewritten in use could give. */
static json_t *json_logprob(float logprob) {
  return isfinite(logprob) ? json_real(logprob) : json_null();
}

static void add_logprobs(const tb_setup *setup, const tombola_results *results, uint32_t index,
                         json_t *line) {
  tb_json_set(line, "logprob", json_logprob(results->logprobs[index]));
  tb_json_set(line, "rank", json_integer(results->ranks[index]));
  json_t *top = tb_must(json_array());
  for (uint32_t i = 0; i < results->top_counts[index]; i++) {
    const size_t at = (size_t)index * results->top_stride + i;
    const int32_t token = results->top_tokens[at];
    json_t *entry = json_pack("{s:i, s:o, s:o*}", "token", token, "logprob",
                              json_logprob(results->top_logprobs[at]), "text",
                              tb_json_token_text(setup, token));
    tb_json_append(top, entry);
  }
  tb_json_set(line, "top_logprobs", top);
}

static tombola_tokens kept_tokens_of(const tombola_results *results, uint32_t index) {
  const uint32_t room = results->kept_stride, count = results->kept_counts[index];
  return (tombola_tokens){results->kept_tokens + (size_t)index * room, count < room ? count : room};
}

void tb_json_add_reports(const tb_setup *setup, uint32_t index, json_t *line) {
  const tombola_results *results = setup->results;
  if (setup->settings.logprobs >= 0) add_logprobs(setup, results, index, line);
  if (setup->settings.entropy)
    tb_json_set(line, "entropy", json_logprob(results->entropies[index]));
  if (!setup->settings.kept_tokens) return;
  tb_json_set(line, "kept_count", json_integer(results->kept_counts[index]));
  tb_json_set(line, "kept_logprob", json_logprob(results->kept_logprobs[index]));
  tb_json_set(line, "kept_tokens", tb_json_tokens(kept_tokens_of(results, index)));
}

/* `is_row` says that the slot is a whole row, which may have finished. */
static void print_json_slot(const tb_setup *setup, tb_row_label place, uint32_t index, bool is_row,
                            json_t *text) {
  json_t *line = tb_json_line(place);
  const int32_t token = setup->results->tokens[index];
  if (token >= 0) tb_json_set(line, "token", json_integer(token));
  if (text) tb_json_set(line, "text", text);
  if (token >= 0) tb_json_add_reports(setup, index, line);
  if (is_row) tb_json_add_finish(setup->results, index, line);
  tb_json_print(setup, line);
}

void tb_report_quoted(const tb_setup *setup, int32_t token) {
  const tb_span bytes = tb_token_bytes(&setup->tokenizer, token);
  if (bytes.data) print_quoted(bytes);
}

static void print_kept_set(const tombola_results *results, uint32_t index) {
  const tombola_tokens listed = kept_tokens_of(results, index);
  printf("  logprob %.4f among %" PRIu32 " kept:", results->kept_logprobs[index],
         results->kept_counts[index]);
  for (size_t i = 0; i < listed.count; i++) printf(" %" PRId32, listed.ids[i]);
  puts(listed.count < results->kept_counts[index] ? " ..." : "");
}

static void print_plain_slot(const tb_setup *setup, tb_row_label place, uint32_t index,
                             bool is_row) {
  const tombola_results *results = setup->results;
  const int32_t token = results->tokens[index];
  const bool has_logprobs = token >= 0 && setup->settings.logprobs >= 0;
  printf("%s %" PRIu32 ": ", place.unit, place.number);
  printf(token < 0 ? "no token" : "token %" PRId32, token);
  tb_report_quoted(setup, token);
  if (has_logprobs)
    printf(", logprob %.4f, rank %" PRIu32, results->logprobs[index], results->ranks[index]);
  if (token >= 0 && setup->settings.entropy) printf(", entropy %.4f", results->entropies[index]);
  if (is_row)
    tb_report_finish(results, index);
  else
    putchar('\n');
  for (uint32_t i = 0; has_logprobs && i < results->top_counts[index]; i++) {
    const size_t at = (size_t)index * results->top_stride + i;
    printf("  %9.4f %7" PRId32, results->top_logprobs[at], results->top_tokens[at]);
    tb_report_quoted(setup, results->top_tokens[at]);
    putchar('\n');
  }
  if (results->kept_counts[index]) print_kept_set(results, index);
}

void tb_report_slot(const tb_setup *setup, tb_row_label place, uint32_t index) {
  if (setup->arguments->json)
    print_json_slot(setup, place, index, false,
                    tb_json_token_text(setup, setup->results->tokens[index]));
  else
    print_plain_slot(setup, place, index, false);
}

void tb_report_draw(tb_setup *setup, tb_row_label place, uint32_t index, json_t *text) {
  if (tb_is_failure(setup->results->statuses[index])) {
    tb_report_failure(setup, place, &setup->results->errors[index]);
  } else if (setup->arguments->json) {
    print_json_slot(setup, place, index, true, json_incref(text));
  } else {
    print_plain_slot(setup, place, index, true);
  }
  json_decref(text);
}
