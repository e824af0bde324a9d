#include "client/cli/print/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NEW(type, count) ((type *)tb_must(calloc(count, sizeof(type))))

tombola_results tb_report_results_new(const tb_job *job, uint32_t rows) {
  tombola_results results = TOMBOLA_RESULTS_INIT;
  results.tokens = NEW(int32_t, rows);
  results.statuses = NEW(tombola_status, rows);
  results.errors = NEW(tombola_error, rows);
  results.finishes = NEW(tombola_finish, rows);
  results.endings = NEW(tombola_endings, rows);
  if (job->settings.logprobs < 0) return results;
  const uint32_t wanted = (uint32_t)job->settings.logprobs;
  results.top_stride = wanted < job->file.vocab_size ? wanted : job->file.vocab_size;
  results.logprobs = NEW(float, rows);
  results.ranks = NEW(uint32_t, rows);
  results.top_counts = NEW(uint32_t, rows);
  if (wanted == 0) return results;
  results.top_tokens = NEW(int32_t, (size_t)rows *results.top_stride);
  results.top_logprobs = NEW(float, (size_t)rows *results.top_stride);
  return results;
}

void tb_report_results_free(tombola_results *results) {
  void *const arrays[] = {results->tokens,     results->statuses,   results->errors,
                          results->finishes,   results->logprobs,   results->ranks,
                          results->top_counts, results->top_tokens, results->top_logprobs,
                          results->endings};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}

void tb_report_seed(const tb_job *job) {
  if (job->seed_was_picked && !job->arguments->json) {
    tb_note("picked a seed; --seed %" PRIu64 " repeats this run", job->settings.seed);
  }
}

void tb_drop_logprobs(tb_job *job) {
  if (job->settings.logprobs >= 0) tb_note("--logprobs has no effect with --draws");
  job->settings.logprobs = -1;
}

json_t *tb_json_text(tb_text_stream *stream, tb_span bytes, bool is_last) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = tb_must(open_memstream(&text, &size));
  tb_text_feed(stream, bytes, TB_TEXT_VALID, out);
  if (is_last) tb_text_end(stream, TB_TEXT_VALID, out);
  json_t *string = fclose(out) ? NULL : json_stringn(text, size);
  free(text);
  return tb_must(string);
}

json_t *tb_json_token_text(const tb_job *job, int32_t token) {
  const tb_span bytes = tb_token_bytes(&job->tokenizer, token);
  return bytes.data ? tb_json_text(&(tb_text_stream){0}, bytes, true) : NULL;
}

json_t *tb_json_items(tombola_items items) {
  json_t *ids = tb_must(json_array());
  for (size_t i = 0; i < items.count; i++) {
    const tb_span id = {items.ids[i], strlen(items.ids[i])};
    if (json_array_append_new(ids, tb_json_text(&(tb_text_stream){0}, id, true))) tb_must(NULL);
  }
  return ids;
}

void tb_report_items(tombola_items items) {
  if (items.count) fputs(items.count > 1 ? ", items" : ", item", stdout);
  for (size_t i = 0; i < items.count; i++) {
    fputs(" \"", stdout);
    tb_text_write((tb_span){items.ids[i], strlen(items.ids[i])}, TB_TEXT_QUOTED, stdout);
    putchar('"');
  }
}

tombola_items tb_items_reached(const tombola_results *results, uint32_t index) {
  const tombola_endings endings = results->endings[index];
  return endings.count ? endings.items->items : (tombola_items){0};
}

json_t *tb_json_line(tb_place place) {
  return tb_must(json_pack("{sI}", place.unit, (json_int_t)place.number));
}

void tb_json_set(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value)) tb_must(NULL);
}

/* DEL is the one control character that jansson leaves raw in ASCII output. */
static int write_json(const char *text, size_t size, void *unused) {
  (void)unused;
  for (size_t i = 0; i < size; i++) {
    if (text[i] == '\x7f') {
      fputs("\\u007f", stdout);
    } else {
      putchar_unlocked(text[i]);
    }
  }
  return 0;
}

void tb_json_print(const tb_job *job, json_t *line) {
  if (job->seed_was_picked) tb_json_set(line, "seed", json_integer((json_int_t)job->settings.seed));
  /* Nine digits tell any two floats apart. */
  const size_t style = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9);
  if (json_dump_callback(line, write_json, NULL, style)) tb_must(NULL);
  putchar('\n');
  json_decref(line);
}

