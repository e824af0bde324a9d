/* A list of tokens that grows in an arena. */
#ifndef TOMBOLA_CORE_SEQUENCE_TOKEN_LIST_H
#define TOMBOLA_CORE_SEQUENCE_TOKEN_LIST_H

#include <string.h>
#include <wchar.h>

#include "core/base/arena.h"

/* Starts zeroed, but for its arena. */
typedef struct tb_token_list {
  tb_arena *arena;
  int32_t *ids;
  size_t count, capacity;
} tb_token_list;

/* False if memory runs out. */
static inline bool tb_token_list_add(tb_token_list *list, const int32_t *ids, size_t count) {
  if (!count) return true;
  if (list->count + count > list->capacity) {
    list->capacity = 2 * list->capacity + (count > 16 ? count : 16);
    int32_t *larger = TB_ARENA_NEW(list->arena, int32_t, list->capacity);
    if (!larger) return false;
    if (list->count) memcpy(larger, list->ids, list->count * sizeof *ids);
    list->ids = larger;
  }
  memcpy(list->ids + list->count, ids, count * sizeof *ids);
  list->count += count;
  return true;
}

/* The index of the first `token`, or `count`. wmemchr is the C library's vectorised search for a
 * 32-bit value. */
static inline size_t tb_find_token(const int32_t *ids, size_t count, int32_t token) {
  _Static_assert(sizeof(wchar_t) == sizeof *ids, "wchar_t has 32 bits");
  const wchar_t *found = count ? wmemchr((const wchar_t *)ids, (wchar_t)token, count) : NULL;
  return found ? (size_t)((const int32_t *)found - ids) : count;
}

#endif
