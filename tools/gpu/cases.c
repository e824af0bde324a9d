#include "tools/gpu/cases.h"

#include "core/base/dtype.h"

#define TOP_K_TOP_P "top_k=50 top_p=0.9"
#define PENALTIES TOP_K_TOP_P " repetition_penalty=1.2"
#define LLAMA_CPP_CHAIN                                                               \
  "order=llama_cpp top_k=40 top_p=0.95 min_p=0.05 xtc_probability=1 temperature=0.8 " \
  "dry_multiplier=0.8"

/* The main cases have the rows of Llama 3, and a target at each of three batch sizes. */
#define TARGETS(at_1, at_32, at_128)                                    \
  .vocab_size = 128256, .dtype = TOMBOLA_BF16, .batches = {1, 32, 128}, \
  .targets_us = {at_1, at_32, at_128}

/* The sweep looks for cliffs, so many of its batches just overflow an H100's 132 multiprocessors,
 * or a half, a quarter or twice that many. */
#define SWEEP(type, vocab, unaligned, ...)                                                        \
  TB_GPU_SWEEP, TOP_K_TOP_P, .vocab_size = (vocab), .dtype = (type), .is_unaligned = (unaligned), \
      .scale = 1, .batches = {__VA_ARGS__}

/* The host's work does not depend on the vocabulary, and a small one is quick to interpret. On
 * rows this flat, nearly every step adds a new token to each history. */
#define STEADY \
  .vocab_size = 8192, .dtype = TOMBOLA_BF16, .scale = 0.25F, .batches = {128}, .targets_us = {10}

const tb_gpu_case tb_gpu_cases[] = {
    {"read", TB_GPU_READ, "", .scale = 1, TARGETS(0, 0, 0)},
    {"greedy", TB_GPU_STEP, "temperature=0", .scale = 1, TARGETS(5, 8, 16)},
    {"temperature", TB_GPU_STEP, "temperature=0.8", .scale = 1, TARGETS(7, 10, 21)},
    {"top-k-top-p", TB_GPU_STEP, TOP_K_TOP_P, .scale = 1, TARGETS(6.4, 9.4, 21)},
    {"penalties", TB_GPU_STEP, PENALTIES, .scale = 1, TARGETS(8, 12, 26)},
    {"penalties-mask", TB_GPU_STEP, PENALTIES, .has_mask = true, .scale = 1, TARGETS(8, 12, 26)},
    {"logprobs", TB_GPU_STEP, TOP_K_TOP_P " logprobs=5", .scale = 1, TARGETS(11, 16, 30)},
    {"top-p", TB_GPU_STEP, "top_p=0.9", .scale = 1, TARGETS(10, 15, 35)},
    {"top-p-peaked", TB_GPU_STEP, "top_p=0.9", .scale = 2, TARGETS(10, 15, 35)},
    {"top-p-flat", TB_GPU_STEP, "top_p=0.9", .scale = 0.5F, TARGETS(10, 15, 35)},
    {"llama-cpp-chain", TB_GPU_STEP, LLAMA_CPP_CHAIN, .scale = 1, TARGETS(12.8, 18.8, 42)},
    {"drafts-match", TB_GPU_STEP, TOP_K_TOP_P, .drafts = 4, .scale = 1, TARGETS(8, 24, 80)},
    {"drafts-token", TB_GPU_STEP, "rule=token", .drafts = 4, .scale = 1, TARGETS(20, 50, 160)},

    {"sweep-bf16-128256",
     SWEEP(TOMBOLA_BF16, 128256, false, 2, 8, 33, 67, 133, 200, 265, 512, 1024)},
    {"sweep-bf16-32000", SWEEP(TOMBOLA_BF16, 32000, false, 1, 33, 133, 1024)},
    {"sweep-bf16-151936", SWEEP(TOMBOLA_BF16, 151936, false, 1, 67, 200)},
    {"sweep-bf16-262144", SWEEP(TOMBOLA_BF16, 262144, false, 1, 33, 133)},
    {"sweep-f16-50257", SWEEP(TOMBOLA_F16, 50257, false, 1, 67, 265)},
    {"sweep-f16-128256", SWEEP(TOMBOLA_F16, 128256, false, 1, 33, 133)},
    {"sweep-f32-128256", SWEEP(TOMBOLA_F32, 128256, false, 1, 33, 133)},
    {"sweep-f32-262144", SWEEP(TOMBOLA_F32, 262144, false, 1, 67)},
    {"sweep-bf16-128256-unaligned", SWEEP(TOMBOLA_BF16, 128256, true, 1, 33, 133)},
    {"sweep-f16-151936-unaligned", SWEEP(TOMBOLA_F16, 151936, true, 1, 67)},
    {"sweep-f32-50257-unaligned", SWEEP(TOMBOLA_F32, 50257, true, 1, 33, 265)},

    {"submit", TB_GPU_SUBMIT, TOP_K_TOP_P, STEADY},
    {"submit-penalties", TB_GPU_SUBMIT, PENALTIES, STEADY},
};

const size_t tb_gpu_case_count = sizeof tb_gpu_cases / sizeof *tb_gpu_cases;

/* A fixed cost, and 1.35 times as long as the rows take to read at 2.9 TB/s. */
static double sweep_target_us(const tb_gpu_case *which, uint32_t batch) {
  const double bytes = (double)batch * which->vocab_size * (double)tb_dtype_bytes(which->dtype);
  return 6.5 + 1.35 * bytes / 2.9e6;
}

double tb_gpu_target_us(const tb_gpu_case *which, uint32_t batch) {
  if (which->kind == TB_GPU_SWEEP) return sweep_target_us(which, batch);
  for (size_t i = 0; which->batches[i]; i++)
    if (which->batches[i] == batch) return which->targets_us[i];
  return 0;
}
