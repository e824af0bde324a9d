/* What a program that was built against this release relies on in a later library. */
#include "tests/support/testing.h"

typedef struct layout {
  const char *name;
  size_t last_field_end, released_size;
} layout;

#define LAYOUT(type, last_field, released_size) \
  {#type, offsetof(type, last_field) + sizeof((type){0}.last_field), released_size}

/* A field that went into padding at the end would leave the size as it was, and be undetectable. */
static void a_struct_with_a_size_grows_only_past_its_released_fields(const tb_fixture *fixture) {
  (void)fixture;
  // NOLINTBEGIN(bugprone-sizeof-expression): some last fields are pointers.
  const layout sized[] = {
      LAYOUT(tombola_options, failover_ms, 88),
      LAYOUT(tombola_settings, storage, 312),
      LAYOUT(tombola_step, seeds, 264),
      LAYOUT(tombola_results, change_errors, 208),
      LAYOUT(tombola_trie_source, progress_context, 72),
      LAYOUT(tombola_transition, packed_union_mask, 104),
      LAYOUT(tombola_speculation, draft_cost, 256),
      LAYOUT(tombola_speculation_report, acceptance_rate_at, 6192),
  };
  // NOLINTEND(bugprone-sizeof-expression)
  for (const layout *each = sized; each < sized + TB_COUNT(sized); each++)
    if (each->last_field_end != each->released_size || each->released_size % sizeof(size_t))
      fail_msg("%s's fields end at %zu, not %zu", each->name, each->last_field_end,
               each->released_size);
}

static void a_struct_without_one_keeps_its_size(const tb_fixture *fixture) {
  (void)fixture;
  assert_int_equal(sizeof(tombola_trie_info), 80);
  assert_int_equal(sizeof(tombola_trie_level), 8);
  assert_int_equal(sizeof(tombola_trie_entry), 208);
  assert_int_equal(sizeof(tombola_trie_totals), 24);
  assert_int_equal(sizeof(tombola_error), 256);
  assert_int_equal(sizeof(tombola_tokens), 16);
  assert_int_equal(sizeof(tombola_phrases), 16);
  assert_int_equal(sizeof(tombola_range), 8);
  assert_int_equal(sizeof(tombola_ranges), 16);
  assert_int_equal(sizeof(tombola_bias), 8);
  assert_int_equal(sizeof(tombola_biases), 16);
  assert_int_equal(sizeof(tombola_setting_info), 32);
  assert_int_equal(sizeof(tombola_logits), 32);
  assert_int_equal(sizeof(tombola_sparse_row), 32);
  assert_int_equal(sizeof(tombola_masks), 32);
  assert_int_equal(sizeof(tombola_probabilities), 24);
  assert_int_equal(sizeof(tombola_items), 16);
  assert_int_equal(sizeof(tombola_state), 72);
  assert_int_equal(sizeof(tombola_change), 104);
  assert_int_equal(sizeof(tombola_drafts), 32);
  assert_int_equal(sizeof(tombola_ending), 56);
  assert_int_equal(sizeof(tombola_endings), 16);
  assert_int_equal(sizeof(tombola_slice), 8);
  assert_int_equal(sizeof(tombola_digest), 16);
  assert_int_equal(sizeof(tombola_forward), 48);
  assert_int_equal(sizeof(tombola_model), 56);
  assert_int_equal(sizeof(tombola_emitted), 64);
}

static void the_defaults_fill_the_callers_size_and_no_more(const tb_fixture *fixture) {
  (void)fixture;
  struct {
    tombola_settings settings;
    uint64_t later_field;
  } room = {.settings.top_p = 7, .later_field = 7};
  tombola_settings_init(&room.settings, offsetof(tombola_settings, top_p));
  assert_true(room.settings.temperature == 1 && room.settings.top_p == 7);
  tombola_settings_init(&room.settings, sizeof room.settings);
  assert_true(room.settings.top_p == 1 && room.later_field == 7);
  tb_assert_ok(tombola_settings_check(&room.settings, NULL));

  tombola_error error;
  tombola_settings_init((tombola_settings *)&room, sizeof room);
  assert_int_equal(room.later_field, 0);
  tb_assert_refused(tombola_settings_check(&room.settings, &error), TOMBOLA_INVALID_ARGUMENT,
                    &error, "settings.size");
}

int main(void) {
  static const tb_test tests[] = {
      TB_TEST(a_struct_with_a_size_grows_only_past_its_released_fields),
      TB_TEST(a_struct_without_one_keeps_its_size),
      TB_TEST(the_defaults_fill_the_callers_size_and_no_more),
  };
  return tb_run_tests(tests, TB_COUNT(tests));
}
