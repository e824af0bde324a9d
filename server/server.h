/* A server: it listens, accepts calls and hands them to its workers. */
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

/* The calls under way, health aside. */
uint32_t tb_server_call_count(const tb_server *server);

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
 * that has stopped reading its socket. So after `patience_ms` this gives up and returns false, with
 * threads still running: the process should then _exit. */
bool tb_server_stop(tb_server *server, uint32_t patience_ms);

#endif
