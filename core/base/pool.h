/* Threads that help a caller through a batch. */
#ifndef TOMBOLA_CORE_BASE_POOL_H
#define TOMBOLA_CORE_BASE_POOL_H

#include "core/base/arena.h"
#include "tombola/types.h"

typedef struct tb_pool tb_pool;

/* `scratch` belongs to the thread that runs the task. */
typedef void tb_pool_work(void *context, uint32_t index, tb_arena *scratch);

/* `threads` counts the caller; 0 is one for each CPU, up to 16. Threads start when first needed. */
tombola_status tb_pool_create(uint32_t threads, tb_pool **pool, tombola_error *error);
void tb_pool_destroy(tb_pool *pool);

/* Runs tasks 0 to count - 1, on the calling thread and up to `helpers` others. Callers may share a
 * pool: one that finds it busy works alone. */
void tb_pool_run(tb_pool *pool, uint32_t helpers, tb_pool_work *task, void *context, uint32_t count,
                 tb_arena *scratch);

/* The number of CPUs that this thread may run on. */
uint32_t tb_cpu_count(void);

#endif
