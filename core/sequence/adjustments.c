#include "core/sequence/adjustments.h"

#include "core/sequence/overlay.h"
#include "core/sequence/patterns.h"

/* A *term* is a pair of a token and something that applies to it: a kind, plus a number. */
enum {
  DRAFTS_ENTRY = 0,
  SEQUENCE_BIAS = 1 << 28, /* plus its index in the setting */
  REPEAT = 2 << 28,        /* plus its length */
  NUMBER_BITS = (1 << 28) - 1
};

typedef struct terms {
  tb_pair *items;
  size_t count;
} terms;

/* Of the candidates, adds those whose tokens but the last end the history. */
static bool add_biases(const tb_config *config, tb_pairs candidates, tombola_tokens history,
                       tb_token_list *forbidden, terms *list) {
  for (size_t i = 0; i < candidates.count; i++) {
    const uint32_t index = candidates.items[i].value;
    const tombola_sequence_bias *given = &config->settings.sequence_bias.items[index];
    const int32_t *last = given->tokens.ids + given->tokens.count - 1;
    if (!tb_leads_up_to(history, given->tokens)) continue;
    if (given->bias != -INFINITY)
      list->items[list->count++] = (tb_pair){(uint32_t)*last, SEQUENCE_BIAS + index};
    else if (!tb_token_list_add(forbidden, last, 1))
      return false;
  }
  return true;
}

/* Sorted by token. A token's biases add up in the order given, but for those of the token alone,
 * which come first. */
static bool list_terms(const tb_branch *branch, tb_token_list *forbidden, terms *list) {
  const tb_config *config = &branch->sequence->config;
  const tb_history history = tb_branch_history(branch);
  const tombola_tokens all = {history.tokens, history.length};
  tb_pairs repeats = {0}, phrases = {0};
  if (tb_dry_is_on(&config->dry) &&
      !tb_dry_find(&config->dry, &history, &branch->sequence->dry_repeats, forbidden->id_limit,
                   forbidden->arena, &repeats))
    return false;
  const tb_pairs singles = tb_pairs_with(config->sequence_bias, TB_NO_LEAD);
  if (all.count) phrases = tb_pairs_with(config->sequence_bias, (uint32_t)all.ids[all.count - 1]);
  const size_t drafted = branch->delta ? branch->delta->count : 0;
  const size_t most = drafted + singles.count + phrases.count + repeats.count;
  *list = (terms){TB_ARENA_NEW(forbidden->arena, tb_pair, 2 * most), 0};
  if (!list->items || !add_biases(config, singles, all, forbidden, list) ||
      !add_biases(config, phrases, all, forbidden, list))
    return false;
  for (size_t i = 0; i < drafted; i++)
    list->items[list->count++] = (tb_pair){(uint32_t)branch->delta->tokens[i], DRAFTS_ENTRY};
  for (size_t i = 0; i < repeats.count; i++)
    if (!tb_is_among(config->settings.penalty_exempt, (int32_t)repeats.items[i].key))
      list->items[list->count++] = (tb_pair){repeats.items[i].key, REPEAT + repeats.items[i].value};
  tb_sort_pairs(list->items, list->count);
  return true;
}

/* A delta's entry replaces the overlay's, so it starts as that one. */
static void start_entry(const tb_branch *branch, int32_t token, tb_overlay *delta) {
  tb_entry entry = {.token = token};
  tb_overlay_get(&branch->sequence->token_counts.overlay, &entry);
  if (branch->delta) tb_overlay_get(branch->delta, &entry);
  delta->deductions[delta->count] = 0;
  tb_overlay_push(delta, entry);
}

bool tb_adjust_branch(const tb_branch *branch, tb_token_list *forbidden, const tb_overlay **delta) {
  const tb_config *config = &branch->sequence->config;
  terms list;
  *delta = NULL;
  if (!list_terms(branch, forbidden, &list)) return false;
  if (!list.count) return true;
  tb_overlay *made = tb_overlay_new(list.count, forbidden->arena);
  if (!made) return false;
  made->deductions = TB_ARENA_NEW(forbidden->arena, float, list.count + TB_OVERLAY_PADDING);
  if (!made->deductions) return false;
  for (size_t i = 0; i < list.count; i++) {
    const tb_pair term = list.items[i];
    if (!i || term.key != list.items[i - 1].key) start_entry(branch, (int32_t)term.key, made);
    const uint32_t last = made->count - 1, number = term.value & NUMBER_BITS;
    if (term.value & REPEAT) made->deductions[last] = tb_dry_penalty(&config->dry, number);
    if (!(term.value & SEQUENCE_BIAS)) continue;
    const float sum = made->biases[last] + config->settings.sequence_bias.items[number].bias;
    made->biases[last] = isinf(sum) ? copysignf(FLT_MAX, sum) : sum;
  }
  *delta = made;
  return true;
}
