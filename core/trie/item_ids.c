#include "core/trie/item_ids.h"

enum { MOST_DIGITS = 10 };

typedef struct text {
  const char *bytes;
  size_t length;
} text;

static text text_of(const tombola_trie *trie, uint64_t number) {
  const uint64_t start = tb_packed_get(&trie->id_starts, number);
  const uint64_t end = tb_packed_get(&trie->id_starts, number + 1);
  if (start > end || end > trie->header.id_bytes || end - start > TOMBOLA_MAX_ITEM_ID)
    return (text){"", 0};
  return (text){trie->id_text + start, end - start};
}

static text spell(uint32_t number, char digits[MOST_DIGITS]) {
  size_t first = MOST_DIGITS;
  do digits[--first] = (char)('0' + number % 10);
  while (number /= 10);
  return (text){digits + first, MOST_DIGITS - first};
}

static text id_of(const tombola_trie *trie, uint32_t entry, char digits[MOST_DIGITS]) {
  const uint32_t number = (uint32_t)tb_packed_get(&trie->entry_ids, entry);
  return trie->header.id_bytes ? text_of(trie, number) : spell(number, digits);
}

static char *write_text(text id, char *out) {
  memcpy(out, id.bytes, id.length);
  out[id.length] = '\0';
  return out;
}

const char *tb_entry_id(const tombola_trie *trie, uint32_t entry, tb_arena *arena) {
  char digits[MOST_DIGITS];
  const text id = id_of(trie, entry, digits);
  char *copy = TB_ARENA_NEW(arena, char, id.length + 1);
  return copy ? write_text(id, copy) : NULL;
}

void tb_write_entry_id(const tombola_trie *trie, uint32_t entry,
                       char out[TOMBOLA_MAX_ITEM_ID + 1]) {
  char digits[MOST_DIGITS];
  write_text(id_of(trie, entry, digits), out);
}

uint64_t tb_id_as_number(const char *id) {
  uint64_t number = 0;
  size_t length = 0;
  for (; length < MOST_DIGITS && id[length] >= '0' && id[length] <= '9'; length++)
    number = number * 10 + (uint64_t)(id[length] - '0');
  return !length || id[length] || (length > 1 && id[0] == '0') ? UINT64_MAX : number;
}

static uint64_t search_text(const tombola_trie *trie, const char *id) {
  const size_t length = strnlen(id, TOMBOLA_MAX_ITEM_ID + 1);
  for (uint64_t first = 0, end = trie->header.ids; first < end;) {
    const uint64_t middle = (first + end) / 2;
    const text known = text_of(trie, middle);
    const int order =
        known.length == length ? memcmp(known.bytes, id, length) : (int)known.length - (int)length;
    if (!order) return middle;
    if (order < 0)
      first = middle + 1;
    else
      end = middle;
  }
  return UINT64_MAX;
}

/* Finds where an id's entries start in `id_entries`. Every id has at least one entry, so that is no
 * earlier than the id's number, and later by at most the number of entries less that of ids. If
 * each id has just one entry there is nothing to search. */
static uint32_t first_place(const tombola_trie *trie, uint32_t number) {
  uint32_t first = number, end = number + (trie->header.entries - trie->header.ids);
  while (first < end) {
    const uint32_t middle = (first + end) / 2;
    if (tb_packed_get(&trie->entry_ids, tb_packed_get(&trie->id_entries, middle)) < number)
      first = middle + 1;
    else
      end = middle;
  }
  return first;
}

tb_item_range tb_find_id(const tombola_trie *trie, const char *id) {
  const uint64_t number = trie->header.id_bytes ? search_text(trie, id) : tb_id_as_number(id);
  if (number >= trie->header.ids) return (tb_item_range){0};
  const uint32_t first = first_place(trie, (uint32_t)number);
  const uint32_t end = first_place(trie, (uint32_t)number + 1);
  return (tb_item_range){first, end > first ? end - first : 0};
}
