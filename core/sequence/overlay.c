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
  tb_overlay_put(overlay, index, entry);
}

void tb_overlay_remove(tb_overlay *overlay, int32_t token) {
  size_t index;
  if (find(overlay, token, &index))
    move_entries(overlay, index, overlay, index + 1, overlay->count);
}

uint32_t *tb_overlay_workspace(size_t count, tb_arena *arena) {
  return TB_ARENA_NEW(arena, uint32_t, 3 * count);
}

static tb_entry plus(tb_entry entry, float factor, tb_entry term) {
  return (tb_entry){term.token, entry.bias + factor * term.bias, entry.seen + factor * term.seen,
                    entry.counted + factor * term.counted};
}

/* The places ascend. */
static void remove_at(tb_overlay *overlay, const uint32_t *places, uint32_t count) {
  const uint32_t end = overlay->count;
  for (uint32_t i = 0; i < count; i++)
    move_entries(overlay, places[i] - i, overlay, places[i] + 1,
                 i + 1 < count ? places[i + 1] : end);
}

void tb_overlay_add(tb_overlay *overlay, float factor, const tb_overlay *terms,
                    uint32_t *workspace) {
  /* Where each term belongs; which terms are new; and where the entries that go will be. */
  uint32_t *places = workspace, *coming = places + terms->count, *going = coming + terms->count;
  uint32_t coming_count = 0, going_count = 0, end = overlay->count;
  tb_lower_bounds(overlay->tokens, end, terms->tokens, terms->count, places);
  for (uint32_t i = 0; i < terms->count; i++) {
    const uint32_t place = places[i];
    if (place == end || overlay->tokens[place] != terms->tokens[i]) {
      coming[coming_count++] = i;
      continue;
    }
    const tb_entry sum = plus(entry_at(overlay, place), factor, entry_at(terms, i));
    tb_overlay_put(overlay, place, sum);
    going[going_count] = place + coming_count;
    going_count += !tb_entry_has_effect(sum);
  }
  const uint32_t count = end + coming_count;
  for (uint32_t i = coming_count; i--;) {
    const uint32_t place = places[coming[i]];
    move_entries(overlay, place + i + 1, overlay, place, end);
    tb_overlay_put(overlay, place + i, plus((tb_entry){0}, factor, entry_at(terms, coming[i])));
    end = place;
  }
  overlay->count = count;
  remove_at(overlay, going, going_count);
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
