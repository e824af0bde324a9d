/* The overlays and lists that the device keeps between steps, over long runs beside the CPU.
 *
 * A sequence's overlay gets a new version once TB_MOST_RECENT of its tokens have changed, and a
 * generation of the cache holds about three steps' lists. So these runs go through many of both. */
#include "tests/cuda/gpu.h"
#include "tests/cuda/runtime/stand_in.h"

enum { VOCAB = 1000, SEQUENCES = 4, MOST_DRAFTS = 2, SLOTS = MOST_DRAFTS + 1, LOGITS_ROWS = 32 };

/* Two handles that are given the same changes and steps. */
typedef struct twins {
  tombola *cpu, *gpu;
  tb_test_arena *arena;
  tb_random *random;
  tb_gpu_arena gpu_arena;
  tombola_logits on_host, on_device;
  uint32_t positions[SEQUENCES];
} twins;

static twins open_twins(const tb_fixture *fixture) {
  twins self = {.cpu = tb_open_on(TOMBOLA_BACKEND_AUTO, 0),
                .gpu = fixture->handle,
                .arena = fixture->arena,
                .random = fixture->random};
  float *logits = TB_NEW(self.arena, float, (size_t)LOGITS_ROWS *VOCAB);
  for (size_t i = 0; i < (size_t)LOGITS_ROWS * VOCAB; i++) logits[i] = (float)tb_bell(self.random);
  self.on_host = self.on_device = (tombola_logits){.data = logits, .rows = LOGITS_ROWS};
  self.on_device.data = tb_to_gpu(&self.gpu_arena, logits, sizeof(float[LOGITS_ROWS][VOCAB]), 0);
  self.on_device.memory = TOMBOLA_DEVICE;
  return self;
}

static void close_twins(twins *self) {
  tombola_close(self->cpu);
  tb_gpu_arena_free(&self->gpu_arena);
}

/* ---- Changes ---- */

static void apply(const twins *self, tombola_change change) {
  tb_assert_ok(tombola_apply(self->cpu, &change, NULL));
  tb_assert_ok(tombola_apply(self->gpu, &change, NULL));
}

static tombola_tokens some_tokens(const twins *self, uint32_t count) {
  int32_t *ids = TB_NEW(self->arena, int32_t, count);
  for (uint32_t i = 0; i < count; i++) ids[i] = (int32_t)tb_below(self->random, VOCAB);
  return (tombola_tokens){ids, count};
}

/* A processed logprob depends on every entry of the overlay, so one that is stale shows at once. */
static tombola_settings *penalties(const twins *self, int32_t window) {
  tombola_settings *settings = TB_NEW(self->arena, tombola_settings, 1);
  *settings = tombola_default_settings();
  settings->seed = tb_below(self->random, 1000);
  settings->repetition_penalty = 1.5;
  settings->frequency_penalty = 0.3;
  settings->penalize_prompt = true;
  settings->penalty_window = window;
  settings->logprobs = 0;
  settings->logprobs_mode = TOMBOLA_LOGPROBS_PROCESSED;
  return settings;
}

static tombola_settings *any_settings(const twins *self) {
  static const tombola_bias biases[] = {{0, 2}, {500, -1}, {VOCAB - 1, 3}};
  tb_random *random = self->random;
  tombola_settings *settings = penalties(self, TB_PICK(random, int32_t, -1, -1, 1, 40, 100));
  settings->logit_bias = (tombola_biases){biases, tb_below(random, TB_COUNT(biases) + 1)};
  if (tb_one_in(random, 2)) settings->banned_tokens = some_tokens(self, tb_up_to(random, 50));
  if (tb_one_in(random, 3)) settings->allowed_tokens = some_tokens(self, 300);
  return settings;
}

static void append(twins *self, uint32_t sequence, uint32_t count) {
  apply(self, (tombola_change){TOMBOLA_APPEND, sequence, .state.output = some_tokens(self, count)});
  self->positions[sequence] += count;
}

static void rewind_by(twins *self, uint32_t sequence, uint32_t count) {
  uint32_t *position = &self->positions[sequence];
  *position -= count < *position ? count : *position;
  apply(self, (tombola_change){TOMBOLA_TRUNCATE, sequence, .position = *position});
}

static void replace_by_fork(twins *self, uint32_t sequence, uint32_t source) {
  apply(self, (tombola_change){.kind = TOMBOLA_DROP, .sequence = sequence});
  apply(self,
        (tombola_change){TOMBOLA_FORK, sequence, .state.sample_index = sequence, .source = source});
  self->positions[sequence] = self->positions[source];
}

/* Mostly the small changes that the log records, and now and then one that starts it afresh. */
static void change_at_random(twins *self, uint32_t sequence) {
  tb_random *random = self->random;
  const uint32_t choice = tb_below(random, 100), count = 1 + tb_below(random, choice % 16 ? 8 : 30);
  if (choice < 40)
    append(self, sequence, count);
  else if (choice < 70)
    rewind_by(self, sequence, count);
  else if (choice < 72)
    replace_by_fork(self, sequence, (sequence + 1) % SEQUENCES);
  else if (choice < 75)
    apply(self, (tombola_change){TOMBOLA_UPDATE, sequence, .state.settings = any_settings(self)});
}

