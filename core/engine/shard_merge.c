/* A sharded row's common side: what follows from all the shards' digests. Their tokens make a
 * sparse row, which the host's back end draws from as it would from any other. */
#include "core/base/error.h"
#include "core/engine/inputs.h"
#include "core/engine/rows.h"
#include "core/engine/shard_row.h"

typedef struct merger {
  const tb_row *row;
  tb_shard_state *self;
  const tb_sampling_params *params;
  tb_arena *arena;
  char *digests;
  size_t stride;
  uint32_t shards;
  tb_backend *host;
  tombola_error *error;
} merger;

static tb_row_digest *digest_of(const merger *now, uint32_t shard) {
  return (tb_row_digest *)(now->digests + shard * now->stride);
}

static tb_digest_parts parts_of(const merger *now, uint32_t shard) {
  return tb_digest_parts_of(now->self, digest_of(now, shard));
}

/* Bad logits are reported as the whole row would report them: by their lowest token. */
static tombola_status check_digests(const merger *now) {
  const tb_row_digest *failed = NULL;
  uint32_t mask = 0;
  for (uint32_t shard = 0; shard < now->shards; shard++) {
    const tb_row_digest *digest = digest_of(now, shard);
    if (!mask) mask = digest->fingerprint.mask;
    if (digest->fingerprint.state != digest_of(now, 0)->fingerprint.state ||
        (digest->fingerprint.mask && digest->fingerprint.mask != mask) ||
        digest->count > now->self->list_size || digest->top_count > now->self->top_size)
      return TB_INVALID(
          now->error,
          "the shards differ in this row's seed, history, settings or mask; give each "
          "the same, with a seed");
    if (digest->status && (!failed || digest->culprit < failed->culprit)) failed = digest;
  }
  if (!failed) return TOMBOLA_OK;
  const tb_job job = {.status = (tombola_status)failed->status,
                      .failed = &now->self->slice.row,
                      .culprit = failed->culprit};
  if (job.status == TOMBOLA_BAD_LOGITS) return tb_describe_job(&job, now->error);
  if (job.status == TOMBOLA_INVALID_ARGUMENT)
    return TB_INVALID(now->error, "a shard has no logits row for this row");
  const bool known = job.status == TOMBOLA_OUT_OF_MEMORY || job.status == TOMBOLA_DEVICE_FAILED;
  return TB_FAIL(now->error, known ? job.status : TOMBOLA_INVALID_ARGUMENT,
                 "a shard could not read its slice: %s", tombola_status_name(job.status));
}

static void append(tb_token_logits *to, tb_token_logits from) {
  if (!from.count) return;
  memcpy(to->tokens + to->count, from.tokens, from.count * sizeof *from.tokens);
  memcpy(to->logits + to->count, from.logits, from.count * sizeof *from.logits);
  if (to->given && from.given)
    memcpy(to->given + to->count, from.given, from.count * sizeof *from.given);
  to->count += from.count;
}

static tombola_status new_list(const merger *now, size_t room, bool has_given,
                               tb_token_logits *list) {
  float *memory = TB_ARENA_NEW(now->arena, float, 3 * room);
  if (!memory) return TB_NO_MEMORY(now->error);
  *list =
      (tb_token_logits){(int32_t *)memory, memory + room, has_given ? memory + 2 * room : NULL, 0};
  return TOMBOLA_OK;
}

static bool is_finite(tb_token_logits list) {
  bool finite = true;
  for (uint32_t i = 0; i < list.count; i++)
    finite &= isfinite(list.logits[i]) && (!list.given || isfinite(list.given[i]));
  return finite;
}

/* Adds the candidates to those of earlier exchanges. Every exchange repeats the top lists. */
static tombola_status gather(const merger *now, bool *may_have_more) {
  tb_shard_state *self = now->self;
  const tb_token_logits earlier = self->candidates;
  size_t candidates = earlier.count, top = 0;
  for (uint32_t shard = 0; shard < now->shards; shard++) {
    candidates += digest_of(now, shard)->count;
    top += digest_of(now, shard)->top_count;
    *may_have_more |= self->by_frontier && digest_of(now, shard)->count == self->list_size;
  }
  if (candidates > self->slice.row.vocab_size || top > self->slice.row.vocab_size)
    return TB_INVALID(now->error, "the digests list more tokens than there are");
  TB_TRY(new_list(now, candidates, self->raw, &self->candidates));
  TB_TRY(new_list(now, top, false, &self->top));
  append(&self->candidates, earlier);
  for (uint32_t shard = 0; shard < now->shards; shard++) {
    append(&self->candidates, parts_of(now, shard).candidates);
    append(&self->top, parts_of(now, shard).top);
  }
  if (is_finite(self->candidates) && is_finite(self->top)) return TOMBOLA_OK;
  return TB_INVALID(now->error, "a digest is damaged: it lists a logit that is not finite");
}

