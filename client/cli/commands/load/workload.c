#include "client/cli/commands/load/workload.h"

#include "client/sdk/round_steps.h"
#include "core/base/error.h"
#include "core/base/seeds.h"

/* Prompts start at this many offsets in one run of random tokens. */
enum { PROMPT_OFFSETS = 256 };

/* One place in the batch. Slot i holds sequences[i]. */
typedef struct batch_slot {
  enum { EMPTY, RUNNING, ENDED } state;
  tombola_settings settings;
  bool awaits_first_token;
  int64_t added_ns;
} batch_slot;

struct tb_workload {
  const tb_setup *setup;
  const tb_load_rows *rows;
  uint32_t batch;
  uint64_t random;
  int32_t *prompts;
  batch_slot *slots;
  tb_round_steps rounds; /* which draft nothing but under --workload speculative */
  bool is_mid_round;
  tb_arena memory;

  /* The step's arrays. */
  tombola_change *changes;
  uint64_t *sequences;
  int64_t *first_token_waits;
};

static uint64_t next_random(tb_workload *self) { return tb_next_mixed(&self->random); }

tb_workload *tb_workload_new(const tb_setup *setup, const tb_load_rows *rows, uint32_t number) {
  const tb_load_options *options = &setup->arguments->load;
  const size_t batch = options->batch, prompt_tokens = options->prompt_length + PROMPT_OFFSETS;
  tb_workload *self = TB_ZEROED(tb_workload, 1);
  *self = (tb_workload){.setup = setup,
                        .rows = rows,
                        .batch = (uint32_t)batch,
                        .random = tb_mix(tb_mix(setup->settings.seed) + number),
                        .prompts = TB_ZEROED(int32_t, prompt_tokens),
                        .slots = TB_ZEROED(batch_slot, batch),
                        .changes = TB_ZEROED(tombola_change, 2 * batch),
                        .sequences = TB_ZEROED(uint64_t, batch),
                        .first_token_waits = TB_ZEROED(int64_t, batch)};
  for (size_t i = 0; i < prompt_tokens; i++)
    self->prompts[i] = (int32_t)(next_random(self) % setup->file.vocab_size);
  for (uint32_t i = 0; i < batch; i++) self->sequences[i] = number % options->in_flight * batch + i;
  self->rounds.has_q = setup->settings.rule != TOMBOLA_RULE_MATCH;
  return tb_must(tb_round_steps_reserve(&self->rounds, self->batch, rows->drafts, &self->memory)
                     ? self
                     : NULL);
}

void tb_workload_free(tb_workload *self) {
  tb_arena_free(&self->memory);
  void *const blocks[] = {self->prompts,           self->slots, self->changes, self->sequences,
                          self->first_token_waits, self};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) free(blocks[i]);
}

/* ---- Planning ------------------------------------------------------------------------------ */

static tombola_state start_sequence(tb_workload *self, batch_slot *slot, int64_t due_ns) {
  const tb_load_options *options = &self->setup->arguments->load;
  *slot =
      (batch_slot){RUNNING, self->setup->settings, .awaits_first_token = true, .added_ns = due_ns};
  tombola_settings *settings = &slot->settings;
  settings->seed = next_random(self) >> 1;
  if (settings->max_tokens < 0) {
    const int32_t length = (int32_t)(1 + next_random(self) % (2 * options->length - 1));
    settings->max_tokens = length > settings->min_tokens ? length : settings->min_tokens;
  }
  tombola_state state = tb_setup_state(self->setup, settings);
  if (!state.prompt.count)
    state.prompt = (tombola_tokens){self->prompts + next_random(self) % PROMPT_OFFSETS,
                                    options->prompt_length};
  return state;
}

static tombola_logits dense(const tb_workload *self, const uint8_t *data, uint32_t rows) {
  const tb_logits_file *file = &self->setup->file;
  return (tombola_logits){data, file->logits.dtype, rows, file->vocab_size, TOMBOLA_HOST};
}

static void start_round(tb_workload *self, int64_t due_ns, tombola_step *step) {
  const uint32_t window = (uint32_t)(next_random(self) % self->rows->windows);
  const tb_load_rows *rows = self->rows;
  self->rounds.target = dense(self, tb_target_rows(rows, window), rows->targets);
  self->rounds.draft = dense(self, tb_draft_rows(rows, window), rows->drafts);
  tb_round_steps_begin(&self->rounds, self->batch, rows->drafts);
  for (uint32_t i = 0; i < self->batch; i++) {
    batch_slot *slot = &self->slots[i];
    if (slot->state == ENDED)
      self->changes[step->change_count++] =
          (tombola_change){.kind = TOMBOLA_DROP, .sequence = self->sequences[i]};
    if (slot->state != RUNNING)
      self->changes[step->change_count++] =
          (tombola_change){.kind = TOMBOLA_ADD,
                           .sequence = self->sequences[i],
                           .state = start_sequence(self, slot, due_ns)};
  }
}

tombola_step tb_workload_plan(tb_workload *self, int64_t due_ns) {
  tombola_step step = {.size = sizeof step,
                       .changes = self->changes,
                       .vocab_size = self->setup->file.vocab_size,
                       .row_count = self->batch,
                       .sequences = self->sequences};
  if (!self->is_mid_round) start_round(self, due_ns, &step);
  step.logits = self->rounds.target;
  step.logits.rows *= self->batch;
  if (self->setup->arguments->load.workload == TB_SPECULATIVE)
    tb_round_steps_plan(&self->rounds, &step);
  return step;
}

/* ---- Taking in results --------------------------------------------------------------------- */

static void take_tokens(tb_workload *self, uint32_t row, const tombola_results *results,
                        tb_step_record *record) {
  batch_slot *slot = &self->slots[row];
  /* A search's last step gives its endings in place of live beams. */
  const uint32_t live = results->token_counts[row];
  const uint64_t tokens = live ? live : results->endings[row].count;
  record->counts.tokens += tokens;
  record->counts.drafted += self->rounds.drafts[row].tokens.count;
  record->counts.accepted += results->accepted[row];
  if (tokens && slot->awaits_first_token) {
    self->first_token_waits[record->first_token_count++] = record->done_ns - slot->added_ns;
    slot->awaits_first_token = false;
  }
  if (!results->finishes[row]) return;
  slot->state = ENDED;
  record->counts.sequences++;
}

void tb_workload_advance(tb_workload *self, const tombola_results *results,
                         tb_step_record *record) {
  record->first_token_waits = self->first_token_waits;
  const bool has_drafted = tb_round_steps_are_drafting(&self->rounds);
  if (has_drafted) (void)tb_round_steps_take_drafts(&self->rounds, results);
  for (uint32_t row = 0; row < self->batch; row++) {
    if (tb_is_failure(results->statuses[row]))
      self->slots[row].state = ENDED;
    else if (!has_drafted)
      take_tokens(self, row, results, record);
  }
  self->is_mid_round = has_drafted && !record->cause;
}

void tb_workload_restart(tb_workload *self) {
  for (uint32_t i = 0; i < self->batch; i++) self->slots[i].state = EMPTY;
  self->is_mid_round = false;
}
