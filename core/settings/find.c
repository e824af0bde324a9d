/* Finds a setting by its name, and suggests ours for a name that another engine uses. */
#include <ctype.h>
#include <stdio.h>

#include "core/base/error.h"
#include "core/settings/check.h"

/* From llama.cpp, vLLM, SGLang, transformers, Ollama and the OpenAI API. */
static const struct {
  const char *ours, *theirs; /* each of theirs has a space on both sides */
} spellings[] = {{"allowed_tokens", " allowed_token_ids "},
                 {"bad_words", " bad_words_ids "},
                 {"banned_tokens", " suppress_tokens "},
                 {"beam_width", " num_beams "},
                 {"chain", " samplers sampler_seq sampler_order sampler_priority "},
                 {"dry_breakers", " dry_sequence_breakers dry_sequence_breaker "},
                 {"dry_window", " dry_penalty_last_n dry_range "},
                 {"dynatemp_exponent", " dynatemp_exp "},
                 {"forced_tokens", " trace_decode_token_ids "},
                 {"frequency_penalty", " penalty_freq "},
                 {"logprobs", " n_probs top_logprobs top_logprobs_num "},
                 {"loop_period", " max_pattern_size "},
                 {"max_tokens", " n_predict num_predict max_new_tokens max_completion_tokens "},
                 {"min_keep", " min_tokens_to_keep "},
                 {"min_tokens", " min_new_tokens "},
                 {"no_repeat_ngram", " no_repeat_ngram_size "},
                 {"penalty_window", " repeat_last_n penalty_last_n "},
                 {"presence_penalty", " penalty_present "},
                 {"repetition_penalty", " repeat_penalty penalty_repeat rep_pen "},
                 {"seed", " sampling_seed "},
                 {"stop_sequences", " stop stop_strings "},
                 {"stop_tokens", " stop_token_ids eos_token_id "},
                 {"temperature", " temp "},
                 {"thinking_budget", " thinking_token_budget reasoning_budget "},
                 {"typical_p", " typical typ_p "}};

/* Whether two names differ only in case and in what separates their words. */
static bool is_alike(const char *name, const char *other) {
  for (;; name++, other++) {
    name += strspn(name, "_- ");
    other += strspn(other, "_- ");
    if (tolower((unsigned char)*name) != *other) return false;
    if (!*name) return true;
  }
}

const char *tb_setting_meant_by(const char *name) {
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++)
    if (is_alike(name, which->info.name)) return which->info.name;
  char word[64];
  if (strchr(name, ' ') || snprintf(word, sizeof word, " %s ", name) >= (int)sizeof word)
    return NULL;
  for (char *hyphen = word; (hyphen = strchr(hyphen, '-'));) *hyphen = '_';
  for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
    if (strstr(spellings[i].theirs, word)) return spellings[i].ours;
  return NULL;
}

const tb_setting *tb_find_setting(const char *name, tombola_error *error) {
  for (const tb_setting *which = tb_settings; which < tb_settings + tb_setting_count; which++)
    if (!strcmp(which->info.name, name)) return which;
  const char *meant = tb_setting_meant_by(name);
  if (meant)
    (void)TB_INVALID(error, "there is no setting '%.80s'; did you mean %s?", name, meant);
  else
    (void)TB_INVALID(error, "there is no setting '%.80s'", name);
  return NULL;
}
