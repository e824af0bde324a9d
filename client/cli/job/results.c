#include "client/cli/job/results.h"

tombola_results tb_job_results_new(const tb_job *job, uint32_t rows) {
  tombola_results results = TOMBOLA_RESULTS_INIT;
  results.tokens = TB_ZEROED(int32_t, rows);
  results.statuses = TB_ZEROED(tombola_status, rows);
  results.errors = TB_ZEROED(tombola_error, rows);
  results.finishes = TB_ZEROED(tombola_finish, rows);
  results.endings = TB_ZEROED(tombola_endings, rows);
  if (job->settings.logprobs < 0) return results;
  const uint32_t wanted = (uint32_t)job->settings.logprobs;
  results.top_stride = wanted < job->file.vocab_size ? wanted : job->file.vocab_size;
  results.logprobs = TB_ZEROED(float, rows);
  results.ranks = TB_ZEROED(uint32_t, rows);
  results.top_counts = TB_ZEROED(uint32_t, rows);
  if (wanted == 0) return results;
  results.top_tokens = TB_ZEROED(int32_t, (size_t)rows *results.top_stride);
  results.top_logprobs = TB_ZEROED(float, (size_t)rows *results.top_stride);
  return results;
}

void tb_results_free(const tombola_results *results) {
  void *const arrays[] = {results->statuses,   results->errors,          results->finishes,
                          results->seeds,      results->positions,       results->token_counts,
                          results->accepted,   results->endings,         results->tokens,
                          results->origins,    results->logprobs,        results->ranks,
                          results->top_counts, results->top_tokens,      results->top_logprobs,
                          results->scores,     results->change_statuses, results->change_errors};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
}
