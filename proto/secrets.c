#include "proto/secrets.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"

enum { LARGEST_FILE = 1 << 20 };

#define BAD_FILE(error, path, format, ...) \
  TB_FAIL(error, TOMBOLA_BAD_FILE, "%s%s: " format, TB_SHOWN_PATH(path), __VA_ARGS__)

static void forget(char *text) {
  if (text) explicit_bzero(text, strlen(text));
  free(text);
}

/* The caller frees *text, whether or not this succeeds. */
static tombola_status read_text(const char *path, char **text, tombola_error *error) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  *text = calloc(LARGEST_FILE + 2, 1);
  if (!*text) return TB_NO_MEMORY(error);
  FILE *file = fopen(path, "rbe");
  const size_t size = file ? fread(*text, 1, LARGEST_FILE + 1, file) : 0;
  const int failure = !file || ferror(file) ? errno : 0;
  if (file) (void)fclose(file);
  char cause[64];
  if (failure) return BAD_FILE(error, path, "%s", strerror_r(failure, cause, sizeof cause));
  if (size > LARGEST_FILE) return BAD_FILE(error, path, "it has over %d bytes", LARGEST_FILE);
  if (strlen(*text) < size) return BAD_FILE(error, path, "it is %s", "binary or UTF-16, not text");
  if (strncmp(*text, byte_order_mark, 3) == 0) memmove(*text, *text + 3, size - 2);
  return TOMBOLA_OK;
}

static tombola_status find_token(const char *path, const char *text, char *token,
                                 tombola_error *error) {
  static const char space[] = " \t\r\n";
  text += strspn(text, space);
  size_t length = 0;
  while (text[length] > ' ' && text[length] <= '~') length++;
  if (text[length + strspn(text + length, space)])
    return BAD_FILE(error, path, "a token is %s", "one word of printable ASCII");
  if (length < TB_SHORTEST_TOKEN || length > TB_LONGEST_TOKEN)
    return BAD_FILE(error, path, "a token has %d to %d characters, not %zu", TB_SHORTEST_TOKEN,
                    TB_LONGEST_TOKEN, length);
  *(char *)mempcpy(token, text, length) = '\0';
  return TOMBOLA_OK;
}

tombola_status tb_read_token(const char *path, char token[TB_LONGEST_TOKEN + 1],
                             tombola_error *error) {
  char *text;
  tombola_status status = read_text(path, &text, error);
  if (!status) status = find_token(path, text, token, error);
  forget(text);
  return status;
}

static X509 *first_certificate(const char *text) {
  BIO *source = BIO_new_mem_buf(text, -1);
  X509 *certificate = PEM_read_bio_X509(source, NULL, NULL, "");
  BIO_free(source);
  return certificate;
}

static tombola_status read_certificates(const char *path, char **text, tombola_error *error) {
  TB_TRY(read_text(path, text, error));
  X509 *certificate = first_certificate(*text);
  const bool found = certificate;
  X509_free(certificate);
  return found ? TOMBOLA_OK : BAD_FILE(error, path, "it holds no %s", "PEM certificate");
}

static tombola_status read_key(const char *path, tb_tls_files *files, tombola_error *error) {
  TB_TRY(read_text(path, &files->key, error));
  BIO *source = BIO_new_mem_buf(files->key, -1);
  EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, ""); /* never asks the terminal */
  X509 *certificate = first_certificate(files->certificate);
  const char *fault = NULL;
  if (!key)
    fault = "it holds no unencrypted PEM key";
  else if (X509_check_private_key(certificate, key) != 1)
    fault = "this is not the certificate's key";
  X509_free(certificate);
  EVP_PKEY_free(key);
  BIO_free(source);
  return fault ? BAD_FILE(error, path, "%s", fault) : TOMBOLA_OK;
}

tombola_status tb_tls_files_read(const char *authorities_path, const char *certificate_path,
                                 const char *key_path, tb_tls_files *files, tombola_error *error) {
  *files = (tb_tls_files){0};
  if (!certificate_path != !key_path)
    return TB_INVALID(error, "a TLS certificate and its key go together");
  tombola_status status = TOMBOLA_OK;
  ERR_set_mark(); /* OpenSSL's queue of errors is the program's too */
  if (authorities_path) status = read_certificates(authorities_path, &files->authorities, error);
  if (!status && key_path) status = read_certificates(certificate_path, &files->certificate, error);
  if (!status && key_path) status = read_key(key_path, files, error);
  ERR_pop_to_mark();
  return status;
}

void tb_tls_files_free(tb_tls_files *files) {
  free(files->authorities);
  free(files->certificate);
  forget(files->key);
  *files = (tb_tls_files){0};
}
