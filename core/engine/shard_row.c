/* A sharded row's own side: its plan, and its digests. */
#include "core/engine/shard_row.h"

#include "core/base/error.h"

static uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

/* 0 if the cuts keep any number of the vocabulary's tokens. */
static uint32_t most_kept(tb_cuts cuts, uint32_t vocab_size) {
  return cuts.count < vocab_size || cuts.count == 1 ? cuts.count : 0;
}

static tombola_status check_stages(const tb_chain *chain, tombola_error *error) {
  if (tb_is_outlined(chain)) return TOMBOLA_OK;
  const tb_stage *stage = &chain->stages[chain->outline.end];
  return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                 "shards cannot honour %s%s unless top_k comes before it in the chain",
                 tb_stage_culprit(stage), stage->min_keep > 1 ? " with min_keep" : "");
}

/* Only a top-k that comes before any top-p brings the whole kept set to every shard. */
static tombola_status check_reports(const tb_config *config, const tb_shard_state *self,
                                    tombola_error *error) {
  const tombola_settings *settings = &config->settings;
  const bool has_kept_set = !self->by_frontier && !self->asks_about_nucleus;
  const bool is_processed = settings->logprobs_mode == TOMBOLA_LOGPROBS_PROCESSED;
  if (settings->kept_tokens && !has_kept_set)
    return TB_FAIL(
        error, TOMBOLA_UNSUPPORTED,
        "shards cannot give kept_tokens unless top_k is set, and comes before any top_p");
  if (settings->entropy && !(has_kept_set && is_processed))
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "shards cannot give entropy unless logprobs_mode is processed, and top_k is set "
                   "and comes before any top_p");
  if (settings->logprobs < 0) return TOMBOLA_OK;
  if (is_processed && self->asks_about_nucleus)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "shards cannot give processed logprobs under top_p without top_k before it; set "
                   "top_k, or logprobs_mode to raw");
  if (settings->logprobs_mode == TOMBOLA_LOGPROBS_TEMPERED && (float)settings->dynatemp_range > 0)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "shards cannot give tempered logprobs under dynatemp_range");
  return TOMBOLA_OK;
}

static tombola_status size_digest(const tb_row *row, tb_shard_state *self, tombola_error *error) {
  const tb_config *config = &row->sequence->config;
  const tb_outline *outline = &config->params.chain.outline;
  const uint32_t vocab_size = row->planner->vocab_size;
  const uint32_t first_k = most_kept(outline->before, vocab_size);
  const uint32_t top_k = first_k ? first_k : most_kept(outline->after, vocab_size);
  if (!first_k) TB_TRY(check_stages(&config->params.chain, error));
  const bool reports = config->settings.logprobs >= 0;
  self->by_frontier = !top_k;
  self->asks_about_nucleus = !first_k && outline->top_p != 1;
  TB_TRY(check_reports(config, self, error));
  const tombola_logprobs_mode mode = config->settings.logprobs_mode;
  self->sums_logprobs = reports && (mode != TOMBOLA_LOGPROBS_PROCESSED || self->by_frontier);
  self->raw = reports && (mode == TOMBOLA_LOGPROBS_RAW || mode == TOMBOLA_LOGPROBS_MASKED);
  self->list_size = self->by_frontier ? TB_FRONTIER_SIZE : top_k;
  if (self->sums_logprobs) self->top_size = least((uint32_t)config->settings.logprobs, vocab_size);
  if (self->raw && !self->top_size) self->top_size = 1; /* for the raw maximum */
  const size_t entries = (size_t)self->list_size + self->top_size;
  if (entries > row->planner->logprobs_left)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the step's digest would list more than %d tokens", TOMBOLA_MAX_LOGPROBS);
  row->planner->logprobs_left -= entries;
  /* A later exchange needs three words, for two sums and two counts. */
  const size_t words = entries + (self->raw ? (self->list_size + 1) / 2 : 0);
  self->bytes = sizeof(tb_row_digest) + 8 * (self->sums_logprobs && words < 3 ? 3 : words);
  return TOMBOLA_OK;
}

static tombola_status plan_shard(tb_row *row, tombola_error *error) {
  if ((row->kind != TOMBOLA_DRAW && row->kind != TOMBOLA_PEEK) || row->logits_count != 1)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED, "a sharded row draws or peeks, from one logits row");
  tb_shard_state *self = row->own = TB_ARENA_NEW(row->planner->arena, tb_shard_state, 1);
  if (!self) return TB_NO_MEMORY(error);
  *self = (tb_shard_state){.marks = {{-FLT_MAX, INT32_MAX}}};
  TB_TRY(size_digest(row, self, error));
  if (row->kind == TOMBOLA_DRAW && row->planner->envelope.step->sequences)
    TB_TRY(tb_sequence_reserve(row->sequence, 1, error));
  return tb_plan_slice(row, &self->slice, &self->fingerprint, error);
}

