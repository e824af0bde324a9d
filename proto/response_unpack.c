/* Unpacks a DecodeResponse into an outcome. The SDK copies an outcome into its caller's arrays, so
 * every length and index is checked against the step first. Unknown fields only add to an answer,
 * and are ignored. */
#include <math.h>
#include <string.h>

#include "core/base/error.h"
#include "core/engine/step.h"
#include "proto/response.h"
#include "tombola/v1/service.pb-c.h"

typedef Tombola__V1__DecodeResponse response;

static tombola_status misfit(const char *field, tombola_error *error) {
  return TB_INVALID(error, "malformed DecodeResponse: `%s` does not fit the step", field);
}

tombola_status tb_status_from_wire(int status) {
  const bool is_known = (unsigned)status < tombola__v1__status__descriptor.n_values;
  return is_known ? (tombola_status)status : TOMBOLA_UNSUPPORTED;
}

static bool is_finish(Tombola__V1__Finish finish) {
  return (uint32_t)finish < tombola__v1__finish__descriptor.n_values;
}

static tombola_status check_lengths(const response *sent, const tombola_step *step,
                                    tombola_error *error) {
  const uint32_t rows = step->row_count;
  const bool wide = sent->beam_width || tb_has_wide_rows(step);
  if (sent->beam_width > TOMBOLA_MAX_BEAM_WIDTH) return misfit("beam_width", error);
  if (sent->most_top_logprobs > step->vocab_size) return misfit("most_top_logprobs", error);
  if (sent->n_statuses != rows) return misfit("statuses", error);
  if (sent->n_unknown_excluded && sent->n_unknown_excluded != rows)
    return misfit("unknown_excluded", error);
  if (sent->n_token_counts != (wide ? rows : 0)) return misfit("token_counts", error);
  if (sent->n_accepted != sent->n_token_counts) return misfit("accepted", error);
  if (sent->n_origins != (wide ? sent->n_tokens : 0)) return misfit("origins", error);
  if (sent->n_finishes != rows) return misfit("finishes", error);
  if (sent->n_seeds != rows) return misfit("seeds", error);
  if (sent->n_positions != rows) return misfit("positions", error);
  if (sent->n_logprobs && sent->n_logprobs != sent->n_tokens) return misfit("logprobs", error);
  if (sent->n_ranks != sent->n_logprobs) return misfit("ranks", error);
  if (sent->n_top_counts != sent->n_logprobs) return misfit("top_counts", error);
  if (sent->n_top_logprobs != sent->n_top_tokens) return misfit("top_logprobs", error);
  return TOMBOLA_OK;
}

static tombola_status get_changes(const response *sent, uint32_t count, tb_change_outcome *changes,
                                  tombola_error *error) {
  for (uint32_t i = 0; i < count; i++) changes[i] = (tb_change_outcome){0};
  for (size_t i = 0; i < sent->n_change_failures; i++) {
    const Tombola__V1__Failure *failure = sent->change_failures[i];
    if (failure->index >= count || !tb_is_failure(tb_status_from_wire(failure->status)))
      return misfit("change_failures", error);
    changes[failure->index] =
        (tb_change_outcome){tb_status_from_wire(failure->status), .message = failure->message};
  }
  return TOMBOLA_OK;
}

static tombola_status get_added(const response *sent, const tombola_step *step,
                                tb_change_outcome *changes, tombola_error *error) {
  size_t used = 0;
  for (uint32_t i = 0; i < step->change_count; i++) {
    if (step->changes[i].kind != TOMBOLA_ADD || changes[i].status) continue;
    const Tombola__V1__Added *added = used < sent->n_added ? sent->added[used++] : NULL;
    if (!added || added->index != i || strlen(added->trie_hash) >= TB_HASH_SIZE ||
        strlen(added->filter_hash) >= TB_HASH_SIZE)
      return misfit("added", error);
    changes[i].seed = added->seed;
    changes[i].unknown_excluded = added->unknown_excluded;
    memcpy(changes[i].trie, added->trie_hash, strlen(added->trie_hash));
    memcpy(changes[i].filter, added->filter_hash, strlen(added->filter_hash));
  }
  return used == sent->n_added ? TOMBOLA_OK : misfit("added", error);
}

