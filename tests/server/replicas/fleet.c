#include "tests/server/replicas/fleet.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

tombola_results into(answer *out) {
  memset(out, 0, sizeof *out);
  return (tombola_results){sizeof(tombola_results),
                           .statuses = out->statuses,
                           .finishes = out->finishes,
                           .seeds = out->seeds,
                           .positions = out->positions,
                           .token_counts = out->token_counts,
                           .token_stride = STRIDE,
                           .tokens = out->tokens,
                           .change_statuses = out->change_statuses};
}

tb_daemon serve(const char *address, const char *option) {
  tb_daemon server;
  const char *const arguments[] = {TB_TOMBOLAD, "--listen", address, option, NULL};
  assert_true(tb_daemon_start(&server, arguments, 1));
  return server;
}

int set_up(void **state) {
  fleet *self = *state = calloc(1, sizeof *self);
  strcpy(self->folder, "/tmp/tombola-XXXXXX");  // NOLINT(clang-analyzer-security.*): it fits
  if (!mkdtemp(self->folder)) return 1;
  for (int place = 0; place < 2; place++) {
    char address[sizeof *self->addresses];
    (void)snprintf(address, sizeof address, "unix:%.31s/%d", self->folder, place);
    memcpy(self->addresses[place], address, sizeof address);
  }
  for (int row = 0; row < LOGITS_ROWS; row++)
    for (int token = 0; token < VOCAB; token++)
      self->logits[row][token] = (float)((token * 37 + row * 11) % 29) / 8;
  self->server = serve(self->addresses[0], NULL);
  return (int)tombola_open(NULL, &self->twin, NULL);
}

int tear_down(void **state) {
  fleet *self = *state;
  kill(self->server.pid, SIGCONT);
  tombola_close(self->served);
  tombola_close(self->twin);
  const int status = tb_daemon_stop(&self->server, SIGTERM);
  for (int place = 0; place < 2; place++) unlink(self->addresses[place] + strlen("unix:"));
  rmdir(self->folder);
  free(self);
  return status;
}

fleet *connect_with(void **state, tombola_options options) {
  fleet *self = *state;
  char list[160];
  (void)snprintf(list, sizeof list, "%.63s, %.63s", self->addresses[0], self->addresses[1]);
  if (!options.address) options.address = list;
  if (!options.timeout_ms) options.timeout_ms = PATIENCE_MS;
  self->served = tb_open_with(options);
  memset(list, 0, sizeof list);
  return self;
}

fleet *connect_plainly(void **state) { return connect_with(state, (tombola_options){0}); }

void replace_server(fleet *self, int signal, const char *option) {
  self->place ^= 1;
  const tb_daemon next = serve(self->addresses[self->place], option);
  tb_daemon_stop(&self->server, signal);
  self->server = next;
}

void freeze(const tb_daemon *server) {
  kill(server->pid, SIGSTOP);
  assert_int_equal(waitpid(server->pid, NULL, WUNTRACED), server->pid);
}

tombola_step step_of(const fleet *self, uint32_t rows) {
  static uint64_t sequences[MOST];
  static uint32_t logits_rows[MOST];
  for (uint32_t i = 0; i < rows; i++) {
    sequences[i] = i;
    logits_rows[i] = i % 4;
  }
  return (tombola_step){sizeof(tombola_step),
                        .vocab_size = VOCAB,
                        .logits = {self->logits, TOMBOLA_F32, .rows = LOGITS_ROWS},
                        .row_count = rows,
                        .sequences = sequences,
                        .logits_rows = logits_rows};
}

void assert_twin_agrees(const fleet *self, const tombola_step *step, const answer *got) {
  static answer expected;
  const tombola_results results = into(&expected);
  (void)tombola_run(self->twin, step, &results, NULL);
  assert_memory_equal(got, &expected, sizeof expected);
}

const answer *run_both(const fleet *self, const tombola_step *step) {
  static answer got;
  const tombola_results results = into(&got);
  (void)tombola_run(self->served, step, &results, NULL);
  assert_twin_agrees(self, step, &got);
  return &got;
}

void draw_both(const fleet *self, uint32_t rows, int steps) {
  const tombola_step step = step_of(self, rows);
  while (steps--) run_both(self, &step);
}

void apply_both(const fleet *self, tombola_change change) {
  tb_assert_ok(tombola_apply(self->served, &change, NULL));
  tb_assert_ok(tombola_apply(self->twin, &change, NULL));
}

tombola_settings seeded(uint64_t seed) {
  tombola_settings settings = tombola_default_settings();
  settings.seed = seed;
  settings.frequency_penalty = 2;
  settings.repetition_penalty = 1.5;
  return settings;
}

void add_both(const fleet *self, uint64_t sequence, tombola_settings settings) {
  apply_both(self, (tombola_change){TOMBOLA_ADD, sequence,
                                    .state = {&settings, .prompt = TB_TOKENS(3, 7, 7)}});
}

tombola_status draw_served(const fleet *self, uint64_t sequence, tombola_error *error) {
  int32_t token;
  return tombola_next(self->served, sequence, self->logits[0], VOCAB, &token, NULL, error);
}

static tombola_trie *binary_trie(int32_t first_token) {
  enum { ITEMS = 16, LENGTH = 4 };
  int32_t tokens[ITEMS * LENGTH];
  for (int i = 0; i < ITEMS * LENGTH; i++) tokens[i] = first_token + (i / LENGTH >> i % LENGTH & 1);
  const tombola_trie_source source = {sizeof source, ITEMS, tokens, .length = LENGTH};
  tombola_trie *trie;
  tb_assert_ok(tombola_trie_build(&source, &trie, NULL));
  return trie;
}

void put_filter(const char *address, tombola *handle, const char *name, uint64_t item) {
  tombola_trie *trie = binary_trie(20);
  tombola_filter *filter;
  const tombola_filter_source source = {sizeof source, 1, .numbers = &item};
  tb_assert_ok(tombola_filter_build(trie, &source, &filter, NULL));
  tombola *own = address ? tb_open_at(address, PATIENCE_MS) : NULL;
  tb_assert_ok(tombola_put_filter(own ? own : handle, name, filter, NULL));
  tombola_close(own);
  tombola_filter_free(filter);
  tombola_trie_free(trie);
}

void put_trie(const char *address, tombola *handle, const char *name, int32_t first_token) {
  tombola_trie *trie = binary_trie(first_token);
  tombola *own = address ? tb_open_at(address, PATIENCE_MS) : NULL;
  tb_assert_ok(tombola_put_trie(own ? own : handle, name, trie, NULL));
  tombola_close(own);
  tombola_trie_free(trie);
}
