/* A beam search: its live beams, and the best endings so far. Which continuations finish, how they
 * are ranked and when it stops follow transformers' `generate`. */
#ifndef TOMBOLA_CORE_SEQUENCE_SEARCH_H
#define TOMBOLA_CORE_SEQUENCE_SEARCH_H

#include "core/base/id_map.h"
#include "core/draw/beam_top_k.h"
#include "core/sequence/beam_ngrams.h"
#include "core/sequence/branch.h"

/* A finished beam. Under beam_prefix_cap, those with one prefix are a *group*, which is numbered by
 * the beam that had just that prefix. The group is TB_ABSENT where there is no cap to apply. */
typedef struct tb_hypothesis {
  double score, ranked_score;
  tb_node node;
  tb_link last;
  uint32_t depth, group;
  tombola_finish finish;
} tb_hypothesis;

/* What one step leaves. Each array has room for the widest step, and is in order, best first. */
typedef struct tb_beam_state {
  uint32_t beam_count, hypothesis_count;
  double *scores, *keys; /* the sums of the live beams' logprobs, and what orders them */
  tb_node *nodes;
  uint32_t *groups;
  tb_hypothesis *hypotheses;
  double lowest_key; /* a sample has let go of sequences below this; otherwise -inf */
} tb_beam_state;

typedef struct tb_search {
  uint32_t depth; /* steps so far */
  tb_beam_state now;
  tb_link *trail; /* each step's live beams in turn */
  uint32_t trail_length, trail_capacity;
  tb_beam_ngrams ngrams; /* empty without no_repeat_ngram */
  /* Under a repetition penalty: each token of the history, with its last place there. */
  tb_pairs last_places;
} tb_search;

/* A step that has been decided, and not yet taken. */
typedef struct tb_search_step {
  tb_beam_state next;       /* with no beams if the search is done */
  tb_beam_candidate *beams; /* where each came from */
  /* No continuation could have mattered that is behind `last_used`, or has a key below
   * `lowest_key`. The first is NULL if the step would have used more. */
  const tb_beam_candidate *last_used;
  double lowest_key;
} tb_search_step;

/* Starts with one beam, which is the sequence. NULL if memory runs out. */
tb_search *tb_search_create(const tb_sequence *sequence);
void tb_search_free(tb_search *search); /* accepts NULL */
size_t tb_search_bytes(const tb_sequence *sequence);

/* Readies the beams for another step, and makes room, so that taking it cannot fail. */
tombola_status tb_search_reserve(tb_sequence *sequence, tombola_error *error);

/* Of the next step: how many beams stay live, how many results are kept, and among how many of the
 * best continuations one must be to become a result. */
typedef struct tb_step_widths {
  uint32_t live, results, places;
} tb_step_widths;

tb_step_widths tb_search_widths(const tb_sequence *sequence);

/* The length of each live beam's output. */
static inline uint32_t tb_search_length(const tb_sequence *sequence) {
  return tb_sequence_position(sequence) + sequence->search->depth;
}

/* Where a live beam's last token is in the trail; TB_ABSENT before the first step. */
static inline uint32_t tb_search_link(const tb_search *search, uint32_t beam) {
  return search->depth ? search->trail_length - search->now.beam_count + beam : TB_ABSENT;
}

/* A live beam. Only those of its tokens that the settings look at are in place. */
tb_branch tb_search_beam(const tb_sequence *sequence, uint32_t beam);

/* Decides a step from its settled top-k. These two are false if memory runs out. */
bool tb_search_decide(const tb_sequence *sequence, const tb_beam_top_k *top_k, tb_arena *arena,
                      tb_search_step *step);
bool tb_search_endings(const tb_sequence *sequence, const tb_beam_state *beam_state,
                       tb_arena *arena, tombola_endings *endings);

void tb_search_take(tb_sequence *sequence, const tb_search_step *step);

#endif
