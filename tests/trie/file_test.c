/* Trie files: saved, opened, cut short and damaged. */
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/trie/catalog.h"
#include "core/trie/node.h"
#include "core/trie/upload.h"
#include "tests/trie/catalogs.h"

static const char *hash_of(const tombola_trie *trie) { return tombola_trie_describe(trie)->hash; }

static void assert_opens_as(const char *path, const tombola_trie *expected) {
  for (tombola_trie_access access = TOMBOLA_TRIE_COPY; access <= TOMBOLA_TRIE_MAP; access++) {
    tombola_trie *trie;
    tb_assert_ok(tombola_trie_open(path, access, &trie, NULL));
    assert_string_equal(hash_of(trie), hash_of(expected));
    assert_int_equal(trie->info.max_fan_out, expected->info.max_fan_out);
    assert_memory_equal(trie->blob.bytes, expected->blob.bytes, expected->info.bytes);
    tombola_trie_free(trie);
  }
}

static void assert_not_opened(const char *path, const char *cause) {
  for (tombola_trie_access access = TOMBOLA_TRIE_COPY; access <= TOMBOLA_TRIE_MAP; access++) {
    tombola_trie *trie;
    tombola_error error;
    tb_assert_refused(tombola_trie_open(path, access, &trie, &error), TOMBOLA_BAD_FILE, &error,
                      cause);
    assert_null(trie);
  }
}

static void a_saved_trie_opens_as_it_was(const tb_fixture *fixture) {
  const char *path = tb_scratch_path(fixture, "saved.trie");
  for (int round = 0; round < 20; round++) {
    const tombola_trie_source source = tb_random_catalog(fixture, 2000);
    tombola_trie *trie = tb_built(&source);
    tb_assert_ok(tombola_trie_save(trie, path, NULL));
    assert_opens_as(path, trie);
    tombola_trie_free(trie);
  }
}

/* Built from version1.jsonl with the end token 0. Files that people have saved must go on opening.
 */
static void the_version_1_file_opens(const tb_fixture *fixture) {
  (void)fixture;
  tombola_trie *trie;
  tb_assert_ok(tombola_trie_open("tests/trie/version1.trie", TOMBOLA_TRIE_MAP, &trie, NULL));
  assert_string_equal(hash_of(trie), "2ba0662e56ff823a26e9810019dbc4db");
  tb_registry *registry;
  tb_catalog *catalog;
  tb_assert_ok(tb_registry_create(0, &registry, NULL));
  tb_assert_ok(tb_registry_put(registry, "old", &trie->blob, 0, NULL));
  tb_assert_ok(tb_catalog_open(
      registry, &(tombola_state){.trie = "old", .excluded = {(const char *[]){"twin"}, 1}},
      &catalog, NULL));
  tb_node node = TB_ROOT;
  for (const int32_t *token = (int32_t[]){7, 139, 128255, 0, -1}; *token >= 0; token++)
    node = tb_catalog_next(catalog, node, *token);
  assert_true(tb_catalog_is_leaf(catalog, node));
  tb_arena arena = {0};
  tombola_items items;
  assert_true(tb_catalog_items(catalog, node, &arena, &items));
  assert_int_equal(items.count, 1);
  assert_string_equal(items.ids[0], "caf\xc3\xa9");
  tb_arena_free(&arena);
  tb_catalog_release(catalog);
  tb_registry_destroy(registry);
  tombola_trie_free(trie);
}

static void any_cut_or_changed_byte_is_refused(const tb_fixture *fixture) {
  const char *path = tb_scratch_path(fixture, "damaged.trie");
  const tombola_trie_source source = tb_even_catalog(fixture, 40, 3, 9);
  tombola_trie *trie = tb_built(&source);
  const size_t size = trie->info.bytes;
  uint8_t *bytes = memcpy(TB_NEW(fixture->arena, uint8_t, size + 1), trie->blob.bytes, size);
  for (size_t at = 0; at < size; at++) {
    tb_write_bytes(path, bytes, at);
    assert_not_opened(path, at < 8 ? "not a trie" : "truncated");
    bytes[at] ^= 1 << at % 8;
    tb_write_bytes(path, bytes, size);
    assert_not_opened(path, "trie");
    bytes[at] ^= 1 << at % 8;
  }
  tb_write_bytes(path, bytes, size + 1);
  assert_not_opened(path, "damaged");
  bytes[offsetof(tb_trie_header, version)] = 2;
  tb_write_bytes(path, bytes, size);
  assert_not_opened(path, "format version 2, and this build reads version 1");
  tombola_trie_free(trie);
}

