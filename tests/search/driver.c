#include "tests/search/driver.h"

tombola_settings tb_search_settings(int32_t width) {
  tombola_settings settings = tombola_default_settings();
  settings.beam_width = width;
  return settings;
}

void tb_start_search(tombola *handle, const tombola_state *state) {
  (void)tombola_apply(handle, &(const tombola_change){.kind = TOMBOLA_DROP}, NULL);
  tb_assert_ok(tombola_apply(handle, &(const tombola_change){TOMBOLA_ADD, .state = *state}, NULL));
}

tombola_step tb_beam_step(const float *logits, uint32_t vocab_size) {
  static const uint64_t sequence = 0;
  static const tombola_row_kind kind = TOMBOLA_BEAM;
  static const uint32_t one = 1;
  return (tombola_step){.size = sizeof(tombola_step),
                        .vocab_size = vocab_size,
                        .logits = {.data = logits, .rows = 1},
                        .row_count = 1,
                        .sequences = &sequence,
                        .kinds = &kind,
                        .logits_counts = &one};
}

tombola_endings tb_search_over(tombola *handle, const tombola_state *state, const float *rows,
                               uint32_t vocab_size) {
  tb_start_search(handle, state);
  tombola_finish finish = TOMBOLA_FINISH_RUNNING;
  tombola_endings endings = {0};
  const tombola_results results = {sizeof results, .finishes = &finish, .endings = &endings};
  for (; !*results.finishes; rows += vocab_size) {
    const tombola_step step = tb_beam_step(rows, vocab_size);
    tb_assert_ok(tombola_run(handle, &step, &results, NULL));
  }
  return endings;
}

void tb_check_searches_in_flight(const tb_fixture *fixture) {
  enum { VOCAB = 4, STEPS = 3, SEARCHES = 2 };
  static const float rising[VOCAB] = {0, 1, 2, 3};
  const tombola_trie_source source = {sizeof source, 3, (const int32_t[]){3, 3, 2, 2, 1, 1},
                                      .length = 2};
  const tb_search_catalog listing = tb_search_catalog_of(&source, fixture->arena);
  tb_put_catalog(fixture->handle, "catalog", &source);
  const tombola_settings settings = tb_search_settings(1);
  const tombola_change again[] = {
      {.kind = TOMBOLA_DROP},
      {TOMBOLA_ADD, .state = {&settings, .trie = "catalog", .excluded = {&listing.items->id, 1}}}};
  tb_start_search(fixture->handle, &(const tombola_state){&settings, .trie = "catalog"});
  tombola_status statuses[SEARCHES * STEPS];
  tombola_endings endings[SEARCHES * STEPS];
  for (size_t i = 0; i < TB_COUNT(endings); i++) {
    tombola_step step = tb_beam_step(rising, VOCAB);
    step.changes = again;
    step.change_count = i == STEPS ? 2 : 0;
    const tombola_results results = {sizeof results, &statuses[i], .endings = &endings[i]};
    tb_assert_ok(tombola_submit(fixture->handle, &step, &results, NULL));
  }
  for (size_t i = 0; i < TB_COUNT(endings); i++) {
    tb_assert_ok(tombola_wait(fixture->handle, NULL));
    tb_assert_status(statuses[i], i % STEPS == 2 ? TOMBOLA_FINISHED : TOMBOLA_OK);
    assert_int_equal(endings[i].count, i % STEPS == 1);
    if (endings[i].count)
      tb_assert_ending(&listing, endings[i].items, listing.items[i / STEPS].tokens);
  }
}
