/* A beam search: its live beams, and the best endings so far. Which continuations finish, how they
 * are ranked and when it stops follow transformers' `generate`. */
#ifndef TOMBOLA_CORE_SEQUENCE_SEARCH_H
#define TOMBOLA_CORE_SEQUENCE_SEARCH_H

#include "core/draw/beam_top_k.h"
#include "core/sequence/beam_ngrams.h"
#include "core/sequence/branch.h"

typedef struct tb_hypothesis {
  double score, ranked_score;
  tb_node node;
  tb_link last;
  uint32_t depth;
  tombola_finish finish;
} tb_hypothesis;

/* What one step leaves. Each array has room for the width, and is in order, best first. */
typedef struct tb_beam_state {
  uint32_t beam_count, hypothesis_count;
  double *scores;
  tb_node *nodes;
  tb_hypothesis *hypotheses;
} tb_beam_state;

typedef struct tb_search {
  uint32_t depth; /* steps so far */
  tb_beam_state now;
  tb_link *trail; /* each step's live beams in turn */
  uint32_t trail_length, trail_capacity;
  tb_beam_ngrams ngrams; /* empty without no_repeat_ngram */
} tb_search;

/* A step that has been decided, and not yet taken. */
typedef struct tb_search_step {
  tb_beam_state next;       /* with no beams if the search is done */
  tb_beam_candidate *beams; /* where each came from */
  /* No continuation behind this one could have mattered. NULL if the step would have used more. */
  const tb_beam_candidate *last_used;
} tb_search_step;

/* Starts with one beam, which is the sequence. NULL if memory runs out. */
tb_search *tb_search_create(const tb_sequence *sequence);
void tb_search_free(tb_search *search); /* accepts NULL */
size_t tb_search_bytes(const tb_sequence *sequence);

/* Readies the beams for another step, and makes room, so that taking it cannot fail. */
tombola_status tb_search_reserve(tb_sequence *sequence, tombola_error *error);

/* How many continuations a step has to see. */
uint32_t tb_search_candidate_count(const tb_sequence *sequence);

/* A live beam. Only those of its tokens that the settings look at are in place. */
tb_branch tb_search_beam(const tb_sequence *sequence, uint32_t beam);

/* Decides a step from its settled contest. These two are false if memory runs out. */
bool tb_search_decide(const tb_sequence *sequence, const tb_beam_top_k *beam_top_k, tb_arena *arena,
                      tb_search_step *step);
bool tb_search_endings(const tb_sequence *sequence, const tb_beam_state *beam_state,
                       tb_arena *arena, tombola_endings *endings);

void tb_search_take(tb_sequence *sequence, const tb_search_step *step);

#endif
