#include "core/base/id_map.h"

#include <string.h>

#include "core/base/memory.h"

/* Clients choose the ids. The table's address is mixed into the hash, so that no fixed list of ids
 * collides in every process. */
static size_t home_slot(const tb_id_map *map, uint64_t id) {
  uint64_t hash = (id ^ (uintptr_t)map->ids) * 0x9e3779b97f4a7c15U;
  hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9U;
  return hash >> 32 & (map->capacity - 1);
}

/* The slot that holds `id`, or the free one where it belongs. */
static size_t slot_of(const tb_id_map *map, uint64_t id) {
  size_t slot = home_slot(map, id);
  while (map->indexes[slot] != TB_ABSENT && map->ids[slot] != id)
    slot = (slot + 1) & (map->capacity - 1);
  return slot;
}

bool tb_id_map_reserve(tb_id_map *map, size_t count) {
  if (2 * count <= map->capacity) return true;
  tb_id_map grown = {.capacity = 16};
  while (grown.capacity < 2 * count) grown.capacity *= 2;
  grown.ids = tb_malloc(grown.capacity * (sizeof *grown.ids + sizeof *grown.indexes));
  if (!grown.ids) return false;
  grown.indexes = (uint32_t *)(grown.ids + grown.capacity);
  memset(grown.indexes, 0xff, grown.capacity * sizeof *grown.indexes);
  for (size_t slot = 0; slot < map->capacity; slot++)
    if (map->indexes[slot] != TB_ABSENT) tb_id_map_set(&grown, map->ids[slot], map->indexes[slot]);
  tb_free(map->ids);
  *map = grown;
  return true;
}

uint32_t tb_id_map_find(const tb_id_map *map, uint64_t id) {
  return map->capacity ? map->indexes[slot_of(map, id)] : TB_ABSENT;
}

void tb_id_map_set(tb_id_map *map, uint64_t id, uint32_t index) {
  const size_t slot = slot_of(map, id);
  map->ids[slot] = id;
  map->indexes[slot] = index;
}

void tb_id_map_remove(tb_id_map *map, uint64_t id) {
  const size_t wrap = map->capacity - 1;
  size_t hole = slot_of(map, id);
  /* Linear probing needs no tombstones if later entries move back into the hole, except those that
   * would then lie before their home slot. */
  for (size_t slot = (hole + 1) & wrap; map->indexes[slot] != TB_ABSENT; slot = (slot + 1) & wrap) {
    if (((slot - home_slot(map, map->ids[slot])) & wrap) < ((slot - hole) & wrap)) continue;
    map->ids[hole] = map->ids[slot];
    map->indexes[hole] = map->indexes[slot];
    hole = slot;
  }
  map->indexes[hole] = TB_ABSENT;
}

void tb_id_map_free(tb_id_map *map) {
  tb_free(map->ids);
  *map = (tb_id_map){0};
}
