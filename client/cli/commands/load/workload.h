/* What one inference worker would send: a full batch, in which a new sequence replaces each that
 * ends. A speculative round is a step for each draft token, and then one to verify. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_WORKLOAD_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_WORKLOAD_H

#include "client/cli/commands/load/figures.h"
#include "client/cli/commands/load/rows.h"

typedef struct tb_workload tb_workload;

/* Each `number` has sequences of its own, which follow from the setup's seed. Their ids differ
 * among any --in-flight numbers in a row, so those workloads can share a handle. */
tb_workload *tb_workload_new(const tb_setup *setup, const tb_load_rows *rows, uint32_t number);
void tb_workload_free(tb_workload *self);

/* The next step. It points into the workload and its rows. */
tombola_step tb_workload_plan(tb_workload *self, int64_t due_ns);

/* Takes in that step's results, and adds what they came to. The sequences of failed rows end. */
void tb_workload_advance(tb_workload *self, const tombola_results *results, tb_step_record *record);

/* Starts afresh, for a handle that has no sequences. */
void tb_workload_restart(tb_workload *self);

#endif
