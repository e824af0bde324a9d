#include "core/trie/entries.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/utf8.h"
#include "core/trie/item_ids.h"
#include "core/trie/key_sort.h"

enum { ID_SYMBOL_BITS = 8 };

typedef struct item_name {
  char text[64];
} item_name;

static item_name name_of(const tombola_trie_source *source, size_t item) {
  item_name name;
  if (!source->ids) {
    snprintf(name.text, sizeof name.text, "%zu", item);
    return name;
  }
  const char *id = source->ids[item];
  int shown = (int)strnlen(id, sizeof name.text - 6);
  while (shown && (id[shown] & 0xc0) == 0x80) shown--; /* keeps a UTF-8 character whole */
  snprintf(name.text, sizeof name.text, "\"%.*s%s\"", shown, id, id[shown] ? "..." : "");
  return name;
}

/* ---- Checking ------------------------------------------------------------------------------ */

static tombola_status check_list(const char *noun, tombola_tokens list, tombola_error *error) {
  if (list.count > TOMBOLA_MAX_ITEM_LENGTH || (list.count && !list.ids))
    return TB_INVALID(error, "the %ss are NULL, or more than %d", noun, TOMBOLA_MAX_ITEM_LENGTH);
  for (size_t i = 0; i < list.count; i++)
    if ((uint32_t)list.ids[i] >= TOMBOLA_MAX_VOCAB_SIZE)
      return TB_INVALID(error, "the %s %" PRId32 " is not from 0 to %d", noun, list.ids[i],
                        TOMBOLA_MAX_VOCAB_SIZE - 1);
  return TOMBOLA_OK;
}

tombola_status tb_read_source(const tombola_trie_source *given, tombola_trie_source *source,
                              tombola_error *error) {
  TB_TRY(TB_CHECK_SIZE(given, "source", TOMBOLA_TRIE_SOURCE_INIT, error));
  if (given->has_end_token && given->end_tokens.count)
    return TB_INVALID(error, "give end_token or end_tokens, not both");
  *source = *given;
  if (given->has_end_token) source->end_tokens = (tombola_tokens){&given->end_token, 1};
  TB_TRY(check_list("end token", source->end_tokens, error));
  return check_list("offset", source->offsets, error);
}

static tombola_status check_shape(const tombola_trie_source *source, size_t index,
                                  tombola_error *error) {
  if (source->ids && (!source->ids[index] || !source->ids[index][0]))
    return TB_INVALID(error, "item %zu has no id", index);
  if (source->ids && strnlen(source->ids[index], TOMBOLA_MAX_ITEM_ID + 1) > TOMBOLA_MAX_ITEM_ID)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the id of item %s is over %d bytes",
                   name_of(source, index).text, TOMBOLA_MAX_ITEM_ID);
  /* Replies carry ids as protobuf strings, and a stock client cannot parse one of other bytes. */
  if (source->ids && !tb_is_utf8(source->ids[index]))
    return TB_INVALID(error, "the id of item %zu is not UTF-8; convert it, or spell it in hex",
                      index);
  const uint64_t start = source->starts ? source->starts[index] : 0;
  const uint64_t end = source->starts ? source->starts[index + 1] : source->length;
  if (end <= start) return TB_INVALID(error, "item %s has no tokens", name_of(source, index).text);
  if (source->offsets.count && end - start > source->offsets.count)
    return TB_INVALID(error, "item %s has %" PRIu64 " codes, but there are %zu offsets",
                      name_of(source, index).text, end - start, source->offsets.count);
  if (end - start > TOMBOLA_MAX_ITEM_LENGTH ||
      tb_item_at(source, index).length > TOMBOLA_MAX_ITEM_LENGTH)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "item %s has over %d tokens",
                   name_of(source, index).text, TOMBOLA_MAX_ITEM_LENGTH);
  return TOMBOLA_OK;
}

/* Codes that count from 1, or offsets that are too close, would give a token two meanings. */
static tombola_status check_codes(const tombola_trie_source *source, size_t index,
                                  tombola_error *error) {
  const int32_t *offsets = source->offsets.ids;
  const tb_item item = tb_item_at(source, index);
  for (uint32_t i = 0; i + 1 < source->offsets.count; i++) {
    const int32_t room = offsets[i + 1] - offsets[i];
    if (i < item.given && room > 0 && item.tokens[i] >= room)
      return TB_INVALID(error,
                        "item %s has code %" PRId32 ", but the offsets %" PRId32 " and %" PRId32
                        " leave room only for codes below %" PRId32,
                        name_of(source, index).text, item.tokens[i], offsets[i], offsets[i + 1],
                        room);
  }
  return TOMBOLA_OK;
}

