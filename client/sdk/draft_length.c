#include "client/sdk/draft_length.h"

/* A round's counts fade to a third in MEMORY rounds. */
enum { ONE = 1 << 16, MEMORY = 16 };

tb_draft_length tb_draft_length_start(uint32_t most, double cost) {
  /* As if three drafts in four had been accepted. */
  return (tb_draft_length){most, cost > 0 ? 1 + (uint64_t)(cost * ONE) : 0, (uint64_t)3 * ONE, ONE};
}

void tb_draft_length_learn(tb_draft_length *length, uint32_t drafted, uint32_t accepted) {
  if (!drafted) return;
  length->accepted += (uint64_t)accepted * ONE - length->accepted / MEMORY;
  length->refused += (uint64_t)(accepted < drafted) * ONE - length->refused / MEMORY;
}

/* If each draft is accepted with chance a, n of them give 1 + a + ... + a^n tokens for a cost of
 * 1 + n * cost. That ratio has one peak: a draft pays while its own ratio is above the round's. */
uint32_t tb_draft_length_choose(const tb_draft_length *length) {
  if (!length->cost) return length->most;
  const uint64_t chance = length->accepted * ONE / (length->accepted + length->refused);
  uint64_t gain = chance, tokens = ONE + gain;
  uint32_t count = 1;
  for (; count < length->most; count++) {
    gain = gain * chance / ONE;
    if (gain * (ONE + count * length->cost) <= tokens * length->cost) break;
    tokens += gain;
  }
  return count;
}
