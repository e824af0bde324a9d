/* Bounds what pack.c, views.c and operations.c take for a step of a given shape. */
#include "core/base/error.h"
#include "core/cuda/grid.h"
#include "core/cuda/overlays.h"
#include "core/cuda/pack.h"

/* This covers a task's fixed structs and its share of its job's, with their padding. */
enum { TASK_BYTES = 2048 };

/* Of the lists of banned and allowed tokens. */
enum { LIST_PADDING = 2 * TB_CUDA_ALIGNMENT };

tombola_status tb_packet_reserve(tb_packet *packet, const tb_device *device,
                                 const tombola_step_shape *shape, tombola_error *error) {
  const size_t rows = shape->row_count, drafts = shape->drafts, top = shape->top_logprobs;
  const size_t targets = rows * (drafts + 1), tasks = targets + rows * drafts;
  const size_t positions = shape->vocab_size + (size_t)2 * TB_CUDA_TILE;
  const size_t blocks = tb_cuda_most_blocks(device) + tasks; /* the lean kernel may have more */

  /* Each draft changes two entries, and a merge has the last version's changes too. A stateless row
   * or a smaller drafter has a copy of the whole overlay, and stops and forbidden tokens come anew.
   */
  const size_t entries = shape->overlay_capacity + 2 * (TB_MOST_RECENT + drafts);
  const size_t list_bytes =
      (entries + shape->overlay_capacity) * TB_CUDA_ENTRY_BYTES + entries * sizeof(float);
  const size_t tables = tasks * (TASK_BYTES + list_bytes) +
                        targets * top * sizeof(tb_cuda_top_entry) + sizeof(tb_cuda_board) +
                        blocks * sizeof(uint32_t);

  /* A stateless row's lists of banned and allowed tokens are inputs too, as a trie's are. A smaller
   * drafter has a shorter copy of each mask. */
  const size_t inputs =
      tasks * (shape->overlay_capacity * (sizeof(tombola_range) + sizeof(int32_t)) + LIST_PADDING +
               (shape->host_logits ? positions * sizeof(float) : 0)) +
      (shape->host_masks ? tasks * positions / 8 : 0);

  /* For each window, a task has 8 bytes of open bits and 4 of maximum for each of its two views, 4
   * of noise bound, and under 1 of estimate. */
  const size_t scratch =
      tasks * (TASK_BYTES + positions / TB_CUDA_WINDOW * 29 +
               entries * (2 * sizeof(float) + sizeof(uint32_t))) +
      targets * top * sizeof(uint64_t) +
      blocks * (TB_CUDA_REQUEST_BYTES + positions / TB_CUDA_SPAN * sizeof(uint64_t));

  const size_t results = targets * (TASK_BYTES / 4 + top * sizeof(tb_cuda_pick));
  TB_TRY(tb_cuda_arena_reserve(device, &packet->tables, tables, error));
  TB_TRY(tb_cuda_arena_reserve(device, &packet->inputs, inputs, error));
  TB_TRY(tb_cuda_arena_reserve(device, &packet->scratch, scratch, error));
  TB_TRY(tb_cuda_arena_reserve(device, &packet->results, results, error));
  /* Logits, a mask, an overlay, and the two lists. */
  if (!tb_copies_reserve(&packet->shared, 5 * tasks)) return TB_NO_MEMORY(error);

  /* A row's overlay, and its banned and allowed tokens, which its drafter shares. The device's
   * overlay may still have the entries that the log has since removed. */
  const size_t cached =
      shape->overlay_capacity * (TB_CUDA_ENTRY_BYTES + sizeof(tombola_range) + sizeof(int32_t)) +
      (size_t)TB_MOST_RECENT * TB_CUDA_ENTRY_BYTES + LIST_PADDING;
  return tb_cuda_cache_reserve(device, &packet->cache, 3 * rows,
                               shape->overlay_capacity ? rows * cached : 0, error);
}
