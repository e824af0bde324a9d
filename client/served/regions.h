/* A served handle's end of the side socket, over which it shares memory and events. */
#ifndef TOMBOLA_CLIENT_SERVED_REGIONS_H
#define TOMBOLA_CLIENT_SERVED_REGIONS_H

#include "client/sdk/buffers.h"
#include "client/served/stream.h"
#include "core/cuda/device/ipc.h"

/* Zeroed, it is closed. */
typedef struct tb_side {
  bool is_open;
  bool is_in_doubt; /* the server stopped answering, and may have any region open */
  int socket;
  uint32_t timeout_ms; /* for each answer */
} tb_side;

/* Asks the stream, which has no request in flight, for its side socket, and connects, in place of
 * any earlier connection. From then on `buffers` shares what its transport calls for, and all that
 * it shared before. Each answer may take `step_ms`. */
tombola_status tb_side_open(tb_side *side, tb_grpc_stream *stream, uint32_t step_ms,
                            tb_buffers *buffers, tombola_error *error);
void tb_side_close(tb_side *side);

/* If this sets *region, even on failure, the caller unshares that before it destroys the event. */
tombola_status tb_side_share_event(tb_buffers *buffers, tb_ipc_handle *handle, uint64_t *region,
                                   tombola_error *error);

#endif
