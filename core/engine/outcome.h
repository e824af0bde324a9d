/* What a step came to, whether the engine ran it here or a server did. */
#ifndef TOMBOLA_CORE_ENGINE_OUTCOME_H
#define TOMBOLA_CORE_ENGINE_OUTCOME_H

#include <math.h>

#include "core/trie/blob.h"
#include "tombola/types.h"

typedef struct tb_change_outcome {
  tombola_status status;
  const char *message; /* of a failure; otherwise NULL */
  /* Of a sequence that was added: its seed, and the hashes of its trie and its filter, or nothing.
   */
  uint64_t seed;
  char trie[TB_HASH_SIZE], filter[TB_HASH_SIZE];
  uint32_t unknown_excluded;
} tb_change_outcome;

/* A token, and what is reported of it; see tombola_results. */
typedef struct tb_slot {
  int32_t token, origin;
  float logprob;
  uint32_t rank; /* 0 if there is no logprob */
  uint32_t top_count;
  float entropy, kept_logprob;
  uint32_t kept_count, kept_listed; /* the size of the kept set, and how many ids follow */
  int32_t *top_tokens;
  float *top_logprobs;
  int32_t *kept_tokens;
} tb_slot;

#define TB_EMPTY_SLOT \
  ((tb_slot){.token = -1, .origin = -1, .logprob = NAN, .entropy = NAN, .kept_logprob = NAN})

typedef struct tb_row_outcome {
  tombola_status status;
  tombola_finish finish;
  const char *message; /* of a failure; otherwise NULL */
  uint64_t seed;
  uint32_t position, unknown_excluded;
  uint32_t token_count, accepted;
  tb_slot *slots; /* tb_slot_count of them; or NULL if there is only an empty one */
  float *scores;  /* tb_row_score_count of them if the status is TOMBOLA_OK */
  tombola_endings endings;
} tb_row_outcome;

/* A row with no token has one slot all the same, for a score row's top entries. */
static inline uint32_t tb_slot_count(const tb_row_outcome *row) {
  return row->token_count ? row->token_count : 1;
}

/* An empty one past the last. */
static inline tb_slot tb_slot_at(const tb_row_outcome *row, uint32_t index) {
  return row->slots && index < tb_slot_count(row) ? row->slots[index] : TB_EMPTY_SLOT;
}

/* One entry for each change and each row of the step. */
typedef struct tb_outcome {
  tb_change_outcome *changes;
  tb_row_outcome *rows;
  /* What the results need room for: the width of the widest search that has a row, or 0; and the
   * most top logprobs and kept ids that the rows' settings ask for, up to the vocabulary's size. */
  uint32_t beam_width, top_logprobs, kept_tokens;
} tb_outcome;

#endif
