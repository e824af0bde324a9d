/* Drafts that are in device memory when their row is planned.
 *
 * Most rows are planned without them: each draft is TB_UNSEEN_TOKEN, and the back end reads the
 * real ones and reports them with the job's results. A row whose settings look at the tokens
 * themselves waits for a download instead, and is then planned as if the caller had given them. */
#ifndef TOMBOLA_CORE_ENGINE_DEVICE_DRAFTS_H
#define TOMBOLA_CORE_ENGINE_DEVICE_DRAFTS_H

#include "core/engine/row.h"

/* Fills in drafts for which tb_are_on_device holds. If the row needs them on the host, they are
 * downloaded, and may be fewer than before. Otherwise each becomes TB_UNSEEN_TOKEN, and the row's
 * job reads the real ones on the device. */
tombola_status tb_plan_device_drafts(const tb_row *row, tombola_drafts *drafts,
                                     tombola_error *error);

/* Call this after a job with device drafts, whatever its status. It fails or finishes the row as
 * planning would have done had it seen the drafts, and otherwise puts them in the job's round. */
tombola_status tb_conclude_device_drafts(const tb_row *row, tombola_error *error);

#endif
