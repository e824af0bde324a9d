/* What a back end is asked to do. A job is a pure function of its plans and their logits: it names
 * no sequence, and all that it points to stays unchanged while it runs. */
#ifndef TOMBOLA_CORE_DRAW_JOB_H
#define TOMBOLA_CORE_DRAW_JOB_H

#include "core/draw/chain.h"
#include "core/draw/input.h"
#include "core/draw/noise.h"
#include "core/draw/scalar.h"
#include "tombola/types.h"

/* The settings that shape a distribution, ready for use. */
typedef struct tb_sampling_params {
  uint64_t version;       /* parameters of one version, unless 0, have the same two lists */
  tombola_ranges banned;  /* ascending, apart and not empty; they may pass the vocabulary's end */
  tombola_tokens allowed; /* ascending and distinct; off when ids is NULL */
  tb_penalties penalties;
  float raw_temperature; /* of the raw distribution: 1, except in a search */
  tb_chain chain;
  tb_stage tempering; /* set only if logprobs are tempered: the one stage that they go through */
} tb_sampling_params;

enum { TB_OVERLAY_PADDING = 16, TB_MOST_RECENT = 32 };

/* The tokens that a bias or a penalty touches, ascending, as parallel arrays that may be read up to
 * the next multiple of TB_OVERLAY_PADDING. The next three are the operands of tb_adjust. */
typedef struct tb_overlay {
  uint32_t count;
  int32_t *tokens;
  float *biases, *seen, *counted;
  /* DRY's penalties, which tb_deduct subtracts after tb_adjust. They change wholly with each token,
   * so only a plan's delta has them, and no back end keeps a copy. NULL means zeros. */
  float *deductions;
} tb_overlay;

/* How an overlay has changed lately, so that a back end may keep a copy of it. Any overlay of this
 * version becomes the present one when `changes` replace and add to its entries. An entry of three
 * zeros has no effect. */
typedef struct tb_overlay_log {
  uint64_t version;
  tb_overlay changes; /* at most TB_MOST_RECENT */
  /* A copy that is one version behind can catch up too. Applying `last_changes` to it, and dropping
   * the entries of no effect, gives the `first_count` entries that this version started with.
   * `last_version` is 0 if that is not possible. */
  uint64_t last_version;
  tb_overlay last_changes;
  uint32_t first_count;
} tb_overlay_log;

/* One row, and all that turns it into a distribution. A dense row may have fewer columns than the
 * vocabulary (a drafter's), and then no token id in the plan's lists is past them. */
typedef struct tb_row_plan {
  uint32_t vocab_size, columns;
  tb_row_input input;
  bool may_be_empty; /* A shard's row with nothing left does not fail, but finds no tokens. */
  /* Unless this is OK, the plan stands for an input that was refused with this status. It has
   * nothing left, but this is its status on the device. */
  tombola_status refusal;

  const int32_t *mask; /* NULL is none */
  uint32_t mask_words;
  tombola_memory mask_memory;           /* All else but the input is on the host. */
  tombola_tokens forbidden;             /* at this position only; in any order, and may repeat */
  const struct tb_stop_test *stop_test; /* NULL unless the mask is in device memory */
  const tb_sampling_params *params;
  /* `delta`, if not NULL, replaces and adds to the entries of `overlay`: the effect of earlier
   * drafts, of sequence_bias and of DRY. */
  const tb_overlay *overlay, *delta;
  const tb_overlay_log *log; /* of `overlay`, or NULL */
  /* The job's device drafts from `first_draft` up to `draft_limit` are in the penalty window. Each
   * adds 1 to its token's `seen` and `counted`, after `delta`. */
  uint8_t first_draft, draft_limit;
  tb_noise_key noise;
} tb_row_plan;

/* Stop tokens are forbidden before min_tokens, unless that leaves nothing. Only a back end can tell
 * that of a mask in device memory. If `whole` forbids every token of the vocabulary, the row's
 * forbidden tokens are only the first `others` of `whole`'s, which are those before the stops. */
typedef struct tb_stop_test {
  tb_row_plan whole; /* only what forbids is set */
  size_t others;
} tb_stop_test;

static inline bool tb_is_sparse(const tb_row_plan *plan) { return plan->input.kind == TB_SPARSE; }

typedef enum tb_operation_kind {
  /* Writes tokens[0]. */
  TB_DRAW,
  /* Reads `count` tokens, perhaps none, or takes the whole vocabulary if `tokens` is NULL and the
   * count is not 0. Writes their logprobs, and where given `ranks`, `normalizer`, `entropy`, and
   * in `size` the number of tokens in the distribution. */
  TB_MEASURE,
  /* Writes the best `count` tokens, and their `logprobs` and `logits` where given. Lowers `count`
   * if there are fewer. */
  TB_TOP,
  /* Adds the row's tokens, with their processed logits, to the job's beam top-k, as the
   * continuations of `beam`, scored by the normalizer of `basis` under `mode`. The row has no
   * truncation, and only its first `count` tokens in rank order can matter. */
  TB_BEAM_CANDIDATES,
  /* The row has no truncation. Writes the Gumbel-max winner among the tokens ahead of marks[0],
   * then the winner among those ahead of that one, and so on, with their `logits`. Lowers `count`
   * if it runs out of tokens first. */
  TB_FRONTIER,
  /* The row has no truncation. For each of `count` marks, writes the mass of the tokens ahead of it
   * under `mode`, and their number in `ranks` where given. */
  TB_SUM
} tb_operation_kind;

