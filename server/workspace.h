/* What one thread needs in order to answer requests. Its engine and arena keep the memory of their
 * largest step, so that a steady step allocates nothing. The thread frees it when idle. */
#ifndef TOMBOLA_SERVER_WORKSPACE_H
#define TOMBOLA_SERVER_WORKSPACE_H

#include "core/engine/engine.h"
#include "server/service.h"

/* Starts zeroed but for its first three fields. */
typedef struct tb_workspace {
  tb_service *service;
  tb_pool *pool;
  bool defers_long_steps;
  tb_engine *engine;
  tb_arena arena;
  size_t largest_message; /* bytes of a request and its reply, since the workspace last shrank */
  size_t taken_before;    /* tb_memory_taken_here() when it last shrank */
  tb_metrics metrics;
} tb_workspace;

/* Opens the engine, unless it is open. */
tombola_status tb_workspace_prepare(tb_workspace *workspace, tombola_error *error);
void tb_workspace_free(tb_workspace *workspace);

/* Only the workspace's own thread may call these. An oversized workspace should shrink once it
 * has been idle for TB_IDLE_SECONDS. */
enum { TB_IDLE_SECONDS = 1 };
bool tb_workspace_is_oversized(const tb_workspace *workspace);
void tb_workspace_shrink(tb_workspace *workspace);
/* Follows each request. It shrinks an oversized workspace at once if memory is getting short. */
void tb_workspace_reset(tb_workspace *workspace);

#endif
