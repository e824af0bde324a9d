/* Steps of like cost queue in one lane, and the lanes that have steps share the turns' time
 * equally. So however many streams send steps of one cost, those of another keep their share, and
 * nobody needs to know which client a stream belongs to.
 *
 * A step that has not started waits with no thread. One that has started is paused where it is, and
 * stays at the front of its lane, so the next starts only once it ends or outgrows the lane. */
#include "server/turns.h"

#include "core/base/clock.h"
#include "server/workers.h"

enum {
  BRIEF = 100000, /* nanoseconds; each lane reaches four times as far as the one before */
  LANES = 10,
  /* Rows of one size can differ this much in cost, by their settings and their values. */
  MOST_FACTOR = 64,
  FIRST_FACTOR = 4
};
/* A lane that has used less than its share can catch up by this much. */
enum { CREDIT = TB_TICK };

typedef struct tb_lane {
  TAILQ_HEAD(, tb_ticket) waiting;
  int64_t served;
} lane;

struct tb_turns {
  pthread_mutex_t lock;   /* guards all below */
  uint32_t free, waiting; /* one of them is 0 */
  int64_t clock;          /* the most that a lane had been served when it got a turn */
  lane lanes[LANES];
};

tb_turns *tb_turns_create(uint32_t count) {
  tb_turns *turns = calloc(1, sizeof *turns);
  if (!turns) return NULL;
  pthread_mutex_init(&turns->lock, NULL);
  turns->free = count;
  for (int i = 0; i < LANES; i++) TAILQ_INIT(&turns->lanes[i].waiting);
  return turns;
}

void tb_turns_destroy(tb_turns *turns) {
  if (turns) pthread_mutex_destroy(&turns->lock);
  free(turns);
}

uint32_t tb_turns_waiting(tb_turns *turns) {
  pthread_mutex_lock(&turns->lock);
  const uint32_t count = turns->waiting;
  pthread_mutex_unlock(&turns->lock);
  return count;
}

static int64_t cost_of(const tb_ticket *ticket) {
  const int64_t expected = ticket->estimate * (ticket->factor ? ticket->factor : FIRST_FACTOR);
  return expected > ticket->ran ? expected : ticket->ran;
}

/* ---- The lanes, with their lock held ------------------------------------------------------- */

static void choose_lane(tb_turns *turns, tb_ticket *ticket) {
  lane *own = turns->lanes;
  for (int64_t cost = cost_of(ticket) / 4; cost > BRIEF && own < &turns->lanes[LANES - 1]; own++)
    cost /= 4;
  if (own->served < turns->clock - CREDIT) own->served = turns->clock - CREDIT;
  ticket->lane = own;
}

static void take_turn(tb_turns *turns, tb_ticket *ticket) {
  turns->free--;
  ticket->state = TB_HAS_TURN;
  if (turns->clock < ticket->lane->served) turns->clock = ticket->lane->served;
}

static void give_up_turn(tb_turns *turns, tb_ticket *ticket, int64_t used) {
  if (ticket->state != TB_HAS_TURN) return;
  turns->free++;
  ticket->state = TB_NO_TURN;
  ticket->lane->served += used;
}

static void start_waiting(tb_turns *turns, tb_ticket *ticket) {
  choose_lane(turns, ticket);
  if (ticket->paused)
    TAILQ_INSERT_HEAD(&ticket->lane->waiting, ticket, link);
  else
    TAILQ_INSERT_TAIL(&ticket->lane->waiting, ticket, link);
  ticket->state = TB_AWAITS_TURN;
  turns->waiting++;
}

static void stop_waiting(tb_turns *turns, tb_ticket *ticket) {
  TAILQ_REMOVE(&ticket->lane->waiting, ticket, link);
  ticket->state = TB_NO_TURN;
  turns->waiting--;
}

static void rouse(tb_ticket *ticket) {
  if (ticket->paused)
    pthread_cond_signal(ticket->paused);
  else
    tb_wake(ticket->waiter);
}

static void hand_out(tb_turns *turns) {
  while (turns->free && turns->waiting) {
    tb_ticket *next = NULL;
    for (lane *each = turns->lanes; each < turns->lanes + LANES; each++)
      if (!TAILQ_EMPTY(&each->waiting) && (!next || each->served < next->lane->served))
        next = TAILQ_FIRST(&each->waiting);
    if (!next) abort();
    stop_waiting(turns, next);
    take_turn(turns, next);
    rouse(next);
  }
}

/* ---- An attempt ---------------------------------------------------------------------------- */

/* Returns the time since the last call. */
static int64_t count_time(tb_ticket *ticket) {
  const int64_t now = tb_now_ns(), used = now - ticket->since;
  ticket->since = now;
  ticket->ran += used;
  return used;
}

void tb_attempt_begin(tb_workspace *workspace, tb_ticket *ticket) {
  ticket->estimate = ticket->ran = 0;
  ticket->since = tb_now_ns();
  workspace->ticket = ticket;
}

/* Only its own thread changes the state of a ticket that does not wait. */
bool tb_may_start(tb_workspace *workspace, uint64_t nanoseconds) {
  tb_ticket *ticket = workspace->ticket;
  if (!ticket) return true;
  ticket->estimate = (int64_t)nanoseconds;
  const int64_t cost = cost_of(ticket);
  if (cost <= TB_TICK) return true;
  tb_turns *turns = workspace->service->turns;
  pthread_mutex_lock(&turns->lock);
  if (ticket->state == TB_NO_TURN && turns->free) {
    choose_lane(turns, ticket);
    take_turn(turns, ticket);
  }
  const bool was_last = !turns->free;
  pthread_mutex_unlock(&turns->lock);
  if (ticket->state != TB_HAS_TURN) return false;
  if (cost > TB_TICK)
    tb_workers_step_aside(workspace);
  else if (was_last)
    tb_workers_note_crowd(workspace->service->workers);
  return true;
}

static tb_ticket *leave(tb_workspace *workspace) {
  tb_ticket *ticket = workspace->ticket;
  workspace->ticket = NULL;
  return ticket;
}

void tb_attempt_end(tb_workspace *workspace) {
  tb_ticket *ticket = leave(workspace);
  const int64_t used = count_time(ticket);
  if (ticket->estimate) {
    const int64_t factor = 1 + ticket->ran / ticket->estimate;
    ticket->factor = factor < MOST_FACTOR ? factor : MOST_FACTOR;
  }
  if (ticket->state != TB_HAS_TURN) return;
  tb_turns *turns = workspace->service->turns;
  pthread_mutex_lock(&turns->lock);
  give_up_turn(turns, ticket, used);
  hand_out(turns);
  pthread_mutex_unlock(&turns->lock);
}

void tb_attempt_put_off(tb_workspace *workspace, tb_waiter *waiter) {
  tb_ticket *ticket = leave(workspace);
  tb_turns *turns = workspace->service->turns;
  pthread_mutex_lock(&turns->lock);
  ticket->waiter = waiter;
  if (ticket->cancelled)
    rouse(ticket);
  else
    start_waiting(turns, ticket);
  hand_out(turns);
  pthread_mutex_unlock(&turns->lock);
}

void tb_ticket_cancel(tb_turns *turns, tb_ticket *ticket) {
  pthread_mutex_lock(&turns->lock);
  ticket->cancelled = true;
  tb_cancel(&ticket->cancellation);
  if (ticket->state == TB_AWAITS_TURN) {
    stop_waiting(turns, ticket);
    rouse(ticket);
  }
  pthread_mutex_unlock(&turns->lock);
}
