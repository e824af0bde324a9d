/* A sequence is one generation. Its state is its settings, its prompt and its output so far.
 *
 * Everything else here is an index over those, kept up to date so that a step need not read the
 * history again: token counts for the penalties, repeats for DRY, the place in a trie. Each can be
 * rebuilt from the state, so a sequence that is truncated, forked or restored on another server
 * draws what an unbroken one would. */
#ifndef TOMBOLA_CORE_SEQUENCE_SEQUENCE_H
#define TOMBOLA_CORE_SEQUENCE_SEQUENCE_H

#include "core/sequence/ngrams.h"
#include "core/sequence/thinking.h"
#include "core/sequence/token_counts.h"
#include "core/trie/catalog.h"

/* Starts zeroed. */
typedef struct tb_sequence {
  uint64_t id;
  uint64_t seed;
  uint32_t sample_index;
  tb_config config;
  tb_history history;
  uint32_t output_id_limit; /* above every id in the output, though perhaps not tightly */
  tb_token_counts token_counts;
  tombola_finish finish;
  tb_catalog *catalog; /* NULL if it follows no trie */
  /* The root while it is thinking; TOMBOLA_NO_NODE within a thinking_start that the trie lacks. */
  tb_node node;
  tb_thinking thinking;
  /* For DRY, and for no_repeat_ngram. They catch up when a row is planned. */
  tb_repeat_index dry_repeats, ngram_repeats;
  struct tb_search *search; /* NULL unless it has a beam_width; its set creates and frees it */
  uint32_t beam_id_limit;   /* above every token that a beam of the search has had */
  tb_ngram_index ngrams;    /* empty except in a search, whose history never changes */
  size_t counted_bytes;     /* its part of its set's bytes */
  bool moving;              /* between plan and commit: a row of this step will append to it */
  bool is_temporary; /* a stateless row's: no token is ever pushed, so its counts never grow */
} tb_sequence;

/* Whether it keeps `ngram_repeats`. A search's beams share `ngrams` instead. */
static inline bool tb_indexes_ngrams(const tb_sequence *sequence) {
  return sequence->config.settings.no_repeat_ngram >= 2 && !sequence->config.settings.beam_width;
}

/* The calls that take `scratch` may reset it, and keep nothing in it. */

/* Takes a readable state, and reuses the sequence's memory. The caller sets the seed, and before
 * that the catalog, in place of the state's trie. After a failure the sequence can only be started
 * again or freed. */
tombola_status tb_sequence_start(tb_sequence *sequence, const tombola_state *state,
                                 tb_arena *scratch, tombola_error *error);
/* Two of its stages, for a caller that shares the others' work: the first copies the state's
 * tokens, and the last finds the sequence's place in its trie, and whether it has ended. */
tombola_status tb_sequence_set_history(tb_sequence *sequence, const tombola_state *state,
                                       tombola_error *error);
tombola_status tb_sequence_set_position(tb_sequence *sequence, const tombola_state *state,
                                        tombola_error *error);
/* As tb_sequence_start, but makes a zeroed sequence a copy of one that is no search, seed and
 * catalog too. */
tombola_status tb_sequence_copy(tb_sequence *sequence, const tb_sequence *source,
                                uint32_t sample_index, tombola_error *error);
/* Opens the catalog that a state names, or gives NULL if it names none. */
tombola_status tb_open_catalog_of(const tombola_state *state, tb_registry *registry,
                                  tb_catalog **catalog, tombola_error *error);
void tb_sequence_free(tb_sequence *sequence);

/* These change all that they are asked to, or nothing. */
tombola_status tb_sequence_update(tb_sequence *sequence, const tombola_settings *settings,
                                  tb_arena *scratch, tombola_error *error);
tombola_status tb_sequence_append(tb_sequence *sequence, tombola_tokens tokens, tb_arena *scratch,
                                  tombola_error *error);
tombola_status tb_sequence_truncate(tb_sequence *sequence, uint32_t position, tb_arena *scratch,
                                    tombola_error *error);

/* Makes room for more tokens, so that pushing them cannot fail. */
tombola_status tb_sequence_reserve(tb_sequence *sequence, uint32_t tokens, tombola_error *error);
void tb_sequence_push(tb_sequence *sequence, int32_t token);

/* Brings DRY's index up to date. False if memory runs out. */
bool tb_sequence_index_repeats(tb_sequence *sequence);

/* The node of a history whose first `from` tokens, the prompt at least, led to `node`. A trie walks
 * only the output after the last block of thinking. */
static inline tb_node tb_walk_trie(const tb_catalog *catalog, const tb_history *history,
                                   const tb_thinking *thinking, uint32_t from, tb_node node) {
  if (thinking->is_open) return TB_ROOT;
  if (thinking->since > from) {
    from = thinking->since;
    node = TB_ROOT;
  }
  for (; from < history->length && node != TOMBOLA_NO_NODE; from++)
    node = tb_catalog_next(catalog, node, history->tokens[from]);
  return node;
}

/* Why the sequence would have ended with this history, and what follows from it. */
tombola_finish tb_sequence_finish_at(const tb_sequence *sequence, const tb_history *history,
                                     const tb_thinking *thinking, tb_node node);

/* Refuses, by name, a token id of the settings, the output, a beam or the trie that is outside
 * the vocabulary. */
tombola_status tb_sequence_check_ids(tb_sequence *sequence, uint32_t vocab_size,
                                     tombola_error *error);

/* Points into the sequence, and names no trie. */
tombola_state tb_sequence_state(const tb_sequence *sequence);

static inline uint32_t tb_sequence_position(const tb_sequence *sequence) {
  return sequence->history.length - sequence->history.prompt_length;
}

#endif
