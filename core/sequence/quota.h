/* Limits on what one set of sequences may hold. A server gives each stream a quota; an embedded
 * handle has none. */
#ifndef TOMBOLA_CORE_SEQUENCE_QUOTA_H
#define TOMBOLA_CORE_SEQUENCE_QUOTA_H

#include "tombola/types.h"

struct tb_sequence;

typedef struct tb_quota_limit {
  uint64_t most;
  const char *name; /* what a refusal calls it, so that its reader knows what to raise */
} tb_quota_limit;

typedef struct tb_quota {
  tb_quota_limit sequences, bytes, history, beam_width;
} tb_quota;

/* What a set holds. Starts zeroed, and with no quota it counts and refuses nothing. */
typedef struct tb_account {
  const tb_quota *quota;
  size_t bytes;
} tb_account;

/* These refuse with TOMBOLA_LIMIT_EXCEEDED. */

/* Whether a sequence may start from a readable state. */
tombola_status tb_account_allows_state(const tb_account *account, const tombola_state *state,
                                       tombola_error *error);
/* Whether a set of `count` may gain a sequence of `bytes`. Also fails with OUT_OF_MEMORY. */
tombola_status tb_account_allows_another(const tb_account *account, size_t count, size_t bytes,
                                         tombola_error *error);
/* Whether a sequence may gain `tokens`. Its memory is counted once it has grown, so a set can pass
 * its bytes by one sequence's growth; then nothing grows until something is dropped. */
tombola_status tb_account_allows_growth(const tb_account *account,
                                        const struct tb_sequence *sequence, size_t tokens,
                                        tombola_error *error);

/* Brings the count of a sequence's memory up to date. */
void tb_account_recount(tb_account *account, struct tb_sequence *sequence);

size_t tb_sequence_bytes(const struct tb_sequence *sequence);

#endif
