/* The command: whether its files and flags make a round, and under which rule. */
#include "client/cli/commands/verify/print.h"
#include "client/cli/flags/values.h"
#include "client/cli/print/report.h"
#include "core/settings/check.h"

static tb_exit choose_rule(tb_setup *setup) {
  const tb_verify_options *given = &setup->arguments->verify;
  tombola_settings *settings = &setup->settings;
  if (given->draft && !tb_flag_named(setup->arguments, "rule")->is_used)
    settings->rule = TOMBOLA_RULE_BLOCK;
  const bool matches = settings->rule == TOMBOLA_RULE_MATCH;
  if (!matches && !given->draft && given->tokens.count)
    return TB_MISUSED("this --rule needs the drafter's logits: give --draft");
  if (!matches && given->parents.is_given) return TB_MISUSED("--draft-parents needs --rule match");
  if (matches && given->draft && given->tokens.is_given)
    tb_note("--draft has no effect with --draft-tokens under --rule match");
  return TB_EXIT_OK;
}

static tb_exit check_drafts(const tb_setup *setup) {
  const tb_numbers *tokens = &setup->arguments->verify.tokens;
  const tb_numbers *parents = &setup->arguments->verify.parents;
  if (parents->is_given && (!tokens->is_given || parents->count != tokens->count))
    return TB_MISUSED("--draft-parents needs one entry for each of --draft-tokens");
  tombola_error error;
  uint32_t id_limit = 0, count = 0;
  while (count < tokens->count && tokens->items[count] != -1) count++;
  if (tb_tokens_check("--draft-tokens", (tombola_tokens){tokens->items, count},
                      setup->file.vocab_size, &id_limit, &error))
    return TB_MISUSED("%s", error.message);
  return TB_EXIT_OK;
}

static tb_exit open_drafter(tb_verification *self) {
  tb_logits_file *file = &self->draft_file;
  const tb_verify_options *given = &self->setup->arguments->verify;
  tombola_error error;
  if (tb_logits_file_open(given->draft, given->draft_tensor, file, &error))
    return TB_FAILED("%s: %s", given->draft, error.message);
  const uint32_t vocab_size = self->setup->file.vocab_size;
  if (file->vocab_size > vocab_size)
    tb_note("%s: the tokens past the target's %u are left out", given->draft, vocab_size);
  self->draft_vocab_size = file->vocab_size < vocab_size ? file->vocab_size : vocab_size;
  return TB_EXIT_OK;
}

static tb_exit count_drafts(tb_verification *self) {
  const tb_arguments *arguments = self->setup->arguments;
  const tb_verify_options *given = &arguments->verify;
  const uint32_t rows = self->setup->file.logits.rows, draft_rows = self->draft_file.logits.rows;
  const uint32_t count = given->tokens.is_given ? given->tokens.count : draft_rows;
  if (!given->draft && !given->tokens.is_given && rows > 1)
    return TB_MISUSED("no drafts given: give --draft, --draft-tokens or both");
  if (count > TOMBOLA_MAX_DRAFTS)
    return TB_MISUSED("%s has %u rows; a round has at most %d drafts", given->draft, count,
                      TOMBOLA_MAX_DRAFTS);
  if (rows != count + 1 && (rows != count || given->parents.is_given))
    return TB_MISUSED("%u drafts need exactly %u target rows, or one fewer, but %s has %u", count,
                      count + 1, arguments->path, rows);
  /* A drafter may have been run over the last draft too, as the target is. */
  if (given->draft && draft_rows != count && draft_rows != count + 1)
    return TB_MISUSED("%u drafts need as many draft rows, but %s has %u", count, given->draft,
                      draft_rows);
  self->draft_count = count;
  return TB_EXIT_OK;
}

static tb_exit run(tb_verification *self) {
  tb_setup *setup = self->setup;
  const uint64_t draws = setup->arguments->draws;
  TB_OR_EXIT(choose_rule(setup));
  TB_OR_EXIT(check_drafts(setup));
  if (setup->arguments->verify.draft) TB_OR_EXIT(open_drafter(self));
  TB_OR_EXIT(count_drafts(self));
  tb_report_seed(setup);
  if (draws) tb_drop_reports(setup);
  tb_verification_start(self, draws ? draws : 1);
  return (draws ? tb_print_round_counts : tb_print_round)(self);
}

static tb_exit verify(tb_setup *setup) {
  tb_verification self = {.setup = setup};
  const tb_exit status = run(&self);
  tb_arena_free(&self.memory);
  tb_logits_file_close(&self.draft_file);
  return status;
}

static bool has_drafter(const tb_arguments *arguments) { return arguments->verify.draft; }

static const tb_need drafter = {"--draft", has_drafter};

#define DRAFTS(field) \
  TB_FLAG_WITHIN(field, numbers, -1, TOMBOLA_MAX_VOCAB_SIZE - 1), .longest = TOMBOLA_MAX_DRAFTS

static const tb_flag flags[] = {
    {"draft", "FILE", "The drafter's logits, a row for each draft; the default rule is then block",
     TB_FLAG_INTO(verify.draft, text)},
    {"draft-tokens", "ID,ID,...", "The drafts, up to any -1 (default drawn from --draft)",
     DRAFTS(verify.tokens)},
    {"draft-parents", "N,N,...",
     "Makes them a tree, under --rule match: each one's parent among them from 0, or -1",
     DRAFTS(verify.parents)},
    {"draft-tensor", "NAME", "As --tensor, for --draft", TB_FLAG_INTO(verify.draft_tensor, text),
     .need = &drafter},
    {"draws", "N", "Run N rounds, with seeds S, S+1, ..., and count their outcomes",
     TB_FLAG_COUNT(draws, 1, UINT32_MAX)},
    {.help = NULL},
};

const tb_command tb_verify_command = {
    .name = "verify",
    .summary = "Verify one round of speculative drafts",
    .description =
        "Verifies drafts against the target's logits in FILE: its first row is before any draft,\n"
        "and row 1 + j follows draft j. Prints the accepted drafts and one more token.",
    .flags = flags,
    .takes = TB_TAKES_DRAFTS | TB_TAKES_TOKENIZER,
    .draw = verify,
};