static void other_things_than_files_are_refused(const tb_fixture *fixture) {
  const char *fifo = tb_scratch_path(fixture, "fifo");
  assert_int_equal(mkfifo(fifo, 0600), 0);
  assert_not_opened(fifo, "not a regular file");
  assert_not_opened(tb_scratch_path(fixture, "."), "not a regular file");
  assert_not_opened(tb_scratch_path(fixture, "absent"), "absent: No such file");
  const tombola_trie_source source = tb_even_catalog(fixture, 4, 3, 9);
  tombola_trie *trie = tb_built(&source);
  tombola_error error;
  tb_assert_refused(tombola_trie_save(trie, fifo, &error), TOMBOLA_BAD_FILE, &error,
                    "not a regular");
  tombola_trie_free(trie);
}

static void a_save_that_fails_leaves_the_old_file_and_no_litter(const tb_fixture *fixture) {
  const char *path = tb_scratch_path(fixture, "kept.trie");
  const tombola_trie_source few = tb_even_catalog(fixture, 4, 3, 9);
  const tombola_trie_source many = tb_even_catalog(fixture, 4000, 3, 99);
  tombola_trie *old = tb_built(&few), *next = tb_built(&many);
  tb_assert_ok(tombola_trie_save(old, path, NULL));

  struct rlimit limit;
  assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
  (void)signal(SIGXFSZ, SIG_IGN);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, limit.rlim_max}), 0);
  const tombola_status status = tombola_trie_save(next, path, NULL);
  assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
  tb_assert_status(status, TOMBOLA_BAD_FILE);
  assert_opens_as(path, old);
  glob_t litter;
  assert_int_equal(glob(tb_scratch_path(fixture, "kept.trie?*"), 0, NULL, &litter), GLOB_NOMATCH);
  tombola_trie_free(old);
  tombola_trie_free(next);
}

/* Version 0.1.0 built tries with such ids. */
static void a_saved_id_that_is_not_utf8_still_opens(const tb_fixture *fixture) {
  const char *path = tb_scratch_path(fixture, "latin1.trie");
  tombola_trie_source source = tb_even_catalog(fixture, 1, 2, 9);
  source.ids = (const char *[]){"cafe"};
  tombola_trie *trie = tb_built(&source);
  trie->id_text[3] = '\xe9';
  tb_trie_seal(trie);
  tb_assert_ok(tombola_trie_save(trie, path, NULL));
  assert_opens_as(path, trie);
  assert_true(tombola_trie_contains(trie, "caf\xe9", NULL));
  tombola_trie_free(trie);
}

static void an_open_trie_outlasts_its_file(const tb_fixture *fixture) {
  const char *path = tb_scratch_path(fixture, "moving.trie");
  const tombola_trie_source many = tb_even_catalog(fixture, 4000, 3, 99);
  const tombola_trie_source few = tb_even_catalog(fixture, 4, 3, 9);
  tombola_trie *first = tb_built(&many), *second = tb_built(&few), *mapped, *copied;
  tb_assert_ok(tombola_trie_save(first, path, NULL));
  tb_assert_ok(tombola_trie_open(path, TOMBOLA_TRIE_MAP, &mapped, NULL));
  tb_assert_ok(tombola_trie_save(second, path, NULL));
  const tombola_trie_access zeroed = {0};
  tb_assert_ok(tombola_trie_open(path, zeroed, &copied, NULL));
  assert_int_equal(truncate(path, 0), 0);
  assert_memory_equal(mapped->blob.bytes, first->blob.bytes, first->info.bytes);
  assert_memory_equal(copied->blob.bytes, second->blob.bytes, second->info.bytes);
  tombola_trie *const all[] = {first, second, mapped, copied};
  for (size_t i = 0; i < TB_COUNT(all); i++) tombola_trie_free(all[i]);
}

/* ---- Damage under a repaired checksum ------------------------------------------------------ */

