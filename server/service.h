/* What all of a server's calls share. */
#ifndef TOMBOLA_SERVER_SERVICE_H
#define TOMBOLA_SERVER_SERVICE_H

#include "server/access.h"
#include "server/admission.h"
#include "server/long_steps.h"
#include "server/metrics.h"
#include "server/trie_folder.h"

typedef enum tb_phase {
  TB_SERVING,
  TB_LEAVING, /* health checks fail, and everything is still served */
  TB_DRAINING /* calls are refused, and streams end between steps */
} tb_phase;

typedef struct tb_call_list {
  pthread_mutex_t lock;
  LIST_HEAD(, tb_call) all;
  atomic_uint admitted[2]; /* by tb_is_probe; they rise only under the lock */
} tb_call_list;

typedef struct tb_service {
  tb_server_options options;
  char max_message[24]; /* that option, as a header's value */
  tb_access access;
  _Atomic tb_phase phase;
  struct tb_workers *workers;
  tb_long_steps long_steps;
  tb_call_list calls;
  tb_admission admission;
  uint64_t resident_at_start;
  struct tb_registry *registry;
  tb_trie_folder folder;
  tb_number last_region_id;
  tb_metrics metrics; /* shared by all threads, so changed only with ++ and += */
} tb_service;

/* Whether the process has grown by more than --max-memory, which this counts and logs. That is the
 * only sign that gRPC may be refusing and cancelling calls, which it does without a word. */
bool tb_check_resident_memory(tb_service *service);

static inline bool tb_is_over_a_limit(tombola_status status) {
  return status == TOMBOLA_LIMIT_EXCEEDED || status == TOMBOLA_OUT_OF_MEMORY;
}

/* The limit on the counted heap. The last quarter of --max-memory is kept for requests. */
static inline uint64_t tb_counted_memory_limit(const tb_limits *limits) {
  return limits->memory_bytes - limits->memory_bytes / 4;
}

#endif
