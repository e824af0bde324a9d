/* Takes new calls from gRPC, one at a time, and refuses those that the server should not serve. */
#include "core/base/error.h"
#include "server/call.h"
#include "server/host.h"

#define REFUSE(error, code, ...) (tb_describe(error, __VA_ARGS__), GRPC_STATUS_##code)

static grpc_status_code check_caller(tb_call *call, grpc_slice path,
                                     const grpc_metadata_array *headers, tombola_error *error) {
  if (!call->method)
    return REFUSE(error, UNIMPLEMENTED, "Tombola " TOMBOLA_VERSION " has no method %.*s",
                  TB_SLICE_TEXT(path));
  const tb_permission permission = call->stream.permission;
  if (permission < call->method->needs)
    return permission == TB_MAY_PROBE
               ? REFUSE(error, UNAUTHENTICATED, "the bearer token is missing or wrong")
               : REFUSE(error, PERMISSION_DENIED,
                        "changing tries needs the server's admin token, or --trie-changes=anyone");
  bool stated;
  if (tb_check_draw_version(headers, "client", &stated, error))
    return GRPC_STATUS_FAILED_PRECONDITION;
  /* A client that states its draw version, as the SDK does, is trusted to announce large steps. */
  call->budget = stated || tb_is_probe(call) ? TB_STREAM_BUDGET : TB_FIRST_BUDGET;
  if (grpc_slice_str_cmp(path, TB_SAMPLE_METHOD) == 0) call->budget = TB_SAMPLE_BUDGET;
  if (!tb_is_probe(call) && call->service->phase == TB_DRAINING)
    return REFUSE(error, UNAVAILABLE, TB_DRAINING_MESSAGE);
  if (call->method->shape == TB_STREAM && tb_check_descriptors(error))
    return GRPC_STATUS_RESOURCE_EXHAUSTED;
  return GRPC_STATUS_OK;
}

static void serve(tb_workspace *workspace, grpc_call *handle, grpc_slice path,
                  const grpc_metadata_array *headers) {
  tb_service *service = workspace->service;
  tb_call *call = malloc(sizeof *call);
  if (!call) {
    tb_add(&workspace->metrics.calls[GRPC_STATUS_RESOURCE_EXHAUSTED], 1);
    tb_log_event(TB_LOG_WARNING, "refused a call", "cause", "out of memory");
    grpc_call_cancel_with_status(handle, GRPC_STATUS_RESOURCE_EXHAUSTED, "out of memory", NULL);
    grpc_call_unref(handle);
    return;
  }
  *call = (tb_call){.service = service,
                    .waiter.call = handle,
                    .method = tb_method_at(path),
                    .stream.permission = tb_access_of(&service->access, headers),
                    .headers = {tb_draw_version_header(),
                                {.key = grpc_slice_from_static_string(TB_MAX_MESSAGE_HEADER),
                                 .value = grpc_slice_from_static_string(service->max_message)}}};
  call->code = check_caller(call, path, headers, &call->error);
  tb_call_open(call);
  if (!call->code) {
    call->header_count = call->method->shape == TB_STREAM ? 2 : 1;
    tb_call_read_request(call);
    return;
  }
  /* The SDK takes its own draw version as the sign of an open stream, so a refusal names the
   * server's version only if that differs. */
  call->header_count = call->code == GRPC_STATUS_FAILED_PRECONDITION;
  tb_call_log(call, call->code == GRPC_STATUS_UNAVAILABLE ? TB_LOG_INFO : TB_LOG_WARNING,
              "refused a call", "code", tb_code_name(call->code), call->error.message);
  tb_call_finish(call, workspace, call->code, call->error.message);
}

/* Accepting fails only once the server shuts down. */
static void on_call(tb_waiter *waiter, tb_workspace *workspace, bool succeeded) {
  tb_acceptor *acceptor = (tb_acceptor *)waiter;
  if (succeeded) serve(workspace, acceptor->call, acceptor->details.method, &acceptor->headers);
  grpc_call_details_destroy(&acceptor->details);
  grpc_metadata_array_destroy(&acceptor->headers);
  if (succeeded)
    tb_accept_calls(acceptor);
  else
    acceptor->done = true;
}

void tb_accept_calls(tb_acceptor *acceptor) {
  grpc_call_details_init(&acceptor->details);
  grpc_metadata_array_init(&acceptor->headers);
  if (grpc_server_request_call(acceptor->server, &acceptor->call, &acceptor->details,
                               &acceptor->headers, acceptor->queue, acceptor->queue,
                               tb_then(&acceptor->waiter, on_call)))
    acceptor->done = true;
}
