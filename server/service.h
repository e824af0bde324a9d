/* What all of a server's calls share. */
#ifndef TOMBOLA_SERVER_SERVICE_H
#define TOMBOLA_SERVER_SERVICE_H

#include "server/access.h"
#include "server/metrics.h"
#include "server/trie_folder.h"

typedef enum tb_phase {
  TB_SERVING,
  TB_LEAVING, /* health says no, and all else goes on */
  TB_DRAINING /* calls are refused, and streams end between steps */
} tb_phase;

typedef struct tb_service {
  tb_server_options options;
  char max_message[24]; /* that option, as a header's value */
  tb_access access;
  _Atomic tb_phase phase;
  struct tb_workers *workers;
  struct tb_calls *calls;
  struct tb_turns *turns;
  struct tb_room *room;
  struct tb_registry *registry;
  tb_trie_folder folder;
  tb_number last_region_id;
  tb_metrics metrics; /* for threads other than workers, which change it with ++ and += */
} tb_service;

/* The share of --max-memory that is kept for requests, from their first byte to their answer. */
static inline uint64_t tb_request_memory(const tb_limits *limits) {
  return limits->memory_bytes / 4;
}

#endif
