/* What a filter promises besides the results of a search, which conformance_test.c checks. */
#include "core/trie/filter.h"
#include "core/trie/catalog.h"
#include "core/trie/file.h"
#include "tests/search/driver.h"
#include "tests/trie/catalogs.h"

enum { VOCAB = 8 };
static const float flat[2][VOCAB];

/* Two pens share a sequence. */
static tombola_trie *put_shop(const tb_fixture *fixture) {
  const tombola_trie_source source = {sizeof source, 4, (const int32_t[]){1, 2, 1, 2, 1, 3, 4, 5},
                                      2, .ids = (const char *[]){"red", "blue", "lamp", "desk"}};
  tombola_trie *trie = tb_built(&source);
  tb_assert_ok(tombola_put_trie(fixture->handle, "shop", trie, NULL));
  return trie;
}

#define IDS(...) \
  ((tombola_items){(const char *[]){__VA_ARGS__}, TB_COUNT(((const char *[]){__VA_ARGS__}))})

static tombola_filter *built(const tombola_trie *trie, tombola_items ids, const float *boosts) {
  tombola_filter *filter;
  const tombola_filter_source source = {sizeof source, ids.count, ids.ids, .boosts = boosts};
  tb_assert_ok(tombola_filter_build(trie, &source, &filter, NULL));
  return filter;
}

static void put(const tb_fixture *fixture, const char *name, tombola_filter *filter) {
  tb_assert_ok(tombola_put_filter(fixture->handle, name, filter, NULL));
  tombola_filter_free(filter);
}

static void a_shared_sequence_has_the_largest_boost_that_is_not_excluded(
    const tb_fixture *fixture) {
  tombola_trie *trie = put_shop(fixture);
  put(fixture, "sale", built(trie, IDS("red", "blue", "desk"), (const float[]){5, 1, 3}));
  tombola_trie_free(trie);
  const tombola_settings settings = tb_search_settings(1);
  tombola_state state = {&settings, .trie = "shop", .filter = "sale"};
  tombola_endings endings = tb_search_over(fixture->handle, &state, *flat, VOCAB);
  assert_int_equal(endings.items->items.count, 2);
  tb_assert_near(endings.items->score, 5 - 2 * log(VOCAB), 1e-6);
  tb_assert_near(endings.items->ranked_score, endings.items->score / 2, 0);
  state.excluded = IDS("red");
  endings = tb_search_over(fixture->handle, &state, *flat, VOCAB);
  assert_string_equal(*endings.items->items.ids, "desk");
  tb_assert_near(endings.items->score, 3 - 2 * log(VOCAB), 1e-6);
}

