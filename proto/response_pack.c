/* Packs an outcome as a DecodeResponse or a SampleResponse. */
#include <string.h>

#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/response.h"
#include "tombola/v1/service.pb-c.h"

static void put_failure(Tombola__V1__Failure *failure, tombola_status status, const char *message,
                        uint32_t index) {
  failure->status = (Tombola__V1__Status)status;
  failure->message = (char *)message;
  failure->index = index;
}

static size_t scores_of(const tombola_step *step, const tb_outcome *outcome, uint32_t row) {
  return outcome->rows[row].status == TOMBOLA_OK ? tb_row_score_count(step, row) : 0;
}

static bool put_failures(const tombola_step *step, const tb_outcome *outcome,
                         Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  size_t count = 0;
  for (uint32_t i = 0; i < step->change_count; i++)
    count += tb_is_failure(outcome->changes[i].status);
  for (uint32_t i = 0; i < step->row_count; i++) count += tb_is_failure(outcome->rows[i].status);
  out->change_failures = tb_new_messages(&tombola__v1__failure__descriptor, count, arena);
  if (!out->change_failures) return false;
  for (uint32_t i = 0; i < step->change_count; i++) {
    const tb_change_outcome *change = &outcome->changes[i];
    if (tb_is_failure(change->status))
      put_failure(out->change_failures[out->n_change_failures++], change->status, change->message,
                  i);
  }
  out->row_failures = out->change_failures + out->n_change_failures;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const tb_row_outcome *row = &outcome->rows[i];
    if (tb_is_failure(row->status))
      put_failure(out->row_failures[out->n_row_failures++], row->status, row->message, i);
  }
  return true;
}

static bool is_added(const tombola_step *step, const tb_outcome *outcome, uint32_t change) {
  return step->changes[change].kind == TOMBOLA_ADD && !outcome->changes[change].status;
}

static bool put_added(const tombola_step *step, const tb_outcome *outcome,
                      Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  for (uint32_t i = 0; i < step->change_count; i++) out->n_added += is_added(step, outcome, i);
  Tombola__V1__Added **next = out->added =
      tb_new_messages(&tombola__v1__added__descriptor, out->n_added, arena);
  for (uint32_t i = 0; next && i < step->change_count; i++) {
    if (!is_added(step, outcome, i)) continue;
    Tombola__V1__Added *added = *next++;
    added->index = i;
    added->seed = outcome->changes[i].seed;
    added->unknown_excluded = outcome->changes[i].unknown_excluded;
    added->trie_hash = outcome->changes[i].trie;
    added->filter_hash = outcome->changes[i].filter;
  }
  return out->added;
}

static bool put_rows(const tb_row_outcome *rows, uint32_t count, Tombola__V1__DecodeResponse *out,
                     tb_arena *arena) {
  out->n_statuses = out->n_finishes = out->n_seeds = out->n_positions = count;
  out->statuses = TB_ARENA_NEW(arena, Tombola__V1__Status, count);
  out->finishes = TB_ARENA_NEW(arena, Tombola__V1__Finish, count);
  out->seeds = TB_ARENA_NEW(arena, uint64_t, count);
  out->positions = TB_ARENA_NEW(arena, uint32_t, count);
  if (!out->statuses || !out->finishes || !out->seeds || !out->positions) return false;
  for (uint32_t i = 0; i < count; i++) {
    out->statuses[i] = (Tombola__V1__Status)rows[i].status;
    out->finishes[i] = (Tombola__V1__Finish)rows[i].finish;
    out->seeds[i] = rows[i].seed;
    out->positions[i] = rows[i].position;
  }
  return true;
}

static bool put_unknown_excluded(const tb_row_outcome *rows, uint32_t count,
                                 Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  bool any = false;
  for (uint32_t i = 0; i < count; i++) any |= rows[i].unknown_excluded != 0;
  if (!any) return true;
  out->n_unknown_excluded = count;
  out->unknown_excluded = TB_ARENA_NEW(arena, uint32_t, count);
  for (uint32_t i = 0; out->unknown_excluded && i < count; i++)
    out->unknown_excluded[i] = rows[i].unknown_excluded;
  return out->unknown_excluded;
}

