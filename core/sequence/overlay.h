/* Reading and changing overlays. The caller reserves the memory for any entry that it adds. Only
 * tb_overlay_deduction and tb_overlay_clip know of deductions, which come last. */
#ifndef TOMBOLA_CORE_SEQUENCE_OVERLAY_H
#define TOMBOLA_CORE_SEQUENCE_OVERLAY_H

#include "core/base/arena.h"
#include "core/draw/job.h"

typedef struct tb_entry {
  int32_t token;
  float bias, seen, counted;
} tb_entry;

static inline bool tb_entry_has_effect(tb_entry entry) {
  return entry.seen != 0 || entry.counted != 0 || entry.bias != 0;
}

/* An empty overlay, in memory that has room for `capacity` entries. */
tb_overlay tb_overlay_in(void *memory, size_t capacity);

/* An empty overlay with room for `count` entries. NULL if memory runs out. */
tb_overlay *tb_overlay_new(size_t count, tb_arena *arena);

/* Puts the entries of `from`, which may be NULL, in place of those of `to`. */
void tb_overlay_copy(tb_overlay *to, const tb_overlay *from);

/* Leaves *entry alone if the overlay lacks its token. */
void tb_overlay_get(const tb_overlay *overlay, tb_entry *entry);

/* 0 if the overlay is NULL, or has none for the token. */
float tb_overlay_deduction(const tb_overlay *overlay, int32_t token);

/* These move the later entries along; a draw reads every entry anyway. */
void tb_overlay_set(tb_overlay *overlay, tb_entry entry);
void tb_overlay_remove(tb_overlay *overlay, int32_t token);

static inline void tb_overlay_put(tb_overlay *overlay, size_t index, tb_entry entry) {
  overlay->tokens[index] = entry.token;
  overlay->biases[index] = entry.bias;
  overlay->seen[index] = entry.seen;
  overlay->counted[index] = entry.counted;
}

/* The entry's token is above all the others. */
static inline void tb_overlay_push(tb_overlay *overlay, tb_entry entry) {
  tb_overlay_put(overlay, overlay->count++, entry);
}

/* Room for tb_overlay_add to work in, for up to `count` terms. NULL if memory runs out. */
uint32_t *tb_overlay_workspace(size_t count, tb_arena *arena);

/* Adds factor * terms, token by token, and removes the entries that this leaves with no effect.
 * However many entries come, each of the others moves at most once, and likewise for those that go.
 */
void tb_overlay_add(tb_overlay *overlay, float factor, const tb_overlay *terms,
                    uint32_t *workspace);

/* Leaves out the tokens from `limit` on, if *overlay (or NULL) has any. The rest is a copy, since a
 * sequence's own entries move as they grow. False if memory runs out. */
bool tb_overlay_clip(const tb_overlay **overlay, uint32_t limit, tb_arena *arena);

#endif
