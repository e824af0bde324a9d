/* What the builder refuses, reports and calls the same. */
#include <stdio.h>

#include "tests/trie/catalogs.h"

static tombola_trie_source source_of(size_t count, const int32_t *tokens, const uint64_t *starts,
                                     const char *const *ids) {
  return (tombola_trie_source){.size = sizeof(tombola_trie_source),
                               .count = count,
                               .tokens = tokens,
                               .length = 2,
                               .starts = starts,
                               .ids = ids};
}

static tombola_trie_info info_of(tombola_trie_source source) {
  tombola_trie *trie = tb_built(&source);
  const tombola_trie_info info = *tombola_trie_describe(trie);
  tombola_trie_free(trie);
  return info;
}

static void assert_not_built(tombola_trie_source source, tombola_status status, const char *cause) {
  tombola_trie *trie;
  tombola_error error;
  tb_assert_refused(tombola_trie_build(&source, &trie, &error), status, &error, cause);
  assert_null(trie);
}

static void the_hash_follows_the_items_and_not_their_order(const tb_fixture *fixture) {
  (void)fixture;
  const int32_t forward[] = {1, 2, 3, 4, 1, 2}, shuffled[] = {3, 4, 1, 2, 1, 2, 3, 4};
  const tombola_trie_info plain = info_of(source_of(3, forward, NULL, NULL));
  assert_int_equal(plain.items, 3);
  assert_int_equal(plain.sequences, 2);
  const tombola_trie_info named =
      info_of(source_of(4, shuffled, NULL, (const char *[]){"1", "2", "0", "1"}));
  assert_string_equal(named.hash, plain.hash);
  assert_string_not_equal(info_of(source_of(3, shuffled, NULL, NULL)).hash, plain.hash);
  assert_string_not_equal(
      info_of(source_of(3, forward, NULL, (const char *[]){"0", "1", "02"})).hash, plain.hash);
}

static void a_prefix_is_an_error_that_names_both_items(const tb_fixture *fixture) {
  (void)fixture;
  const int32_t tokens[] = {5, 6, 7, 9, 5, 6};
  const uint64_t starts[] = {0, 3, 4, 6};
  tombola_trie_source source = source_of(3, tokens, starts, NULL);
  assert_not_built(source, TOMBOLA_INVALID_ARGUMENT, "item 2 is a prefix of item 0");
  source.ids = (const char *[]){"New York City", "Oslo", "New York"};
  assert_not_built(source, TOMBOLA_INVALID_ARGUMENT,
                   "item \"New York\" is a prefix of item \"New York City\"");
  source.has_end_token = true;
  source.end_token = 6;
  assert_not_built(source, TOMBOLA_INVALID_ARGUMENT, "the end token occurs inside");
  source.end_token = 7;
  const tombola_trie_info info = info_of(source);
  assert_int_equal(info.sequences, 2);
  assert_int_equal(info.min_length, 2);
  assert_int_equal(info.max_length, 3);
}