static tombola_status get_rows(const response *sent, const tombola_step *step, tb_row_outcome *rows,
                               tombola_error *error) {
  size_t failures = 0;
  for (uint32_t i = 0; i < step->row_count; i++) {
    if (!is_finish(sent->finishes[i])) return misfit("finishes", error);
    rows[i] = (tb_row_outcome){.status = tb_status_from_wire(sent->statuses[i]),
                               .finish = (tombola_finish)sent->finishes[i],
                               .seed = sent->seeds[i],
                               .position = sent->positions[i]};
    if (sent->n_unknown_excluded) rows[i].unknown_excluded = sent->unknown_excluded[i];
    if (!tb_is_failure(rows[i].status)) continue;
    if (failures == sent->n_row_failures || sent->row_failures[failures]->index != i)
      return misfit("row_failures", error);
    rows[i].message = sent->row_failures[failures++]->message;
  }
  return failures == sent->n_row_failures ? TOMBOLA_OK : misfit("row_failures", error);
}

static tombola_status get_slots(const response *sent, const tb_envelope *envelope,
                                tb_row_outcome *rows, tb_slot *slots, tombola_error *error) {
  for (size_t i = 0; i < sent->n_tokens; i++) {
    slots[i] = TB_EMPTY_SLOT;
    slots[i].token = sent->tokens[i];
    if (sent->n_origins) slots[i].origin = sent->origins[i];
    if (slots[i].token < -1 || slots[i].token >= (int64_t)envelope->step->vocab_size)
      return misfit("tokens", error);
    if (slots[i].origin < -1 || slots[i].origin >= TOMBOLA_MAX_BEAM_WIDTH)
      return misfit("origins", error);
  }
  size_t used = 0;
  for (uint32_t i = 0; i < envelope->step->row_count; i++) {
    tb_row_outcome *row = &rows[i];
    if (used == sent->n_tokens) return misfit("tokens", error);
    row->slots = slots + used;
    row->token_count = sent->n_token_counts ? sent->token_counts[i] : row->slots->token >= 0;
    row->accepted = sent->n_accepted ? sent->accepted[i] : 0;
    if (row->token_count > sent->n_tokens - used || row->accepted > row->token_count ||
        (envelope->slot_limit && row->token_count > envelope->slot_limit))
      return misfit("token_counts", error);
    used += tb_slot_count(row);
  }
  return used == sent->n_tokens ? TOMBOLA_OK : misfit("tokens", error);
}

static tombola_status get_logprobs(const response *sent, const tombola_step *step, tb_slot *slots,
                                   tombola_error *error) {
  for (size_t i = 0; i < sent->n_top_tokens; i++)
    if ((uint32_t)sent->top_tokens[i] >= step->vocab_size) return misfit("top_tokens", error);
  size_t used = 0;
  for (size_t i = 0; i < sent->n_logprobs; i++) {
    slots[i].logprob = sent->logprobs[i];
    slots[i].rank = sent->ranks[i];
    slots[i].top_count = sent->top_counts[i];
    if (!slots[i].top_count) continue;
    if (slots[i].top_count > sent->n_top_tokens - used) return misfit("top_counts", error);
    slots[i].top_tokens = sent->top_tokens + used;
    slots[i].top_logprobs = sent->top_logprobs + used;
    used += slots[i].top_count;
  }
  return used == sent->n_top_tokens ? TOMBOLA_OK : misfit("top_counts", error);
}

static tombola_status get_entropies(const response *sent, tb_slot *slots, tombola_error *error) {
  if (sent->n_entropies && sent->n_entropies != sent->n_tokens) return misfit("entropies", error);
  for (size_t i = 0; i < sent->n_entropies; i++) slots[i].entropy = sent->entropies[i];
  return TOMBOLA_OK;
}

