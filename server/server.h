/* The server runs the engine behind gRPC. Each Decode stream owns a set of sequences, and each of
 * its requests is one step over them.
 *
 * A few workers (workers.h) wait on one completion queue, and move each call (call.h) along as its
 * operations complete. A large request is read only when there is memory for it (admission.h). The
 * worker that receives a request runs its method (methods.h) at once, unless the step is expected
 * to take 10 ms or more (estimate.h). Such a step goes to threads of low priority (long_steps.h).
 */
#ifndef TOMBOLA_SERVER_SERVER_H
#define TOMBOLA_SERVER_SERVER_H

#include "server/listen.h"

typedef struct tb_server tb_server;

typedef struct tb_server_addresses {
  tb_bound_address listening[TB_MAX_ADDRESSES], metrics;
} tb_server_addresses;

/* Returns once it serves all the addresses. It sets the process's limit on memory. */
tombola_status tb_server_start(const tb_server_options *options, tb_server_addresses *bound,
                               tb_server **server, tombola_error *error);

/* For calling its methods with no socket. */
struct tb_service *tb_server_service(tb_server *server);

/* Reads again what can change while it serves. */
void tb_server_reload(tb_server *server);

/* From now on health says "not serving". */
void tb_server_leave(tb_server *server);

/* Refuses new calls, and ends streams between steps. Returns whether all calls have ended; until
 * then, call it again after TB_DRAIN_TICK_MS, which is how long a stream may be idle. */
bool tb_server_drain(tb_server *server);
enum { TB_DRAIN_TICK_MS = 200 };

/* Stops listening, cancels all calls and frees the server. gRPC never abandons a write to a client
 * that has stopped reading its socket. So after `timeout_ms` this gives up and returns false, with
 * threads still running: the process should then _exit. */
bool tb_server_stop(tb_server *server, uint32_t timeout_ms);

#endif
