/* A kernel that waits and then copies, to stand for a forward pass that has not yet ended. */
#ifndef TOMBOLA_TESTS_CUDA_DEVICE_SLOW_COPY_H
#define TOMBOLA_TESTS_CUDA_DEVICE_SLOW_COPY_H

#include "core/cuda/device/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tb_slow_copy {
  void *to;
  const void *from; /* on the device, or pinned */
  size_t size;
  uint32_t delay_ms;
} tb_slow_copy;

extern const void *const tb_slow_copy_kernel;

static inline tombola_status tb_copy_slowly(const tb_device *device, tb_slow_copy copy,
                                            tb_cuda_stream *stream) {
  const tb_launch launch = {tb_slow_copy_kernel, 1, 1, 1, 0, &copy};
  return tb_device_launch(device, &launch, stream, NULL);
}

#ifdef __cplusplus
}
#endif

#endif
