/* How --max-memory is shared out. Sequences, tries and replies are charged to it as they are
 * allocated (core/base/memory.h). What is left, which is at least a quarter, is "free" for
 * requests.
 *
 * Three quarters of the free memory can be reserved, in the budgets below. The last quarter is for
 * requests that come without a reservation or outgrow theirs.
 *
 * A call that waits costs its HTTP/2 window, and about CALL_BYTES of gRPC's own state. For that,
 * gRPC may use half of --max-memory on top. */
#include "server/admission.h"

#include "core/base/clock.h"
#include "core/base/memory.h"

#define SECOND INT64_C(1000000000)
enum { SMALLEST_WINDOW = 1 << 10, LARGEST_WINDOW = 4 << 20, CALL_BYTES = 16 << 10 };

static const struct {
  unsigned divisor; /* the budget is the free memory divided by this */
  int64_t expiry;   /* of a reservation whose client does not send */
} budget_rules[TB_BUDGETS] = {
    [TB_STREAM_BUDGET] = {4, 5 * SECOND},
    [TB_SAMPLE_BUDGET] = {8, SECOND}, /* small requests wait in this one too */
    [TB_FIRST_BUDGET] = {8, SECOND / 10},
    [TB_LONG_BUDGET] = {4, 5 * SECOND}};

