/* A test's memory, freed all at once. Each piece is an allocation of its own, of exactly the size
 * asked for, so that AddressSanitizer sees any access past it. */
#ifndef TOMBOLA_TESTS_SUPPORT_PILE_H
#define TOMBOLA_TESTS_SUPPORT_PILE_H

#include <stddef.h>

/* Starts zeroed. */
typedef struct tb_pile {
  struct tb_pile_piece *newest;
} tb_pile;

/* Zeroed, and never NULL. */
__attribute__((returns_nonnull)) void *tb_pile_take(tb_pile *pile, size_t count, size_t item_size);
#define TB_NEW(pile, type, count) ((type *)tb_pile_take(pile, count, sizeof(type)))

void tb_pile_free(tb_pile *pile);

#endif
