/* Random values for the settings that read the history. Their phrases are short and mostly of the
 * source's favourites, as histories are, so that they often match. */
#include <float.h>
#include <math.h>

#include "tests/support/generate.h"

static tombola_tokens short_phrase(const tb_id_source *source, uint32_t longest) {
  const size_t count = 1 + tb_below(source->random, longest);
  int32_t *ids = TB_NEW(source->arena, int32_t, count);
  for (size_t i = 0; i < count; i++)
    ids[i] =
        source->favourites.ids[tb_up_to(source->random, (uint32_t)source->favourites.count) - 1];
  return (tombola_tokens){ids, count};
}

tombola_sequence_biases tb_random_sequence_biases(const tb_id_source *source) {
  tb_random *random = source->random;
  const size_t count = tb_up_to(random, 60);
  tombola_sequence_bias *biases = TB_NEW(source->arena, tombola_sequence_bias, count);
  const bool wild = tb_one_in(random, 4);
  for (size_t i = 0; i < count; i++) {
    biases[i].tokens = tb_one_in(random, 4) ? tb_random_tokens(source, 2) : short_phrase(source, 4);
    biases[i].bias = wild ? TB_PICK(random, float, 0, 1, -1, 1e-42F, FLT_MAX, -FLT_MAX, -INFINITY)
                          : (float)(3 * tb_bell(random));
  }
  return (tombola_sequence_biases){biases, count};
}

void tb_random_dry(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  settings->dry_multiplier = TB_PICK(random, double, 0.8, 0.8, 0.1, 3, 1e-44, 1e-60, 1e37, FLT_MAX);
  settings->dry_base = TB_PICK(random, double, 1.75, 1.75, 1, 1.0001, 1.1, 1e10, FLT_MAX);
  settings->dry_allowed_length = TB_PICK(random, int32_t, 0, 1, 1, 1, 2, 2, 2, 3, 9, INT32_MAX);
  if (tb_one_in(random, 2))
    settings->dry_window = TB_PICK(random, int32_t, 0, 1, 3, 8, 64, 700, 1000, INT32_MAX);
  const size_t count = tb_one_in(random, 2) ? 0 : tb_up_to(random, 4);
  tombola_tokens *breakers = TB_NEW(source->arena, tombola_tokens, count);
  for (size_t i = 0; i < count; i++)
    breakers[i] = tb_one_in(random, 2) ? tb_random_tokens(source, 1) : short_phrase(source, 3);
  settings->dry_breakers = (tombola_phrases){breakers, count};
}

void tb_random_history_rules(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  if (tb_one_in(random, 2)) tb_random_dry(source, settings);
  if (tb_one_in(random, 3)) settings->sequence_bias = tb_random_sequence_biases(source);
  if (tb_one_in(random, 3))
    settings->penalty_exempt = tb_random_tokens(source, tb_up_to(random, 6));
  if (tb_one_in(random, 2))
    settings->no_repeat_ngram_window = TB_PICK(random, int32_t, 0, 1, 2, 3, 4, 9, 50, INT32_MAX);
  settings->bad_words_in_prompt = tb_one_in(random, 2);
  settings->repetition_in_prompt = tb_one_in(random, 2);
}

void tb_random_reasoning(const tb_id_source *source, tombola_settings *settings) {
  tb_random *random = source->random;
  if (tb_one_in(random, 5))
    settings->forced_tokens = tb_random_tokens(source, tb_up_to(random, 12));
  if (tb_one_in(random, 2)) {
    settings->loop_period = TB_PICK(random, int32_t, 1, 2, 3, 8, 1024);
    settings->loop_count = TB_PICK(random, int32_t, 2, 2, 3, 4, 1024);
  }
  if (tb_one_in(random, 4)) return;
  settings->thinking_start = short_phrase(source, 2);
  settings->thinking_end =
      tb_one_in(random, 2) ? tb_random_tokens(source, 2) : short_phrase(source, 3);
  settings->thinking_budget = TB_PICK(random, int32_t, -1, -1, 0, 1, 2, 5, 20, INT32_MAX);
  if (tb_one_in(random, 2)) settings->thinking_message = short_phrase(source, 4);
}
