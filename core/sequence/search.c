#include "core/sequence/search.h"

#include "core/base/error.h"
#include "core/base/id_map.h"
#include "core/base/memory.h"

/* transformers sees a width of continuations for each stop token, and one more. */
enum { MOST_WIDTHS = 64 };

static uint32_t width_of(const tb_sequence *sequence) {
  return (uint32_t)sequence->config.settings.beam_width;
}

enum { STANDING_BYTES = sizeof(tb_hypothesis) + sizeof(double) + sizeof(tb_node) };

static tb_beam_state beam_state_in(void *memory, uint32_t width) {
  tb_beam_state beam_state = {.hypotheses = memory};
  beam_state.scores = (double *)(beam_state.hypotheses + width);
  beam_state.nodes = (tb_node *)(beam_state.scores + width);
  return beam_state;
}

tb_search *tb_search_create(const tb_sequence *sequence) {
  tb_search *search = tb_malloc(sizeof *search + (size_t)width_of(sequence) * STANDING_BYTES);
  if (!search) return NULL;
  *search = (tb_search){.now = beam_state_in(search + 1, width_of(sequence))};
  search->now.beam_count = 1;
  search->now.scores[0] = 0;
  search->now.nodes[0] = sequence->node;
  return search;
}

void tb_search_free(tb_search *search) {
  if (!search) return;
  tb_beam_ngrams_free(&search->ngrams);
  tb_free(search->trail);
  tb_free(search);
}

size_t tb_search_bytes(const tb_sequence *sequence) {
  return sizeof(tb_search) + (size_t)width_of(sequence) * STANDING_BYTES +
         sequence->search->trail_capacity * sizeof(tb_link) +
         sequence->ngrams.count * sizeof(tb_pair) + tb_beam_ngrams_bytes(&sequence->search->ngrams);
}

/* Each beam reads the whole history for its n-grams, until they have spent what an index costs. */
static bool index_ngrams(tb_sequence *sequence) {
  const tb_search *search = sequence->search;
  const tombola_tokens history = {sequence->history.tokens, sequence->history.length};
  return sequence->ngrams.count || search->trail_length < TB_NGRAM_INDEX_COST ||
         tb_ngram_index_build(&sequence->ngrams, history,
                              (uint32_t)sequence->config.settings.no_repeat_ngram);
}

static uint32_t link_of_beam(const tb_search *search, uint32_t beam) {
  return search->depth ? search->trail_length - search->now.beam_count + beam : TB_ABSENT;
}

