#include "client/served/backup.h"

#include <string.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/engine/step.h"
#include "core/settings/table.h"

/* ---- One sequence -------------------------------------------------------------------------- */

static void destroy(tb_saved_sequence *saved) {
  tb_config_free(&saved->config);
  tb_free(saved->tokens);
  tb_free((void *)saved->excluded.ids);
  tb_free(saved);
}

static tombola_status append(tb_saved_sequence *saved, tombola_tokens tokens) {
  if (!tokens.count) return TOMBOLA_OK;
  if (!TB_RESERVE(saved->tokens, saved->capacity, saved->length + tokens.count))
    return TOMBOLA_OUT_OF_MEMORY;
  memcpy(saved->tokens + saved->length, tokens.ids, tokens.count * sizeof *tokens.ids);
  saved->length += tokens.count;
  return TOMBOLA_OK;
}

static tombola_status set_settings(tb_saved_sequence *saved, const tombola_settings *settings) {
  tb_config_free(&saved->config);
  if (tb_has_seed(settings)) saved->seed = settings->seed;
  return tb_config_set(&saved->config, settings ? settings : &tb_default_settings, NULL);
}

static tombola_status save_excluded(tb_saved_sequence *saved, tombola_items excluded) {
  if (!excluded.count) return TOMBOLA_OK;
  size_t bytes = excluded.count * sizeof *excluded.ids;
  for (size_t i = 0; i < excluded.count; i++) bytes += strlen(excluded.ids[i]) + 1;
  const char **ids = (const char **)tb_malloc(bytes);
  if (!ids) return TOMBOLA_OUT_OF_MEMORY;
  char *text = (char *)(ids + excluded.count);
  for (size_t i = 0; i < excluded.count; i++) {
    ids[i] = text;
    text = stpcpy(text, excluded.ids[i]) + 1;
  }
  saved->excluded = (tombola_items){ids, excluded.count};
  saved->excluded_bytes = bytes;
  return TOMBOLA_OK;
}

/* Saves all of a state but its settings. */
static tombola_status save_state(tb_saved_sequence *saved, const tombola_state *state,
                                 const char trie[TB_HASH_SIZE], const char filter[TB_HASH_SIZE],
                                 uint64_t seed) {
  saved->seed = seed;
  saved->prompt_length = state->prompt.count;
  memcpy(saved->trie, trie, sizeof saved->trie);
  memcpy(saved->filter, filter, sizeof saved->filter);
  /* Room for one more keeps `tokens` from being NULL. */
  if (!TB_RESERVE(saved->tokens, saved->capacity, state->prompt.count + state->output.count + 1))
    return TOMBOLA_OUT_OF_MEMORY;
  TB_TRY(append(saved, state->prompt));
  TB_TRY(append(saved, state->output));
  return save_excluded(saved, state->excluded);
}

tombola_state tb_saved_state(const tb_saved_sequence *saved, tombola_settings *settings) {
  *settings = saved->config.settings;
  settings->seed = saved->seed;
  settings->seed_is_literal = true;
  return (tombola_state){
      .settings = settings,
      .prompt = {saved->tokens, saved->prompt_length},
      .output = {saved->tokens + saved->prompt_length, saved->length - saved->prompt_length},
      .sample_index = saved->sample_index,
      .trie = *saved->trie ? saved->trie : NULL,
      .excluded = saved->excluded,
      .filter = *saved->filter ? saved->filter : NULL,
  };
}

/* ---- The set ------------------------------------------------------------------------------- */

tb_saved_sequence *tb_backup_find(const tb_backup *backup, uint64_t id) {
  const uint32_t slot = tb_id_map_find(&backup->slots, id);
  return slot == TB_ABSENT ? NULL : backup->items[slot];
}

static void drop(tb_backup *backup, tb_saved_sequence *saved) {
  const uint32_t slot = tb_id_map_find(&backup->slots, saved->id);
  backup->items[slot] = backup->items[--backup->count];
  tb_id_map_set(&backup->slots, backup->items[slot]->id, slot);
  tb_id_map_remove(&backup->slots, saved->id);
  destroy(saved);
}

/* `source` is NULL unless the change is a fork. The new id may be that of a sequence which was not
 * restored: the server has accepted it as free, so the new sequence replaces that one. */
static tombola_status add(tb_backup *backup, const tombola_change *change,
                          const tb_saved_sequence *source, const tb_change_outcome *outcome) {
  tb_saved_sequence *replaced = tb_backup_find(backup, change->sequence);
  if (replaced && replaced == source) return TOMBOLA_INVALID_ARGUMENT;
  if (replaced) drop(backup, replaced);
  if (!TB_RESERVE(backup->items, backup->capacity, backup->count + 1) ||
      !tb_id_map_reserve(&backup->slots, backup->capacity))
    return TOMBOLA_OUT_OF_MEMORY;
  tb_saved_sequence *saved = tb_calloc(1, sizeof *saved);
  if (!saved) return TOMBOLA_OUT_OF_MEMORY;
  saved->id = change->sequence;
  saved->sample_index = change->state.sample_index;
  tb_id_map_set(&backup->slots, saved->id, (uint32_t)backup->count);
  backup->items[backup->count++] = saved;
  if (!source) {
    TB_TRY(set_settings(saved, change->state.settings));
    return save_state(saved, &change->state, outcome->trie, outcome->filter, outcome->seed);
  }
  tb_config_share(&saved->config, &source->config);
  tombola_settings settings;
  const tombola_state state = tb_saved_state(source, &settings);
  return save_state(saved, &state, source->trie, source->filter, source->seed);
}