static tombola_status plan_list(const merger *now, tb_token_logits list,
                                const tb_sampling_params *params, tb_plan *plan) {
  const tb_row *row = now->row;
  const uint32_t vocab_size = row->planner->vocab_size;
  *plan = (tb_plan){.row = {.vocab_size = vocab_size,
                            .params = params,
                            .overlay = &tb_no_overlay,
                            .noise = tb_round_noise(row, 0)}};
  const tb_job empty = {.status = TOMBOLA_NOTHING_LEFT, .failed = &plan->row};
  if (!list.count) return tb_describe_job(&empty, now->error);
  const tombola_sparse_row sparse = {
      .ids = list.tokens, .logits = list.logits, .count = list.count};
  return tb_read_sparse("a digest", &sparse, vocab_size, now->arena, &plan->row, now->error);
}

static tombola_status run_on_host(const merger *now, tb_operation *operations, uint32_t count) {
  tb_job job = {.operations = operations, .operation_count = count};
  tb_batch batch = {.jobs = &job, .job_count = 1};
  TB_TRY(now->host->start(now->host, &batch, now->error));
  return job.status ? tb_describe_job(&job, now->error) : TOMBOLA_OK;
}

/* Runs a TB_TOP or a TB_FRONTIER on a list. */
static tombola_status relist(const merger *now, tb_operation_kind kind, tb_token_logits from,
                             uint32_t size, tb_mark ahead_of, tb_token_logits *to) {
  tb_sampling_params params = *now->params;
  tb_plan plan;
  TB_TRY(plan_list(now, from, tb_without_lists(tb_without_truncation(&params)), &plan));
  TB_TRY(new_list(now, size, false, to));
  tb_operation operation = {.kind = kind,
                            .row = &plan.row,
                            .mode = TOMBOLA_LOGPROBS_PROCESSED,
                            .count = size,
                            .tokens = to->tokens,
                            .logits = to->logits,
                            .shard = &(tb_shard_operands){.marks = &ahead_of}};
  TB_TRY(run_on_host(now, &operation, 1));
  to->count = operation.count;
  return TOMBOLA_OK;
}

static const tb_mark behind_all = {-FLT_MAX, INT32_MAX};

static float largest(tb_token_logits list) {
  float max = -FLT_MAX;
  for (uint32_t i = 0; i < list.count; i++) max = list.logits[i] > max ? list.logits[i] : max;
  return max;
}

/* Where a cut ends that keeps the logits of at least the row's largest plus `gap`. */
static tb_mark mark_at_gap(const merger *now, double gap) {
  return (tb_mark){tb_round_up(now->self->max + gap), INT32_MAX};
}

/* Where the chain's cuts by logit end, on either side of its top-p. */
static tb_mark last_mark(const merger *now) {
  const tb_outline *outline = &now->params->chain.outline;
  return mark_at_gap(now, fmax(outline->before.gap, outline->after.gap));
}

/* The row has its token. */
static void ask_for_logprobs(const merger *now) {
  tb_shard_state *self = now->self;
  const tombola_logprobs_mode mode = now->row->sequence->config.settings.logprobs_mode;
  self->phase = self->sums_logprobs ? TB_LOGPROBS : TB_SETTLED;
  if (self->phase == TB_SETTLED) return;
  const int32_t token = self->emission.slot.token;
  uint32_t own = 0;
  while (self->candidates.tokens[own] != token) own++;
  self->marks[0] = mode == TOMBOLA_LOGPROBS_PROCESSED ? last_mark(now) : behind_all;
  self->marks[1] =
      (tb_mark){(self->raw ? self->candidates.given : self->candidates.logits)[own], token};
  self->mark_count = 2;
  self->operands.max = self->raw ? largest(self->top) : self->max;
  self->operands.temperature = self->raw ? 1 : now->params->chain.temperature;
  if (mode == TOMBOLA_LOGPROBS_TEMPERED)
    self->operands.temperature = (float)now->params->tempering.value;
}

static void choose(const merger *now, int32_t token) {
  now->self->emission.slot = TB_EMPTY_SLOT;
  now->self->emission.slot.token = token;
  ask_for_logprobs(now);
}

