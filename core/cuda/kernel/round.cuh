/* Concludes a round, as core/draw/acceptance.h defines it, from what its tasks found. Every row has
 * been read by then, but only those that the rule reaches can fail it. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_ROUND_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_ROUND_CUH

#include "core/cuda/kernel/task.cuh"

static_assert(TOMBOLA_MAX_DRAFTS < THREADS, "each draft has a thread");

struct verdict {
  tb_cuda_outcome outcome;
  int32_t last;   /* the token after the accepted drafts, or -1 */
  uint32_t draft; /* in thread i: the ith draft accepted */
};

INLINE verdict verdict_of(const tb_cuda_finding &found, uint32_t task) {
  return {{found.status, task, found.token, 0}, found.status ? -1 : found.token, threadIdx.x};
}

/* Accepts some drafts, and ends with the ordinary draw at a place, if there is one. */
INLINE verdict draw_after(const tb_cuda_job &job, uint32_t accepted, uint32_t place) {
  verdict ending = {{TOMBOLA_OK, 0, -1, 0}, -1, threadIdx.x};
  if (place != TB_NO_PLACE) ending = verdict_of(job.tasks[place].finding, place);
  ending.outcome.accepted = accepted;
  return ending;
}

COLLECTIVE INLINE verdict verify_by_match(const tb_cuda_job &job) {
  const tb_draft own =
      threadIdx.x < job.draft_count ? job.drafts[threadIdx.x] : tb_draft{-1, TB_NO_PLACE, 0};
  uint32_t place = 0, accepted = 0, draft = 0;
  while (place != TB_NO_PLACE && !job.tasks[place].finding.status) {
    const bool agrees = own.at == place && own.token == job.tasks[place].finding.token;
    const uint32_t number = (uint32_t)block_max(agrees ? threadIdx.x + 1 : 0);
    if (!number) break;
    if (threadIdx.x == accepted++) draft = number - 1;
    place = job.drafts[number - 1].next;
  }
  verdict ending = draw_after(job, accepted, place);
  ending.draft = draft;
  return ending;
}

/* ---- max(w * p - q, 0) ---- */

struct residual {
  ranking target, proposal;
  tb_scale target_scale, proposal_scale;
  tb_residual_scale scale;
  uint64_t mass;
};

OUTLINED uint64_t residual_at(const residual &left, uint64_t key) {
  const float weight = tb_weight(logit_of(key), &left.target_scale);
  if (weight == 0) return 0;
  return mass_of(tb_residual(weight, weight_at(left.proposal, left.proposal_scale, token_of(key)),
                             &left.scale));
}

/* Of a task that has judged a draft. */
COLLECTIVE INLINE ranking processed_by(const tb_cuda_task &task) {
  return raised(ranking_of(task.shaped), task.finding.cut);
}

COLLECTIVE INLINE residual sum_residual(const tb_cuda_job &job, uint32_t place, double weight) {
  const tb_cuda_task &target = job.tasks[place], &proposal = job.tasks[job.place_count + place];
  residual left;
  left.target = processed_by(target);
  left.proposal = processed_by(proposal);
  left.target_scale = by_mass(left.target, temperature_of(target)).scale;
  left.proposal_scale = by_mass(left.proposal, temperature_of(proposal)).scale;
  left.scale = tb_residual_scale_of(weight, target.finding.mass, proposal.finding.mass);
  uint64_t sum = 0;
  visit_all(left.target, [&](uint64_t key) { sum += residual_at(left, key); });
  left.mass = block_sum(sum);
  return left;
}

