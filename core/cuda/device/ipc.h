/* Device memory and events that another process on the same GPU can use. Calls are as in device.h.
 *
 * The exporter writes its rows and records an exported event. The importer makes its stream follow
 * the event, and then reads. The exporter keeps both memory and event until the importer has closed
 * them. */
#ifndef TOMBOLA_CORE_CUDA_DEVICE_IPC_H
#define TOMBOLA_CORE_CUDA_DEVICE_IPC_H

#include "core/cuda/device/device.h"

enum { TB_IPC_HANDLE_BYTES = 64 };

typedef struct tb_ipc_handle {
  unsigned char bytes[TB_IPC_HANDLE_BYTES];
} tb_ipc_handle;

/* The buffer is a TB_BUFFER_EXPORTED. */
tombola_status tb_ipc_export_memory(const tb_device *device, const tb_buffer *buffer,
                                    tb_ipc_handle *handle, tombola_error *error);
/* Creates an event, which tb_cuda_event_destroy releases. */
tombola_status tb_ipc_export_event(const tb_device *device, tb_cuda_event **event,
                                   tb_ipc_handle *handle, tombola_error *error);

/* The whole of another process's allocation. The size is the driver's word, not the exporter's. */
typedef struct tb_ipc_memory {
  const char *base;
  size_t size;
} tb_ipc_memory;

/* CUDA counts the opens of a handle, so each import needs its own close and disturbs no other.
 * INVALID_ARGUMENT for a handle that is stale, made up, or this process's own. */
tombola_status tb_ipc_import_memory(const tb_device *device, const tb_ipc_handle *handle,
                                    tb_ipc_memory *memory, tombola_error *error);
/* Accepts a zeroed one. Work that reads the memory must have ended. */
void tb_ipc_close_memory(const tb_device *device, tb_ipc_memory *memory);
/* tb_cuda_event_destroy releases it. */
tombola_status tb_ipc_import_event(const tb_device *device, const tb_ipc_handle *handle,
                                   tb_cuda_event **event, tombola_error *error);

#endif
