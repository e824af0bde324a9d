/* Brings an overlay that the device keeps up to date, so that the host need not upload it again.
 * Both lists ascend, so an entry's new index is its old one, shifted by the changes before it. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_MERGE_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_MERGE_CUH

#include "core/cuda/kernel/filter.cuh"

static_assert(TB_MOST_RECENT <= WARP, "each change has a lane");

INLINE void copy_entry(const tb_cuda_overlay &to, uint32_t place, const tb_cuda_overlay &from,
                       uint32_t index) {
  TB_UNROLLED for (uint32_t array = 0; array < 4; array++) {
    const_cast<int32_t *>(to.tokens)[array * to.count + place] =
        from.tokens[array * from.count + index];
  }
}

INLINE void merge(const tb_cuda_merge &of) {
  uint32_t place = 0;
  const bool is_change = lane() < of.changes.count;
  const bool replaces =
      is_change && find(of.base.tokens, of.base.count, (uint32_t)of.changes.tokens[lane()], place);
  const operands change = is_change ? operands_at(of.changes, lane()) : operands{};
  const bool adds = change.bias != 0 || change.seen != 0 || change.counted != 0;
  const uint32_t added = __ballot_sync(ALL_LANES, adds),
                 replaced = __ballot_sync(ALL_LANES, replaces);
  const auto shift_after = [&](uint32_t changes) {
    const uint32_t before = (uint32_t)(((uint64_t)1 << changes) - 1);
    return (uint32_t)(__popc(added & before) - __popc(replaced & before));
  };
  if (adds && !warp()) copy_entry(of.merged, place + shift_after(lane()), of.changes, lane());
  for (uint32_t i = threadIdx.x; i < of.base.count; i += THREADS) {
    uint32_t changes;
    if (!find(of.changes.tokens, of.changes.count, (uint32_t)of.base.tokens[i], changes))
      copy_entry(of.merged, i + shift_after(changes), of.base, i);
  }
}

#endif