static void bad_items_are_refused_by_name(const tb_fixture *fixture) {
  const tombola_status invalid = TOMBOLA_INVALID_ARGUMENT;
  const int32_t good[] = {1, 2, 3, 4};
  assert_not_built(source_of(0, good, NULL, NULL), invalid, "at least one item");
  assert_not_built(source_of(2, (int32_t[]){1, 2, -1, 4}, NULL, NULL), invalid,
                   "item 1 has token -1");
  assert_not_built(source_of(1, (int32_t[]){1 << 22, 2}, NULL, NULL), invalid, "token 4194304");
  assert_not_built(source_of(2, good, (uint64_t[]){0, 2, 2}, NULL), invalid,
                   "item 1 has no tokens");
  assert_not_built(source_of(2, good, (uint64_t[]){0, 2, 1}, NULL), invalid,
                   "item 1 has no tokens");
  assert_not_built(source_of(2, good, NULL, (const char *[]){"a", ""}), invalid,
                   "item 1 has no id");
  /* Latin-1, a stray byte, an overlong form, a surrogate, and a code point past the last. */
  const char *const not_utf8[] = {"caf\xe9", "\x80", "\xc0\xaf", "\xed\xa0\x80",
                                  "\xf4\x90\x80\x80"};
  for (size_t i = 0; i < TB_COUNT(not_utf8); i++)
    assert_not_built(source_of(2, good, NULL, (const char *[]){"\U0010FFFF\u20AC", not_utf8[i]}),
                     invalid, "the id of item 1 is not UTF-8");
  assert_not_built((tombola_trie_source){0}, invalid, "TOMBOLA_TRIE_SOURCE_INIT");
  assert_not_built(source_of(TOMBOLA_MAX_ITEMS + 1, good, NULL, NULL), TOMBOLA_LIMIT_EXCEEDED,
                   "over");

  tombola_trie_source longest = tb_even_catalog(fixture, 40, TOMBOLA_MAX_ITEM_LENGTH, 1);
  assert_int_equal(info_of(longest).max_length, TOMBOLA_MAX_ITEM_LENGTH);
  longest.has_end_token = true;
  longest.end_token = 1;
  assert_not_built(longest, TOMBOLA_LIMIT_EXCEEDED, "item 0 has over 4096 tokens");
  longest.end_token = -1;
  assert_not_built(longest, invalid, "the end token -1");
}

/* The hash depends on nothing but the items, so an equal one proves the listing right. */
static void the_listed_items_build_the_same_trie(const tb_fixture *fixture) {
  static tombola_trie_item item;
  for (int round = 0; round < 30; round++) {
    const tombola_trie_source source = tb_random_catalog(fixture, 500);
    tombola_trie *trie = tb_built(&source);
    const tombola_trie_info *info = tombola_trie_describe(trie);
    int32_t *tokens = TB_NEW(fixture->arena, int32_t, info->items * info->max_length);
    uint64_t *starts = TB_NEW(fixture->arena, uint64_t, info->items + 1);
    const char **ids = TB_NEW(fixture->arena, const char *, info->items);
    size_t count = 0;
    for (starts[0] = 0; tombola_trie_item_at(trie, count, &item); count++) {
      memcpy(tokens + starts[count], item.tokens, item.length * sizeof *tokens);
      starts[count + 1] = starts[count] + item.length;
      const size_t size = strlen(item.id) + 1;
      ids[count] = memcpy(TB_NEW(fixture->arena, char, size), item.id, size);
      assert_true(
          tombola_trie_contains(trie, item.id, &(tombola_tokens){item.tokens, item.length}));
      assert_false(
          tombola_trie_contains(trie, NULL, &(tombola_tokens){item.tokens, item.length - 1}));
    }
    assert_int_equal(count, info->items);
    const tombola_trie_info rebuilt = info_of(source_of(count, tokens, starts, ids));
    assert_string_equal(rebuilt.hash, info->hash);
    tombola_trie_free(trie);
  }
}

static void offsets_and_end_tokens_build_the_trie_of_the_whole_tokens(const tb_fixture *fixture) {
  (void)fixture;
  /* The third item already has the end tokens, and the fourth only the last of them. */
  const int32_t codes[] = {1, 2, 3, 1, 0, 5, 6, 0, 6};
  const int32_t whole[] = {11, 22, 33, 25, 36, 11, 25, 36, 10, 25, 36, 10, 26, 25, 36};
  tombola_trie_source source = source_of(4, codes, (uint64_t[]){0, 3, 4, 7, 9}, NULL);
  source.offsets = TB_TOKENS(10, 20, 30);
  source.end_tokens = TB_TOKENS(25, 36);
  assert_string_equal(info_of(source).hash,
                      info_of(source_of(4, whole, (uint64_t[]){0, 5, 8, 11, 15}, NULL)).hash);
  const tombola_status invalid = TOMBOLA_INVALID_ARGUMENT;
  source.has_end_token = true;
  assert_not_built(source, invalid, "not both");
  source = source_of(1, (int32_t[]){4, -1}, NULL, NULL);
  source.offsets = TB_TOKENS(10, 20);
  assert_not_built(source, invalid, "item 0 has token -1");
  source.tokens = (int32_t[]){4, TOMBOLA_MAX_VOCAB_SIZE - 20};
  assert_not_built(source, invalid, "item 0 has token 4194304");
  source.offsets = TB_TOKENS(10, 14);
  assert_not_built(source, invalid, "item 0 has code 4, but the offsets 10 and 14");
  source.offsets = TB_TOKENS(10);
  assert_not_built(source, invalid, "item 0 has 2 codes, but there are 1 offsets");
  source.offsets = TB_TOKENS(10, -2);
  assert_not_built(source, invalid, "the offset -2");
}

