/* Draws under a mask that is costly to make, and asks for as little of it as the draw needs.
 *
 * The mask starts by allowing every token, and loses those that the caller refuses. Two arguments
 * show when the tokens that were never asked about cannot matter.
 *
 * If the settings truncate, the caller is asked about the best tokens, which then make a partial
 * row. That gives the whole row's token or none, whatever the mask holds for those left out.
 *
 * If they do not, the token is the one with the highest score, and a token's noise depends only on
 * its id. So a winner that is allowed also wins under any mask that allows less. Asking about the
 * best tokens as well only saves turns, by clearing away most of the mass that is forbidden. */
#include <math.h>
#include <string.h>

#include "client/sdk/callbacks.h"
#include "client/sdk/transport.h"
#include "core/sequence/branch.h"

enum {
  FIRST_RANKS = 64, /* How many of the best tokens are asked about at first, */
  GROWTH = 4,       /* and how many times more in each later turn. */
  MOST_SHARE = 4,   /* Ranking more than one in this many costs about as much as it can save. */
  WINNERS_A_TURN = 3
};

typedef struct lazy_draw {
  tombola *handle;
  const tombola_lazy_mask *source;
  tombola_step step; /* a peek at the dense row, under `mask` */
  uint32_t *mask, *asked;
  int32_t *best_ids;
  float *best_logits;
  /* Each of the attempts below returns whether there is more to do. If not, either this has a
   * failure, or `token` is the answer. */
  tb_loop_end end;
  int32_t token;
} lazy_draw;

static bool has_bit(const uint32_t *bits, int32_t token) {
  return bits[token / 32] >> token % 32 & 1;
}

/* ---- Asking ---- */

static bool ask_batch(lazy_draw *draw, const int32_t *tokens, uint32_t count) {
  bool allowed[TOMBOLA_MAX_LAZY_BATCH] = {0};
  if (!TB_CALL_BACK(&draw->end, "the lazy mask", draw->source->allows, draw->source->context,
                    tokens, count, allowed)) {
    if (!draw->end.status) draw->end.status = TOMBOLA_FINISHED;
    return false;
  }
  for (uint32_t i = 0; i < count; i++) {
    draw->asked[tokens[i] / 32] |= 1U << tokens[i] % 32;
    draw->mask[tokens[i] / 32] &= ~((uint32_t)!allowed[i] << tokens[i] % 32);
  }
  return true;
}

/* Asks about those of the tokens that are new. NULL stands for all the ids below `count`. */
static bool ask(lazy_draw *draw, const int32_t *tokens, uint32_t count) {
  int32_t batch[TOMBOLA_MAX_LAZY_BATCH];
  for (uint32_t next = 0; next < count;) {
    uint32_t size = 0;
    for (; next < count && size < TOMBOLA_MAX_LAZY_BATCH; next++) {
      batch[size] = tokens ? tokens[next] : (int32_t)next;
      size += !has_bit(draw->asked, batch[size]);
    }
    if (size && !ask_batch(draw, batch, size)) return false;
  }
  return true;
}

/* ---- Attempts ---- */

/* A failure under an incomplete mask says nothing, since it may be a forbidden token's NaN. So only
 * the last attempt, under the whole mask, reports one. */
static tombola_status peek(lazy_draw *draw, const tombola_step *step, tombola_error *error) {
  tombola_status row_status = TOMBOLA_OK;
  const tombola_results results = {
      .size = sizeof results, .statuses = &row_status, .tokens = &draw->token};
  const tombola_status status = tombola_run(draw->handle, step, &results, error);
  return status ? status : row_status;
}

static bool try_winners(lazy_draw *draw) {
  for (int turn = 0; turn < WINNERS_A_TURN && !peek(draw, &draw->step, NULL); turn++) {
    /* A token that wins again after it was refused is forced, over any mask. */
    if (has_bit(draw->asked, draw->token)) return false;
    if (!ask(draw, &draw->token, 1) || has_bit(draw->mask, draw->token)) return false;
  }
  return true;
}

