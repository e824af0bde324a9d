/* The transport of a served handle, which sends its steps to one of several tombolad replicas.
 *
 * When that server is lost, the handle connects to another (endpoints.h), adds its own copy of the
 * sequences there (backup.h, replay.h), and sends the unanswered steps again. A draw depends only
 * on what those carry, and the caller has seen none of their results, so no token is lost, repeated
 * or changed.
 *
 * Beneath this, served.c turns a step into a request and a reply into an outcome, staging.c and
 * regions.c bring the logits to where the server reads them, and stream.c and connection.c move the
 * bytes with gRPC. */
#include <stdlib.h>

#include "client/served/connection.h"
#include "client/served/endpoints.h"
#include "client/served/replay.h"
#include "core/base/error.h"
#include "proto/runtime.h"

/* A step might break every stream that it is sent on, so it is not retried for ever. */
enum { MOST_MOVES_WITHOUT_ANSWER = 3 };
enum { FIRST_PAUSE_MS = 5, LONGEST_PAUSE_MS = 200 };

typedef struct replicas {
  tb_transport transport;
  tb_endpoints endpoints;
  tb_served *served;
  tb_backup backup;
  uint32_t moves;

  const tb_envelope *unanswered[TOMBOLA_MAX_IN_FLIGHT]; /* step n is at n modulo the length */
  uint64_t sent, received;
  uint64_t failed; /* the steps before this one failed over in vain, and end with `loss` */
  tombola_error loss;
} replicas;

static uint32_t connect_ms_of(const tombola_options *options) {
  return options->timeout_ms ? options->timeout_ms : TB_DEFAULT_CONNECT_MS;
}

static tombola_status move_to(void *context, const tombola_options *options, const char *name,
                              uint32_t connect_ms, tombola_error *error) {
  replicas *self = context;
  tombola_status status = tb_served_connect(self->served, options, name, connect_ms, error);
  if (!status) status = tb_replay_all(&self->backup, self->served, error);
  for (uint64_t step = self->received; !status && step < self->sent; step++)
    status = tb_served_send(self->served, self->unanswered[step % TOMBOLA_MAX_IN_FLIGHT], error);
  if (status) tb_served_hang_up(self->served, error->message);
  return status;
}

/* Pauses vary, so that the handles of a lost server do not all come back at once. */
static tombola_status find_server(replicas *self, tombola_error *error) {
  const tombola_options *options = &self->endpoints.options;
  const uint32_t patience_ms = options->failover_ms ? options->failover_ms : connect_ms_of(options);
  const gpr_timespec deadline = tb_deadline_in(patience_ms);
  for (uint32_t pause_ms = FIRST_PAUSE_MS;; pause_ms *= pause_ms < LONGEST_PAUSE_MS / 2 ? 2 : 1) {
    const uint32_t left_ms = tb_ms_until(deadline), pass_ms = connect_ms_of(options);
    const tombola_status status = tb_endpoints_try_each(
        &self->endpoints, left_ms < pass_ms ? left_ms : pass_ms, move_to, self, error);
    /* A pass that had no time left would report its own timeout, and hide the real cause. */
    if (!status || tb_ms_until(deadline) < 2 * pause_ms) return status;
    gpr_sleep_until(
        tb_deadline_in(1 + (uint32_t)(tb_random_seed(&self->endpoints.random) % pause_ms)));
  }
}

/* `cause` is why the server was lost. If no other is found, the steps in flight fail. The backup
 * has none of their effects, so a later call can search again. */
static bool move(replicas *self, const tombola_error *cause) {
  tombola_error refusal;
  if (self->backup.status)
    tb_describe(&refusal, "the handle could not keep a copy of its sequences (%s)",
                tombola_status_name(self->backup.status));
  else if (self->moves++ == MOST_MOVES_WITHOUT_ANSWER)
    tb_describe(&refusal, "it moved %d times with no answer", MOST_MOVES_WITHOUT_ANSWER);
  else if (!find_server(self, &refusal))
    return true;
  tb_served_hang_up(self->served, "none has taken its place yet");
  tb_describe(&self->loss, "%.130s; failover failed: %s", cause->message, refusal.message);
  self->moves = 0;
  self->failed = self->sent;
  return false;
}

