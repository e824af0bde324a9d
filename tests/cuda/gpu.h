/* What the back end's tests share: device memory, and a step run beside the CPU's. */
#ifndef TOMBOLA_TESTS_CUDA_GPU_H
#define TOMBOLA_TESTS_CUDA_GPU_H

#include <cuda_runtime_api.h>

#include "tests/support/testing.h"

#define tb_assert_cuda(call) assert_int_equal(call, cudaSuccess)

/* Starts zeroed. Each piece is an allocation of its own, on the current GPU. */
typedef struct tb_gpu_arena {
  void *pieces[16];
  size_t count;
} tb_gpu_arena;

/* A copy that starts `skew` bytes into its allocation and ends where that does. NULL copies zeros.
 */
void *tb_to_gpu(tb_gpu_arena *arena, const void *data, size_t bytes, size_t skew);
void tb_gpu_arena_free(tb_gpu_arena *arena);

/* Waits for the device. */
int32_t *tb_from_gpu(const int32_t *words, size_t count, tb_test_arena *arena);

tombola *tb_open_on(tombola_backend backend, int device);

/* Has every array of the host's that a row of any kind fills. */
tombola_results tb_room_for(const tombola_step *step, uint32_t token_stride, uint32_t top_stride,
                            tb_test_arena *arena);

/* Bit for bit, messages included. */
void tb_assert_same_results(const tombola_step *step, const tombola_results *expected,
                            const tombola_results *actual);

/* TOMBOLA_TRIALS=N makes it N times as many. */
uint32_t tb_trials(uint32_t usual);

/* Moves each of a step's matrices to the GPU, most of the time, and at any alignment. */
void tb_move_inputs(tombola_step *step, tb_random *random, tb_gpu_arena *arena);

/* Runs a step on `cpu`, and with its inputs moved on the fixture's handle. Returns the results that
 * they agree on, having checked the device's copies too. */
tombola_results tb_run_both(const tb_fixture *fixture, tombola *cpu, tombola_step step,
                            uint32_t token_stride, uint32_t top_stride);

#endif
