#include "core/sequence/sequences.h"

#include <inttypes.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/sequence/search.h"

tombola_status tb_sequences_find(const tb_sequences *sequences, uint64_t id, tb_sequence **sequence,
                                 tombola_error *error) {
  const uint32_t slot = tb_id_map_find(&sequences->slots, id);
  if (slot == TB_ABSENT)
    return TB_FAIL(error, TOMBOLA_UNKNOWN_SEQUENCE, "there is no sequence %" PRIu64, id);
  *sequence = sequences->items[slot];
  return TOMBOLA_OK;
}

static bool reserve_one(tb_sequences *sequences) {
  if (sequences->count < sequences->capacity) return true;
  const size_t capacity = sequences->capacity ? 2 * sequences->capacity : 8;
  if (!tb_id_map_reserve(&sequences->slots, capacity)) return false;
  tb_sequence **items =
      (tb_sequence **)tb_realloc((void *)sequences->items, capacity * sizeof *items);
  if (!items) return false;
  sequences->items = items;
  sequences->capacity = capacity;
  return true;
}

static void destroy(tb_sequence *sequence) {
  tb_search_free(sequence->search);
  tb_sequence_free(sequence);
  tb_free(sequence);
}

static void place(tb_sequences *sequences, tb_sequence *sequence, size_t slot) {
  sequences->items[slot] = sequence;
  tb_id_map_set(&sequences->slots, sequence->id, (uint32_t)slot);
}

