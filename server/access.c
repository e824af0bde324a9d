#include "server/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

#include "core/base/error.h"
#include "proto/address.h"
#include "proto/secrets.h"

static tb_token token_of(const void *text, size_t length) {
  tb_token token;
  token.is_set = SHA256(text, length, token.digest) != NULL;
  return token;
}

static bool matches(const tb_token *a, const tb_token *b) {
  return a->is_set && b->is_set && CRYPTO_memcmp(a->digest, b->digest, sizeof a->digest) == 0;
}

static tombola_status read_token(const char *path, tb_token *token, tombola_error *error) {
  if (!path) return TOMBOLA_OK;
  char text[TB_LONGEST_TOKEN + 1];
  TB_TRY(tb_read_token(path, text, error));
  *token = token_of(text, strlen(text));
  explicit_bzero(text, sizeof text);
  return token->is_set ? TOMBOLA_OK : TB_FAIL(error, TOMBOLA_UNSUPPORTED, "OpenSSL has no SHA-256");
}

static tombola_status open_tls(const tb_server_options *options, grpc_server_credentials **tls,
                               tombola_error *error) {
  if (options->tls_client_ca && !options->tls_certificate)
    return TB_INVALID(error, "--tls-client-ca needs --tls-cert and --tls-key");
  tb_tls_files files;
  const tombola_status status = tb_tls_files_read(options->tls_client_ca, options->tls_certificate,
                                                  options->tls_key, &files, error);
  if (!status && files.key)
    *tls = grpc_ssl_server_credentials_create_ex(
        files.authorities, &(grpc_ssl_pem_key_cert_pair){files.key, files.certificate}, 1,
        files.authorities ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                          : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
        NULL);
  tb_tls_files_free(&files);
  return status;
}

static bool listens_only_locally(const tb_server_options *options) {
  bool is_local = true;
  for (size_t i = 0; is_local && i < options->address_count; i++) {
    tb_address address;
    if (tb_address_resolve(options->addresses[i], &address, NULL)) return false;
    is_local = tb_is_local(&address);
    tb_address_free(&address);
  }
  return is_local;
}

tombola_status tb_access_open(const tb_server_options *options, tb_access *access,
                              tombola_error *error) {
  *access = (tb_access){0};
  TB_TRY(read_token(options->token_file, &access->user, error));
  TB_TRY(read_token(options->admin_token_file, &access->admin, error));
  if (matches(&access->user, &access->admin))
    return TB_INVALID(error, "--token-file and --admin-token-file hold the same token");
  TB_TRY(open_tls(options, &access->tls, error));
  const bool authenticates = options->token_file || options->tls_client_ca;
  access->serves_other_hosts = options->trusted_network || (access->tls && authenticates);
  const bool is_private = !authenticates && !options->admin_token_file &&
                          (!options->trusted_network || listens_only_locally(options));
  access->admitted = TB_MAY_SAMPLE;
  if (options->trie_changers == TB_CHANGERS_AUTO && is_private)
    access->admitted = TB_MAY_CHANGE_TRIES;
  if (options->trie_changers == TB_CHANGERS_ANYONE) access->admitted = TB_MAY_CHANGE_FOLDER_TRIES;
  return TOMBOLA_OK;
}

void tb_access_close(tb_access *access) {
  if (access->tls) grpc_server_credentials_release(access->tls);
  *access = (tb_access){0};
}

/* Only the first such header counts, so that one call cannot try many tokens. */
static tb_token token_in(const grpc_metadata_array *headers) {
  const size_t scheme = strlen(TB_BEARER);
  for (size_t i = 0; i < headers->count; i++) {
    const grpc_metadata *header = &headers->metadata[i];
    if (grpc_slice_str_cmp(header->key, TB_AUTHORIZATION_HEADER) != 0) continue;
    const char *text = (const char *)GRPC_SLICE_START_PTR(header->value);
    const size_t length = GRPC_SLICE_LENGTH(header->value);
    if (length < scheme || strncasecmp(text, TB_BEARER, scheme) != 0) break;
    return token_of(text + scheme, length - scheme);
  }
  return (tb_token){0};
}

tb_permission tb_access_of(const tb_access *access, const grpc_metadata_array *headers) {
  const tb_token given = token_in(headers);
  if (matches(&given, &access->admin)) return TB_MAY_CHANGE_FOLDER_TRIES;
  if (access->user.is_set && !matches(&given, &access->user)) return TB_MAY_PROBE;
  return access->admitted;
}
