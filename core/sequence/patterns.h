/* The settings that look at the end of a history: stops, bad words and repeated n-grams. */
#ifndef TOMBOLA_CORE_SEQUENCE_PATTERNS_H
#define TOMBOLA_CORE_SEQUENCE_PATTERNS_H

#include "core/sequence/beam_ngrams.h"
#include "core/sequence/config.h"
#include "core/sequence/history.h"
#include "core/sequence/ngrams.h"
#include "core/sequence/thinking.h"

/* Whether `tokens` ends with all of the phrase but its last token. */
bool tb_leads_up_to(tombola_tokens tokens, tombola_tokens phrase);

/* Why a sequence with this history has ended, if it has, its trie aside. */
tombola_finish tb_finish_of(const tb_config *config, const tb_history *history,
                            const tb_thinking *thinking);

/* Adds the tokens that would complete a bad word or repeat an n-gram. `beam`, unless it is NULL,
 * has the n-grams that end in the history's last tokens. False if memory runs out. */
bool tb_list_forbidden(const tb_config *config, const tb_history *history,
                       const tb_ngram_index *ngrams, const tb_ngram_table *beam,
                       tb_token_list *forbidden);

#endif
