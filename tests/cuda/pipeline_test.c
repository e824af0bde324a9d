/* An asynchronous engine's loop of forward passes, draft steps and verification, on the stand-in.
 * That runs work only when something waits for it, so how far the stream has run after a call shows
 * exactly what the call waited for. */
#include "tests/cuda/gpu.h"
#include "tests/cuda/runtime/stand_in.h"

/* A round has a phase for each draft, and then one to verify. */
enum { ROWS = 3, DRAFTS = 3, PHASES = DRAFTS + 1, ROUNDS = 8, VOCAB = 64 };

/* All that the models read and write. */
typedef struct tensors {
  int64_t tokens[ROWS][PHASES]; /* of the last round */
  int64_t drafts[ROWS][DRAFTS];
  int32_t counts[ROWS];
  float logits[ROWS][PHASES][VOCAB], draft_logits[ROWS][DRAFTS][VOCAB];
} tensors;

static const tensors at_first = {.counts = {1, 1, 1}};

/* ---- The models ---- */

typedef struct pass {
  tensors *on;
  uint32_t phase;
} pass;

/* Each token has logits of its own to follow it. The drafter's are the target's, a little off. */
static void predict(int64_t before, double error, float logits[VOCAB]) {
  tb_random random = {(uint64_t)before};
  for (int token = 0; token < VOCAB; token++) {
    const double logit = 2 * tb_bell(&random) + (token < 8 ? 4 : 0);
    logits[token] = (float)(logit + error * tb_bell(&random));
  }
}

static int64_t token_before(const tensors *on, uint32_t row, uint32_t depth) {
  return depth ? on->drafts[row][depth - 1] : on->tokens[row][on->counts[row] - 1];
}

static void forward(const pass *self) {
  tensors *on = self->on;
  for (uint32_t row = 0; row < ROWS; row++) {
    if (self->phase < DRAFTS)
      predict(token_before(on, row, self->phase), 0.5, on->draft_logits[row][self->phase]);
    for (uint32_t depth = 0; self->phase == DRAFTS && depth < PHASES; depth++)
      predict(token_before(on, row, depth), 0, on->logits[row][depth]);
  }
}

static void run_pass(const tb_launch *launch) { forward(launch->parameter); }

/* ---- The steps ---- */

/* A row for each rule. */
static void add_sequences(tombola *handle, bool has_stop_sequences) {
  const tombola_tokens never = TB_TOKENS(VOCAB - 1, VOCAB - 1, VOCAB - 1);
  for (uint32_t row = 0; row < ROWS; row++) {
    tombola_settings settings = tombola_default_settings();
    settings.seed = 7 + row;
    settings.rule = row;
    settings.top_k = 20;
    settings.repetition_penalty = 1.3;
    settings.frequency_penalty = 0.4;
    settings.penalty_window = row == 1 ? 2 : -1;
    if (has_stop_sequences && row) settings.stop_sequences = (tombola_phrases){&never, 1};
    const tombola_change add = {TOMBOLA_ADD, row,
                                .state = {&settings, .prompt = TB_TOKENS(3, 1, 0)}};
    tb_assert_ok(tombola_apply(handle, &add, NULL));
  }
}

typedef struct phase_step {
  tombola_row_kind kinds[ROWS];
  uint32_t logits_rows[ROWS];
  tombola_drafts drafts[ROWS];
  tombola_step step;
} phase_step;

/* The step has no draft tokens yet. */
static void describe_step(phase_step *self, tensors *on, tombola_memory memory, uint32_t phase) {
  static const uint64_t sequences[ROWS] = {0, 1, 2};
  const bool verifies = phase == DRAFTS;
  for (uint32_t row = 0; row < ROWS; row++) {
    self->kinds[row] = verifies ? TOMBOLA_VERIFY : TOMBOLA_DRAFT;
    self->logits_rows[row] = verifies ? row * PHASES : row * DRAFTS + phase;
    self->drafts[row] = (tombola_drafts){
        .tokens.count = phase, .has_q = row != TOMBOLA_RULE_MATCH, .first_q_row = row * DRAFTS};
  }
  self->step =
      (tombola_step){.size = sizeof self->step,
                     .vocab_size = VOCAB,
                     .logits = {on->logits, TOMBOLA_F32, ROWS * PHASES, 0, memory},
                     .draft_logits = {on->draft_logits, TOMBOLA_F32, ROWS * DRAFTS, 0, memory},
                     .row_count = ROWS,
                     .sequences = sequences,
                     .kinds = self->kinds,
                     .logits_rows = self->logits_rows,
                     .drafts = self->drafts};
}

typedef struct text {
  int32_t rounds[ROUNDS][ROWS][PHASES];
} text;

