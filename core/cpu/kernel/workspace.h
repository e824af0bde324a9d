/* The memory that a job's operations work in. Most rows touch little of it. */
#ifndef TOMBOLA_CORE_CPU_KERNEL_WORKSPACE_H
#define TOMBOLA_CORE_CPU_KERNEL_WORKSPACE_H

#include "core/base/arena.h"
#include "core/cpu/kernel/view.h"

/* Up to this many tokens, noise is cheaper one by one than through the bounds of all groups. */
enum { SHORTLIST = 256 };

typedef struct workspace {
  tb_arena *arena;
  bool exhausted;
  bool searching; /* nothing is drawn */
  /* The arrays below hold nothing from one operation to the next, so open rows share them. */
  uint32_t group_capacity, column_capacity;
  /* An entry for each group. */
  uint32_t *group_list, *group_words;
  float *bounds, *closed;
  /* An entry for each column; there only if a row selects. */
  float *gathered, *sides[2];
  uint32_t *gathered_columns;
} workspace;

/* Closes every row. */
static void workspace_reset(workspace *work) {
  tb_arena_reset(work->arena);
  work->exhausted = false;
  work->group_capacity = work->column_capacity = 0;
}

/* Room for `count` 32-bit values, on a cache line, with a group to spare for whole-vector access.
 * Sets `exhausted` on failure, for the caller to check once. */
TB_INLINE void *take(workspace *work, size_t count) {
  char *start = tb_arena_take(work->arena, count + (size_t)2 * GROUP, sizeof(float));
  work->exhausted |= !start;
  return start ? start + (-(uintptr_t)start & 63) : NULL;
}

static void take_for_groups(workspace *work, uint32_t groups) {
  if (groups <= work->group_capacity) return;
  work->group_capacity = groups;
  work->group_list = take(work, groups);
  work->group_words = take(work, groups);
  work->bounds = take(work, groups);
  work->closed = take(work, groups);
}

static bool take_for_selection(workspace *work, uint32_t columns) {
  if (columns <= work->column_capacity) return !work->exhausted;
  work->column_capacity = columns;
  work->gathered = take(work, columns);
  work->gathered_columns = take(work, columns);
  work->sides[0] = take(work, columns);
  work->sides[1] = take(work, columns);
  return !work->exhausted;
}

#endif
