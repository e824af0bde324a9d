#include "core/engine/stand_ins.h"

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/pace.h"

struct tb_stand_in {
  tb_sequence sequence;
  tombola_status status;
  tombola_error error;
};

static tombola_status start(tb_sequence *sequence, const tombola_state *state,
                            const tb_sequences *set, tb_arena *scratch, tombola_error *error) {
  TB_TRY(tb_go_on(error));
  TB_TRY(tb_account_allows_state(&set->account, state, error));
  TB_TRY(tb_open_catalog_of(state, set->shelf, &sequence->catalog, error));
  TB_TRY(tb_sequence_start(sequence, state, scratch, error));
  if (!sequence->config.settings.beam_width) return TOMBOLA_OK;
  return TB_INVALID(error, "a beam search cannot be stateless; add it as a sequence");
}

bool tb_stand_ins_start(tb_stand_ins *stand_ins, const tombola_step *step, const tb_sequences *set,
                        tb_arena *scratch) {
  static const tombola_state default_state = {0};
  const uint32_t count = step->state_count ? step->state_count : 1;
  if (count > stand_ins->capacity) {
    struct tb_stand_in *grown = tb_realloc(stand_ins->items, count * sizeof *grown);
    if (!grown) return false;
    memset(grown + stand_ins->capacity, 0, (count - stand_ins->capacity) * sizeof *grown);
    stand_ins->items = grown;
    stand_ins->capacity = count;
  }
  stand_ins->count = count;
  for (uint32_t i = 0; i < count; i++) {
    struct tb_stand_in *own = &stand_ins->items[i];
    own->status = start(&own->sequence, step->state_count ? &step->states[i] : &default_state, set,
                        scratch, &own->error);
  }
  return true;
}

tombola_status tb_stand_in_of(const tb_stand_ins *stand_ins, uint32_t row, tb_sequence **sequence,
                              tombola_error *error) {
  struct tb_stand_in *own = &stand_ins->items[stand_ins->count > 1 ? row : 0];
  *sequence = &own->sequence;
  return own->status ? TB_FAIL(error, own->status, "%s", own->error.message) : TOMBOLA_OK;
}

void tb_stand_ins_end(tb_stand_ins *stand_ins) {
  for (; stand_ins->count; stand_ins->count--) {
    tb_sequence *sequence = &stand_ins->items[stand_ins->count - 1].sequence;
    tb_catalog_release(sequence->catalog);
    sequence->catalog = NULL;
  }
}

void tb_stand_ins_free(tb_stand_ins *stand_ins) {
  for (uint32_t i = 0; i < stand_ins->capacity; i++)
    tb_sequence_free(&stand_ins->items[i].sequence);
  tb_free(stand_ins->items);
}
