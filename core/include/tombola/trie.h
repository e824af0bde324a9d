/* Tries: catalogs of the token sequences that a model may produce. Include <tombola/tombola.h>,
 * which has the calls that give a trie to a handle. docs/tries.md is a walk through both. */
#ifndef TOMBOLA_TRIE_H
#define TOMBOLA_TRIE_H

#include "tombola/types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TOMBOLA_MAX_ITEMS (1 << 30)
#define TOMBOLA_MAX_ITEM_LENGTH 4096 /* tokens, an end token included */
#define TOMBOLA_MAX_ITEM_ID 4096     /* bytes */
#define TOMBOLA_MAX_EXCLUDED (1 << 20)
#define TOMBOLA_MAX_TRIES 4096           /* names of tries and filters in a handle or server */
#define TOMBOLA_MAX_TRIE_NAME 127        /* letters, digits, '_', '-' and '.' */
#define TOMBOLA_MAX_TRANSITION (1 << 24) /* children of all the nodes in one transition */

/* A trie never changes. Any number of threads and handles may use one at once. */
typedef struct tombola_trie tombola_trie;

/* ---- Building ------------------------------------------------------------------------------ */

/* Items in any order. Several may share a sequence, and an id may have several sequences. */
typedef struct tombola_trie_source {
  size_t size;

  size_t count;
  const int32_t *tokens;  /* one item after another */
  uint32_t length;        /* of every item, unless there are `starts` */
  const uint64_t *starts; /* count + 1: item i is tokens[starts[i]] up to tokens[starts[i + 1]] */
  const char *const *ids; /* UTF-8, none empty; NULL names the items "0", "1", ... */

  /* Ends each item that does not already end with it, so that none is a prefix of another. */
  bool has_end_token;
  int32_t end_token;

  /* Called now and then, on the building thread, with a fraction that grows to 1. */
  void (*progress)(void *context, double done);
  void *progress_context;

  /* If there are any, `tokens` holds codes, and an item's token i is its code i plus offset i. */
  tombola_tokens offsets;
  /* In place of `end_token`, several. No offset is added to them. */
  tombola_tokens end_tokens;
} tombola_trie_source;

#define TOMBOLA_TRIE_SOURCE_INIT TOMBOLA_SIZED(tombola_trie_source)

/* Keeps nothing of `source`. On failure *trie is NULL.
 * Errors: INVALID_ARGUMENT (no items, an empty item, a bad token id, an item that is a prefix of
 * another, an id that is not UTF-8), LIMIT_EXCEEDED, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_trie_build(const tombola_trie_source *source,
                                              tombola_trie **trie, tombola_error *error);

/* Builds the trie of a changed catalog: the items of `old` but those with the `removed` ids, and
 * then the `added` ones, which may be NULL. An id that stays and is added gains a sequence, so
 * remove it too in order to move it. Give `added` the offsets and end tokens that `old` was built
 * with. If the ids of `old` are 0, 1, ..., added items that have none are numbered on from there.
 * Errors: those of tombola_trie_build; INVALID_ARGUMENT for a removed id that `old` lacks, or an
 * added item that plainly lacks the offsets or end tokens of the others. */
TOMBOLA_API tombola_status tombola_trie_update(const tombola_trie *old,
                                               const tombola_trie_source *added,
                                               tombola_items removed, tombola_trie **trie,
                                               tombola_error *error);

/* Handles and sequences that use the trie keep it alive. Accepts NULL. */
TOMBOLA_API void tombola_trie_free(tombola_trie *trie);

/* ---- Files --------------------------------------------------------------------------------- */

/* Replaces `path` in one step: a reader, or a crash, sees the old file or the new one.
 * Errors: INVALID_ARGUMENT, BAD_FILE. */
TOMBOLA_API tombola_status tombola_trie_save(const tombola_trie *trie, const char *path,
                                             tombola_error *error);

typedef enum tombola_trie_access {
  TOMBOLA_TRIE_COPY = 0, /* into this process, after which the file does not matter */
  /* Processes share the memory. The file may be removed or renamed over, as tombola_trie_save
   * does, but not written in place, as `cp` does: that gives wrong items, or SIGBUS. */
  TOMBOLA_TRIE_MAP = 1
} tombola_trie_access;

/* Checks the whole file. On failure *trie is NULL.
 * Errors: INVALID_ARGUMENT, BAD_FILE, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_trie_open(const char *path, tombola_trie_access access,
                                             tombola_trie **trie, tombola_error *error);

/* ---- Describing ---------------------------------------------------------------------------- */

typedef struct tombola_trie_info {
  /* The trie's identity, in hex. It depends on the items and their ids, and not on their order. */
  char hash[33];
  uint64_t items;     /* distinct pairs of an id and a sequence */
  uint64_t sequences; /* distinct sequences */
  uint64_t bytes;     /* in memory, and as a file */
  uint32_t id_limit;  /* the largest token id, plus 1 */
  uint32_t min_length, max_length;
  uint32_t max_fan_out; /* the most children that any node has */
} tombola_trie_info;

/* Lasts as long as the trie. */
TOMBOLA_API const tombola_trie_info *tombola_trie_describe(const tombola_trie *trie);

typedef struct tombola_trie_level {
  uint32_t nodes, max_fan_out;
} tombola_trie_level;

