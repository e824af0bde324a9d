/* The heap, counted, so that a server can bound what its clients make it hold. A steady step
 * allocates nothing, and so never comes here. There is no limit until one is set. */
#ifndef TOMBOLA_CORE_BASE_MEMORY_H
#define TOMBOLA_CORE_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* As malloc, calloc, realloc and free. They also give NULL when the limit would be passed. */
void *tb_malloc(size_t bytes);
void *tb_calloc(size_t count, size_t item_size);
void *tb_realloc(void *memory, size_t bytes);
void tb_free(void *memory);

/* Makes room for `count` items in an array for tb_free, which starts as NULL with no capacity and
 * grows by doubling. `array` is the address of its pointer. A failure changes nothing. */
bool tb_grow(void *array, size_t *capacity, size_t count, size_t item_size);
#define TB_RESERVE(array, capacity, count) \
  ((count) <= (capacity) || tb_grow((void *)&(array), &(capacity), count, sizeof *(array)))

/* For memory that comes from elsewhere. A charge that would pass the limit is refused. */
bool tb_memory_charge(size_t bytes);
void tb_memory_credit(size_t bytes);

/* One count and one limit hold for the whole process. `message` is not copied. */
void tb_memory_set_limit(size_t bytes, const char *message);
size_t tb_memory_in_use(void);

/* Whether this much more would leave an eighth of the limit free. */
bool tb_memory_can_spare(size_t bytes);

/* All that this thread has ever allocated, freed or not. */
size_t tb_memory_taken_here(void);

/* "out of memory", or the message that came with the limit. */
const char *tb_memory_shortage(void);

#endif