/* Takes one step, having checked what the engine relies on. */
static tb_node step_from(const tb_fixture *fixture, const tb_catalog *catalog, tb_node node,
                         tb_arena *arena) {
  tombola_tokens children;
  tombola_items items;
  tb_catalog_prefetch(catalog, node);
  assert_true(tb_catalog_children(catalog, node, arena, &children));
  for (size_t i = 0; i < children.count; i++)
    assert_true(children.ids[i] > (i ? children.ids[i - 1] : -1) &&
                (uint32_t)children.ids[i] < tb_catalog_info(catalog)->id_limit);
  if (tb_catalog_is_leaf(catalog, node))
    assert_true(tb_catalog_items(catalog, node, arena, &items));
  if (!children.count) return TOMBOLA_NO_NODE;
  return tb_catalog_next(catalog, node, children.ids[tb_below(fixture->random, children.count)]);
}

static void wander(const tb_fixture *fixture, tb_registry *registry,
                   const tombola_trie_source *source) {
  const char *ids[8] = {"0", "1", "2", "17", "40", "99", "150", "299"};
  for (size_t i = 0; source->ids && i < TB_COUNT(ids); i++)
    ids[i] = source->ids[tb_below(fixture->random, source->count)];
  tb_catalog *catalog;
  tb_loan loan;
  tb_assert_ok(tb_registry_borrow(registry, &tb_trie_format, "damaged", &loan, NULL));
  tb_assert_ok(tb_catalog_open(
      registry,
      &(tombola_state){.trie = "damaged", .excluded = {ids, tb_below(fixture->random, 9)}},
      &catalog, NULL));
  tb_arena arena = {0};
  for (int walk = 0; walk < 12; walk++) {
    uint32_t depth = 0;
    for (tb_node node = TB_ROOT; node != TOMBOLA_NO_NODE; depth++) {
      assert_true(depth <= loan.trie->info.max_length);
      const tombola_transition asked = {.size = sizeof asked, .nodes = &node, .count = 1};
      (void)tombola_trie_transition(loan.trie, &asked, NULL);
      node = step_from(fixture, catalog, node, &arena);
    }
  }
  tb_arena_free(&arena);
  tb_catalog_release(catalog);
  tb_registry_return(&loan);
}

static void damage(tb_random *random, tombola_trie *trie) {
  const size_t size = trie->info.bytes, first = offsetof(tb_trie_header, id_limit);
  for (uint32_t left = tb_up_to(random, 8); left; left--) {
    size_t at = first + tb_below(random, size - first);
    const int fill = TB_PICK(random, int, -1, -1, 0, 255);
    for (uint32_t run = tb_up_to(random, 32); run && at < size; run--)
      trie->blob.bytes[at++] = (uint8_t)(fill < 0 ? tb_below(random, 256) : (uint32_t)fill);
  }
  memcpy(&trie->header, trie->blob.bytes, sizeof trie->header);
  trie->header.max_length = trie->info.max_length; /* sealing reads that many levels */
  tb_trie_seal(trie);
}

/* The bytes arrive on the heap, so AddressSanitizer sees a read past them. */
static void damage_under_a_good_checksum_is_refused_or_harmless(const tb_fixture *fixture) {
  const uint64_t rounds = tb_number_from_environment("TOMBOLA_CASES", 3000);
  uint64_t accepted = 0;
  tb_registry *registry;
  tb_assert_ok(tb_registry_create(1 << 24, &registry, NULL));
  for (uint64_t round = 0; round < rounds; round++) {
    const tombola_trie_source source = tb_random_catalog(fixture, 300);
    tombola_trie *trie = tb_built(&source);
    damage(fixture->random, trie);
    tb_upload *upload;
    tb_registry_entry entry;
    tb_assert_ok(tb_upload_start(registry, "damaged", &upload, NULL));
    if (!tb_upload_add(upload, trie->blob.bytes, trie->info.bytes, NULL) &&
        !tb_upload_finish(upload, &entry, NULL)) {
      accepted++;
      wander(fixture, registry, &source);
    }
    tb_upload_free(upload);
    tombola_trie_free(trie);
  }
  tb_registry_destroy(registry);
  assert_true(accepted > rounds / 10 && accepted < rounds - rounds / 10);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_saved_trie_opens_as_it_was),
      TB_TEST(the_version_1_file_opens),
      TB_TEST(any_cut_or_changed_byte_is_refused),
      TB_TEST(other_things_than_files_are_refused),
      TB_TEST(a_save_that_fails_leaves_the_old_file_and_no_litter),
      TB_TEST(a_saved_id_that_is_not_utf8_still_opens),
      TB_TEST(an_open_trie_outlasts_its_file),
      TB_TEST(damage_under_a_good_checksum_is_refused_or_harmless),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
