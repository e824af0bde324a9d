/* A GPU with a stream and some memory, for the device layer's tests. */
#ifndef TOMBOLA_TESTS_CUDA_DEVICE_RIG_H
#define TOMBOLA_TESTS_CUDA_DEVICE_RIG_H

#include "core/cuda/device/device.h"
#include "tests/support/testing.h"

enum { TB_RIG_BYTES = 1000 };

typedef struct tb_rig {
  tb_device gpu;
  tb_cuda_stream *stream;
  tb_buffer device, pinned; /* TB_RIG_BYTES each; the pinned one starts as zeros */
  tombola_error error;
} tb_rig;

int tb_rig_open(void **state);
int tb_rig_close(void **state);

#define TB_RIG_TEST(function) cmocka_unit_test_setup_teardown(function, tb_rig_open, tb_rig_close)

/* The byte at a device address once the rig's stream has ended. */
unsigned char tb_rig_read(tb_rig *rig, const void *address);

#endif
