/* Tokens as text: "17", "4 8 15", "[4, 8, 15]", "<a_4><b_8>", or names with spaces between. */
#ifndef TOMBOLA_CLIENT_CLI_CATALOG_WORDS_H
#define TOMBOLA_CLIENT_CLI_CATALOG_WORDS_H

#include "client/cli/catalog/reader.h"

tb_span tb_trimmed(tb_span text);

/* Reads "17", "-1", "17.0" or "1.7e1". "1.000" is refused, since it could be a thousand. */
bool tb_whole_number(tb_span text, int64_t *number);

/* A tag is a name in angle brackets; any other name is a plain word. */
typedef struct tb_word_counts {
  size_t all, numbers, tags, known; /* known: plain words that the vocabulary has */
} tb_word_counts;

tb_word_counts tb_count_words(const tb_reader *reader, tb_span text);

/* With `all_names`, only spaces separate, and digits are a name like any other. */
tombola_status tb_add_words(tb_reader *reader, tb_span text, bool all_names, tombola_error *error);

#endif