tombola_status tb_survey_items(const tombola_trie_source *source, tb_trie_header *header,
                               tombola_error *error) {
  if (!source->count || !source->tokens) return TB_INVALID(error, "a trie needs at least one item");
  if (source->count > TOMBOLA_MAX_ITEMS)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%zu items are over the limit of %d",
                   source->count, TOMBOLA_MAX_ITEMS);
  uint32_t largest = 0, shortest = UINT32_MAX, longest = 0;
  for (size_t index = 0; index < source->count; index++) {
    TB_TRY(check_shape(source, index, error));
    if (source->offsets.count) TB_TRY(check_codes(source, index, error));
    const tb_item item = tb_item_at(source, index);
    for (uint32_t i = 0; i < item.length; i++) {
      /* An offset must not hide a negative code, which is likely to be padding. */
      const bool is_negative = i < item.given && item.tokens[i] < 0;
      const uint32_t token =
          (uint32_t)(is_negative ? item.tokens[i] : tb_item_token(source, item, i));
      largest = token > largest ? token : largest;
    }
    if (largest >= TOMBOLA_MAX_VOCAB_SIZE)
      return TB_INVALID(error, "item %s has token %" PRId32 ", which is not from 0 to %d",
                        name_of(source, index).text, (int32_t)largest, TOMBOLA_MAX_VOCAB_SIZE - 1);
    shortest = item.length < shortest ? item.length : shortest;
    longest = item.length > longest ? item.length : longest;
  }
  *header = (tb_trie_header){.version = TB_TRIE_VERSION,
                             .id_limit = largest + 1,
                             .min_length = shortest,
                             .max_length = longest,
                             .entries = (uint32_t)source->count,
                             .ids = (uint32_t)source->count};
  memcpy(header->magic, TB_TRIE_MAGIC, sizeof header->magic);
  return TOMBOLA_OK;
}

/* ---- Sorting ------------------------------------------------------------------------------- */

static void report(const tb_sorted *sorted, size_t placed, double from, double to) {
  const tombola_trie_source *source = sorted->source;
  if (source->progress)
    source->progress(source->progress_context,
                     from + (to - from) * (double)placed / (double)source->count);
}

static void report_ids(const void *sorted, size_t placed) {
  report(sorted, placed, 0, TB_IDS_SORTED);
}

static void report_tokens(const void *sorted, size_t placed) {
  report(sorted, placed, TB_IDS_SORTED, TB_ENTRIES_SORTED);
}

/* An id's key is its length, as two symbols, and then its bytes: so numbers sort by value. */
static uint64_t read_id(const void *context, uint32_t item, uint32_t depth, uint32_t count) {
  const char *id = ((const tb_sorted *)context)->source->ids[item];
  const size_t length = strlen(id);
  uint64_t part = 0;
  for (uint32_t at = depth; at < depth + count; at++) {
    part <<= ID_SYMBOL_BITS;
    if (at < 2)
      part |= (at ? length % 128 : length / 128) + 1;
    else if (at - 2 < length)
      part |= (uint8_t)id[at - 2];
  }
  return part;
}

static uint64_t read_tokens(const void *context, uint32_t index, uint32_t depth, uint32_t count) {
  const tb_sorted *sorted = context;
  const tb_item item = tb_item_at(sorted->source, index);
  const uint32_t bits = tb_bits_for(sorted->header.id_limit);
  uint64_t part = 0;
  for (uint32_t at = depth; at < depth + count; at++)
    part = part << bits |
           (at < item.length ? (uint32_t)tb_item_token(sorted->source, item, at) + 1 : 0);
  return part;
}

/* Leaves the items in the order of their ids, which the entries of one sequence then keep. */
static bool number_ids(tb_sorted *sorted) {
  const tombola_trie_source *source = sorted->source;
  const tb_keys keys = {ID_SYMBOL_BITS, read_id, report_ids, sorted};
  if (!tb_sort_by_key(sorted->items, source->count, &keys)) return false;
  sorted->id_numbers = tb_allocate_large(source->count, sizeof *sorted->id_numbers);
  sorted->id_owners = tb_allocate_large(source->count, sizeof *sorted->id_owners);
  if (!sorted->id_numbers || !sorted->id_owners) return false;
  uint32_t count = 0;
  uint64_t bytes = 0;
  bool counting = true;
  for (size_t i = 0; i < source->count; i++) {
    const char *id = source->ids[sorted->items[i]];
    if (!i || strcmp(id, source->ids[sorted->items[i - 1]]) != 0) {
      counting = counting && tb_id_as_number(id) == count;
      bytes += strlen(id);
      sorted->id_owners[count++] = sorted->items[i];
    }
    sorted->id_numbers[sorted->items[i]] = count - 1;
  }
  sorted->header.ids = count;
  sorted->header.id_bytes = counting ? 0 : bytes;
  return true;
}