void tb_admission_open(tb_admission *admission, const tb_limits *limits) {
  *admission = (tb_admission){.limits = limits,
                              .grpc_quota = grpc_resource_quota_create("requests"),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
  for (int kind = 0; kind < TB_BUDGETS; kind++) {
    TAILQ_INIT(&admission->budgets[kind].awaiting_memory);
    TAILQ_INIT(&admission->budgets[kind].awaiting_request);
  }
  tb_admission_update(admission);
}

/* Requests that outgrow the window need more updates of it, so it is as large as fits. */
int tb_stream_window(const tb_limits *limits) {
  const int64_t window = (int64_t)(limits->memory_bytes / 2 / limits->streams) - CALL_BYTES;
  if (window < SMALLEST_WINDOW) return SMALLEST_WINDOW;
  return window < LARGEST_WINDOW ? (int)window : LARGEST_WINDOW;
}

/* ---- With the lock held -------------------------------------------------------------------- */

/* gRPC does not say how long a message is until it is whole, and a read cannot be taken back. If
 * all requests turn out to be of the largest size, they take four times their budget. */
static uint64_t full_guess(const tb_admission *admission) {
  return admission->limits->message_bytes / 4;
}

/* An empty budget takes a request of any size, or that request would wait for ever. */
static bool fits(const tb_admission *admission, tb_budget_kind kind, uint64_t bytes) {
  const uint64_t reserved = admission->budgets[kind].reserved;
  return !reserved || reserved + bytes <= admission->free_bytes / budget_rules[kind].divisor;
}

static void drop(tb_admission *admission, tb_reservation *reservation) {
  struct tb_budget *budget = &admission->budgets[reservation->budget];
  if (reservation->state == TB_AWAITS_MEMORY) {
    TAILQ_REMOVE(&budget->awaiting_memory, reservation, link);
    admission->waiting--;
  } else if (reservation->state != TB_UNRESERVED) {
    budget->reserved -= reservation->bytes;
  }
  if (reservation->state == TB_AWAITS_REQUEST)
    TAILQ_REMOVE(&budget->awaiting_request, reservation, link);
  reservation->state = TB_UNRESERVED;
}

static void grant(tb_admission *admission, tb_budget_kind kind) {
  struct tb_budget *budget = &admission->budgets[kind];
  tb_reservation *next;
  while ((next = TAILQ_FIRST(&budget->awaiting_memory))) {
    if (kind == TB_SAMPLE_BUDGET) next->bytes = full_guess(admission);
    if (kind == TB_FIRST_BUDGET) next->bytes = admission->first_guess;
    if (!fits(admission, kind, next->bytes)) return;
    drop(admission, next);
    next->state = TB_AWAITS_REQUEST;
    next->expires_at = tb_now_ns() + budget_rules[kind].expiry;
    budget->reserved += next->bytes;
    TAILQ_INSERT_TAIL(&budget->awaiting_request, next, link);
    tb_wake(next->waiter);
  }
}

static void hold(tb_admission *admission, tb_reservation *reservation, tb_budget_kind kind,
                 uint64_t bytes) {
  const tb_budget_kind former = reservation->budget;
  drop(admission, reservation);
  if (kind == TB_FIRST_BUDGET && 8 * bytes > admission->first_guess)
    admission->first_guess = 8 * bytes < full_guess(admission) ? 8 * bytes : full_guess(admission);
  if (bytes) reservation->state = TB_HOLDS_REQUEST;
  reservation->budget = kind;
  reservation->bytes = bytes;
  admission->budgets[kind].reserved += bytes;
  grant(admission, former);
}

/* ---- From outside -------------------------------------------------------------------------- */

void tb_admission_update(tb_admission *admission) {
  const uint64_t all = admission->limits->memory_bytes, in_use = tb_memory_in_use();
  const uint64_t free_bytes = in_use < all - all / 4 ? all - in_use : all / 4;
  const int64_t now = tb_now_ns();
  pthread_mutex_lock(&admission->lock);
  if (free_bytes != admission->free_bytes)
    grpc_resource_quota_resize(admission->grpc_quota, free_bytes + all / 2);
  admission->free_bytes = free_bytes;
  /* Idle streams must not hold up the others for long. So while calls wait, the guess halves each
   * time that one sends nothing, and rises again to well over any request that does come. */
  const struct tb_budget *first_requests = &admission->budgets[TB_FIRST_BUDGET];
  const tb_reservation *oldest = TAILQ_FIRST(&first_requests->awaiting_request);
  if (TAILQ_EMPTY(&first_requests->awaiting_memory))
    admission->first_guess = full_guess(admission);
  else if (oldest && oldest->expires_at < now)
    admission->first_guess /= 2;
  for (tb_budget_kind kind = 0; kind < TB_BUDGETS; kind++) {
    struct tb_budget *budget = &admission->budgets[kind];
    for (tb_reservation *first;
         (first = TAILQ_FIRST(&budget->awaiting_request)) && first->expires_at < now;)
      drop(admission, first);
    grant(admission, kind);
  }
  pthread_mutex_unlock(&admission->lock);
}

void tb_reservation_await(tb_admission *admission, tb_reservation *reservation,
                          tb_budget_kind budget, uint64_t bytes, tb_waiter *waiter) {
  pthread_mutex_lock(&admission->lock);
  if (reservation->cancelled) {
    tb_wake(waiter);
  } else {
    *reservation = (tb_reservation){TB_AWAITS_MEMORY, budget, .bytes = bytes, .waiter = waiter};
    TAILQ_INSERT_TAIL(&admission->budgets[budget].awaiting_memory, reservation, link);
    admission->waiting++;
    grant(admission, budget);
  }
  pthread_mutex_unlock(&admission->lock);
}

void tb_reservation_set(tb_admission *admission, tb_reservation *reservation, tb_budget_kind budget,
                        uint64_t bytes) {
  pthread_mutex_lock(&admission->lock);
  hold(admission, reservation, budget, bytes);
  pthread_mutex_unlock(&admission->lock);
}

void tb_reservation_set_aside(tb_admission *admission, tb_reservation *reservation) {
  pthread_mutex_lock(&admission->lock);
  if (fits(admission, TB_LONG_BUDGET, reservation->bytes))
    hold(admission, reservation, TB_LONG_BUDGET, reservation->bytes);
  pthread_mutex_unlock(&admission->lock);
}

void tb_reservation_cancel(tb_admission *admission, tb_reservation *reservation) {
  pthread_mutex_lock(&admission->lock);
  reservation->cancelled = true;
  if (reservation->state == TB_AWAITS_MEMORY) {
    hold(admission, reservation, reservation->budget, 0);
    tb_wake(reservation->waiter);
  }
  pthread_mutex_unlock(&admission->lock);
}
