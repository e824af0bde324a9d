/* Unpacks a DecodeRequest or a SampleRequest into a step. A message's size keeps its counts below
 * 2^32. */
#include "core/base/error.h"
#include "core/engine/step.h"
#include "core/settings/table.h"
#include "proto/request.h"
#include "proto/settings.h"
#include "tombola/v1/service.pb-c.h"

/* `before` is NULL unless this is a stateless row's state, after the first. */
static tombola_status get_state(const Tombola__V1__State *sent, const tombola_state *before,
                                tombola_state *state, tb_arena *arena, tombola_error *error) {
  tombola_settings *settings = NULL;
  if (sent->settings || sent->same_lists) {
    settings = sent->settings ? tb_settings_from_wire(sent->settings, arena)
                              : tb_arena_copy(arena, &tb_default_settings, 1, sizeof *settings);
    if (!settings) return TB_NO_MEMORY(error);
  }
  *state = (tombola_state){
      .settings = settings,
      .prompt = {sent->prompt, sent->n_prompt},
      .output = {sent->output, sent->n_output},
      .sample_index = sent->sample_index,
      .trie = *sent->trie ? sent->trie : NULL,
      .filter = *sent->filter ? sent->filter : NULL,
      .excluded = {(const char *const *)sent->excluded_items, sent->n_excluded_items},
  };
  if (!sent->same_history && !sent->same_lists) return TOMBOLA_OK;
  if (!before)
    return TB_INVALID(error, "same_history and same_lists are only for `states` after the first");
  if ((sent->same_history && (sent->n_prompt || sent->n_output)) ||
      (sent->same_lists && !tb_same_lists(state, &(tombola_state){0})))
    return TB_INVALID(error,
                      "a state gives what its same_history or same_lists replaces; leave that out");
  if (sent->same_history) {
    state->prompt = before->prompt;
    state->output = before->output;
  }
  if (sent->same_lists) {
    if (before->settings) tb_take_lists(settings, before->settings);
    state->trie = before->trie;
    state->filter = before->filter;
    state->excluded = before->excluded;
  }
  return TOMBOLA_OK;
}

static tombola_status get_states(Tombola__V1__State *const *sent, size_t count, tb_arena *arena,
                                 tombola_step *step, tombola_error *error) {
  tombola_state *states = TB_ARENA_NEW(arena, tombola_state, count);
  if (!states) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < count; i++)
    TB_TRY(get_state(sent[i], i ? &states[i - 1] : NULL, &states[i], arena, error));
  step->states = count ? states : NULL;
  step->state_count = (uint32_t)count;
  return TOMBOLA_OK;
}

static tombola_status get_changes(const Tombola__V1__DecodeRequest *request, tb_arena *arena,
                                  tombola_step *step, tombola_error *error) {
  tombola_change *changes = TB_ARENA_NEW(arena, tombola_change, request->n_changes);
  if (!changes) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < request->n_changes; i++) {
    const Tombola__V1__Change *sent = request->changes[i];
    changes[i] = (tombola_change){.kind = (tombola_change_kind)sent->kind,
                                  .sequence = sent->sequence,
                                  .source = sent->source,
                                  .position = sent->position};
    if (sent->state) TB_TRY(get_state(sent->state, NULL, &changes[i].state, arena, error));
  }
  step->changes = changes;
  step->change_count = (uint32_t)request->n_changes;
  return TOMBOLA_OK;
}

static tombola_status get_dtype(Tombola__V1__Dtype sent, tombola_logits *logits,
                                tombola_error *error) {
  if (!protobuf_c_enum_descriptor_get_value(&tombola__v1__dtype__descriptor, (int)sent))
    return TB_INVALID(error, "dtype %d is not f32, f16 or bf16", (int)sent);
  logits->dtype = (tombola_dtype)sent;
  return TOMBOLA_OK;
}

