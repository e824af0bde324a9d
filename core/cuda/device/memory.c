#include <stdlib.h>

#include "core/cuda/device/calls.h"

/* Smaller allocations share a page of this size, all of which an importer could read. */
enum { EXPORTED_PAGE = 2 << 20 };

static cudaError_t allocate(tb_buffer *buffer) {
  /* Under unified addressing, which every GPU here has, the device sees the same address. */
  return buffer->kind == TB_BUFFER_PINNED
             ? cudaHostAlloc(&buffer->data, buffer->size,
                             cudaHostAllocPortable | cudaHostAllocMapped)
             : cudaMalloc(&buffer->data, buffer->size);
}

tombola_status tb_buffer_reserve(const tb_device *device, tb_buffer *buffer, size_t size,
                                 tombola_error *error) {
  if (size <= buffer->size) return TOMBOLA_OK;
  if (size > SIZE_MAX / 2) return TB_NO_MEMORY(error);
  const size_t doubled = 2 * buffer->size;
  tb_buffer larger = {.kind = buffer->kind, .size = size > doubled ? size : doubled};
  if (larger.kind == TB_BUFFER_EXPORTED) larger.size += -larger.size % EXPORTED_PAGE;
  if (buffer->data) {
    larger.outgrown = malloc(sizeof *buffer);
    if (!larger.outgrown) return TB_NO_MEMORY(error);
    *larger.outgrown = *buffer;
  }
  tombola_status status;
  TB_ON_DEVICE(status, device, allocate(&larger), "allocate memory", error);
  if (status)
    free(larger.outgrown);
  else
    *buffer = larger;
  return status;
}

void tb_buffer_free(const tb_device *device, tb_buffer *buffer) {
  while (buffer->data) {
    TB_RELEASE_ON_DEVICE(device, buffer->kind == TB_BUFFER_PINNED ? cudaFreeHost(buffer->data)
                                                                  : cudaFree(buffer->data));
    tb_buffer *outgrown = buffer->outgrown;
    *buffer = outgrown ? *outgrown : (tb_buffer){.kind = buffer->kind};
    free(outgrown);
  }
}

typedef struct whereabouts {
  unsigned type; /* 0 for an address that CUDA does not know */
  int ordinal;
  CUdeviceptr start;
  size_t size;
} whereabouts;

static CUresult ask(CUdeviceptr address, whereabouts *found) {
  CUpointer_attribute cases[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *answers[] = {&found->type, &found->ordinal, &found->start, &found->size};
  return tb_cuda_driver.pointer_attributes(sizeof answers / sizeof *answers, cases, answers,
                                           address);
}

/* A range may be a reservation that is only partly mapped, so its end is asked about too. */
static CUresult ask_both_ends(CUdeviceptr address, size_t size, whereabouts ends[2]) {
  const CUresult code = ask(address, &ends[0]);
  return code ? code : ask(address + size - 1, &ends[1]);
}

tombola_status tb_device_locate(const tb_device *device, const void *data, size_t size,
                                const char *what, tombola_error *error) {
  if (!size) return TOMBOLA_OK;
  const CUdeviceptr address = (uintptr_t)data;
  whereabouts ends[2] = {0};
  tombola_status status;
  TB_ON_DEVICE(status, device, ask_both_ends(address, size, ends), "look up an address", error);
  if (status) return status;
  if (ends[0].type != CU_MEMORYTYPE_DEVICE)
    return TB_INVALID(error, "%s is not device memory", what);
  if (ends[0].ordinal != device->ordinal)
    return TB_INVALID(error, "%s is on GPU %d, not on GPU %d", what, ends[0].ordinal,
                      device->ordinal);
  if (size > ends[0].size - (address - ends[0].start) || ends[1].type != CU_MEMORYTYPE_DEVICE)
    return TB_INVALID(error, "the %zu bytes of %s run past the end of its allocation", size, what);
  return TOMBOLA_OK;
}
