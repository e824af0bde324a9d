/* Regions let a client on the same host pass logits without copying them. It shares a buffer once,
 * as a sealed memfd or a CUDA handle, and each step then names a region and an offset in it.
 *
 * This table holds the regions of one stream. The stream's registrar adds and releases them, and
 * whichever thread runs the stream's step reads them. */
#ifndef TOMBOLA_SERVER_REGIONS_TABLE_H
#define TOMBOLA_SERVER_REGIONS_TABLE_H

#include "core/base/cancellation.h"
#include "core/cuda/device/ipc.h"
#include "proto/placement.h"
#include "server/service.h"

typedef struct tb_region_table tb_region_table;

/* NULL if memory runs out. */
tb_region_table *tb_region_table_create(tb_service *service);
/* Accepts NULL. */
void tb_region_table_destroy(tb_region_table *table);

/* Names the client's side socket, before any region is added. It is borrowed until they are all
 * released. */
void tb_region_table_watch(tb_region_table *table, int client);

/* What a region is made from: a file, which is only borrowed, or a handle on the GPU with that
 * UUID. */
typedef enum tb_region_kind { TB_SHARED_MEMORY, TB_DEVICE_MEMORY, TB_DEVICE_EVENT } tb_region_kind;
typedef struct tb_region_source {
  tb_region_kind kind;
  int file;
  tb_ipc_handle handle;
  unsigned char uuid[TB_UUID_BYTES];
} tb_region_source;

/* These three wait for a step that is reading the table. No id is ever issued twice. */
tombola_status tb_region_add(tb_region_table *table, const tb_region_source *source, uint64_t *id,
                             tombola_error *error);
tombola_status tb_region_release(tb_region_table *table, uint64_t id, tombola_error *error);
void tb_region_release_all(tb_region_table *table);

/* Checks each placed matrix's range and points the step at it. Waits for the client's event, or
 * until the client hangs up or the step is cancelled. After success, the regions
 * stay until tb_regions_end_step. */
tombola_status tb_regions_begin_step(tb_region_table *table, const tb_placement *placement,
                                     tombola_step *step, const tb_cancellation *cancellation,
                                     tombola_error *error);
/* Returns once the GPU has finished reading too. */
void tb_regions_end_step(tb_region_table *table, const tombola_step *step);

#endif
