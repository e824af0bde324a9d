#include "core/engine/engine.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/float_mode.h"
#include "core/cpu/backend.h"
#include "core/engine/plan.h"
#include "core/engine/step.h"
#include "core/sequence/patterns.h"

/* Stands in for the sequence of stateless rows, for one step. Its memory serves the next. */
typedef struct stand_in {
  tb_sequence sequence;
  tb_change_outcome started;
} stand_in;

struct tb_engine {
  tb_backend *backend;
  tb_arena arena; /* the step's plans and outcome */
  tb_arena scratch;
  stand_in *stand_ins;
  uint32_t stand_in_count;
};

/* A step under way. */
typedef struct progress {
  tb_engine *engine;
  tb_sequences *sequences;
  tb_planner planner;
} progress;

tombola_status tb_engine_create(tombola_backend backend, tb_pool *pool, tb_engine **engine,
                                tombola_error *error) {
  *engine = NULL;
  if (!tombola_backend_name(backend)) return TB_INVALID(error, "%d is no back end", (int)backend);
  if (backend == TOMBOLA_BACKEND_CUDA)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "this build has no CUDA back end");
  tb_backend *opened;
  TB_TRY(tb_cpu_open(backend, pool, &opened, error));
  *engine = calloc(1, sizeof **engine);
  if (!*engine) {
    opened->close(opened);
    return TB_NO_MEMORY(error);
  }
  (*engine)->backend = opened;
  return TOMBOLA_OK;
}

void tb_engine_destroy(tb_engine *engine) {
  if (!engine) return;
  for (uint32_t i = 0; i < engine->stand_in_count; i++)
    tb_sequence_free(&engine->stand_ins[i].sequence);
  free(engine->stand_ins);
  tb_arena_free(&engine->arena);
  tb_arena_free(&engine->scratch);
  engine->backend->close(engine->backend);
  free(engine);
}

tombola_backend tb_engine_backend(const tb_engine *engine) { return engine->backend->kind; }

static const char *keep_message(tb_engine *engine, tombola_status status,
                                const tombola_error *error) {
  if (!tb_is_failure(status)) return NULL;
  const size_t size = strlen(error->message) + 1;
  char *message = TB_ARENA_NEW(&engine->arena, char, size);
  return message ? memcpy(message, error->message, size) : tombola_status_name(status);
}

/* Builds a sequence for each state of a stateless step. */
static bool start_stand_ins(tb_engine *engine, const tombola_step *step) {
  static const tombola_state default_state = {0};
  const uint32_t count = step->state_count ? step->state_count : 1;
  if (count > engine->stand_in_count) {
    stand_in *grown = realloc(engine->stand_ins, count * sizeof *grown);
    if (!grown) return false;
    memset(grown + engine->stand_in_count, 0, (count - engine->stand_in_count) * sizeof *grown);
    engine->stand_ins = grown;
    engine->stand_in_count = count;
  }
  for (uint32_t i = 0; i < count; i++) {
    tombola_error error;
    const tombola_status status = tb_sequence_start(
        &engine->stand_ins[i].sequence, step->state_count ? &step->states[i] : &default_state,
        &engine->scratch, &error);
    engine->stand_ins[i].started =
        (tb_change_outcome){status, keep_message(engine, status, &error)};
  }
  return true;
}

static tombola_status find_sequence(const progress *now, tb_planned_row *row, uint64_t *seed,
                                    tombola_error *error) {
  const tombola_step *step = now->planner.step;
  if (step->sequences) {
    TB_TRY(tb_sequences_find(now->sequences, step->sequences[row->index], &row->sequence, error));
    *seed = row->sequence->seed;
    return TOMBOLA_OK;
  }
  stand_in *own = &now->engine->stand_ins[step->state_count > 1 ? row->index : 0];
  if (own->started.status) return TB_FAIL(error, own->started.status, "%s", own->started.message);
  row->sequence = &own->sequence;
  const tombola_settings *settings = &own->sequence.config.settings;
  if (step->seeds)
    *seed = step->seeds[row->index];
  else
    *seed = tb_has_seed(settings) ? settings->seed : tb_random_seed(&now->sequences->seeds);
  return TOMBOLA_OK;
}

static bool moves_sequence(const tombola_step *step, uint32_t row) {
  return step->sequences && tb_row_kind(step, row) == TOMBOLA_DRAW;
}

static tombola_status plan_row(progress *now, tb_planned_row *row, tb_row_outcome *outcome,
                               tombola_error *error) {
  const tombola_step *step = now->planner.step;
  TB_TRY(find_sequence(now, row, &outcome->seed, error));
  tb_sequence *sequence = row->sequence;
  outcome->position = tb_sequence_position(sequence);
  outcome->finish = sequence->finish;
  if (sequence->finish) return TOMBOLA_FINISHED;

  const int64_t expected = step->positions ? step->positions[row->index] : -1;
  if (expected != -1 && expected != outcome->position)
    return TB_FAIL(error, TOMBOLA_WRONG_POSITION,
                   "the row expects position %" PRId64 ", but its sequence is at %u", expected,
                   outcome->position);
  const bool moves = moves_sequence(step, row->index);
  if (moves && sequence->moving)
    return TB_INVALID(error, "an earlier row of this step draws for sequence %" PRIu64,
                      sequence->id);
  if (moves) TB_TRY(tb_sequence_reserve(sequence, error));
  TB_TRY(tb_plan_row(&now->planner, row, outcome, error));
  sequence->moving |= moves;
  return TOMBOLA_OK;
}

