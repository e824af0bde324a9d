#include "core/base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static atomic_size_t in_use, limit = SIZE_MAX;
static const char *_Atomic shortage = "out of memory";
static _Thread_local size_t taken_here;

/* With no limit, nothing is refused. Python's two modules each have this count, and one may free
 * what the other took, so there it can wrap below 0. */
bool tb_memory_charge(size_t bytes) {
  if (limit == SIZE_MAX) {
    in_use += bytes;
    return true;
  }
  size_t before = in_use, after;
  do {
    if (__builtin_add_overflow(before, bytes, &after) || after > limit) return false;
  } while (!atomic_compare_exchange_weak(&in_use, &before, after));
  return true;
}

void tb_memory_credit(size_t bytes) { in_use -= bytes; }
size_t tb_memory_in_use(void) { return in_use; }
bool tb_memory_can_spare(size_t bytes) { return in_use + bytes <= limit - limit / 8; }
size_t tb_memory_taken_here(void) { return taken_here; }

const char *tb_memory_shortage(void) { return shortage; }

void tb_memory_set_limit(size_t bytes, const char *message) {
  limit = bytes;
  shortage = message;
}

/* Corrects the count from the size that was asked for to the block's real size, since that is the
 * only size which tb_free can find out. */
static void *settle(void *memory, size_t charged) {
  const size_t bytes = malloc_usable_size(memory);
  in_use += bytes - charged;
  taken_here += bytes;
  return memory;
}

void *tb_malloc(size_t bytes) {
  return tb_memory_charge(bytes) ? settle(malloc(bytes), bytes) : NULL;
}

void *tb_calloc(size_t count, size_t item_size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_size, &bytes) || !tb_memory_charge(bytes)) return NULL;
  return settle(calloc(count, item_size), bytes);
}

void *tb_realloc(void *memory, size_t bytes) {
  const size_t before = malloc_usable_size(memory);
  if (!tb_memory_charge(bytes)) return NULL;
  void *moved = settle(realloc(memory, bytes), bytes);
  if (moved) tb_memory_credit(before);
  return moved;
}

void tb_free(void *memory) {
  if (!memory) return;
  tb_memory_credit(malloc_usable_size(memory));
  free(memory);
}

bool tb_grow(void *array, size_t *capacity, size_t count, size_t item_size) {
  const size_t doubled = 2 * *capacity + 16, grown = count > doubled ? count : doubled;
  size_t bytes;
  if (__builtin_mul_overflow(grown, item_size, &bytes)) return false;
  void *items;
  memcpy((void *)&items, array, sizeof items);
  items = tb_realloc(items, bytes);
  if (!items) return false;
  memcpy(array, (const void *)&items, sizeof items);
  *capacity = grown;
  return true;
}
