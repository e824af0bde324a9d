/* Runs a task, once its views are scanned. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_TASK_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_TASK_CUH

#include "core/cuda/kernel/draw.cuh"
#include "core/draw/acceptance.h"

/* `mass` is that of the processed distribution, or 0 if it has not been summed. */
COLLECTIVE INLINE tb_normalizer normalizer_of(const ranking &of, bool raw, const tb_cuda_task &task,
                                              uint64_t mass) {
  if (raw && task.has_normalizer) return {0, 1, task.log_normalizer};
  const float temperature = raw ? task.raw_temperature : temperature_of(task);
  if (raw || !mass) mass = total_of(of, by_mass(of, temperature));
  return tb_normalizer_of(logit_of(of.top), temperature, mass);
}

INLINE uint32_t measured_token(const tb_cuda_operation &operation, uint32_t index, int32_t drawn) {
  if (operation.measures_drawn) return (uint32_t)drawn;
  return operation.tokens ? (uint32_t)operation.tokens[index] : index;
}

COLLECTIVE INLINE void measure(const ranking &of, const tb_normalizer &normalizer,
                               const tb_cuda_operation &operation, int32_t drawn) {
  for (uint32_t i = threadIdx.x; i < operation.count; i += THREADS) {
    const uint32_t token = measured_token(operation, i, drawn);
    const float logit = logit_at(*of.view, token);
    operation.logprobs[i] =
        key_of(logit, token) >= of.cut ? tb_logprob(logit, &normalizer) : -INFINITY;
  }
  for (uint32_t i = 0; operation.ranks && i < operation.count; i++) {
    const uint32_t token = measured_token(operation, i, drawn);
    const uint64_t key = key_of(logit_at(*of.view, token), token);
    const uint64_t ahead = total_of(raised(of, key + 1), by_count());
    if (!threadIdx.x) operation.ranks[i] = key >= of.cut ? (uint32_t)ahead + 1 : 0;
  }
}

/* A key has lost the sign of a zero, which a compacted row keeps. Only a dense row is asked for
 * logits as given. */
OUTLINED void write_pick(const tb_cuda_view &view, const tb_cuda_operation &operation,
                         uint32_t slot, uint64_t key) {
  const uint32_t token = token_of(key);
  const float logit = logit_of(key) == 0 ? logit_at(view, token) : logit_of(key);
  operation.picks[slot] = {(int32_t)token, logit,
                           operation.needs_given && !view.ids ? load_logit(view, token) : 0};
}

COLLECTIVE INLINE uint32_t pick_best(const ranking &of, const tb_cuda_operation &operation) {
  const ranking best = cut_to(of, by_count(), operation.count);
  start_shortlist();
  visit_all(best, [&](uint64_t key) {
    const uint32_t slot = take_slot();
    if (slot < operation.count) write_pick(*of.view, operation, slot, key);
  });
  return smaller(end_shortlist(), operation.count);
}

/* ---- Shards ---- */

INLINE ranking ahead_of(const ranking &of, tb_mark mark) {
  const uint32_t token = (uint32_t)mark.token;
  return raised(of, token > LAST_TOKEN ? cut_at_least(mark.logit) : key_of(mark.logit, token) + 1);
}

COLLECTIVE INLINE uint32_t pick_frontier(const ranking &of, const tb_cuda_task &task,
                                         const tb_cuda_operation &operation) {
  uint32_t count = 0;
  for (ranking field = ahead_of(of, *operation.marks);
       count < operation.count && field.cut <= field.top; count++) {
    const uint64_t winner = race(field, task);
    if (!threadIdx.x) write_pick(*of.view, operation, count, winner);
    field.cut = winner + 1;
  }
  return count;
}

COLLECTIVE INLINE void sum_ahead(const tb_cuda_view *view, const tb_cuda_operation &operation) {
  const ranking whole = ranking_of(view);
  const weighing weigh = {true, tb_scale_of(operation.max, operation.temperature)};
  for (uint32_t i = 0; i < operation.count; i++) {
    const ranking ahead = ahead_of(whole, operation.marks[i]);
    const uint64_t mass = total_of(ahead, weigh),
                   count = operation.ranks ? total_of(ahead, by_count()) : 0;
    if (threadIdx.x) continue;
    operation.masses[i] = mass;
    if (operation.ranks) operation.ranks[i] = (uint32_t)count;
  }
}

/* ---- A task ---- */

/* Runs the operations, `token` being the one drawn or emitted. */
COLLECTIVE OUTLINED void report(const tb_cuda_task &task, const ranking processed, uint64_t mass,
                                int32_t token) {
  tb_cuda_report made = {{}, token, 0};
  const tb_cuda_operation *normalised = nullptr;
  for (const tb_cuda_operation *operation = task.operations;
       operation < task.operations + task.operation_count; operation++) {
    const bool raw = operation->mode == TOMBOLA_LOGPROBS_RAW && operation->kind != TB_DRAW;
    const ranking of = raw ? ranking_of(task.raw) : processed;
    if (operation->needs_normalizer && (!normalised || normalised->mode != operation->mode)) {
      made.normalizer = normalizer_of(of, raw, task, mass);
      normalised = operation;
    }
    made.count = 0;
    if (operation->kind == TB_MEASURE)
      measure(of, made.normalizer, *operation, token);
    else if (operation->kind == TB_SUM)
      sum_ahead(of.view, *operation);
    else if (operation->kind == TB_FRONTIER)
      made.count = pick_frontier(of, task, *operation);
    else if (operation->kind != TB_DRAW && operation->count)
      made.count = pick_best(operation->kind == TB_OFFER ? processed : of, *operation);
    if (!threadIdx.x) *operation->report = made;
  }
}

/* A task that judges a draft reports on it, as if it will be accepted. Only the first thread's
 * `probability` is to be used. */
COLLECTIVE INLINE tb_cuda_finding run_task(const tb_cuda_task &task) {
  ranking of = ranking_of(task.shaped);
  if (of.top >= cut_at_least(INFINITY))
    return {TOMBOLA_BAD_LOGITS, (int32_t)token_of(of.top), 0, 0, 0};
  const bool is_empty = of.top < of.cut;
  if (is_empty && task.if_empty) return {task.if_empty, -1, 0, 0, 0};
  tb_cuda_finding found = {TOMBOLA_OK, task.draft, 0, 0, 0};
  if (!is_empty) {
    const uint64_t winner = truncate_and_draw(of, task);
    if (task.draws) found.token = (int32_t)token_of(winner);
  }
  if (task.draft >= 0) {
    const weighing weigh = by_mass(of, temperature_of(task));
    found.cut = of.cut;
    found.mass = total_of(of, weigh);
    found.probability =
        tb_probability(weight_at(of, weigh.scale, (uint32_t)task.draft), found.mass);
  }
  report(task, of, found.mass, found.token);
  return found;
}

#endif
