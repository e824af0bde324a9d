/* What the parts of `tombola load` share. */
#ifndef TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_LOAD_H
#define TOMBOLA_CLIENT_CLI_COMMANDS_LOAD_LOAD_H

#include "client/cli/flags/values.h"
#include "client/cli/job/job.h"

extern const tb_flag tb_load_flags[];

/* One level of a sweep. */
typedef struct tb_level {
  uint32_t streams;
  uint64_t rate; /* steps a second; 0 is closed loop */
} tb_level;

#endif
