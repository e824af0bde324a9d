#include "core/cuda/device/ipc.h"

#include "core/cuda/device/calls.h"

typedef union any_handle {
  tb_ipc_handle plain;
  cudaIpcMemHandle_t memory;
  cudaIpcEventHandle_t event;
} any_handle;

_Static_assert(sizeof(any_handle) == TB_IPC_HANDLE_BYTES, "CUDA's handles must fit");

static cudaError_t export_memory(void *data, tb_ipc_handle *handle) {
  any_handle made = {0};
  const cudaError_t code = cudaIpcGetMemHandle(&made.memory, data);
  *handle = made.plain;
  return code;
}

tombola_status tb_ipc_export_memory(const tb_device *device, const tb_buffer *buffer,
                                    tb_ipc_handle *handle, tombola_error *error) {
  TB_RETURN_ON_DEVICE(device, export_memory(buffer->data, handle), "export memory", error);
}

static cudaError_t export_event(tb_cuda_event **event, tb_ipc_handle *handle) {
  any_handle made = {0};
  cudaEvent_t created;
  cudaError_t code =
      cudaEventCreateWithFlags(&created, cudaEventDisableTiming | cudaEventInterprocess);
  if (code) return code;
  code = cudaIpcGetEventHandle(&made.event, created);
  if (code)
    (void)cudaEventDestroy(created);
  else
    *event = created;
  *handle = made.plain;
  return code;
}

tombola_status tb_ipc_export_event(const tb_device *device, tb_cuda_event **event,
                                   tb_ipc_handle *handle, tombola_error *error) {
  *event = NULL;
  TB_RETURN_ON_DEVICE(device, export_event(event, handle), "export an event", error);
}

/* A handle is another process's word, so an unknown error in opening one blames the handle. If the
 * GPU is really lost, the next call tells. */
static cudaError_t blame_handle(cudaError_t code) {
  return code == cudaErrorUnknown || code == cudaErrorContextIsDestroyed
             ? cudaErrorInvalidResourceHandle
             : code;
}

static cudaError_t import_memory(any_handle handle, tb_ipc_memory *memory) {
  void *base;
  cudaError_t code = cudaIpcOpenMemHandle(&base, handle.memory, cudaIpcMemLazyEnablePeerAccess);
  if (code) return blame_handle(code);
  CUdeviceptr start;
  size_t size;
  code = (cudaError_t)tb_cuda_driver.address_range(&start, &size, (uintptr_t)base);
  if (code)
    (void)cudaIpcCloseMemHandle(base);
  else
    *memory = (tb_ipc_memory){base, size - ((uintptr_t)base - start)};
  return code;
}

tombola_status tb_ipc_import_memory(const tb_device *device, const tb_ipc_handle *handle,
                                    tb_ipc_memory *memory, tombola_error *error) {
  *memory = (tb_ipc_memory){0};
  TB_RETURN_ON_DEVICE(device, import_memory((any_handle){*handle}, memory),
                      "open another process's memory", error);
}

void tb_ipc_close_memory(const tb_device *device, tb_ipc_memory *memory) {
  if (memory->base) TB_RELEASE_ON_DEVICE(device, cudaIpcCloseMemHandle((void *)memory->base));
  *memory = (tb_ipc_memory){0};
}

tombola_status tb_ipc_import_event(const tb_device *device, const tb_ipc_handle *handle,
                                   tb_cuda_event **event, tombola_error *error) {
  *event = NULL;
  const any_handle given = {*handle};
  TB_RETURN_ON_DEVICE(device, blame_handle(cudaIpcOpenEventHandle(event, given.event)),
                      "open another process's event", error);
}
