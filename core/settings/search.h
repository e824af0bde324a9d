/* What the settings of a beam search must satisfy together. */
#ifndef TOMBOLA_CORE_SETTINGS_SEARCH_H
#define TOMBOLA_CORE_SETTINGS_SEARCH_H

#include "tombola/types.h"

/* The most beams that readable settings ever have live; 0 if they are not a search's. */
int32_t tb_widest_beam(const tombola_settings *settings);

/* Whether they rank beams by score, and so neither draw nor sample. Takes a config's settings. */
static inline bool tb_ranks_beams(const tombola_settings *settings) {
  return settings->beam_width && !settings->beam_sampling;
}

tombola_status tb_check_beam_widths(tombola_tokens widths, tombola_error *error);

/* Follows the checks of each setting alone. */
tombola_status tb_check_search_settings(const tombola_settings *settings, tombola_error *error);

#endif
