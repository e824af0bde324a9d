#include "core/sequence/search.h"

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/sequence/beam_keys.h"

static uint32_t width_of(const tb_sequence *sequence) {
  return (uint32_t)sequence->config.settings.beam_width;
}

tb_step_widths tb_search_widths(const tb_sequence *sequence) {
  const tombola_tokens widths = sequence->config.settings.beam_widths;
  const uint32_t depth = sequence->search->depth;
  const uint32_t results =
      widths.count ? (uint32_t)widths.ids[widths.count - 1] : width_of(sequence);
  const uint32_t live = depth < widths.count ? (uint32_t)widths.ids[depth] : results;
  return (tb_step_widths){live, results, live > results ? live : results};
}

/* ---- Memory -------------------------------------------------------------------------------- */

enum {
  BYTES_PER_BEAM = sizeof(tb_hypothesis) + 2 * sizeof(double) + sizeof(tb_node) + sizeof(uint32_t)
};

static tb_beam_state beam_state_in(void *memory, uint32_t width) {
  tb_beam_state state = {.hypotheses = memory, .lowest_key = -INFINITY};
  state.scores = (double *)(state.hypotheses + width);
  state.keys = state.scores + width;
  state.nodes = (tb_node *)(state.keys + width);
  state.groups = (uint32_t *)(state.nodes + width);
  return state;
}

/* The group of the live beam at `index`, which has `length` tokens and a parent in `inherited`. */
static uint32_t group_of(const tombola_settings *settings, uint32_t length, uint32_t inherited,
                         uint32_t index) {
  const bool has_prefix = length >= (uint32_t)settings->beam_prefix_length;
  return inherited == TB_ABSENT && settings->beam_prefix_cap && has_prefix ? index : inherited;
}

static bool find_last_places(const tb_history *history, tb_pairs *last_places) {
  tb_pair *pairs = tb_malloc((2 * (size_t)history->length + 1) * sizeof *pairs);
  if (!pairs) return false;
  for (uint32_t place = 0; place < history->length; place++)
    pairs[place] = (tb_pair){(uint32_t)history->tokens[place], place};
  tb_sort_pairs(pairs, history->length);
  size_t count = 0;
  for (size_t i = 0; i < history->length; i++)
    if (i + 1 == history->length || pairs[i].key != pairs[i + 1].key) pairs[count++] = pairs[i];
  tb_pair *fitted = tb_realloc(pairs, (count + 1) * sizeof *pairs);
  if (!fitted) tb_free(pairs);
  *last_places = (tb_pairs){fitted, count};
  return fitted;
}

tb_search *tb_search_create(const tb_sequence *sequence) {
  const tombola_settings *settings = &sequence->config.settings;
  tb_search *search = tb_malloc(sizeof *search + (size_t)width_of(sequence) * BYTES_PER_BEAM);
  if (!search) return NULL;
  *search = (tb_search){.now = beam_state_in(search + 1, width_of(sequence))};
  search->now.beam_count = 1;
  search->now.scores[0] = search->now.keys[0] = 0;
  search->now.nodes[0] = sequence->node;
  search->now.groups[0] = group_of(settings, tb_sequence_position(sequence), TB_ABSENT, 0);
  if (settings->repetition_penalty == 1 ||
      find_last_places(&sequence->history, &search->last_places))
    return search;
  tb_search_free(search);
  return NULL;
}

void tb_search_free(tb_search *search) {
  if (!search) return;
  tb_beam_ngrams_free(&search->ngrams);
  tb_free((void *)search->last_places.items);
  tb_free(search->trail);
  tb_free(search);
}

size_t tb_search_bytes(const tb_sequence *sequence) {
  const tb_search *search = sequence->search;
  return sizeof *search + (size_t)width_of(sequence) * BYTES_PER_BEAM +
         search->trail_capacity * sizeof(tb_link) +
         (sequence->ngrams.count + search->last_places.count) * sizeof(tb_pair) +
         tb_beam_ngrams_bytes(&search->ngrams);
}

/* Each beam reads the whole history for its n-grams, until they have spent what an index costs. */
static bool index_ngrams(tb_sequence *sequence) {
  const tb_search *search = sequence->search;
  const tombola_tokens history = {sequence->history.tokens, sequence->history.length};
  return sequence->ngrams.count || search->trail_length < TB_NGRAM_INDEX_COST ||
         tb_ngram_index_build(&sequence->ngrams, history,
                              (uint32_t)sequence->config.settings.no_repeat_ngram);
}

