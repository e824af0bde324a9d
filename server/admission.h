/* Admission decides when a large request may be read.
 *
 * gRPC buffers a message until it is whole, and once its memory quota is used up it cancels calls
 * at random. So a call that expects a large request first reserves memory for it. Until the
 * reservation is granted the call is not read, and HTTP/2's flow control keeps all of the request
 * but one small window in the client. */
#ifndef TOMBOLA_SERVER_ADMISSION_H
#define TOMBOLA_SERVER_ADMISSION_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/options.h"
#include "server/waiter.h"

/* Reservations wait only for others of the same budget. */
typedef enum tb_budget_kind {
  TB_STREAM_BUDGET, /* a stream announced the size, or is expected to repeat its last */
  TB_SAMPLE_BUDGET, /* Sample requests, whose size is a guess */
  TB_FIRST_BUDGET,  /* the first request of other calls: a guess too, and it may never come */
  TB_LONG_BUDGET,   /* requests of long steps, which may be held for seconds */
  TB_BUDGETS
} tb_budget_kind;

/* Each call has one, which starts zeroed. The admission's lock guards it. */
typedef struct tb_reservation {
  enum { TB_UNRESERVED, TB_AWAITS_MEMORY, TB_AWAITS_REQUEST, TB_HOLDS_REQUEST } state;
  tb_budget_kind budget;
  bool cancelled;
  uint64_t bytes;
  int64_t expires_at;
  tb_waiter *waiter;
  TAILQ_ENTRY(tb_reservation) link;
} tb_reservation;

typedef struct tb_admission {
  const tb_limits *limits;
  grpc_resource_quota *grpc_quota; /* its owner unrefs this */
  atomic_uint waiting;
  pthread_mutex_t lock; /* guards all below */
  uint64_t free_bytes;  /* what the counted memory leaves for requests */
  uint64_t first_guess; /* what TB_FIRST_BUDGET now takes a request to need */
  struct tb_budget {
    uint64_t reserved;
    TAILQ_HEAD(, tb_reservation) awaiting_memory, awaiting_request;
  } budgets[TB_BUDGETS];
} tb_admission;

void tb_admission_open(tb_admission *admission, const tb_limits *limits);

/* The monitor calls this. It follows the free memory, and ends the reservations of clients that do
 * not send. */
void tb_admission_update(tb_admission *admission);

/* The bytes that a client may send on a call that is not being read. */
int tb_stream_window(const tb_limits *limits);

/* Wakes `waiter` once `bytes` are reserved, or a guess if that is 0. Each budget is first come,
 * first served. */
void tb_reservation_await(tb_admission *admission, tb_reservation *reservation,
                          tb_budget_kind budget, uint64_t bytes, tb_waiter *waiter);
/* Replaces a reservation by the real size of the request that the call holds, or 0 for none. */
void tb_reservation_set(tb_admission *admission, tb_reservation *reservation, tb_budget_kind budget,
                        uint64_t bytes);
/* Moves a held request to TB_LONG_BUDGET if it fits, so that short steps do not wait for it. */
void tb_reservation_set_aside(tb_admission *admission, tb_reservation *reservation);
/* Ends any wait, now and later. Any thread may call this. */
void tb_reservation_cancel(tb_admission *admission, tb_reservation *reservation);

#endif
