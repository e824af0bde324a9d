#include "client/cli/setup/setup.h"

#include <signal.h>
#include <unistd.h>

#include "client/cli/setup/tombolad.h"
#include "core/base/seeds.h"
#include "core/settings/check.h"
#include "core/settings/search.h"

const uint64_t tb_setup_sequence = TB_ANCHOR_SEQUENCE + 1;

#define CHANGED_IN_USE "changed while in use; replace it with mv, or pipe it in"

/* Reading a mapped file past its end raises SIGBUS. Every line printed so far is right, but a
 * handler may not flush those still buffered. */
static void report_truncation(int signal_number) {
  (void)signal_number;
  static const char line[] = "tombola: a mapped file " CHANGED_IN_USE "\n";
  (void)!write(STDERR_FILENO, line, sizeof line - 1);
  _exit(TB_EXIT_FAILED);
}

static tombola_tokens prompt_of(const tb_setup *setup) {
  return (tombola_tokens){setup->arguments->prompt.items, setup->arguments->prompt.count};
}

/* A step would refuse these too, but once for each row. */
static tb_exit check_token_ids(const tb_setup *setup) {
  tombola_error error;
  uint32_t id_limit = 0;
  if (tb_settings_check(&setup->settings, setup->file.vocab_size, &id_limit, &error) ||
      tb_tokens_check("prompt", prompt_of(setup), UINT32_MAX, &id_limit, &error))
    return TB_MISUSED("%s", error.message);
  return TB_EXIT_OK;
}

static tb_exit open_handle(tb_setup *setup) {
  tombola_options options = setup->arguments->options;
  if (setup->arguments->shards && (options.address || setup->arguments->spawn_server))
    return TB_MISUSED("--shards draws in this process, so it cannot go with a server");
  if (options.address && (options.backend || options.threads)) {
    if (options.backend == TOMBOLA_BACKEND_CUDA) {
      return TB_FAILED("--backend cuda: a server draws with its own back end");
    }
    tb_note("--backend and --threads have no effect with --server, which has its own");
  }
  if (setup->arguments->spawn_server) TB_OR_EXIT(tb_tombolad_start(&options));
  setup->options = options;
  tombola_error error;
  return tb_exit_for(tombola_open(&options, &setup->handle, &error), &error);
}

tb_exit tb_setup_open(const tb_command *command, const tb_arguments *arguments, tb_setup *setup) {
  *setup = (tb_setup){.arguments = arguments,
                      .settings = arguments->settings,
                      .results = tb_must(tombola_results_new()),
                      .seed_was_picked = !tb_has_seed(&arguments->settings)};
  if (setup->seed_was_picked) setup->settings.seed = tb_random_seed(&(tb_seed_source){0});
  if (tb_widest_beam(&setup->settings) && !(command->takes & TB_TAKES_SEARCH))
    return TB_MISUSED("--beam-width is for 'tombola beam'");
  (void)signal(SIGBUS, report_truncation);
  tombola_error error;
  if (!arguments->path) {
    command->invent_logits(arguments, &setup->file);
  } else if (tb_logits_file_open(arguments->path, arguments->tensor, &setup->file, &error)) {
    return TB_FAILED("%s: %s", arguments->path, error.message);
  }
  TB_OR_EXIT(check_token_ids(setup));
  if (arguments->tokenizer && tb_tokenizer_open(arguments->tokenizer, &setup->tokenizer, &error))
    return TB_FAILED("%s: %s", arguments->tokenizer, error.message);
  TB_OR_EXIT(tb_constraint_open(arguments, setup->file.vocab_size, &setup->constraint));
  TB_OR_EXIT(open_handle(setup));
  if (arguments->shards)
    TB_OR_EXIT(tb_shards_open(arguments, &setup->constraint, setup->handle, &setup->shards));
  return tb_constraint_lend(&setup->constraint, setup->handle);
}

void tb_setup_close(tb_setup *setup) {
  tb_shards_close(&setup->shards);
  tb_constraint_close(&setup->constraint);
  tombola_close(setup->handle);
  tombola_results_free(setup->results);
  tb_tombolad_stop();
  tb_tokenizer_close(&setup->tokenizer);
  tb_logits_file_close(&setup->file);
}

tombola_state tb_setup_state(const tb_setup *setup, const tombola_settings *settings) {
  tombola_state state = {.settings = settings, .prompt = prompt_of(setup)};
  tb_constraint_apply(&setup->constraint, &state);
  return state;
}

tombola_step tb_setup_step(const tb_setup *setup, uint32_t first, uint32_t count) {
  tombola_step step = TOMBOLA_STEP_INIT;
  step.vocab_size = setup->file.vocab_size;
  step.logits = tb_logits_file_rows(&setup->file, first, count);
  step.row_count = count;
  return step;
}

/* Every shard merges the tokens that every shard lists, and all are in this process, so a row's
 * memory grows with the square of their number. */
uint32_t tb_setup_batch(const tb_setup *setup, uint32_t rows) {
  enum { BATCH_ENTRIES = 1 << 20, FRONTIER_ENTRIES = 40 };
  const uint64_t shards = setup->shards.count, vocab_size = setup->file.vocab_size;
  if (!shards) return rows;
  const int32_t top_k = setup->settings.top_k, logprobs = setup->settings.logprobs;
  uint64_t listed = (uint64_t)(top_k > 0 ? top_k : 0) + (uint64_t)(logprobs > 0 ? logprobs : 0);
  if (listed > vocab_size) listed = vocab_size;
  const uint64_t fitting = 1 + BATCH_ENTRIES / (shards * shards * (listed + FRONTIER_ENTRIES));
  return fitting < rows ? (uint32_t)fitting : rows;
}

tb_exit tb_setup_add_sequence(const tb_setup *setup) {
  const tombola_change add = {.kind = TOMBOLA_ADD,
                              .sequence = tb_setup_sequence,
                              .state = tb_setup_state(setup, &setup->settings)};
  const tombola_step step = {.size = sizeof step,
                             .changes = &add,
                             .change_count = 1,
                             .vocab_size = setup->file.vocab_size};
  return tb_setup_run(setup, &step);
}

tb_exit tb_check_unchanged(const tb_logits_file *file, const char *path) {
  return tb_bytes_changed(&file->storage) ? TB_FAILED("%s: it " CHANGED_IN_USE, path) : TB_EXIT_OK;
}

tb_exit tb_setup_run(const tb_setup *setup, const tombola_step *step) {
  tombola_error error;
  /* Only draws are sharded. */
  const tombola_status status = setup->shards.count && !step->kinds
                                    ? tb_shards_run(&setup->shards, step, setup->results, &error)
                                    : tombola_run(setup->handle, step, setup->results, &error);
  TB_OR_EXIT(tb_check_unchanged(&setup->file, setup->arguments->path));
  if (setup->shards.count && status == TOMBOLA_UNSUPPORTED) return TB_MISUSED("%s", error.message);
  return !status || tb_is_row_failure(status) ? TB_EXIT_OK : TB_FAILED("%s", error.message);
}
