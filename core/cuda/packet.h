/* A batch as the kernels read it, and the results as they write them. The device can follow every
 * pointer; those marked pinned are the host's too.
 *
 * A job has a task for each logits row that it reads. A task's row is scanned in slices, one block
 * to a slice. The last block to end a task's scan runs the task, and the last to end one of a job's
 * tasks concludes the job. */
#ifndef TOMBOLA_CORE_CUDA_PACKET_H
#define TOMBOLA_CORE_CUDA_PACKET_H

#include "core/draw/backend.h"

enum {
  TB_CUDA_THREADS = 512,     /* in a block */
  TB_CUDA_BLOCKS_PER_SM = 2, /* so that one block's scan hides the latency of another's task */
  TB_CUDA_ALIGNMENT = 16,    /* of vector loads, and of all that is uploaded */

  /* The units of a row, in positions. */
  TB_CUDA_CHUNK = 8,   /* a thread loads one at once */
  TB_CUDA_WINDOW = 64, /* the scan keeps the maximum of each */
  TB_CUDA_SPAN = 512,  /* a sum over the row keeps the total of each */
  TB_CUDA_TILE = 1024, /* a warp scans one at once */

  TB_CUDA_MOST_LEAN_K = 320,          /* a larger top-k would often overflow the shortlist */
  TB_CUDA_SHORTLIST = TB_CUDA_THREADS /* tokens that a block can sort in its shared memory */
};

/* ---- Rows ---- */

/* An overlay. `tokens` is followed by the arrays of biases, of `seen` and of `counted`, and
 * perhaps by that of deductions. An overlay that the device keeps never has those. */
typedef struct tb_cuda_overlay {
  const int32_t *tokens;
  uint32_t count;
  uint32_t has_deductions;
} tb_cuda_overlay;

/* All that forbids, biases or penalises, as in tb_row_plan and tb_sampling_params. */
typedef struct tb_cuda_filter {
  const int32_t *mask, *allowed;
  const int32_t *forbidden; /* ascending, if there is an overlay */
  const tombola_range *banned;
  tb_cuda_overlay overlays[2]; /* the first one's entries replace and add to the second one's */
  uint32_t mask_words, allowed_count, forbidden_count, banned_count;
  tb_penalties penalties;
  uint8_t first_draft, draft_limit;
  bool has_mask, has_allowed;
} tb_cuda_filter;

/* As in tb_stop_test. Both lists of forbidden tokens ascend. */
typedef struct tb_cuda_stop_test {
  tb_cuda_filter whole;
  const int32_t *others;
  uint32_t other_count, vocab_size;
} tb_cuda_stop_test;

/* About the mass of a tile, where a logit of `max` counts for 1. */
typedef struct tb_cuda_estimate {
  float max, mass;
} tb_cuda_estimate;

/* A row, either as it is given or as a filter leaves it.
 *
 * Its tokens lie at *positions*, which are shifted so that every chunk is aligned in memory,
 * however the row is. The *dense part* is the whole chunks, less the tokens that the filter
 * touches. Any other token is *listed*: an overlay's, a draft, one of the few at a ragged end, or a
 * sparse row's.
 */
typedef struct __attribute__((aligned(16))) tb_cuda_view {
  uintptr_t logits; /* the address of position 0, or of a sparse row's first logit */
  /* Written by the scan: the maximum of each window, +inf if it has a bad logit, and after those
   * the logit of each listed token, which thus counts as a window of its own. */
  float *maxima;
  uint32_t first_chunk, chunk_count; /* of the dense part */
  uint32_t window_count;             /* in whole tiles; 0 if there is no dense part */
  uint32_t listed_count;
  int32_t origin;      /* the token at position 0: a multiple of 4,096, less 0 to 7 */
  uint32_t begin, end; /* the row's positions */
  uint8_t dtype;
  bool is_plain; /* it has the grid's type, and its task has nothing else to scan for */
  /* How many of a block's last threads do side work during the scan, such as bounding the noise. */
  uint16_t side_threads;

  /* The scan writes these too, but for a sparse row's tokens. Each may be NULL. */
  uint32_t *listed_tokens;
  uint32_t *open; /* a bit for each position that the filter does not touch */
  /* Above the Gumbel noise of every token of each group from position 0's on, for as many as there
   * are windows, and then of each listed token. There is room for one before the first. */
  float *noise_bounds;
  tb_cuda_estimate *estimates; /* of each tile */
  bool is_sparse;
  bool is_raw; /* NaN and +inf count as -inf, and not as bad */
  tb_cuda_filter filter;
  const tb_cuda_stop_test *stop_test; /* or NULL */
} tb_cuda_view;

