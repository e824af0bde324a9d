/* Rejection sampling: the `token` and `block` rules, as core/draw/acceptance.h defines them. Each
 * task gives its draft's probability. The block that concludes the round walks the rule, and where
 * that refuses a draft, it draws from the residual, max(w * p - q, 0). */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_ROUND_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_ROUND_CUH

#include "core/cuda/kernel/match.cuh"
#include "core/cuda/kernel/report.cuh"
#include "core/draw/acceptance.h"

/* Completes shared.result, for a task that judges a draft. */
COLLECTIVE INLINE void judge_draft() {
  const ranking of = processed();
  /* Another warp looks the draft up meanwhile. */
  const uint32_t draft = (uint32_t)shared.task.draft;
  const float logit = threadIdx.x == WARP ? logit_at(OWN_ROW, draft) : 0;
  if (!threadIdx.x) write_temperature(OWN_ROW, of.max(), shared.result.temperature);
  __syncthreads();
  const uint64_t mass = total_inline(of, BY_MASS);
  if (threadIdx.x == WARP) {
    const float weight =
        of.kept.has(key_of(logit, draft)) ? tb_weight(logit, &of.state().scale) : 0;
    shared.result.mass = mass;
    shared.result.probability = tb_probability(weight, mass);
  }
  __syncthreads();
}

/* ---- The residual of the sum in shared memory ---- */

OUTLINED void add_to_span(uint64_t key) {
  const uint32_t span = position_of(shared.task.view, token_of(key)) / SPAN;
  atomicAdd(reinterpret_cast<unsigned long long *>(span_totals_of(blockIdx.x)) + span,
            (unsigned long long)residual_at(token_of(key), logit_of(key)));
}

COLLECTIVE OUTLINED void total_thin_residual() {
  for (uint32_t span = threadIdx.x; span < span_count_of(shared.task.view); span += THREADS)
    span_totals_of(blockIdx.x)[span] = 0;
  visit_kept(processed(), [](uint64_t key) { add_to_span(key); });
}

/* Fills in this block's span totals, and returns their sum. */
COLLECTIVE INLINE uint64_t total_residual() {
  const ranking target = processed();
  const view &row = target.row();
  if (is_widespread(target)) {
    post_sum(1);
    complete_sum(1);
    visit_listed(target, [](uint64_t key) { add_to_span(key); });
  } else {
    total_thin_residual();
  }
  __syncthreads();
  return block_sum(own_span_totals(row));
}

/* The first of `count` items at which the running sum of their masses passes `mark`, which becomes
 * the part of it that falls within that item. Only rewritten logits leave none, and that gives 0.
 */
template <class MassOf>
COLLECTIVE INLINE uint32_t first_past(uint64_t &mark, uint32_t count, MassOf mass_at) {
  struct found {
    uint64_t mark;
    uint32_t index;
  };
  ROLLED for (uint32_t first = 0; first < count; first += THREADS) {
    const uint32_t index = first + threadIdx.x;
    const uint64_t mass = index < count ? mass_at(index) : 0;
    const running_sum sum = block_running_sum(mass);
    if (mark < sum.total) {
      const found own = {mark - sum.before, index};
      const found passed = broadcast(own.mark < mass, [&] { return own; });
      mark = passed.mark;
      return passed.index;
    }
    mark -= sum.total;
  }
  return 0;
}

/* Takes the span first, and then the token in it, through one copy of the code. */
COLLECTIVE INLINE int32_t draw_residual(uint64_t mass) {
  const view &row = shared.task.view;
  uint64_t mark = tb_residual_mark(&shared.task.noise, mass);
  uint32_t position = 0;
  ROLLED for (uint32_t unit = SPAN; unit; unit /= SPAN) {
    position += unit * first_past(mark, unit == SPAN ? span_count_of(row) : SPAN, [&](uint32_t i) {
                  const uint32_t token = token_at(row, position + i);
                  return unit == SPAN ? span_totals_of(blockIdx.x)[i]
                                      : residual_at(token, logit_at(OWN_ROW, token));
                });
  }
  return token_in(row, key_of(0, token_at(row, position)));
}

/* ---- The rules ---- */

/* Makes the target at a position the task in shared memory, its proposal the second row, and their
 * residual the sum. */
