/* Runs one search whose beams share each step's logits. */
#ifndef TOMBOLA_TESTS_SEARCH_DRIVER_H
#define TOMBOLA_TESTS_SEARCH_DRIVER_H

#include "tests/search/listing.h"

tombola_settings tb_search_settings(int32_t width);

/* Makes sequence 0 anew. */
void tb_start_search(tombola *handle, const tombola_state *state);

/* A step of sequence 0, with one row for all beams. */
tombola_step tb_beam_step(const float *logits, uint32_t vocab_size);

/* Starts a search, and gives it row after row until it ends. */
tombola_endings tb_search_over(tombola *handle, const tombola_state *state, const float *rows,
                               uint32_t vocab_size);

/* Submits all the steps of two searches before it waits for any, and checks their endings. */
void tb_check_searches_in_flight(const tb_fixture *fixture);

#endif