/* The last of the frontier is the row's first token, which is always in the nucleus. */
static void ask_about_nucleus(const merger *now) {
  tb_shard_state *self = now->self;
  const tb_token_logits *left = &self->frontier;
  if (left->count == 1) {
    choose(now, *left->tokens);
    return;
  }
  self->phase = TB_NUCLEUS;
  self->marks[0] = mark_at_gap(now, now->params->chain.outline.before.gap);
  self->mark_count = left->count < TB_FRONTIER_SIZE ? left->count : TB_FRONTIER_SIZE;
  for (uint32_t i = 1; i < self->mark_count; i++)
    self->marks[i] = (tb_mark){left->logits[i - 1], left->tokens[i - 1]};
  self->operands.max = self->max;
  self->operands.temperature = now->params->chain.outline.top_p_temperature;
}

static tombola_status merge_candidates(const merger *now) {
  tb_shard_state *self = now->self;
  bool may_have_more = false;
  TB_TRY(gather(now, &may_have_more));
  if (may_have_more) return TOMBOLA_OK;
  self->max = largest(self->candidates);
  if (self->asks_about_nucleus) {
    tb_token_logits kept = self->candidates;
    if (!self->by_frontier) TB_TRY(relist(now, TB_TOP, kept, self->list_size, behind_all, &kept));
    TB_TRY(relist(now, TB_FRONTIER, kept, kept.count, last_mark(now), &self->frontier));
    ask_about_nucleus(now);
    return TOMBOLA_OK;
  }
  tb_sampling_params params = *now->params;
  tb_plan plan;
  TB_TRY(plan_list(now, self->candidates, tb_without_lists(&params), &plan));
  TB_TRY(tb_schedule_draw(now->row, &plan, !self->sums_logprobs, &self->emission, now->error));
  if (self->sums_logprobs)
    TB_TRY(tb_schedule_kept_set(now->row, &plan, &self->emission, now->error));
  TB_TRY(run_on_host(now, self->emission.operations, self->emission.operation_count));
  tb_emitted(&self->emission);
  ask_for_logprobs(now);
  return TOMBOLA_OK;
}

static uint64_t mass_ahead_of(const merger *now, uint32_t mark) {
  uint64_t mass = 0;
  for (uint32_t shard = 0; shard < now->shards; shard++) mass += parts_of(now, shard).masses[mark];
  return mass;
}

static void merge_nucleus(const merger *now) {
  tb_token_logits *left = &now->self->frontier;
  const uint64_t nucleus = tb_nucleus_mass(mass_ahead_of(now, 0), now->params->chain.outline.top_p);
  for (uint32_t mark = 1; mark < now->self->mark_count; mark++) {
    if (mass_ahead_of(now, mark) < nucleus) {
      choose(now, *left->tokens);
      return;
    }
    *left = (tb_token_logits){left->tokens + 1, left->logits + 1, NULL, left->count - 1};
  }
  ask_about_nucleus(now);
}

static tombola_status merge_logprobs(const merger *now) {
  tb_shard_state *self = now->self;
  tb_slot *slot = &self->emission.slot;
  const tb_normalizer normalizer =
      tb_normalizer_of(self->operands.max, self->operands.temperature, mass_ahead_of(now, 0));
  slot->logprob = tb_logprob(self->marks[1].logit, &normalizer);
  slot->rank = 1;
  for (uint32_t shard = 0; shard < now->shards; shard++)
    slot->rank += parts_of(now, shard).counts[1];
  self->phase = TB_SETTLED;
  if (!now->row->sequence->config.settings.logprobs) return TOMBOLA_OK;
  tb_token_logits best;
  TB_TRY(relist(now, TB_TOP, self->top, self->top_size, behind_all, &best));
  slot->top_tokens = best.tokens;
  slot->top_logprobs = best.logits;
  for (uint32_t i = 0; i < best.count && best.logits[i] >= self->marks[0].logit; i++)
    slot->top_logprobs[slot->top_count++] = tb_logprob(best.logits[i], &normalizer);
  return TOMBOLA_OK;
}

static tombola_status merge(const merger *now) {
  TB_TRY(check_digests(now));
  if (now->self->phase == TB_CANDIDATES) return merge_candidates(now);
  if (now->self->phase == TB_LOGPROBS) return merge_logprobs(now);
  merge_nucleus(now);
  return TOMBOLA_OK;
}

void tb_shard_merge(const tb_row *row, tb_row_digest *first, size_t stride, uint32_t count,
                    tb_backend *host) {
  tb_shard_state *self = row->own;
  tombola_error error;
  const merger now = {
      row,  self,  &row->sequence->config.params, row->planner->arena, (char *)first, stride, count,
      host, &error};
  self->status = merge(&now);
  self->message = tb_keep_message(now.arena, self->status, &error);
  if (self->status) self->phase = TB_SETTLED;
}
