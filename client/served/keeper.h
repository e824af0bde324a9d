/* One thread that visits every open stream once a second. It runs only while there is one. */
#ifndef TOMBOLA_CLIENT_SERVED_KEEPER_H
#define TOMBOLA_CLIENT_SERVED_KEEPER_H

#include <sys/queue.h>

#include "tombola/types.h"

typedef struct tb_ward {
  void (*visit)(void *context); /* must not block */
  void *context;
  LIST_ENTRY(tb_ward) link;
} tb_ward;

tombola_status tb_keeper_add(tb_ward *ward, tombola_error *error);
/* Returns once the ward's last visit is over. */
void tb_keeper_remove(tb_ward *ward);

#endif
