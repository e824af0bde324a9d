#include "core/draw/beam_top_k.h"

enum { FEW = 12, MOST_BUCKETS = 512 };

static void insertion_sort(tb_beam_candidate *candidates, uint32_t count) {
  for (uint32_t next = 1; next < count; next++) {
    if (!tb_beam_candidate_is_ahead(&candidates[next], &candidates[next - 1])) continue;
    const tb_beam_candidate candidate = candidates[next];
    uint32_t index = next;
    for (; index && tb_beam_candidate_is_ahead(&candidate, &candidates[index - 1]); index--)
      candidates[index] = candidates[index - 1];
    candidates[index] = candidate;
  }
}

/* `spare` has room for as many. */
static void merge_sort(tb_beam_candidate *candidates, uint32_t count, tb_beam_candidate *spare) {
  for (uint32_t start = 0; start < count; start += FEW)
    insertion_sort(candidates + start, count - start < FEW ? count - start : FEW);
  for (uint32_t span = FEW; span < count; span *= 2) {
    for (uint32_t middle = span; middle < count; middle += 2 * span) {
      tb_beam_candidate *to = candidates + middle - span;
      const tb_beam_candidate *left = memcpy(spare, to, span * sizeof *to),
                              *right = candidates + middle;
      const tb_beam_candidate *end = candidates + (count - middle < span ? count : middle + span);
      while (left < spare + span)
        *to++ = right < end && tb_beam_candidate_is_ahead(right, left) ? *right++ : *left++;
    }
  }
}

/* Equal slices of the range of the keys, from the best down. */
typedef struct buckets {
  double best, per_unit;
  uint32_t count;
} buckets;

static buckets buckets_for(const tb_beam_candidate *candidates, uint32_t count) {
  double best = candidates->key, worst = best;
  for (uint32_t i = 1; i < count; i++) {
    best = candidates[i].key > best ? candidates[i].key : best;
    worst = candidates[i].key < worst ? candidates[i].key : worst;
  }
  const uint32_t slices = count < MOST_BUCKETS / 2 ? 2 * count : MOST_BUCKETS;
  return (buckets){best, best > worst ? (slices - 1) / (best - worst) : 0, slices};
}

static inline uint32_t bucket_of(const buckets *slices, const tb_beam_candidate *candidate) {
  return (uint32_t)((slices->best - candidate->key) * slices->per_unit);
}

/* Copies the best `wanted` candidates to `dealt` in order, and perhaps some more. Dealing them into
 * buckets all but sorts them, with no branch to mispredict. Only a crowded bucket needs a real
 * sort, for which `candidates` is overwritten. */
static void sort_best(tb_beam_candidate *candidates, uint32_t count, uint32_t wanted,
                      tb_beam_candidate *dealt) {
  const buckets slices = buckets_for(candidates, count);
  uint32_t starts[MOST_BUCKETS];
  memset(starts, 0, slices.count * sizeof *starts);
  for (uint32_t i = 0; i < count; i++) starts[bucket_of(&slices, &candidates[i])]++;
  for (uint32_t i = 1, total = *starts; i < slices.count; i++) starts[i] = total += starts[i];
  for (uint32_t i = count; i--;)
    dealt[--starts[bucket_of(&slices, &candidates[i])]] = candidates[i];
  uint32_t end = 0;
  for (uint32_t next = 1; end < wanted; next++) {
    const uint32_t start = end;
    end = next < slices.count ? starts[next] : count;
    if (end - start > FEW) merge_sort(dealt + start, end - start, candidates);
  }
  insertion_sort(dealt, end);
}

/* Drops the sorted candidates that are past their group's cap, and returns how many are left. One
 * that is dropped could never come back, since later candidates only push it further behind. */
static uint32_t apply_cap(const tb_beam_groups *groups, tb_beam_candidate *sorted, uint32_t count) {
  uint32_t kept = 0;
  for (uint32_t i = 0; i < count; i++) groups->taken[groups->of_beam[sorted[i].beam]] = 0;
  for (uint32_t i = 0; i < count; i++)
    if (groups->taken[groups->of_beam[sorted[i].beam]]++ < groups->cap) sorted[kept++] = sorted[i];
  return kept;
}

void tb_beam_top_k_settle(tb_beam_top_k *self) {
  if (!self->count) return;
  tb_beam_candidate *sorted = self->candidates + (size_t)2 * self->size;
  uint32_t count = self->groups.of_beam || self->count < self->size ? self->count : self->size;
  sort_best(self->candidates, self->count, count, sorted);
  if (self->groups.of_beam) count = apply_cap(&self->groups, sorted, count);
  self->count = count < self->size ? count : self->size;
  self->settle_at = 2 * self->size;
  memcpy(self->candidates, sorted, self->count * sizeof *sorted);
  if (self->count == self->size) self->bar = sorted[self->count - 1].key;
}

void tb_beam_top_k_add_tokens(tb_beam_top_k *self, const tb_beam_tokens *row) {
  if (self->add_with_keys) {
    self->add_with_keys(self, row);
    return;
  }
  const tb_normalizer normalizer = row->normalizer;
  const double score = self->bounds[row->beam];
  for (size_t at = 0, end = row->count * row->stride; at < end; at += row->stride) {
    const float logit = row->logits[at], logprob = tb_beam_logprob(logit, &normalizer);
    tb_beam_top_k_add(
        self, (tb_beam_candidate){score + logprob, row->beam, row->tokens[at], logit, logprob});
  }
}
