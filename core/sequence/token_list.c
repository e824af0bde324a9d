#include "core/sequence/token_list.h"

static bool append(tb_token_list *list, const int32_t *ids, size_t count) {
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

bool tb_token_list_add(tb_token_list *list, const int32_t *ids, size_t count) {
  if (!count) return true;
  if (!list->taken) {
    if (list->count + count <= list->id_limit) return append(list, ids, count);
    const size_t words = list->id_limit / 64 + 1;
    list->taken = TB_ARENA_NEW(list->arena, uint64_t, words);
    if (!list->taken) return false;
    memset(list->taken, 0, words * sizeof *list->taken);
  }
  for (size_t i = 0; i < count; i++) {
    const uint32_t token = (uint32_t)ids[i];
    if (token >= list->id_limit || list->taken[token / 64] >> token % 64 & 1) continue;
    list->taken[token / 64] |= (uint64_t)1 << token % 64;
    if (!append(list, ids + i, 1)) return false;
  }
  return true;
}

void tb_token_list_remove(tb_token_list *list, size_t first, tombola_tokens ascending) {
  if (!ascending.count) return;
  size_t kept = first;
  for (size_t i = first; i < list->count; i++) {
    const uint32_t token = (uint32_t)list->ids[i];
    if (!tb_is_among(ascending, list->ids[i]))
      list->ids[kept++] = list->ids[i];
    else if (list->taken && token < list->id_limit)
      list->taken[token / 64] &= ~((uint64_t)1 << token % 64);
  }
  list->count = kept;
}
