/* gRPC may use all of --max-memory that nothing else does, which is at least a quarter. Claims get
 * a quarter of that, or one claim all that it needs. The rest is for what comes unclaimed, and for
 * what malloc keeps.
 *
 * gRPC does not say how long a message is until it is whole, and a read cannot be taken back. So a
 * claim is made before the read, and is for what the stream announced or else last sent. */
#include "server/room.h"

#include <pthread.h>

#include "core/base/clock.h"
#include "core/base/memory.h"

#define PATIENCE INT64_C(5000000000) /* nanoseconds */
enum { SMALLEST_WINDOW = 64 << 10, LARGEST_WINDOW = 4 << 20, WINDOWS_IN_MEMORY = 1024 };

TAILQ_HEAD(claims, tb_claim);

struct tb_room {
  uint64_t memory_bytes;
  grpc_resource_quota *quota;
  pthread_mutex_t lock; /* guards all below */
  uint64_t quota_bytes, claimed;
  struct claims awaiting_room, awaiting_request;
  uint32_t waiting;
};

tb_room *tb_room_create(const tb_limits *limits) {
  tb_room *room = calloc(1, sizeof *room);
  if (!room) return NULL;
  room->memory_bytes = limits->memory_bytes;
  room->quota = grpc_resource_quota_create("requests");
  pthread_mutex_init(&room->lock, NULL);
  TAILQ_INIT(&room->awaiting_room);
  TAILQ_INIT(&room->awaiting_request);
  tb_room_tend(room);
  return room;
}

void tb_room_destroy(tb_room *room) {
  if (!room) return;
  grpc_resource_quota_unref(room->quota);
  pthread_mutex_destroy(&room->lock);
  free(room);
}

grpc_resource_quota *tb_room_quota(const tb_room *room) { return room->quota; }

int tb_room_window(const tb_limits *limits) {
  const uint64_t share = limits->memory_bytes / WINDOWS_IN_MEMORY;
  if (share < SMALLEST_WINDOW) return SMALLEST_WINDOW;
  return share < LARGEST_WINDOW ? (int)share : LARGEST_WINDOW;
}

uint32_t tb_room_waiting(tb_room *room) {
  pthread_mutex_lock(&room->lock);
  const uint32_t count = room->waiting;
  pthread_mutex_unlock(&room->lock);
  return count;
}

/* ---- With the lock held -------------------------------------------------------------------- */

static void drop(tb_room *room, tb_claim *claim) {
  if (claim->state == TB_AWAITS_ROOM) {
    TAILQ_REMOVE(&room->awaiting_room, claim, link);
    room->waiting--;
  } else if (claim->state != TB_UNCLAIMED) {
    room->claimed -= claim->bytes;
  }
  if (claim->state == TB_AWAITS_REQUEST) TAILQ_REMOVE(&room->awaiting_request, claim, link);
  claim->state = TB_UNCLAIMED;
}

static void let_in(tb_room *room) {
  for (tb_claim *next; (next = TAILQ_FIRST(&room->awaiting_room));) {
    if (room->claimed && room->claimed + next->bytes > room->quota_bytes / 4) return;
    drop(room, next);
    next->state = TB_AWAITS_REQUEST;
    next->lapses_at = tb_now_ns() + PATIENCE;
    room->claimed += next->bytes;
    TAILQ_INSERT_TAIL(&room->awaiting_request, next, link);
    tb_wake(next->waiter);
  }
}

/* ---- From outside -------------------------------------------------------------------------- */

void tb_room_tend(tb_room *room) {
  const uint64_t in_use = tb_memory_in_use(), least = room->memory_bytes / 4;
  const uint64_t spare = in_use < room->memory_bytes - least ? room->memory_bytes - in_use : least;
  const int64_t now = tb_now_ns();
  pthread_mutex_lock(&room->lock);
  if (spare != room->quota_bytes) grpc_resource_quota_resize(room->quota, spare);
  room->quota_bytes = spare;
  for (tb_claim *first; (first = TAILQ_FIRST(&room->awaiting_request)) && first->lapses_at < now;)
    drop(room, first);
  let_in(room);
  pthread_mutex_unlock(&room->lock);
}

void tb_claim_await(tb_room *room, tb_claim *claim, uint64_t bytes, tb_waiter *waiter) {
  pthread_mutex_lock(&room->lock);
  if (claim->cancelled) {
    tb_wake(waiter);
  } else {
    *claim = (tb_claim){TB_AWAITS_ROOM, .bytes = bytes, .waiter = waiter};
    TAILQ_INSERT_TAIL(&room->awaiting_room, claim, link);
    room->waiting++;
    let_in(room);
  }
  pthread_mutex_unlock(&room->lock);
}

void tb_claim_settle(tb_room *room, tb_claim *claim, uint64_t bytes) {
  pthread_mutex_lock(&room->lock);
  drop(room, claim);
  if (bytes) claim->state = TB_HAS_REQUEST;
  claim->bytes = bytes;
  room->claimed += bytes;
  let_in(room);
  pthread_mutex_unlock(&room->lock);
}

void tb_claim_cancel(tb_room *room, tb_claim *claim) {
  pthread_mutex_lock(&room->lock);
  claim->cancelled = true;
  if (claim->state == TB_AWAITS_ROOM) {
    drop(room, claim);
    tb_wake(claim->waiter);
    let_in(room);
  }
  pthread_mutex_unlock(&room->lock);
}