/* ---- Comparing neighbours ------------------------------------------------------------------ */

/* In a burst, so that the misses in the TLB overlap: one at a time, each would stall the loop. */
void tb_look_ahead(const tb_sorted *sorted, size_t entry, double from, double to) {
  const tombola_trie_source *source = sorted->source;
  if (entry % (1 << 18) == 0) report(sorted, entry, from, to);
  const size_t left = sorted->header.entries - entry,
               count = left < TB_LOOK_AHEAD ? left : TB_LOOK_AHEAD;
  const uint32_t *items = sorted->items + entry;
  for (size_t i = 0; i < count; i++) {
    if (sorted->id_numbers) __builtin_prefetch(&sorted->id_numbers[items[i]]);
    const size_t item = items[i];
    const uint64_t start = source->starts ? source->starts[item] : item * source->length;
    __builtin_prefetch(source->tokens + start);
    __builtin_prefetch(source->tokens +
                       (source->starts ? source->starts[item + 1] : start + source->length) - 1);
  }
}

static uint32_t shared_length(const tombola_trie_source *source, tb_item a, tb_item b) {
  const uint32_t most = a.length < b.length ? a.length : b.length;
  uint32_t depth = 0;
  while (depth < most && tb_item_token(source, a, depth) == tb_item_token(source, b, depth))
    depth++;
  return depth;
}

/* Finds prefixes, which sort just before what they begin, and drops items that are given twice. */
static tombola_status compare_entries(tb_sorted *sorted, tombola_error *error) {
  const tombola_trie_source *source = sorted->source;
  tb_trie_header *header = &sorted->header;
  tb_item before = {0};
  uint32_t kept = 0, previous = 0;
  for (size_t entry = 0; entry < source->count; entry++) {
    if (entry % TB_LOOK_AHEAD == 0)
      tb_look_ahead(sorted, entry, TB_ENTRIES_SORTED, TB_ENTRIES_COMPARED);
    const uint32_t index = sorted->items[entry];
    const tb_item item = tb_item_at(source, index);
    const uint32_t shared = shared_length(source, before, item);
    const bool same = shared == item.length;
    if (entry && !same && shared == before.length)
      return TB_INVALID(error, "item %s is a prefix of item %s: %s", name_of(source, previous).text,
                        name_of(source, index).text,
                        source->end_tokens.count ? "the end token occurs inside that one"
                                                 : "give the items an end token");
    if (same && tb_id_number(sorted, index) == tb_id_number(sorted, previous)) continue;
    sorted->items[kept] = index;
    sorted->shared[kept++] = (uint16_t)shared;
    header->sequences += !same;
    header->tokens += item.length;
    before = item;
    previous = index;
  }
  header->entries = kept;
  return TOMBOLA_OK;
}

tombola_status tb_sort_entries(const tombola_trie_source *source, tb_sorted *sorted,
                               tombola_error *error) {
  *sorted = (tb_sorted){.source = source};
  TB_TRY(tb_survey_items(source, &sorted->header, error));

  sorted->items = tb_allocate_large(source->count, sizeof *sorted->items);
  if (!sorted->items) return TB_NO_MEMORY(error);
  for (uint32_t i = 0; i < source->count; i++) sorted->items[i] = i;
  if (source->ids && !number_ids(sorted)) return TB_NO_MEMORY(error);
  const tb_keys keys = {tb_bits_for(sorted->header.id_limit), read_tokens, report_tokens, sorted};
  if (!tb_sort_by_key(sorted->items, source->count, &keys)) return TB_NO_MEMORY(error);

  sorted->shared = tb_allocate_large(source->count, sizeof *sorted->shared);
  return sorted->shared ? compare_entries(sorted, error) : TB_NO_MEMORY(error);
}

void tb_sorted_free(tb_sorted *sorted) {
  free(sorted->items);
  free(sorted->shared);
  free(sorted->id_numbers);
  free(sorted->id_owners);
}
