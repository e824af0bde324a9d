/* A served handle's own copy of its sequences, as of the last reply that it took.
 *
 * A draw depends only on a sequence's settings, seed and tokens. So the handle follows every change
 * and token that its server reports, and if that server is lost, another that is given the copy
 * (replay.h) draws what the first would have. */
#ifndef TOMBOLA_CLIENT_SERVED_BACKUP_H
#define TOMBOLA_CLIENT_SERVED_BACKUP_H

#include "core/base/id_map.h"
#include "core/engine/outcome.h"
#include "core/sequence/config.h"

/* All that a server needs in order to add the sequence again. */
typedef struct tb_saved_sequence {
  uint64_t id, seed;
  uint32_t sample_index;
  tb_config config;
  int32_t *tokens; /* the prompt, then the output */
  size_t prompt_length, length, capacity;
  /* By their hashes, since a name may pass to another; or empty. */
  char trie[TB_HASH_SIZE], filter[TB_HASH_SIZE];
  tombola_items excluded; /* one block from tb_malloc, with the ids' text after the pointers */
  size_t excluded_bytes;
  bool is_finished_search;

  bool is_missing; /* the present server refused it */
  bool is_due;     /* the next replay sends it */
  /* Why a server last lacked it, if one ever did. This is kept after it has been restored, to
   * explain the failures of steps that were sent before. */
  tombola_status refusal;
  tombola_error reason;
} tb_saved_sequence;

/* Starts zeroed. */
typedef struct tb_backup {
  tb_id_map slots; /* id to index in `items` */
  tb_saved_sequence **items;
  size_t count, capacity;
  tb_arena messages;     /* of the last outcome that was followed */
  bool has_missing;      /* the last replay left out a sequence that a later one may add */
  tombola_status status; /* of a failure to follow a step, after which the copy is of no use */
} tb_backup;

/* Applies a step's outcome to the copy. A server says only that it does not know a sequence which
 * was not restored, so this also puts the real reason into each change and row that names one. */
void tb_backup_follow(tb_backup *backup, const tombola_step *step, tb_outcome *outcome);

/* NULL if there is no such sequence. */
tb_saved_sequence *tb_backup_find(const tb_backup *backup, uint64_t id);

/* The state points into `saved` and into *settings, which is filled in with the sequence's seed. */
tombola_state tb_saved_state(const tb_saved_sequence *saved, tombola_settings *settings);

void tb_backup_free(tb_backup *backup);

#endif
