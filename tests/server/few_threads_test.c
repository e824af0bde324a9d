/* A server in this process, to which the system grants fewer threads than it asks for. */
#include <errno.h>
#include <limits.h>
#include <pthread.h>

#include "proto/tuning.h"
#include "server/server.h"
#include "tests/server/fixture.h"

enum { VOCAB = 65536, MOST_ROWS = 2048, PATIENCE_MS = 120000 };

static atomic_int threads_left = INT_MAX;

/* The linker chooses these names. */
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)
typedef int thread_starter(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
thread_starter __real_pthread_create, __wrap_pthread_create;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
  return threads_left-- > 0 ? __real_pthread_create(thread, attributes, run, argument) : EAGAIN;
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)

static tombola_status submit_step(tombola *handle, uint32_t rows, tombola_step *step) {
  static const float logits[VOCAB];
  static const uint32_t first_row[MOST_ROWS];
  static tombola_settings settings;
  static const tombola_state state = {.settings = &settings};
  settings = tombola_default_settings();
  settings.logprobs = 0;
  *step = (tombola_step){.size = sizeof *step,
                         .vocab_size = VOCAB,
                         .logits = {.data = logits, .rows = 1},
                         .row_count = rows,
                         .logits_rows = first_row,
                         .states = &state,
                         .state_count = 1};
  return tombola_submit(handle, step, NULL, NULL);
}

static void long_and_short_steps_all_end_though_no_more_threads_start(void **state) {
  (void)state;
  static const char *const words[] = {"--listen=127.0.0.1:0", "--threads=1", NULL};
  static const uint32_t rows[] = {MOST_ROWS, MOST_ROWS, 512, 512, 128, 128};
  tb_server_options options;
  tb_server_addresses bound;
  tb_server *server;
  assert_int_equal(tb_server_options_parse(words, &options, NULL), TOMBOLA_OK);
  assert_int_equal(tb_server_start(&options, &bound, &server, NULL), TOMBOLA_OK);
  tombola *handles[TB_COUNT(rows)];
  tombola_step steps[TB_COUNT(rows)];
  for (size_t i = 0; i < TB_COUNT(rows); i++)
    handles[i] = tb_open_at(bound.listening[0].text, PATIENCE_MS);

  threads_left = 0;
  for (size_t i = 0; i < TB_COUNT(rows); i++)
    assert_int_equal(submit_step(handles[i], rows[i], &steps[i]), TOMBOLA_OK);
  for (size_t i = 0; i < TB_COUNT(rows); i++) {
    assert_int_equal(tombola_wait(handles[i], NULL), TOMBOLA_OK);
    tombola_close(handles[i]);
  }
  assert_true(tb_server_stop(server, PATIENCE_MS));
}

int main(void) {
  tb_tune_process();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_and_short_steps_all_end_though_no_more_threads_start),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
