#include "tests/cuda/device/rig.h"

int tb_rig_open(void **state) {
  static tb_rig rig;
  rig = (tb_rig){.pinned.kind = TB_BUFFER_PINNED};
  if (tb_device_open(0, &rig.gpu, &rig.error)) fail_msg("%s", rig.error.message);
  tb_assert_ok(tb_cuda_stream_create(&rig.gpu, &rig.stream, NULL));
  tb_assert_ok(tb_buffer_reserve(&rig.gpu, &rig.device, TB_RIG_BYTES, NULL));
  tb_assert_ok(tb_buffer_reserve(&rig.gpu, &rig.pinned, TB_RIG_BYTES, NULL));
  memset(rig.pinned.data, 0, TB_RIG_BYTES);
  *state = &rig;
  return 0;
}

int tb_rig_close(void **state) {
  tb_rig *rig = *state;
  tb_assert_ok(tb_cuda_stream_wait(&rig->gpu, rig->stream, NULL));
  tb_buffer_free(&rig->gpu, &rig->device);
  tb_buffer_free(&rig->gpu, &rig->pinned);
  tb_cuda_stream_destroy(&rig->gpu, rig->stream);
  return 0;
}

unsigned char tb_rig_read(tb_rig *rig, const void *address) {
  unsigned char byte = 0;
  tb_assert_ok(tb_device_copy(&rig->gpu, &byte, address, 1, rig->stream, NULL));
  tb_assert_ok(tb_cuda_stream_wait(&rig->gpu, rig->stream, NULL));
  return byte;
}
