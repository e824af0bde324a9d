#include "core/cuda/overlays.h"

void tb_cuda_write_overlay(void *to, const tb_overlay *overlay) {
  const void *arrays[] = {overlay->tokens, overlay->biases, overlay->seen, overlay->counted,
                          overlay->deductions};
  const size_t bytes = overlay->count * sizeof(float);
  for (size_t i = 0; i < 5 && arrays[i]; i++) memcpy((char *)to + i * bytes, arrays[i], bytes);
}

/* Writes arrays that are `stride` entries apart, or only counts if `to` is NULL. */
static uint32_t lay_over(const tb_overlay *under, const tb_overlay *over, int32_t *to,
                         size_t stride) {
  uint32_t count = 0;
  for (uint32_t low = 0, high = 0; low < under->count || high < over->count; count++) {
    const bool has_under = low < under->count;
    const bool takes_over =
        high < over->count && (!has_under || over->tokens[high] <= under->tokens[low]);
    const tb_overlay *from = takes_over ? over : under;
    const uint32_t index = takes_over ? high++ : low;
    low += has_under && under->tokens[low] == from->tokens[index];
    if (!to) continue;
    float *operands = (float *)to + stride + count;
    to[count] = from->tokens[index];
    operands[0] = from->biases[index];
    operands[stride] = from->seen[index];
    operands[2 * stride] = from->counted[index];
    if (over->deductions) operands[3 * stride] = takes_over ? over->deductions[index] : 0;
  }
  return count;
}

tb_cuda_overlay tb_cuda_copy_overlays(tb_cuda_arena *arena, const tb_overlay *under,
                                      const tb_overlay *over) {
  const tb_overlay *top = tb_entry_count(over) ? over : under;
  if (!tb_entry_count(top)) return (tb_cuda_overlay){0};
  const bool is_alone = top == under || !tb_entry_count(under);
  const uint32_t count = is_alone ? top->count : lay_over(under, over, NULL, 0);
  const size_t entry_bytes = TB_CUDA_ENTRY_BYTES + (top->deductions ? sizeof(float) : 0);
  const tb_cuda_address copy = tb_cuda_take(arena, count * entry_bytes);
  if (copy.host && is_alone) tb_cuda_write_overlay(copy.host, top);
  if (copy.host && !is_alone) lay_over(under, over, copy.host, count);
  return (tb_cuda_overlay){copy.device, count, top->deductions != NULL};
}
