#include "tests/search/naive.h"

#include <stdlib.h>

#include "core/draw/scalar.h"
#include "tests/support/reference.h"

typedef struct continuation {
  double score, key;
  uint32_t parent, rank;
  int32_t token;
} continuation;

typedef struct field {
  continuation *items;
  size_t count;
} field;

uint32_t tb_naive_width(const tombola_settings *settings, uint32_t step) {
  const tombola_tokens widths = settings->beam_widths;
  if (!widths.count) return (uint32_t)settings->beam_width;
  return (uint32_t)widths.ids[step < widths.count ? step : widths.count - 1];
}

static uint32_t result_count(const tombola_settings *settings) {
  return tb_naive_width(settings, UINT32_MAX);
}

/* Adding a bias after the log-softmax is adding this much to the logit. */
static float scaled_bias(float bias, const tombola_settings *settings) {
  const float scaled = bias * tb_reference_temperature(settings);
  return isfinite(bias) ? fmaxf(-FLT_MAX, fminf(scaled, FLT_MAX)) : bias;
}

void tb_naive_start(tb_naive_search *search, tb_test_arena *arena) {
  tb_test_case *start = &search->start;
  search->beams = TB_NEW(arena, tb_naive_beam, 1);
  search->beams->output = start->output;
  if (!start->settings.beam_width) start->settings.beam_width = 1; /* tells the reference */
  search->beam_count = !tb_finish_under(search->listing, &start->settings, start->output);
  const tombola_biases given = start->settings.logit_bias;
  tombola_bias *biases = TB_NEW(arena, tombola_bias, given.count);
  for (size_t i = 0; i < given.count; i++)
    biases[i] =
        (tombola_bias){given.items[i].token, scaled_bias(given.items[i].bias, &start->settings)};
  start->settings.logit_bias.items = biases;
  tombola_sequence_biases *phrases = &start->settings.sequence_bias;
  tombola_sequence_bias *copies = TB_NEW(arena, tombola_sequence_bias, phrases->count);
  for (size_t i = 0; i < phrases->count; i++) {
    copies[i] = phrases->items[i];
    copies[i].bias = scaled_bias(copies[i].bias, &start->settings);
  }
  phrases->items = copies;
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

static float penalised(const tb_test_case *test_case, int32_t token, float logprob) {
  const tombola_tokens prompt = test_case->prompt, output = test_case->output;
  const float penalty = (float)test_case->settings.repetition_penalty;
  const size_t length = prompt.count + output.count;
  const size_t window = (size_t)test_case->settings.penalty_window;
  for (size_t at = length > window ? length - window : 0; penalty != 1 && at < length; at++)
    if (token == (at < prompt.count ? prompt.ids[at] : output.ids[at - prompt.count]))
      return fmaxf(-FLT_MAX, fminf(logprob < 0 ? logprob * penalty : logprob / penalty, FLT_MAX));
  return logprob;
}

static tombola_status continue_beam(const tb_naive_search *search, uint32_t parent,
                                    tb_test_case test_case, field *all, tb_test_arena *arena) {
  test_case.settings = search->start.settings;
  test_case.prompt = search->start.prompt;
  test_case.output = search->beams[parent].output;
  test_case = tb_case_under(search->listing, test_case, arena);
  tb_test_case unpenalised = test_case;
  unpenalised.settings.repetition_penalty = 1;
  const float *processed = tb_reference_logits(&unpenalised, arena);
  for (uint32_t token = 0; token < test_case.vocab_size; token++)
    if (!(processed[token] < INFINITY)) return TOMBOLA_BAD_LOGITS;
  const tb_ranking ranking = tb_reference_ranking(processed, test_case.vocab_size, arena);
  if (!ranking.count) return TOMBOLA_OK;
  const tb_normalizer normalizer = normalizer_of(&test_case, processed, arena);
  for (uint32_t rank = 0; rank < ranking.count; rank++) {
    const tb_ranked_token entry = ranking.entries[rank];
    const float logprob =
        penalised(&test_case, entry.token, fminf(tb_logprob(entry.logit, &normalizer), FLT_MAX));
    const double before = search->beams[parent].score;
    const double boost =
        tb_boost_under(search->listing, tb_extended(test_case.output, entry.token, arena));
    all->items[all->count++] =
        (continuation){before + logprob, before + boost + logprob, parent, rank, entry.token};
  }
  return TOMBOLA_OK;
}

static int best_first(const void *first, const void *second) {
  const continuation *a = first, *b = second;
  if (a->key != b->key) return a->key > b->key ? -1 : 1;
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
  if (search->ending_count < result_count(settings)) return false;
  if (!search->beam_count || settings->early_stopping == TOMBOLA_EARLY_STOPPING_TRUE) return true;
  double length = (double)search->beams->output.count;
  const double longest = settings->max_tokens < 0 ? TOMBOLA_MAX_HISTORY : settings->max_tokens;
  const double key = search->beams->key, power = settings->length_penalty;
  const bool longest_is_best = search->listing && search->listing->has_boosts
                                   ? key / pow(longest, power) > key / pow(length, power)
                                   : power > 0;
  if (settings->early_stopping == TOMBOLA_EARLY_STOPPING_NEVER && longest_is_best) length = longest;
  return search->beams->key / pow(length, settings->length_penalty) <=
         search->endings[search->ending_count - 1].ranked_score;
}

/* A list that takes at most `size` beams, of which at most `cap` share a prefix, unless that is 0.
 */
typedef struct beam_list {
  tb_naive_beam *items;
  size_t count, size, cap, prefix;
} beam_list;

static beam_list new_list(const tombola_settings *settings, size_t size, size_t multiple,
                          tb_test_arena *arena) {
  return (beam_list){TB_NEW(arena, tb_naive_beam, multiple * size), 0, multiple * size,
                     multiple * (size_t)settings->beam_prefix_cap,
                     (size_t)settings->beam_prefix_length};
}

static bool takes(beam_list *list, tb_naive_beam beam) {
  size_t alike = 0;
  for (size_t i = 0; list->cap && beam.output.count >= list->prefix && i < list->count; i++)
    alike += list->items[i].output.count >= list->prefix &&
             !memcmp(list->items[i].output.ids, beam.output.ids, list->prefix * sizeof(int32_t));
  if (list->count == list->size || (list->cap && alike == list->cap)) return false;
  list->items[list->count++] = beam;
  return true;
}

static void choose(tb_naive_search *search, field all, tb_test_arena *arena) {
  const tombola_settings *settings = &search->start.settings;
  const uint32_t width = tb_naive_width(settings, search->steps++), most = result_count(settings);
  const size_t stops = settings->stop_tokens.count, places = width > most ? width : most;
  beam_list seen = new_list(settings, places, stops > 1 ? stops + 1 : 2, arena),
            first = new_list(settings, places, 1, arena),
            live = new_list(settings, width, 1, arena),
            results = new_list(settings, most, 1, arena);
  tb_naive_beam *endings = TB_NEW(arena, tb_naive_beam, most + places);
  for (uint32_t i = 0; i < search->ending_count; i++) endings[i] = search->endings[i];
  search->endings = endings;
  qsort(all.items, all.count, sizeof *all.items, best_first);
  for (size_t i = 0; i < all.count && seen.count < seen.size; i++) {
    const continuation *next = &all.items[i];
    if (settings->beam_margin >= 0 && next->key < all.items->key - settings->beam_margin) break;
    tb_naive_beam beam = {
        .output = tb_extended(search->beams[next->parent].output, next->token, arena),
        .score = next->score,
        .key = next->key,
        .parent = next->parent};
    if (!takes(&seen, beam)) continue;
    beam.ranked_score = beam.key / pow((double)beam.output.count, settings->length_penalty);
    beam.finish = tb_finish_under(search->listing, settings, beam.output);
    const bool is_result = search->listing ? beam.finish == TOMBOLA_FINISH_TRIE_LEAF : beam.finish;
    if (!beam.finish) (void)takes(&live, beam);
    if (takes(&first, beam) && is_result) add_ending(search, beam);
  }
  for (uint32_t i = 0; i < search->ending_count; i++) (void)takes(&results, endings[i]);
  search->beams = live.items;
  search->beam_count = (uint32_t)live.count;
  search->endings = results.items;
  search->ending_count = (uint32_t)results.count;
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
