/* Tries by name: sharing, replacement and the limit on their memory. */
#include <pthread.h>
#include <stdio.h>

#include "core/trie/catalog.h"
#include "core/trie/file.h"
#include "core/trie/image.h"
#include "core/trie/upload.h"
#include "tests/trie/catalogs.h"

/* One item, whose tokens are all `token`; from 4 to 7 they have one size. */
static tombola_trie *trie_of(int32_t token) {
  return tb_built(&(tombola_trie_source){.size = sizeof(tombola_trie_source),
                                         .count = 1,
                                         .tokens = (int32_t[]){token, token, token},
                                         .length = 3});
}

static tombola_status put(tb_registry *registry, const char *name, int32_t token,
                          tombola_error *error) {
  tombola_trie *trie = trie_of(token);
  const tombola_status status = tb_registry_put(registry, name, &trie->blob, 0, error);
  tombola_trie_free(trie);
  return status;
}

static tb_registry *registry_for(uint64_t tries, uint64_t *each) {
  tombola_trie *trie = trie_of(4);
  *each = trie->info.bytes;
  tombola_trie_free(trie);
  tb_registry *registry;
  tb_assert_ok(tb_registry_create(tries * *each, &registry, NULL));
  return registry;
}

/* The token of the trie's one item; -1 if there is no such trie, and -2 if the walk goes wrong. */
static int32_t token_of(tb_registry *registry, const char *name) {
  tb_catalog *catalog;
  if (tb_catalog_open(registry, &(tombola_state){.trie = name, .excluded = {0}}, &catalog, NULL))
    return -1;
  const int32_t token = (int32_t)tb_catalog_info(catalog)->id_limit - 1;
  tb_node node = TB_ROOT;
  for (int depth = 0; depth < 3 && node != TOMBOLA_NO_NODE; depth++)
    node = tb_catalog_next(catalog, node, token);
  const bool whole = node != TOMBOLA_NO_NODE && tb_catalog_is_leaf(catalog, node);
  tb_catalog_release(catalog);
  return whole ? token : -2;
}

static void a_replaced_trie_counts_until_its_last_holder_leaves(const tb_fixture *fixture) {
  (void)fixture;
  uint64_t each;
  tb_registry *registry = registry_for(2, &each);
  tb_assert_ok(put(registry, "a", 4, NULL));
  tb_assert_ok(put(registry, "twin", 4, NULL));
  assert_int_equal(tb_registry_totals(registry).memory_used, each);
  tb_assert_ok(tb_registry_drop(registry, &tb_trie_format, "twin", NULL, NULL));

  tb_catalog *running;
  tb_assert_ok(tb_catalog_open(registry, &(tombola_state){.trie = "a"}, &running, NULL));
  tombola_trie_info old;
  memcpy(old.hash, tb_catalog_info(running)->hash, sizeof old.hash);
  tb_assert_ok(put(registry, "a", 5, NULL));
  assert_int_equal(token_of(registry, "a"), 5);
  assert_int_equal(token_of(registry, old.hash), 4);
  tombola_error error;
  tb_assert_refused(put(registry, "a", 6, &error), TOMBOLA_LIMIT_EXCEEDED, &error, "memory limit");
  assert_int_equal(token_of(registry, "a"), 5);

  tb_catalog_release(running);
  assert_int_equal(token_of(registry, old.hash), -1);
  tb_assert_ok(put(registry, "a", 6, NULL));
  assert_int_equal(tb_registry_totals(registry).memory_used, each);
  tb_registry_destroy(registry);
}

static void a_trie_may_arrive_a_byte_at_a_time_and_holds_its_room(const tb_fixture *fixture) {
  (void)fixture;
  uint64_t each;
  tb_registry *registry = registry_for(1, &each);
  tombola_trie *trie = trie_of(7);
  tb_registry_entry entry;
  for (uint64_t sent = each - 1; sent <= each; sent++) {
    tb_upload *upload;
    tb_assert_ok(tb_upload_start(registry, "slow", &upload, NULL));
    for (size_t i = 0; i < sent; i++)
      tb_assert_ok(tb_upload_add(upload, trie->blob.bytes + i, 1, NULL));
    tb_assert_status(put(registry, "other", 4, NULL), TOMBOLA_LIMIT_EXCEEDED);
    tb_assert_status(tb_upload_add(upload, "xx", 2, NULL), TOMBOLA_BAD_FILE);
    tb_assert_status(tb_upload_finish(upload, &entry, NULL),
                     sent < each ? TOMBOLA_BAD_FILE : TOMBOLA_OK);
    tb_upload_free(upload);
    assert_int_equal(tb_registry_totals(registry).memory_used, sent < each ? 0 : each);
  }
  assert_int_equal(token_of(registry, "slow"), 7);
  tombola_trie_free(trie);
  tb_registry_destroy(registry);
}

static void an_unchanged_file_loads_again_in_a_full_registry(const tb_fixture *fixture) {
  uint64_t each;
  tb_registry *registry = registry_for(1, &each);
  const char *path = tb_scratch_path(fixture, "a.trie");
  for (int round = 0; round < 3; round++) {
    tombola_trie *trie = trie_of(4 + round / 2);
    tb_registry_entry info;
    tb_assert_ok(tombola_trie_save(trie, path, NULL));
    tb_assert_status(
        tb_registry_load(registry, &tb_trie_format, "a", path, TOMBOLA_TRIE_COPY, &info, NULL),
        round < 2 ? TOMBOLA_OK : TOMBOLA_LIMIT_EXCEEDED);
    assert_int_equal(token_of(registry, "a"), 4);
    assert_int_equal(tb_registry_totals(registry).memory_used, each);
    tombola_trie_free(trie);
  }
  tb_registry_destroy(registry);
}

