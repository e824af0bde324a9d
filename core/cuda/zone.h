/* Memory that a batch is laid out in, from the front. It may be asked for more than it has: it then
 * only counts, so that a first try tells how large it must be for the second. */
#ifndef TOMBOLA_CORE_CUDA_ZONE_H
#define TOMBOLA_CORE_CUDA_ZONE_H

#include "core/base/id_map.h"
#include "core/cuda/device/device.h"
#include "core/cuda/packet.h"

typedef enum tb_zone_kind {
  TB_ZONE_UPLOADED = 0, /* written on the host, and then copied to the device */
  TB_ZONE_DEVICE = 1,
  TB_ZONE_PINNED = 2
} tb_zone_kind;

/* Starts as {.kind = ...}. */
typedef struct tb_zone {
  tb_zone_kind kind;
  tb_buffer pinned, device;
  size_t size, used, uploaded;
  /* The spots that have names. */
  struct tb_named_spot *named;
  uint32_t named_count, named_capacity;
  tb_id_map by_hash;
} tb_zone;

/* One place, as the host and the device address it. Both are NULL if it did not fit. */
typedef struct tb_spot {
  void *host, *device;
  size_t bytes;
} tb_spot;

/* Says what some bytes are a copy of. */
typedef struct tb_spot_name {
  uint64_t parts[3];
} tb_spot_name;

static inline bool tb_zone_fits(const tb_zone *zone) { return zone->used <= zone->size; }

tb_spot tb_zone_take(tb_zone *zone, size_t bytes);

/* The spot that has this name, whatever its size, or else a new one for the caller to fill. */
tb_spot tb_zone_share(tb_zone *zone, tb_spot_name name, size_t bytes, bool *is_new);

/* What has been written since the last call. */
tb_cuda_upload tb_zone_next_upload(tb_zone *zone);

void tb_zone_clear(tb_zone *zone);

/* Clears it, and grows it if it is smaller than `bytes`. The device must be done with it. */
tombola_status tb_zone_reserve(const tb_device *device, tb_zone *zone, size_t bytes,
                               tombola_error *error);
void tb_zone_free(const tb_device *device, tb_zone *zone);

#endif
