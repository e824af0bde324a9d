/* Who may do what. Nothing depends on a peer's address, which a proxy hides. */
#ifndef TOMBOLA_SERVER_ACCESS_H
#define TOMBOLA_SERVER_ACCESS_H

#include "proto/rpc.h"
#include "server/options.h"

/* Each includes those before it. */
typedef enum tb_permission {
  TB_MAY_PROBE,
  TB_MAY_SAMPLE,
  TB_MAY_CHANGE_TRIES,
  TB_MAY_CHANGE_FOLDER_TRIES /* even those that --tries loaded */
} tb_permission;

/* Only a token's digest is kept, so that comparing takes the same time whatever its length. */
typedef struct tb_token {
  bool is_set;
  unsigned char digest[32];
} tb_token;

typedef struct tb_access {
  grpc_server_credentials *tls; /* for TCP; NULL is none */
  bool serves_other_hosts;      /* it may listen on addresses other than loopback */
  tb_token user, admin;
  tb_permission admitted; /* of a client that is let in, and is not the admin */
} tb_access;

/* Reads the options' files. Close it whether or not this succeeds. */
tombola_status tb_access_open(const tb_server_options *options, tb_access *access,
                              tombola_error *error);
void tb_access_close(tb_access *access);

tb_permission tb_access_of(const tb_access *access, const grpc_metadata_array *headers);

#endif