static void a_handle_lists_its_names_in_order_and_refuses_odd_ones(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tombola_trie *trie = trie_of(4);
  tombola_error error;
  const char *const odd[] = {"", "a b", "../a", "a\n", trie->info.hash, NULL};
  for (size_t i = 0; i < TB_COUNT(odd); i++)
    tb_assert_refused(tombola_put_trie(handle, odd[i], trie, &error), TOMBOLA_INVALID_ARGUMENT,
                      &error, "name");
  const char *const names[] = {"m", "z", "a-1.v_2", "k"};
  for (size_t i = 0; i < TB_COUNT(names); i++)
    tb_assert_ok(tombola_put_trie(handle, names[i], trie, NULL));
  tombola_trie_free(trie);
  tb_assert_ok(tombola_drop_trie(handle, "k", NULL));
  tb_assert_refused(tombola_drop_trie(handle, "k", &error), TOMBOLA_UNKNOWN_TRIE, &error,
                    "no trie k");
  tombola_trie_entry entries[2];
  tombola_trie_totals totals;
  tb_assert_ok(tombola_list_tries(handle, entries, 2, &totals, NULL));
  assert_int_equal(totals.count, 3);
  assert_string_equal(entries[0].name, "a-1.v_2");
  assert_string_equal(entries[1].name, "m");
  assert_int_equal(entries[1].info.bytes, totals.memory_used);
}

typedef struct walker {
  pthread_t thread;
  tb_registry *registry;
  atomic_bool stop;
  atomic_int walks;
  int failures;
} walker;

static void *walk_on(void *context) {
  walker *self = context;
  for (; !self->stop; self->walks++) self->failures += token_of(self->registry, "busy") < 4;
  return NULL;
}

static void replacement_under_load_disturbs_no_walk(const tb_fixture *fixture) {
  (void)fixture;
  uint64_t each;
  tb_registry *registry = registry_for(5, &each);
  tb_assert_ok(put(registry, "busy", 4, NULL));
  walker walkers[3] = {{.registry = registry}, {.registry = registry}, {.registry = registry}};
  for (size_t i = 0; i < TB_COUNT(walkers); i++)
    assert_int_equal(pthread_create(&walkers[i].thread, NULL, walk_on, &walkers[i]), 0);
  for (int round = 0; round < 2000 || walkers[2].walks < 2000; round++)
    tb_assert_ok(put(registry, "busy", 4 + round % 4, NULL));
  for (size_t i = 0; i < TB_COUNT(walkers); i++) {
    walkers[i].stop = true;
    pthread_join(walkers[i].thread, NULL);
    assert_int_equal(walkers[i].failures, 0);
  }
  assert_int_equal(tb_registry_totals(registry).memory_used, each);
  tb_registry_destroy(registry);
}

static void names_exclusions_and_nodes_past_their_limits_are_refused(const tb_fixture *fixture) {
  tombola *handle = fixture->handle;
  tombola_trie *trie = trie_of(4);
  const tombola_status exceeded = TOMBOLA_LIMIT_EXCEEDED;
  tombola_error error;
  for (int i = 0; i < TOMBOLA_MAX_TRIES; i++) {
    char name[16];
    (void)snprintf(name, sizeof name, "%04d", i);
    tb_assert_ok(tombola_put_trie(handle, name, trie, NULL));
  }
  tb_assert_refused(tombola_put_trie(handle, "more", trie, &error), exceeded, &error, "4096 tries");
  tb_assert_ok(tombola_put_trie(handle, "0000", trie, NULL));

  tombola_change add = {TOMBOLA_ADD,
                        .state = {.trie = "0000", .excluded.count = TOMBOLA_MAX_EXCLUDED + 1}};
  const char **ids = TB_NEW(fixture->arena, const char *, add.state.excluded.count);
  for (size_t i = 0; i < add.state.excluded.count; i++) ids[i] = "0";
  add.state.excluded.ids = ids;
  tb_assert_refused(tombola_apply(handle, &add, &error), exceeded, &error, "excluded");

  const tombola_transition transition = {
      .size = sizeof transition, .nodes = &(uint64_t){0}, .count = TOMBOLA_MAX_ROWS + 1};
  tb_assert_refused(tombola_trie_transition(trie, &transition, &error), exceeded, &error, "nodes");
  tb_assert_refused(tombola_trie_transition(trie, &(tombola_transition){0}, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "TOMBOLA_TRANSITION_INIT");
  tombola_trie_free(trie);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_replaced_trie_counts_until_its_last_holder_leaves),
      TB_TEST(a_trie_may_arrive_a_byte_at_a_time_and_holds_its_room),
      TB_TEST(an_unchanged_file_loads_again_in_a_full_registry),
      TB_TEST(a_handle_lists_its_names_in_order_and_refuses_odd_ones),
      TB_TEST(replacement_under_load_disturbs_no_walk),
      TB_TEST(names_exclusions_and_nodes_past_their_limits_are_refused),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