/* The items of `whole` that are wanted, with ids even if it has none. */
static tombola_trie_source part_of(const tb_fixture *fixture, const tombola_trie_source *whole,
                                   const char *const *ids, const bool *is_wanted) {
  const size_t total = whole->starts ? whole->starts[whole->count] : whole->count * whole->length;
  int32_t *tokens = TB_NEW(fixture->arena, int32_t, total);
  uint64_t *starts = TB_NEW(fixture->arena, uint64_t, whole->count + 1);
  const char **own_ids = TB_NEW(fixture->arena, const char *, whole->count);
  tombola_trie_source part = *whole;
  part.count = starts[0] = 0;
  for (size_t i = 0; i < whole->count; i++) {
    if (!is_wanted[i]) continue;
    const size_t start = whole->starts ? whole->starts[i] : i * whole->length;
    const size_t length = whole->starts ? whole->starts[i + 1] - start : whole->length;
    memcpy(tokens + starts[part.count], whole->tokens + start, length * sizeof *tokens);
    starts[part.count + 1] = starts[part.count] + length;
    own_ids[part.count++] = ids[i];
  }
  part.tokens = tokens;
  part.starts = starts;
  part.ids = own_ids;
  return part;
}

static void an_update_is_the_trie_of_the_changed_catalog(const tb_fixture *fixture) {
  enum { MOST = 300 };
  for (int round = 0; round < 60; round++) {
    const tombola_trie_source whole = tb_random_catalog(fixture, MOST);
    char numbers[MOST][8];
    const char *ids[MOST], *removed[MOST];
    bool is_old[MOST], is_added[MOST], is_left[MOST];
    size_t removed_count = 0;
    for (size_t i = 0; i < whole.count; i++) {
      (void)snprintf(numbers[i], sizeof *numbers, "%u", (unsigned)(i % MOST));
      ids[i] = whole.ids ? whole.ids[i] : numbers[i];
      is_old[i] = !i || !tb_one_in(fixture->random, 3);
      is_added[i] = !i || tb_one_in(fixture->random, 3);
      if (is_old[i] && tb_one_in(fixture->random, 4)) removed[removed_count++] = ids[i];
    }
    for (size_t i = 0; i < whole.count; i++) {
      bool stays = is_old[i];
      for (size_t j = 0; j < removed_count; j++) stays &= strcmp(ids[i], removed[j]) != 0;
      is_left[i] = stays || is_added[i];
    }
    const tombola_trie_source before = part_of(fixture, &whole, ids, is_old);
    const tombola_trie_source added = part_of(fixture, &whole, ids, is_added);
    tombola_trie *old = tb_built(&before), *trie;
    tb_assert_ok(
        tombola_trie_update(old, &added, (tombola_items){removed, removed_count}, &trie, NULL));
    assert_string_equal(tombola_trie_describe(trie)->hash,
                        info_of(part_of(fixture, &whole, ids, is_left)).hash);
    tombola_trie_free(old);
    tombola_trie_free(trie);
  }
}