static bool try_best(lazy_draw *draw, uint32_t count, bool needs_only_winner) {
  tombola_sparse_row best;
  if (tombola_compact(draw->handle, &draw->step, count, draw->best_ids, draw->best_logits, &best,
                      NULL))
    return true;
  if (!ask(draw, best.ids, best.count)) return false;
  if (needs_only_winner) return try_winners(draw);
  tombola_step step = draw->step;
  step.logits = (tombola_logits){0};
  step.sparse = &best;
  step.sparse_count = 1;
  return peek(draw, &step, NULL) != TOMBOLA_OK;
}

static bool try_shortcuts(lazy_draw *draw, const tb_chain *chain) {
  const tb_outline *outline = &chain->outline;
  const bool cuts_by_mass = outline->top_p < 1 || outline->before.gap > -INFINITY;
  const bool needs_only_winner =
      tb_is_outlined(chain) && !cuts_by_mass && outline->before.count <= 1;
  /* Any other first stage, such as top-n-sigma, depends on every token that is allowed. */
  if (!needs_only_winner && !cuts_by_mass && !outline->before.count) return true;
  if (needs_only_winner && !try_winners(draw)) return false;
  for (uint32_t count = FIRST_RANKS; count <= draw->step.vocab_size / MOST_SHARE; count *= GROWTH)
    if (!try_best(draw, count, needs_only_winner)) return false;
  return true;
}

/* ---- The call ---- */

static tombola_status find_sequence(tombola *handle, uint64_t id, tb_sequence **sequence,
                                    tombola_error *error) {
  tb_transport *transport;
  TB_TRY(tb_check_embedded(handle, "tombola_peek_lazily", error));
  TB_TRY(tb_idle_transport(handle, &transport, error));
  return tb_sequences_find(transport->sequences, id, sequence, error);
}

tombola_status tombola_peek_lazily(tombola *handle, uint64_t sequence, const float *logits,
                                   uint32_t vocab_size, const tombola_lazy_mask *mask,
                                   int32_t *token, tombola_error *error) {
  if (!token) return TB_INVALID(error, "there is nowhere to put the token");
  *token = -1;
  if (!mask || !mask->allows) return TB_INVALID(error, "the lazy mask has no callback");
  lazy_draw draw = {.handle = handle,
                    .source = mask,
                    .step = {.size = sizeof draw.step,
                             .vocab_size = vocab_size,
                             .logits = {.data = logits, .rows = 1},
                             .row_count = 1,
                             .sequences = &sequence,
                             .kinds = &(tombola_row_kind){TOMBOLA_PEEK}},
                    .end.error = error};
  tb_sequence *found;
  TB_TRY(find_sequence(handle, sequence, &found, error));
  /* An ended sequence and an impossible shape need no mask, and get any step's answer. */
  if (tb_branch_of(found).finish || !logits || !vocab_size || vocab_size > TOMBOLA_MAX_VOCAB_SIZE)
    return peek(&draw, &draw.step, error);

  const size_t words = (vocab_size + 31) / 32, most_ranks = vocab_size / MOST_SHARE;
  draw.mask = tb_malloc(2 * (words + most_ranks) * sizeof *draw.mask);
  if (!draw.mask) return TB_NO_MEMORY(error);
  draw.asked = memset(draw.mask + words, 0, words * sizeof *draw.asked);
  draw.best_ids = (int32_t *)(draw.asked + words);
  draw.best_logits = (float *)(draw.best_ids + most_ranks);
  draw.step.masks = (tombola_masks){.data = memset(draw.mask, 0xFF, words * sizeof *draw.mask),
                                    .rows = 1,
                                    .words = (uint32_t)words};
  if (try_shortcuts(&draw, &found->config.params.chain) && ask(&draw, NULL, vocab_size))
    draw.end.status = peek(&draw, &draw.step, error);
  tb_free(draw.mask);
  if (!draw.end.status) *token = draw.token;
  return draw.end.status;
}
