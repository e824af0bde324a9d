/* The arrays that a command's steps fill. */
#ifndef TOMBOLA_CLIENT_CLI_JOB_RESULTS_H
#define TOMBOLA_CLIENT_CLI_JOB_RESULTS_H

#include "client/cli/job/job.h"

/* Room for what `rows` draws under the job's settings can return. */
tombola_results tb_job_results_new(const tb_job *job, uint32_t rows);

/* Frees each array on the host, to which a command may have added its own. */
void tb_results_free(const tombola_results *results);

#endif
