/* Memory that a batch is laid out in, from the front. It may be asked for more than it has: it then
 * only counts, so that a first try tells how large it must be for the second. */
#ifndef TOMBOLA_CORE_CUDA_REGION_H
#define TOMBOLA_CORE_CUDA_REGION_H

#include "core/base/id_map.h"
#include "core/cuda/device/device.h"
#include "core/cuda/packet.h"

typedef enum tb_region_kind {
  TB_REGION_UPLOADED = 0, /* written on the host, and then copied to the device */
  TB_REGION_DEVICE = 1,
  TB_REGION_PINNED = 2
} tb_region_kind;

/* Starts as {.kind = ...}. */
typedef struct tb_region {
  tb_region_kind kind;
  tb_buffer pinned, device;
  size_t size, used, uploaded;
  /* The spots that have names. */
  struct tb_named_spot *named;
  uint32_t named_count, named_capacity;
  tb_id_map by_hash;
} tb_region;

/* One place, as the host and the device address it. Both are NULL if it did not fit. */
typedef struct tb_spot {
  void *host, *device;
  size_t bytes;
} tb_spot;

/* Says what some bytes are a copy of. */
typedef struct tb_spot_name {
  uint64_t parts[3];
} tb_spot_name;

static inline bool tb_region_fits(const tb_region *region) { return region->used <= region->size; }

tb_spot tb_region_take(tb_region *region, size_t bytes);

/* The spot that has this name, whatever its size, or else a new one for the caller to fill. */
tb_spot tb_region_share(tb_region *region, tb_spot_name name, size_t bytes, bool *is_new);

/* What has been written since the last call. */
tb_cuda_upload tb_region_next_upload(tb_region *region);

void tb_region_clear(tb_region *region);

/* Clears it, and grows it if it is smaller than `bytes`. The device must be done with it. */
tombola_status tb_region_reserve(const tb_device *device, tb_region *region, size_t bytes,
                                 tombola_error *error);
void tb_region_free(const tb_device *device, tb_region *region);

#endif
