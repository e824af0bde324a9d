/* The memory for requests. gRPC cancels calls once it has used it up, so a stream that is expected
 * to bring a large request is not read until there is room, and flow control holds its client. */
#ifndef TOMBOLA_SERVER_ROOM_H
#define TOMBOLA_SERVER_ROOM_H

#include <sys/queue.h>

#include "server/options.h"
#include "server/waiter.h"

typedef struct tb_room tb_room;

/* One call's part. Starts zeroed but for `is_guess`. The room's lock guards the rest. */
typedef struct tb_claim {
  bool is_guess; /* nothing tells its request's size; such claims wait only for each other */
  enum { TB_UNCLAIMED, TB_AWAITS_ROOM, TB_AWAITS_REQUEST, TB_HAS_REQUEST } state;
  bool cancelled;
  uint64_t bytes;
  int64_t lapses_at;
  tb_waiter *waiter;
  TAILQ_ENTRY(tb_claim) link;
} tb_claim;

/* NULL if memory runs out. */
tb_room *tb_room_create(const tb_limits *limits);
/* Accepts NULL. */
void tb_room_destroy(tb_room *room);

/* For gRPC's server. The room keeps the reference. */
grpc_resource_quota *tb_room_quota(const tb_room *room);
/* What a client may send of a request that is not being read. */
int tb_room_window(const tb_limits *limits);
/* What to claim for a request that may have any size. */
uint64_t tb_room_guess(const tb_limits *limits);
uint32_t tb_room_waiting(tb_room *room);

/* Follows the memory that is free, and ends the claims of clients that do not send. For each tick.
 */
void tb_room_tend(tb_room *room);

/* Wakes `waiter` once there is room for `bytes`. First come, first served. */
void tb_claim_await(tb_room *room, tb_claim *claim, uint64_t bytes, tb_waiter *waiter);
/* Says what the call holds, whatever it expected: a request of `bytes`, or with 0 nothing. */
void tb_claim_settle(tb_room *room, tb_claim *claim, uint64_t bytes);
/* From now on it waits for nothing. Any thread may call this. */
void tb_claim_cancel(tb_room *room, tb_claim *claim);

#endif