/* The step's logits.dtype must be set already. */
static tombola_status count_dense_rows(const char *name, const tb_pieces *pieces,
                                       uint32_t vocab_size, tombola_logits *logits,
                                       tombola_error *error) {
  const size_t bytes = tb_pieces_bytes(pieces);
  if (!bytes) return TOMBOLA_OK;
  const size_t value_bytes = tb_dtype_bytes(logits->dtype), row_bytes = vocab_size * value_bytes;
  if (!row_bytes || bytes % row_bytes)
    return TB_INVALID(error, "%zu bytes of %s are not whole rows of vocab_size %u x %zu bytes",
                      bytes, name, vocab_size, value_bytes);
  logits->data = pieces->items;
  logits->rows = (uint32_t)(bytes / row_bytes);
  return TOMBOLA_OK;
}

static tombola_status get_draft_rows(const Tombola__V1__DecodeRequest *request, tb_arena *arena,
                                     tb_request *out, tombola_error *error) {
  tombola_step *step = &out->step;
  step->draft_vocab_size = request->draft_vocab_size;
  TB_TRY(get_dtype(request->draft_dtype, &step->draft_logits, error));
  TB_TRY(count_dense_rows("draft_logits", &out->draft_logits, tb_draft_vocab_size(step),
                          &step->draft_logits, error));
  const size_t count = request->n_draft_probabilities;
  tombola_probabilities *rows = TB_ARENA_NEW(arena, tombola_probabilities, count);
  if (!rows) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < count; i++) {
    const Tombola__V1__Probabilities *sent = request->draft_probabilities[i];
    if (sent->n_ids != sent->n_probabilities)
      return TB_INVALID(error, "draft_probabilities %zu has %zu ids and %zu probabilities", i,
                        sent->n_ids, sent->n_probabilities);
    rows[i] = (tombola_probabilities){sent->ids, sent->probabilities, (uint32_t)sent->n_ids};
  }
  step->draft_probabilities = rows;
  step->draft_probability_count = (uint32_t)count;
  return TOMBOLA_OK;
}

static tombola_status get_drafts(const Tombola__V1__DecodeRequest *request, tb_arena *arena,
                                 tombola_step *step, tombola_error *error) {
  if (!request->n_drafts) return TOMBOLA_OK;
  tombola_drafts *drafts = TB_ARENA_NEW(arena, tombola_drafts, request->n_drafts);
  if (!drafts) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < request->n_drafts; i++) {
    const Tombola__V1__Drafts *sent = request->drafts[i];
    if (sent->n_parents && sent->n_parents != sent->n_tokens)
      return TB_INVALID(error, "row %zu has %zu draft tokens and %zu parents", i, sent->n_tokens,
                        sent->n_parents);
    drafts[i] = (tombola_drafts){{sent->tokens, sent->n_tokens},
                                 sent->parents,
                                 sent->first_q_row_presence_case != 0,
                                 sent->first_q_row};
  }
  step->drafts = drafts;
  return TOMBOLA_OK;
}

static tombola_status get_sparse_rows(Tombola__V1__SparseRow *const *sent, size_t count,
                                      tb_arena *arena, tombola_step *step, tombola_error *error) {
  tombola_sparse_row *rows = TB_ARENA_NEW(arena, tombola_sparse_row, count);
  if (!rows) return TB_NO_MEMORY(error);
  for (size_t i = 0; i < count; i++) {
    if (sent[i]->n_ids != sent[i]->n_logits)
      return TB_INVALID(error, "sparse row %zu has %zu ids and %zu logits", i, sent[i]->n_ids,
                        sent[i]->n_logits);
    rows[i] = (tombola_sparse_row){
        .ids = sent[i]->ids,
        .logits = sent[i]->logits,
        .count = (uint32_t)sent[i]->n_ids,
        .has_log_normalizer = sent[i]->log_normalizer_presence_case != 0,
        .log_normalizer = sent[i]->log_normalizer,
        .partial = sent[i]->partial,
    };
  }
  step->sparse = rows;
  step->sparse_count = (uint32_t)count;
  return TOMBOLA_OK;
}

static tombola_status get_masks(const Tombola__V1__DecodeRequest *request, tombola_step *step,
                                tombola_error *error) {
  static const int32_t no_words[1];
  const size_t bytes = request->masks.len, column_bytes = request->mask_count * sizeof(int32_t);
  if (!bytes && !column_bytes) return TOMBOLA_OK;
  if (!column_bytes || bytes % column_bytes)
    return TB_INVALID(error, "%zu bytes of masks are not mask_count %u masks of whole words", bytes,
                      request->mask_count);
  step->masks = (tombola_masks){.data = bytes ? (const int32_t *)request->masks.data : no_words,
                                .rows = request->mask_count,
                                .words = (uint32_t)(bytes / column_bytes)};
  return TOMBOLA_OK;
}