static void assert_not_built(const tombola_trie *trie, tombola_filter_source source,
                             const char *cause) {
  tombola_filter *filter;
  tombola_error error;
  source.size = sizeof source;
  tb_assert_refused(tombola_filter_build(trie, &source, &filter, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, cause);
  assert_null(filter);
}

static void a_bad_source_is_refused_by_name(const tb_fixture *fixture) {
  tombola_trie *trie = put_shop(fixture);
  const char *const ids[] = {"red", "red", "sofa"};
  assert_not_built(trie, (tombola_filter_source){.count = 3, .ids = ids}, "no item \"sofa\"");
  assert_not_built(trie, (tombola_filter_source){.count = 1, .numbers = (uint64_t[]){UINT64_MAX}},
                   "no item \"18446744073709551615\"");
  assert_not_built(trie, (tombola_filter_source){.count = 2, .ids = ids, .boosts = (float[]){1, 2}},
                   "\"red\" is given two boosts");
  assert_not_built(trie, (tombola_filter_source){.count = 1, .ids = ids, .boosts = (float[]){NAN}},
                   "\"red\" must be finite");
  assert_not_built(trie, (tombola_filter_source){.count = 1}, "either ids or numbers");
  assert_not_built(trie, (tombola_filter_source){.count = 1, .ids = (const char *[]){NULL}},
                   "NULL");
  tombola_trie_free(trie);
}

static void assert_not_added(const tb_fixture *fixture, tombola_state state, tombola_status status,
                             const char *cause) {
  tombola_error error;
  const tombola_change add = {TOMBOLA_ADD, 9, .state = state};
  tb_assert_refused(tombola_apply(fixture->handle, &add, &error), status, &error, cause);
}

static void a_filter_that_cannot_be_used_is_refused_by_name(const tb_fixture *fixture) {
  tombola_trie *trie = put_shop(fixture);
  put(fixture, "sale", built(trie, IDS("red"), (const float[]){1}));
  const tombola_trie_source other = tb_even_catalog(fixture, 4, 2, VOCAB);
  tb_put_catalog(fixture->handle, "other", &other);
  tombola_settings settings = tb_search_settings(2);
  assert_not_added(fixture, (tombola_state){&settings, .trie = "shop", .filter = "stock"},
                   TOMBOLA_UNKNOWN_TRIE, "no filter stock");
  assert_not_added(fixture, (tombola_state){&settings, .trie = "shop", .filter = "other"},
                   TOMBOLA_UNKNOWN_TRIE, "no filter other");
  assert_not_added(fixture, (tombola_state){&settings, .trie = "sale"}, TOMBOLA_UNKNOWN_TRIE,
                   "no trie sale");
  assert_not_added(fixture, (tombola_state){&settings, .filter = "sale"}, TOMBOLA_INVALID_ARGUMENT,
                   "no trie");
  assert_not_added(fixture, (tombola_state){&settings, .trie = "other", .filter = "sale"},
                   TOMBOLA_INVALID_ARGUMENT, "sale was made for the trie");
  assert_not_added(fixture, (tombola_state){.trie = "shop", .filter = "sale"},
                   TOMBOLA_INVALID_ARGUMENT, "sale has boosts");
  settings.beam_sampling = true;
  assert_not_added(fixture, (tombola_state){&settings, .trie = "shop", .filter = "sale"},
                   TOMBOLA_INVALID_ARGUMENT, "sale has boosts");
  tombola_error error;
  tb_assert_refused(tombola_put_trie(fixture->handle, "sale", trie, &error),
                    TOMBOLA_INVALID_ARGUMENT, &error, "sale is the name of a filter");
  tb_assert_status(tombola_drop_trie(fixture->handle, "sale", NULL), TOMBOLA_UNKNOWN_TRIE);
  tb_assert_status(tombola_drop_filter(fixture->handle, "shop", NULL), TOMBOLA_UNKNOWN_TRIE);
  tombola_trie_free(trie);
}

static void stateless_rows_that_differ_only_in_their_filter_keep_their_own(
    const tb_fixture *fixture) {
  tombola_trie *trie = put_shop(fixture);
  put(fixture, "lamps", built(trie, IDS("lamp"), NULL));
  put(fixture, "desks", built(trie, IDS("desk"), NULL));
  tombola_trie_free(trie);
  const tombola_state states[] = {{.trie = "shop", .filter = "lamps"},
                                  {.trie = "shop", .filter = "desks"}};
  const tombola_step step = {sizeof step, .vocab_size = VOCAB, .logits = {flat, .rows = 2},
                             .states = states, .state_count = 2};
  int32_t tokens[2];
  tb_assert_ok(tombola_run(fixture->handle, &step,
                           &(const tombola_results){sizeof(tombola_results), .tokens = tokens},
                           NULL));
  assert_true(tokens[0] == 1 && tokens[1] == 4);
}

static uint64_t memory_used(const tb_fixture *fixture, size_t filters) {
  tombola_trie_totals totals;
  tb_assert_ok(tombola_list_filters(fixture->handle, NULL, 0, &totals, NULL));
  assert_int_equal(totals.count, filters);
  return totals.memory_used;
}

static void a_running_search_keeps_a_filter_that_is_replaced(const tb_fixture *fixture) {
  tombola_trie *trie = put_shop(fixture);
  const uint64_t bare = memory_used(fixture, 0);
  tombola_filter *old = built(trie, IDS("lamp"), NULL);
  const tombola_filter_info info = *tombola_filter_describe(old);
  put(fixture, "stock", old);
  const tombola_settings settings = tb_search_settings(4);
  tb_start_search(fixture->handle,
                  &(const tombola_state){&settings, .trie = "shop", .filter = "stock"});
  put(fixture, "stock", built(trie, IDS("desk"), NULL));
  tombola_trie_free(trie);
  assert_int_equal(memory_used(fixture, 1), bare + 2 * info.bytes);

  tombola_endings endings;
  const tombola_step step = tb_beam_step(*flat, VOCAB);
  const tombola_results results = {sizeof results, .endings = &endings};
  for (int i = 0; i < 2; i++) tb_assert_ok(tombola_run(fixture->handle, &step, &results, NULL));
  assert_int_equal(endings.count, 1);
  assert_string_equal(*endings.items->items.ids, "lamp");
  const tombola_change by_hash = {TOMBOLA_ADD, 1,
                                  .state = {.trie = info.trie, .filter = info.hash}};
  tb_assert_ok(tombola_apply(fixture->handle, &by_hash, NULL));
  for (uint64_t id = 0; id < 2; id++)
    tb_assert_ok(tombola_apply(fixture->handle,
                               &(const tombola_change){TOMBOLA_DROP, id, .position = 0}, NULL));
  tb_assert_ok(tombola_drop_filter(fixture->handle, "stock", NULL));
  assert_int_equal(memory_used(fixture, 0), bare);
}

static void a_filter_is_its_items_and_boosts_in_any_order_and_through_a_file(
    const tb_fixture *fixture) {
  tombola_trie *trie = put_shop(fixture);
  tombola_filter *all[] = {built(trie, IDS("red", "desk"), (const float[]){-0.0F, 2}),
                           built(trie, IDS("desk", "red", "desk"), (const float[]){2, 0, 2}), NULL,
                           built(trie, IDS("red", "desk"), (const float[]){0, 0}),
                           built(trie, IDS("red", "desk"), NULL)};
  const char *path = tb_scratch_path(fixture, "sale.filter");
  tb_assert_ok(tombola_filter_save(*all, path, NULL));
  tb_assert_ok(tombola_filter_open(path, TOMBOLA_TRIE_MAP, &all[2], NULL));
  for (size_t i = 0; i < TB_COUNT(all); i++) {
    const tombola_filter_info *info = tombola_filter_describe(all[i]);
    assert_true(info->items == 2 && info->has_boosts == (i < 3));
    assert_string_equal(info->trie, tombola_trie_describe(trie)->hash);
    assert_int_equal(!strcmp(info->hash, all[0]->info.hash), i < 3);
    assert_int_equal(!strcmp(info->hash, all[4]->info.hash), i >= 3);
  }
  for (size_t i = 0; i < TB_COUNT(all); i++) tombola_filter_free(all[i]);
  tombola_trie_free(trie);
  tombola_error error;
  tb_assert_refused(tombola_trie_open(path, TOMBOLA_TRIE_COPY, &trie, &error), TOMBOLA_BAD_FILE,
                    &error, "not a trie");
}

/* ---- Damage under a repaired checksum, which AddressSanitizer watches ---- */

static void wander(const tb_fixture *fixture, const tb_catalog *catalog) {
  tb_arena arena = {0};
  tb_node node = TB_ROOT;
  for (uint32_t depth = 0; node != TOMBOLA_NO_NODE; depth++) {
    assert_true(depth <= tb_catalog_info(catalog)->max_length);
    tombola_tokens children;
    tombola_items items;
    const float *boosts;
    tb_catalog_prefetch(catalog, node);
    if (tb_catalog_has_boosts(catalog))
      assert_true(tb_catalog_boosts(catalog, node, &arena, &children, &boosts));
    if (tb_catalog_is_leaf(catalog, node))
      assert_true(tb_catalog_items(catalog, node, &arena, &items));
    assert_true(tb_catalog_children(catalog, node, &arena, &children));
    for (size_t i = 0; i < children.count; i++)
      assert_true(children.ids[i] > (i ? children.ids[i - 1] : -1) &&
                  (uint32_t)children.ids[i] < tb_catalog_info(catalog)->id_limit);
    if (!children.count) break;
    node = tb_catalog_next(catalog, node, children.ids[tb_below(fixture->random, children.count)]);
  }
  tb_arena_free(&arena);
}

/* Changes a few bytes past the header, and reads the blob again. NULL if that is refused. */
static tb_blob *damaged(tb_random *random, tb_blob *blob) {
  for (uint32_t left = tb_below(random, 6); left; left--)
    blob->bytes[sizeof(tb_blob_header) + tb_below(random, blob->size - sizeof(tb_blob_header))] =
        (uint8_t)tb_below(random, 256);
  tb_blob_seal(blob);
  tb_blob *copy;
  (void)tb_blob_from_bytes(NULL, blob->bytes, blob->size, &copy, NULL);
  return copy;
}

static void damage_under_a_good_checksum_is_refused_or_harmless(const tb_fixture *fixture) {
  enum { ROUNDS = 1000, ITEMS = 200 };
  uint64_t numbers[ITEMS / 2], accepted = 0;
  float boosts[ITEMS / 2];
  for (uint32_t i = 0; i < ITEMS / 2; i++) boosts[i] = (float)((numbers[i] = 2 * (uint64_t)i) % 7);
  tb_registry *registry;
  tb_assert_ok(tb_registry_create(0, &registry, NULL));
  for (int round = 0; round < ROUNDS; round++) {
    const tombola_trie_source source = tb_even_catalog(fixture, ITEMS, 4, 4);
    tombola_trie *trie = tb_built(&source);
    tombola_filter *filter;
    const tombola_filter_source half = {sizeof half, ITEMS / 2, NULL, numbers,
                                        round % 2 ? boosts : NULL};
    tb_assert_ok(tombola_filter_build(trie, &half, &filter, NULL));
    tb_blob *bad_trie = damaged(fixture->random, &trie->blob);
    memcpy(filter->blob.bytes + offsetof(tb_filter_header, trie),
           trie->blob.bytes + offsetof(tb_blob_header, hash), TB_HASH_BYTES);
    tb_blob *bad_filter = damaged(fixture->random, &filter->blob);
    if (bad_trie && bad_filter) {
      tb_assert_ok(tb_registry_put(registry, "t", bad_trie, 0, NULL));
      tb_assert_ok(tb_registry_put(registry, "f", bad_filter, 0, NULL));
      const tombola_state state = {
          .trie = "t", .filter = "f", .excluded = IDS("6", "20", "7", "48")};
      tb_catalog *catalog;
      tb_assert_ok(tb_catalog_open(registry, &state, &catalog, NULL));
      for (int walk = 0; walk < 12; walk++) wander(fixture, catalog);
      tb_catalog_release(catalog);
      accepted++;
    }
    tb_blob *const all[] = {bad_trie, bad_filter, &trie->blob, &filter->blob};
    for (size_t i = 0; i < TB_COUNT(all); i++) tb_blob_release(all[i]);
  }
  tb_registry_destroy(registry);
  assert_true(accepted > ROUNDS / 10 && accepted < ROUNDS - ROUNDS / 10);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_shared_sequence_has_the_largest_boost_that_is_not_excluded),
      TB_TEST(a_bad_source_is_refused_by_name),
      TB_TEST(a_filter_that_cannot_be_used_is_refused_by_name),
      TB_TEST(stateless_rows_that_differ_only_in_their_filter_keep_their_own),
      TB_TEST(a_running_search_keeps_a_filter_that_is_replaced),
      TB_TEST(a_filter_is_its_items_and_boosts_in_any_order_and_through_a_file),
      TB_TEST(damage_under_a_good_checksum_is_refused_or_harmless),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
