#include "core/sequence/beam_selection.h"

#include "core/sequence/beam_keys.h"

/* transformers sees a width of continuations for each stop token, and one more. */
enum { MOST_WIDTHS = 64, WHOLE_ROW = TOMBOLA_MAX_VOCAB_SIZE };

typedef enum finishing { NONE_FINISH, SOME_MAY_FINISH, ALL_FINISH } finishing;

static finishing finishing_at(const tb_sequence *sequence, uint32_t length) {
  const tombola_settings *settings = &sequence->config.settings;
  const tombola_trie_info *trie = sequence->catalog ? tb_catalog_info(sequence->catalog) : NULL;
  if ((int32_t)length == settings->max_tokens || (trie && length == trie->max_length))
    return ALL_FINISH;
  const bool may_stop = settings->stop_tokens.count || settings->stop_sequences.count;
  return may_stop || (trie && length >= trie->min_length) ? SOME_MAY_FINISH : NONE_FINISH;
}

/* Where only some finish, there must be enough of the others left to stay live. */
static bool plan_sizes(const tb_sequence *sequence, tb_arena *arena, tb_beam_selection *selection) {
  const tombola_settings *settings = &sequence->config.settings;
  const tb_beam_state *now = &sequence->search->now;
  const tb_step_widths widths = tb_search_widths(sequence);
  const finishing finish = finishing_at(sequence, tb_search_length(sequence) + 1);
  const size_t stops = settings->stop_tokens.count ? settings->stop_tokens.count : 1;
  uint32_t multiple = stops < MOST_WIDTHS ? (uint32_t)stops + 1 : MOST_WIDTHS;
  if (finish != SOME_MAY_FINISH || settings->beam_sampling) multiple = 1;
  const uint32_t size = multiple * (finish == NONE_FINISH ? widths.live : widths.places);
  *selection =
      (tb_beam_selection){{.bounds = now->scores,
                           .candidates = TB_ARENA_NEW(arena, tb_beam_candidate, (size_t)4 * size),
                           .size = size,
                           .settle_at = size,
                           .bar = now->lowest_key},
                          size};
  if (!selection->top_k.candidates) return false;
  if (*now->groups == TB_ABSENT) return true;
  const uint32_t groups = (uint32_t)settings->beam_width;
  const uint32_t cap = multiple * (uint32_t)settings->beam_prefix_cap;
  selection->top_k.groups =
      (tb_beam_groups){now->groups, TB_ARENA_NEW(arena, uint32_t, groups), groups, cap};
  if (cap < size) selection->row_count = cap;
  return selection->top_k.groups.taken;
}

/* The last `count` tokens of a beam, sorted. */
static bool list_seen(const tb_search *search, uint32_t beam, uint32_t count, tb_arena *arena,
                      tb_pairs *seen) {
  tb_pair *pairs = TB_ARENA_NEW(arena, tb_pair, (size_t)2 * count);
  if (!pairs) return false;
  uint32_t link = tb_search_link(search, beam);
  for (uint32_t i = 0; i < count; i++, link = search->trail[link].before)
    pairs[i] = (tb_pair){(uint32_t)search->trail[link].token, 0};
  tb_sort_pairs(pairs, count);
  *seen = (tb_pairs){pairs, count};
  return true;
}

/* Gives a beam the boosts of its children, and adds the largest to its bound. */
static bool plan_boosts(const tb_catalog *catalog, tb_node node, tb_arena *arena,
                        tb_adjusted_beam *beam, double *bound) {
  if (!tb_catalog_boosts(catalog, node, arena, &beam->children, &beam->boosts)) return false;
  float largest = -FLT_MAX;
  for (size_t i = 0; i < beam->children.count; i++)
    largest = beam->boosts[i] > largest ? beam->boosts[i] : largest;
  *bound += largest;
  return true;
}

static bool plan_adjusted(const tb_sequence *sequence, double *bounds, tb_arena *arena,
                          tb_beam_selection *selection) {
  const tb_search *search = sequence->search;
  const float penalty = (float)sequence->config.settings.repetition_penalty;
  /* A window of -1 becomes one that no history fills. */
  const uint32_t window = penalty != 1 ? (uint32_t)sequence->config.settings.penalty_window : 0;
  const uint32_t length = sequence->history.length + search->depth;
  const uint32_t own_seen = search->depth < window ? search->depth : window;
  const bool has_boosts = tb_catalog_has_boosts(sequence->catalog);
  tb_adjusted_beam *beams = TB_ARENA_NEW(arena, tb_adjusted_beam, search->now.beam_count);
  const tb_adjusted_beams all = {beams, penalty, search->last_places,
                                 length > window ? length - window : 0};
  selection->top_k.add_with_keys = tb_add_adjusted_tokens;
  selection->top_k.context = tb_arena_copy(arena, &all, 1, sizeof all);
  if (!beams || !selection->top_k.context) return false;
  for (uint32_t i = 0; i < search->now.beam_count; i++) {
    beams[i] = (tb_adjusted_beam){.score = search->now.scores[i]};
    if (own_seen && !list_seen(search, i, own_seen, arena, &beams[i].seen)) return false;
    bounds[i] = penalty < 1 ? INFINITY : beams[i].score;
    if (has_boosts &&
        !plan_boosts(sequence->catalog, search->now.nodes[i], arena, &beams[i], &bounds[i]))
      return false;
  }
  /* A penalty above 1 can only drop the tokens that it has seen out of a row's first. A
   * lower one, or a boost, can raise any token. */
  const size_t seen = search->last_places.count + own_seen;
  const uint32_t penalised = (uint32_t)(seen < window ? seen : window);
  selection->row_count += penalty < 1 || has_boosts ? WHOLE_ROW : penalised;
  return true;
}

static bool plan_sampled(const tb_beam_state *now, tb_noise_key noise, double *bounds,
                         tb_arena *arena, tb_beam_selection *selection) {
  const tb_sampled_beams all = {now->scores, now->keys, noise};
  for (uint32_t i = 0; i < now->beam_count; i++) bounds[i] = INFINITY;
  selection->row_count = WHOLE_ROW;
  selection->top_k.add_with_keys = tb_add_sampled_tokens;
  selection->top_k.context = tb_arena_copy(arena, &all, 1, sizeof all);
  return selection->top_k.context;
}

bool tb_plan_beam_selection(const tb_sequence *sequence, tb_noise_key noise, tb_arena *arena,
                            tb_beam_selection *selection) {
  const tombola_settings *settings = &sequence->config.settings;
  const tb_beam_state *now = &sequence->search->now;
  if (!plan_sizes(sequence, arena, selection)) return false;
  if (!settings->beam_sampling && settings->repetition_penalty == 1 &&
      !tb_catalog_has_boosts(sequence->catalog))
    return true;
  double *bounds = TB_ARENA_NEW(arena, double, now->beam_count);
  selection->top_k.bounds = bounds;
  if (!bounds) return false;
  return settings->beam_sampling ? plan_sampled(now, noise, bounds, arena, selection)
                                 : plan_adjusted(sequence, bounds, arena, selection);
}
