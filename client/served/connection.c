#include "client/served/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <grpc/grpc_posix.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "core/base/error.h"
#include "proto/rpc.h"
#include "proto/runtime.h"
#include "proto/secrets.h"

/* A blocking connect gives up after the socket's send timeout, and unlike one that does not block,
 * it waits for room in a unix listener's backlog. */
int tb_connect_socket(int socket, const tb_endpoint *endpoint, gpr_timespec deadline) {
  for (;;) {
    const gpr_timespec left = gpr_time_sub(deadline, gpr_now(GPR_CLOCK_MONOTONIC));
    if (left.tv_sec < 0) return ETIMEDOUT;
    const struct timeval limit = {left.tv_sec, left.tv_nsec / 1000 | 1}; /* 0 would be no limit */
    if (setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit)) return errno;
    if (connect(socket, tb_sockaddr(endpoint), endpoint->bytes) == 0 || errno == EISCONN) return 0;
    if (errno == EINPROGRESS || errno == EALREADY || errno == EAGAIN) return ETIMEDOUT;
    if (errno != EINTR) return errno;
  }
}

/* All of this is for speed, so a refusal is no failure. */
static void tune(int socket, const tb_endpoint *endpoint) {
  if (endpoint->address.ss_family == AF_UNIX) {
    /* The default holds less than one row, and unlike TCP's it does not grow. */
    const int bytes = 4 << 20;
    (void)setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
    return;
  }
  const int on = 1;
  (void)setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  /* Loopback has no congestion, and BBR would pace a large message with timers. */
  if (tb_is_loopback(endpoint))
    (void)setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* Returns 0, with two descriptors for one connected socket, or an errno. */
static int open_socket(const tb_endpoint *endpoint, gpr_timespec deadline, int descriptors[2]) {
  descriptors[0] = socket(endpoint->address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptors[0] < 0) return errno;
  tune(descriptors[0], endpoint);
  int failure = tb_connect_socket(descriptors[0], endpoint, deadline);
  if (!failure) {
    descriptors[1] = fcntl(descriptors[0], F_DUPFD_CLOEXEC, 0);
    if (descriptors[1] >= 0) return 0;
    failure = errno;
  }
  close(descriptors[0]);
  return failure;
}

/* An equal share of the time left, so that one silent address cannot use it all. */
static gpr_timespec share_of(gpr_timespec deadline, size_t shares) {
  const uint32_t left = tb_ms_until(deadline);
  return shares == 1 || !left ? deadline : tb_deadline_in((uint32_t)(left / shares));
}

/* Connects to the first endpoint that answers. */
static tombola_status reach(const char *text, const tb_address *address, gpr_timespec deadline,
                            const tb_endpoint **reached, int descriptors[2], tombola_error *error) {
  int failure = EADDRNOTAVAIL;
  for (size_t i = 0; failure && i < address->count; i++) {
    *reached = &address->endpoints[i];
    failure = open_socket(*reached, share_of(deadline, address->count - i), descriptors);
  }
  char cause[64];
  if (!failure) return TOMBOLA_OK;
  if (failure == EMFILE) return TB_NO_DESCRIPTORS(error);
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "cannot connect to %.150s: %s", text,
                 strerror_r(failure, cause, sizeof cause));
}

bool tb_wants_tls(const tombola_options *options) {
  return options->tls || options->tls_ca_file || options->tls_certificate_file ||
         options->tls_key_file || options->tls_server_name;
}

/* Proxies route by it, and TLS checks the certificate against it. A path is no valid authority, so
 * a unix socket has the one that gRPC's own clients send. */
static const char *authority_of(const tombola_options *options, const char *name,
                                const tb_address *address) {
  if (address->path) return "localhost";
  return options->tls_server_name ? options->tls_server_name : name;
}

static grpc_arg authority_argument(const char *authority) {
  return (grpc_arg){.type = GRPC_ARG_STRING,
                    .key = GRPC_ARG_DEFAULT_AUTHORITY,
                    .value.string = (char *)authority};
}

static grpc_channel *plain_channel(const char *authority, int socket) {
  const grpc_arg own = authority_argument(authority);
  tb_argument_buffer buffer;
  const grpc_channel_args arguments = tb_arguments_with(&tb_client_arguments, &own, 1, buffer);
  grpc_channel_credentials *plain = grpc_insecure_credentials_create();
  grpc_channel *channel = grpc_channel_create_from_fd(authority, socket, plain, &arguments);
  grpc_channel_credentials_release(plain);
  return channel;
}

