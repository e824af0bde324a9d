/* Tokens, certificates and keys, read the same way at both ends. No message quotes their text. */
#ifndef TOMBOLA_PROTO_SECRETS_H
#define TOMBOLA_PROTO_SECRETS_H

#include "tombola/types.h"

#define TB_AUTHORIZATION_HEADER "authorization"
#define TB_BEARER "Bearer "
enum { TB_SHORTEST_TOKEN = 16, TB_LONGEST_TOKEN = 4096 };

/* Each of these fails with TOMBOLA_BAD_FILE, and names the file. */

/* The file holds one token; a byte order mark and white space around it are left out. */
tombola_status tb_read_token(const char *path, char token[TB_LONGEST_TOKEN + 1],
                             tombola_error *error);

/* PEM texts, each NULL if it has no file. */
typedef struct tb_tls_files {
  char *authorities, *certificate, *key;
} tb_tls_files;

/* Checks that gRPC can use them, since it would not say why not. A certificate needs its key. Free
 * the texts whether or not this succeeds. */
tombola_status tb_tls_files_read(const char *authorities_path, const char *certificate_path,
                                 const char *key_path, tb_tls_files *files, tombola_error *error);
void tb_tls_files_free(tb_tls_files *files);

#endif
