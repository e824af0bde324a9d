/* Device and pinned memory. A block starts a page and is followed by one that faults; under
 * AddressSanitizer, so does the rest of its last page. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/runtime/state.h"

#define GPU_BYTES ((size_t)4 << 30)

enum { GARBAGE = 0xcb };

tb_block *tb_blocks;

static size_t in_pages(size_t size) { return size + -size % (size_t)getpagesize(); }

void tb_block_reach(const tb_block *block, bool reachable) {
  if (block->pinned) return;
  const int access = reachable ? PROT_READ | PROT_WRITE : PROT_NONE;
  tb_require(!mprotect(block->data, block->size, access), "cannot protect device memory");
}

tb_block *tb_block_create(size_t size, bool pinned, int file) {
  if (size > GPU_BYTES || tb_count_allocation()) return NULL;
  const int access = PROT_READ | PROT_WRITE, private = MAP_PRIVATE | MAP_ANONYMOUS;
  char *data = mmap(NULL, in_pages(size) + in_pages(1), PROT_NONE, private, -1, 0);
  tb_require(
      data != MAP_FAILED &&
          mmap(data, size, access, MAP_FIXED | (file < 0 ? private : MAP_SHARED), file, 0) == data,
      "cannot map memory");
  if (file < 0) memset(data, GARBAGE, in_pages(size));
  ASAN_POISON_MEMORY_REGION(data + size, in_pages(size) - size);
  tb_block *block = tb_zeroed(sizeof *block);
  *block = (tb_block){tb_blocks, data, size, tb_current_gpu(), pinned, file, 0, 0};
  tb_block_reach(block, false);
  return tb_blocks = block;
}

/* The addresses stay reserved, so that work that comes too late faults. */
void tb_block_destroy(tb_block *block) {
  tb_block **link = &tb_blocks;
  while (*link != block) link = &(*link)->next;
  *link = block->next;
  tb_require(mmap(block->data, block->size, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
                  0) == block->data,
             "cannot unmap memory");
  if (block->file >= 0) close(block->file);
  tb_the_machine.counts.live--;
  free(block);
}

static tb_block *block_around(uintptr_t address) {
  tb_block *block = tb_blocks;
  while (block && address - (uintptr_t)block->data >= block->size) block = block->next;
  return block;
}

tb_block *tb_block_at(const void *address) { return block_around((uintptr_t)address); }

static cudaError_t allocate(void **data, size_t size, bool pinned) {
  *data = NULL;
  const cudaError_t code = tb_refuse_during_capture();
  if (code || !size) return code;
  const tb_block *block = tb_block_create(size, pinned, -1);
  if (!block) return cudaErrorMemoryAllocation;
  *data = block->data;
  return cudaSuccess;
}

/* CUDA may wait for the device here, so it counts as a wait. It need not, so no work runs. */
static cudaError_t release(void *data, bool pinned) {
  const cudaError_t code = tb_refuse_during_capture();
  if (code || !data) return code;
  tb_block *block = tb_block_at(data);
  if (!block || block->data != data || block->pinned != pinned || block->imports)
    return cudaErrorInvalidValue;
  tb_require(block->file < 0 || !tb_file_is_imported(block->file),
             "memory is freed while another process has it open");
  tb_the_machine.counts.waits++;
  tb_block_destroy(block);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **data, size_t size) { TB_CALL(allocate(data, size, false)); }
cudaError_t cudaFree(void *data) { TB_CALL(release(data, false)); }
cudaError_t cudaFreeHost(void *data) { TB_CALL(release(data, true)); }

cudaError_t cudaHostAlloc(void **data, size_t size, unsigned flags) {
  (void)flags;
  TB_CALL(allocate(data, size, true));
}

/* All zeros for an address in no block. */
static tb_block describe(CUdeviceptr address) {
  tb_machine_lock();
  const tb_block *found = block_around(address);
  const tb_block block = found ? *found : (tb_block){0};
  tb_machine_unlock();
  return block;
}

CUresult tb_pointer_attributes(unsigned count, CUpointer_attribute *cases, void **answers,
                               CUdeviceptr address) {
  const tb_block block = describe(address);
  const unsigned type = block.pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  for (unsigned i = 0; i < count; i++) {
    if (cases[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *(unsigned *)answers[i] = block.data ? type : 0;
    else if (cases[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *(int *)answers[i] = block.gpu;
    else if (cases[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
      *(CUdeviceptr *)answers[i] = (uintptr_t)block.data;
    else if (cases[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
      *(size_t *)answers[i] = block.size;
    else
      return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult tb_address_range(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
  const tb_block block = describe(address);
  *start = (uintptr_t)block.data;
  *size = block.size;
  return block.data ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
