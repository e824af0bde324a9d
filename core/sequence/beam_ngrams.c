#include "core/sequence/beam_ngrams.h"

#include "core/base/id_map.h"
#include "core/base/memory.h"
#include "core/base/seeds.h"

/* One block holds the tables, as many again for handing them on, and their three arrays each. */
static size_t bytes_for(uint32_t width, uint32_t capacity) {
  return width * (2 * sizeof(tb_ngram_table) + (size_t)capacity * 3 * sizeof(uint32_t));
}

/* Larger tables start empty and are filled again, which doubling pays for. */
bool tb_beam_ngrams_reserve(tb_beam_ngrams *ngrams, uint32_t width, uint32_t size,
                            tombola_tokens history, uint32_t depth) {
  const uint32_t start = history.count < size ? (uint32_t)history.count : size - 1;
  if (ngrams->tables && start + depth <= ngrams->tables->capacity) return true;
  uint32_t capacity = 16;
  while (capacity < start + depth) capacity *= 2;
  tb_ngram_table *tables = tb_malloc(bytes_for(width, capacity));
  if (!tables) return false;
  tb_beam_ngrams_free(ngrams);
  *ngrams = (tb_beam_ngrams){tables, width};
  uint32_t *next = (uint32_t *)(tables + (size_t)2 * width);
  for (uint32_t i = 0; i < width; i++, next += (size_t)3 * capacity) {
    tables[i] = (tb_ngram_table){.tokens = (int32_t *)next,
                                 .start = start,
                                 .link = TB_ABSENT,
                                 .size = size,
                                 .capacity = capacity,
                                 .latest = next + capacity,
                                 .earlier = next + (size_t)2 * capacity};
    memcpy(tables[i].tokens, history.ids + history.count - start, start * sizeof(int32_t));
    memset(tables[i].latest, 0xff, capacity * sizeof(uint32_t)); /* TB_ABSENT */
  }
  return true;
}

size_t tb_beam_ngrams_bytes(const tb_beam_ngrams *ngrams) {
  return ngrams->tables ? bytes_for(ngrams->width, ngrams->tables->capacity) : 0;
}

void tb_beam_ngrams_free(tb_beam_ngrams *ngrams) { tb_free(ngrams->tables); }

/* A table with no tokens marks one that has been handed on, and a beam that has none yet. */
void tb_beam_ngrams_hand_on(tb_beam_ngrams *ngrams, const tb_beam_candidate *beams,
                            uint32_t count) {
  tb_ngram_table *tables = ngrams->tables, *old = tables + ngrams->width;
  memcpy(old, tables, ngrams->width * sizeof *tables);
  for (uint32_t i = 0; i < count; i++) {
    tables[i] = old[beams[i].beam];
    old[beams[i].beam].tokens = NULL;
  }
  for (uint32_t i = 0; i < ngrams->width; i++) {
    if (i < count && tables[i].tokens) continue;
    while (!old->tokens) old++;
    tables[i] = *old++;
  }
}

static uint32_t *latest_with(const tb_ngram_table *table, const int32_t *lead) {
  uint64_t hash = 0;
  for (uint32_t i = 0; i + 1 < table->size; i++)
    hash = hash * 0x9e3779b97f4a7c15U + (uint32_t)lead[i];
  return &table->latest[tb_mix(hash) & (table->capacity - 1)];
}

/* Of the n-gram that ends at `end`; NULL if there are too few tokens before it. */
static const int32_t *lead_at(const tb_ngram_table *table, uint32_t end) {
  return end + 1 >= table->size ? table->tokens + (end + 1 - table->size) : NULL;
}

/* The token is already in place. */
static void push(tb_ngram_table *table) {
  const uint32_t end = table->start + table->depth++;
  const int32_t *lead = lead_at(table, end);
  if (!lead) return;
  uint32_t *latest = latest_with(table, lead);
  table->earlier[end] = *latest;
  *latest = end;
}

static void pop(tb_ngram_table *table) {
  const uint32_t end = table->start + --table->depth;
  const int32_t *lead = lead_at(table, end);
  if (lead) *latest_with(table, lead) = table->earlier[end];
}

void tb_ngram_table_update(tb_ngram_table *table, const tb_link *trail, uint32_t link,
                           uint32_t depth) {
  uint32_t ancestor = link;
  for (uint32_t at = depth; at > table->depth || ancestor != table->link; at--) {
    if (at == table->depth) {
      pop(table);
      table->link = trail[table->link].before;
    }
    table->tokens[table->start + at - 1] = trail[ancestor].token;
    ancestor = trail[ancestor].before;
  }
  while (table->depth < depth) push(table);
  table->link = link;
}

bool tb_ngram_table_list(const tb_ngram_table *table, const int32_t *lead, tb_token_list *repeats) {
  const size_t lead_bytes = (table->size - 1) * sizeof *lead;
  for (uint32_t end = *latest_with(table, lead); end != TB_ABSENT; end = table->earlier[end]) {
    const int32_t *last = table->tokens + end;
    if (!memcmp(last - (table->size - 1), lead, lead_bytes) && !tb_token_list_add(repeats, last, 1))
      return false;
  }
  return true;
}
