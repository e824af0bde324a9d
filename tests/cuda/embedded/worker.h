/* The tests of this folder run the CUDA back end as an inference worker does: in its own process,
 * on its own streams, over its own device memory. This is the worker that they share. */
#ifndef TOMBOLA_TESTS_CUDA_EMBEDDED_WORKER_H
#define TOMBOLA_TESTS_CUDA_EMBEDDED_WORKER_H

#include "tests/cuda/gpu.h"

enum { PAD = 7 };

static const float first_wins[] = {9, 0}, second_wins[] = {0, 9};

/* A greedy step over device memory, on a stream of its own, with its results on both sides. */
typedef struct tb_worker {
  tb_gpu_arena arena;
  cudaStream_t stream;
  tombola_settings settings;
  tombola_state state;
  tombola_step step;
  tombola_results results;
  int32_t tokens[4];
  tombola_error error;
} tb_worker;

tb_worker *tb_worker_start(const tb_fixture *fixture, const float *logits, uint32_t vocab_size,
                           uint32_t rows);

void tb_worker_end(tb_worker *self);

tombola_status tb_worker_run(tombola *handle, tb_worker *self);

/* Makes each row a sequence with the worker's state. */
void tb_worker_use_sequences(tombola *handle, tb_worker *self);

cudaGraphExec_t tb_worker_capture(tombola *handle, tb_worker *self, uint32_t overlay_capacity);

void tb_worker_replay(tombola *handle, tb_worker *self, cudaGraphExec_t graph);

/* Two rows whose logits fall as ids rise, and whose prompt is the first `seen` tokens. The penalty
 * makes them count up from there, which they do only if every step has its history right. */
tb_worker *tb_counting_worker_start(const tb_fixture *fixture, uint32_t seen);

void tb_assert_counted_to(const tb_fixture *fixture, const tb_worker *self, int32_t token);

#endif
