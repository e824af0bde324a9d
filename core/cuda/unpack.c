#include "core/cuda/pack.h"
#include "core/cuda/tasks.h"
#include "core/draw/contest.h"

static void unpack_pick(const tb_cuda_operation *from, uint32_t pick, const tb_operation *to,
                        uint32_t place) {
  const tb_cuda_pick *own = &from->picks[pick];
  to->tokens[place] = own->token;
  if (to->logits) to->logits[place] = own->logit;
  if (to->logprobs) to->logprobs[place] = tb_logprob(own->logit, &from->report->normalizer);
  if (from->needs_given) to->shard->given[place] = own->given;
}

static void unpack_frontier(const tb_cuda_operation *from, tb_operation *to) {
  to->count = from->report->count;
  for (uint32_t i = 0; i < to->count; i++) unpack_pick(from, i, to, i);
}

/* A contest whose scores are logits and whose beams are tokens settles in rank order. False if
 * memory runs out. */
static bool unpack_top(const tb_cuda_operation *from, tb_operation *to, tb_arena *scratch) {
  const uint32_t count = to->count = from->report->count;
  if (!count) return true;
  tb_arena_reset(scratch);
  tb_contest order = {.entrants = TB_ARENA_NEW(scratch, tb_entrant, (size_t)4 * count),
                      .size = count,
                      .count = count};
  if (!order.entrants) return false;
  for (uint32_t i = 0; i < count; i++)
    order.entrants[i] =
        (tb_entrant){from->picks[i].logit, (uint32_t)from->picks[i].token, (int32_t)i, 0};
  tb_contest_settle(&order);
  for (uint32_t i = 0; i < count; i++) unpack_pick(from, (uint32_t)order.entrants[i].token, to, i);
  return true;
}

static void unpack_numbers(const tb_cuda_operation *from, const tb_operation *to) {
  if (to->normalizer) *to->normalizer = from->report->normalizer;
  if (!to->count) return;
  if (from->logprobs) memcpy(to->logprobs, from->logprobs, to->count * sizeof *to->logprobs);
  if (from->masses) memcpy(to->shard->masses, from->masses, to->count * sizeof *from->masses);
  if (from->ranks) memcpy(to->ranks, from->ranks, to->count * sizeof *to->ranks);
}

static void unpack_offer(const tb_cuda_operation *from, uint32_t beam, tb_contest *contest) {
  for (const tb_cuda_pick *pick = from->picks; pick < from->picks + from->report->count; pick++)
    tb_contest_offer(contest, beam, pick->token, pick->logit, &from->report->normalizer);
}

static void unpack_operation(const tb_cuda_operation *from, tb_operation *to, tb_job *job,
                             tb_arena *scratch) {
  if (to->kind == TB_DRAW) *to->tokens = from->report->token;
  if (to->kind == TB_MEASURE || to->kind == TB_SUM) unpack_numbers(from, to);
  if (to->kind == TB_FRONTIER) unpack_frontier(from, to);
  if (to->kind == TB_OFFER) unpack_offer(from, to->beam, job->contest);
  if (to->kind == TB_TOP && !unpack_top(from, to, scratch)) job->status = TOMBOLA_OUT_OF_MEMORY;
}

static bool emits_at(const tb_round *round, uint32_t place) {
  for (uint32_t i = 0; i < round->accepted; i++)
    if (round->drafts[round->path[i]].next == place) return true;
  return !place;
}

/* Returns the operations of the next job. */
static const tb_cuda_operation *unpack_job(const tb_cuda_job *from,
                                           const tb_cuda_operation *operations, tb_job *job,
                                           tb_arena *scratch) {
  const tb_cuda_outcome outcome = *from->outcome;
  job->status = (tombola_status)outcome.status;
  job->culprit = outcome.culprit;
  tb_round *round = job->round;
  if (round) round->accepted = job->status ? 0 : outcome.accepted;
  if (round && round->accepted)
    memcpy(round->path, from->path, round->accepted * sizeof *round->path);
  for (tb_task_cursor at = {.job = job}; tb_next_task(&at); operations += at.operation_count) {
    if (at.count - 1 == outcome.failed) job->failed = at.plan;
    if (job->status || (round && !emits_at(round, at.count - 1))) continue;
    for (uint32_t i = 0; i < at.operation_count; i++)
      unpack_operation(&operations[i], &at.operations[i], job, scratch);
  }
  if (job->contest) tb_contest_settle(job->contest);
  return operations;
}

bool tb_packet_read(tb_packet *packet, tb_batch *batch) {
  for (uint32_t i = 0; i < batch->job_count; i++)
    if (packet->jobs[i].outcome->status == TB_CUDA_UNWRITTEN) return false;
  const tb_cuda_operation *operations = packet->operations;
  for (uint32_t i = 0; i < batch->job_count; i++)
    operations = unpack_job(&packet->jobs[i], operations, &batch->jobs[i], &packet->scratch);
  return true;
}
