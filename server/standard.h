/* The methods of gRPC's standard services: health and reflection. */
#ifndef TOMBOLA_SERVER_STANDARD_H
#define TOMBOLA_SERVER_STANDARD_H

#include "server/methods.h"

tb_answer_request tb_check_health, tb_watch_health, tb_reflect;

/* The last message of a watch. */
grpc_byte_buffer *tb_pack_not_serving(void);

#endif
