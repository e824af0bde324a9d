/* Tries on a real tombolad, through the SDK. */
#include <pthread.h>
#include <signal.h>

#include "core/trie/image.h"
#include "tests/server/daemon.h"
#include "tests/trie/catalogs.h"

enum { VOCAB = 64, LENGTH = 6 };

static tombola *connect_to(const tb_daemon *server, uint32_t timeout_ms) {
  const tombola_options options = {
      .size = sizeof options, .address = server->addresses[TB_UNIX], .timeout_ms = timeout_ms};
  tombola *handle;
  tb_assert_ok(tombola_open(&options, &handle, NULL));
  return handle;
}

static tombola *serve(tb_daemon *server, const char *option) {
  assert_true(tb_daemon_serve(server, "server/tombolad", option));
  return connect_to(server, 0);
}

static void shut_down(tb_daemon *server, tombola *handle) {
  tombola_close(handle);
  assert_int_equal(tb_daemon_stop(server, SIGTERM), 0);
  assert_null(strstr(server->text, "Sanitizer"));
}

static tombola_trie *even_trie(const tb_fixture *fixture, uint32_t count) {
  const tombola_trie_source source = tb_even_catalog(fixture, count, LENGTH, VOCAB);
  return tb_built(&source);
}

static tombola_trie_totals only_entry(tombola *handle, tombola_trie_entry *entry) {
  tombola_trie_totals totals;
  tb_assert_ok(tombola_list_tries(handle, entry, 1, &totals, NULL));
  assert_int_equal(totals.count, 1);
  return totals;
}

typedef struct offspring {
  uint32_t counts[VOCAB];
  int32_t tokens[VOCAB][VOCAB];
  uint64_t next[VOCAB][VOCAB], masks[VOCAB];
} offspring;

static tombola_transition transition_into(offspring *out, const uint64_t *nodes) {
  return (tombola_transition){.size = sizeof(tombola_transition),
                              .nodes = nodes,
                              .count = VOCAB,
                              .child_counts = out->counts,
                              .width = VOCAB,
                              .tokens = out->tokens[0],
                              .next_nodes = out->next[0],
                              .vocab_size = VOCAB,
                              .packed_masks = out->masks};
}

