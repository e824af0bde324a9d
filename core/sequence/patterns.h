/* The settings that look at the end of a history: stops, bad words and repeated n-grams. */
#ifndef TOMBOLA_CORE_SEQUENCE_PATTERNS_H
#define TOMBOLA_CORE_SEQUENCE_PATTERNS_H

#include "core/sequence/beam_ngrams.h"
#include "core/sequence/config.h"
#include "core/sequence/history.h"
#include "core/sequence/ngrams.h"
#include "core/sequence/repeats.h"
#include "core/sequence/thinking.h"

/* Whether `tokens` ends with all of the phrase but its last token. */
bool tb_leads_up_to(tombola_tokens tokens, tombola_tokens phrase);

/* Why a sequence with this history has ended, if it has, its trie aside. */
tombola_finish tb_finish_of(const tb_config *config, const tb_history *history,
                            const tb_thinking *thinking);

/* The repeats whose followers no_repeat_ngram forbids. It is at least 2. */
tb_repeat_limits tb_ngram_limits(const tombola_settings *settings);

/* What spares a row from reading its whole history for n-grams. A stateless row has none of it. */
typedef struct tb_ngram_sources {
  const tb_repeat_index *repeats; /* a sequence's; it may be empty */
  const tb_ngram_index *prompt;   /* a search's; it may be empty */
  const tb_ngram_table *beam;     /* the n-grams that end in a beam's own tokens, or NULL */
} tb_ngram_sources;

/* Adds the tokens that would complete a bad word or repeat an n-gram. False if memory runs out. */
bool tb_list_forbidden(const tb_config *config, const tb_history *history, tb_ngram_sources sources,
                       tb_token_list *forbidden);

#endif
