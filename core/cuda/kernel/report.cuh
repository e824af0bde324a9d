/* Runs the operations of the task in shared memory: logprobs, ranks, the best tokens, and what a
 * shard tells the other shards. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_REPORT_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_REPORT_CUH

#include "core/cuda/kernel/sample.cuh"

INLINE ranking processed() { return {OWN_ROW, {shared.result.kept_low, shared.result.kept_high}}; }

/* `mass` is that of the processed distribution, or 0 if it has not been summed. The same pass
 * reports the entropy, if the operation asks for it. */
COLLECTIVE OUTLINED void find_normalizer(ranking of, bool is_untruncated, uint64_t mass) {
  const tb_cuda_task &task = shared.task;
  const tb_cuda_operation &operation = shared.operations[0];
  const bool is_given = is_untruncated && task.has_normalizer;
  float temperature = is_untruncated ? task.raw_temperature : task.temperature;
  if (RARELY(temperature == 0))
    temperature = run_stages({of, 1}, task.stage_count, task.stage_count + 1).temperature;
  if (RARELY(operation.needs_entropy)) {
    const tb_entropy_sums sums = sum_entropy(of, temperature);
    mass = sums.mass;
    if (!threadIdx.x) operation.report->entropy = (float)tb_entropy(sums);
  } else if (!is_given && (is_untruncated || !mass)) {
    set_temperature(of.which, of.max(), temperature);
    mass = total_mass(of);
  }
  if (!threadIdx.x)
    shared.normalizer = is_given ? tb_normalizer{0, 1, task.log_normalizer}
                                 : tb_normalizer_of(of.max(), temperature, mass);
  __syncthreads();
}

OUTLINED float logprob_of(float logit) { return tb_logprob(logit, &shared.normalizer); }

COLLECTIVE INLINE void measure(const ranking &of, const tb_cuda_operation &operation,
                               int32_t drawn) {
  tb_cuda_slot *const slot =
      operation.measures_drawn && operation.fills_slot ? shared.task.slot : nullptr;
  const auto key_at = [&](uint32_t index) {
    const uint32_t token = operation.measures_drawn ? (uint32_t)drawn
                           : operation.tokens       ? (uint32_t)operation.tokens[index]
                                                    : index;
    return key_of(logit_at(of.which, token), token);
  };
  uint64_t key = 0;
  ROLLED for (uint32_t i = threadIdx.x; i < operation.count; i += THREADS) {
    key = key_at(i);
    const float logprob = of.kept.has(key) ? logprob_of(logit_of(key)) : -INFINITY;
    operation.logprobs[i] = logprob;
    if (slot) slot->logprob = logprob;
  }
  ROLLED for (uint32_t i = 0; operation.ranks && i < operation.count; i++) {
    const uint64_t own =
        broadcast(!threadIdx.x, [&] { return operation.count == 1 ? key : key_at(i); });
    const uint32_t rank = of.kept.has(own) ? count_kept(cut_at_key(of, own + 1)) + 1 : 0;
    if (threadIdx.x) continue;
    operation.ranks[i] = rank;
    if (slot) slot->rank = rank;
  }
}

/* ---- The best tokens ---- */

INLINE tb_cuda_top_entry *top_entries_of(tb_cuda_slot *slot) {
  return reinterpret_cast<tb_cuda_top_entry *>(slot + 1);
}

/* A key has lost the sign of a zero, which a compacted row keeps. Only a dense row is asked for
 * logits as given. */
OUTLINED void write_pick(row_index which, uint32_t index, uint64_t key) {
  const view &row = view_of(which);
  const tb_cuda_operation &operation = shared.operations[0];
  const uint32_t token = token_of(key);
  const float logit = RARELY(logit_of(key) == 0) ? logit_at(which, token) : logit_of(key);
  const bool gives = operation.needs_given && !row.is_sparse;
  operation.picks[index] = {(int32_t)token, logit,
                            RARELY(gives) ? load_logit(row, position_of(row, token)) : 0};
  tb_cuda_slot *const slot = shared.task.slot;
  if (slot && operation.fills_slot && index < slot->top_capacity)
    top_entries_of(slot)[index] = {(int32_t)token, logprob_of(logit)};
}

/* A bitonic network whose comparators all face one way, so that it takes any number of keys. */
COLLECTIVE INLINE void sort_in_global(uint64_t *keys, uint32_t count) {
  ROLLED for (uint32_t run = 1; run < count; run *= 2) {
    ROLLED for (uint32_t gap = run; gap; gap /= 2) {
      ROLLED for (uint32_t pair = threadIdx.x, low; (low = 2 * pair - (pair & (gap - 1))) < count;
                  pair += THREADS) {
        const uint32_t high = low ^ (gap == run ? 2 * gap - 1 : gap);
        if (high >= count) continue;
        const uint64_t first = keys[low], second = keys[high];
        keys[low] = larger(first, second);
        keys[high] = smaller(first, second);
      }
      __syncthreads();
    }
  }
}