/* A point in the rank order. Ahead of it are higher logits, and equal ones with lower ids. */
typedef struct tb_mark {
  float logit; /* finite */
  int32_t token;
} tb_mark;

/* What only the operations on shards use. */
typedef struct tb_shard_operands {
  const tb_mark *marks;
  float max, temperature; /* TB_SUM weighs by these; no logit of the row is above `max` */
  uint64_t *masses;
  float *given; /* if not NULL, TB_TOP and TB_FRONTIER write their tokens' logits as given */
} tb_shard_operands;

/* What an operation reads may be where an earlier one of its job writes. All is on the host. */
typedef struct tb_operation {
  tb_operation_kind kind;
  const tb_row_plan *row;
  tombola_logprobs_mode mode; /* the distribution that is measured or ranked */
  uint32_t count;
  int32_t *tokens;
  float *logprobs;
  uint32_t *ranks;
  float *logits;
  tb_normalizer *normalizer;
  float *entropy;
  uint32_t *size;
  uint32_t beam;
  bool reports_kept_set;    /* and so has no part in the device results */
  const tb_row_plan *basis; /* `row` itself, or `row` without its overlay */
  const tb_shard_operands *shard;
} tb_operation;

/* A position in a round: where a target row is, and so where a token may be emitted. */
typedef struct tb_draft_position {
  const tb_row_plan *target;
  const tb_row_plan *proposal; /* q of the draft here, under `token` and `block` */
  /* The first is a TB_DRAW, whose `tokens` gets the token emitted here, however the rule finds it.
   * The rest report on that token, and count only where one is emitted. */
  tb_operation *operations;
  uint32_t operation_count;
} tb_draft_position;

/* Draft i is judged at position `at`; if it is accepted, the round goes on at `next`, or ends if
 * that is TB_NO_POSITION. Under `token` and `block` those are i and i + 1. */
typedef struct tb_draft {
  int32_t token;
  uint32_t at, next;
} tb_draft;

#define TB_NO_POSITION UINT32_MAX

/* A verification, which starts at position 0. acceptance.h defines it, and which rows it reaches:
 * only those can fail it. */
typedef struct tb_round {
  tombola_rule rule;
  double threshold;
  tb_noise_key noise; /* of the round's start, with no purpose */
  const tb_draft_position *positions;
  const tb_draft *drafts; /* under `match`, no two at one position have the same token */
  uint32_t position_count, draft_count;

  uint32_t *path;    /* out: the accepted drafts, in order */
  uint32_t accepted; /* out: their number. One more token is emitted, unless the round ended */
} tb_round;

/* A chain of draft tokens in device memory, which the host has not seen when it plans the job. It
 * plans for `most` of them, with any token in each tb_draft, and the back end reads the real ones.
 * A round that max_tokens cuts short has fewer than `most`; the rest are only read and checked.
 *
 * A round ends where the chain does: the position after the last draft is an ordinary draw, and
 * with no draft at all it has the noise of a plain one. It also ends at an accepted draft that is a
 * stop. Any other job is FINISHED if the chain is shorter than `most`, or has a stop. A draft that
 * is past the vocabulary makes the job INVALID_ARGUMENT, with that draft as culprit and no row at
 * fault. */
typedef struct tb_device_drafts {
  const void *tokens; /* the chain ends before the first that is negative */
  bool are_int64;
  const int32_t *count; /* if not NULL, the chain is no longer than this; below 0 counts as 0 */
  uint32_t most;
  tombola_tokens stops; /* on the host; a draft that is one of them ends the sequence */

  /* Out, whatever the job's status: the chain, with INT32_MAX for any larger token. */
  int32_t *read;
  uint32_t read_count;
} tb_device_drafts;

/* Either a round, or operations on one row, of which only the first may be a draw. In a beam step
 * they are all TB_BEAM_CANDIDATES, each on a row of its own; a row that has nothing left is then no
 * failure, and the back end settles `beam_top_k` at the end. */
typedef struct tb_job {
  uint32_t row; /* of the step */
  tb_operation *operations;
  uint32_t operation_count;
  /* If not 0, the operations come in runs of this many, each on a row of its own, and none draws.
   * The first row that fails fails the job. */
  uint32_t operations_per_row;
  tb_round *round;
  struct tb_beam_top_k *beam_top_k;
  tb_device_drafts *device_drafts; /* or NULL */

  /* Out: OK, BAD_LOGITS, NOTHING_LEFT, OUT_OF_MEMORY; INVALID_ARGUMENT for a draft with q = 0.
   * A refused row gives either its refusal or NOTHING_LEFT. */
  tombola_status status;
  const tb_row_plan *failed; /* the row at fault */
  int32_t culprit;           /* its lowest token that is NaN or +inf; or that draft */
} tb_job;

#endif
