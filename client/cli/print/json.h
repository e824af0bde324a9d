/* JSON values and lines. These end the program if memory runs out. */
#ifndef TOMBOLA_CLIENT_CLI_PRINT_JSON_H
#define TOMBOLA_CLIENT_CLI_PRINT_JSON_H

#include <jansson.h>

#include "client/cli/text/utf8.h"
#include "tombola/types.h"

/* Each consumes `value`. */
void tb_json_set(json_t *object, const char *key, json_t *value);
void tb_json_append(json_t *array, json_t *value);

/* The characters that `bytes` completes; when `is_last`, all that is left too. */
json_t *tb_json_text(tb_text_stream *stream, tb_span bytes, bool is_last);
/* Of any bytes. */
json_t *tb_json_string(const char *text);

json_t *tb_json_tokens(tombola_tokens tokens);
json_t *tb_json_items(tombola_items items);

/* Prints a line, and consumes it. */
void tb_json_write(json_t *line);

#endif
