/* Prints rows' results, for people or as JSON lines. */
#ifndef TOMBOLA_CLIENT_CLI_PRINT_REPORT_H
#define TOMBOLA_CLIENT_CLI_PRINT_REPORT_H

#include "client/cli/print/json.h"
#include "client/cli/setup/setup.h"

/* Tells people the seed, if it was picked for them. JSON lines carry it themselves. */
void tb_report_seed(const tb_setup *setup);

/* Whether the settings ask for logprobs, the entropy or the kept set. */
bool tb_has_reports(const tb_setup *setup);
/* For --draws: turns those off, with a note for each that was asked for. */
void tb_drop_reports(tb_setup *setup);

/* Which row of the file a result belongs to, and what the command calls it: "row" or "step". */
typedef struct tb_row_label {
  const char *unit;
  uint32_t number;
} tb_row_label;

void tb_report_failure(tb_setup *setup, tb_row_label place, const tombola_error *error);

/* Prints row `index` of the setup's results. `text`, which may be NULL and is consumed, is what
 * JSON gives as the token's text. */
void tb_report_draw(tb_setup *setup, tb_row_label place, uint32_t index, json_t *text);
/* Likewise one token of a step's only row, which has several. */
void tb_report_slot(const tb_setup *setup, tb_row_label place, uint32_t index);

/* Prints a space and the token's text in quotes, if the tokenizer has it. */
void tb_report_quoted(const tb_setup *setup, int32_t token);

/* A token's text on its own; NULL if the tokenizer lacks it. */
json_t *tb_json_token_text(const tb_setup *setup, int32_t token);

/* The items at the leaf that entry `index` of the results has reached, if it has. */
tombola_items tb_items_reached(const tombola_results *results, uint32_t index);
/* Prints a comma and the ids in quotes, if there are any. */
void tb_report_items(tombola_items items);
/* These end a line, or add to one, with why a row has finished and the items that it reached. */
void tb_report_finish(const tombola_results *results, uint32_t index);
void tb_json_add_finish(const tombola_results *results, uint32_t index, json_t *line);

/* Starts a row's JSON line. */
json_t *tb_json_line(tb_row_label place);
/* Sets what the settings report of slot `index`. */
void tb_json_add_reports(const tb_setup *setup, uint32_t index, json_t *line);
/* Adds the seed if it was picked, then prints the line and consumes it. */
void tb_json_print(const tb_setup *setup, json_t *line);

#endif