COLLECTIVE INLINE void load_position(uint32_t position, double weight) {
  const tb_cuda_job &job = shared.job;
  const tb_cuda_task *const target = in_global(job.tasks) + position;
  const tb_cuda_result *const results = in_global(job.results) + position;
  const uint32_t apart = job.position_count;
  __syncthreads();
  copy_words(&shared.task, target);
  copy_words(&shared.second_view, &target[apart].view, threadIdx.x - 4 * WARP);
  copy_words(&shared.result, results, threadIdx.x - 6 * WARP);
  if (const uint32_t side = threadIdx.x - 8 * WARP; side < 2) {
    interval kept = {results[side * apart].kept_low, results[side * apart].kept_high};
    const float temperature = results[side * apart].temperature;
    write_temperature((row_index)side, logit_of(kept.high), temperature);
    /* A target's weight that has no mass leaves no residual; a proposal's may still change one. */
    if (!side) kept.low = larger(kept.low, lowest_key(shared.rows[OWN_ROW].mass_floor));
    shared.sum.summands[side] = {kept, shared.rows[side].scale, target[side * apart].drops_head};
  }
  if (threadIdx.x == 9 * WARP) {
    shared.sum.residual_scale = tb_residual_scale_of(weight, results->mass, results[apart].mass);
    shared.sum.kind = SUM_OF_RESIDUALS;
    shared.sum.which = OWN_ROW;
  }
  __syncthreads();
  survey(OWN_ROW);
  if (!threadIdx.x) shared.task.temperature = shared.result.temperature;
  __syncthreads();
}

/* What the first thread finds by reading the probabilities, before any residual. */
struct walk {
  tb_cuda_outcome outcome;
  bool refuses; /* and then fewer drafts than outcome.accepted are accepted */
};

/* Leaves the weight of each number of drafts in shared memory. Under `token` that is 1 until a
 * draft is refused, and then 0. */
INLINE walk walk_drafts() {
  const tb_cuda_job &job = shared.job;
  const tb_cuda_result *const results = in_global(job.results);
  double weight = shared.block_weights[0] = 1;
  uint32_t count = 0;
  ROLLED for (; count < job.draft_count && weight > 0; shared.block_weights[++count] = weight) {
    const uint32_t task = results[count].status ? count : job.position_count + count;
    if (results[task].status) return {end_with(0, task), false};
    const double p = results[count].probability, q = results[task].probability;
    if (!(q > 0)) return {{TOMBOLA_INVALID_ARGUMENT, (int32_t)count, task, 0}, false};
    weight = job.rule == TOMBOLA_RULE_BLOCK
                 ? tb_block_weight(weight, p, q)
                 : tb_token_accepts(p, q, shared.uniforms[count], job.threshold);
  }
  if (!tb_block_accepts(weight, shared.uniforms[count], true, 0))
    return {{TOMBOLA_OK, -1, TB_NO_POSITION, count}, true};
  return {end_with(count, shared.drafts[count - 1].next), false};
}

COLLECTIVE OUTLINED tb_cuda_outcome verify_by_rejection() {
  const tb_cuda_job &job = shared.job;
  /* One thread walks the results, which would otherwise miss the cache one after another. */
  if (threadIdx.x < job.task_count) prefetch_near(job.results + threadIdx.x);
  if (threadIdx.x < job.draft_count) shared.path[threadIdx.x] = (uint8_t)threadIdx.x;
  if (threadIdx.x <= job.draft_count)
    shared.uniforms[threadIdx.x] = tb_acceptance_uniform(job.noise, threadIdx.x);
  __syncthreads();
  const walk walked = broadcast(!threadIdx.x, [] { return walk_drafts(); });
  if (!walked.refuses) return walked.outcome;
  /* A weight of 1 always passes, as at position 0, and under `token`. */
  ROLLED for (uint32_t position = walked.outcome.accepted - 1;; position--) {
    if (shared.uniforms[position] >= shared.block_weights[position]) continue;
    load_position(position, shared.block_weights[position]);
    const uint64_t mass = total_residual();
    if (!tb_block_accepts(shared.block_weights[position], shared.uniforms[position], false, mass))
      continue;
    int32_t token;
    if (RARELY(!mass)) {
      const uint64_t key = shared.task.is_greedy ? processed().kept.low : gumbel_max(processed());
      token = token_in(shared.task.view, key);
    } else {
      token = draw_residual(mass);
    }
    if (RARELY(shared.task.operation_count)) {
      if (shared.task.raw) copy_words(&shared.second_view, shared.task.raw);
      __syncthreads();
      report(token);
    }
    return {TOMBOLA_OK, token, position, position};
  }
}

#endif
