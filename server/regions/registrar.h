/* A stream's side socket, with a thread that registers regions in the stream's table. */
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