static bool has_failed_steps(const replicas *self) { return self->received < self->failed; }

/* Fails over if `status` calls for it, and says whether the caller should repeat its call. If
 * failover itself fails, `cause` gains the reason. */
static bool tries_again(replicas *self, tombola_status status, tombola_error *cause) {
  if (status != TOMBOLA_UNAVAILABLE || self->endpoints.options.no_failover) return false;
  if (!has_failed_steps(self) && move(self, cause)) return true;
  *cause = self->loss;
  return false;
}

static bool recover(tb_transport *transport, tombola_status status, tombola_error *cause) {
  replicas *self = (replicas *)transport;
  if (status != TOMBOLA_UNAVAILABLE) self->moves = 0;
  return tries_again(self, status, cause);
}

static tombola_status restore_and_send(replicas *self, const tb_envelope *envelope,
                                       tombola_error *error) {
  if (self->backup.has_missing) {
    const tombola_step *steps[TOMBOLA_MAX_IN_FLIGHT];
    size_t count = 0;
    for (uint64_t step = self->received; step < self->sent; step++)
      steps[count++] = self->unanswered[step % TOMBOLA_MAX_IN_FLIGHT]->step;
    steps[count++] = envelope->step;
    TB_TRY(tb_replay_missing(&self->backup, steps, count, self->served, error));
  }
  return tb_served_send(self->served, envelope, error);
}

static tombola_status send_step(tb_transport *transport, const tb_envelope *envelope,
                                tombola_error *error) {
  replicas *self = (replicas *)transport;
  tombola_status status;
  tombola_error cause;
  do status = restore_and_send(self, envelope, &cause);
  while (tries_again(self, status, &cause));
  if (status) return TB_FAIL(error, status, "%s", cause.message);
  self->unanswered[self->sent++ % TOMBOLA_MAX_IN_FLIGHT] = envelope;
  return TOMBOLA_OK;
}

static tombola_status receive_outcome(tb_transport *transport, const tb_envelope *envelope,
                                      tb_outcome *outcome, tombola_error *error) {
  replicas *self = (replicas *)transport;
  tombola_status status = TOMBOLA_UNAVAILABLE;
  tombola_error cause;
  do {
    if (!has_failed_steps(self))
      status = tb_served_receive(self->served, envelope, outcome, &cause);
  } while (recover(transport, status, &cause));
  self->received++;
  if (status) return TB_FAIL(error, status, "%s", cause.message);
  if (!self->endpoints.options.no_failover)
    tb_backup_follow(&self->backup, envelope->step, outcome);
  return TOMBOLA_OK;
}

static bool is_ready(tb_transport *transport) {
  replicas *self = (replicas *)transport;
  return has_failed_steps(self) || tb_served_is_ready(self->served);
}

static void close_replicas(tb_transport *transport) {
  replicas *self = (replicas *)transport;
  tb_served_destroy(self->served);
  tb_backup_free(&self->backup);
  tb_endpoints_free(&self->endpoints);
  free(self);
}

static tombola_status start(replicas *self, const tombola_options *options, tombola_error *error) {
  TB_TRY(tb_endpoints_start(&self->endpoints, options, error));
  self->served = tb_served_create(options, &self->transport);
  if (!self->served) return TB_NO_MEMORY(error);
  return tb_endpoints_try_each(&self->endpoints, connect_ms_of(options), move_to, self, error);
}

tombola_status tb_open_served(const tombola_options *options, tb_transport **transport,
                              tombola_error *error) {
  TB_TRY(tb_grpc_check_process(error));
  replicas *self = malloc(sizeof *self);
  if (!self) return TB_NO_MEMORY(error);
  *self = (replicas){.transport = {.send = send_step,
                                   .receive = receive_outcome,
                                   .is_ready = is_ready,
                                   .recover = recover,
                                   .close = close_replicas}};
  const tombola_status status = start(self, options, error);
  if (status)
    close_replicas(&self->transport);
  else
    *transport = &self->transport;
  return status;
}