/* Every row's slots in turn; NULL if memory runs out. */
static const tb_slot *list_slots(const tb_row_outcome *rows, uint32_t count, tb_arena *arena,
                                 size_t *slot_count) {
  *slot_count = 0;
  for (uint32_t i = 0; i < count; i++) *slot_count += tb_slot_count(&rows[i]);
  tb_slot *slots = TB_ARENA_NEW(arena, tb_slot, *slot_count), *next = slots;
  for (uint32_t i = 0; slots && i < count; i++)
    for (uint32_t slot = 0; slot < tb_slot_count(&rows[i]); slot++)
      *next++ = tb_slot_at(&rows[i], slot);
  return slots;
}

static bool put_tokens(const tombola_step *step, const tb_row_outcome *rows, const tb_slot *slots,
                       Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  out->tokens = TB_ARENA_NEW(arena, int32_t, out->n_tokens);
  if (!out->tokens) return false;
  for (size_t i = 0; i < out->n_tokens; i++) out->tokens[i] = slots[i].token;
  if (!out->beam_width && !tb_has_wide_rows(step)) return true;
  out->n_token_counts = out->n_accepted = step->row_count;
  out->n_origins = out->n_tokens;
  out->token_counts = TB_ARENA_NEW(arena, uint32_t, step->row_count);
  out->accepted = TB_ARENA_NEW(arena, uint32_t, step->row_count);
  out->origins = TB_ARENA_NEW(arena, int32_t, out->n_origins);
  if (!out->token_counts || !out->accepted || !out->origins) return false;
  for (uint32_t i = 0; i < step->row_count; i++) {
    out->token_counts[i] = rows[i].token_count;
    out->accepted[i] = rows[i].accepted;
  }
  for (size_t i = 0; i < out->n_origins; i++) out->origins[i] = slots[i].origin;
  return true;
}

static bool put_logprobs(const tb_slot *slots, size_t count, Tombola__V1__DecodeResponse *out,
                         tb_arena *arena) {
  bool any = false;
  size_t tops = 0;
  for (size_t i = 0; i < count; i++) {
    any |= !isnan(slots[i].logprob);
    tops += slots[i].top_count;
  }
  if (!any && !tops) return true;
  out->n_logprobs = out->n_ranks = out->n_top_counts = count;
  out->n_top_tokens = out->n_top_logprobs = tops;
  out->logprobs = TB_ARENA_NEW(arena, float, count);
  out->ranks = TB_ARENA_NEW(arena, uint32_t, count);
  out->top_counts = TB_ARENA_NEW(arena, uint32_t, count);
  int32_t *tokens = out->top_tokens = TB_ARENA_NEW(arena, int32_t, tops);
  float *logprobs = out->top_logprobs = TB_ARENA_NEW(arena, float, tops);
  if (!out->logprobs || !out->ranks || !out->top_counts || !tokens || !logprobs) return false;
  for (size_t i = 0; i < count; i++) {
    out->logprobs[i] = slots[i].logprob;
    out->ranks[i] = slots[i].rank;
    out->top_counts[i] = slots[i].top_count;
    if (!slots[i].top_count) continue;
    tokens = mempcpy(tokens, slots[i].top_tokens, slots[i].top_count * sizeof *tokens);
    logprobs = mempcpy(logprobs, slots[i].top_logprobs, slots[i].top_count * sizeof *logprobs);
  }
  return true;
}

static bool put_entropies(const tb_slot *slots, size_t count, Tombola__V1__DecodeResponse *out,
                          tb_arena *arena) {
  bool any = false;
  for (size_t i = 0; i < count; i++) any |= !isnan(slots[i].entropy);
  if (!any) return true;
  out->n_entropies = count;
  out->entropies = TB_ARENA_NEW(arena, float, count);
  for (size_t i = 0; out->entropies && i < count; i++) out->entropies[i] = slots[i].entropy;
  return out->entropies;
}