/* ---- Tasks ---- */

typedef struct tb_cuda_pick {
  int32_t token;
  float logit, given;
} tb_cuda_pick;

typedef struct tb_cuda_report {
  tb_normalizer normalizer;
  uint32_t count; /* of picks; or the size of the distribution that is measured */
  float entropy;
} tb_cuda_report;

/* Any tb_operation but a draw. Those that list tokens leave them as picks; only those of
 * TB_BEAM_CANDIDATES may be out of order. */
typedef struct tb_cuda_operation {
  tb_operation_kind kind;
  uint32_t count;
  bool is_untruncated; /* reads the task's whole raw view, and not what the chain keeps */
  bool measures_drawn; /* in place of `tokens` */
  bool fills_slot;     /* of the task, if that has one */
  bool needs_normalizer, needs_given, needs_entropy, needs_size;
  float max, temperature; /* as in tb_shard_operands */
  const int32_t *tokens;
  const tb_mark *marks;
  uint64_t *keys; /* room to sort the picks, if they may be more than a shortlist */
  /* Pinned. */
  tb_cuda_report *report;
  float *logprobs;
  uint32_t *ranks;
  tb_cuda_pick *picks;
  uint64_t *masses;
} tb_cuda_operation;

typedef struct tb_cuda_top_entry {
  int32_t token;
  float logprob;
} tb_cuda_top_entry;

/* What a task reports of its token, kept until the job knows its place in the device results. Its
 * top entries follow it. */
typedef struct tb_cuda_slot {
  float logprob;
  uint32_t rank, top_count, top_capacity;
} tb_cuda_slot;

enum { TB_CUDA_UNWRITTEN = -1 };

typedef struct __attribute__((aligned(16))) tb_cuda_outcome {
  int32_t status;  /* TB_CUDA_UNWRITTEN until the job is concluded */
  int32_t token;   /* the one after the accepted drafts, or the culprit; otherwise -1 */
  uint32_t failed; /* the task at fault, or TB_NO_POSITION */
  uint32_t accepted;
} tb_cuda_outcome;

/* The shortest way that a task may try. Each gives what the long way gives. */
typedef enum tb_cuda_route {
  TB_ROUTE_UNREACHED, /* which the kernel finds, if the drafts are on the device */
  TB_ROUTE_LONG,
  TB_ROUTE_UNTRUNCATED,
  TB_ROUTE_TOP_P, /* it draws, and has estimates and no other truncation */
  TB_ROUTE_TOP_K, /* it draws from a short top-k, and needs nothing else of the distribution */
  TB_ROUTE_TOP_K_LOGPROBS /* likewise, and reports on its token by its own view's raw logprobs */
} tb_cuda_route;

typedef struct __attribute__((aligned(16))) tb_cuda_task {
  tb_cuda_view view;
  const struct tb_cuda_job *job; /* NULL if the task is a whole job, and has no drafts */
  uint32_t job_index, row;
  uint32_t index; /* in its job */

  tb_noise_key noise;
  float temperature; /* of the draw; a stage that works one out leaves it in the block's copy */
  /* The chain's outline, for the short routes. */
  float top_p_temperature;
  float top_p_rate; /* log2(e) / top_p_temperature, or 0 if that would need scaling */
  uint32_t top_k;   /* of the cuts before top-p */
  double top_p, gap;
  uint32_t shortlist_count; /* on a route by top-k: the tokens that the draw or the report needs */
  int32_t draft;            /* the token that it judges under `token` or `block`, or -1 */
  uint8_t route;
  bool has_device_drafts;
  bool gap_follows_top_p;
  bool is_greedy, drops_head;
  uint8_t stage_count, last_top_p;
  bool draws;
  bool needs_cut;   /* the processed distribution is measured, so its exact end matters */
  uint8_t if_empty; /* its status if the row has nothing left */

  /* For the general kernel only. */
  uint32_t operation_count;
  const tb_cuda_operation *operations;
  const tb_cuda_view *raw; /* The row as given, masked, or a beam's basis; NULL if `view` serves. */
  tb_cuda_slot *slot;      /* NULL unless its logprobs go to the device */
  double log_normalizer;   /* of a sparse row, if it has one */
  float raw_temperature;   /* 0 if it is worked out, by the stage that follows the chain's last */
  bool has_normalizer;

  tb_stage stages[TB_MOST_STAGES]; /* for the long route */
} tb_cuda_task;