/* For more tokens than the threads can hold. */
COLLECTIVE OUTLINED uint32_t pick_many(ranking best) {
  const tb_cuda_operation &operation = shared.operations[0];
  const uint32_t most = operation.keys ? operation.count : 0;
  visit_row(best, [&](uint64_t key) {
    const uint32_t index = atomicAdd(&shared.key_count, 1U);
    if (index < most) operation.keys[index] = key;
  });
  const uint32_t count = smaller(shared.key_count, most);
  if (operation.kind != TB_BEAM_CANDIDATES) sort_in_global(operation.keys, count);
  for (uint32_t i = threadIdx.x; i < count; i += THREADS)
    write_pick(best.which, i, operation.keys[i]);
  return count;
}

COLLECTIVE INLINE uint32_t pick_best(const ranking &of, uint32_t most) {
  if (!most || of.kept.is_empty()) return 0;
  const ranking best = cut_to_count(of, most);
  if (RARELY(!best.is_held())) return pick_many(best);
  const uint64_t key = best.own_held_key();
  const bool is_picked = key && threadIdx.x < most;
  if (is_picked) write_pick(best.which, threadIdx.x, key);
  return (uint32_t)__syncthreads_count(is_picked);
}

/* ---- Shards ---- */

INLINE ranking ahead_of(const ranking &of, tb_mark mark) {
  return cut_at_key(of, key_of(mark.logit, (uint32_t)mark.token) + 1);
}

COLLECTIVE OUTLINED uint32_t pick_frontier(ranking of) {
  const tb_cuda_operation &operation = shared.operations[0];
  uint32_t count = 0;
  for (ranking field = ahead_of(of, *operation.marks);
       count < operation.count && !field.kept.is_empty(); count++) {
    const uint64_t winner = gumbel_max(field);
    if (!winner) break;
    if (!threadIdx.x) write_pick(of.which, count, winner);
    field.kept.low = winner + 1;
  }
  return count;
}

COLLECTIVE OUTLINED void sum_ahead(ranking of) {
  const tb_cuda_operation &operation = shared.operations[0];
  set_temperature(of.which, operation.max, operation.temperature);
  for (uint32_t i = 0; i < operation.count; i++) {
    const ranking ahead = ahead_of(whole_row(of.which, of.max()), operation.marks[i]);
    const uint64_t mass = total_mass(ahead);
    const uint32_t count = operation.ranks ? count_kept(ahead) : 0;
    if (threadIdx.x) continue;
    operation.masses[i] = mass;
    if (operation.ranks) operation.ranks[i] = count;
  }
}

/* ---- All of a task's ---- */

/* `token` is the one drawn or emitted. The processed distribution is shared.result's. */
COLLECTIVE OUTLINED void report(int32_t token) {
  const tb_cuda_task &task = shared.task;
  const tb_cuda_operation &operation = shared.operations[0];
  const float raw_max = task.raw || task.drops_head
                            ? ranking_of(task.raw ? SECOND_ROW : OWN_ROW).max()
                            : processed().max();
  bool has_normalizer = false, is_untruncated = false;
  ROLLED for (uint32_t i = 0; i < task.operation_count; i++) {
    copy_words(shared.operations, in_global(task.operations) + i);
    __syncthreads();
    const ranking of = operation.is_untruncated
                           ? whole_row(task.raw ? SECOND_ROW : OWN_ROW, raw_max)
                           : processed();
    const bool is_known = has_normalizer && is_untruncated == operation.is_untruncated;
    if (operation.needs_normalizer && (!is_known || operation.needs_entropy)) {
      has_normalizer = true;
      is_untruncated = operation.is_untruncated;
      find_normalizer(of, is_untruncated, shared.result.mass);
    }
    uint32_t count = RARELY(operation.needs_size) ? count_kept(of) : 0;
    if (operation.kind == TB_MEASURE)
      measure(of, operation, token);
    else if (RARELY(operation.kind == TB_SUM))
      sum_ahead(of);
    else if (RARELY(operation.kind == TB_FRONTIER))
      count = pick_frontier(of);
    else
      count = pick_best(operation.kind == TB_BEAM_CANDIDATES ? processed() : of, operation.count);
    if (!threadIdx.x) {
      operation.report->normalizer = has_normalizer ? shared.normalizer : tb_normalizer{};
      operation.report->count = count;
      if (task.slot && operation.fills_slot) task.slot->top_count = count;
    }
    __syncthreads();
  }
}

#endif
