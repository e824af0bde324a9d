/* Reads a job's drafts from device memory, as tb_device_drafts defines. The host planned for the
 * most that there could be, so each block fits its copies of the task and the job to those that
 * there are.
 */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_DRAFTS_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_DRAFTS_CUH

#include "core/cuda/kernel/block.cuh"

static_assert(TOMBOLA_MAX_DRAFTS < THREADS, "each draft has a thread");
static_assert(sizeof(tb_cuda_job) <= 2 * WARP * 4, "a warp copies a job in two turns");

/* The first thread below `limit` for which `is_so`, or else `limit`. */
COLLECTIVE INLINE uint32_t first_thread(bool is_so, uint32_t limit) {
  return ~block_max(~(is_so ? smaller((uint32_t)threadIdx.x, limit) : limit));
}

INLINE int32_t load_draft(const tb_cuda_drafts &device_drafts, uint32_t index) {
  if (!device_drafts.are_int64) return static_cast<const int32_t *>(device_drafts.tokens)[index];
  const int64_t token = static_cast<const int64_t *>(device_drafts.tokens)[index];
  return (int32_t)larger<int64_t>(smaller<int64_t>(token, INT32_MAX), -1);
}

INLINE bool is_stop(const tb_cuda_drafts &device_drafts, int32_t token) {
  bool is_found = false;
  ROLLED for (uint32_t i = 0; i < device_drafts.stop_count; i++) is_found |=
      device_drafts.stops[i] == token;
  return is_found;
}

/* Fills in shared.chain, for the job in shared memory. */
COLLECTIVE INLINE void read_chain() {
  const tb_cuda_drafts &device_drafts = shared.job.device_drafts;
  const int32_t token =
      threadIdx.x < device_drafts.most ? load_draft(device_drafts, threadIdx.x) : -1;
  const uint32_t given = device_drafts.count ? (uint32_t)larger(*device_drafts.count, 0) : THREADS;
  const uint32_t length = first_thread(token < 0 || threadIdx.x >= given, device_drafts.most);
  const uint32_t culprit = first_thread((uint32_t)token >= device_drafts.vocab_size, length);
  const uint32_t stop = first_thread(threadIdx.x < length && is_stop(device_drafts, token), length);
  if (threadIdx.x < length) shared.device_drafts.tokens[threadIdx.x] = token;
  if (!threadIdx.x) {
    shared.device_drafts.length = length;
    shared.device_drafts.culprit = culprit;
    shared.device_drafts.stop = stop;
  }
  __syncthreads();
}

/* Fits the task in shared memory to the chain, and tells whether its job can reach it. */
COLLECTIVE INLINE bool fit_task_to_chain() {
  const tb_cuda_job &job = shared.job;
  tb_cuda_task &task = shared.task;
  const loaded_drafts &device_drafts = shared.device_drafts;
  if (device_drafts.culprit < device_drafts.length) return false;
  if (!job.position_count) return device_drafts.stop == job.device_drafts.most;
  const bool is_target = task.index < job.position_count;
  const uint32_t position = is_target ? task.index : task.index - job.position_count;
  if (position > device_drafts.stop || (!is_target && position == device_drafts.length))
    return false;
  if (!threadIdx.x) {
    if (!device_drafts.length) task.noise.purpose = 0;
    if (task.draft >= 0)
      task.draft = position < device_drafts.length ? device_drafts.tokens[position] : -1;
    task.draws = task.draft < 0;
  }
  __syncthreads();
  return true;
}

/* Ends the round in shared memory where the chain does, and gives its drafts their tokens. */
COLLECTIVE INLINE void fit_job_to_chain() {
  const loaded_drafts &device_drafts = shared.device_drafts;
  const uint32_t count =
      smaller(shared.job.draft_count, smaller(device_drafts.length, device_drafts.stop + 1));
  __syncthreads();
  if (threadIdx.x < count) {
    shared.drafts[threadIdx.x].token = device_drafts.tokens[threadIdx.x];
    if (threadIdx.x == device_drafts.stop) shared.drafts[threadIdx.x].next = TB_NO_POSITION;
  }
  if (!threadIdx.x) shared.job.draft_count = count;
}

/* Copies a job, and its drafts, to shared memory. For one warp; a barrier must follow. */
INLINE void load_job(const tb_cuda_job *anywhere) {
  const tb_cuda_job *const job = in_global(anywhere);
  const tb_draft *const drafts = in_global(job->drafts);
  const uint32_t count = job->draft_count;
  copy_words(&shared.job, job, lane());
  copy_words(&shared.job, job, lane() + WARP);
  ROLLED for (uint32_t i = lane(); i < count; i += WARP) shared.drafts[i] = drafts[i];
}

/* Loads a job that has device drafts, and tells whether the task is to be run. */
COLLECTIVE OUTLINED bool load_job_with_drafts() {
  if (!warp()) load_job(shared.task.job);
  __syncthreads();
  read_chain();
  fit_job_to_chain();
  const bool is_reached = fit_task_to_chain();
  if (!is_reached && !threadIdx.x) shared.task.route = TB_ROUTE_UNREACHED;
  return is_reached;
}

/* Tells the host what the chain was, and returns what it makes of the job, if that is not OK. For
 * one warp. */
OUTLINED tb_cuda_outcome conclude_chain() {
  const loaded_drafts &device_drafts = shared.device_drafts;
  int32_t *const read = shared.job.device_drafts.read;
  ROLLED for (uint32_t i = lane(); i < device_drafts.length; i += WARP) read[1 + i] =
      device_drafts.tokens[i];
  if (!lane()) *read = (int32_t)device_drafts.length;
  if (device_drafts.culprit < device_drafts.length)
    return {TOMBOLA_INVALID_ARGUMENT, (int32_t)device_drafts.culprit, TB_NO_POSITION, 0};
  const bool has_ended =
      !shared.job.position_count && device_drafts.stop < shared.job.device_drafts.most;
  return {has_ended ? TOMBOLA_FINISHED : TOMBOLA_OK, -1, TB_NO_POSITION, 0};
}

#endif