static tombola_status get_kept_sets(const response *sent, const tombola_step *step, tb_slot *slots,
                                    tombola_error *error) {
  const size_t count = sent->n_kept_counts;
  if (sent->most_kept_tokens > step->vocab_size) return misfit("most_kept_tokens", error);
  if (count && count != sent->n_tokens) return misfit("kept_counts", error);
  if (sent->n_kept_logprobs != count) return misfit("kept_logprobs", error);
  if (sent->n_kept_listed_counts != count) return misfit("kept_listed_counts", error);
  for (size_t i = 0; i < sent->n_kept_tokens; i++)
    if ((uint32_t)sent->kept_tokens[i] >= step->vocab_size) return misfit("kept_tokens", error);
  size_t used = 0;
  for (size_t i = 0; i < count; i++) {
    slots[i].kept_count = sent->kept_counts[i];
    slots[i].kept_logprob = sent->kept_logprobs[i];
    slots[i].kept_listed = sent->kept_listed_counts[i];
    if (!slots[i].kept_listed) continue;
    if (slots[i].kept_listed > sent->n_kept_tokens - used)
      return misfit("kept_listed_counts", error);
    slots[i].kept_tokens = sent->kept_tokens + used;
    used += slots[i].kept_listed;
  }
  return used == sent->n_kept_tokens ? TOMBOLA_OK : misfit("kept_listed_counts", error);
}

static tombola_status get_endings(const response *sent, uint32_t row_count, tb_row_outcome *rows,
                                  tombola_ending *endings, tombola_error *error) {
  for (size_t i = 0; i < sent->n_endings; i++) {
    const Tombola__V1__Ending *ending = sent->endings[i];
    if (ending->row >= row_count || (i && ending->row < sent->endings[i - 1]->row) ||
        !is_finish(ending->finish))
      return misfit("endings", error);
    endings[i] = (tombola_ending){{ending->tokens, ending->n_tokens},
                                  (tombola_finish)ending->finish,
                                  ending->score,
                                  ending->ranked_score,
                                  {(const char *const *)ending->items, ending->n_items}};
    tombola_endings *own = &rows[ending->row].endings;
    if (!own->count++) own->items = &endings[i];
  }
  return TOMBOLA_OK;
}

static tombola_status get_scores(const response *sent, const tombola_step *step,
                                 tb_row_outcome *rows, tombola_error *error) {
  size_t used = 0;
  for (uint32_t i = 0; i < step->row_count; i++) {
    const size_t count = rows[i].status == TOMBOLA_OK ? tb_row_score_count(step, i) : 0;
    if (!count) continue;
    if (count > sent->n_scores - used) return misfit("scores", error);
    rows[i].scores = sent->scores + used;
    used += count;
  }
  return used == sent->n_scores ? TOMBOLA_OK : misfit("scores", error);
}

tombola_status tb_unpack_decode_response(const grpc_byte_buffer *buffer,
                                         const tb_envelope *envelope, tb_arena *arena,
                                         tb_outcome *outcome, tombola_status *refusal,
                                         tombola_error *error) {
  const tombola_step *step = envelope->step;
  ProtobufCMessage *message;
  *refusal = TOMBOLA_OK;
  TB_TRY(
      tb_unpack(&tombola__v1__decode_response__descriptor, buffer, NULL, arena, &message, error));
  const response *sent = (const response *)message;
  if (sent->failure) {
    const tombola_status status = tb_status_from_wire(sent->failure->status);
    if (!tb_is_failure(status)) return misfit("failure", error);
    *refusal = TB_FAIL(error, status, "%s", sent->failure->message);
    return TOMBOLA_OK;
  }
  TB_TRY(check_lengths(sent, step, error));
  outcome->beam_width = sent->beam_width;
  outcome->top_logprobs = sent->most_top_logprobs;
  outcome->kept_tokens = sent->most_kept_tokens;
  outcome->changes = TB_ARENA_NEW(arena, tb_change_outcome, step->change_count);
  outcome->rows = TB_ARENA_NEW(arena, tb_row_outcome, step->row_count);
  tb_slot *slots = TB_ARENA_NEW(arena, tb_slot, sent->n_tokens);
  tombola_ending *endings = TB_ARENA_NEW(arena, tombola_ending, sent->n_endings);
  if (!outcome->changes || !outcome->rows || !slots || !endings) return TB_NO_MEMORY(error);
  TB_TRY(get_changes(sent, step->change_count, outcome->changes, error));
  TB_TRY(get_added(sent, step, outcome->changes, error));
  TB_TRY(get_rows(sent, step, outcome->rows, error));
  TB_TRY(get_slots(sent, envelope, outcome->rows, slots, error));
  TB_TRY(get_logprobs(sent, step, slots, error));
  TB_TRY(get_entropies(sent, slots, error));
  TB_TRY(get_kept_sets(sent, step, slots, error));
  TB_TRY(get_endings(sent, step->row_count, outcome->rows, endings, error));
  return get_scores(sent, step, outcome->rows, error);
}
