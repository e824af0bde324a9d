/* How this folder calls CUDA. */
#ifndef TOMBOLA_CORE_CUDA_DEVICE_CALLS_H
#define TOMBOLA_CORE_CUDA_DEVICE_CALLS_H

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "core/base/error.h"
#include "core/cuda/device/device.h"

/* What the runtime has no call for. Linking the driver would stop a program from starting without
 * one, so these are looked up. The driver numbers its errors as the runtime does. */
typedef struct tb_driver {
  __typeof__(&cuDeviceGet) get_device;
  __typeof__(&cuDevicePrimaryCtxRetain) retain_context;
  __typeof__(&cuCtxPushCurrent) push_context;
  __typeof__(&cuCtxPopCurrent) pop_context;
  __typeof__(&cuPointerGetAttributes) pointer_attributes;
  __typeof__(&cuMemGetAddressRange) address_range;
} tb_driver;

/* Usable once tb_driver_load has succeeded, as it has wherever a tb_device exists. */
extern tb_driver tb_cuda_driver;
cudaError_t tb_driver_load(void);

/* Turns CUDA's code into a status, and clears it from the thread's last error. `action` completes
 * "CUDA cannot ...". */
tombola_status tb_cuda_check(cudaError_t code, const char *action, tombola_error *error);

/* A thread's stay in a device's context. Pushing the context, unlike cudaSetDevice, can be undone
 * without making a context on the device that was current, which takes hundreds of megabytes. */
typedef struct tb_visit {
  bool entered;
  cudaError_t code;
  enum cudaStreamCaptureMode mode;
} tb_visit;

tb_visit tb_visit_begin(const tb_device *device);
tombola_status tb_visit_end(tb_visit *visit, const char *action, tombola_error *error);

/* Sets `status` from `call`, an expression of CUDA's code that is evaluated on the device. */
#define TB_ON_DEVICE(status, device, call, action, error)  \
  do {                                                     \
    tb_visit tb_stay = tb_visit_begin(device);             \
    if (!tb_stay.code) tb_stay.code = (cudaError_t)(call); \
    (status) = tb_visit_end(&tb_stay, action, error);      \
  } while (0)

#define TB_RETURN_ON_DEVICE(device, call, action, error)   \
  do {                                                     \
    tombola_status tb_outcome;                             \
    TB_ON_DEVICE(tb_outcome, device, call, action, error); \
    return tb_outcome;                                     \
  } while (0)

/* A release can fail only where CUDA has failed for good, which the next call reports. */
#define TB_RELEASE_ON_DEVICE(device, call)                   \
  do {                                                       \
    tombola_status tb_outcome;                               \
    TB_ON_DEVICE(tb_outcome, device, call, "release", NULL); \
    (void)tb_outcome;                                        \
  } while (0)

#endif