static void describe_job(const tb_job *job, tombola_error *error) {
  if (job->status == TOMBOLA_BAD_LOGITS)
    tb_describe(error, "the logit of token %d is NaN or +inf", job->culprit);
  else if (job->status == TOMBOLA_NOTHING_LEFT)
    tb_describe(error, "nothing left to sample: every token is forbidden or -inf");
  else
    tb_describe(error, "out of memory");
}

static void fail_row(tb_engine *engine, tb_row_outcome *outcome, tombola_status status,
                     const tombola_error *error) {
  *outcome = (tb_row_outcome){.status = status,
                              .message = keep_message(engine, status, error),
                              .token = -1,
                              .finish = outcome->finish,
                              .seed = outcome->seed,
                              .position = outcome->position,
                              .logprob = NAN};
}

/* Reads the sequence as it was planned, so it comes before any row's commit. */
static void conclude_row(tb_engine *engine, const tb_planned_row *row, const tb_job *job,
                         tb_row_outcome *outcome) {
  if (job->status) {
    tombola_error error;
    describe_job(job, &error);
    fail_row(engine, outcome, job->status, &error);
    return;
  }
  const tb_operation *last = &job->operations[job->operation_count - 1];
  if (last->kind == TB_TOP) outcome->top_count = last->count;
  if (outcome->token < 0) return;
  const tombola_state state = tb_sequence_state(row->sequence);
  outcome->finish = tb_finish_after(state.settings, state.output, outcome->token);
}

static void commit_row(const tombola_step *step, const tb_planned_row *row,
                       const tb_row_outcome *outcome) {
  if (!moves_sequence(step, row->index)) return;
  row->sequence->moving = false;
  if (!outcome->status) tb_sequence_push(row->sequence, outcome->token);
}

static void run_rows(progress *now, tb_planned_row *rows, tb_job *jobs, tb_row_outcome *outcomes) {
  const tombola_step *step = now->planner.step;
  uint32_t planned = 0;
  for (uint32_t index = 0; index < step->row_count; index++) {
    tombola_error error;
    tb_planned_row *row = &rows[planned];
    row->index = index;
    outcomes[index] = (tb_row_outcome){.token = -1, .logprob = NAN};
    const tombola_status status = plan_row(now, row, &outcomes[index], &error);
    if (status)
      fail_row(now->engine, &outcomes[index], status, &error);
    else
      jobs[planned++] = (tb_job){row->operations, row->operation_count, TOMBOLA_OK, 0};
  }
  now->engine->backend->run(now->engine->backend, jobs, planned);
  for (uint32_t i = 0; i < planned; i++)
    conclude_row(now->engine, &rows[i], &jobs[i], &outcomes[rows[i].index]);
  for (uint32_t i = 0; i < planned; i++) commit_row(step, &rows[i], &outcomes[rows[i].index]);
}

__attribute__((noinline)) static bool run_step(progress *now, tb_outcome *outcome) {
  tb_engine *engine = now->engine;
  const tombola_step *step = now->planner.step;
  tb_arena_reset(&engine->arena);
  outcome->changes = TB_ARENA_NEW(&engine->arena, tb_change_outcome, step->change_count);
  outcome->rows = TB_ARENA_NEW(&engine->arena, tb_row_outcome, step->row_count);
  tb_planned_row *rows = TB_ARENA_NEW(&engine->arena, tb_planned_row, step->row_count);
  tb_job *jobs = TB_ARENA_NEW(&engine->arena, tb_job, step->row_count);
  if (!outcome->changes || !outcome->rows || !rows || !jobs) return false;
  if (!step->sequences && step->row_count && !start_stand_ins(engine, step)) return false;

  for (uint32_t i = 0; i < step->change_count; i++) {
    tombola_error error;
    const tombola_status status =
        tb_sequences_apply(now->sequences, &step->changes[i], &engine->scratch, &error);
    outcome->changes[i] = (tb_change_outcome){status, keep_message(engine, status, &error)};
  }
  run_rows(now, rows, jobs, outcome->rows);
  return true;
}

tombola_status tb_engine_step(tb_engine *engine, tb_sequences *sequences, const tombola_step *step,
                              const tb_pieces *pieces, tb_outcome *outcome, tombola_error *error) {
  progress now = {engine, sequences, {step, &engine->arena, TOMBOLA_MAX_LOGPROBS, pieces}};
  const tb_float_mode mode = tb_float_mode_enter();
  const bool ran = run_step(&now, outcome);
  tb_float_mode_leave(&mode);
  return ran ? TOMBOLA_OK : TB_NO_MEMORY(error);
}
