/* Plans how one step of a search selects among its continuations: how many it must see, by which
 * keys, and so how much of each row the back end has to read. */
#ifndef TOMBOLA_CORE_SEQUENCE_BEAM_SELECTION_H
#define TOMBOLA_CORE_SEQUENCE_BEAM_SELECTION_H

#include "core/sequence/search.h"

typedef struct tb_beam_selection {
  tb_beam_top_k top_k; /* empty, and ready for candidates */
  uint32_t row_count;  /* only a row's first this many tokens, in rank order, can matter */
} tb_beam_selection;

/* `noise` is that of a plain draw at the beams' position. False if memory runs out. */
bool tb_plan_beam_selection(const tb_sequence *sequence, tb_noise_key noise, tb_arena *arena,
                            tb_beam_selection *selection);

#endif
