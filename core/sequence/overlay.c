#include "core/sequence/overlay.h"

#include "core/base/sort.h"

tb_overlay tb_overlay_in(void *memory, size_t capacity) {
  float *numbers = (float *)((int32_t *)memory + capacity);
  return (tb_overlay){0, memory, numbers, numbers + capacity, numbers + 2 * capacity, NULL};
}

tb_overlay *tb_overlay_new(size_t count, tb_arena *arena) {
  tb_overlay *overlay = TB_ARENA_NEW(arena, tb_overlay, 1);
  void *memory = TB_ARENA_NEW(arena, tb_entry, count + TB_OVERLAY_PADDING);
  if (!overlay || !memory) return NULL;
  *overlay = tb_overlay_in(memory, count + TB_OVERLAY_PADDING);
  return overlay;
}

/* Makes the entries from `first` to `end` the last of `to`, from `place` on. They may overlap. */
static void move_entries(tb_overlay *to, size_t place, const tb_overlay *from, size_t first,
                         size_t end) {
  const size_t count = end - first;
  if (count) {
    memmove(to->tokens + place, from->tokens + first, count * sizeof *to->tokens);
    memmove(to->biases + place, from->biases + first, count * sizeof *to->biases);
    memmove(to->seen + place, from->seen + first, count * sizeof *to->seen);
    memmove(to->counted + place, from->counted + first, count * sizeof *to->counted);
  }
  to->count = (uint32_t)(place + count);
}

void tb_overlay_copy(tb_overlay *to, const tb_overlay *from) {
  move_entries(to, 0, from, 0, from ? from->count : 0);
}

static tb_entry entry_at(const tb_overlay *overlay, size_t index) {
  return (tb_entry){overlay->tokens[index], overlay->biases[index], overlay->seen[index],
                    overlay->counted[index]};
}

/* Finds where a token belongs, and whether it is there. */
static bool find(const tb_overlay *overlay, int32_t token, size_t *index) {
  *index = tb_lower_bound(overlay->tokens, overlay->count, token);
  return *index < overlay->count && overlay->tokens[*index] == token;
}

void tb_overlay_get(const tb_overlay *overlay, tb_entry *entry) {
  size_t index;
  if (find(overlay, entry->token, &index)) *entry = entry_at(overlay, index);
}

float tb_overlay_deduction(const tb_overlay *overlay, int32_t token) {
  size_t index;
  const bool has_one = overlay && overlay->deductions && find(overlay, token, &index);
  return has_one ? overlay->deductions[index] : 0;
}

void tb_overlay_set(tb_overlay *overlay, tb_entry entry) {
  size_t index;
  if (!find(overlay, entry.token, &index))
    move_entries(overlay, index + 1, overlay, index, overlay->count);
  tb_overlay before = *overlay;
  before.count = (uint32_t)index;
  tb_overlay_push(&before, entry);
}

void tb_overlay_remove(tb_overlay *overlay, int32_t token) {
  size_t index;
  if (find(overlay, token, &index))
    move_entries(overlay, index, overlay, index + 1, overlay->count);
}

const tb_overlay *tb_overlay_sum(const tb_overlay *base, float sign, const tb_overlay *terms,
                                 tb_arena *arena) {
  if (!base || !terms) return NULL;
  if (!terms->count) return base;
  if (!base->count && sign == 1) return terms;
  tb_overlay *sum = tb_overlay_new((size_t)base->count + terms->count, arena);
  if (!sum) return NULL;
  size_t next = 0;
  for (size_t i = 0; i < terms->count; i++) {
    const tb_entry term = entry_at(terms, i);
    const size_t first = next;
    while (next < base->count && base->tokens[next] < term.token) next++;
    move_entries(sum, sum->count, base, first, next);
    const bool is_shared = next < base->count && base->tokens[next] == term.token;
    tb_entry entry = is_shared ? entry_at(base, next++) : (tb_entry){.token = term.token};
    entry.bias += sign * term.bias;
    entry.seen += sign * term.seen;
    entry.counted += sign * term.counted;
    if (tb_entry_has_effect(entry)) tb_overlay_push(sum, entry);
  }
  move_entries(sum, sum->count, base, next, base->count);
  return sum;
}

bool tb_overlay_clip(const tb_overlay **overlay, uint32_t limit, tb_arena *arena) {
  if (!*overlay) return true;
  const size_t count = tb_lower_bound((*overlay)->tokens, (*overlay)->count, (int32_t)limit);
  if (count == (*overlay)->count) return true;
  tb_overlay *part = tb_overlay_new(count, arena);
  if (part) {
    move_entries(part, 0, *overlay, 0, count);
    part->deductions = (*overlay)->deductions;
  }
  *overlay = part;
  return part;
}
