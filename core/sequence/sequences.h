/* A set of sequences under their callers' ids: a handle's, or a stream's. */
#ifndef TOMBOLA_CORE_SEQUENCE_SEQUENCES_H
#define TOMBOLA_CORE_SEQUENCE_SEQUENCES_H

#include "core/base/arena.h"
#include "core/base/id_map.h"
#include "core/base/seeds.h"
#include "core/sequence/quota.h"
#include "core/trie/catalog.h"

struct tb_sequence;

/* Starts zeroed. */
typedef struct tb_sequences {
  tb_id_map slots; /* id to index in `items` */
  struct tb_sequence **items;
  size_t count, capacity;
  tb_seed_source seeds;
  tb_registry *registry; /* borrowed: where their tries are found */
  tb_account account;
} tb_sequences;

/* Applies a change whole, or not at all. It may reset `scratch`, and keeps nothing in it. */
tombola_status tb_sequences_apply(tb_sequences *sequences, const tombola_change *change,
                                  tb_arena *scratch, tombola_error *error);

tombola_status tb_sequences_find(const tb_sequences *sequences, uint64_t id,
                                 struct tb_sequence **sequence, tombola_error *error);

void tb_sequences_free(tb_sequences *sequences);

#endif
