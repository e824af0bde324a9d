/* A server's methods, called on this thread with no socket. */
#ifndef TOMBOLA_TESTS_SERVER_DESK_H
#define TOMBOLA_TESTS_SERVER_DESK_H

#include "proto/placement.h"
#include "server/methods.h"
#include "server/server.h"

/* Starts a server that listens nowhere. `words` are its options, and end with NULL. */
tb_server *tb_start_unheard_server(const char *const *words);

/* A RegionRequest that adds the memfd that comes with it. */
#define TB_SHARE_PACKET "\20\1"

/* A worker and a call. */
typedef struct tb_desk {
  tb_workspace workspace;
  tb_holdings holdings;
  int side; /* its side socket, once connected */
} tb_desk;

void tb_desk_open(tb_desk *desk, tb_server *server);
void tb_desk_close(tb_desk *desk);

/* Takes `request`. The caller owns *reply, which may be NULL. */
tombola_status tb_desk_ask(tb_desk *desk, const char *path, grpc_byte_buffer *request,
                           grpc_byte_buffer **reply);

/* The request that opens regions, and what a client does with its reply: connects and says the
 * nonce. Any other reply is passed over. */
grpc_byte_buffer *tb_open_regions_request(void);
void tb_desk_connect(tb_desk *desk, const grpc_byte_buffer *reply);

/* Sends a packet on the side socket, with a memfd of `file_bytes` zeros and those seals unless that
 * is 0. UNAVAILABLE if there is no socket, or the server hangs up. */
tombola_status tb_desk_ask_side(const tb_desk *desk, const void *packet, size_t size,
                                size_t file_bytes, int seals, uint64_t *region);

/* A step, or number `seed` of tb_scenario_step, as a DecodeRequest that borrows nothing. */
grpc_byte_buffer *tb_request_of(const tombola_step *step);
/* Likewise a step whose matrices lie in regions. */
grpc_byte_buffer *tb_placed_request_of(const tombola_step *step, const tb_placement *placement);
grpc_byte_buffer *tb_scenario_request(uint64_t seed, uint32_t vocab_size);

#endif
