/* gRPC cannot carry a file descriptor, so a stream that shares memory gets a unix socket of its
 * own, the side socket. A registrar is that socket, and a thread that serves its requests. */
#ifndef TOMBOLA_SERVER_REGIONS_REGISTRAR_H
#define TOMBOLA_SERVER_REGIONS_REGISTRAR_H

#include <grpc/byte_buffer.h>

#include "server/regions/table.h"

typedef struct tb_registrar tb_registrar;

/* Starts listening, and makes the DecodeResponse that tells the client where, and the nonce. */
tombola_status tb_registrar_open(tb_service *service, tb_registrar **registrar,
                                 grpc_byte_buffer **reply, tombola_error *error);
/* Releases the regions, and only then hangs up. No step may be running. Accepts NULL. */
void tb_registrar_close(tb_registrar *registrar);

tb_region_table *tb_registrar_table(const tb_registrar *registrar);

#endif
