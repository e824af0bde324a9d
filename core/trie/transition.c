#include "core/trie/transition.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/trie/node.h"

static tombola_status check_count(size_t count, tombola_error *error) {
  if (count <= TOMBOLA_MAX_ROWS) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%zu nodes are over the limit of %d", count,
                 TOMBOLA_MAX_ROWS);
}

tombola_status tb_transition_check(const tombola_transition *transition, tombola_error *error) {
  if (!transition) return TB_INVALID(error, "transition is NULL");
  TB_TRY(TB_CHECK_SIZE(transition, "transition", TOMBOLA_TRANSITION_INIT, error));
  if (transition->count && !transition->nodes) return TB_INVALID(error, "nodes is NULL");
  return check_count(transition->count, error);
}

static tombola_status list_children(const tombola_trie *trie, const uint64_t *nodes, size_t count,
                                    tb_arena *arena, tb_offspring *offspring,
                                    tombola_error *error) {
  TB_TRY(check_count(count, error));
  tombola_tokens *children = TB_ARENA_NEW(arena, tombola_tokens, count);
  if (!children) return TB_NO_MEMORY(error);
  size_t total = 0;
  for (size_t i = 0; i < count; i++) {
    children[i] = (tombola_tokens){0};
    if (nodes[i] == TOMBOLA_NO_NODE) continue;
    if (!tb_node_exists(trie, nodes[i]))
      return TB_INVALID(error, "trie %s has no node %" PRIu64, trie->info.hash, nodes[i]);
    children[i] = tb_node_children(trie, nodes[i], arena);
    if (!children[i].ids) return TB_NO_MEMORY(error);
    total += children[i].count;
  }
  if (total > TOMBOLA_MAX_TRANSITION)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%zu children are over the limit of %d", total,
                   TOMBOLA_MAX_TRANSITION);

  *offspring =
      (tb_offspring){TB_ARENA_NEW(arena, uint32_t, count), TB_ARENA_NEW(arena, int32_t, total),
                     TB_ARENA_NEW(arena, uint64_t, total), total};
  if (!offspring->counts || !offspring->tokens || !offspring->next_nodes)
    return TB_NO_MEMORY(error);
  for (size_t i = 0, first = 0; i < count; first += children[i++].count) {
    offspring->counts[i] = (uint32_t)children[i].count;
    if (!children[i].count) continue;
    memcpy(offspring->tokens + first, children[i].ids, children[i].count * sizeof(int32_t));
    tb_node_all_next(trie, nodes[i], offspring->next_nodes + first);
  }
  return TOMBOLA_OK;
}

tombola_status tb_transition_in_registry(tb_registry *registry, const char *name,
                                         const uint64_t *nodes, size_t count, tb_arena *arena,
                                         tb_offspring *offspring, tombola_error *error) {
  tb_loan loan;
  TB_TRY(tb_registry_borrow(registry, &tb_trie_format, name, &loan, error));
  const tombola_status status = list_children(loan.trie, nodes, count, arena, offspring, error);
  tb_registry_return(&loan);
  return status;
}

static tombola_status check_fit(const tb_offspring *offspring, const tombola_transition *out,
                                tombola_error *error) {
  const bool padded = out->tokens || out->next_nodes || out->valid;
  for (uint32_t i = 0; padded && i < out->count; i++)
    if (offspring->counts[i] > out->width)
      return TB_INVALID(error, "node %" PRIu64 " has %" PRIu32 " children, and width is %" PRIu32,
                        out->nodes[i], offspring->counts[i], out->width);
  const bool masked = out->masks || out->packed_masks || out->union_mask || out->packed_union_mask;
  for (size_t i = 0; masked && i < offspring->total; i++)
    if ((uint32_t)offspring->tokens[i] >= out->vocab_size)
      return TB_INVALID(error, "the trie has token %" PRId32 ", and vocab_size is %" PRIu32,
                        offspring->tokens[i], out->vocab_size);
  return TOMBOLA_OK;
}

static void pad_row(const tombola_transition *out, size_t row, tombola_tokens children,
                    const uint64_t *next_nodes) {
  const size_t first = row * out->width;
  for (size_t i = 0; out->tokens && i < out->width; i++)
    out->tokens[first + i] = i < children.count ? children.ids[i] : -1;
  for (size_t i = 0; out->next_nodes && i < out->width; i++)
    out->next_nodes[first + i] = i < children.count ? next_nodes[i] : TOMBOLA_NO_NODE;
  for (size_t i = 0; out->valid && i < out->width; i++) out->valid[first + i] = i < children.count;
}

static void mask_row(uint8_t *masks, uint64_t *packed_masks, size_t row, size_t vocab_size,
                     tombola_tokens allowed) {
  if (masks) {
    uint8_t *mask = memset(masks + row * vocab_size, 0, vocab_size);
    for (size_t i = 0; i < allowed.count; i++) mask[allowed.ids[i]] = 1;
  }
  if (packed_masks) {
    const size_t words = (vocab_size + 63) / 64;
    uint64_t *mask = memset(packed_masks + row * words, 0, words * sizeof *mask);
    for (size_t i = 0; i < allowed.count; i++)
      mask[allowed.ids[i] / 64] |= UINT64_C(1) << allowed.ids[i] % 64;
  }
}

tombola_status tb_transition_fill(const tb_offspring *offspring,
                                  const tombola_transition *transition, tombola_error *error) {
  TB_TRY(check_fit(offspring, transition, error));
  for (size_t row = 0, first = 0; row < transition->count; first += offspring->counts[row++]) {
    const tombola_tokens children = {offspring->tokens + first, offspring->counts[row]};
    if (transition->child_counts) transition->child_counts[row] = offspring->counts[row];
    pad_row(transition, row, children, offspring->next_nodes + first);
    mask_row(transition->masks, transition->packed_masks, row, transition->vocab_size, children);
  }
  mask_row(transition->union_mask, transition->packed_union_mask, 0, transition->vocab_size,
           (tombola_tokens){offspring->tokens, offspring->total});
  return TOMBOLA_OK;
}

tombola_status tombola_trie_transition(const tombola_trie *trie,
                                       const tombola_transition *transition, tombola_error *error) {
  if (!trie) return TB_INVALID(error, "trie is NULL");
  TB_TRY(tb_transition_check(transition, error));
  tb_arena arena = {0};
  tb_offspring offspring;
  tombola_status status =
      list_children(trie, transition->nodes, transition->count, &arena, &offspring, error);
  if (!status) status = tb_transition_fill(&offspring, transition, error);
  tb_arena_free(&arena);
  return status;
}
