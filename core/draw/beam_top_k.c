#include "core/draw/beam_top_k.h"

enum { FEW = 12, MOST_BUCKETS = 512 };

static void insertion_sort(tb_beam_candidate *candidates, uint32_t count) {
  for (uint32_t next = 1; next < count; next++) {
    if (!tb_beam_candidate_is_ahead(&candidates[next], &candidates[next - 1])) continue;
    const tb_beam_candidate candidate = candidates[next];
    uint32_t place = next;
    for (; place && tb_beam_candidate_is_ahead(&candidate, &candidates[place - 1]); place--)
      candidates[place] = candidates[place - 1];
    candidates[place] = candidate;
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

/* Equal slices of the range of the scores, from the best down. */
typedef struct buckets {
  double best, per_unit;
  uint32_t count;
} buckets;

static buckets buckets_for(const tb_beam_candidate *candidates, uint32_t count) {
  double best = candidates->score, worst = best;
  for (uint32_t i = 1; i < count; i++) {
    best = candidates[i].score > best ? candidates[i].score : best;
    worst = candidates[i].score < worst ? candidates[i].score : worst;
  }
  const uint32_t slices = count < MOST_BUCKETS / 2 ? 2 * count : MOST_BUCKETS;
  return (buckets){best, best > worst ? (slices - 1) / (best - worst) : 0, slices};
}

static inline uint32_t bucket_of(const buckets *slices, const tb_beam_candidate *candidate) {
  return (uint32_t)((slices->best - candidate->score) * slices->per_unit);
}

/* Dealing the entrants into buckets all but sorts them, with no branch to mispredict. Only a
 * crowded bucket needs a real sort. */
void tb_beam_top_k_settle(tb_beam_top_k *beam_top_k) {
  if (!beam_top_k->count) return;
  tb_beam_candidate *candidates = beam_top_k->candidates,
                    *dealt = candidates + (size_t)2 * beam_top_k->size;
  const uint32_t count = beam_top_k->count,
                 winners = count < beam_top_k->size ? count : beam_top_k->size;
  const buckets slices = buckets_for(candidates, count);
  uint32_t starts[MOST_BUCKETS];
  memset(starts, 0, slices.count * sizeof *starts);
  for (uint32_t i = 0; i < count; i++) starts[bucket_of(&slices, &candidates[i])]++;
  for (uint32_t i = 1, total = *starts; i < slices.count; i++) starts[i] = total += starts[i];
  for (uint32_t i = count; i--;)
    dealt[--starts[bucket_of(&slices, &candidates[i])]] = candidates[i];
  uint32_t end = 0;
  for (uint32_t next = 1; end < winners; next++) {
    const uint32_t start = end;
    end = next < slices.count ? starts[next] : count;
    if (end - start > FEW) merge_sort(dealt + start, end - start, candidates);
  }
  insertion_sort(dealt, end);
  memcpy(candidates, dealt, winners * sizeof *dealt);
  beam_top_k->count = winners;
  if (winners == beam_top_k->size) beam_top_k->bar = candidates[winners - 1].score;
}