static void an_update_numbers_new_items_on_or_says_why_it_cannot(const tb_fixture *fixture) {
  (void)fixture;
  const int32_t tokens[] = {1, 2, 3, 4, 5, 6};
  const tombola_trie_source first = source_of(2, tokens, NULL, NULL);
  const tombola_trie_source last = source_of(1, tokens + 4, NULL, NULL);
  const tombola_items none = {0}, zero = {(const char *[]){"0"}, 1};
  tombola_trie *old = tb_built(&first), *grown, *gapped, *trie;
  tb_assert_ok(tombola_trie_update(old, &last, none, &grown, NULL));
  assert_string_equal(tombola_trie_describe(grown)->hash,
                      info_of(source_of(3, tokens, NULL, NULL)).hash);
  tb_assert_ok(tombola_trie_update(old, NULL, zero, &gapped, NULL));
  tombola_error error;
  const tombola_status invalid = TOMBOLA_INVALID_ARGUMENT;
  tb_assert_refused(tombola_trie_update(gapped, &last, none, &trie, &error), invalid, &error,
                    "the added items need ids");
  tb_assert_refused(tombola_trie_update(gapped, NULL, zero, &trie, &error), invalid, &error,
                    "no item \"0\" to remove");
  tb_assert_refused(
      tombola_trie_update(gapped, NULL, (tombola_items){(const char *[]){"1"}, 1}, &trie, &error),
      invalid, &error, "at least one item");
  assert_null(trie);
  tombola_trie_free(old);
  tombola_trie_free(grown);
  tombola_trie_free(gapped);
}

static void an_update_refuses_items_without_the_offsets_or_the_ending(const tb_fixture *fixture) {
  (void)fixture;
  int32_t codes[64][2];
  for (int32_t i = 0; i < 64; i++) memcpy(codes[i], (int32_t[]){i / 8, i % 8}, sizeof *codes);
  tombola_trie_source source = source_of(64, (int32_t *)codes, NULL, NULL);
  source.offsets = TB_TOKENS(0, 16);
  source.end_tokens = TB_TOKENS(99);
  tombola_trie *old = tb_built(&source), *trie;
  tombola_trie_source added = source_of(1, (int32_t[]){9, 3}, NULL, NULL);
  const tombola_items none = {0};
  tombola_error error;
  tb_assert_refused(tombola_trie_update(old, &added, none, &trie, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "end with 99, but \"64\" lacks an end token");
  added.end_tokens = source.end_tokens;
  tb_assert_refused(tombola_trie_update(old, &added, none, &trie, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "have offsets, but \"64\"");
  added.offsets = source.offsets;
  tb_assert_ok(tombola_trie_update(old, &added, none, &trie, NULL));
  tombola_trie_free(trie);
  /* The 99 may be a last level that counts collisions, and this the first collision. */
  added.end_tokens = TB_TOKENS(100);
  tb_assert_ok(tombola_trie_update(old, &added, none, &trie, NULL));
  tombola_trie_free(trie);
  tombola_trie_free(old);
}

typedef struct progress {
  double done;
  int calls;
} progress;

static void note(void *context, double done) {
  progress *seen = context;
  assert_true(done >= seen->done && done <= 1);
  *seen = (progress){done, seen->calls + 1};
}

static void a_large_build_reports_progress_and_stays_small(const tb_fixture *fixture) {
  progress seen = {0};
  tombola_trie_source source = tb_even_catalog(fixture, 600000, 8, 2048);
  source.progress = note;
  source.progress_context = &seen;
  const tombola_trie_info info = info_of(source);
  assert_true(seen.calls > 5 && seen.done == 1);
  assert_int_equal(info.sequences, 600000);
  assert_true(info.bytes <= 24 * info.items);
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(the_hash_follows_the_items_and_not_their_order),
      TB_TEST(a_prefix_is_an_error_that_names_both_items),
      TB_TEST(bad_items_are_refused_by_name),
      TB_TEST(the_listed_items_build_the_same_trie),
      TB_TEST(offsets_and_end_tokens_build_the_trie_of_the_whole_tokens),
      TB_TEST(an_update_is_the_trie_of_the_changed_catalog),
      TB_TEST(an_update_numbers_new_items_on_or_says_why_it_cannot),
      TB_TEST(an_update_refuses_items_without_the_offsets_or_the_ending),
      TB_TEST(a_large_build_reports_progress_and_stays_small),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