static tombola_status conclude_shard(tb_row *row, tombola_error *error) {
  tb_shard_state *self = row->own;
  if (self->status) return TB_FAIL(error, self->status, "%s", self->message);
  row->outcome->slots = &self->emission.slot;
  row->outcome->token_count = 1;
  return tb_conclude_tokens(row, (tombola_tokens){0}, error);
}

/* The row's kind says whether it commits. */
const tb_row_handler tb_shard_row = {plan_shard, conclude_shard, NULL};

static tb_token_logits list_at(float **next, uint32_t size, bool has_given, uint32_t count) {
  float *start = *next;
  *next += (size_t)size * (has_given ? 3 : 2);
  return (tb_token_logits){(int32_t *)start, start + size,
                           has_given ? start + (size_t)2 * size : NULL, count};
}

tb_digest_parts tb_digest_parts_of(const tb_shard_state *self, tb_row_digest *digest) {
  tb_digest_parts parts = {.masses = (uint64_t *)(digest + 1)};
  parts.counts = (uint32_t *)(parts.masses + 2);
  float *next = (float *)(digest + 1);
  parts.candidates = list_at(&next, self->list_size, self->raw, digest->count);
  parts.top = list_at(&next, self->top_size, false, digest->top_count);
  return parts;
}

/* A slice has no truncation, so its processed distribution serves for tempered logprobs too. */
static tb_operation lister(const tb_row *row, tb_operation_kind kind, bool raw, uint32_t size,
                           tb_token_logits to) {
  const tb_shard_state *self = row->own;
  return (tb_operation){
      .kind = kind,
      .row = &self->slice.row,
      .mode = raw ? tb_reported_mode(row, &self->slice.row) : TOMBOLA_LOGPROBS_PROCESSED,
      .count = kind == TB_TOP ? least(size, self->slice.row.columns) : size,
      .tokens = to.tokens,
      .logits = to.logits};
}

tb_job tb_shard_job(const tb_row *row, tb_row_digest *digest) {
  tb_shard_state *self = row->own;
  const tb_digest_parts parts = tb_digest_parts_of(self, digest);
  tb_operation *operations = self->operations;
  tb_job job = {.row = row->index, .operations = operations, .operation_count = 1};
  self->operands.marks = self->marks;
  self->operands.masses = parts.masses;
  self->operands.given = NULL;
  if (self->phase == TB_CANDIDATES) {
    self->operands.given = parts.candidates.given;
    operations[0] = lister(row, self->by_frontier ? TB_FRONTIER : TB_TOP, false, self->list_size,
                           parts.candidates);
    operations[1] = lister(row, TB_TOP, self->raw, self->top_size, parts.top);
    job.operation_count += self->top_size != 0;
  } else {
    const bool reports = self->phase == TB_LOGPROBS;
    operations[0] =
        lister(row, TB_SUM, reports && self->raw, self->mark_count, (tb_token_logits){0});
    operations[0].ranks = reports ? parts.counts : NULL;
  }
  operations[0].shard = &self->operands;
  return job;
}

void tb_shard_seal(const tb_row *row, const tb_job *job, tb_row_digest *digest) {
  tb_shard_state *self = row->own;
  *digest = (tb_row_digest){self->fingerprint, (int32_t)job->status, job->culprit, 0, 0};
  /* Had the row failed on this shard alone, its digest would be shorter than the others'. */
  const tb_envelope *envelope = &row->planner->envelope;
  if (row->planner->slice.begin < row->planner->slice.end &&
      row->first_logits >= envelope->step->logits.rows)
    *digest = (tb_row_digest){digest->fingerprint, TOMBOLA_INVALID_ARGUMENT, -1, 0, 0};
  if (digest->status || self->phase != TB_CANDIDATES) return;
  digest->count = self->operations[0].count;
  digest->top_count = self->top_size ? self->operations[1].count : 0;
  if (!digest->count) return;
  /* Where its frontier goes on, if another exchange asks for more. */
  const tb_token_logits listed = tb_digest_parts_of(self, digest).candidates;
  self->marks[0] = (tb_mark){listed.logits[listed.count - 1], listed.tokens[listed.count - 1]};
}
