/* Catalogs for tests: seeded random ones, and a small fixed one. */
#ifndef TOMBOLA_TESTS_TRIE_CATALOGS_H
#define TOMBOLA_TESTS_TRIE_CATALOGS_H

#include "tests/support/testing.h"

/* Up to `most` items, of any kind that builds: fixed or mixed lengths, narrow or wide tokens,
 * shared sequences, repeated items, and ids that are absent, numbers, long or repeated. */
tombola_trie_source tb_random_catalog(const tb_fixture *fixture, uint32_t most);

/* `count` random items of one length, named by their numbers. */
tombola_trie_source tb_even_catalog(const tb_fixture *fixture, uint32_t count, uint32_t length,
                                    uint32_t vocab_size);

/* For the caller to free. */
tombola_trie *tb_built(const tombola_trie_source *source);

/* A path in the test's own folder. */
const char *tb_scratch_path(const tb_fixture *fixture, const char *name);
void tb_write_bytes(const char *path, const void *bytes, size_t size);

#endif
