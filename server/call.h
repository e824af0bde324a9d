/* The life of each call, and the list of those under way. */
#ifndef TOMBOLA_SERVER_CALL_H
#define TOMBOLA_SERVER_CALL_H

#include "server/workers.h"

typedef struct tb_calls tb_calls;

/* NULL if memory runs out. */
tb_calls *tb_calls_create(void);
/* There must be none left. Accepts NULL. */
void tb_calls_destroy(tb_calls *calls);

/* Takes `handle`, and serves it to its end, or refuses it. */
void tb_serve_call(tb_workspace *workspace, grpc_call *handle, grpc_slice path,
                   const grpc_metadata_array *headers);

/* The calls that were admitted: probes of health, or the others. */
uint32_t tb_calls_count(tb_calls *calls, bool probes);
/* Whether no call holds anything, refused ones included. */
bool tb_calls_are_over(tb_calls *calls);

/* Tells those that watch health that the server no longer serves. */
void tb_calls_end_watches(tb_calls *calls);
/* Ends the streams that have waited for a request since this was last called. */
void tb_calls_end_idle_streams(tb_calls *calls);

#endif
