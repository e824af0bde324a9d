/* An in-process server: its methods are called on the test's own thread, with no socket. */
#ifndef TOMBOLA_TESTS_SERVER_IN_PROCESS_H
#define TOMBOLA_TESTS_SERVER_IN_PROCESS_H

#include "proto/placement.h"
#include "server/methods.h"
#include "server/server.h"

/* Starts a server that listens nowhere. `words` are its options, and end with NULL. */
tb_server *tb_start_in_process_server(const char *const *words);

/* A RegionRequest that adds the memfd that comes with it. */
#define TB_SHARE_PACKET "\20\1"

/* What a worker and a call would hold, if the server had a client. */
typedef struct tb_in_process_call {
  tb_workspace workspace;
  tb_stream_state stream;
  int side; /* its side socket, once connected */
} tb_in_process_call;

void tb_in_process_open(tb_in_process_call *call, tb_server *server);
void tb_in_process_close(tb_in_process_call *call);

/* Takes `request`. The caller owns *reply, which may be NULL. */
tombola_status tb_in_process_ask(tb_in_process_call *call, const char *path,
                                 grpc_byte_buffer *request, grpc_byte_buffer **reply);

/* The request that opens regions, and what a client does with its reply: connects and says the
 * nonce. Any other reply is passed over. */
grpc_byte_buffer *tb_open_regions_request(void);
void tb_in_process_connect(tb_in_process_call *call, const grpc_byte_buffer *reply);

/* Sends a packet on the side socket, with a memfd of `file_bytes` zeros and those seals unless that
 * is 0. UNAVAILABLE if there is no socket, or the server hangs up. */
tombola_status tb_in_process_ask_side(const tb_in_process_call *call, const void *packet,
                                      size_t size, size_t file_bytes, int seals, uint64_t *region);

/* A step, or number `seed` of tb_scenario_step, as a DecodeRequest that borrows nothing. */
grpc_byte_buffer *tb_request_of(const tombola_step *step);
/* Likewise a step whose matrices lie in regions. */
grpc_byte_buffer *tb_placed_request_of(const tombola_step *step, const tb_placement *placement);
grpc_byte_buffer *tb_scenario_request(uint64_t seed, uint32_t vocab_size);

#endif
