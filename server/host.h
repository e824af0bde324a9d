/* What the machine allows this process. */
#ifndef TOMBOLA_SERVER_HOST_H
#define TOMBOLA_SERVER_HOST_H

#include <stdint.h>

/* In bytes: the machine's memory, or its container's if that is less. */
uint64_t tb_host_memory(void);

/* In bytes; 0 if /proc does not say. */
uint64_t tb_resident_memory(void);

#endif
