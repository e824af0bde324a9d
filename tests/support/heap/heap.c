#include "tests/support/heap/heap.h"

#include <stdbool.h>

volatile tb_heap_counts tb_heap;

static bool is_granted(size_t bytes) {
  tb_heap.bytes += bytes;
  return ++tb_heap.calls != tb_heap.failing_call;
}

static void *counted(void *memory) {
  tb_heap.live += memory != NULL;
  return memory;
}

/* The linker chooses these names. */
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void __real_free(void *memory);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void __wrap_free(void *memory);

void *__wrap_malloc(size_t size) { return is_granted(size) ? counted(__real_malloc(size)) : NULL; }

void *__wrap_calloc(size_t count, size_t size) {
  return is_granted(count * size) ? counted(__real_calloc(count, size)) : NULL;
}

void *__wrap_realloc(void *memory, size_t size) {
  if (!memory) return __wrap_malloc(size);
  return is_granted(size) ? __real_realloc(memory, size) : NULL;
}

void __wrap_free(void *memory) {
  tb_heap.live -= memory != NULL;
  __real_free(memory);
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,misc-use-internal-linkage)
