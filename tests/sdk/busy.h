/* Sequences that use all that can allocate. */
#ifndef TOMBOLA_TESTS_SDK_BUSY_H
#define TOMBOLA_TESTS_SDK_BUSY_H

#include "tests/support/testing.h"

enum { TB_BUSY_VOCAB = 3000 };

/* Every list, penalty and truncation at once. */
tb_test_case tb_busy_case(const tb_fixture *fixture, uint32_t prompt_length);

/* A search of the trie "catalog". Bad words make each beam's plan allocate too. */
tombola_state tb_busy_search(const tb_fixture *fixture);

#endif
