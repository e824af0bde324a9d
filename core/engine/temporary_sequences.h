/* The sequences of stateless rows, which last for one step. Their memory serves the next.
 *
 * Rows often differ in one setting and nothing else. So a state that points to the same history, or
 * the same lists, as the one before it borrows what was made of them, and costs little. */
#ifndef TOMBOLA_CORE_ENGINE_TEMPORARY_SEQUENCES_H
#define TOMBOLA_CORE_ENGINE_TEMPORARY_SEQUENCES_H

#include "core/engine/step.h"
#include "core/sequence/sequence.h"
#include "core/sequence/sequences.h"

/* Starts zeroed. */
typedef struct tb_temporary_sequences {
  struct tb_temporary_sequence *items;
  uint32_t count, capacity;
} tb_temporary_sequences;

/* Starts one for each of the step's states, with the tries and the limits of `set`. False if memory
 * runs out. It may reset `scratch`. */
bool tb_temporary_sequences_start(tb_temporary_sequences *temporaries, const tb_envelope *envelope,
                                  const tb_sequences *set, tb_arena *scratch);

/* A row's sequence, or the reason why its state is no good. */
tombola_status tb_temporary_sequence_of(const tb_temporary_sequences *temporaries, uint32_t row,
                                        tb_sequence **sequence, tombola_error *error);

/* Lets go of their tries, and of what they borrowed. */
void tb_temporary_sequences_end(tb_temporary_sequences *temporaries);
void tb_temporary_sequences_free(tb_temporary_sequences *temporaries);

#endif
