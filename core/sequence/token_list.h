/* A list of tokens that grows in an arena. */
#ifndef TOMBOLA_CORE_SEQUENCE_TOKEN_LIST_H
#define TOMBOLA_CORE_SEQUENCE_TOKEN_LIST_H

#include <string.h>
#include <wchar.h>

#include "core/base/arena.h"
#include "core/base/sort.h"
#include "tombola/types.h"

/* Starts zeroed, but for its first two fields. A token may be in it more than once, but however
 * many are added, it holds no more than twice `id_limit`. */
typedef struct tb_token_list {
  tb_arena *arena;
  uint32_t id_limit; /* tokens from this id on may be left out */
  int32_t *ids;
  size_t count, capacity;
  uint64_t *taken; /* NULL until more tokens than ids are added; then a bit for each taken since */
} tb_token_list;

/* False if memory runs out. */
bool tb_token_list_add(tb_token_list *list, const int32_t *ids, size_t count);

/* Of the entries from `first` on, removes those that are among some ascending tokens. */
void tb_token_list_remove(tb_token_list *list, size_t first, tombola_tokens ascending);

static inline bool tb_is_among(tombola_tokens ascending, int32_t token) {
  const size_t place = tb_lower_bound(ascending.ids, ascending.count, token);
  return place < ascending.count && ascending.ids[place] == token;
}

static inline bool tb_same_tokens(tombola_tokens a, tombola_tokens b) {
  return a.count == b.count &&
         (!a.count || a.ids == b.ids || !memcmp(a.ids, b.ids, a.count * sizeof *a.ids));
}

/* The index of the first `token`, or `count`. wmemchr is the C library's vectorised search for a
 * 32-bit value. */
static inline size_t tb_find_token(const int32_t *ids, size_t count, int32_t token) {
  _Static_assert(sizeof(wchar_t) == sizeof *ids, "wchar_t has 32 bits");
  const wchar_t *found = count ? wmemchr((const wchar_t *)ids, (wchar_t)token, count) : NULL;
  return found ? (size_t)((const int32_t *)found - ids) : count;
}

#endif
