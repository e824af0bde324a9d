#include "client/served/replay.h"

#include <inttypes.h>

#include "core/base/error.h"

/* One step of a replay stops growing at either. */
enum { MOST_ADDS = 256, MOST_BYTES = 256 << 10 };

/* The changes of one step of a replay. */
typedef struct batch {
  tombola_change adds[MOST_ADDS];
  tombola_settings settings[MOST_ADDS];
  tb_saved_sequence *sequences[MOST_ADDS];
  uint32_t count;
  size_t bytes;
} batch;

static void add_to_batch(batch *next, tb_saved_sequence *saved) {
  const uint32_t index = next->count++;
  next->sequences[index] = saved;
  next->adds[index] = (tombola_change){.kind = TOMBOLA_ADD,
                                       .sequence = saved->id,
                                       .state = tb_saved_state(saved, &next->settings[index])};
  next->bytes += sizeof *saved + saved->length * sizeof *saved->tokens +
                 saved->config.lists.capacity + saved->excluded_bytes;
}

/* Sends `count` of the batch's sequences, from `first` on. A step that is over one of the server's
 * limits is halved, until only the sequence at fault is left. */
// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than the logarithm of MOST_ADDS.
static tombola_status send_batch(batch *full, uint32_t first, uint32_t count, tb_served *served,
                                 tombola_error *error) {
  const tombola_step step = {sizeof step, .changes = full->adds + first, .change_count = count};
  tb_outcome outcome;
  tombola_error cause;
  const tombola_status status =
      tb_served_run(served, &(tb_envelope){.step = &step}, &outcome, &cause);
  if (status && status != TOMBOLA_LIMIT_EXCEEDED)
    return TB_FAIL(error, status, "%s", cause.message);
  if (status && count > 1) {
    TB_TRY(send_batch(full, first, count / 2, served, error));
    return send_batch(full, first + count / 2, count - count / 2, served, error);
  }
  for (uint32_t i = 0; i < count; i++) {
    tb_saved_sequence *saved = full->sequences[first + i];
    const tombola_status refusal = status ? status : outcome.changes[i].status;
    saved->is_missing = refusal;
    if (refusal)
      saved->refusal = TB_FAIL(&saved->reason, refusal,
                               "sequence %" PRIu64 " could not move to another server: %s",
                               saved->id, status ? cause.message : outcome.changes[i].message);
  }
  return TOMBOLA_OK;
}

static tombola_status replay_due(tb_backup *backup, tb_served *served, tombola_error *error) {
  batch *next = tb_malloc(sizeof *next);
  tombola_status status = next ? TOMBOLA_OK : TB_NO_MEMORY(error);
  for (size_t i = 0; !status && i < backup->count;) {
    next->count = 0;
    next->bytes = 0;
    for (; i < backup->count && next->count < MOST_ADDS && next->bytes < MOST_BYTES; i++)
      if (backup->items[i]->is_due) add_to_batch(next, backup->items[i]);
    if (next->count) status = send_batch(next, 0, next->count, served, error);
  }
  tb_free(next);
  backup->has_missing = false;
  for (size_t i = 0; i < backup->count; i++) {
    backup->items[i]->is_due = false;
    backup->has_missing |= backup->items[i]->is_missing;
  }
  return status;
}

tombola_status tb_replay_all(tb_backup *backup, tb_served *served, tombola_error *error) {
  if (!backup->count) return TOMBOLA_OK;
  for (size_t i = 0; i < backup->count; i++) {
    tb_saved_sequence *saved = backup->items[i];
    saved->is_due = !saved->config.settings.beam_width;
    if (!saved->is_due)
      saved->refusal =
          TB_FAIL(&saved->reason, TOMBOLA_START_AGAIN,
                  "search %" PRIu64 " was lost with its server; start it again", saved->id);
  }
  return replay_due(backup, served, error);
}

/* Returns whether the sequence is missing. */
static bool mark_if_missing(const tb_backup *backup, uint64_t id, bool is_due) {
  tb_saved_sequence *saved = tb_backup_find(backup, id);
  if (!saved || !saved->is_missing) return false;
  saved->is_due = is_due;
  return true;
}

/* A sequence that the step drops, or whose id it gives to another, must not be restored. */
static void unmark_replaced(const tb_backup *backup, const tombola_step *step) {
  for (uint32_t i = 0; i < step->change_count; i++) {
    const tombola_change_kind kind = step->changes[i].kind;
    if (kind == TOMBOLA_ADD || kind == TOMBOLA_FORK || kind == TOMBOLA_DROP)
      mark_if_missing(backup, step->changes[i].sequence, false);
  }
}

tombola_status tb_replay_missing(tb_backup *backup, const tombola_step *const *steps, size_t count,
                                 tb_served *served, tombola_error *error) {
  const tombola_step *next = steps[count - 1];
  bool is_needed = false;
  for (uint32_t i = 0; i < next->change_count; i++) {
    const tombola_change *change = &next->changes[i];
    is_needed |= mark_if_missing(
        backup, change->kind == TOMBOLA_FORK ? change->source : change->sequence, true);
  }
  for (uint32_t i = 0; next->sequences && i < next->row_count; i++)
    is_needed |= mark_if_missing(backup, next->sequences[i], true);
  if (!is_needed) return TOMBOLA_OK;
  for (size_t i = 0; i < count; i++) unmark_replaced(backup, steps[i]);
  return replay_due(backup, served, error);
}
