/* Packs a step as a DecodeRequest. The message points at the step's arrays, which it only reads. */
#include "core/base/error.h"
#include "core/engine/step.h"
#include "core/settings/table.h"
#include "proto/request.h"
#include "proto/settings.h"
#include "tombola/v1/service.pb-c.h"

_Static_assert(sizeof(Tombola__V1__RowKind) == sizeof(tombola_row_kind), "kinds go unconverted");

static bool put_state(const tombola_state *state, Tombola__V1__State *out, tb_arena *arena) {
  out->prompt = (int32_t *)state->prompt.ids;
  out->n_prompt = state->prompt.count;
  out->output = (int32_t *)state->output.ids;
  out->n_output = state->output.count;
  out->sample_index = state->sample_index;
  if (state->trie) out->trie = (char *)state->trie;
  if (state->filter) out->filter = (char *)state->filter;
  out->excluded_items = (char **)state->excluded.ids;
  out->n_excluded_items = state->excluded.count;
  if (state->settings) out->settings = tb_settings_to_wire(state->settings, arena);
  return !state->settings || out->settings;
}

static bool put_change(const tombola_change *change, tb_seed_source *seeds,
                       Tombola__V1__Change *out, tb_arena *arena) {
  out->kind = (Tombola__V1__ChangeKind)change->kind;
  out->sequence = change->sequence;
  out->source = change->source;
  out->position = change->position;
  tombola_state state = change->state;
  tombola_settings seeded;
  if (change->kind == TOMBOLA_ADD && !tb_has_seed(state.settings)) {
    seeded = state.settings ? *state.settings : tb_default_settings;
    seeded.seed = tb_random_seed(seeds);
    state.settings = &seeded;
  }
  out->state = tb_new_message(&tombola__v1__state__descriptor, arena);
  return out->state && put_state(&state, out->state, arena);
}

static bool put_changes(const tombola_step *step, tb_seed_source *seeds,
                        Tombola__V1__DecodeRequest *request, tb_arena *arena) {
  request->n_changes = step->change_count;
  request->changes = tb_new_messages(&tombola__v1__change__descriptor, step->change_count, arena);
  if (!request->changes) return false;
  for (uint32_t i = 0; i < step->change_count; i++)
    if (!put_change(&step->changes[i], seeds, request->changes[i], arena)) return false;
  return true;
}

static bool put_sparse_rows(const tombola_step *step, Tombola__V1__DecodeRequest *request,
                            tb_arena *arena) {
  request->n_sparse_rows = step->sparse_count;
  request->sparse_rows =
      tb_new_messages(&tombola__v1__sparse_row__descriptor, step->sparse_count, arena);
  for (uint32_t i = 0; request->sparse_rows && i < step->sparse_count; i++) {
    const tombola_sparse_row *row = &step->sparse[i];
    Tombola__V1__SparseRow *out = request->sparse_rows[i];
    out->ids = (int32_t *)row->ids;
    out->logits = (float *)row->logits;
    out->n_ids = out->n_logits = row->count;
    out->partial = row->partial;
    if (!row->has_log_normalizer) continue;
    out->log_normalizer_presence_case =
        TOMBOLA__V1__SPARSE_ROW__LOG_NORMALIZER_PRESENCE_LOG_NORMALIZER;
    out->log_normalizer = row->log_normalizer;
  }
  return request->sparse_rows;
}

