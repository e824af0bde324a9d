/* One stream of the load: a handle and, for --check, an embedded one that repeats its steps. It has
 * a workload for each step in flight, as a pipelined worker has micro-batches, so that no step
 * waits for another's tokens. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_CLIENT_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_CLIENT_H

#include "client/cli/commands/load/workload.h"

/* A workload, and its step while that is in flight. */
typedef struct tb_micro_batch {
  tb_workload *workload;
  tombola_step step;
  tombola_results *results;
  tb_step_record record;
  tombola_status refusal; /* why the step could not be sent */
} tb_micro_batch;

typedef struct tb_load_client {
  const tb_setup *setup;
  const tb_load_rows *rows;
  tombola *handle, *checker; /* NULL while it is not connected */
  void *buffer;              /* the handle's copy of the rows, if it needs one */
  tombola_results *expected;
  tb_micro_batch *batches; /* a ring */
  uint32_t batch_count, oldest, in_flight;
  bool in_doubt; /* after a failure its sequences' state is unknown, so it will reconnect */
} tb_load_client;

/* Whether each client keeps the rows in a buffer of its handle, as a worker would its logits. */
bool tb_needs_buffers(const tb_setup *setup);

tb_load_client tb_load_client_new(const tb_setup *setup, const tb_load_rows *rows, uint32_t number);
void tb_load_client_free(tb_load_client *client);

tombola_status tb_load_client_connect(tb_load_client *client, tombola_error *error);

static inline bool tb_load_client_can_send(const tb_load_client *client) {
  return client->in_flight < client->batch_count && !client->in_doubt;
}

/* Sends the next step, first connecting again if need be. `record` has the times before done_ns. */
void tb_load_client_send(tb_load_client *client, const tb_step_record *record);

/* Whether the oldest step in flight can be received without waiting. */
bool tb_load_client_is_ready(const tb_load_client *client);

/* Waits for that step, and returns its whole record, which lasts until the next send. */
const tb_step_record *tb_load_client_receive(tb_load_client *client);

#endif
