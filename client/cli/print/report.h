/* Prints rows' results, for people or as JSON lines. */
#ifndef TOMBOLA_CLIENT_CLI_PRINT_REPORT_H
#define TOMBOLA_CLIENT_CLI_PRINT_REPORT_H

#include <jansson.h>

#include "client/cli/job/job.h"

/* Room for all that `rows` rows of the job can return. */
tombola_results tb_report_results_new(const tb_job *job, uint32_t rows);
void tb_report_results_free(tombola_results *results);

/* Tells people the seed, if it was picked for them. JSON lines carry it themselves. */
void tb_report_seed(const tb_job *job);

/* For --draws: turns logprobs off, with a note if they were asked for. */
void tb_drop_logprobs(tb_job *job);

/* Which row of the file a result belongs to, and what the command calls it: "row" or "step". */
typedef struct tb_place {
  const char *unit;
  uint32_t number;
} tb_place;

void tb_report_failure(tb_job *job, tb_place place, const tombola_error *error);

/* Prints entry `index` of the results. `text`, which may be NULL and is consumed, is what JSON
 * gives as the token's text. */
void tb_report_draw(tb_job *job, tb_place place, const tombola_results *results, uint32_t index,
                    json_t *text);

/* Prints a space and the token's text in quotes, if the tokenizer has it. */
void tb_report_quoted(const tb_job *job, int32_t token);

/* As a JSON string, the characters that `bytes` completes; when `is_last`, all that is left too. */
json_t *tb_json_text(tb_text_stream *stream, tb_span bytes, bool is_last);
/* A token's text on its own; NULL if the tokenizer lacks it. */
json_t *tb_json_token_text(const tb_job *job, int32_t token);

/* The items at the leaf that entry `index` of the results has reached, if it has. */
tombola_items tb_items_reached(const tombola_results *results, uint32_t index);
/* Prints a comma and the ids in quotes, if there are any. */
void tb_report_items(tombola_items items);
json_t *tb_json_items(tombola_items items);

/* Starts a row's JSON line. */
json_t *tb_json_line(tb_place place);
/* Sets a field, and consumes `value`. */
void tb_json_set(json_t *object, const char *key, json_t *value);
/* Sets the logprob, rank and top entries of slot `index`. */
void tb_json_add_logprobs(const tb_job *job, const tombola_results *results, uint32_t index,
                          json_t *line);
/* Adds the seed if it was picked, then prints the line and consumes it. */
void tb_json_print(const tb_job *job, json_t *line);

#endif