/* ---- Jobs ---- */

/* What a task leaves for its job's conclusion. */
typedef struct __attribute__((aligned(16))) tb_cuda_result {
  int32_t status;
  int32_t token; /* drawn, judged or at fault; otherwise -1 */
  /* Of a task that judges a draft: the draft's chance, and the distribution's keys and mass. */
  double probability;
  uint64_t kept_low, kept_high, mass;
  float temperature;
} tb_cuda_result;

/* As in tb_device_drafts. */
typedef struct tb_cuda_drafts {
  const void *tokens;
  const int32_t *count, *stops;
  int32_t *read; /* pinned: the count, and then the tokens */
  uint32_t most, stop_count, vocab_size;
  bool are_int64;
} tb_cuda_drafts;

/* A round has a task for each position's target, and then one for each proposal. */
typedef struct tb_cuda_job {
  const tb_cuda_task *tasks;
  tb_cuda_result *results; /* of each task */
  const tb_draft *drafts;
  uint32_t *path; /* pinned */
  uint32_t task_count;
  uint32_t position_count, draft_count; /* 0 unless it is a round */
  tombola_rule rule;
  double threshold;
  tb_noise_key noise;
  tb_cuda_drafts device_drafts;
} tb_cuda_job;

/* ---- Launches ---- */

enum {
  TB_CUDA_MOST_BLOCKS = 992, /* the board has a bit for each, and a warp reads it at once */
  TB_CUDA_REQUEST_BYTES = 512
};

/* Where blocks share out their work. It starts as zeros, and is followed by a count of arrivals for
 * each task and then for each job, and a count of unclaimed pieces for each block. */
typedef struct tb_cuda_board {
  uint32_t requests[TB_CUDA_MOST_BLOCKS / 32]; /* a bit for each block that wants help */
  uint32_t tasks_done, slices_taken;
} tb_cuda_board;

/* All that a launch does. Zeros do nothing. */
typedef struct tb_cuda_grid {
  const tb_cuda_task *tasks;
  uint32_t task_count, job_count;
  uint32_t slice_bits;  /* each task has 2^slice_bits slices */
  uint32_t block_count; /* any more that were launched do nothing */
  uint32_t dtype;       /* of the plain rows */
  tb_cuda_board *board;
  tb_cuda_outcome *outcomes; /* pinned; of each job */

  /* For sums over whole rows. Each block that can run a task has its own part of both arrays. */
  uint64_t *span_totals;
  char *requests;
  uint32_t span_count;
  uint32_t piece_bits; /* a block claims 2^piece_bits spans at once */

  tb_device_results device;
  bool has_helpers; /* blocks that have run out of slices stay, to help with sums */
  bool is_lean;     /* the lean kernel can run it, with a block for each slice */
  bool has_device_results, has_device_logprobs;
  uint32_t row_count;
  /* The rows that have no job get their statuses, or all rows get `failure`, in the device results.
   */
  tombola_status failure;
  const tombola_status *statuses; /* as in tb_batch, or NULL */
} tb_cuda_grid;

/* A step kernel's parameter. */
typedef struct tb_cuda_step {
  tb_cuda_grid grid;
  /* A graph cannot change its parameters, so the general kernel takes this in place of `grid`,
   * unless it is NULL. */
  const tb_cuda_grid *standing;
} tb_cuda_step;

/* Lays `changes`, of which a warp holds all, over `base`, and drops the entries of no effect. */
typedef struct tb_cuda_merge {
  tb_cuda_overlay base, changes, merged;
} tb_cuda_merge;

/* The merge kernel's parameter. It has a block for each. */
typedef struct tb_cuda_merges {
  const tb_cuda_merge *items;
} tb_cuda_merges;

#endif
