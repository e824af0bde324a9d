/* The noise of the Gumbel-max draw.
 *
 * Each token has an Exp(1) value E, and its Gumbel noise is -log(E). The token with the greatest
 * logit + temperature * noise is an exact sample of the softmax. E is a function of the key and the
 * token id alone, through Philox4x32-10 (Salmon et al. 2011), so there is no random state, and a
 * row draws the same token in any batch and on any back end.
 *
 * Tokens come in groups of 64. A group draws its smallest E and the member that has it, the
 * *leader*; every other member adds an Exp(1) of its own. The 64 values are then independent, and
 * one random word bounds the noise of them all, so a draw can skip most groups unopened.
 *
 * Any change here changes tokens, and so TOMBOLA_DRAW_VERSION. */
#ifndef TOMBOLA_CORE_DRAW_NOISE_H
#define TOMBOLA_CORE_DRAW_NOISE_H

#include <stdint.h>

#include "core/draw/inline.h"

/* Token t is member t % TB_GROUP of group t / TB_GROUP. */
enum { TB_GROUP = 64 };

/* All that a draw's noise depends on. */
typedef struct tb_noise_key {
  uint64_t seed;
  uint32_t sample_index;
  uint32_t position;
  uint32_t purpose; /* 0 for a plain draw, or TB_PURPOSE */
} tb_noise_key;

/* Under the `token` and `block` rules, each use of noise at each offset in a round has its own. */
enum { TB_DRAFTING = 1, TB_ACCEPTING = 2, TB_LAST_DRAW = 3 };
#define TB_PURPOSE(use, offset) ((uint32_t)(offset) << 2 | (use))
/* No use is 0, so a round never has this purpose. */
enum { TB_COIN = TB_PURPOSE(0, 1) };

/* Independent streams of words under one key. */
typedef enum tb_noise_stream {
  TB_STREAM_GROUP = 0,  /* word g gives group g's smallest E */
  TB_STREAM_LEADER = 1, /* word g, modulo TB_GROUP, is the member that has it */
  TB_STREAM_MEMBER = 2, /* word t gives how far token t's E is above its leader's */
  TB_STREAM_UNIFORM = 3 /* the first two outputs of counter 0 are 64 uniform bits */
} tb_noise_stream;

/* Defines Philox on a type of 64-bit words or lanes of which only the low halves count, which is
 * what vector multipliers offer. `multiply` gives the 64-bit product of two low halves. */
#define TB_DEFINE_PHILOX(name, wide, multiply)                     \
  TB_INLINE void name(wide state[4], uint64_t seed) {              \
    uint32_t key0 = (uint32_t)seed, key1 = (uint32_t)(seed >> 32); \
    TB_UNROLLED for (int turn = 0; turn < 10; turn++) {            \
      const wide product0 = multiply(state[0], 0xD2511F53U);       \
      const wide product1 = multiply(state[2], 0xCD9E8D57U);       \
      state[0] = (product1 >> 32) ^ state[1] ^ (uint64_t)key0;     \
      state[1] = product1;                                         \
      state[2] = (product0 >> 32) ^ state[3] ^ (uint64_t)key1;     \
      state[3] = product0;                                         \
      key0 += 0x9E3779B9U;                                         \
      key1 += 0xBB67AE85U;                                         \
    }                                                              \
  }

TB_INLINE uint64_t tb_multiply_low(uint64_t a, uint32_t b) {
#ifdef __CUDACC__ /* which would otherwise multiply all 64 bits */
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(a) : "r"((uint32_t)a), "r"(b));
  return a;
#else
  return (uint64_t)(uint32_t)a * b;
#endif
}

TB_DEFINE_PHILOX(tb_philox, uint64_t, tb_multiply_low)

/* Sixteen counters make a run of 64 words, their first outputs first, so that sixteen lanes make
 * the run in order. These take a word's index, or lanes of them. */
#define TB_NOISE_COUNTER(index) ((index) >> 6 << 4 | ((index) & 15))
#define TB_NOISE_OUTPUT(index) ((index) >> 4 & 3)

/* A counter is its number, the position, the sample index, and this. */
TB_INLINE uint32_t tb_noise_label(const tb_noise_key *key, tb_noise_stream stream) {
  return key->purpose << 2 | (uint32_t)stream;
}

TB_INLINE uint32_t tb_noise_word(const tb_noise_key *key, tb_noise_stream stream, uint32_t index) {
  uint64_t state[4] = {TB_NOISE_COUNTER(index), key->position, key->sample_index,
                       tb_noise_label(key, stream)};
  tb_philox(state, key->seed);
  const uint32_t output = TB_NOISE_OUTPUT(index);
  /* A GPU's registers have no index. */
  const uint64_t of_first_pair = output % 2 ? state[1] : state[0];
  const uint64_t of_second_pair = output % 2 ? state[3] : state[2];
  return (uint32_t)(output < 2 ? of_first_pair : of_second_pair);
}

TB_INLINE uint64_t tb_uniform_bits(const tb_noise_key *key) {
  return (uint64_t)tb_noise_word(key, TB_STREAM_UNIFORM, 0) << 32 |
         tb_noise_word(key, TB_STREAM_UNIFORM, 16);
}

/* From 0 up to, but not including, 1. */
TB_INLINE double tb_uniform_of(const tb_noise_key *key) {
  return (double)(tb_uniform_bits(key) >> 11) * 0x1p-53;
}

/* A stage's coin. It depends only on the seed, the sample index and the token's own position, so it
 * is the same in a plain draw, in a draft and in any round that reaches that position. Given the
 * coins, the target is a fixed distribution, and so every rule of verification stays exact. */
TB_INLINE double tb_position_uniform(const tb_noise_key *key) {
  const tb_noise_key own = {key->seed, key->sample_index, key->position + (key->purpose >> 2),
                            TB_COIN};
  return tb_uniform_of(&own);
}

#endif
