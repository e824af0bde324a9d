/* Finding and opening GPUs. */
#include <stdio.h>
#include <string.h>

#include "core/cuda/device/calls.h"

enum { OLDEST_CAPABILITY = 80 };

/* A driver runs the machine code of every toolkit of its major version. */
enum { OLDEST_DRIVER = CUDART_VERSION < 13000 ? 525 : 580 };

static tombola_status count_devices(int *count, tombola_error *error) {
  cudaError_t code = cudaGetDeviceCount(count);
  if (!code) code = tb_driver_load();
  if (!code) return TOMBOLA_OK;
  (void)cudaGetLastError();
  if (code == cudaErrorInsufficientDriver)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "no GPU can be used: there is no NVIDIA driver, or it is too old for CUDA %d, "
                   "which needs driver %d or later",
                   CUDART_VERSION / 1000, OLDEST_DRIVER);
  return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "no GPU can be used: %s", cudaGetErrorString(code));
}

/* Makes no context. */
static tombola_status describe(int ordinal, tb_device *device, tombola_error *error) {
  struct cudaDeviceProp properties;
  TB_TRY(tb_cuda_check(cudaGetDeviceProperties(&properties, ordinal), "describe the GPU", error));
  *device = (tb_device){.ordinal = ordinal,
                        .capability = properties.major * 10 + properties.minor,
                        .multiprocessors = properties.multiProcessorCount,
                        .l2_bytes = properties.l2CacheSize};
  memcpy(device->uuid, properties.uuid.bytes, TB_UUID_BYTES);
  (void)snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1,
                 properties.name);
  return TOMBOLA_OK;
}

static tombola_status attach(tb_device *device, tombola_error *error) {
  if (device->capability < OLDEST_CAPABILITY)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "GPU %d (%s) is sm_%d; sm_%d or later is needed",
                   device->ordinal, device->name, device->capability, OLDEST_CAPABILITY);
  CUdevice handle;
  CUresult code = tb_cuda_driver.get_device(&handle, device->ordinal);
  if (!code) code = tb_cuda_driver.retain_context(&device->context, handle);
  return tb_cuda_check((cudaError_t)code, "open the GPU", error);
}

bool tb_cuda_is_built(void) { return true; }

tombola_status tb_device_open(int ordinal, tb_device *device, tombola_error *error) {
  int count;
  TB_TRY(count_devices(&count, error));
  if (ordinal < 0 || ordinal >= count)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "there is no GPU %d: this process sees %d", ordinal,
                   count);
  TB_TRY(describe(ordinal, device, error));
  return attach(device, error);
}