/* ---- Steps ---- */

static tombola_step draws_of_all(const twins *self) {
  static const uint64_t all[SEQUENCES] = {0, 1, 2, 3};
  uint32_t *logits_rows = TB_NEW(self->arena, uint32_t, SEQUENCES);
  for (uint32_t row = 0; row < SEQUENCES; row++)
    logits_rows[row] = tb_below(self->random, LOGITS_ROWS - MOST_DRAFTS);
  return (tombola_step){sizeof(tombola_step),   .vocab_size = VOCAB, .logits = self->on_device,
                        .row_count = SEQUENCES, .sequences = all,    .logits_rows = logits_rows};
}

/* Some sequences sit it out, and some have two rows: the later is a peek. */
static tombola_step any_step(const twins *self) {
  tombola_step step = draws_of_all(self);
  uint64_t *sequences = TB_NEW(self->arena, uint64_t, SEQUENCES);
  tombola_row_kind *kinds = TB_NEW(self->arena, tombola_row_kind, SEQUENCES);
  tombola_drafts *drafts = TB_NEW(self->arena, tombola_drafts, SEQUENCES);
  bool has_row[SEQUENCES] = {false};
  step.row_count = 1 + tb_below(self->random, SEQUENCES);
  for (uint32_t row = 0; row < step.row_count; row++) {
    sequences[row] = tb_below(self->random, SEQUENCES);
    if (has_row[sequences[row]]) {
      kinds[row] = TOMBOLA_PEEK;
    } else if (tb_one_in(self->random, 5)) {
      kinds[row] = TOMBOLA_VERIFY;
      drafts[row].tokens = some_tokens(self, MOST_DRAFTS);
    }
    has_row[sequences[row]] = true;
  }
  step.sequences = sequences;
  step.kinds = kinds;
  step.drafts = drafts;
  return step;
}

static void compare_with_cpu(twins *self, tombola_step step, const tombola_results *actual) {
  const tombola_results expected = tb_room_for(&step, SLOTS, 1, self->arena);
  step.logits = self->on_host;
  step.cuda_stream = NULL;
  tb_assert_ok(tombola_run(self->cpu, &step, &expected, NULL));
  tb_assert_same_results(&step, &expected, actual);
  for (uint32_t row = 0; row < step.row_count; row++)
    if (!step.kinds || step.kinds[row] != TOMBOLA_PEEK)
      self->positions[step.sequences[row]] += expected.token_counts[row];
}

static void run(twins *self, tombola_step step) {
  const tombola_results results = tb_room_for(&step, SLOTS, 1, self->arena);
  tombola_error error;
  if (tombola_run(self->gpu, &step, &results, &error)) fail_msg("%s", error.message);
  compare_with_cpu(self, step, &results);
}

static void add_any_sequences(const twins *self) {
  for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++)
    apply(self, (tombola_change){
                    TOMBOLA_ADD, sequence,
                    .state = {any_settings(self), .prompt = some_tokens(self, 60 * sequence)}});
}

/* ---- Tests ---- */

static void results_are_the_cpus_through_forks_rewinds_and_updates(const tb_fixture *fixture) {
  twins self = open_twins(fixture);
  add_any_sequences(&self);
  for (int turn = 0; turn < 500; turn++) {
    for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++) change_at_random(&self, sequence);
    run(&self, any_step(&self));
  }
  close_twins(&self);
}

static cudaGraphExec_t capture(const twins *self, cudaStream_t stream) {
  tombola_step step = draws_of_all(self);
  step.cuda_stream = stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  tb_assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  tb_assert_ok(tombola_capture(self->gpu, &step, NULL, 0, NULL));
  tb_assert_cuda(cudaStreamEndCapture(stream, &graph));
  tb_assert_cuda(cudaGraphInstantiate(&executable, graph, 0));
  tb_assert_cuda(cudaGraphDestroy(graph));
  return executable;
}

