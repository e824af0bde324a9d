#include "core/draw/contest.h"

static inline bool is_ahead(const tb_entrant *a, const tb_entrant *b) {
  if (__builtin_expect(a->score != b->score, 1)) return a->score > b->score;
  if (a->beam != b->beam) return a->beam < b->beam;
  return tb_ranks_ahead(a->logit, (uint32_t)a->token, b->logit, (uint32_t)b->token);
}

/* The end of the ordered run that starts at `start`. */
static uint32_t run_end(const tb_entrant *entrants, uint32_t start, uint32_t count) {
  uint32_t end = start + 1;
  while (end < count && is_ahead(&entrants[end - 1], &entrants[end])) end++;
  return end < count ? end : count;
}

/* Merges two runs, as far as their best `most`. Returns how many that is. */
static uint32_t merge(const tb_entrant *left, const tb_entrant *middle, const tb_entrant *end,
                      uint32_t most, tb_entrant *to) {
  const tb_entrant *right = middle;
  uint32_t count = 0;
  for (; count < most && left < middle && right < end; count++) {
    const bool takes_right = is_ahead(right, left);
    to[count] = *(takes_right ? right : left);
    right += takes_right;
    left += !takes_right;
  }
  while (count < most && left < middle) to[count++] = *left++;
  while (count < most && right < end) to[count++] = *right++;
  return count;
}

/* A merge sort over the runs that are there: the last settling's winners are one, and so is each
 * row's best. */
void tb_contest_settle(tb_contest *contest) {
  tb_entrant *from = contest->entrants, *to = from + (size_t)2 * contest->size;
  uint32_t count = contest->count;
  for (uint32_t merges = 2; merges > 1;) {
    uint32_t merged = 0;
    merges = 0;
    for (uint32_t start = 0; start < count; merges++) {
      const uint32_t middle = run_end(from, start, count), end = run_end(from, middle, count);
      merged += merge(from + start, from + middle, from + end, contest->size, to + merged);
      start = end;
    }
    tb_entrant *const sorted = to;
    to = from;
    from = sorted;
    count = merged;
  }
  if (from != contest->entrants) memcpy(contest->entrants, from, count * sizeof *from);
  contest->count = count;
  if (count == contest->size) contest->bar = contest->entrants[count - 1].score;
}