static bool update_beam_ngrams(const tb_sequence *sequence) {
  tb_search *search = sequence->search;
  const uint32_t size = (uint32_t)sequence->config.settings.no_repeat_ngram;
  if (!size) return true;
  const tombola_tokens history = {sequence->history.tokens, sequence->history.length};
  if (!tb_beam_ngrams_reserve(&search->ngrams, width_of(sequence), size, history, search->depth))
    return false;
  for (uint32_t beam = 0; beam < search->now.beam_count; beam++)
    tb_ngram_table_update(&search->ngrams.tables[beam], search->trail, tb_search_link(search, beam),
                          search->depth);
  return true;
}

tombola_status tb_search_reserve(tb_sequence *sequence, tombola_error *error) {
  tb_search *search = sequence->search;
  TB_TRY(tb_sequence_reserve(sequence, search->depth + 1, error));
  if (!index_ngrams(sequence) || !update_beam_ngrams(sequence)) return TB_NO_MEMORY(error);
  const uint32_t length = search->trail_length + width_of(sequence);
  if (length <= search->trail_capacity) return TOMBOLA_OK;
  if (length > TOMBOLA_MAX_HISTORY)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the search's beams would have had more than %d tokens in all",
                   TOMBOLA_MAX_HISTORY);
  uint32_t capacity = 8 * width_of(sequence);
  while (capacity < length) capacity *= 2;
  if (capacity > TOMBOLA_MAX_HISTORY) capacity = TOMBOLA_MAX_HISTORY;
  tb_link *trail = tb_realloc(search->trail, capacity * sizeof *trail);
  if (!trail) return TB_NO_MEMORY(error);
  search->trail = trail;
  search->trail_capacity = capacity;
  return TOMBOLA_OK;
}

/* ---- Reading beams ------------------------------------------------------------------------- */

/* Puts the last `count` of the `depth` tokens that end at a link where a branch has them. */
static void retrace(const tb_sequence *sequence, tb_link link, uint32_t depth, size_t count) {
  int32_t *tokens = sequence->history.tokens + sequence->history.length;
  for (;; link = sequence->search->trail[link.before]) {
    tokens[--depth] = link.token;
    if (!depth || !--count) return;
  }
}

tb_branch tb_search_beam(const tb_sequence *sequence, uint32_t beam) {
  const tb_search *search = sequence->search;
  const size_t size = (size_t)sequence->config.settings.no_repeat_ngram;
  const size_t count = size > sequence->config.look_back ? size - 1 : sequence->config.look_back;
  if (search->depth && count)
    retrace(sequence, search->trail[tb_search_link(search, beam)], search->depth, count);
  return (tb_branch){sequence,
                     search->depth,
                     search->now.nodes[beam],
                     TOMBOLA_FINISH_RUNNING,
                     NULL,
                     size ? &search->ngrams.tables[beam] : NULL,
                     {0}};
}

/* ---- Deciding a step ----------------------------------------------------------------------- */

static double length_to_the(double length, double power) {
  return power == 1 ? length : tb_exp(power * tb_log(length));
}

/* Counts beams by group, against beam_prefix_cap. */
typedef struct group_counts {
  uint32_t *taken;
  uint32_t cap;
} group_counts;

static bool start_counting(const tb_sequence *sequence, tb_arena *arena, group_counts *counts) {
  const uint32_t cap = (uint32_t)sequence->config.settings.beam_prefix_cap;
  const size_t groups = cap ? width_of(sequence) : 0;
  *counts = (group_counts){TB_ARENA_NEW(arena, uint32_t, groups), cap};
  return counts->taken && memset(counts->taken, 0, groups * sizeof *counts->taken);
}

static bool admits(const group_counts *counts, uint32_t group) {
  return group == TB_ABSENT || counts->taken[group]++ < counts->cap;
}

/* In a sample, finished sequences keep competing with live beams: only the best `width` keys of
 * both stay. The cut never falls again, so that a beam that dies is not replaced by a sequence
 * which is behind others that were let go. */
static double lowest_sampled_key(const tb_beam_state *now, const tb_beam_top_k *top_k,
                                 uint32_t width) {
  if (now->hypothesis_count + top_k->count < width) return now->lowest_key;
  double key = 0;
  for (uint32_t old = 0, fresh = 0; old + fresh < width;) {
    const bool takes_old = fresh == top_k->count ||
                           (old < now->hypothesis_count &&
                            now->hypotheses[old].ranked_score >= top_k->candidates[fresh].key);
    key = takes_old ? now->hypotheses[old++].ranked_score : top_k->candidates[fresh++].key;
  }
  return key;
}

