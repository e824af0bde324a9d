/* Once CUDA has failed for good, only a new process can use it again. */
#ifndef TOMBOLA_SERVER_DEVICE_FAILURE_H
#define TOMBOLA_SERVER_DEVICE_FAILURE_H

#include <stdlib.h>
#include <unistd.h>

#include "server/log.h"
#include "tombola/types.h"

/* No step could succeed, so there is nothing to drain. */
static inline void tb_exit_if_device_failed(tombola_status status, const char *cause) {
  if (status != TOMBOLA_DEVICE_FAILED) return;
  tb_log_event(TB_LOG_ERROR, "CUDA has failed for good; exiting so as to be restarted", "cause",
               cause);
  _exit(EXIT_FAILURE);
}

#endif
