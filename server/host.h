/* What the machine allows this process, and what the server does when that runs out. */
#ifndef TOMBOLA_SERVER_HOST_H
#define TOMBOLA_SERVER_HOST_H

#include "tombola/types.h"

/* In bytes: the machine's memory, or its container's if that is less. */
uint64_t tb_host_memory(void);

/* In bytes; 0 if /proc does not say. */
uint64_t tb_resident_memory(void);

/* With no file descriptors left, gRPC stops taking connections and tells nobody. So the server
 * refuses streams by name while it has a few. The first of these logs the shortage and returns
 * LIMIT_EXCEEDED; the second does so unless there are enough for one more stream. */
tombola_status tb_lack_descriptors(tombola_error *error);
tombola_status tb_check_descriptors(tombola_error *error);

/* Once CUDA has failed for good, only a new process can use it, and there is nothing to drain. */
void tb_exit_if_device_failed(tombola_status status, const char *cause);

#endif
