/* gRPC's standard health service. */
#include <string.h>

#include "core/base/error.h"
#include "proto/message.h"
#include "server/methods.h"
#include "server/schema/health.pb-c.h"

#define HEALTH(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name
typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus health;

static grpc_byte_buffer *pack(health status) {
  Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
  response.status = status;
  grpc_byte_buffer *reply = NULL;
  (void)tb_pack(&response.base, &reply, NULL); /* only a large message fails */
  return reply;
}

grpc_byte_buffer *tb_pack_not_serving(void) { return pack(HEALTH(NOT_SERVING)); }

static tombola_status look_up(tb_workspace *workspace, const grpc_byte_buffer *request,
                              health *status, tombola_error *error) {
  ProtobufCMessage *message;
  TB_TRY(tb_unpack(&grpc__health__v1__health_check_request__descriptor, request, NULL,
                   &workspace->arena, &message, error));
  const char *name = ((Grpc__Health__V1__HealthCheckRequest *)message)->service;
  *status = workspace->service->phase == TB_SERVING ? HEALTH(SERVING) : HEALTH(NOT_SERVING);
  if (*name && strcmp(name, TB_SERVICE) != 0) *status = HEALTH(SERVICE_UNKNOWN);
  return TOMBOLA_OK;
}

tombola_status tb_check_health(tb_workspace *workspace, tb_stream_state *stream,
                               tombola_error *error) {
  health status;
  TB_TRY(look_up(workspace, stream->request, &status, error));
  if (status == HEALTH(SERVICE_UNKNOWN))
    return TB_FAIL(error, TB_NOT_FOUND, "the services with health are \"\" and " TB_SERVICE);
  stream->reply = pack(status);
  return TOMBOLA_OK;
}

tombola_status tb_watch_health(tb_workspace *workspace, tb_stream_state *stream,
                               tombola_error *error) {
  health status;
  TB_TRY(look_up(workspace, stream->request, &status, error));
  stream->reply = pack(status);
  return TOMBOLA_OK;
}