/* The nodes that are `depth` tokens from the root; zeros past max_length. */
TOMBOLA_API tombola_trie_level tombola_trie_level_at(const tombola_trie *trie, uint32_t depth);

typedef struct tombola_trie_item {
  char id[TOMBOLA_MAX_ITEM_ID + 1];
  uint32_t length;
  int32_t tokens[TOMBOLA_MAX_ITEM_LENGTH]; /* with the end token, if the trie has one */
} tombola_trie_item;

/* Reads item number `index`, in the order of their tokens and then of their ids. Past the last it
 * returns false, and writes nothing. */
TOMBOLA_API bool tombola_trie_item_at(const tombola_trie *trie, uint64_t index,
                                      tombola_trie_item *item);

/* Whether some item has both this id and exactly these tokens. Either may be NULL, for any. */
TOMBOLA_API bool tombola_trie_contains(const tombola_trie *trie, const char *id,
                                       const tombola_tokens *tokens);

typedef struct tombola_trie_entry {
  char name[TOMBOLA_MAX_TRIE_NAME + 1];
  tombola_trie_info info;
} tombola_trie_entry;

typedef struct tombola_trie_totals {
  size_t count;          /* of names */
  uint64_t memory_used;  /* in bytes, with tries that are arriving, or replaced but still in use */
  uint64_t memory_limit; /* 0 is none */
} tombola_trie_totals;

/* ---- Node transition ----------------------------------------------------------------------- */

/* Node 0 is the root. Other node ids come from transitions, hold for tries of the same hash, and
 * are below 2^53. TOMBOLA_NO_NODE pads `next_nodes`, and is accepted as a node with no children. */
#define TOMBOLA_NO_NODE UINT64_MAX

/* A batch of nodes, and the caller's arrays for what follows them. Leave NULL those not needed. */
typedef struct tombola_transition {
  size_t size;

  const uint64_t *nodes;
  uint32_t count; /* at most TOMBOLA_MAX_ROWS */

  uint32_t *child_counts; /* count entries; 0 at a leaf */

  /* count rows of `width` entries, by ascending token. The max_fan_out of the nodes' level, or of
   * the trie, is wide enough. */
  uint32_t width;
  int32_t *tokens; /* padded with -1 */
  uint64_t *next_nodes;
  uint8_t *valid; /* 1 for a child, 0 for padding */

  /* Masks over vocab_size tokens, in which 1 allows. A packed row has (vocab_size + 63) / 64 words,
   * and token t is bit t % 64 of word t / 64. */
  uint32_t vocab_size;
  uint8_t *masks;         /* count rows */
  uint64_t *packed_masks; /* count rows */
  uint8_t *union_mask;    /* one row: the OR of all */
  uint64_t *packed_union_mask;
} tombola_transition;

#define TOMBOLA_TRANSITION_INIT TOMBOLA_SIZED(tombola_transition)

/* Errors, after which nothing is written: INVALID_ARGUMENT (an id that is no node of this trie, or
 * children that the width or the vocabulary cannot hold), LIMIT_EXCEEDED, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_trie_transition(const tombola_trie *trie,
                                                   const tombola_transition *transition,
                                                   tombola_error *error);

/* ---- Filters ------------------------------------------------------------------------------- */

/* The items of one trie that may be returned, each with a boost that a search adds to its score.
 * Like a trie it never changes, and any number of threads and handles may use one at once. */
typedef struct tombola_filter tombola_filter;

/* The allowed items, in any order. An id may be given twice, but not with two boosts. */
typedef struct tombola_filter_source {
  size_t size;

  size_t count;
  const char *const *ids;
  const uint64_t *numbers; /* in place of `ids`, where those are numbers */
  const float *boosts;     /* finite; NULL is all 0, and a filter of only zeros has no boosts */
} tombola_filter_source;

#define TOMBOLA_FILTER_SOURCE_INIT TOMBOLA_SIZED(tombola_filter_source)

/* Keeps nothing of `trie` or `source`. On failure *filter is NULL.
 * Errors: INVALID_ARGUMENT (an id that the trie lacks, a bad boost), OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_filter_build(const tombola_trie *trie,
                                                const tombola_filter_source *source,
                                                tombola_filter **filter, tombola_error *error);

/* These three are as for a trie. */
TOMBOLA_API void tombola_filter_free(tombola_filter *filter);
TOMBOLA_API tombola_status tombola_filter_save(const tombola_filter *filter, const char *path,
                                               tombola_error *error);
TOMBOLA_API tombola_status tombola_filter_open(const char *path, tombola_trie_access access,
                                               tombola_filter **filter, tombola_error *error);

typedef struct tombola_filter_info {
  char hash[33];  /* its identity, which depends on its trie, its items and their boosts */
  char trie[33];  /* the hash of the only trie that it works with */
  uint64_t items; /* that it allows, counted as the trie's are */
  uint64_t bytes; /* in memory, and as a file */
  bool has_boosts;
} tombola_filter_info;

/* Lasts as long as the filter. */
TOMBOLA_API const tombola_filter_info *tombola_filter_describe(const tombola_filter *filter);

typedef struct tombola_filter_entry {
  char name[TOMBOLA_MAX_TRIE_NAME + 1];
  tombola_filter_info info;
} tombola_filter_entry;

#ifdef __cplusplus
}
#endif

#endif