/* The same loop as a synchronous engine runs it, with every token passing through the host. */
static text text_from_the_cpu(bool has_stop_sequences) {
  tombola *handle = tb_open_on(TOMBOLA_BACKEND_AUTO, 0);
  add_sequences(handle, has_stop_sequences);
  text out;
  tensors on = at_first;
  int32_t drafts[ROWS][PHASES], accepted = 0;
  for (uint32_t turn = 0; turn < ROUNDS * PHASES; turn++) {
    const uint32_t phase = turn % PHASES;
    forward(&(pass){&on, phase});
    phase_step own;
    describe_step(&own, &on, TOMBOLA_HOST, phase);
    for (uint32_t row = 0; row < ROWS; row++) own.drafts[row].tokens.ids = drafts[row];
    int32_t (*tokens)[PHASES] = out.rounds[turn / PHASES];
    uint32_t counts[ROWS];
    const tombola_results results = {sizeof results, .token_counts = counts, .token_stride = PHASES,
                                     .tokens = *tokens};
    tb_assert_ok(tombola_run(handle, &own.step, &results, NULL));
    for (uint32_t row = 0; row < ROWS; row++) {
      if (phase < DRAFTS) {
        on.drafts[row][phase] = drafts[row][phase] = tokens[row][0];
        continue;
      }
      on.counts[row] = (int32_t)counts[row];
      accepted += on.counts[row] - 1;
      for (uint32_t slot = 0; slot < PHASES; slot++) on.tokens[row][slot] = tokens[row][slot];
    }
  }
  tombola_close(handle);
  assert_true(accepted > ROUNDS && accepted < ROUNDS * ROWS * DRAFTS);
  return out;
}

/* ---- The engine ---- */

typedef struct engine {
  tombola *handle;
  tb_device gpu;
  tb_gpu_arena arena;
  cudaStream_t stream;
  tensors *on;
  phase_step steps[PHASES];
  tombola_results results[PHASES];
  cudaGraphExec_t graphs[PHASES]; /* each is a step and the pass after it; NULL for eager steps */
  text out;
} engine;

static void enqueue_pass(const engine *self, uint32_t phase) {
  static const tb_stand_in_kernel kernel = {.run = run_pass, .parameter_bytes = sizeof(pass)};
  const tb_launch launch = {.kernel = &kernel,
                            .blocks_x = 1,
                            .blocks_y = 1,
                            .threads = 1,
                            .parameter = &(pass){self->on, phase % PHASES}};
  tb_assert_ok(tb_device_launch(&self->gpu, &launch, self->stream, NULL));
}

/* A draft step writes a column of the drafts, and the steps after it read that. */
static tombola_results results_of(tensors *on, uint32_t phase) {
  if (phase < DRAFTS)
    return (tombola_results){sizeof(tombola_results), .pad_token = -1,
                             .device_tokens64 = &on->drafts[0][phase],
                             .device_token_row_stride = DRAFTS};
  return (tombola_results){sizeof(tombola_results), .token_stride = PHASES,
                           .device_token_counts = on->counts, .pad_token = -1,
                           .device_tokens64 = *on->tokens};
}

static engine *start_engine(const tb_fixture *fixture, bool has_stop_sequences) {
  engine *self = TB_NEW(fixture->arena, engine, 1);
  self->handle = fixture->handle;
  tb_assert_ok(tb_device_open(0, &self->gpu, NULL));
  tb_assert_cuda(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking));
  self->on = tb_to_gpu(&self->arena, &at_first, sizeof at_first, 0);
  add_sequences(self->handle, has_stop_sequences);
  const tombola_step_shape shape = {sizeof shape, .row_count = ROWS, .vocab_size = VOCAB,
                                    .drafts = DRAFTS, .overlay_capacity = VOCAB};
  tb_assert_ok(tombola_reserve(self->handle, &shape, NULL));
  for (uint32_t phase = 0; phase < PHASES; phase++) {
    describe_step(&self->steps[phase], self->on, TOMBOLA_DEVICE, phase);
    self->steps[phase].step.cuda_stream = self->stream;
    self->steps[phase].step.device_drafts =
        (tombola_device_drafts){.tokens64 = *self->on->drafts, .width = DRAFTS};
    self->results[phase] = results_of(self->on, phase);
  }
  enqueue_pass(self, 0);
  return self;
}

static void capture_graphs(engine *self) {
  for (uint32_t phase = 0; phase < PHASES; phase++) {
    cudaGraph_t graph;
    tb_assert_cuda(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeGlobal));
    tb_assert_ok(
        tombola_capture(self->handle, &self->steps[phase].step, &self->results[phase], 0, NULL));
    enqueue_pass(self, phase + 1);
    tb_assert_cuda(cudaStreamEndCapture(self->stream, &graph));
    tb_assert_cuda(cudaGraphInstantiate(&self->graphs[phase], graph, 0));
    tb_assert_cuda(cudaGraphDestroy(graph));
  }
}

