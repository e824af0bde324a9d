#include "server/estimate.h"

#include "core/engine/step.h"
#include "core/sequence/sequence.h"

/* A change, or a logits row, has a fixed cost in nanoseconds, and so has a score. One nanosecond
 * scans a token of a history, or a few logits. */
enum { FIXED_COST = 1000, SCORE_COST = 2, LOGITS_PER_NANOSECOND = 8 };

static uint64_t tokens_of(const tombola_state *state) {
  const uint64_t count = state->prompt.count + state->output.count;
  return count < TOMBOLA_MAX_HISTORY ? count : TOMBOLA_MAX_HISTORY;
}

/* NULL if there is none yet. */
static const tb_sequence *find(const tb_sequences *sequences, uint64_t id) {
  const uint32_t slot = tb_id_map_find(&sequences->slots, id);
  return slot == TB_ABSENT ? NULL : sequences->items[slot];
}

static uint64_t cost_of_change(const tombola_change *change, const tb_sequences *sequences) {
  const bool forks = change->kind == TOMBOLA_FORK;
  if (!forks && change->kind != TOMBOLA_UPDATE && change->kind != TOMBOLA_TRUNCATE)
    return tokens_of(&change->state);
  const tb_sequence *recounted = find(sequences, forks ? change->source : change->sequence);
  return recounted ? recounted->history.length : 0;
}

static bool may_read_history(const tombola_settings *settings) {
  return settings->no_repeat_ngram || settings->dry_multiplier != 0;
}

/* The history that is searched for each logits row that a row reads. */
static uint64_t searched_by(const tombola_step *step, uint32_t row, const tb_sequences *sequences) {
  if (step->sequences) {
    const tb_sequence *own = find(sequences, step->sequences[row]);
    return own && may_read_history(&own->config.settings) ? own->history.length : 0;
  }
  if (!step->state_count) return 0;
  const tombola_state *own = &step->states[step->state_count > 1 ? row : 0];
  return own->settings && may_read_history(own->settings) ? tokens_of(own) : 0;
}

/* Unless the step says, a search reads up to its width. One that the step adds has only one beam.
 */
static uint64_t most_read_by(const tombola_step *step, uint32_t row,
                             const tb_sequences *sequences) {
  const tb_sequence *own =
      step->sequences && !step->logits_counts ? find(sequences, step->sequences[row]) : NULL;
  if (!own || !own->search) return tb_row_logits_count(step, row);
  const uint64_t width = (uint64_t)own->config.settings.beam_width;
  const uint64_t given = (uint64_t)step->logits.rows + step->sparse_count;
  return width < given ? width : given;
}

tb_estimate tb_estimate_step(const tombola_step *step, size_t score_count,
                             const tb_sequences *sequences) {
  uint64_t reads = 0, time = FIXED_COST + score_count * SCORE_COST;
  for (uint32_t i = 0; i < step->change_count; i++)
    time += FIXED_COST + cost_of_change(&step->changes[i], sequences);
  for (uint32_t i = 0; i < step->state_count; i++) time += tokens_of(&step->states[i]);
  for (uint32_t row = 0; row < step->row_count; row++) {
    uint64_t count = most_read_by(step, row, sequences);
    /* A row that asks for more fails before it reads any. */
    const bool is_long = tb_row_kind(step, row) == TOMBOLA_SCORE_CONTINUATION;
    const uint64_t most = is_long ? TOMBOLA_MAX_READS : TOMBOLA_MAX_BEAM_WIDTH;
    if (count > most) count = most;
    reads += count;
    time += count * (FIXED_COST + searched_by(step, row, sequences));
  }
  const uint32_t dense = step->logits.rows || step->draft_logits.rows ? step->vocab_size : 0;
  uint32_t widest = dense;
  for (uint32_t i = 0; i < step->sparse_count; i++)
    if (step->sparse[i].count > widest) widest = step->sparse[i].count;
  return (tb_estimate){reads * dense, time + reads * widest / LOGITS_PER_NANOSECOND};
}
