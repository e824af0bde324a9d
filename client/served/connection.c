#include "client/served/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <grpc/grpc_posix.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "core/base/error.h"
#include "proto/address.h"
#include "proto/rpc.h"

/* Returns 0 or an errno. A blocking connect gives up after the socket's send timeout, and unlike
 * one that does not block, it waits for room in a unix listener's backlog. */
static int connect_by(int socket, const tb_endpoint *endpoint, gpr_timespec deadline) {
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
  int failure = connect_by(descriptors[0], endpoint, deadline);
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
  const int left = gpr_time_to_millis(gpr_time_sub(deadline, gpr_now(GPR_CLOCK_MONOTONIC)));
  return shares == 1 || left <= 0 ? deadline : tb_deadline_in((uint32_t)(left / shares));
}

tombola_status tb_connect(const char *address, gpr_timespec deadline, tb_connection *connection,
                          tombola_error *error) {
  tb_address resolved;
  TB_TRY(tb_address_resolve(address, &resolved, error));
  int descriptors[2] = {-1, -1}, failure = EADDRNOTAVAIL;
  for (size_t i = 0; failure && i < resolved.count; i++)
    failure =
        open_socket(&resolved.endpoints[i], share_of(deadline, resolved.count - i), descriptors);
  char text[64];
  if (failure)
    return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "cannot connect to %.150s: %s", address,
                   strerror_r(failure, text, sizeof text));

  grpc_init();
  grpc_channel_credentials *plain = grpc_insecure_credentials_create();
  connection->channel =
      grpc_channel_create_from_fd(address, descriptors[0], plain, &tb_client_arguments);
  connection->socket = descriptors[1];
  grpc_channel_credentials_release(plain);
  return TOMBOLA_OK;
}

void tb_connection_sever(const tb_connection *connection) {
  (void)shutdown(connection->socket, SHUT_RDWR);
}

void tb_disconnect(const tb_connection *connection) {
  grpc_channel_destroy(connection->channel);
  close(connection->socket);
  grpc_shutdown();
}
