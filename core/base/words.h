/* Numbers and names in the programs' flags. */
#ifndef TOMBOLA_CORE_BASE_WORDS_H
#define TOMBOLA_CORE_BASE_WORDS_H

#include <stdbool.h>
#include <stdint.h>

/* Reads plain digits. Returns what follows them, or NULL if there are none or they pass 64 bits. */
const char *tb_read_digits(const char *text, uint64_t *number);

/* Whether all of the text is a whole number within the bounds. */
bool tb_read_count(const char *text, uint64_t lowest, uint64_t highest, uint64_t *count);

/* Whether all of the text is a number from 0 to `highest`. */
bool tb_read_seconds(const char *text, double highest, double *seconds);

/* Whether the text is one of `names`, which are as "a|b|c"; *choice counts from 0. */
bool tb_read_choice(const char *text, const char *names, unsigned *choice);

#endif