static bool put_kept_sets(const tb_slot *slots, size_t count, Tombola__V1__DecodeResponse *out,
                          tb_arena *arena) {
  for (size_t i = 0; i < count; i++) out->n_kept_tokens += slots[i].kept_listed;
  if (!out->n_kept_tokens) return true;
  out->n_kept_counts = out->n_kept_logprobs = out->n_kept_listed_counts = count;
  out->kept_counts = TB_ARENA_NEW(arena, uint32_t, count);
  out->kept_logprobs = TB_ARENA_NEW(arena, float, count);
  out->kept_listed_counts = TB_ARENA_NEW(arena, uint32_t, count);
  int32_t *tokens = out->kept_tokens = TB_ARENA_NEW(arena, int32_t, out->n_kept_tokens);
  if (!out->kept_counts || !out->kept_logprobs || !out->kept_listed_counts || !tokens) return false;
  for (size_t i = 0; i < count; i++) {
    const uint32_t listed = out->kept_listed_counts[i] = slots[i].kept_listed;
    out->kept_counts[i] = slots[i].kept_count;
    out->kept_logprobs[i] = slots[i].kept_logprob;
    if (listed) tokens = mempcpy(tokens, slots[i].kept_tokens, listed * sizeof *tokens);
  }
  return true;
}

static bool put_endings(const tb_row_outcome *rows, uint32_t count,
                        Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  for (uint32_t i = 0; i < count; i++) out->n_endings += rows[i].endings.count;
  Tombola__V1__Ending **next = out->endings =
      tb_new_messages(&tombola__v1__ending__descriptor, out->n_endings, arena);
  for (uint32_t row = 0; next && row < count; row++) {
    for (size_t i = 0; i < rows[row].endings.count; i++) {
      const tombola_ending *ending = &rows[row].endings.items[i];
      Tombola__V1__Ending *sent = *next++;
      sent->row = row;
      sent->tokens = (int32_t *)ending->tokens.ids;
      sent->n_tokens = ending->tokens.count;
      sent->finish = (Tombola__V1__Finish)ending->finish;
      sent->score = ending->score;
      sent->ranked_score = ending->ranked_score;
      sent->items = (char **)ending->items.ids;
      sent->n_items = ending->items.count;
    }
  }
  return out->endings;
}

static bool put_scores(const tombola_step *step, const tb_outcome *outcome,
                       Tombola__V1__DecodeResponse *out, tb_arena *arena) {
  for (uint32_t i = 0; i < step->row_count; i++) out->n_scores += scores_of(step, outcome, i);
  float *next = out->scores = TB_ARENA_NEW(arena, float, out->n_scores);
  if (!next) return false;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const size_t count = scores_of(step, outcome, i);
    if (count) next = mempcpy(next, outcome->rows[i].scores, count * sizeof *next);
  }
  return true;
}

tombola_status tb_pack_decode_response(const tombola_step *step, const tb_outcome *outcome,
                                       tb_arena *arena, grpc_byte_buffer **buffer,
                                       tombola_error *error) {
  Tombola__V1__DecodeResponse response = TOMBOLA__V1__DECODE_RESPONSE__INIT;
  response.beam_width = outcome->beam_width;
  response.most_top_logprobs = outcome->top_logprobs;
  response.most_kept_tokens = outcome->kept_tokens;
  const tb_slot *slots = list_slots(outcome->rows, step->row_count, arena, &response.n_tokens);
  if (!slots || !put_failures(step, outcome, &response, arena) ||
      !put_added(step, outcome, &response, arena) ||
      !put_rows(outcome->rows, step->row_count, &response, arena) ||
      !put_unknown_excluded(outcome->rows, step->row_count, &response, arena) ||
      !put_tokens(step, outcome->rows, slots, &response, arena) ||
      !put_logprobs(slots, response.n_tokens, &response, arena) ||
      !put_entropies(slots, response.n_tokens, &response, arena) ||
      !put_kept_sets(slots, response.n_tokens, &response, arena) ||
      !put_endings(outcome->rows, step->row_count, &response, arena) ||
      !put_scores(step, outcome, &response, arena))
    return TB_NO_MEMORY(error);
  return tb_pack(&response.base, buffer, error);
}

