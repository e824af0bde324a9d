/* What an operator can set, as one table that drives defaults, parsing and help. */
#ifndef TOMBOLA_SERVER_OPTIONS_H
#define TOMBOLA_SERVER_OPTIONS_H

#include <stdio.h>

#include "core/sequence/quota.h"
#include "server/log.h"
#include "tombola/types.h"

enum { TB_MAX_ADDRESSES = 64 };

typedef enum tb_trie_changers {
  TB_CHANGERS_AUTO, /* the admin; on a private server also anyone, but not the folder's tries */
  TB_CHANGERS_ANYONE,
  TB_CHANGERS_ADMIN
} tb_trie_changers;

typedef struct tb_limits {
  uint64_t message_bytes, streams, step_logits, memory_bytes, trie_bytes;
  tb_quota stream;
  uint64_t regions, region_bytes; /* of the server, and of one stream */
} tb_limits;

typedef struct tb_server_options {
  const char *addresses[TB_MAX_ADDRESSES];
  size_t address_count;
  const char *metrics_address;
  const char *trie_folder;
  bool map_tries;

  bool trusted_network;
  const char *tls_certificate, *tls_key, *tls_client_ca;
  const char *token_file, *admin_token_file;
  tb_trie_changers trie_changers;

  tombola_backend backend;
  uint64_t device, threads;
  tb_limits limits;

  uint64_t drain_delay_ms, drain_timeout_ms;
  tb_log_level log_level;
  tb_log_format log_format;

  bool wants_help, wants_version;
} tb_server_options;

/* Reads a command line that ends with NULL and lacks the program's name. The options point into it,
 * and have every default filled in. Errors: INVALID_ARGUMENT. */
tombola_status tb_server_options_parse(const char *const *words, tb_server_options *options,
                                       tombola_error *error);

void tb_server_options_describe(FILE *out);

#endif
