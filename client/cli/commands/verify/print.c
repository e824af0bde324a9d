#include "client/cli/commands/verify/print.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/print/report.h"

enum { MOST_LINES = 20, LIST_BYTES = (TOMBOLA_MAX_DRAFTS + 1) * sizeof "4194303," };

static const char *rule_name(const tb_setup *setup) {
  static const char *const names[] = {[TOMBOLA_RULE_MATCH] = "match",
                                      [TOMBOLA_RULE_TOKEN] = "token",
                                      [TOMBOLA_RULE_BLOCK] = "block"};
  return names[setup->settings.rule];
}

/* As "4,2". */
static const char *spell(tombola_tokens tokens, char text[LIST_BYTES]) {
  *text = '\0';
  for (size_t i = 0, end = 0; i < tokens.count; i++)
    end +=
        (size_t)snprintf(text + end, LIST_BYTES - end, "%s%" PRId32, i ? "," : "", tokens.ids[i]);
  return text;
}

static tombola_tokens tokens_of(const tombola_results *results, size_t row) {
  return (tombola_tokens){results->tokens + row * results->token_stride,
                          results->token_counts[row]};
}

/* ---- One round ---- */

static void print_json_round(const tb_verification *self) {
  const tb_setup *setup = self->setup;
  const tombola_results *results = self->setup->results;
  const tombola_tokens tokens = tokens_of(results, 0);
  json_t *line = tb_must(json_pack(
      "{s:o, s:i, s:o, s:o, s:s}", "tokens", tb_json_tokens(tokens), "accepted",
      (int)*results->accepted, "draft_tokens", tb_json_tokens(self->rounds.drafts->tokens), "path",
      tb_json_tokens((tombola_tokens){results->origins, *results->accepted}), "rule",
      rule_name(setup)));
  json_t *texts = tb_must(json_array()), *logprobs = tb_must(json_array());
  for (uint32_t i = 0; i < tokens.count; i++) {
    json_t *text = tb_json_token_text(setup, tokens.ids[i]), *entry = tb_must(json_object());
    tb_json_append(texts, text ? text : json_null());
    tb_json_add_reports(setup, i, entry);
    tb_json_append(logprobs, entry);
  }
  if (setup->arguments->tokenizer) tb_json_set(line, "texts", json_incref(texts));
  if (tb_has_reports(setup)) tb_json_set(line, "logprobs", json_incref(logprobs));
  json_decref(texts);
  json_decref(logprobs);
  tb_json_add_finish(results, 0, line);
  tb_json_print(setup, line);
}

static void print_plain_round(const tb_verification *self) {
  const tombola_results *results = self->setup->results;
  char text[LIST_BYTES];
  printf("%s accepts %" PRIu32 " of the drafts [%s]", rule_name(self->setup), *results->accepted,
         spell(self->rounds.drafts->tokens, text));
  tb_report_finish(results, 0);
  for (uint32_t i = 0; i < *results->token_counts; i++) {
    const int32_t origin = results->origins[i];
    const int32_t last = i ? results->origins[i - 1] : -1;
    const tb_row_label place = origin < 0 ? (tb_row_label){"target row", (uint32_t)(last + 1)}
                                          : (tb_row_label){"draft", (uint32_t)origin};
    tb_report_slot(self->setup, place, i);
  }
}

tb_exit tb_print_round(tb_verification *self) {
  TB_OR_EXIT(tb_verification_run(self, 0, 1));
  (self->setup->arguments->json ? print_json_round : print_plain_round)(self);
  return TB_EXIT_OK;
}

/* ---- Many ---- */

typedef struct token_counts {
  json_t *counts; /* by the spelling of the tokens */
  uint64_t accepted, tokens;
} token_counts;

static tb_exit count_rounds(tb_verification *self, token_counts *found) {
  const uint64_t draws = self->setup->arguments->draws;
  for (uint64_t done = 0; done < draws; done += self->capacity) {
    const uint32_t count =
        draws - done < self->capacity ? (uint32_t)(draws - done) : self->capacity;
    TB_OR_EXIT(tb_verification_run(self, done, count));
    for (uint32_t row = 0; row < count; row++) {
      char key[LIST_BYTES];
      const json_t *before =
          json_object_get(found->counts, spell(tokens_of(self->setup->results, row), key));
      tb_json_set(found->counts, key, json_integer(json_integer_value(before) + 1));
      found->accepted += self->setup->results->accepted[row];
      found->tokens += self->setup->results->token_counts[row];
    }
  }
  return TB_EXIT_OK;
}

typedef struct outcome {
  const char *tokens;
  json_int_t count;
} outcome;

static int most_frequent_first(const void *left, const void *right) {
  const outcome *a = left, *b = right;
  if (a->count != b->count) return a->count > b->count ? -1 : 1;
  return strcmp(a->tokens, b->tokens);
}

static void print_share(const tb_setup *setup, json_int_t count, const char *tokens) {
  printf("%10" JSON_INTEGER_FORMAT " %7.2f%%  %s", count,
         100 * (double)count / (double)setup->arguments->draws, tokens);
}

static void print_outcomes(const tb_setup *setup, json_t *counts) {
  const size_t count = json_object_size(counts);
  outcome *outcomes = tb_must(calloc(count, sizeof *outcomes)), *next = outcomes;
  for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
    *next++ = (outcome){json_object_iter_key(at), json_integer_value(json_object_iter_value(at))};
  qsort(outcomes, count, sizeof *outcomes, most_frequent_first);
  printf("%10s %8s  %s\n", "count", "drawn", "tokens");
  json_int_t rest = (json_int_t)setup->arguments->draws;
  for (size_t i = 0; i < count && i < MOST_LINES; rest -= outcomes[i++].count) {
    print_share(setup, outcomes[i].count, outcomes[i].tokens);
    for (char *at = (char *)outcomes[i].tokens; *at; at += *at == ',')
      tb_report_quoted(setup, (int32_t)strtol(at, &at, 10));
    putchar('\n');
  }
  if (rest) print_share(setup, rest, "others\n");
  free(outcomes);
}

tb_exit tb_print_round_counts(tb_verification *self) {
  const tb_setup *setup = self->setup;
  token_counts found = {.counts = tb_must(json_object())};
  const tb_exit status = count_rounds(self, &found);
  const double draws = (double)setup->arguments->draws;
  const double accepted = (double)found.accepted / draws, tokens = (double)found.tokens / draws;
  if (!status && setup->arguments->json) {
    tb_json_print(setup,
                  tb_must(json_pack("{s:O, s:f, s:f, s:s}", "counts", found.counts, "mean_accepted",
                                    accepted, "mean_tokens", tokens, "rule", rule_name(setup))));
  } else if (!status) {
    printf("%" PRIu64 " rounds: %s accepts %.3f drafts, and gives %.3f tokens, a round\n",
           setup->arguments->draws, rule_name(setup), accepted, tokens);
    print_outcomes(setup, found.counts);
  }
  json_decref(found.counts);
  return status;
}
