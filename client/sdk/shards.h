/* A handle's sharded step, which lasts over several calls. */
#ifndef TOMBOLA_CLIENT_SDK_SHARDS_H
#define TOMBOLA_CLIENT_SDK_SHARDS_H

#include "client/sdk/transport.h"

typedef struct tb_sharded_step {
  tb_transport *transport; /* NULL unless it is under way */
  tombola_step step;
  tombola_results results;
  tb_envelope envelope;
} tb_sharded_step;

tb_sharded_step *tb_sharded_step_of(tombola *handle);

#endif
