/* One stream of the load: a workload on a handle, and for --check on an embedded twin as well. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_CLIENT_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_CLIENT_H

#include "client/cli/commands/load/workload.h"

typedef struct tb_load_client {
  const tb_job *job;
  const tb_load_rows *rows;
  tb_workload *workload;
  tombola *handle, *twin; /* NULL while it is not connected */
  void *buffer;           /* the handle's copy of the rows, if it needs one */
  tombola_results results, expected;
} tb_load_client;

/* Whether each client keeps the rows in a buffer of its handle, as a worker would its logits. */
bool tb_needs_buffers(const tb_job *job);

tb_load_client tb_load_client_new(const tb_job *job, const tb_load_rows *rows, uint32_t number);
void tb_load_client_free(tb_load_client *client);

tombola_status tb_load_client_connect(tb_load_client *client, tombola_error *error);

/* Runs the next step, and fills in the record from done_ns on. A failure that leaves the sequences
 * in doubt disconnects the client, and its next step connects again. */
void tb_load_client_step(tb_load_client *client, tb_step_record *record);

#endif
