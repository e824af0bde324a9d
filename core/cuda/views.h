/* Lays out a plan's row and lists for the scan. */
#ifndef TOMBOLA_CORE_CUDA_VIEWS_H
#define TOMBOLA_CORE_CUDA_VIEWS_H

#include "core/cuda/pack.h"

static inline uint32_t tb_columns_in_memory(const tb_row_plan *plan) {
  return plan->ids ? plan->columns : plan->columns - plan->first_column;
}

/* Whether the row as given differs from the shaped one. */
bool tb_plan_shapes_row(const tb_row_plan *plan);

/* Neither has a task, group_clocks or group_sums yet. */
tb_cuda_view tb_pack_shaped_view(tb_packet *packet, const tb_row_plan *plan);
tb_cuda_view tb_pack_raw_view(tb_packet *packet, const tb_row_plan *plan);

/* The device's copy of some host memory. Those who ask for the same bytes share one. */
const void *tb_pack_bytes(tb_packet *packet, const void *data, size_t bytes);

#endif