void tb_report_failure(tb_job *job, tb_place place, const tombola_error *error) {
  job->any_row_failed = true;
  if (!job->arguments->json) {
    tb_note("%s %" PRIu32 ": %s", place.unit, place.number, error->message);
    return;
  }
  json_t *line = tb_json_line(place);
  const tb_span message = {error->message, strlen(error->message)};
  tb_json_set(line, "error", tb_json_text(&(tb_text_stream){0}, message, true));
  tb_json_print(job, line);
}

/* JSON has no infinity or NaN, which a file that is rewritten in use could give. */
static json_t *json_logprob(float logprob) {
  return isfinite(logprob) ? json_real(logprob) : json_null();
}

void tb_json_add_logprobs(const tb_job *job, const tombola_results *results, uint32_t index,
                          json_t *line) {
  tb_json_set(line, "logprob", json_logprob(results->logprobs[index]));
  tb_json_set(line, "rank", json_integer(results->ranks[index]));
  json_t *top = tb_must(json_array());
  for (uint32_t i = 0; i < results->top_counts[index]; i++) {
    const size_t at = (size_t)index * results->top_stride + i;
    const int32_t token = results->top_tokens[at];
    json_t *entry =
        json_pack("{s:i, s:o, s:o*}", "token", token, "logprob",
                  json_logprob(results->top_logprobs[at]), "text", tb_json_token_text(job, token));
    if (json_array_append_new(top, entry)) tb_must(NULL);
  }
  tb_json_set(line, "top_logprobs", top);
}

static void print_json_draw(const tb_job *job, tb_place place, const tombola_results *results,
                            uint32_t index, json_t *text) {
  json_t *line = tb_json_line(place);
  const int32_t token = results->tokens[index];
  if (token >= 0) tb_json_set(line, "token", json_integer(token));
  if (text) tb_json_set(line, "text", text);
  if (token >= 0 && results->logprobs) tb_json_add_logprobs(job, results, index, line);
  if (results->finishes[index]) {
    tb_json_set(line, "finish", json_string(tombola_finish_name(results->finishes[index])));
  }
  const tombola_items items = tb_items_reached(results, index);
  if (items.count) tb_json_set(line, "items", tb_json_items(items));
  tb_json_print(job, line);
}

void tb_report_quoted(const tb_job *job, int32_t token) {
  const tb_span bytes = tb_token_bytes(&job->tokenizer, token);
  if (!bytes.data) return;
  fputs(" \"", stdout);
  tb_text_write(bytes, TB_TEXT_QUOTED, stdout);
  putchar('"');
}

static void print_plain_draw(const tb_job *job, tb_place place, const tombola_results *results,
                             uint32_t index) {
  const int32_t token = results->tokens[index];
  const bool has_logprobs = token >= 0 && results->logprobs;
  printf("%s %" PRIu32 ": ", place.unit, place.number);
  printf(token < 0 ? "no token" : "token %" PRId32, token);
  tb_report_quoted(job, token);
  if (has_logprobs) {
    printf(", logprob %.4f, rank %" PRIu32, results->logprobs[index], results->ranks[index]);
  }
  if (results->finishes[index]) {
    printf(", finished: %s", tombola_finish_name(results->finishes[index]));
  }
  tb_report_items(tb_items_reached(results, index));
  putchar('\n');
  for (uint32_t i = 0; has_logprobs && i < results->top_counts[index]; i++) {
    const size_t at = (size_t)index * results->top_stride + i;
    printf("  %9.4f %7" PRId32, results->top_logprobs[at], results->top_tokens[at]);
    tb_report_quoted(job, results->top_tokens[at]);
    putchar('\n');
  }
}

void tb_report_draw(tb_job *job, tb_place place, const tombola_results *results, uint32_t index,
                    json_t *text) {
  if (results->statuses[index] > TOMBOLA_FINISHED) {
    tb_report_failure(job, place, &results->errors[index]);
  } else if (job->arguments->json) {
    print_json_draw(job, place, results, index, json_incref(text));
  } else {
    print_plain_draw(job, place, results, index);
  }
  json_decref(text);
}
