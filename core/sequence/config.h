/* A sequence's own copy of its settings, checked and made ready for drawing. */
#ifndef TOMBOLA_CORE_SEQUENCE_CONFIG_H
#define TOMBOLA_CORE_SEQUENCE_CONFIG_H

#include "core/base/arena.h"
#include "core/base/sort.h"
#include "core/draw/job.h"
#include "core/sequence/dry.h"

/* Stands for the last token but one of a phrase that has only one. No history has it. */
#define TB_NO_LEAD ((uint32_t)INT32_MAX + 1)

/* Starts zeroed, and may be moved. */
typedef struct tb_config {
  tombola_settings settings; /* logit_bias, allowed_tokens and penalty_exempt are sorted */
  tb_sampling_params params, draft_params;
  bool has_draft_params; /* Without them, the drafter has the target's. */
  /* The numbers of phrases, sorted by the token that they are matched from: a stop sequence's last,
   * and the others' last but one. A bad word of one token is a ban, and so is left out. */
  tb_pairs stop_sequences, bad_words, sequence_bias;
  tb_dry dry;
  uint32_t id_limit; /* above every token id in the settings */
  size_t look_back;  /* how many of the history's last tokens its phrases read */
  /* The lists never change, so configs of one set of sequences may share them. */
  tb_arena lists;
  size_t *holders; /* how many do; NULL if there are no lists */
} tb_config;

/* They leave a row's distribution as it is. */
extern const tb_sampling_params tb_neutral_params;
extern const tb_overlay tb_no_overlay;

/* Takes readable settings, and reuses the memory of a config that shares none. After a failure it
 * holds nothing usable. */
tombola_status tb_config_set(tb_config *config, const tombola_settings *settings,
                             tombola_error *error);

/* Makes a zeroed config the same as `source`, sharing its lists. */
void tb_config_share(tb_config *config, const tb_config *source);

/* Takes all but the lists from readable settings. The result cannot run a search, whose
 * biases depend on its temperature. */
tombola_status tb_config_set_scalars(tb_config *config, const tombola_settings *settings,
                                     tombola_error *error);

/* Leaves it zeroed. */
void tb_config_free(tb_config *config);

/* A number other than 0 that no other call in this process has given. */
uint64_t tb_new_version(void);

#endif
