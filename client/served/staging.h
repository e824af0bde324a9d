/* Brings a step's matrices to where its transport carries them from. Those in a shared buffer stay
 * where they are; the others are copied to memory that the step has until its reply comes. */
#ifndef TOMBOLA_CLIENT_SERVED_STAGING_H
#define TOMBOLA_CLIENT_SERVED_STAGING_H

#include "client/served/regions.h"
#include "proto/placement.h"

/* What one step in flight has to itself. Each part is made when it is first needed. */
typedef struct tb_staging_slot {
  bool is_taken, is_recorded;
  tb_handle_buffer *copies;
  tb_cuda_event *event;
  tb_ipc_handle event_handle;
  uint64_t event_region;
} tb_staging_slot;

/* Starts as {.buffers = ...}. */
typedef struct tb_staging {
  tb_buffers *buffers;
  tb_side side;
  tb_buffer pinned; /* device rows on their way into a request */
  tb_staging_slot slots[TOMBOLA_MAX_IN_FLIGHT];
} tb_staging;

/* Shares the handle's buffers with a new stream, which has no request in flight, and so shows at
 * once whether the transport can work. */
tombola_status tb_staging_reattach(tb_staging *staging, tb_grpc_stream *stream, uint32_t step_ms,
                                   tombola_error *error);

/* `step` has passed tb_step_check, and is changed to point at the copies. Whether or not this
 * succeeds, *slot is taken. */
tombola_status tb_stage(tb_staging *staging, tombola_step *step, tb_placement *placement,
                        tb_staging_slot **slot, tombola_error *error);
/* Returns once no copy reads the caller's memory. */
void tb_staging_release(const tb_staging *staging, tb_staging_slot *slot);

/* Frees all of the handle's buffers too. */
void tb_staging_free(tb_staging *staging);

#endif
