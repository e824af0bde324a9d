/* One two-way call to a tombolad, in bytes: each request gets one reply, in order. */
#ifndef TOMBOLA_CLIENT_SERVED_STREAM_H
#define TOMBOLA_CLIENT_SERVED_STREAM_H

#include "proto/message.h"
#include "tombola/tombola.h"

typedef struct tb_grpc_stream tb_grpc_stream;

/* Returns once the server has answered with this build's draw version. For `name`, see tb_connect.
 */
tombola_status tb_grpc_stream_open(const tombola_options *options, const char *name,
                                   const char *method, uint32_t timeout_ms, tb_grpc_stream **stream,
                                   tombola_error *error);
void tb_grpc_stream_close(tb_grpc_stream *stream);

/* For other calls to the same server. */
struct tb_connection *tb_grpc_stream_connection(tb_grpc_stream *stream);

/* The bytes of the largest request that the server takes. A larger one would end its call. Once
 * the call has ended there is no limit, since the next server may have another. */
uint64_t tb_grpc_stream_max_message(tb_grpc_stream *stream);

/* Tells the server of a DecodeRequest that is about to be sent, if it is large. A failure shows in
 * the sending. */
void tb_grpc_stream_announce(tb_grpc_stream *stream, const grpc_byte_buffer *request,
                             uint32_t timeout_ms);

/* Takes `request`, and returns once gRPC has let go of all of it, even on failure: *loans is 0.
 * At most TOMBOLA_MAX_IN_FLIGHT replies may be outstanding. */
tombola_status tb_grpc_stream_send(tb_grpc_stream *stream, grpc_byte_buffer *request,
                                   const tb_loans *loans, uint32_t timeout_ms,
                                   tombola_error *error);

/* Whether tb_grpc_stream_receive would return at once. It gives up on the server if a reply has
 * been polled for in vain for `timeout_ms`. */
bool tb_grpc_stream_poll(tb_grpc_stream *stream, uint32_t timeout_ms);

/* The caller owns *reply. */
tombola_status tb_grpc_stream_receive(tb_grpc_stream *stream, uint32_t timeout_ms,
                                      grpc_byte_buffer **reply, tombola_error *error);

/* Takes the reply to the last request out of turn. The earlier ones wait for
 * tb_grpc_stream_receive. */
tombola_status tb_grpc_stream_receive_newest(tb_grpc_stream *stream, uint32_t timeout_ms,
                                             grpc_byte_buffer **reply, tombola_error *error);

/* Gives up on the server, and on the replies not yet received. Returns TOMBOLA_UNAVAILABLE, as
 * every later call does. */
tombola_status tb_grpc_stream_abandon(tb_grpc_stream *stream, const char *cause,
                                      tombola_error *error);

#endif
