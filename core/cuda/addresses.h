/* Checks the device memory that a step names before a kernel sees it: one illegal address would end
 * CUDA for the whole process. */
#ifndef TOMBOLA_CORE_CUDA_ADDRESSES_H
#define TOMBOLA_CORE_CUDA_ADDRESSES_H

#include "core/cuda/device/device.h"
#include "core/draw/backend.h"

tombola_status tb_cuda_check_addresses(const tb_device *device, const tb_batch *batch,
                                       tombola_error *error);

/* The batch's device results, without those that the check would refuse. */
tb_device_results tb_cuda_usable_results(const tb_device *device, const tb_batch *batch);

#endif
