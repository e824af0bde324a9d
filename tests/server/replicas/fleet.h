/* A served handle whose servers come and go, beside an embedded one that gets the same steps. */
#ifndef TOMBOLA_TESTS_SERVER_REPLICAS_FLEET_H
#define TOMBOLA_TESTS_SERVER_REPLICAS_FLEET_H

#include <signal.h>
#include <stdio.h>

#include "tests/server/fixture.h"
#include "tests/support/testing.h"

enum { VOCAB = 96, LOGITS_ROWS = 16, MOST = 700, STRIDE = 4, PATIENCE_MS = 60000 };

/* One of the two places has a server at a time, so that it is known which the handle uses. */
typedef struct fleet {
  char folder[32], addresses[2][64];
  tb_daemon server;
  int place;
  tombola *served, *twin;
  float logits[LOGITS_ROWS][VOCAB];
} fleet;

typedef struct answer {
  tombola_status statuses[MOST], change_statuses[MOST];
  tombola_finish finishes[MOST];
  uint32_t positions[MOST], token_counts[MOST];
  uint64_t seeds[MOST];
  int32_t tokens[MOST * STRIDE];
} answer;

tombola_results into(answer *out);
tb_daemon serve(const char *address, const char *option);
int set_up(void **state);
int tear_down(void **state);
/* The list is gone when this returns, so the handle must have its own copy. */
fleet *connect_with(void **state, tombola_options options);
fleet *connect_plainly(void **state);
void replace_server(fleet *self, int signal, const char *option);
void freeze(const tb_daemon *server);
/* Rows for sequences 0, 1, ... */
tombola_step step_of(const fleet *self, uint32_t rows);
void assert_twin_agrees(const fleet *self, const tombola_step *step, const answer *got);
const answer *run_both(const fleet *self, const tombola_step *step);
void draw_both(const fleet *self, uint32_t rows, int steps);
void apply_both(const fleet *self, tombola_change change);
/* With penalties, a draw depends on every token before it. */
tombola_settings seeded(uint64_t seed);
void add_both(const fleet *self, uint64_t sequence, tombola_settings settings);
tombola_status draw_served(const fleet *self, uint64_t sequence, tombola_error *error);
void put_trie(const char *address, tombola *handle, const char *name, int32_t first_token);
/* Likewise, a filter that allows one item of the trie whose first token is 20. */
void put_filter(const char *address, tombola *handle, const char *name, uint64_t item);

#define FLEET_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#endif
