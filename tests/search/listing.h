/* A catalog as a plain list, in which every case is answered by looking at every item. */
#ifndef TOMBOLA_TESTS_SEARCH_LISTING_H
#define TOMBOLA_TESTS_SEARCH_LISTING_H

#include "tests/support/generate.h"
#include "tests/support/testing.h"

typedef struct tb_listed {
  tombola_tokens tokens; /* with any end token */
  const char *id;
  float boost;
} tb_listed;

typedef struct tb_search_catalog {
  tb_listed *items;
  size_t count;
  tombola_items excluded; /* the ids that were taken out */
  const tombola_trie_source *source;
  const char *filter; /* the name of one that it has been through, or NULL */
  bool has_boosts;
} tb_search_catalog;

tb_search_catalog tb_search_catalog_of(const tombola_trie_source *source, tb_test_arena *arena);

/* The listing without some of its ids, or all, or none. */
tb_search_catalog tb_random_exclusions(const tb_fixture *fixture, const tb_search_catalog *whole);

/* Some of a whole listing's ids, or all, or none, perhaps with boosts. Puts that filter on the
 * fixture's handle, under the name. */
tb_search_catalog tb_random_filter(const tb_fixture *fixture, const tb_search_catalog *whole,
                                   const char *name, bool may_boost);

/* The largest boost of the items that start with these tokens; 0 if there is no catalog. */
double tb_boost_under(const tb_search_catalog *listing, tombola_tokens output);

/* Up to `most` items of fixed or mixed length, with or without an end token, over nodes that have
 * from one child to the whole vocabulary, which is at least 2. */
tombola_trie_source tb_catalog_within(const tb_fixture *fixture, uint32_t vocab_size,
                                      uint32_t most);

/* Favours the tokens of the first items, so that settings meet them. */
tb_id_source tb_ids_of_listing(const tb_fixture *fixture, const tb_search_catalog *listing,
                               uint32_t vocab_size);

void tb_put_catalog(tombola *handle, const char *name, const tombola_trie_source *source);

/* Puts a state under the trie "catalog", as far as the listing has it. NULL is no catalog. */
void tb_follow_listing(tombola_state *state, const tb_search_catalog *listing);

/* These take NULL for no catalog. The first also forbids what leads to no item. */
tb_test_case tb_case_under(const tb_search_catalog *listing, tb_test_case test_case,
                           tb_test_arena *arena);
tombola_finish tb_finish_under(const tb_search_catalog *listing, const tombola_settings *settings,
                               tombola_tokens output);

/* Fails unless the ending has these tokens, and names just the listed items that do. */
void tb_assert_ending(const tb_search_catalog *listing, const tombola_ending *ending,
                      tombola_tokens tokens);

bool tb_are_same(tombola_tokens a, tombola_tokens b);
tombola_tokens tb_extended(tombola_tokens tokens, int32_t token, tb_test_arena *arena);

#endif
