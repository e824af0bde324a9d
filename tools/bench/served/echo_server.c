/* The floor for a served step: a gRPC server, tuned as tombolad is, that does nothing. It reads
 * only a request's first four bytes, which give the length of its reply, and it copies nothing.
 * One thread serves one stream at a time, until it is killed.
 *
 * Usage: echo_server --listen=ADDRESS... */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/rpc.h"
#include "proto/tuning.h"
#include "server/listen.h"

static char zeros[1 << 20];

static bool completes(grpc_completion_queue *queue) {
  return grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).success;
}

static grpc_byte_buffer *reply_to(const grpc_byte_buffer *request) {
  const grpc_slice_buffer *slices = &request->data.raw.slice_buffer;
  uint32_t bytes = 0;
  size_t got = 0;
  for (size_t i = 0; i < slices->count && got < sizeof bytes; i++)
    for (size_t j = 0; j < GRPC_SLICE_LENGTH(slices->slices[i]) && got < sizeof bytes; j++)
      bytes |= (uint32_t)GRPC_SLICE_START_PTR(slices->slices[i])[j] << 8 * got++;
  grpc_slice slice = grpc_slice_from_static_buffer(zeros, bytes < sizeof zeros ? bytes : 0);
  return grpc_raw_byte_buffer_create(&slice, 1);
}

static void echo(grpc_call *call, grpc_completion_queue *queue) {
  grpc_byte_buffer *request = NULL, *answered = NULL, *reply = NULL;
  grpc_op operations[] = {
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &request},
      {.op = GRPC_OP_SEND_INITIAL_METADATA},
  };
  while (grpc_call_start_batch(call, operations, 2, call, NULL) == GRPC_CALL_OK) {
    grpc_byte_buffer_destroy(answered);
    const bool more = completes(queue) && request;
    grpc_byte_buffer_destroy(reply);
    if (!more) break;
    answered = request;
    reply = reply_to(request);
    operations[1] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = reply};
  }
  grpc_call_unref(call);
}

int main(int argc, char **argv) {
  tb_tune_process();
  grpc_init();
  grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
  grpc_server *server = grpc_server_create(&tb_server_arguments, NULL);
  grpc_server_register_completion_queue(server, queue, NULL);
  for (int i = 1; i < argc; i++) {
    const char *equals = strchr(argv[i], '=');
    tb_bound_address bound;
    tombola_error error;
    if (tb_listen(server, equals ? equals + 1 : argv[i], &(tb_access){0}, &bound, &error)) {
      (void)fprintf(stderr, "echo_server: %s\n", error.message);
      return EXIT_FAILURE;
    }
    (void)printf("echo_server: listening on %s\n", bound.text);
  }
  grpc_server_start(server);
  (void)fflush(stdout);
  for (;;) {
    grpc_call *call;
    grpc_call_details details;
    grpc_metadata_array headers = {0};
    grpc_call_details_init(&details);
    if (grpc_server_request_call(server, &call, &details, &headers, queue, queue, server) ||
        !completes(queue))
      return EXIT_FAILURE;
    grpc_call_details_destroy(&details);
    grpc_metadata_array_destroy(&headers);
    echo(call, queue);
  }
}