grpc_byte_buffer *tb_pack_refusal(tombola_status status, const tombola_error *cause) {
  Tombola__V1__Failure failure = TOMBOLA__V1__FAILURE__INIT;
  put_failure(&failure, status, cause->message, 0);
  Tombola__V1__DecodeResponse response = TOMBOLA__V1__DECODE_RESPONSE__INIT;
  response.failure = &failure;
  grpc_byte_buffer *buffer = NULL;
  (void)tb_pack(&response.base, &buffer, NULL); /* fails only past the message limit */
  return buffer;
}

static bool put_sampled_row(const tb_row_outcome *row, uint32_t index, Tombola__V1__SampledRow *out,
                            tb_arena *arena) {
  if (tb_is_failure(row->status)) {
    out->result_case = TOMBOLA__V1__SAMPLED_ROW__RESULT_FAILURE;
    out->failure = tb_new_message(&tombola__v1__failure__descriptor, arena);
    if (out->failure) put_failure(out->failure, row->status, row->message, index);
    return out->failure;
  }
  const tb_slot slot = tb_slot_at(row, 0);
  if (slot.token >= 0) {
    out->result_case = TOMBOLA__V1__SAMPLED_ROW__RESULT_TOKEN;
    out->token = slot.token;
  }
  out->finish = (Tombola__V1__Finish)row->finish;
  out->seed = row->seed;
  if (row->endings.count) {
    out->items = (char **)row->endings.items->items.ids;
    out->n_items = row->endings.items->items.count;
  }
  if (!isnan(slot.entropy)) {
    out->entropy_presence_case = TOMBOLA__V1__SAMPLED_ROW__ENTROPY_PRESENCE_ENTROPY;
    out->entropy = slot.entropy;
  }
  if (slot.kept_count) {
    out->kept_set = tb_new_message(&tombola__v1__kept_set__descriptor, arena);
    if (!out->kept_set) return false;
    out->kept_set->count = slot.kept_count;
    out->kept_set->logprob = slot.kept_logprob;
    out->kept_set->n_tokens = slot.kept_listed;
    out->kept_set->tokens = slot.kept_tokens;
  }
  if (!slot.rank) return true;
  out->logprobs = tb_new_message(&tombola__v1__logprobs__descriptor, arena);
  if (!out->logprobs) return false;
  out->logprobs->logprob = slot.logprob;
  out->logprobs->rank = slot.rank;
  out->logprobs->n_top_tokens = out->logprobs->n_top_logprobs = slot.top_count;
  out->logprobs->top_tokens = slot.top_tokens;
  out->logprobs->top_logprobs = slot.top_logprobs;
  return true;
}

tombola_status tb_pack_sample_response(const tombola_step *step, const tb_outcome *outcome,
                                       tb_arena *arena, grpc_byte_buffer **buffer,
                                       tombola_error *error) {
  Tombola__V1__SampleResponse response = TOMBOLA__V1__SAMPLE_RESPONSE__INIT;
  if (step->row_count) response.unknown_excluded = outcome->rows->unknown_excluded;
  response.n_rows = step->row_count;
  response.rows = tb_new_messages(&tombola__v1__sampled_row__descriptor, step->row_count, arena);
  if (!response.rows) return TB_NO_MEMORY(error);
  for (uint32_t i = 0; i < step->row_count; i++)
    if (!put_sampled_row(&outcome->rows[i], i, response.rows[i], arena)) return TB_NO_MEMORY(error);
  return tb_pack(&response.base, buffer, error);
}
