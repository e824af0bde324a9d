/* Steps over one Decode stream, to one server at a time. */
#ifndef TOMBOLA_CLIENT_SERVED_SERVED_H
#define TOMBOLA_CLIENT_SERVED_SERVED_H

#include "client/sdk/transport.h"

typedef struct tb_served tb_served;

/* Takes charge of the transport's buffers and tries. NULL if memory runs out. */
tb_served *tb_served_create(const tombola_options *options, tb_transport *transport);
void tb_served_destroy(tb_served *self); /* accepts NULL */

/* Hangs up, opens a stream to the one server of `options`, and shares the buffers with it. Nothing
 * else may be called until this has succeeded once. For `name`, see tb_connect. */
tombola_status tb_served_connect(tb_served *self, const tombola_options *options, const char *name,
                                 uint32_t connect_ms, tombola_error *error);

/* Forgets the steps in flight. Until it connects again, every call fails with UNAVAILABLE. */
void tb_served_hang_up(tb_served *self, const char *cause);

/* These work as tb_transport's send, is_ready and receive do, but without failover. */
tombola_status tb_served_send(tb_served *self, const tb_envelope *envelope, tombola_error *error);
bool tb_served_is_ready(tb_served *self);
tombola_status tb_served_receive(tb_served *self, const tb_envelope *envelope, tb_outcome *outcome,
                                 tombola_error *error);

/* Sends a step and waits for it. It runs after those in flight, which stay in flight; there must be
 * fewer than TOMBOLA_MAX_IN_FLIGHT of them. */
tombola_status tb_served_run(tb_served *self, const tb_envelope *envelope, tb_outcome *outcome,
                             tombola_error *error);

#endif
