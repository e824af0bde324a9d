#include "proto/rpc.h"

#include <string.h>

#include "core/base/error.h"

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)
#define DRAW_VERSION TEXT_OF(TOMBOLA_DRAW_VERSION)

enum { SHARED_ARGUMENTS = 3 };

static const grpc_arg arguments[] = {
    /* Each of gRPC's filters costs microseconds for each message. The one that limits their size
     * sees them only once they are whole, and so spares no memory. */
    TB_INTEGER_ARGUMENT(GRPC_ARG_MINIMAL_STACK, 1),
    TB_INTEGER_ARGUMENT(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
    TB_INTEGER_ARGUMENT(GRPC_ARG_ENABLE_CHANNELZ, 0),

#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS /* in older releases, deadlines are a filter too */
    TB_INTEGER_ARGUMENT(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1),
#endif
    /* Otherwise a second server binds the same port, and silently takes half the clients. */
    TB_INTEGER_ARGUMENT(GRPC_ARG_ALLOW_REUSEPORT, 0),
    /* A client may ping an idle connection every 5 s. */
    TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 4000),
    TB_INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1),
    /* A host that vanishes closes no socket, and gRPC can miss a reset that comes right behind
     * part of a request. Only a ping finds either out: the reset as soon as the ping is written.
     * A client that is merely paused has long to answer. Newer releases have a second timeout. */
    TB_INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIME_MS, 30 * 1000),
    TB_INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 330 * 1000),
    TB_INTEGER_ARGUMENT("grpc.http2.ping_timeout_ms", 330 * 1000),
    TB_INTEGER_ARGUMENT(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
};

const grpc_channel_args tb_client_arguments = {SHARED_ARGUMENTS, (grpc_arg *)arguments};
const grpc_channel_args tb_server_arguments = {sizeof arguments / sizeof *arguments,
                                               (grpc_arg *)arguments};

grpc_channel_args tb_arguments_with(const grpc_channel_args *usual, const grpc_arg *own,
                                    size_t own_count, tb_argument_buffer buffer) {
  grpc_channel_args all = {own_count, memcpy(buffer, own, own_count * sizeof *own)};
  for (size_t i = 0; i < usual->num_args; i++) {
    bool replaced = false;
    for (size_t j = 0; j < own_count; j++) replaced |= strcmp(own[j].key, usual->args[i].key) == 0;
    if (!replaced) buffer[all.num_args++] = usual->args[i];
  }
  return all;
}

grpc_metadata tb_draw_version_header(void) {
  return (grpc_metadata){.key = grpc_slice_from_static_string(TB_DRAW_VERSION_HEADER),
                         .value = grpc_slice_from_static_string(DRAW_VERSION)};
}

tombola_status tb_check_draw_version(const grpc_metadata_array *headers, const char *peer,
                                     bool *stated, tombola_error *error) {
  *stated = false;
  for (size_t i = 0; i < headers->count; i++) {
    const grpc_metadata *header = &headers->metadata[i];
    if (grpc_slice_str_cmp(header->key, TB_DRAW_VERSION_HEADER) != 0) continue;
    *stated = true;
    if (grpc_slice_str_cmp(header->value, DRAW_VERSION) != 0)
      return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                     "tokens would differ between draw version " DRAW_VERSION " and the %s's, %.*s",
                     peer, TB_SLICE_TEXT(header->value));
  }
  return TOMBOLA_OK;
}

gpr_timespec tb_deadline_in(uint32_t milliseconds) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_millis(milliseconds, GPR_TIMESPAN));
}

uint32_t tb_ms_until(gpr_timespec deadline) {
  const int left = gpr_time_to_millis(gpr_time_sub(deadline, gpr_now(GPR_CLOCK_MONOTONIC)));
  return left > 0 ? (uint32_t)left : 0;
}
