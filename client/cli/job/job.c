#include "client/cli/job/job.h"

#include <signal.h>
#include <unistd.h>

#include "client/cli/job/tombolad.h"
#include "core/base/seeds.h"
#include "core/settings/check.h"
#include "core/settings/search.h"

const uint64_t tb_job_sequence = TB_ANCHOR_SEQUENCE + 1;

#define CHANGED_IN_USE "changed while in use; replace it with mv, or pipe it in"

/* Reading a mapped file past its end raises SIGBUS. Every line printed so far is right, but a
 * handler may not flush those still buffered. */
static void report_truncation(int signal_number) {
  (void)signal_number;
  static const char line[] = "tombola: a mapped file " CHANGED_IN_USE "\n";
  (void)!write(STDERR_FILENO, line, sizeof line - 1);
  _exit(TB_EXIT_FAILED);
}

static tombola_tokens prompt_of(const tb_job *job) {
  return (tombola_tokens){job->arguments->prompt.items, job->arguments->prompt.count};
}

/* A step would refuse these too, but once for each row. */
static tb_exit check_token_ids(const tb_job *job) {
  tombola_error error;
  uint32_t id_limit = 0;
  if (tb_settings_check(&job->settings, job->file.vocab_size, &id_limit, &error) ||
      tb_tokens_check("prompt", prompt_of(job), UINT32_MAX, &id_limit, &error)) {
    return TB_MISUSED("%s", error.message);
  }
  return TB_EXIT_OK;
}

static tb_exit open_handle(tb_job *job) {
  tombola_options options = job->arguments->options;
  if (job->arguments->shards && (options.address || job->arguments->spawn_server)) {
    return TB_MISUSED("--shards draws in this process, so it cannot go with a server");
  }
  if (options.address && (options.backend || options.threads)) {
    if (options.backend == TOMBOLA_BACKEND_CUDA) {
      return TB_FAILED("--backend cuda: a server draws with its own back end");
    }
    tb_note("--backend and --threads have no effect with --server, which has its own");
  }
  if (job->arguments->spawn_server) TB_OR_EXIT(tb_tombolad_start(&options));
  job->options = options;
  tombola_error error;
  return tb_exit_for(tombola_open(&options, &job->handle, &error), &error);
}

tb_exit tb_job_open(const tb_command *command, const tb_arguments *arguments, tb_job *job) {
  *job = (tb_job){.arguments = arguments,
                  .settings = arguments->settings,
                  .results = tb_must(tombola_results_new()),
                  .seed_was_picked = !tb_has_seed(&arguments->settings)};
  if (job->seed_was_picked) job->settings.seed = tb_random_seed(&(tb_seed_source){0});
  if (tb_widest_beam(&job->settings) && !(command->takes & TB_TAKES_SEARCH)) {
    return TB_MISUSED("--beam-width is for 'tombola beam'");
  }
  (void)signal(SIGBUS, report_truncation);
  tombola_error error;
  if (!arguments->path) {
    command->invent_logits(arguments, &job->file);
  } else if (tb_logits_file_open(arguments->path, arguments->tensor, &job->file, &error)) {
    return TB_FAILED("%s: %s", arguments->path, error.message);
  }
  TB_OR_EXIT(check_token_ids(job));
  if (arguments->tokenizer && tb_tokenizer_open(arguments->tokenizer, &job->tokenizer, &error)) {
    return TB_FAILED("%s: %s", arguments->tokenizer, error.message);
  }
  TB_OR_EXIT(tb_constraint_open(arguments, job->file.vocab_size, &job->constraint));
  TB_OR_EXIT(open_handle(job));
  if (arguments->shards)
    TB_OR_EXIT(tb_ranks_open(arguments, &job->constraint, job->handle, &job->ranks));
  return tb_constraint_lend(&job->constraint, job->handle);
}

void tb_job_close(tb_job *job) {
  tb_ranks_close(&job->ranks);
  tb_constraint_close(&job->constraint);
  tombola_close(job->handle);
  tombola_results_free(job->results);
  tb_tombolad_stop();
  tb_tokenizer_close(&job->tokenizer);
  tb_logits_file_close(&job->file);
}

tombola_state tb_job_state(const tb_job *job, const tombola_settings *settings) {
  tombola_state state = {.settings = settings, .prompt = prompt_of(job)};
  tb_constraint_apply(&job->constraint, &state);
  return state;
}

tombola_step tb_job_step(const tb_job *job, uint32_t first, uint32_t count) {
  tombola_step step = TOMBOLA_STEP_INIT;
  step.vocab_size = job->file.vocab_size;
  step.logits = tb_logits_file_rows(&job->file, first, count);
  step.row_count = count;
  return step;
}

/* Each rank takes in the tokens that every rank lists, and all the ranks are in this process. */
uint32_t tb_job_batch(const tb_job *job, uint32_t rows) {
  enum { BATCH_ENTRIES = 1 << 20, FRONTIER_ENTRIES = 40 };
  const uint64_t ranks = job->ranks.count, vocab_size = job->file.vocab_size;
  if (!ranks) return rows;
  const int32_t top_k = job->settings.top_k, logprobs = job->settings.logprobs;
  uint64_t listed = (uint64_t)(top_k > 0 ? top_k : 0) + (uint64_t)(logprobs > 0 ? logprobs : 0);
  if (listed > vocab_size) listed = vocab_size;
  const uint64_t fitting = 1 + BATCH_ENTRIES / (ranks * ranks * (listed + FRONTIER_ENTRIES));
  return fitting < rows ? (uint32_t)fitting : rows;
}

tb_exit tb_job_add_sequence(const tb_job *job) {
  const tombola_change add = {
      .kind = TOMBOLA_ADD, .sequence = tb_job_sequence, .state = tb_job_state(job, &job->settings)};
  const tombola_step step = {
      .size = sizeof step, .changes = &add, .change_count = 1, .vocab_size = job->file.vocab_size};
  return tb_job_run(job, &step);
}

tb_exit tb_check_unchanged(const tb_logits_file *file, const char *path) {
  return tb_bytes_changed(&file->storage) ? TB_FAILED("%s: it " CHANGED_IN_USE, path) : TB_EXIT_OK;
}

tb_exit tb_job_run(const tb_job *job, const tombola_step *step) {
  tombola_error error;
  /* Only draws are sharded. */
  const tombola_status status = job->ranks.count && !step->kinds
                                    ? tb_ranks_run(&job->ranks, step, job->results, &error)
                                    : tombola_run(job->handle, step, job->results, &error);
  TB_OR_EXIT(tb_check_unchanged(&job->file, job->arguments->path));
  if (job->ranks.count && status == TOMBOLA_UNSUPPORTED) return TB_MISUSED("%s", error.message);
  return !status || tb_is_row_failure(status) ? TB_EXIT_OK : TB_FAILED("%s", error.message);
}