/* Nothing is reserved, so some steps allocate; the first or second allocation of each fails. */
static void steps_that_fail_or_are_never_launched_leave_nothing_stale(const tb_fixture *fixture) {
  twins self = open_twins(fixture);
  add_any_sequences(&self);
  cudaStream_t stream;
  tb_assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  cudaGraphExec_t graph = capture(&self, stream);
  uint32_t out_of_memory = 0;
  for (int turn = 0; turn < 150; turn++) {
    for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++) change_at_random(&self, sequence);
    tombola_step step = any_step(&self);
    step.cuda_stream = stream;
    const tombola_results results = tb_room_for(&step, SLOTS, 1, self.arena);
    const bool is_launched = turn % 25 != 24;
    tb_stand_in_fail_allocation(is_launched ? 1 + turn % 2 : 0);
    tb_assert_ok(tombola_prepare(self.gpu, &step, &results, NULL));
    tb_stand_in_fail_allocation(0);
    if (is_launched) tb_assert_cuda(cudaGraphLaunch(graph, stream));
    const tombola_status status = tombola_wait(self.gpu, NULL);
    if (!is_launched)
      tb_assert_status(status, TOMBOLA_INVALID_ARGUMENT);
    else if (status == TOMBOLA_OUT_OF_MEMORY)
      out_of_memory++;
    else
      compare_with_cpu(&self, step, &results);
  }
  assert_true(out_of_memory > 0 && out_of_memory < 30);
  tb_assert_cuda(cudaGraphExecDestroy(graph));
  tb_assert_cuda(cudaStreamDestroy(stream));
  close_twins(&self);
}

/* A row's task, and a log of changes with the one before it, are less than half of a list. */
enum { PROMPT = 2000, MOST_BYTES_A_ROW = 1700 };

static void a_steady_step_uploads_no_history_and_no_list(const tb_fixture *fixture) {
  twins self = open_twins(fixture);
  for (uint32_t sequence = 0; sequence < SEQUENCES; sequence++) {
    tombola_settings *settings = penalties(&self, sequence % 2 ? -1 : PROMPT);
    settings->allowed_tokens = some_tokens(&self, 3 * VOCAB);
    apply(&self, (tombola_change){TOMBOLA_ADD, sequence,
                                  .state = {settings, .prompt = some_tokens(&self, PROMPT)}});
  }
  for (uint32_t turn = 0; turn < 300; turn++) {
    if (turn % 5 == 0) rewind_by(&self, turn % SEQUENCES, 3);
    const uint64_t before = tb_stand_in_count().bytes_uploaded;
    run(&self, draws_of_all(&self));
    const uint64_t bytes_a_row = (tb_stand_in_count().bytes_uploaded - before) / SEQUENCES;
    if (turn)
      assert_true(bytes_a_row && bytes_a_row <= MOST_BYTES_A_ROW);
    else
      assert_true(bytes_a_row > (uint64_t)10 * MOST_BYTES_A_ROW);
  }
  close_twins(&self);
}

/* Runs a step of one row, and returns how many bytes that uploaded. */
static uint64_t draw_for(const twins *self, uint64_t sequence) {
  tombola_step step = draws_of_all(self);
  step.row_count = 1;
  step.sequences = &sequence;
  const uint64_t before = tb_stand_in_count().bytes_uploaded;
  tb_assert_ok(tombola_run(self->gpu, &step, NULL, NULL));
  return tb_stand_in_count().bytes_uploaded - before;
}

static void add_long_sequence(const twins *self, uint64_t sequence) {
  apply(self,
        (tombola_change){TOMBOLA_ADD, sequence,
                         .state = {penalties(self, -1), .prompt = some_tokens(self, PROMPT)}});
}

/* As the microbatches of a pipeline do. The cache takes a few turns to find its size. */
static void nor_do_steps_that_take_turns_among_many_sequences(const tb_fixture *fixture) {
  enum { BATCHES = 12, TURNS = 45, FIRST_STEADY_TURN = 4 };
  twins self = open_twins(fixture);
  for (uint32_t batch = 0; batch < BATCHES; batch++) add_long_sequence(&self, batch);
  for (uint32_t step = 0; step < TURNS * BATCHES; step++) {
    const uint64_t bytes = draw_for(&self, step % BATCHES);
    if (step / BATCHES >= FIRST_STEADY_TURN) assert_true(bytes && bytes <= MOST_BYTES_A_ROW);
  }
  close_twins(&self);
}

static void sequences_that_come_and_go_do_not_make_it_grow(const tb_fixture *fixture) {
  enum { FORKS_THAT_FILL_BOTH_GENERATIONS = 8 };
  twins self = open_twins(fixture);
  add_long_sequence(&self, 0);
  add_long_sequence(&self, 1);
  uint64_t allocations = 0;
  for (uint32_t fork = 0; fork < 100; fork++) {
    if (fork == FORKS_THAT_FILL_BOTH_GENERATIONS) allocations = tb_stand_in_count().allocations;
    replace_by_fork(&self, 1, 0);
    (void)draw_for(&self, 1);
  }
  assert_int_equal(tb_stand_in_count().allocations, allocations);
  close_twins(&self);
}

int main(void) {
  static const tb_test tests[] = {
      TB_BACKEND_TEST(results_are_the_cpus_through_forks_rewinds_and_updates),
      TB_BACKEND_TEST(steps_that_fail_or_are_never_launched_leave_nothing_stale),
      TB_BACKEND_TEST(a_steady_step_uploads_no_history_and_no_list),
      TB_BACKEND_TEST(nor_do_steps_that_take_turns_among_many_sequences),
      TB_BACKEND_TEST(sequences_that_come_and_go_do_not_make_it_grow),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