static bool put_rows(const tombola_step *step, Tombola__V1__DecodeRequest *request,
                     tb_arena *arena) {
  const uint32_t rows = step->row_count;
  request->row_count_presence_case = TOMBOLA__V1__DECODE_REQUEST__ROW_COUNT_PRESENCE_ROW_COUNT;
  request->row_count = rows;
  request->sequences = (uint64_t *)step->sequences;
  request->n_sequences = step->sequences ? rows : 0;
  request->kinds = (Tombola__V1__RowKind *)step->kinds;
  request->n_kinds = step->kinds ? rows : 0;
  request->logits_rows = (uint32_t *)step->logits_rows;
  request->n_logits_rows = step->logits_rows ? rows : 0;
  request->logits_counts = (uint32_t *)step->logits_counts;
  request->n_logits_counts = step->logits_counts ? rows : 0;
  request->mask_rows = (int32_t *)step->mask_rows;
  request->n_mask_rows = step->mask_rows ? rows : 0;
  request->positions = (int64_t *)step->positions;
  request->n_positions = step->positions ? rows : 0;
  if (!step->score_tokens) return true;
  request->n_score_tokens = rows;
  request->score_tokens = tb_new_messages(&tombola__v1__token_list__descriptor, rows, arena);
  for (uint32_t i = 0; request->score_tokens && i < rows; i++)
    tb_tokens_to_wire(tb_row_score_tokens(step, i), request->score_tokens[i]);
  return request->score_tokens;
}

static bool put_probabilities(const tombola_step *step, Tombola__V1__DecodeRequest *request,
                              tb_arena *arena) {
  const uint32_t count = step->draft_probability_count;
  request->n_draft_probabilities = count;
  request->draft_probabilities =
      tb_new_messages(&tombola__v1__probabilities__descriptor, count, arena);
  for (uint32_t i = 0; request->draft_probabilities && i < count; i++) {
    const tombola_probabilities *row = &step->draft_probabilities[i];
    Tombola__V1__Probabilities *out = request->draft_probabilities[i];
    out->ids = (int32_t *)row->ids;
    out->probabilities = (float *)row->probabilities;
    out->n_ids = out->n_probabilities = row->count;
  }
  return request->draft_probabilities;
}

static bool put_drafts(const tombola_step *step, Tombola__V1__DecodeRequest *request,
                       tb_arena *arena) {
  request->n_drafts = step->row_count;
  request->drafts = tb_new_messages(&tombola__v1__drafts__descriptor, step->row_count, arena);
  for (uint32_t i = 0; request->drafts && i < step->row_count; i++) {
    const tombola_drafts drafts = tb_row_drafts(step, i);
    Tombola__V1__Drafts *out = request->drafts[i];
    out->tokens = (int32_t *)drafts.tokens.ids;
    out->n_tokens = drafts.tokens.count;
    out->parents = (int32_t *)drafts.parents;
    out->n_parents = drafts.parents ? drafts.tokens.count : 0;
    if (!drafts.has_q) continue;
    out->first_q_row_presence_case = TOMBOLA__V1__DRAFTS__FIRST_Q_ROW_PRESENCE_FIRST_Q_ROW;
    out->first_q_row = drafts.first_q_row;
  }
  return request->drafts;
}

static tb_bulk bulk_of(uint32_t field, const tombola_step *step, const tb_placement *placement,
                       tb_matrix_kind kind) {
  const tb_matrix matrix = tb_matrix_of(step, kind);
  return (tb_bulk){field, matrix.data, placement->places[kind].region ? 0 : matrix.rows,
                   matrix.width * matrix.value_bytes, matrix.stride * matrix.value_bytes};
}

/* Leaves out what a row's state shares with the one before, so that it is sent and held once. */
static bool put_row_state(const tombola_state *given, const tombola_state *before,
                          Tombola__V1__State *out, tb_arena *arena) {
  tombola_state state = *given;
  out->same_history = before && tb_same_history(given, before);
  if (out->same_history) state.prompt = state.output = (tombola_tokens){0};
  out->same_lists =
      before && tb_same_lists(given, before) && !tb_same_lists(given, &(tombola_state){0});
  tombola_settings scalars;
  if (out->same_lists) {
    scalars = state.settings ? *state.settings : tb_default_settings;
    tb_take_lists(&scalars, &tb_default_settings);
    state =
        (tombola_state){&scalars, state.prompt, state.output, .sample_index = state.sample_index};
  }
  return put_state(&state, out, arena);
}