static grpc_channel *tls_channel(const tombola_options *options, const char *authority,
                                 const tb_tls_files *files, const tb_endpoint *endpoint, int port) {
  const uint32_t timeout_ms = options->timeout_ms ? options->timeout_ms : TB_DEFAULT_STEP_MS;
  const grpc_arg own[] = {
      authority_argument(authority),
      TB_INTEGER_ARGUMENT(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
      TB_INTEGER_ARGUMENT(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
      TB_INTEGER_ARGUMENT(GRPC_ARG_ENABLE_RETRIES, 0), /* which would keep the caller's logits */
      /* Together they set the socket's user timeout, and all but never ping. */
      TB_INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX - 1),
      TB_INTEGER_ARGUMENT(GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
                          timeout_ms < INT_MAX ? (int)timeout_ms : INT_MAX - 1),
  };
  tb_argument_buffer buffer;
  const grpc_channel_args arguments =
      tb_arguments_with(&tb_client_arguments, own, sizeof own / sizeof *own, buffer);
  char target[sizeof "ipv6:" + sizeof(tb_endpoint_name)];
  (void)snprintf(target, sizeof target, "ipv%d:%s", endpoint->address.ss_family == AF_INET ? 4 : 6,
                 tb_name_endpoint(endpoint, port).text);
  grpc_ssl_pem_key_cert_pair pair = {files->key, files->certificate};
  grpc_channel_credentials *tls =
      grpc_ssl_credentials_create(files->authorities, files->key ? &pair : NULL, NULL, NULL);
  grpc_channel *channel = grpc_channel_create(target, tls, &arguments);
  grpc_channel_credentials_release(tls);
  return channel;
}

static tombola_status open_channel(const tombola_options *options, const char *name,
                                   const tb_address *address, const tb_tls_files *files,
                                   gpr_timespec deadline, tb_connection *connection,
                                   tombola_error *error) {
  const tb_endpoint *endpoint = NULL;
  int descriptors[2] = {-1, -1};
  TB_TRY(reach(options->address, address, deadline, &endpoint, descriptors, error));
  const tombola_status status = tb_grpc_start(error);
  if (status || tb_wants_tls(options)) {
    close(descriptors[0]);
    close(descriptors[1]);
  }
  if (status) return status;
  const char *authority = authority_of(options, name, address);
  if (tb_wants_tls(options)) {
    *connection = (tb_connection){
        .channel = tls_channel(options, authority, files, endpoint, address->port), .socket = -1};
  } else {
    *connection = (tb_connection){.channel = plain_channel(authority, descriptors[0]),
                                  .socket = descriptors[1]};
  }
  connection->headers[connection->header_count++] = tb_draw_version_header();
  return TOMBOLA_OK;
}

static tombola_status check_secrecy(const tombola_options *options, const tb_address *address,
                                    tombola_error *error) {
  if (tb_wants_tls(options) && address->path)
    return TB_INVALID(error, "TLS is for HOST:PORT; a unix socket has its file's permissions");
  if (!options->token_file || tb_wants_tls(options) || options->trusted_network ||
      tb_is_local(address))
    return TOMBOLA_OK;
  return TB_INVALID(
      error, "the token would travel in clear to %.120s; use TLS, or declare a trusted network",
      options->address);
}

static tombola_status connect_to(const tombola_options *options, const char *name,
                                 const tb_address *address, gpr_timespec deadline,
                                 tb_connection *connection, tombola_error *error) {
  TB_TRY(check_secrecy(options, address, error));
  char bearer[sizeof TB_BEARER + TB_LONGEST_TOKEN] = TB_BEARER;
  if (options->token_file)
    TB_TRY(tb_read_token(options->token_file, bearer + strlen(TB_BEARER), error));
  tb_tls_files files;
  tombola_status status = tb_tls_files_read(options->tls_ca_file, options->tls_certificate_file,
                                            options->tls_key_file, &files, error);
  if (!status) status = open_channel(options, name, address, &files, deadline, connection, error);
  if (!status && options->token_file)
    connection->headers[connection->header_count++] =
        (grpc_metadata){.key = grpc_slice_from_static_string(TB_AUTHORIZATION_HEADER),
                        .value = grpc_slice_from_copied_string(bearer)};
  tb_tls_files_free(&files);
  explicit_bzero(bearer, sizeof bearer);
  return status;
}

tombola_status tb_connect(const tombola_options *options, const char *name, gpr_timespec deadline,
                          tb_connection *connection, tombola_error *error) {
  tb_address address;
  TB_TRY(tb_address_resolve(options->address, &address, error));
  const tombola_status status = connect_to(options, name, &address, deadline, connection, error);
  tb_address_free(&address);
  return status;
}

void tb_connection_sever(const tb_connection *connection) {
  if (connection->socket >= 0) (void)shutdown(connection->socket, SHUT_RDWR);
}

void tb_disconnect(const tb_connection *connection) {
  grpc_channel_destroy(connection->channel);
  if (connection->socket >= 0) close(connection->socket);
  for (size_t i = 0; i < connection->header_count; i++)
    grpc_slice_unref(connection->headers[i].value);
  grpc_shutdown();
}