static void end_engine(engine *self) {
  tb_assert_cuda(cudaStreamSynchronize(self->stream));
  for (uint32_t phase = 0; *self->graphs && phase < PHASES; phase++)
    tb_assert_cuda(cudaGraphExecDestroy(self->graphs[phase]));
  tb_assert_cuda(cudaStreamDestroy(self->stream));
  tb_gpu_arena_free(&self->arena);
}

/* Enqueues a step and the pass after it, and returns where on the stream the step ends. */
static uint64_t enqueue_turn(engine *self, uint32_t turn) {
  const uint32_t phase = turn % PHASES;
  const tombola_step *step = &self->steps[phase].step;
  tombola_results results = self->results[phase];
  if (phase == DRAFTS) results.tokens = *self->out.rounds[turn / PHASES];
  if (self->graphs[phase]) {
    tb_assert_ok(tombola_prepare(self->handle, step, &results, NULL));
    tb_assert_cuda(cudaGraphLaunch(self->graphs[phase], self->stream));
  } else {
    tb_assert_ok(tombola_submit(self->handle, step, &results, NULL));
    enqueue_pass(self, phase + 1);
  }
  return tb_stand_in_progress_of(self->stream).enqueued - 1;
}

/* Returns how many turns waited for anything newer than the step before. */
static uint32_t run_engine(engine *self, bool has_stop_sequences) {
  const uint64_t allocations = tb_stand_in_count().allocations;
  uint32_t stalls = 0;
  uint64_t end_of_last = 0;
  for (uint32_t turn = 0; turn < ROUNDS * PHASES; turn++) {
    const uint64_t end = enqueue_turn(self, turn);
    if (turn) tb_assert_ok(tombola_wait(self->handle, NULL));
    /* The side stream's work may run at any time, and must not depend on anything newer either. */
    if (turn % 3 == 0) tb_stand_in_hurry_all_but(self->stream);
    stalls += tb_stand_in_progress_of(self->stream).done > end_of_last;
    end_of_last = end;
  }
  tb_assert_ok(tombola_wait(self->handle, NULL));
  assert_int_equal(tb_stand_in_progress_of(self->stream).done, end_of_last);
  assert_int_equal(tb_stand_in_count().allocations, allocations);
  const text expected = text_from_the_cpu(has_stop_sequences);
  assert_memory_equal(&self->out, &expected, sizeof expected);
  return stalls;
}

static void an_eager_loop_never_waits_for_more_than_the_step_before(const tb_fixture *fixture) {
  engine *self = start_engine(fixture, false);
  assert_int_equal(run_engine(self, false), 0);
  end_engine(self);
}

static void nor_does_a_loop_of_graphs(const tb_fixture *fixture) {
  engine *self = start_engine(fixture, false);
  capture_graphs(self);
  assert_int_equal(run_engine(self, false), 0);
  end_engine(self);
}

static void rows_with_stop_sequences_share_one_download_in_each_step(const tb_fixture *fixture) {
  enum { STEPS_WITH_DRAFTS = ROUNDS * DRAFTS };
  engine *self = start_engine(fixture, true);
  const uint64_t before = tb_stand_in_count().bytes_downloaded;
  assert_int_equal(run_engine(self, true), STEPS_WITH_DRAFTS);
  assert_int_equal(tb_stand_in_count().bytes_downloaded - before,
                   STEPS_WITH_DRAFTS * sizeof at_first.drafts);
  end_engine(self);
}

static void in_a_prepared_step_those_rows_fail_alone_and_by_name(const tb_fixture *fixture) {
  engine *self = start_engine(fixture, true);
  capture_graphs(self);
  tombola_status statuses[ROWS];
  tombola_error error;
  self->results[1].statuses = statuses;
  for (uint32_t turn = 0; turn < 2; turn++) (void)enqueue_turn(self, turn);
  tb_assert_ok(tombola_wait(self->handle, NULL));
  tb_assert_refused(tombola_wait(self->handle, &error), TOMBOLA_UNSUPPORTED, &error,
                    "row 1: a row with stop_sequences");
  tb_assert_ok(statuses[0]);
  assert_int_equal(*tb_from_gpu((const int32_t *)&self->on->drafts[1][1], 1, fixture->arena), -1);
  end_engine(self);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(an_eager_loop_never_waits_for_more_than_the_step_before),
      TB_BACKEND_TEST(nor_does_a_loop_of_graphs),
      TB_BACKEND_TEST(rows_with_stop_sequences_share_one_download_in_each_step),
      TB_BACKEND_TEST(in_a_prepared_step_those_rows_fail_alone_and_by_name),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