static bool put_stateless_rows(const tombola_step *step, tb_seed_source *seeds,
                               Tombola__V1__DecodeRequest *request, tb_arena *arena) {
  request->n_states = step->state_count;
  request->states = tb_new_messages(&tombola__v1__state__descriptor, step->state_count, arena);
  if (!request->states) return false;
  for (uint32_t i = 0; i < step->state_count; i++)
    if (!put_row_state(&step->states[i], i ? &step->states[i - 1] : NULL, request->states[i],
                       arena))
      return false;

  if (tb_rows_share_a_seed(step))
    return true; /* Copying it to each row would make them draw alike. */
  request->n_seeds = step->row_count;
  request->seeds = (uint64_t *)step->seeds;
  if (step->seeds) return true;
  request->seeds = TB_ARENA_NEW(arena, uint64_t, step->row_count);
  for (uint32_t i = 0; request->seeds && i < step->row_count; i++) {
    const tombola_settings *settings =
        step->state_count ? step->states[step->state_count > 1 ? i : 0].settings : NULL;
    request->seeds[i] = tb_has_seed(settings) ? settings->seed : tb_random_seed(seeds);
  }
  return request->seeds;
}

static bool has_stateless_trie(const tombola_step *step) {
  for (uint32_t i = 0; i < step->state_count; i++)
    if (step->states[i].trie) return true;
  return false;
}

tombola_status tb_pack_placed_step(const tb_envelope *envelope, const tb_placement *placement,
                                   tb_seed_source *seeds, tb_arena *arena, tb_loans *loans,
                                   grpc_byte_buffer **buffer, tombola_error *error) {
  const tombola_step *step = envelope->step;
  Tombola__V1__DecodeRequest request = TOMBOLA__V1__DECODE_REQUEST__INIT;
  if (!put_changes(step, seeds, &request, arena)) return TB_NO_MEMORY(error);
  request.vocab_size = step->vocab_size;
  if (!step->row_count) return tb_pack(&request.base, buffer, error);

  request.dtype = (Tombola__V1__Dtype)step->logits.dtype;
  request.mask_count = step->masks.rows;
  request.draft_vocab_size = step->draft_vocab_size;
  request.draft_dtype = (Tombola__V1__Dtype)step->draft_logits.dtype;
  /* A sequence ends only once, so this is sent only where it saves on every step. A server that
   * does not know the field refuses the step. */
  request.omit_endings = envelope->omits_endings && has_stateless_trie(step);
  if (step->kinds || step->sequences) request.max_row_tokens = envelope->slot_limit;
  if (!put_sparse_rows(step, &request, arena) || !put_rows(step, &request, arena) ||
      !put_probabilities(step, &request, arena) ||
      !tb_placement_to_wire(placement, step, &request, arena) ||
      (step->drafts && !put_drafts(step, &request, arena)) ||
      (!step->sequences && !put_stateless_rows(step, seeds, &request, arena)))
    return TB_NO_MEMORY(error);
  const tb_bulk bulks[] = {bulk_of(TB_DECODE_MASKS_FIELD, step, placement, TB_MASKS),
                           bulk_of(TB_DECODE_LOGITS_FIELD, step, placement, TB_LOGITS),
                           bulk_of(TB_DECODE_DRAFT_LOGITS_FIELD, step, placement, TB_DRAFT_LOGITS)};
  return tb_pack_with_bulk(&request.base, bulks, sizeof bulks / sizeof *bulks, loans, buffer,
                           error);
}

grpc_byte_buffer *tb_pack_announcement(size_t next_request_bytes) {
  Tombola__V1__DecodeRequest request = TOMBOLA__V1__DECODE_REQUEST__INIT;
  request.next_request_bytes = next_request_bytes;
  grpc_byte_buffer *buffer = NULL;
  (void)tb_pack(&request.base, &buffer, NULL); /* only a large message fails */
  return buffer;
}