/* `source` is NULL unless this is a fork. */
static tombola_status begin(tb_sequences *sequences, tb_sequence *sequence,
                            const tombola_state *state, const tb_sequence *source,
                            tb_arena *scratch, tombola_error *error) {
  if (source) return tb_sequence_copy(sequence, source, state->sample_index, error);
  sequence->seed =
      tb_has_seed(state->settings) ? state->settings->seed : tb_random_seed(&sequences->seeds);
  TB_TRY(tb_open_catalog_of(state, sequences->registry, &sequence->catalog, error));
  TB_TRY(tb_sequence_start(sequence, state, scratch, error));
  if (!sequence->config.settings.beam_width) return TOMBOLA_OK;
  sequence->search = tb_search_create(sequence);
  return sequence->search ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static tombola_status add(tb_sequences *sequences, uint64_t id, const tombola_state *state,
                          const tb_sequence *source, tb_arena *scratch, tombola_error *error) {
  if (tb_id_map_find(&sequences->slots, id) != TB_ABSENT)
    return TB_INVALID(error, "sequence %" PRIu64 " already exists; drop it first", id);
  tb_account *account = &sequences->account;
  TB_TRY(tb_account_allows_state(account, state, error));
  /* Asked first too, so that a refusal is quick: a fork is short to send, and long to copy. */
  const size_t least_bytes = source ? source->history.length * sizeof(int32_t) : 0;
  TB_TRY(tb_account_allows_another(account, sequences->count, least_bytes, error));
  tb_sequence *sequence = reserve_one(sequences) ? tb_calloc(1, sizeof *sequence) : NULL;
  if (!sequence) return TB_NO_MEMORY(error);
  tombola_status status = begin(sequences, sequence, state, source, scratch, error);
  if (!status)
    status =
        tb_account_allows_another(account, sequences->count, tb_sequence_bytes(sequence), error);
  if (status) {
    destroy(sequence);
    return status;
  }
  sequence->id = id;
  tb_account_recount(account, sequence);
  place(sequences, sequence, sequences->count++);
  return TOMBOLA_OK;
}

static tombola_status find_unless_search(const tb_sequences *sequences, uint64_t id,
                                         tb_sequence **sequence, tombola_error *error) {
  TB_TRY(tb_sequences_find(sequences, id, sequence, error));
  if (!(*sequence)->search) return TOMBOLA_OK;
  return TB_INVALID(error, "sequence %" PRIu64 " is a beam search, which can only be dropped", id);
}

static tombola_status fork_from(tb_sequences *sequences, const tombola_change *change,
                                tb_arena *scratch, tombola_error *error) {
  tb_sequence *source;
  TB_TRY(find_unless_search(sequences, change->source, &source, error));
  if (change->state.sample_index == source->sample_index)
    return TB_INVALID(error,
                      "a fork needs another sample_index than its source's (%u), or both would "
                      "draw the same tokens",
                      source->sample_index);
  tombola_state state = tb_sequence_state(source);
  state.sample_index = change->state.sample_index;
  return add(sequences, change->sequence, &state, source, scratch, error);
}

static void drop(tb_sequences *sequences, tb_sequence *sequence) {
  place(sequences, sequences->items[--sequences->count],
        tb_id_map_find(&sequences->slots, sequence->id));
  tb_id_map_remove(&sequences->slots, sequence->id);
  sequences->account.bytes -= sequence->counted_bytes;
  destroy(sequence);
}

static tombola_status alter(const tb_account *account, tb_sequence *sequence,
                            const tombola_change *change, tb_arena *scratch, tombola_error *error) {
  if (change->kind == TOMBOLA_TRUNCATE)
    return tb_sequence_truncate(sequence, change->position, scratch, error);
  const bool appends = change->kind == TOMBOLA_APPEND;
  TB_TRY(
      tb_account_allows_growth(account, sequence, appends ? change->state.output.count : 0, error));
  return appends ? tb_sequence_append(sequence, change->state.output, scratch, error)
                 : tb_sequence_update(sequence, change->state.settings, scratch, error);
}

/* A part of the change that the caller gave, and that this kind of change would leave unheeded. */
static const char *needless_part(const tombola_change *change) {
  const tombola_state *state = &change->state;
  if (change->kind == TOMBOLA_DROP) return NULL;
  if (change->source && change->kind != TOMBOLA_FORK) return "source";
  if (change->position && change->kind != TOMBOLA_TRUNCATE) return "position";
  if (change->kind == TOMBOLA_ADD) return NULL;
  if (state->settings && change->kind != TOMBOLA_UPDATE) return "settings";
  if (state->output.count && change->kind != TOMBOLA_APPEND) return "output";
  if (state->sample_index && change->kind != TOMBOLA_FORK) return "sample_index";
  if (state->prompt.count) return "prompt";
  if (state->trie) return "trie";
  if (state->filter) return "filter";
  return state->excluded.count ? "excluded items" : NULL;
}

tombola_status tb_sequences_apply(tb_sequences *sequences, const tombola_change *change,
                                  tb_arena *scratch, tombola_error *error) {
  if (change->kind < TOMBOLA_ADD || change->kind > TOMBOLA_DROP)
    return TB_INVALID(error, "%d is no kind of change", (int)change->kind);
  const char *needless = needless_part(change);
  if (needless)
    return TB_INVALID(
        error,
        "this change takes no %s: an add takes only a state, an update settings, an append output, "
        "a truncation a position, and a fork a source and a sample_index",
        needless);
  if (change->kind == TOMBOLA_FORK) return fork_from(sequences, change, scratch, error);
  if (change->kind == TOMBOLA_ADD)
    return add(sequences, change->sequence, &change->state, NULL, scratch, error);

  tb_sequence *sequence;
  TB_TRY((change->kind == TOMBOLA_DROP ? tb_sequences_find : find_unless_search)(
      sequences, change->sequence, &sequence, error));
  if (change->kind == TOMBOLA_DROP) {
    drop(sequences, sequence);
    return TOMBOLA_OK;
  }
  const tombola_status status = alter(&sequences->account, sequence, change, scratch, error);
  tb_account_recount(&sequences->account, sequence);
  return status;
}

void tb_sequences_free(tb_sequences *sequences) {
  for (size_t slot = 0; slot < sequences->count; slot++) destroy(sequences->items[slot]);
  tb_free((void *)sequences->items);
  tb_id_map_free(&sequences->slots);
  *sequences = (tb_sequences){.registry = sequences->registry};
}
