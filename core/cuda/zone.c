#include "core/cuda/zone.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/seeds.h"

typedef struct tb_named_spot {
  tb_spot_name name;
  tb_spot spot;
} named_spot;

tb_spot tb_zone_take(tb_zone *zone, size_t bytes) {
  const size_t start = zone->used;
  zone->used += (bytes + TB_CUDA_ALIGNMENT - 1) / TB_CUDA_ALIGNMENT * TB_CUDA_ALIGNMENT;
  if (!zone->size || !tb_zone_fits(zone)) return (tb_spot){NULL, NULL, bytes};
  char *host = zone->kind == TB_ZONE_DEVICE ? NULL : (char *)zone->pinned.data + start;
  return (tb_spot){host, zone->kind == TB_ZONE_PINNED ? host : (char *)zone->device.data + start,
                   bytes};
}

static bool make_room_for_name(tb_zone *zone) {
  if (zone->named_count < zone->named_capacity) return true;
  const uint32_t capacity = zone->named_capacity ? 2 * zone->named_capacity : 256;
  if (!tb_id_map_reserve(&zone->by_hash, capacity)) return false;
  named_spot *grown = realloc(zone->named, capacity * sizeof *grown);
  if (!grown) return false;
  zone->named = grown;
  zone->named_capacity = capacity;
  return true;
}

static uint64_t hash_of(const tb_spot_name *name) {
  return tb_mix(name->parts[0] ^ tb_mix(name->parts[1] ^ tb_mix(name->parts[2])));
}

/* A name that is lost, to a collision or for want of memory, only costs a second copy. */
tb_spot tb_zone_share(tb_zone *zone, tb_spot_name name, size_t bytes, bool *is_new) {
  const uint64_t hash = hash_of(&name);
  const uint32_t index = tb_id_map_find(&zone->by_hash, hash);
  *is_new = index == TB_ABSENT || memcmp(&zone->named[index].name, &name, sizeof name) != 0;
  if (!*is_new) return zone->named[index].spot;
  const tb_spot spot = tb_zone_take(zone, bytes);
  if (index == TB_ABSENT && make_room_for_name(zone)) {
    tb_id_map_set(&zone->by_hash, hash, zone->named_count);
    zone->named[zone->named_count++] = (named_spot){name, spot};
  }
  return spot;
}

tb_cuda_upload tb_zone_next_upload(tb_zone *zone) {
  const size_t start = zone->uploaded;
  zone->uploaded = zone->used;
  if (start == zone->used) return (tb_cuda_upload){0};
  return (tb_cuda_upload){(char *)zone->device.data + start, (char *)zone->pinned.data + start,
                          zone->used - start};
}

void tb_zone_clear(tb_zone *zone) {
  while (zone->named_count)
    tb_id_map_remove(&zone->by_hash, hash_of(&zone->named[--zone->named_count].name));
  zone->used = zone->uploaded = 0;
}

tombola_status tb_zone_reserve(const tb_device *device, tb_zone *zone, size_t bytes,
                               tombola_error *error) {
  tb_zone_clear(zone);
  if (bytes <= zone->size) return TOMBOLA_OK;
  zone->pinned.kind = TB_BUFFER_PINNED;
  if (zone->kind != TB_ZONE_DEVICE) TB_TRY(tb_buffer_reserve(device, &zone->pinned, bytes, error));
  if (zone->kind != TB_ZONE_PINNED) TB_TRY(tb_buffer_reserve(device, &zone->device, bytes, error));
  zone->size = bytes;
  return TOMBOLA_OK;
}

void tb_zone_free(const tb_device *device, tb_zone *zone) {
  tb_buffer_free(device, &zone->pinned);
  tb_buffer_free(device, &zone->device);
  tb_id_map_free(&zone->by_hash);
  free(zone->named);
}