/* Goes through the continuations, best first, and makes live beams and `fresh` hypotheses of them.
 * False if memory runs out. */
static bool divide_candidates(const tb_sequence *sequence, const tb_beam_top_k *top_k,
                              tb_arena *arena, tb_search_step *step, tb_beam_state *fresh) {
  const tb_search *search = sequence->search;
  const tombola_settings *settings = &sequence->config.settings;
  const tb_step_widths widths = tb_search_widths(sequence);
  const uint32_t length = tb_search_length(sequence) + 1;
  const double divisor =
      settings->beam_sampling ? 1 : length_to_the(length, settings->length_penalty);
  group_counts placed, live;
  if (!start_counting(sequence, arena, &placed) || !start_counting(sequence, arena, &live))
    return false;
  tb_beam_state *next = &step->next;
  uint32_t places = 0;
  step->last_used = NULL;
  for (uint32_t i = 0; sequence->catalog && i < top_k->count && i < widths.places; i++)
    tb_catalog_prefetch_next(sequence->catalog, search->now.nodes[top_k->candidates[i].beam],
                             top_k->candidates[i].token);
  for (uint32_t i = 0; !step->last_used && i < top_k->count; i++) {
    const tb_beam_candidate *candidate = &top_k->candidates[i];
    if (candidate->key < step->lowest_key) break;
    const uint32_t group = search->now.groups[candidate->beam];
    const double score = search->now.scores[candidate->beam] + candidate->logprob;
    const bool has_place = admits(&placed, group) && places++ < widths.places;
    tb_branch branch = tb_search_beam(sequence, candidate->beam);
    tb_branch_advance(&branch, candidate->token);
    if (!branch.finish && next->beam_count < widths.live && admits(&live, group)) {
      const uint32_t index = next->beam_count++;
      step->beams[index] = *candidate;
      next->scores[index] = score;
      next->keys[index] = candidate->key;
      next->nodes[index] = branch.node;
      next->groups[index] = group_of(settings, length, group, index);
    } else if (has_place &&
               (sequence->catalog ? branch.finish == TOMBOLA_FINISH_TRIE_LEAF : branch.finish)) {
      fresh->hypotheses[fresh->hypothesis_count++] =
          (tb_hypothesis){.score = settings->beam_sampling ? score : candidate->key,
                          .ranked_score = candidate->key / divisor,
                          .node = branch.node,
                          .last = {tb_search_link(search, candidate->beam), candidate->token},
                          .depth = branch.depth,
                          .group = group,
                          .finish = branch.finish};
    }
    if ((next->beam_count == widths.live && places >= widths.places) || i + 1 == top_k->size)
      step->last_used = candidate;
  }
  return true;
}

/* Merges a step's hypotheses with the earlier ones, which win ties. */
static void merge_hypotheses(const tb_beam_state *now, const tb_beam_state *added, uint32_t most,
                             const group_counts *counts, tb_beam_state *next) {
  const tb_hypothesis *old = now->hypotheses, *old_end = old + now->hypothesis_count;
  const tb_hypothesis *fresh = added->hypotheses, *fresh_end = fresh + added->hypothesis_count;
  while (next->hypothesis_count < most && (old < old_end || fresh < fresh_end)) {
    const bool takes_old =
        fresh == fresh_end || (old < old_end && old->ranked_score >= fresh->ranked_score);
    const tb_hypothesis *best = takes_old ? old++ : fresh++;
    if (best->ranked_score >= next->lowest_key && admits(counts, best->group))
      next->hypotheses[next->hypothesis_count++] = *best;
  }
}

static bool may_improve(const tb_sequence *sequence, const tb_beam_state *next) {
  const tombola_settings *settings = &sequence->config.settings;
  if (!next->beam_count) return false;
  if (next->hypothesis_count < tb_search_widths(sequence).results) return true;
  if (settings->beam_sampling || settings->early_stopping == TOMBOLA_EARLY_STOPPING_TRUE)
    return false;
  double length = tb_search_length(sequence) + 1;
  /* A positive penalty favours a long result, unless a boost has made its score positive. */
  const bool is_positive = next->keys[0] > 0 && tb_catalog_has_boosts(sequence->catalog);
  if (settings->early_stopping == TOMBOLA_EARLY_STOPPING_NEVER &&
      (is_positive ? settings->length_penalty < 0 : settings->length_penalty > 0))
    length = settings->max_tokens < 0 ? TOMBOLA_MAX_HISTORY : settings->max_tokens;
  return next->keys[0] / length_to_the(length, settings->length_penalty) >
         next->hypotheses[next->hypothesis_count - 1].ranked_score;
}