static tombola_status check_row_arrays(const Tombola__V1__DecodeRequest *request, uint32_t rows,
                                       tombola_error *error) {
  const struct {
    const char *name;
    size_t count;
  } arrays[] = {
      {"sequences", request->n_sequences},
      {"kinds", request->n_kinds},
      {"logits_rows", request->n_logits_rows},
      {"logits_counts", request->n_logits_counts},
      {"drafts", request->n_drafts},
      {"mask_rows", request->n_mask_rows},
      {"positions", request->n_positions},
      {"score_tokens", request->n_score_tokens},
      {"seeds", request->n_seeds},
  };
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
    if (arrays[i].count && arrays[i].count != rows)
      return TB_INVALID(error, "%s has %zu entries for %u rows", arrays[i].name, arrays[i].count,
                        rows);
  return TOMBOLA_OK;
}

/* protobuf-c leaves an empty array NULL, which to a step means the default. */
static tombola_status get_rows(const Tombola__V1__DecodeRequest *request, tb_arena *arena,
                               tombola_step *step, tombola_error *error) {
  step->row_count = step->logits.rows + step->sparse_count;
  if (request->n_kinds) step->row_count = (uint32_t)request->n_kinds;
  if (request->n_sequences) step->row_count = (uint32_t)request->n_sequences;
  if (request->row_count_presence_case) step->row_count = request->row_count;
  TB_TRY(check_row_arrays(request, step->row_count, error));
  step->sequences = request->sequences;
  step->kinds = (const tombola_row_kind *)request->kinds;
  step->logits_rows = request->logits_rows;
  step->logits_counts = request->logits_counts;
  step->mask_rows = request->mask_rows;
  step->positions = request->positions;
  step->seeds = request->seeds;
  if (!request->n_score_tokens) return TOMBOLA_OK;
  step->score_tokens = tb_token_lists_from_wire(request->score_tokens, step->row_count, arena);
  return step->score_tokens ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* f32 values that are labelled as f16 make twice as many rows, which would draw plausible tokens.
 * So rows that nothing reads are refused, unless the request lays its rows out itself. */
static tombola_status check_plain_rows(const Tombola__V1__DecodeRequest *request,
                                       const tombola_step *step, tombola_error *error) {
  const bool is_laid_out = request->row_count_presence_case || request->logits_region ||
                           step->kinds || step->drafts || step->logits_rows || step->logits_counts;
  if (is_laid_out || step->logits.rows <= step->row_count) return TOMBOLA_OK;
  return TB_INVALID(error,
                    "logits has %u rows of %zu-byte values for %u sequences; check dtype and "
                    "vocab_size, or give row_count to leave rows unread",
                    step->logits.rows, tb_dtype_bytes(step->logits.dtype), step->row_count);
}

/* `draft_field` is 0 if the message has none. */
static tombola_status unpack(const ProtobufCMessageDescriptor *type, uint32_t logits_field,
                             uint32_t draft_field, const grpc_byte_buffer *buffer, tb_arena *arena,
                             ProtobufCMessage **message, tb_request *out, tombola_error *error) {
  tb_uncopied bulks[] = {{.field = logits_field}, {.field = draft_field}, {0}};
  TB_TRY(tb_unpack(type, buffer, bulks, arena, message, error));
  *out = (tb_request){
      .envelope = {.step = &out->step, .logits = &out->logits, .draft_logits = &out->draft_logits},
      .step = TOMBOLA_STEP_INIT,
      .logits = bulks[0].pieces,
      .draft_logits = bulks[1].pieces};
  return tb_refuse_unknown_fields(*message, error);
}

tombola_status tb_unpack_decode_request(const grpc_byte_buffer *buffer, tb_arena *arena,
                                        tb_request *out, tombola_error *error) {
  ProtobufCMessage *message;
  TB_TRY(unpack(&tombola__v1__decode_request__descriptor, TB_DECODE_LOGITS_FIELD,
                TB_DECODE_DRAFT_LOGITS_FIELD, buffer, arena, &message, out, error));
  const Tombola__V1__DecodeRequest *request = (const Tombola__V1__DecodeRequest *)message;
  tombola_step *step = &out->step;
  step->vocab_size = request->vocab_size;
  TB_TRY(get_changes(request, arena, step, error));
  TB_TRY(get_dtype(request->dtype, &step->logits, error));
  TB_TRY(count_dense_rows("logits", &out->logits, step->vocab_size, &step->logits, error));
  TB_TRY(get_sparse_rows(request->sparse_rows, request->n_sparse_rows, arena, step, error));
  TB_TRY(get_masks(request, step, error));
  TB_TRY(get_draft_rows(request, arena, out, error));
  TB_TRY(tb_placement_from_wire(request, step, &out->placement, error));
  if (request->logits_region) out->envelope.logits = NULL;
  if (request->draft_logits_region) out->envelope.draft_logits = NULL;
  out->opens_regions = request->open_regions;
  out->next_request_bytes = request->next_request_bytes;
  TB_TRY(get_rows(request, arena, step, error));
  TB_TRY(get_drafts(request, arena, step, error));
  TB_TRY(check_plain_rows(request, step, error));
  out->envelope.omits_endings = request->omit_endings;
  out->envelope.slot_limit = request->max_row_tokens;
  return get_states(request->states, request->n_states, arena, step, error);
}

static tombola_status get_sample_logits(const Tombola__V1__SampleRequest *request, tb_arena *arena,
                                        tb_request *out, tombola_error *error) {
  tombola_step *step = &out->step;
  TB_TRY(get_dtype(request->dtype, &step->logits, error));
  if (out->logits.count && !request->n_logits && !request->vocab_size)
    return TB_INVALID(error, "logits_bytes needs vocab_size, and dtype unless the values are f32");
  if (request->n_logits) {
    if (out->logits.count) return TB_INVALID(error, "give logits or logits_bytes, not both");
    tb_piece *whole = TB_ARENA_NEW(arena, tb_piece, 1);
    if (!whole) return TB_NO_MEMORY(error);
    *whole = (tb_piece){request->logits, 0, request->n_logits * sizeof(float)};
    out->logits = (tb_pieces){whole, 1};
    step->logits.dtype = TOMBOLA_F32;
  }
  if (!out->logits.count && !request->n_sparse_rows)
    return TB_INVALID(error, "the request has no logits");
  if (!request->vocab_size && request->n_sparse_rows)
    return TB_INVALID(error, "sparse_rows need vocab_size");
  step->vocab_size = request->vocab_size ? request->vocab_size : (uint32_t)request->n_logits;
  return count_dense_rows("logits", &out->logits, step->vocab_size, &step->logits, error);
}

tombola_status tb_unpack_sample_request(const grpc_byte_buffer *buffer, tb_arena *arena,
                                        tb_request *out, tombola_error *error) {
  ProtobufCMessage *message;
  TB_TRY(unpack(&tombola__v1__sample_request__descriptor, TB_SAMPLE_LOGITS_FIELD, 0, buffer, arena,
                &message, out, error));
  const Tombola__V1__SampleRequest *request = (const Tombola__V1__SampleRequest *)message;
  tombola_step *step = &out->step;
  TB_TRY(get_sample_logits(request, arena, out, error));
  TB_TRY(get_sparse_rows(request->sparse_rows, request->n_sparse_rows, arena, step, error));
  step->row_count = step->logits.rows + step->sparse_count;
  out->envelope.omits_endings = request->omit_items;
  Tombola__V1__State *shared = &(Tombola__V1__State){
      .settings = request->settings,
      .prompt = request->prompt,
      .n_prompt = request->n_prompt,
      .output = request->output,
      .n_output = request->n_output,
      .sample_index = request->sample_index,
      .trie = request->trie,
      .filter = request->filter,
      .excluded_items = request->excluded_items,
      .n_excluded_items = request->n_excluded_items,
  };
  return get_states(&shared, 1, arena, step, error);
}
