/* Which steps run. A brief one runs at once. Any other needs one of --threads turns. */
#ifndef TOMBOLA_SERVER_TURNS_H
#define TOMBOLA_SERVER_TURNS_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/methods.h"
#include "server/waiter.h"

typedef struct tb_turns tb_turns;

/* A call, as it takes turns. Starts zeroed. Times are in nanoseconds. */
typedef struct tb_ticket {
  atomic_bool cancelled;
  tb_cancellation cancellation;
  int64_t estimate; /* of the request under way; 0 if it has none */
  int64_t ran, since;
  int64_t factor; /* by which its last step outran its estimate; 0 before the first */

  /* The lock of the turns guards these. */
  enum { TB_NO_TURN, TB_AWAITS_TURN, TB_HAS_TURN } state;
  struct tb_lane *lane;
  TAILQ_ENTRY(tb_ticket) link;
  pthread_cond_t *paused; /* where its thread waits, if it has one */
  tb_waiter *waiter;      /* otherwise */
} tb_ticket;

/* NULL if memory runs out. */
tb_turns *tb_turns_create(uint32_t count);
/* Accepts NULL. */
void tb_turns_destroy(tb_turns *turns);
uint32_t tb_turns_waiting(tb_turns *turns);

/* These surround each attempt to answer a request. In between, the thread has a pace, which pauses
 * its work for others' turns and stops it if the call is cancelled. */
void tb_attempt_begin(tb_workspace *workspace, tb_ticket *ticket);
void tb_attempt_end(tb_workspace *workspace);

/* Comes before work that should take so long. After a no, the method changes nothing and returns
 * TB_LATER. Outside an attempt, the answer is yes. */
bool tb_may_start(tb_workspace *workspace, uint64_t nanoseconds);

/* Takes the place of tb_attempt_end after TB_LATER. Wakes `waiter` for the next attempt. */
void tb_attempt_put_off(tb_workspace *workspace, tb_waiter *waiter);

/* From now on it waits for nothing, and its work stops. Any thread may call this. */
void tb_ticket_cancel(tb_turns *turns, tb_ticket *ticket);

#endif
