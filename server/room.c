/* gRPC may use all of --max-memory that nothing else does, which is at least a quarter. Streams'
 * claims get a quarter of that and guesses an eighth, or one of either all that it needs. The rest
 * is for what comes unclaimed, for guesses that were too low, and for what malloc keeps.
 *
 * gRPC does not say how long a message is until it is whole, and a read cannot be taken back. So a
 * claim is made before the read, and is for what the stream announced or else last sent. */
#include "server/room.h"

#include <pthread.h>

#include "core/base/clock.h"
#include "core/base/memory.h"

#define SECOND INT64_C(1000000000)
enum { SMALLEST_WINDOW = 64 << 10, LARGEST_WINDOW = 4 << 20, WINDOWS_IN_MEMORY = 1024 };

TAILQ_HEAD(claims, tb_claim);

typedef struct share {
  unsigned divisor; /* of the quota */
  int64_t patience; /* with a client that does not send */
  uint64_t claimed;
  struct claims awaiting_room, awaiting_request;
} share;

struct tb_room {
  uint64_t memory_bytes;
  grpc_resource_quota *quota;
  pthread_mutex_t lock; /* guards all below */
  uint64_t quota_bytes;
  share shares[2]; /* by is_guess */
  uint32_t waiting;
};

static void open_share(share *self, unsigned divisor, int64_t patience) {
  *self = (share){.divisor = divisor, .patience = patience};
  TAILQ_INIT(&self->awaiting_room);
  TAILQ_INIT(&self->awaiting_request);
}

tb_room *tb_room_create(const tb_limits *limits) {
  tb_room *room = calloc(1, sizeof *room);
  if (!room) return NULL;
  room->memory_bytes = limits->memory_bytes;
  room->quota = grpc_resource_quota_create("requests");
  pthread_mutex_init(&room->lock, NULL);
  open_share(&room->shares[false], 4, 5 * SECOND);
  open_share(&room->shares[true], 8, SECOND); /* small requests wait behind these */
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
  const uint64_t part = limits->memory_bytes / WINDOWS_IN_MEMORY;
  if (part < SMALLEST_WINDOW) return SMALLEST_WINDOW;
  return part < LARGEST_WINDOW ? (int)part : LARGEST_WINDOW;
}

/* If all turn out to be the largest, the guesses' eighth becomes a half. */
uint64_t tb_room_guess(const tb_limits *limits) { return limits->message_bytes / 4; }

uint32_t tb_room_waiting(tb_room *room) {
  pthread_mutex_lock(&room->lock);
  const uint32_t count = room->waiting;
  pthread_mutex_unlock(&room->lock);
  return count;
}

/* ---- With the lock held -------------------------------------------------------------------- */

static void drop(tb_room *room, tb_claim *claim) {
  share *own = &room->shares[claim->is_guess];
  if (claim->state == TB_AWAITS_ROOM) {
    TAILQ_REMOVE(&own->awaiting_room, claim, link);
    room->waiting--;
  } else if (claim->state != TB_UNCLAIMED) {
    own->claimed -= claim->bytes;
  }
  if (claim->state == TB_AWAITS_REQUEST) TAILQ_REMOVE(&own->awaiting_request, claim, link);
  claim->state = TB_UNCLAIMED;
}

static void let_in(tb_room *room, share *own) {
  for (tb_claim *next; (next = TAILQ_FIRST(&own->awaiting_room));) {
    if (own->claimed && own->claimed + next->bytes > room->quota_bytes / own->divisor) return;
    drop(room, next);
    next->state = TB_AWAITS_REQUEST;
    next->lapses_at = tb_now_ns() + own->patience;
    own->claimed += next->bytes;
    TAILQ_INSERT_TAIL(&own->awaiting_request, next, link);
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
  for (share *each = room->shares; each < room->shares + 2; each++) {
    tb_claim *first;
    while ((first = TAILQ_FIRST(&each->awaiting_request)) && first->lapses_at < now)
      drop(room, first);
    let_in(room, each);
  }
  pthread_mutex_unlock(&room->lock);
}

void tb_claim_await(tb_room *room, tb_claim *claim, uint64_t bytes, tb_waiter *waiter) {
  pthread_mutex_lock(&room->lock);
  if (claim->cancelled) {
    tb_wake(waiter);
  } else {
    share *own = &room->shares[claim->is_guess];
    claim->state = TB_AWAITS_ROOM;
    claim->bytes = bytes;
    claim->waiter = waiter;
    TAILQ_INSERT_TAIL(&own->awaiting_room, claim, link);
    room->waiting++;
    let_in(room, own);
  }
  pthread_mutex_unlock(&room->lock);
}

void tb_claim_settle(tb_room *room, tb_claim *claim, uint64_t bytes) {
  pthread_mutex_lock(&room->lock);
  drop(room, claim);
  if (bytes) claim->state = TB_HAS_REQUEST;
  claim->bytes = bytes;
  share *own = &room->shares[claim->is_guess];
  own->claimed += bytes;
  let_in(room, own);
  pthread_mutex_unlock(&room->lock);
}

void tb_claim_cancel(tb_room *room, tb_claim *claim) {
  pthread_mutex_lock(&room->lock);
  claim->cancelled = true;
  if (claim->state == TB_AWAITS_ROOM) {
    drop(room, claim);
    tb_wake(claim->waiter);
    let_in(room, &room->shares[claim->is_guess]);
  }
  pthread_mutex_unlock(&room->lock);
}