/* The key of the token drawn. With one logit for all, keys run in the order of ids. */
COLLECTIVE INLINE uint64_t draw_residual(const residual &left, const tb_cuda_task &task) {
  if (!left.mass) return task.temperature == 0 ? left.target.top : race(left.target, task);
  const auto source = [&](const span &within, auto visit) {
    const uint32_t first = token_of(within.high) / GROUP, last = token_of(within.low) / GROUP;
    const auto is_near = [&](uint64_t key) {
      return token_of(key) / GROUP - first <= last - first;
    };
    visit_some(left.target, is_near, [&](uint64_t key) {
      const uint64_t mass = residual_at(left, key);
      if (mass) visit(key_of(0, token_of(key)), mass);
    });
  };
  const uint64_t key = cross(source, {key_of(0, task.shaped->token_limit - 1), key_of(0, 0),
                                      tb_residual_mark(&task.noise, left.mass) + 1, 0});
  /* There is none only if the logits were rewritten during the step. */
  return key ? key : left.target.top;
}

/* ---- `token` and `block` ---- */

INLINE double p_of(const tb_cuda_job &job, uint32_t draft) {
  return job.tasks[draft].finding.probability;
}
INLINE double q_of(const tb_cuda_job &job, uint32_t draft) {
  return p_of(job, job.place_count + draft);
}

/* What reading a draft's p and q comes to. */
INLINE verdict reach(const tb_cuda_job &job, uint32_t draft) {
  const uint32_t task = job.tasks[draft].finding.status ? draft : job.place_count + draft;
  verdict read = verdict_of(job.tasks[task].finding, task);
  if (!read.outcome.status && !(q_of(job, draft) > 0))
    read.outcome = {TOMBOLA_INVALID_ARGUMENT, task, (int32_t)draft, 0};
  return read;
}

/* Under `block`, the weight of the first `count` drafts. */
INLINE double weight_of(const tb_cuda_job &job, uint32_t count) {
  double weight = 1;
  for (uint32_t i = 0; i < count; i++) weight = tb_block_weight(weight, p_of(job, i), q_of(job, i));
  return weight;
}

/* The token that follows `place` accepted drafts, or -1 if not so many are accepted. A weight of 1
 * always passes, as under `token` and at place 0. */
COLLECTIVE OUTLINED int32_t try_residual(const tb_cuda_job &job, uint32_t place) {
  const double weight = job.rule == TOMBOLA_RULE_BLOCK ? weight_of(job, place) : 1;
  const double uniform = tb_acceptance_uniform(job.noise, place);
  if (uniform >= weight) return -1;
  const residual left = sum_residual(job, place, weight);
  if (!tb_block_accepts(weight, uniform, false, left.mass)) return -1;
  return (int32_t)token_of(draw_residual(left, job.tasks[place]));
}

/* Accepts fewer than `count` drafts. */
COLLECTIVE INLINE verdict refuse(const tb_cuda_job &job, uint32_t count) {
  int32_t token = -1;
  while (token < 0) token = try_residual(job, --count);
  const tb_cuda_task &task = job.tasks[count];
  report(task, processed_by(task), task.finding.mass, token);
  return {{TOMBOLA_OK, 0, -1, count}, token, threadIdx.x};
}

COLLECTIVE INLINE verdict verify_by_chances(const tb_cuda_job &job) {
  const bool by_block = job.rule == TOMBOLA_RULE_BLOCK;
  uint32_t count = 0;
  double weight = 1; /* under `token`, 1 until a draft is refused and then 0 */
  for (; count < job.draft_count && weight > 0; count++) {
    const verdict read = reach(job, count);
    if (read.outcome.status) return read;
    const double p = p_of(job, count), q = q_of(job, count);
    if (by_block)
      weight = tb_block_weight(weight, p, q);
    else
      weight = tb_token_accepts(p, q, tb_acceptance_uniform(job.noise, count), job.threshold);
  }
  if (!tb_block_accepts(weight, tb_acceptance_uniform(job.noise, count), true, 0))
    return refuse(job, count);
  return draw_after(job, count, job.drafts[count - 1].next);
}

COLLECTIVE INLINE verdict verify(const tb_cuda_job &job) {
  return job.rule == TOMBOLA_RULE_MATCH || !job.draft_count ? verify_by_match(job)
                                                            : verify_by_chances(job);
}

#endif
