#include "core/engine/allowed.h"

#include "core/base/sort.h"
#include "core/sequence/token_list.h"

static uint32_t next_in_list(const tb_row_plan *plan, uint32_t token) {
  const tombola_tokens allowed = plan->params->allowed;
  if (!allowed.ids) return token;
  const size_t index = tb_lower_bound(allowed.ids, allowed.count, (int32_t)token);
  return index < allowed.count ? (uint32_t)allowed.ids[index] : plan->vocab_size;
}

static uint32_t next_in_mask(const tb_row_plan *plan, uint32_t token) {
  if (!plan->mask) return token;
  for (; token < plan->vocab_size && token / 32 < plan->mask_words; token = (token | 31) + 1) {
    uint32_t word = UINT32_MAX;
    if (plan->mask_memory == TOMBOLA_HOST) memcpy(&word, plan->mask + token / 32, sizeof word);
    word >>= token % 32;
    if (word) return token + (uint32_t)__builtin_ctz(word);
  }
  return plan->vocab_size;
}

static uint32_t next_unbanned(const tb_row_plan *plan, uint32_t token) {
  const tombola_ranges banned = plan->params->banned;
  for (size_t low = 0, high = banned.count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (token < (uint32_t)banned.items[middle].begin)
      high = middle;
    else if (token >= (uint32_t)banned.items[middle].end)
      low = middle + 1;
    else
      return (uint32_t)banned.items[middle].end;
  }
  return token;
}

uint32_t tb_next_allowed(const tb_row_plan *plan, uint32_t token) {
  const tombola_tokens forbidden = plan->forbidden;
  while (token < plan->vocab_size) {
    const uint32_t next = next_unbanned(plan, next_in_mask(plan, next_in_list(plan, token)));
    if (next > token)
      token = next;
    else if (tb_find_token(forbidden.ids, forbidden.count, (int32_t)token) < forbidden.count)
      token++;
    else
      return token;
  }
  return plan->vocab_size;
}
