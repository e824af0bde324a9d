/* A changed catalog: the old trie's items, less some and with more, listed and built again. The
 * result is therefore the very trie that the whole new catalog would give. */
#include <stdio.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/trie/entries.h"
#include "core/trie/item_ids.h"

typedef struct item_list {
  size_t count, token_capacity;
  int32_t *tokens;
  uint64_t *starts;
  const char **ids;
  bool *is_removed; /* for each of the old trie's entries */
  tb_arena id_text;
} item_list;

static tombola_status mark_removed(const tombola_trie *old, tombola_items removed, item_list *list,
                                   tombola_error *error) {
  for (size_t i = 0; i < removed.count; i++) {
    if (!removed.ids || !removed.ids[i]) return TB_INVALID(error, "removed id %zu is NULL", i);
    const tb_item_range places = tb_find_id(old, removed.ids[i]);
    if (!places.count)
      return TB_INVALID(error, "the trie has no item \"%.100s\" to remove", removed.ids[i]);
    for (uint32_t j = 0; j < places.count; j++) {
      const uint64_t entry = tb_packed_get(&old->id_entries, places.first + j);
      if (entry < old->header.entries) list->is_removed[entry] = true;
    }
  }
  return TOMBOLA_OK;
}

/* False if memory runs out, which a NULL id also stands for. */
static bool add_item(item_list *list, const char *id, const int32_t *tokens, uint32_t length) {
  const uint64_t start = list->starts[list->count];
  if (!id || !TB_RESERVE(list->tokens, list->token_capacity, start + length + 1) || !list->tokens)
    return false;
  memcpy(list->tokens + start, tokens, length * sizeof *tokens);
  list->ids[list->count] = id;
  list->starts[++list->count] = start + length;
  return true;
}

static bool list_kept(const tombola_trie *old, item_list *list) {
  int32_t tokens[TOMBOLA_MAX_ITEM_LENGTH];
  for (uint32_t entry = 0; entry < old->header.entries; entry++)
    if (!list->is_removed[entry] && !add_item(list, tb_entry_id(old, entry, &list->id_text), tokens,
                                              tb_write_entry_tokens(old, entry, tokens)))
      return false;
  return true;
}

static const char *spell_number(size_t number, tb_arena *arena) {
  char digits[24];
  return tb_arena_copy(arena, digits, (size_t)snprintf(digits, sizeof digits, "%zu", number) + 1,
                       1);
}

/* Items without ids are numbered from `first_number`. */
static bool list_added(const tombola_trie_source *added, size_t first_number, item_list *list) {
  int32_t tokens[TOMBOLA_MAX_ITEM_LENGTH];
  for (size_t i = 0; i < added->count; i++) {
    const tb_item item = tb_item_at(added, i);
    for (uint32_t depth = 0; depth < item.length; depth++)
      tokens[depth] = tb_item_token(added, item, depth);
    const char *id = added->ids ? added->ids[i] : spell_number(first_number + i, &list->id_text);
    if (!add_item(list, id, tokens, item.length)) return false;
  }
  return true;
}

/* A trie does not record its offsets or end tokens, but this many items are enough to show them. */
enum { ENOUGH_OLD_ITEMS = 64 };

/* Refuses added items that plainly lack either. The list's first `kept` items are old. An item
 * as long as every old one has missed no end token: the last level may count collisions, and so far
 * have had only one code. */
static tombola_status check_offsets_and_ending(const item_list *list, size_t kept,
                                               tombola_error *error) {
  const int32_t ending = list->tokens[list->starts[1] - 1];
  int32_t highest_first = 0, lowest_second = INT32_MAX;
  bool all_end_alike = true, have_one_length = true;
  bool has_levels = false; /* a first token that all share is no level of codes */
  for (size_t i = 0; i < list->count; i++) {
    const int32_t *item = list->tokens + list->starts[i];
    const uint64_t length = list->starts[i + 1] - list->starts[i];
    const int32_t second = length > 1 ? item[1] : INT32_MAX;
    const bool has_first_length = length == list->starts[1];
    if (i < kept) {
      have_one_length &= has_first_length;
      all_end_alike &= item[length - 1] == ending;
      has_levels |= item[0] != *list->tokens && length > 1 && second != ending;
      if (item[0] > highest_first) highest_first = item[0];
      if (second < lowest_second) lowest_second = second;
    } else if (all_end_alike && item[length - 1] != ending &&
               !(have_one_length && has_first_length)) {
      return TB_INVALID(error, "the trie's items end with %d, but \"%.100s\" lacks an end token",
                        (int)ending, list->ids[i]);
    } else if (has_levels && lowest_second > highest_first && second <= highest_first) {
      return TB_INVALID(error, "the trie's levels have offsets, but \"%.100s\" seems to lack them",
                        list->ids[i]);
    }
  }
  return TOMBOLA_OK;
}

static tombola_status update(const tombola_trie *old, const tombola_trie_source *given,
                             tombola_items removed, item_list *list, tombola_trie **trie,
                             tombola_error *error) {
  tombola_trie_source added;
  TB_TRY(tb_read_source(given, &added, error));
  if (added.count) TB_TRY(tb_survey_items(&added, &(tb_trie_header){0}, error));
  if (added.count && !added.ids && old->header.id_bytes)
    return TB_INVALID(error,
                      "the added items need ids, since the trie's are not 0, 1, 2 and so on");
  const size_t most = old->header.entries + added.count;
  list->starts = tb_allocate_large(most + 1, sizeof *list->starts);
  list->ids = (const char **)tb_allocate_large(most, sizeof *list->ids);
  list->is_removed = tb_allocate_large(old->header.entries, sizeof *list->is_removed);
  if (!list->starts || !list->ids || !list->is_removed) return TB_NO_MEMORY(error);
  TB_TRY(mark_removed(old, removed, list, error));
  if (!list_kept(old, list) || !list_added(&added, old->header.ids, list))
    return TB_NO_MEMORY(error);
  const size_t kept = list->count - added.count;
  if (added.count && kept >= ENOUGH_OLD_ITEMS) TB_TRY(check_offsets_and_ending(list, kept, error));
  const tombola_trie_source whole = {.size = sizeof whole,
                                     .count = list->count,
                                     .tokens = list->tokens,
                                     .starts = list->starts,
                                     .ids = list->ids,
                                     .progress = added.progress,
                                     .progress_context = added.progress_context};
  return tombola_trie_build(&whole, trie, error);
}

tombola_status tombola_trie_update(const tombola_trie *old, const tombola_trie_source *added,
                                   tombola_items removed, tombola_trie **trie,
                                   tombola_error *error) {
  if (trie) *trie = NULL;
  if (!old || !trie) return TB_INVALID(error, "old or trie is NULL");
  const tombola_trie_source nothing = TOMBOLA_TRIE_SOURCE_INIT;
  item_list list = {0};
  const tombola_status status = update(old, added ? added : &nothing, removed, &list, trie, error);
  tb_free(list.tokens);
  free(list.starts);
  free((void *)list.ids);
  free(list.is_removed);
  tb_arena_free(&list.id_text);
  return status;
}
