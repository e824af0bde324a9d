/* A hash map from ids to array indexes, with room reserved ahead so that changes cannot fail. */
#ifndef TOMBOLA_CORE_BASE_ID_MAP_H
#define TOMBOLA_CORE_BASE_ID_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TB_ABSENT UINT32_MAX

/* Starts zeroed. */
typedef struct tb_id_map {
  uint64_t *ids;
  uint32_t *indexes; /* TB_ABSENT marks a free slot */
  size_t capacity;   /* a power of two, at least twice the entries */
} tb_id_map;

/* Makes room for `count` entries in all; false if memory runs out. */
bool tb_id_map_reserve(tb_id_map *map, size_t count);
uint32_t tb_id_map_find(const tb_id_map *map, uint64_t id);
void tb_id_map_set(tb_id_map *map, uint64_t id, uint32_t index);
/* `id` must be present. */
void tb_id_map_remove(tb_id_map *map, uint64_t id);
void tb_id_map_free(tb_id_map *map);

#endif
