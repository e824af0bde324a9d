/* The table of stages, and how settings become a chain of them. core/draw/stages.h has what each
 * stage does. */
#ifndef TOMBOLA_CORE_SETTINGS_CHAIN_H
#define TOMBOLA_CORE_SETTINGS_CHAIN_H

#include <math.h>

#include "core/draw/chain.h"

/* Each stage, in the order of tombola_stage: its constant, its name in `chain`, the setting that
 * turns it on by differing from its default, and then its tb_stage, from the settings `s`. */
// clang-format off
#define TB_STAGES(STAGE)                                                                           \
  STAGE(TEMPERATURE, temperature, temperature, .value = tb_as_temperature(s->temperature),         \
        .extras = {(float)s->dynatemp_range, (float)s->dynatemp_exponent},                         \
        .traits = TB_BEAMS_HONOUR | TB_INDEPENDENT)                                                \
  STAGE(TOP_N_SIGMA, top_n_sigma, top_n_sigma, .value = s->top_n_sigma)                            \
  STAGE(MIN_P, min_p, min_p, .value = tb_log(s->min_p), .min_keep = (uint32_t)s->min_keep,         \
        .traits = TB_INDEPENDENT)                                                                  \
  STAGE(TOP_K, top_k, top_k, .value = s->top_k, .traits = TB_INDEPENDENT)                          \
  STAGE(TOP_P, top_p, top_p, .value = fmax(s->top_p, DBL_MIN), .min_keep = (uint32_t)s->min_keep)  \
  STAGE(TYPICAL_P, typical_p, typical_p, .value = fmax(s->typical_p, DBL_MIN),                     \
        .min_keep = (uint32_t)s->min_keep, .traits = TB_DROPS_HEAD)                                \
  STAGE(EPSILON_CUTOFF, epsilon_cutoff, epsilon_cutoff, .value = tb_log(s->epsilon_cutoff))        \
  STAGE(ETA_CUTOFF, eta_cutoff, eta_cutoff, .value = tb_log(s->eta_cutoff))                        \
  STAGE(XTC, xtc, xtc_probability, .value = s->xtc_probability,                                    \
        .extras = {(float)s->xtc_threshold}, .min_keep = (uint32_t)s->min_keep,                    \
        .traits = TB_DROPS_HEAD)
// clang-format on

#define TB_COUNT_STAGE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum { TB_STAGE_COUNT = 0 TB_STAGES(TB_COUNT_STAGE) };

/* The names as the words of a choice, "a|b|c". */
#define TB_STAGE_WORD(constant, name, ...) "|" #name
#define TB_STAGE_WORDS (&(TB_STAGES(TB_STAGE_WORD))[1])

/* It leaves a row as it is. */
#define TB_EMPTY_CHAIN {.temperature = 1, .outline = {{-INFINITY, 0}, {-INFINITY, 0}, 1, 1, 0, 0}}

/* The stages of `chain`, or else of `order`, whether or not they are turned on. */
tombola_stages tb_listed_stages(const tombola_settings *settings);
const char *tb_stage_name(tombola_stage kind);

/* Turns a stage off, and tells whether it was on. */
bool tb_turn_off_stage(tombola_settings *settings, tombola_stage kind);

/* Takes settings whose values are each in range. Refuses, by name, a stage that is listed twice,
 * one that is on but not listed, and one that the settings' beam search cannot honour. */
tombola_status tb_chain_compile(const tombola_settings *settings, tb_chain *chain,
                                tombola_error *error);

/* The name of the setting that keeps a stage from having a trait, for a refusal. */
const char *tb_stage_culprit(const tb_stage *stage);

/* The temperature stage alone, for the `tempered` mode of logprobs. Greedy has a temperature of 1.
 */
tb_stage tb_tempering_of(const tombola_settings *settings);

/* Leaves only a chain's temperature, which is 1 if it was greedy. */
void tb_chain_remove_truncation(tb_chain *chain);

/* Puts a top-k in place of the outline's top-p. */
void tb_chain_replace_top_p(tb_chain *chain, uint32_t count);

#endif
