#include "core/engine/device_drafts.h"

#include "core/base/error.h"
#include "core/engine/plan.h"

/* Names the setting that needs the drafts on the host; NULL if the back end can follow them alone.
 */
static const char *what_needs_the_host(const tb_sequence *sequence, const tombola_drafts *drafts) {
  const tb_config *config = &sequence->config;
  if (drafts->parents) return "a tree";
  if (sequence->catalog) return "a trie";
  if (config->stop_sequences.count) return "stop_sequences";
  if (config->bad_words.count) return "bad_words";
  if (config->sequence_bias.count && config->sequence_bias.items->key != TB_NO_LEAD)
    return "sequence_bias";
  if (tb_dry_is_on(&config->dry)) return "dry_multiplier";
  if (sequence->token_counts.penalty_window.exempt.count) return "penalty_exempt";
  if (config->settings.thinking_budget >= 0) return "thinking_budget";
  if (config->settings.loop_period) return "loop_period";
  return config->settings.no_repeat_ngram ? "no_repeat_ngram" : NULL;
}

/* A row's part of the matrix, which may be on the device or on the host. */
static tb_device_drafts chain_in(const tombola_device_drafts *matrix, uint32_t row, size_t most) {
  const size_t start = row * (matrix->stride ? matrix->stride : matrix->width);
  return (tb_device_drafts){.tokens = matrix->tokens64 ? (const void *)(matrix->tokens64 + start)
                                                       : matrix->tokens + start,
                            .are_int64 = matrix->tokens64,
                            .count = matrix->counts ? matrix->counts + row : NULL,
                            .most = (uint32_t)most};
}

/* Reads a chain that is on the host, as the back end would, and returns its length. */
static size_t read_chain(const tb_device_drafts *chain, int32_t *tokens) {
  size_t count = 0;
  for (; count < chain->most && (!chain->count || (int64_t)count < *chain->count); count++) {
    const int64_t token = chain->are_int64 ? ((const int64_t *)chain->tokens)[count]
                                           : ((const int32_t *)chain->tokens)[count];
    if (token < 0) break;
    tokens[count] = token < INT32_MAX ? (int32_t)token : INT32_MAX;
  }
  return count;
}

static tombola_status download(tb_planner *planner, const char *reason, tombola_error *error) {
  /* A download would be too early: the graph that writes the drafts may not have been launched. */
  if (planner->envelope.replayed)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "a row with %s needs its device_drafts on the host, which a prepared step "
                   "cannot wait for; use tombola_submit",
                   reason);
  if (planner->downloaded.width) return TOMBOLA_OK;
  return planner->backend->download_drafts(planner->backend, planner->envelope.step,
                                           &planner->downloaded, error);
}

static tombola_status leave_to_back_end(const tb_row *row, size_t most, int32_t *tokens,
                                        tombola_error *error) {
  const tombola_settings *settings = &row->sequence->config.settings;
  tb_device_drafts *chain = TB_ARENA_NEW(row->planner->arena, tb_device_drafts, 1);
  if (!chain) return TB_NO_MEMORY(error);
  *chain = chain_in(&row->planner->envelope.step->device_drafts, row->index, most);
  if (!settings->ignore_stop_tokens) chain->stops = settings->stop_tokens;
  chain->read = tokens;
  for (size_t i = 0; i < most; i++) tokens[i] = TB_UNSEEN_TOKEN;
  row->job->device_drafts = chain;
  return TOMBOLA_OK;
}

tombola_status tb_plan_device_drafts(const tb_row *row, tombola_drafts *drafts,
                                     tombola_error *error) {
  const size_t most = drafts->tokens.count;
  int32_t *tokens = TB_ARENA_NEW(row->planner->arena, int32_t, most);
  if (!tokens) return TB_NO_MEMORY(error);
  drafts->tokens.ids = tokens;
  const char *reason = what_needs_the_host(row->sequence, drafts);
  if (!reason) return leave_to_back_end(row, most, tokens, error);
  TB_TRY(download(row->planner, reason, error));
  const tb_device_drafts chain = chain_in(&row->planner->downloaded, row->index, most);
  drafts->tokens.count = read_chain(&chain, tokens);
  return tb_check_drafts(row, drafts->tokens, error);
}

tombola_status tb_conclude_device_drafts(const tb_row *row, tombola_error *error) {
  const tb_job *job = row->job;
  const tombola_tokens read = {job->device_drafts->read, job->device_drafts->read_count};
  TB_TRY(tb_check_drafts(row, read, error));
  tb_draft *drafts = job->round ? (tb_draft *)job->round->drafts : NULL; /* the row's own */
  tb_branch branch = tb_branch_of(row->sequence);
  for (size_t i = 0; i < read.count && !branch.finish; i++) {
    tb_branch_advance(&branch, read.ids[i]);
    if (drafts) drafts[i].token = read.ids[i];
    if (drafts && branch.finish) drafts[i].next = TB_NO_POSITION;
  }
  if (job->status != TOMBOLA_FINISHED) return TOMBOLA_OK;
  row->outcome->finish = branch.finish;
  return TOMBOLA_FINISHED;
}
