/* A block's shared memory. Whatever all of its threads need to know stands here and not in their
 * registers, of which each has only 64. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_SHARED_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_SHARED_CUH

#include "core/cuda/kernel/keys.cuh"
#include "core/cuda/packet.h"

constexpr uint32_t THREADS = TB_CUDA_THREADS, WARP = 32, WARPS = THREADS / WARP;
constexpr uint32_t CHUNK = TB_CUDA_CHUNK, WINDOW = TB_CUDA_WINDOW, SPAN = TB_CUDA_SPAN,
                   TILE = TB_CUDA_TILE, SHORTLIST = TB_CUDA_SHORTLIST;
constexpr uint32_t WINDOW_BATCH = 5120; /* windows that can be chosen for reading at once */

/* A block works on the row of its task, and at times on a second: the same row as it was given, or
 * a drafter's. */
enum row_index : uint32_t { OWN_ROW, SECOND_ROW };

/* What a block has found out about a row. */
struct row_state {
  /* Once few tokens matter, the block *holds* them, and need not read the row again. These are all
   * the tokens in an interval, in rank order. */
  interval held;
  uint32_t held_count;
  uint64_t held_keys[SHORTLIST];

  tb_scale scale;   /* of its masses, at the temperature so far */
  float mass_floor; /* below this logit every mass is 0; from it up, tb_weight_in_range applies */
  float share_maxima[THREADS]; /* a thread's share is every 512th window */
};

/* 64-bit atomics on shared memory are loops, so a bin's weight is added in halves. */
struct bin {
  uint32_t count, weight_low, weight_high;
};

/* The tokens of a row that count in a sum, and the scale of their masses. */
struct summand {
  interval kept;
  tb_scale scale;
  bool has_higher; /* the row may have logits above those kept, or bad ones */
};

enum sum_kind : uint32_t {
  SUM_OF_ONES,
  SUM_OF_MASSES,
  SUM_OF_RESIDUALS,
  SUM_OF_ENTROPY_TERMS,
  SUM_OF_DEPTHS,
  SUM_OF_SQUARED_DEPTHS,
  LOWEST_LOGIT /* no sum, but shared out as one */
};

/* A sum over a row. Only a residual has a second summand, which is the second row's. */
struct row_sum {
  sum_kind kind;
  row_index which;
  summand summands[2];
  tb_residual_scale residual_scale;
};

struct mass_range {
  uint64_t low, high;
};

/* A job's drafts, as they were read from device memory. */
struct loaded_drafts {
  uint32_t length;
  uint32_t stop, culprit; /* the first stop, and the first that is no token; or else `length` */
  int32_t tokens[TOMBOLA_MAX_DRAFTS];
};

struct block_memory {
  /* Copies of the packet's. */
  tb_cuda_task task;
  tb_cuda_view second_view;
  tb_cuda_grid grid;
  tb_cuda_job job;
  tb_cuda_operation operations[2]; /* the one that is running; or all, on the short way */

  uint64_t partials[WARPS];        /* of a reduction: each warp's value */
  alignas(16) uint64_t message[4]; /* from one thread to the others */

  /* The shortlist, in no order, and what is worked out for each of its keys. */
  alignas(16) uint64_t keys[SHORTLIST];
  uint32_t key_count, window_count;
  float log_noises[SHORTLIST], scores[SHORTLIST];
  union {
    uint64_t weights[SHORTLIST]; /* of the keys that a row holds */
    bin bins[THREADS];
  };
  union {
    uint16_t windows[WINDOW_BATCH];
    float noise[TB_STREAM_MEMBER + 1]
               [SHORTLIST]; /* two Exp(1) values, and 1 if it leads its group */
  };

  row_state rows[2];
  row_sum sum;
  mass_range total;         /* that top-p takes a share of */
  tb_cuda_result result;    /* of the task */
  tb_normalizer normalizer; /* of the operation */

  /* Of a job that has drafts. */
  loaded_drafts device_drafts;
  tb_draft drafts[TOMBOLA_MAX_DRAFTS];
  uint8_t accepted_at[TOMBOLA_MAX_DRAFTS + 1]; /* the draft that each position agrees with */
  uint8_t path[TOMBOLA_MAX_DRAFTS];            /* the accepted drafts, in order */
  double block_weights[TOMBOLA_MAX_DRAFTS + 1], uniforms[TOMBOLA_MAX_DRAFTS + 1]; /* by position */
};

static __shared__ block_memory shared;

#endif
