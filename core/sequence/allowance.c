#include "core/sequence/allowance.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/sequence/search.h"

static tombola_status check(uint64_t amount, uint64_t limit, const char *what, const char *option,
                            tombola_error *error) {
  if (amount <= limit) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                 "%" PRIu64 " %s would be over the server's --%s of %" PRIu64, amount, what, option,
                 limit);
}

static tombola_status check_history(const tb_account *account, size_t length,
                                    tombola_error *error) {
  return check(length, account->allowance->history, "tokens of prompt and output", "max-history",
               error);
}

static tombola_status check_bytes(const tb_account *account, size_t more, tombola_error *error) {
  return check(account->bytes + more, account->allowance->bytes, "bytes of sequences",
               "max-stream-memory", error);
}

tombola_status tb_account_allows_state(const tb_account *account, const tombola_state *state,
                                       tombola_error *error) {
  if (!account->allowance) return TOMBOLA_OK;
  const int32_t width = state->settings ? state->settings->beam_width : 0;
  /* A width that no server allows is a wrong setting, as it is in an embedded handle. */
  if (width > 0 && width <= TOMBOLA_MAX_BEAM_WIDTH)
    TB_TRY(
        check((uint64_t)width, account->allowance->beam_width, "beams", "max-beam-width", error));
  return check_history(account, state->prompt.count + state->output.count, error);
}

tombola_status tb_account_allows_another(const tb_account *account, size_t count, size_t bytes,
                                         tombola_error *error) {
  if (!account->allowance) return TOMBOLA_OK;
  TB_TRY(check(count + 1, account->allowance->sequences, "sequences", "max-sequences", error));
  TB_TRY(check_bytes(account, bytes, error));
  /* The sequences that there are need room for their steps and replies. */
  return tb_memory_can_spare(bytes) ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

tombola_status tb_account_allows_growth(const tb_account *account, const tb_sequence *sequence,
                                        size_t tokens, tombola_error *error) {
  if (!account->allowance) return TOMBOLA_OK;
  const size_t depth = sequence->search ? sequence->search->depth : 0;
  TB_TRY(check_history(account, sequence->history.length + depth + tokens, error));
  return check_bytes(account, 0, error);
}

size_t tb_sequence_bytes(const tb_sequence *sequence) {
  return sizeof *sequence + sequence->history.capacity * sizeof(int32_t) +
         sequence->config.lists.capacity + tb_token_counts_bytes(&sequence->token_counts) +
         (sequence->catalog ? tb_catalog_bytes(sequence->catalog) : 0) +
         (sequence->search ? tb_search_bytes(sequence) : 0);
}

void tb_account_recount(tb_account *account, tb_sequence *sequence) {
  if (!account->allowance) return;
  const size_t bytes = tb_sequence_bytes(sequence);
  account->bytes += bytes - sequence->counted_bytes;
  sequence->counted_bytes = bytes;
}
