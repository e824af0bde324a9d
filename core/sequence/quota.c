#include "core/sequence/quota.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/sequence/search.h"
#include "core/settings/search.h"

static tombola_status check(uint64_t amount, const char *what, const tb_quota_limit *limit,
                            tombola_error *error) {
  if (amount <= limit->most) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "%" PRIu64 " %s would be over %s of %" PRIu64,
                 amount, what, limit->name, limit->most);
}

static tombola_status check_history(const tb_account *account, size_t length,
                                    tombola_error *error) {
  return check(length, "tokens of prompt and output", &account->quota->history, error);
}

static tombola_status check_bytes(const tb_account *account, size_t more, tombola_error *error) {
  return check(account->bytes + more, "bytes of sequences", &account->quota->bytes, error);
}

tombola_status tb_account_allows_state(const tb_account *account, const tombola_state *state,
                                       tombola_error *error) {
  if (!account->quota) return TOMBOLA_OK;
  const int32_t width = state->settings ? tb_widest_beam(state->settings) : 0;
  /* A width that no quota could allow is a wrong setting, which the settings' check reports. */
  if (width > 0 && width <= TOMBOLA_MAX_BEAM_WIDTH)
    TB_TRY(check((uint64_t)width, "beams", &account->quota->beam_width, error));
  return check_history(account, state->prompt.count + state->output.count, error);
}

tombola_status tb_account_allows_another(const tb_account *account, size_t count, size_t bytes,
                                         tombola_error *error) {
  if (!account->quota) return TOMBOLA_OK;
  TB_TRY(check(count + 1, "sequences", &account->quota->sequences, error));
  TB_TRY(check_bytes(account, bytes, error));
  /* Some memory is kept back, so that the existing sequences can still take their steps. */
  return tb_memory_can_spare(bytes) ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

tombola_status tb_account_allows_growth(const tb_account *account, const tb_sequence *sequence,
                                        size_t tokens, tombola_error *error) {
  if (!account->quota) return TOMBOLA_OK;
  const size_t depth = sequence->search ? sequence->search->depth : 0;
  TB_TRY(check_history(account, sequence->history.length + depth + tokens, error));
  return check_bytes(account, 0, error);
}

size_t tb_sequence_bytes(const tb_sequence *sequence) {
  return sizeof *sequence + sequence->history.capacity * sizeof(int32_t) +
         sequence->config.lists.capacity + tb_token_counts_bytes(&sequence->token_counts) +
         ((size_t)tb_dry_is_on(&sequence->config.dry) + tb_indexes_ngrams(sequence)) *
             tb_repeat_index_bytes(&sequence->history) +
         (sequence->catalog ? tb_catalog_bytes(sequence->catalog) : 0) +
         (sequence->search ? tb_search_bytes(sequence) : 0);
}

void tb_account_recount(tb_account *account, tb_sequence *sequence) {
  if (!account->quota) return;
  const size_t bytes = tb_sequence_bytes(sequence);
  account->bytes += bytes - sequence->counted_bytes;
  sequence->counted_bytes = bytes;
}
