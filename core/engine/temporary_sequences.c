#include "core/engine/temporary_sequences.h"

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/engine/step.h"
#include "core/settings/table.h"

struct tb_temporary_sequence {
  tb_sequence sequence;
  bool borrows_lists, borrows_history, borrows_token_counts;
  tombola_status status;
  tombola_error error;
};

/* How many sets of token counts are kept for sharing. For one penalty window there are four: they
 * differ in whether any penalty is on, and in which penalties see the prompt. */
enum { RECENT_TOKEN_COUNTS = 4 };

/* What the next temporary sequence may share with those before it. */
typedef struct lenders {
  const tombola_state *state; /* the one before; NULL if there is none, or it failed */
  tb_sequence *sequence;
  /* The latest token counts that were built from that history and those biases. */
  const tb_token_counts *token_counts[RECENT_TOKEN_COUNTS];
  uint32_t token_counts_count;
} lenders;

static tombola_status set_config(struct tb_temporary_sequence *own, const tombola_state *state,
                                 const tb_sequence *lender, tombola_error *error) {
  tb_config *config = &own->sequence.config;
  const tombola_settings *settings = state->settings ? state->settings : &tb_default_settings;
  if (!lender || !lender->config.holders) return tb_config_set(config, settings, error);
  tb_config_free(config);
  tb_config_share(config, &lender->config);
  own->borrows_lists = true;
  return tb_config_set_scalars(config, settings, error);
}

/* The lender first reserves space for the longest round, since planning a round may otherwise
 * reallocate the tokens that both now point to. */
static tombola_status borrow_history(struct tb_temporary_sequence *own, tb_sequence *lender,
                                     tombola_error *error) {
  const uint32_t room = TOMBOLA_MAX_HISTORY - lender->history.length;
  TB_TRY(tb_sequence_reserve(lender, room <= TOMBOLA_MAX_DRAFTS ? room : TOMBOLA_MAX_DRAFTS + 1,
                             error));
  tb_free(own->sequence.history.tokens);
  own->sequence.history = lender->history;
  own->sequence.output_id_limit = lender->output_id_limit;
  own->borrows_history = true;
  return TOMBOLA_OK;
}

static bool set_token_counts(struct tb_temporary_sequence *own, lenders *from, tb_arena *scratch) {
  tb_sequence *sequence = &own->sequence;
  for (uint32_t i = 0; i < from->token_counts_count && i < RECENT_TOKEN_COUNTS; i++) {
    if (!tb_token_counts_has_window_of(from->token_counts[i], &sequence->config)) continue;
    tb_token_counts_free(&sequence->token_counts);
    sequence->token_counts = *from->token_counts[i];
    own->borrows_token_counts = true;
    return true;
  }
  if (!tb_token_counts_build(&sequence->token_counts, &sequence->config, &sequence->history,
                             scratch))
    return false;
  if (sequence->token_counts.overlay.count)
    from->token_counts[from->token_counts_count++ % RECENT_TOKEN_COUNTS] = &sequence->token_counts;
  return true;
}

static tombola_status start(struct tb_temporary_sequence *own, const tombola_state *state,
                            lenders *from, const tb_sequences *set, tb_arena *scratch,
                            tombola_error *error) {
  TB_TRY(tb_account_allows_state(&set->account, state, error));
  tb_sequence *sequence = &own->sequence, *lender = from->state ? from->sequence : NULL;
  sequence->is_temporary = true;
  const bool same_history = lender && tb_same_history(state, from->state);
  const bool has_work_to_share =
      lender && (lender->config.holders || lender->catalog || from->token_counts_count);
  const bool same_lists = has_work_to_share && tb_same_lists(state, from->state);
  if (same_lists && lender->catalog)
    sequence->catalog = tb_catalog_hold(lender->catalog);
  else
    TB_TRY(tb_open_catalog_of(state, set->registry, &sequence->catalog, error));
  TB_TRY(set_config(own, state, same_lists ? lender : NULL, error));
  TB_TRY(same_history ? borrow_history(own, lender, error)
                      : tb_sequence_set_history(sequence, state, error));
  const bool neither_has_history = lender && !lender->history.length && !sequence->history.length;
  if (!same_lists || !(same_history || neither_has_history)) from->token_counts_count = 0;
  if (!set_token_counts(own, from, scratch)) return TB_NO_MEMORY(error);
  TB_TRY(tb_sequence_set_position(sequence, state, error));
  if (!sequence->config.settings.beam_width) return TOMBOLA_OK;
  return TB_INVALID(error, "a beam search cannot be stateless; add it as a sequence");
}

bool tb_temporary_sequences_start(tb_temporary_sequences *temporaries, const tb_envelope *envelope,
                                  const tb_sequences *set, tb_arena *scratch) {
  static const tombola_state default_state = {0};
  const tombola_step *step = envelope->step;
  const uint32_t count = step->state_count ? step->state_count : 1;
  if (count > temporaries->capacity) {
    struct tb_temporary_sequence *grown = tb_realloc(temporaries->items, count * sizeof *grown);
    if (!grown) return false;
    memset(grown + temporaries->capacity, 0, (count - temporaries->capacity) * sizeof *grown);
    temporaries->items = grown;
    temporaries->capacity = count;
  }
  temporaries->count = count;
  lenders from = {0};
  for (uint32_t i = 0; i < count; i++) {
    struct tb_temporary_sequence *own = &temporaries->items[i];
    const tombola_state *state = step->state_count ? &step->states[i] : &default_state;
    own->status = tb_check_cancelled(envelope->cancellation, &own->error);
    if (!own->status) own->status = start(own, state, &from, set, scratch, &own->error);
    from.state = own->status ? NULL : state;
    from.sequence = &own->sequence;
  }
  return true;
}

tombola_status tb_temporary_sequence_of(const tb_temporary_sequences *temporaries, uint32_t row,
                                        tb_sequence **sequence, tombola_error *error) {
  struct tb_temporary_sequence *own = &temporaries->items[temporaries->count > 1 ? row : 0];
  *sequence = &own->sequence;
  return own->status ? TB_FAIL(error, own->status, "%s", own->error.message) : TOMBOLA_OK;
}

void tb_temporary_sequences_end(tb_temporary_sequences *temporaries) {
  for (; temporaries->count; temporaries->count--) {
    struct tb_temporary_sequence *own = &temporaries->items[temporaries->count - 1];
    tb_sequence *sequence = &own->sequence;
    if (own->borrows_lists) tb_config_free(&sequence->config);
    if (own->borrows_history) sequence->history = (tb_history){0};
    if (own->borrows_token_counts) sequence->token_counts = (tb_token_counts){0};
    own->borrows_lists = own->borrows_history = own->borrows_token_counts = false;
    tb_catalog_release(sequence->catalog);
    sequence->catalog = NULL;
  }
}

void tb_temporary_sequences_free(tb_temporary_sequences *temporaries) {
  tb_temporary_sequences_end(temporaries);
  for (uint32_t i = 0; i < temporaries->capacity; i++)
    tb_sequence_free(&temporaries->items[i].sequence);
  tb_free(temporaries->items);
}