void tb_backup_free(tb_backup *backup) {
  for (size_t i = 0; i < backup->count; i++) destroy(backup->items[i]);
  tb_free((void *)backup->items);
  tb_id_map_free(&backup->slots);
  tb_arena_free(&backup->messages);
}

/* ---- Following a step ---------------------------------------------------------------------- */

/* Whether the server gave this status because the sequence was not restored. */
static bool was_not_restored(const tb_saved_sequence *saved, tombola_status status) {
  return status == TOMBOLA_UNKNOWN_SEQUENCE && saved && saved->refusal;
}

/* The message is copied, since a later change of the step may drop the sequence. */
static void explain(tb_backup *backup, const tb_saved_sequence *saved, tombola_status *status,
                    const char **message) {
  const char *copy = tb_arena_copy(&backup->messages, &saved->reason, 1, sizeof saved->reason);
  *status = saved->refusal;
  *message = copy ? copy : tombola_status_name(*status);
}

/* The server has checked the change, so this checks only what keeps the copy's memory safe. */
static tombola_status follow_change(tb_backup *backup, const tombola_change *change,
                                    tb_change_outcome *outcome) {
  const tombola_change_kind kind = change->kind;
  tb_saved_sequence *saved =
      tb_backup_find(backup, kind == TOMBOLA_FORK ? change->source : change->sequence);
  if (was_not_restored(saved, outcome->status)) {
    if (kind == TOMBOLA_DROP)
      *outcome = (tb_change_outcome){0};
    else
      explain(backup, saved, &outcome->status, &outcome->message);
  }
  if (outcome->status) return TOMBOLA_OK;
  if (kind == TOMBOLA_ADD) return add(backup, change, NULL, outcome);
  if (!saved) return TOMBOLA_UNKNOWN_SEQUENCE;
  switch (kind) {
    case TOMBOLA_FORK:
      return add(backup, change, saved, outcome);
    case TOMBOLA_UPDATE:
      return set_settings(saved, change->state.settings);
    case TOMBOLA_APPEND:
      return append(saved, change->state.output);
    case TOMBOLA_TRUNCATE:
      if (change->position > saved->length - saved->prompt_length) return TOMBOLA_WRONG_POSITION;
      saved->length = saved->prompt_length + change->position;
      return TOMBOLA_OK;
    case TOMBOLA_DROP:
      drop(backup, saved);
      return TOMBOLA_OK;
    default:
      return TOMBOLA_INVALID_ARGUMENT;
  }
}

static tombola_status follow_row(tb_backup *backup, uint64_t id, tombola_row_kind kind,
                                 tb_row_outcome *row) {
  tb_saved_sequence *saved = tb_backup_find(backup, id);
  if (was_not_restored(saved, row->status)) {
    if (saved->is_finished_search)
      *row = (tb_row_outcome){
          .status = TOMBOLA_FINISHED, .finish = TOMBOLA_FINISH_SEARCH_DONE, .seed = saved->seed};
    else
      explain(backup, saved, &row->status, &row->message);
  }
  const bool appends = kind == TOMBOLA_DRAW || kind == TOMBOLA_VERIFY;
  if (row->status || (!appends && kind != TOMBOLA_BEAM)) return TOMBOLA_OK;
  if (!saved) return TOMBOLA_UNKNOWN_SEQUENCE;
  saved->is_finished_search = row->finish == TOMBOLA_FINISH_SEARCH_DONE;
  if (saved->config.settings.beam_width)
    return TOMBOLA_OK; /* its tokens are beams, and no output */
  for (uint32_t i = 0; i < row->token_count; i++)
    TB_TRY(append(saved, (tombola_tokens){&row->slots[i].token, 1}));
  return TOMBOLA_OK;
}

/* Not inlined, so that none of its arithmetic moves outside the caller's floating-point mode. */
__attribute__((noinline)) static tombola_status follow_step(tb_backup *backup,
                                                            const tombola_step *step,
                                                            tb_outcome *outcome) {
  for (uint32_t i = 0; i < step->change_count; i++)
    TB_TRY(follow_change(backup, &step->changes[i], &outcome->changes[i]));
  for (uint32_t i = 0; step->sequences && i < step->row_count; i++)
    TB_TRY(follow_row(backup, step->sequences[i], tb_row_kind(step, i), &outcome->rows[i]));
  return TOMBOLA_OK;
}

void tb_backup_follow(tb_backup *backup, const tombola_step *step, tb_outcome *outcome) {
  if (backup->status) return;
  tb_arena_reset(&backup->messages);
  const tb_float_mode mode = tb_float_mode_enter();
  backup->status = follow_step(backup, step, outcome);
  if (backup->status) backup->has_missing = false; /* the copy can no longer be replayed */
  tb_float_mode_leave(&mode);
}
