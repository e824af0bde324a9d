/* Lays out a plan's row and its filter for the scan. */
#ifndef TOMBOLA_CORE_CUDA_VIEWS_H
#define TOMBOLA_CORE_CUDA_VIEWS_H

#include "core/cuda/overlays.h"
#include "core/cuda/packet_memory.h"

static inline uint32_t tb_tile_count(const tb_cuda_view *view) {
  return (view->end + TB_CUDA_TILE - 1) / TB_CUDA_TILE;
}

/* Whether anything is forbidden, biased or penalised. */
static inline bool tb_has_filter(const tb_row_plan *plan) {
  return plan->mask || plan->params->allowed.ids || plan->params->banned.count ||
         plan->forbidden.count || tb_entry_count(plan->overlay) || tb_entry_count(plan->delta) ||
         plan->first_draft < plan->draft_limit;
}

/* Fills in all of a view but noise_bounds and the estimates, which it leaves off. In a raw view,
 * NaN and +inf count as -inf. */
void tb_pack_view(tb_packet *packet, const tb_row_plan *plan, bool is_raw, tb_cuda_view *view);

#endif
