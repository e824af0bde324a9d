/* One thread that polls every open stream once a second, so that an idle stream still answers its
 * server's pings. The thread runs only while a stream is open. */
#ifndef TOMBOLA_CLIENT_SERVED_KEEPALIVE_H
#define TOMBOLA_CLIENT_SERVED_KEEPALIVE_H

#include <sys/queue.h>

#include "tombola/types.h"

typedef struct tb_keepalive {
  void (*poll)(void *context); /* must not block */
  void *context;
  LIST_ENTRY(tb_keepalive) link;
} tb_keepalive;

tombola_status tb_keepalive_start(tb_keepalive *keepalive, tombola_error *error);
/* Returns once no poll is under way. */
void tb_keepalive_stop(tb_keepalive *keepalive);

#endif