bool tb_search_decide(const tb_sequence *sequence, const tb_beam_top_k *top_k, tb_arena *arena,
                      tb_search_step *step) {
  const tb_beam_state *now = &sequence->search->now;
  const tombola_settings *settings = &sequence->config.settings;
  const uint32_t width = width_of(sequence);
  void *memory = tb_arena_take(arena, width, BYTES_PER_BEAM);
  tb_beam_state fresh = {.hypotheses = TB_ARENA_NEW(arena, tb_hypothesis, width)};
  step->beams = TB_ARENA_NEW(arena, tb_beam_candidate, width);
  group_counts results;
  if (!memory || !fresh.hypotheses || !step->beams || !start_counting(sequence, arena, &results))
    return false;
  tb_beam_state *next = &step->next;
  *next = beam_state_in(memory, width);
  if (settings->beam_sampling) next->lowest_key = lowest_sampled_key(now, top_k, width);
  step->lowest_key = settings->beam_margin >= 0 && top_k->count
                         ? top_k->candidates->key - settings->beam_margin
                         : next->lowest_key;
  if (!divide_candidates(sequence, top_k, arena, step, &fresh)) return false;
  merge_hypotheses(now, &fresh, tb_search_widths(sequence).results, &results, next);
  if (!may_improve(sequence, next)) next->beam_count = 0;
  return true;
}

bool tb_search_endings(const tb_sequence *sequence, const tb_beam_state *beam_state,
                       tb_arena *arena, tombola_endings *endings) {
  tombola_ending *items = TB_ARENA_NEW(arena, tombola_ending, beam_state->hypothesis_count);
  if (!items) return false;
  for (uint32_t i = 0; sequence->catalog && i < beam_state->hypothesis_count; i++)
    tb_catalog_prefetch_items(sequence->catalog, beam_state->hypotheses[i].node);
  for (uint32_t i = 0; i < beam_state->hypothesis_count; i++) {
    const tb_hypothesis *hypothesis = &beam_state->hypotheses[i];
    retrace(sequence, hypothesis->last, hypothesis->depth, hypothesis->depth);
    const tb_branch branch = {
        sequence, hypothesis->depth, hypothesis->node, hypothesis->finish, NULL, NULL, {0}};
    if (!tb_branch_ending(&branch, arena, &items[i])) return false;
    items[i].score = hypothesis->score;
    items[i].ranked_score = hypothesis->ranked_score;
  }
  *endings = (tombola_endings){items, beam_state->hypothesis_count};
  return true;
}

void tb_search_take(tb_sequence *sequence, const tb_search_step *step) {
  tb_search *search = sequence->search;
  const tb_beam_state *next = &step->next;
  for (uint32_t i = 0; i < next->beam_count; i++) {
    const int32_t token = step->beams[i].token;
    search->trail[search->trail_length + i] =
        (tb_link){tb_search_link(search, step->beams[i].beam), token};
    if ((uint32_t)token >= sequence->beam_id_limit) sequence->beam_id_limit = (uint32_t)token + 1;
  }
  if (search->ngrams.tables) tb_beam_ngrams_hand_on(&search->ngrams, step->beams, next->beam_count);
  search->trail_length += next->beam_count;
  search->depth++;
  tb_beam_state *now = &search->now;
  now->beam_count = next->beam_count;
  now->lowest_key = next->lowest_key;
  now->hypothesis_count = next->hypothesis_count;
  memcpy(now->scores, next->scores, next->beam_count * sizeof *now->scores);
  memcpy(now->keys, next->keys, next->beam_count * sizeof *now->keys);
  memcpy(now->groups, next->groups, next->beam_count * sizeof *now->groups);
  memcpy(now->nodes, next->nodes, next->beam_count * sizeof *now->nodes);
  memcpy(now->hypotheses, next->hypotheses, next->hypothesis_count * sizeof *now->hypotheses);
  if (!now->beam_count) sequence->finish = TOMBOLA_FINISH_SEARCH_DONE;
}
