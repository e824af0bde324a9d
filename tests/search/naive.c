#include "tests/search/naive.h"

#include <stdlib.h>

#include "core/draw/scalar.h"
#include "tests/support/reference.h"

typedef struct continuation {
  double score;
  uint32_t parent, rank;
  int32_t token;
} continuation;

typedef struct field {
  continuation *items;
  size_t count;
} field;

void tb_naive_start(tb_naive_search *search, tb_test_arena *arena) {
  tb_test_case *start = &search->start;
  search->beams = TB_NEW(arena, tb_naive_beam, 1);
  search->endings = TB_NEW(arena, tb_naive_beam, 2 * (size_t)start->settings.beam_width);
  search->beams->output = start->output;
  search->beam_count = !tb_finish_under(search->listing, &start->settings, start->output);
  /* Adding a bias after the log-softmax is adding this much to the logit. */
  const tombola_biases given = start->settings.logit_bias;
  tombola_bias *biases = TB_NEW(arena, tombola_bias, given.count);
  for (size_t i = 0; i < given.count; i++) {
    const float scaled = given.items[i].bias * tb_reference_temperature(&start->settings);
    biases[i] = given.items[i];
    if (isfinite(biases[i].bias)) biases[i].bias = fmaxf(-FLT_MAX, fminf(scaled, FLT_MAX));
  }
  start->settings.logit_bias.items = biases;
}

static tb_normalizer normalizer_of(const tb_test_case *test_case, const float *processed,
                                   tb_test_arena *arena) {
  const bool whole = test_case->settings.beam_softmax == TOMBOLA_SOFTMAX_VOCABULARY;
  if (whole && test_case->sparse) return (tb_normalizer){0, 1, test_case->sparse->log_normalizer};
  float *logits = TB_NEW(arena, float, test_case->vocab_size);
  for (uint32_t token = 0; token < test_case->vocab_size; token++)
    logits[token] = whole || isfinite(processed[token]) ? test_case->logits[token] : -INFINITY;
  const tb_ranking ranking = tb_reference_ranking(logits, test_case->vocab_size, arena);
  const float temperature = tb_reference_temperature(&test_case->settings);
  return tb_normalizer_of(ranking.entries[0].logit, temperature,
                          tb_reference_mass(ranking, ranking.count, temperature));
}

static tombola_status continue_beam(const tb_naive_search *search, uint32_t parent,
                                    tb_test_case test_case, field *all, tb_test_arena *arena) {
  test_case.settings = search->start.settings;
  test_case.prompt = search->start.prompt;
  test_case.output = search->beams[parent].output;
  test_case = tb_case_under(search->listing, test_case, arena);
  const float *processed = tb_reference_logits(&test_case, arena);
  for (uint32_t token = 0; token < test_case.vocab_size; token++)
    if (!(processed[token] < INFINITY)) return TOMBOLA_BAD_LOGITS;
  const tb_ranking ranking = tb_reference_ranking(processed, test_case.vocab_size, arena);
  if (!ranking.count) return TOMBOLA_OK;
  const tb_normalizer normalizer = normalizer_of(&test_case, processed, arena);
  for (uint32_t rank = 0; rank < ranking.count; rank++) {
    const tb_ranked_token entry = ranking.entries[rank];
    all->items[all->count++] = (continuation){
        search->beams[parent].score + fminf(tb_logprob(entry.logit, &normalizer), FLT_MAX), parent,
        rank, entry.token};
  }
  return TOMBOLA_OK;
}

static int best_first(const void *first, const void *second) {
  const continuation *a = first, *b = second;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  return a->parent != b->parent ? (int)a->parent - (int)b->parent : (int)a->rank - (int)b->rank;
}

static void add_ending(tb_naive_search *search, tb_naive_beam ending) {
  uint32_t place = search->ending_count++;
  for (; place && search->endings[place - 1].ranked_score < ending.ranked_score; place--)
    search->endings[place] = search->endings[place - 1];
  search->endings[place] = ending;
}

static bool gives_up(const tb_naive_search *search) {
  const tombola_settings *settings = &search->start.settings;
  if (search->ending_count < (uint32_t)settings->beam_width) return false;
  if (!search->beam_count || settings->early_stopping == TOMBOLA_EARLY_STOPPING_TRUE) return true;
  double length = (double)search->beams->output.count;
  if (settings->early_stopping == TOMBOLA_EARLY_STOPPING_NEVER && settings->length_penalty > 0)
    length = settings->max_tokens < 0 ? TOMBOLA_MAX_HISTORY : settings->max_tokens;
  return search->beams->score / pow(length, settings->length_penalty) <=
         search->endings[search->ending_count - 1].ranked_score;
}

static void choose(tb_naive_search *search, field all, tb_test_arena *arena) {
  const tombola_settings *settings = &search->start.settings;
  const uint32_t width = (uint32_t)settings->beam_width;
  const size_t stops = settings->stop_tokens.count, seen = width * (stops > 1 ? stops + 1 : 2);
  const tb_naive_beam *parents = search->beams;
  search->beams = TB_NEW(arena, tb_naive_beam, width);
  search->beam_count = 0;
  qsort(all.items, all.count, sizeof *all.items, best_first);
  for (size_t place = 0; place < all.count && place < seen; place++) {
    const continuation *next = &all.items[place];
    tb_naive_beam beam = {.output = tb_extended(parents[next->parent].output, next->token, arena),
                          .score = next->score,
                          .parent = next->parent};
    beam.ranked_score = beam.score / pow((double)beam.output.count, settings->length_penalty);
    beam.finish = tb_finish_under(search->listing, settings, beam.output);
    const bool is_result = search->listing ? beam.finish == TOMBOLA_FINISH_TRIE_LEAF : beam.finish;
    if (!beam.finish && search->beam_count < width) search->beams[search->beam_count++] = beam;
    if (is_result && place < width) add_ending(search, beam);
  }
  if (search->ending_count > width) search->ending_count = width;
  if (gives_up(search)) search->beam_count = 0;
}

tombola_status tb_naive_step(tb_naive_search *search, const tb_test_case *rows,
                             tb_test_arena *arena) {
  tb_test_arena scratch = {0};
  field all = {TB_NEW(&scratch, continuation, (size_t)search->beam_count * rows->vocab_size), 0};
  tombola_status status = TOMBOLA_OK;
  for (uint32_t beam = 0; beam < search->beam_count && !status; beam++)
    status = continue_beam(search, beam, rows[beam], &all, &scratch);
  if (!status && !all.count && !search->ending_count) status = TOMBOLA_NOTHING_LEFT;
  if (!status) choose(search, all, arena);
  tb_test_arena_free(&scratch);
  return status;
}
