#include "core/cuda/region.h"

#include <stdlib.h>

#include "core/base/error.h"
#include "core/base/seeds.h"

typedef struct tb_named_spot {
  tb_spot_name name;
  tb_spot spot;
} named_spot;

tb_spot tb_region_take(tb_region *region, size_t bytes) {
  const size_t start = region->used;
  region->used += (bytes + TB_CUDA_ALIGNMENT - 1) / TB_CUDA_ALIGNMENT * TB_CUDA_ALIGNMENT;
  if (!region->size || !tb_region_fits(region)) return (tb_spot){NULL, NULL, bytes};
  char *host = region->kind == TB_REGION_DEVICE ? NULL : (char *)region->pinned.data + start;
  return (tb_spot){
      host, region->kind == TB_REGION_PINNED ? host : (char *)region->device.data + start, bytes};
}

static bool make_room_for_name(tb_region *region) {
  if (region->named_count < region->named_capacity) return true;
  const uint32_t capacity = region->named_capacity ? 2 * region->named_capacity : 256;
  if (!tb_id_map_reserve(&region->by_hash, capacity)) return false;
  named_spot *grown = realloc(region->named, capacity * sizeof *grown);
  if (!grown) return false;
  region->named = grown;
  region->named_capacity = capacity;
  return true;
}

static uint64_t hash_of(const tb_spot_name *name) {
  return tb_mix(name->parts[0] ^ tb_mix(name->parts[1] ^ tb_mix(name->parts[2])));
}

/* A name that is lost, to a collision or for want of memory, only costs a second copy. */
tb_spot tb_region_share(tb_region *region, tb_spot_name name, size_t bytes, bool *is_new) {
  const uint64_t hash = hash_of(&name);
  const uint32_t index = tb_id_map_find(&region->by_hash, hash);
  *is_new = index == TB_ABSENT || memcmp(&region->named[index].name, &name, sizeof name) != 0;
  if (!*is_new) return region->named[index].spot;
  const tb_spot spot = tb_region_take(region, bytes);
  if (index == TB_ABSENT && make_room_for_name(region)) {
    tb_id_map_set(&region->by_hash, hash, region->named_count);
    region->named[region->named_count++] = (named_spot){name, spot};
  }
  return spot;
}

tb_cuda_upload tb_region_next_upload(tb_region *region) {
  const size_t start = region->uploaded;
  region->uploaded = region->used;
  if (start == region->used) return (tb_cuda_upload){0};
  return (tb_cuda_upload){(char *)region->device.data + start, (char *)region->pinned.data + start,
                          region->used - start};
}

void tb_region_clear(tb_region *region) {
  while (region->named_count)
    tb_id_map_remove(&region->by_hash, hash_of(&region->named[--region->named_count].name));
  region->used = region->uploaded = 0;
}

tombola_status tb_region_reserve(const tb_device *device, tb_region *region, size_t bytes,
                                 tombola_error *error) {
  tb_region_clear(region);
  if (bytes <= region->size) return TOMBOLA_OK;
  region->pinned.kind = TB_BUFFER_PINNED;
  if (region->kind != TB_REGION_DEVICE)
    TB_TRY(tb_buffer_reserve(device, &region->pinned, bytes, error));
  if (region->kind != TB_REGION_PINNED)
    TB_TRY(tb_buffer_reserve(device, &region->device, bytes, error));
  region->size = bytes;
  return TOMBOLA_OK;
}

void tb_region_free(const tb_device *device, tb_region *region) {
  tb_buffer_free(device, &region->pinned);
  tb_buffer_free(device, &region->device);
  tb_id_map_free(&region->by_hash);
  free(region->named);
}
