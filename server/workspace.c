#include "server/workspace.h"

#include <malloc.h>

#include "core/base/memory.h"

enum { MOST_KEPT_BYTES = 32 << 20 };

tombola_status tb_workspace_prepare(tb_workspace *workspace, tombola_error *error) {
  if (workspace->engine) return TOMBOLA_OK;
  const tb_server_options *options = &workspace->service->options;
  return tb_engine_open(
      (tb_engine_options){.backend = options->backend, .device = (int)options->device},
      workspace->pool, &workspace->engine, error);
}

void tb_workspace_free(tb_workspace *workspace) {
  tb_engine_destroy(workspace->engine);
  workspace->engine = NULL;
  tb_arena_free(&workspace->arena);
}

bool tb_workspace_is_oversized(const tb_workspace *workspace) {
  const size_t taken =
      tb_memory_taken_here() - workspace->taken_before + workspace->largest_message;
  return taken > MOST_KEPT_BYTES || taken > workspace->service->options.limits.memory_bytes / 16;
}

void tb_workspace_shrink(tb_workspace *workspace) {
  tb_workspace_free(workspace);
  (void)tb_workspace_prepare(workspace, NULL); /* if this fails, the next step tries again */
  workspace->largest_message = 0;
  workspace->taken_before = tb_memory_taken_here();
  (void)malloc_trim(0);
}

void tb_workspace_reset(tb_workspace *workspace) {
  tb_arena_reset(&workspace->arena);
  if (tb_workspace_is_oversized(workspace) &&
      tb_memory_in_use() > workspace->service->options.limits.memory_bytes / 4)
    tb_workspace_shrink(workspace);
}
