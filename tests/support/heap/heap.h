/* Counts all threads' allocations, and fails one of them. The linker sends the program's own calls
 * here, but not those of shared libraries. */
#ifndef TOMBOLA_TESTS_SUPPORT_HEAP_HEAP_H
#define TOMBOLA_TESTS_SUPPORT_HEAP_HEAP_H

#include <stdatomic.h>
#include <stddef.h>

typedef struct tb_heap_counts {
  atomic_size_t calls, bytes;
  atomic_size_t failing_call; /* counted from 1; 0 is none */
  atomic_ptrdiff_t live;
} tb_heap_counts;

/* The compiler takes it that malloc leaves other variables alone. */
extern volatile tb_heap_counts tb_heap;

#endif
