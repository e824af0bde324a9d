/* The life of one call. */
#ifndef TOMBOLA_SERVER_CALL_H
#define TOMBOLA_SERVER_CALL_H

#include "server/workers.h"

/* Takes `handle`, and serves it to its end on `workers`. */
void tb_serve_call(tb_workers *workers, grpc_call *handle, grpc_slice path,
                   const grpc_metadata_array *headers);

#endif