static bool update_beam_ngrams(const tb_sequence *sequence) {
  tb_search *search = sequence->search;
  const uint32_t size = (uint32_t)sequence->config.settings.no_repeat_ngram;
  if (!size) return true;
  const tombola_tokens history = {sequence->history.tokens, sequence->history.length};
  if (!tb_beam_ngrams_reserve(&search->ngrams, width_of(sequence), size, history, search->depth))
    return false;
  for (uint32_t beam = 0; beam < search->now.beam_count; beam++)
    tb_ngram_table_update(&search->ngrams.tables[beam], search->trail, link_of_beam(search, beam),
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

/* Whether the next step's continuations all finish, or none does. */
static bool finish_alike(const tb_sequence *sequence) {
  const tombola_settings *settings = &sequence->config.settings;
  const uint32_t length = tb_sequence_position(sequence) + sequence->search->depth + 1;
  const tombola_trie_info *trie = sequence->catalog ? tb_catalog_info(sequence->catalog) : NULL;
  if ((int32_t)length == settings->max_tokens || (trie && length == trie->max_length)) return true;
  return !settings->stop_tokens.count && !settings->stop_sequences.count &&
         (!trie || length < trie->min_length);
}

uint32_t tb_search_candidate_count(const tb_sequence *sequence) {
  if (finish_alike(sequence)) return width_of(sequence);
  const size_t stops = sequence->config.settings.stop_tokens.count;
  const uint32_t widths = stops < MOST_WIDTHS ? (uint32_t)stops + 1 : MOST_WIDTHS;
  return (widths < 2 ? 2 : widths) * width_of(sequence);
}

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
    retrace(sequence, search->trail[link_of_beam(search, beam)], search->depth, count);
  return (tb_branch){sequence,
                     search->depth,
                     search->now.nodes[beam],
                     TOMBOLA_FINISH_RUNNING,
                     NULL,
                     size ? &search->ngrams.tables[beam] : NULL};
}

/* length^power, the same on every system as the C library's is not. */
static double length_to_the(double length, double power) {
  if (power == 1) return length;
  const double exponent = power * tb_log(length), twos = rint(exponent / TB_LN_2);
  const double rest = exponent - twos * TB_LN_2;
  double series = 1;
  for (int term = 14; term; term--) series = 1 + series * rest / term;
  return ldexp(series, (int)twos);
}

/* Merges a step's finalists with the earlier ones, which win ties. */
static void merge_finalists(const tb_beam_state *now, const tb_hypothesis *fresh, uint32_t count,
                            uint32_t width, tb_beam_state *next) {
  const tb_hypothesis *old = now->hypotheses, *old_end = old + now->hypothesis_count;
  const tb_hypothesis *fresh_end = fresh + count;
  while (next->hypothesis_count < width && (old < old_end || fresh < fresh_end)) {
    const bool takes_old =
        fresh == fresh_end || (old < old_end && old->ranked_score >= fresh->ranked_score);
    next->hypotheses[next->hypothesis_count++] = takes_old ? *old++ : *fresh++;
  }
}

static bool may_improve(const tombola_settings *settings, const tb_beam_state *next,
                        double length) {
  if (!next->beam_count) return false;
  if (next->hypothesis_count < (uint32_t)settings->beam_width) return true;
  if (settings->early_stopping == TOMBOLA_EARLY_STOPPING_TRUE) return false;
  if (settings->early_stopping == TOMBOLA_EARLY_STOPPING_NEVER && settings->length_penalty > 0)
    length = settings->max_tokens < 0 ? TOMBOLA_MAX_HISTORY : settings->max_tokens;
  return next->scores[0] / length_to_the(length, settings->length_penalty) >
         next->hypotheses[next->hypothesis_count - 1].ranked_score;
}

bool tb_search_decide(const tb_sequence *sequence, const tb_beam_top_k *beam_top_k, tb_arena *arena,
                      tb_search_step *step) {
  const tb_search *search = sequence->search;
  const tombola_settings *settings = &sequence->config.settings;
  const uint32_t width = width_of(sequence);
  void *memory = tb_arena_take(arena, width, STANDING_BYTES);
  tb_hypothesis *fresh = TB_ARENA_NEW(arena, tb_hypothesis, width);
  step->beams = TB_ARENA_NEW(arena, tb_beam_candidate, width);
  if (!memory || !fresh || !step->beams) return false;
  tb_beam_state *next = &step->next;
  *next = beam_state_in(memory, width);

  const double length = tb_sequence_position(sequence) + search->depth + 1;
  const double divisor = length_to_the(length, settings->length_penalty);
  uint32_t finished = 0, i = 0;
  for (; i < beam_top_k->count && next->beam_count < width; i++) {
    const tb_beam_candidate *candidate = &beam_top_k->candidates[i];
    tb_branch branch = tb_search_beam(sequence, candidate->beam);
    tb_branch_advance(&branch, candidate->token);
    if (!branch.finish) {
      step->beams[next->beam_count] = *candidate;
      next->scores[next->beam_count] = candidate->score;
      next->nodes[next->beam_count++] = branch.node;
    } else if (i < width && (!sequence->catalog || branch.finish == TOMBOLA_FINISH_TRIE_LEAF)) {
      const tb_link last = {link_of_beam(search, candidate->beam), candidate->token};
      fresh[finished++] = (tb_hypothesis){candidate->score, candidate->score / divisor,
                                          branch.node,      last,
                                          branch.depth,     branch.finish};
    }
  }
  step->last_used =
      next->beam_count == width || i == beam_top_k->size ? &beam_top_k->candidates[i - 1] : NULL;
  merge_finalists(&search->now, fresh, finished, width, next);
  if (!may_improve(settings, next, length)) next->beam_count = 0;
  return true;
}

bool tb_search_endings(const tb_sequence *sequence, const tb_beam_state *beam_state,
                       tb_arena *arena, tombola_endings *endings) {
  tombola_ending *items = TB_ARENA_NEW(arena, tombola_ending, beam_state->hypothesis_count);
  if (!items) return false;
  for (uint32_t i = 0; i < beam_state->hypothesis_count; i++) {
    const tb_hypothesis *hypothesis = &beam_state->hypotheses[i];
    retrace(sequence, hypothesis->last, hypothesis->depth, hypothesis->depth);
    const tb_branch branch = {
        sequence, hypothesis->depth, hypothesis->node, hypothesis->finish, NULL, NULL};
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
        (tb_link){link_of_beam(search, step->beams[i].beam), token};
    if ((uint32_t)token >= sequence->beam_id_limit) sequence->beam_id_limit = (uint32_t)token + 1;
  }
  if (search->ngrams.tables) tb_beam_ngrams_hand_on(&search->ngrams, step->beams, next->beam_count);
  search->trail_length += next->beam_count;
  search->depth++;
  tb_beam_state *now = &search->now;
  now->beam_count = next->beam_count;
  now->hypothesis_count = next->hypothesis_count;
  memcpy(now->scores, next->scores, next->beam_count * sizeof *now->scores);
  memcpy(now->nodes, next->nodes, next->beam_count * sizeof *now->nodes);
  memcpy(now->hypotheses, next->hypotheses, next->hypothesis_count * sizeof *now->hypotheses);
  if (!now->beam_count) sequence->finish = TOMBOLA_FINISH_SEARCH_DONE;
}