static void a_trie_larger_than_any_message_gives_the_same_transitions(const tb_fixture *fixture) {
  tb_daemon server;
  tombola *handle = serve(&server, "--max-message=100KiB");
  tombola_trie *trie = even_trie(fixture, 100000);
  assert_true(trie->info.bytes > 900000);
  tb_assert_ok(tombola_put_trie(handle, "big", trie, NULL));
  tombola_trie_entry entry;
  assert_int_equal(only_entry(handle, &entry).memory_used, trie->info.bytes);
  assert_string_equal(entry.info.hash, trie->info.hash);
  assert_int_equal(entry.info.sequences, trie->info.sequences);

  offspring *here = TB_NEW(fixture->arena, offspring, 2), *there = here + 1;
  uint64_t nodes[VOCAB] = {0};
  const tombola_transition local = transition_into(here, nodes),
                           served = transition_into(there, nodes);
  for (int depth = 0; depth <= LENGTH; depth++) {
    tb_assert_ok(tombola_trie_transition(trie, &local, NULL));
    tb_assert_ok(
        tombola_run_transition(handle, depth % 2 ? "big" : entry.info.hash, &served, NULL));
    assert_memory_equal(here, there, sizeof *here);
    assert_int_equal(here->counts[0] == 0, depth == LENGTH);
    for (size_t i = 0; i < VOCAB; i++)
      nodes[i] = here->next[i][tb_below(fixture->random, here->counts[i])];
  }
  tombola_error error;
  nodes[3] = 12345;
  tb_assert_refused(tombola_run_transition(handle, "big", &served, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "has no node 12345");
  tb_assert_refused(tombola_run_transition(handle, "small", &served, &error), TOMBOLA_UNKNOWN_TRIE,
                    &error, "there is no trie small");
  tombola_trie_free(trie);
  shut_down(&server, handle);
}

static void a_put_that_fails_leaves_the_old_trie_and_frees_its_room(const tb_fixture *fixture) {
  tb_daemon server;
  tombola *handle = serve(&server, "--max-trie-memory=1MiB");
  tombola_trie *old = even_trie(fixture, 10), *large = even_trie(fixture, 130000);
  tombola_trie *damaged = even_trie(fixture, 40000);
  tombola_error error;
  tb_assert_ok(tombola_put_trie(handle, "a", old, NULL));
  tb_assert_refused(tombola_put_trie(handle, "a", large, &error), TOMBOLA_LIMIT_EXCEEDED, &error,
                    "their memory limit is 1048576");
  damaged->blob.bytes[damaged->info.bytes / 2] ^= 1;
  tb_assert_refused(tombola_put_trie(handle, "a", damaged, &error), TOMBOLA_BAD_FILE, &error,
                    "checksum");
  damaged->blob.size--;
  tb_assert_refused(tombola_put_trie(handle, "a", damaged, &error), TOMBOLA_BAD_FILE, &error,
                    "truncated");
  tombola_trie_entry entry;
  assert_int_equal(only_entry(handle, &entry).memory_used, old->info.bytes);
  assert_string_equal(entry.info.hash, old->info.hash);
  tombola_trie *const all[] = {old, large, damaged};
  for (size_t i = 0; i < TB_COUNT(all); i++) tombola_trie_free(all[i]);
  shut_down(&server, handle);
}

static void changing_tries_needs_permission_and_reading_does_not(const tb_fixture *fixture) {
  tb_daemon server;
  tombola *handle = serve(&server, "--trie-changes=admin");
  tombola_trie *trie = even_trie(fixture, 100000);
  tombola_error error;
  tb_assert_refused(tombola_put_trie(handle, "a", trie, &error), TOMBOLA_UNSUPPORTED, &error,
                    "admin");
  tb_assert_refused(tombola_drop_trie(handle, "a", &error), TOMBOLA_UNSUPPORTED, &error, "admin");
  tombola_trie_totals totals;
  tb_assert_ok(tombola_list_tries(handle, NULL, 0, &totals, NULL));
  assert_int_equal(totals.count, 0);
  tombola_trie_free(trie);
  shut_down(&server, handle);
}

static void a_put_to_a_frozen_server_ends(const tb_fixture *fixture) {
  tb_daemon server;
  tombola_close(serve(&server, NULL));
  tombola *handle = connect_to(&server, 2000);
  tombola_trie *trie = even_trie(fixture, 200000);
  assert_int_equal(kill(server.pid, SIGSTOP), 0);
  tb_assert_status(tombola_put_trie(handle, "a", trie, NULL), TOMBOLA_UNAVAILABLE);
  tombola_trie_free(trie);
  tombola_close(handle);
  tb_daemon_stop(&server, SIGKILL);
}

/* ---- Replacement under load ---------------------------------------------------------------- */

typedef struct decoder {
  pthread_t thread;
  tombola *handle;
  atomic_bool stop;
  atomic_int sequences, seen; /* a bit for each token */
  int failures;
} decoder;

/* Each trie has one item that repeats one token, so a sequence that changed tries would show. */
static bool decodes_one_item(decoder *self) {
  static const float logits[VOCAB];
  tombola_change change = {.kind = TOMBOLA_ADD, .sequence = 1, .state.trie = "busy"};
  if (tombola_apply(self->handle, &change, NULL)) return false;
  int32_t tokens[LENGTH];
  tombola_finish finish = TOMBOLA_FINISH_RUNNING;
  for (int i = 0; i < LENGTH; i++)
    if (tombola_next(self->handle, 1, logits, VOCAB, &tokens[i], &finish, NULL) ||
        tokens[i] != tokens[0])
      return false;
  self->seen |= 1 << tokens[0];
  change.kind = TOMBOLA_DROP;
  return finish == TOMBOLA_FINISH_TRIE_LEAF && !tombola_apply(self->handle, &change, NULL);
}

static void *decode_on(void *context) {
  decoder *self = context;
  for (; !self->stop; self->sequences++) self->failures += !decodes_one_item(self);
  return NULL;
}

static void put_repeating(tombola *handle, int32_t token) {
  const int32_t tokens[LENGTH] = {token, token, token, token, token, token};
  tombola_trie *trie = tb_built(&(tombola_trie_source){
      .size = sizeof(tombola_trie_source), .count = 1, .tokens = tokens, .length = LENGTH});
  tb_assert_ok(tombola_put_trie(handle, "busy", trie, NULL));
  tombola_trie_free(trie);
}

static void running_sequences_keep_their_trie_while_it_is_replaced(const tb_fixture *fixture) {
  (void)fixture;
  tb_daemon server;
  tombola *handle = serve(&server, NULL);
  put_repeating(handle, 0);
  decoder decoders[2] = {{.handle = connect_to(&server, 0)}, {.handle = connect_to(&server, 0)}};
  for (size_t i = 0; i < TB_COUNT(decoders); i++)
    assert_int_equal(pthread_create(&decoders[i].thread, NULL, decode_on, &decoders[i]), 0);
  for (int round = 0; decoders[0].sequences < 40 || (decoders[0].seen != 7 && round < 20000);
       round++)
    put_repeating(handle, round % 3);
  for (size_t i = 0; i < TB_COUNT(decoders); i++) {
    decoders[i].stop = true;
    pthread_join(decoders[i].thread, NULL);
    assert_int_equal(decoders[i].failures, 0);
    tombola_close(decoders[i].handle);
  }
  assert_int_equal(decoders[0].seen, 7);
  tombola_trie_entry entry;
  const tombola_trie_totals totals = only_entry(handle, &entry);
  assert_int_equal(totals.memory_used, entry.info.bytes);
  shut_down(&server, handle);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_trie_larger_than_any_message_gives_the_same_transitions),
      TB_TEST(a_put_that_fails_leaves_the_old_trie_and_frees_its_room),
      TB_TEST(changing_tries_needs_permission_and_reading_does_not),
      TB_TEST(a_put_to_a_frozen_server_ends),
      TB_TEST(running_sequences_keep_their_trie_while_it_is_replaced),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
