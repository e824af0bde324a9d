/* What the suites that use a server share. */
#ifndef TOMBOLA_TESTS_SERVER_FIXTURE_H
#define TOMBOLA_TESTS_SERVER_FIXTURE_H

#include "tests/proto/wire.h"
#include "tests/server/daemon.h"
#include "tombola/tombola.h"

#define TB_TOMBOLAD "server/tombolad"

/* CMocka's set-up and tear-down: *state is the tb_daemon of a real tombolad. Unless the test has
 * set its pid to 0, it must exit cleanly and silently, which under a sanitizer means no report. */
int tb_start_tombolad(void **state);
int tb_stop_tombolad(void **state);
#define TB_SERVED_TEST(name) \
  cmocka_unit_test_setup_teardown(name, tb_start_tombolad, tb_stop_tombolad)

/* Fails the test if it cannot. */
tombola *tb_open_with(tombola_options options);

/* A NULL address is embedded. */
tombola *tb_open_at(const char *address, uint32_t timeout_ms);
tombola *tb_open_over(const char *address, tombola_transport transport);

/* Whether a greedy draw over the handle gives the right token. */
bool tb_draws(tombola *handle);
void tb_assert_serves(const char *address);

/* A stateless step with one row of `kind` for each f32 row, up to 64. */
tombola_step tb_dense_step(const float *logits, uint32_t rows, uint32_t vocab_size,
                           tombola_row_kind kind);

#endif
