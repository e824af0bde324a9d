/* The replicas that a handle may use: each address of a list, and each that a name resolves to. */
#ifndef TOMBOLA_CLIENT_SERVED_ENDPOINTS_H
#define TOMBOLA_CLIENT_SERVED_ENDPOINTS_H

#include "core/base/arena.h"
#include "core/base/seeds.h"
#include "proto/rpc.h"
#include "tombola/tombola.h"

typedef struct tb_endpoints {
  tombola_options options; /* a copy, with its texts in `texts` */
  tb_arena texts;
  uint64_t current; /* a hash of the address of the replica that was chosen last */
  tb_seed_source random;
} tb_endpoints;

/* Free the endpoints whether or not this succeeds. */
tombola_status tb_endpoints_start(tb_endpoints *endpoints, const tombola_options *options,
                                  tombola_error *error);
void tb_endpoints_free(tb_endpoints *endpoints);

/* `options` have one replica's address, and `name` is the item of the list that stands for it. */
typedef tombola_status tb_attempt(void *context, const tombola_options *options, const char *name,
                                  uint32_t connect_ms, tombola_error *error);

/* Resolves the names anew, and tries each replica once until one is taken. The order is random, so
 * that handles spread out, except that the one taken before comes last. If all fail, the error is
 * that of a server which refused, if any did, rather than of one that did not answer. */
tombola_status tb_endpoints_try_each(tb_endpoints *endpoints, uint32_t within_ms,
                                     tb_attempt *attempt, void *context, tombola_error *error);

#endif
