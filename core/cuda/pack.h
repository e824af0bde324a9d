/* Turns a batch into a packet, and the packet's results back into the batch's. */
#ifndef TOMBOLA_CORE_CUDA_PACK_H
#define TOMBOLA_CORE_CUDA_PACK_H

#include "core/cuda/packet_memory.h"

enum { TB_CUDA_UPLOADS = 4 };

/* All that the device is to do for a batch, in this order. */
typedef struct tb_cuda_launch {
  tb_cuda_upload uploads[TB_CUDA_UPLOADS];
  tb_cuda_merges merges;
  uint32_t merge_count;
  tb_cuda_grid grid;
} tb_cuda_launch;

/* Replaces the batch before, which the device must be done with. If the launch is not carried out,
 * clear the cache. Allocates only while batches, or the lists in use, are growing. */
tombola_status tb_packet_write(tb_packet *packet, const tb_device *device, const tb_batch *batch,
                               tb_cuda_launch *launch, tombola_error *error);

/* Makes room for any step of this shape, which is within the limits. */
tombola_status tb_packet_reserve(tb_packet *packet, const tb_device *device,
                                 const tombola_step_shape *shape, tombola_error *error);

/* False, with nothing written, if the kernel has not concluded every job. */
bool tb_packet_read(const tb_packet *packet, tb_batch *batch);

void tb_packet_free(tb_packet *packet, const tb_device *device);

#endif
