/* Lays out what a task reports: its operations, and the second view that some of them read. */
#ifndef TOMBOLA_CORE_CUDA_OPERATIONS_H
#define TOMBOLA_CORE_CUDA_OPERATIONS_H

#include "core/cuda/packet_memory.h"
#include "core/cuda/tasks.h"

/* `operations` has room for the task's reports. The packed task has its view and its temperature.
 */
void tb_pack_reports(tb_packet *packet, const tb_task *task, const tb_device_results *device,
                     tb_cuda_address operations, tb_cuda_task *packed);

/* Copies the results of one operation of a job. */
void tb_unpack_report(const tb_cuda_operation *from, tb_operation *to, const tb_job *job);

#endif
