#include "core/sequence/branch.h"

void tb_branch_advance(tb_branch *branch, int32_t token) {
  const tb_sequence *sequence = branch->sequence;
  const uint32_t place = sequence->history.length + branch->depth++;
  sequence->history.tokens[place] = token;
  const tb_history history = tb_branch_history(branch);
  tb_thinking_follow(&branch->thinking, &sequence->config.settings, &history, place);
  if (sequence->catalog)
    branch->node =
        tb_walk_trie(sequence->catalog, &history, &branch->thinking, place, branch->node);
  branch->finish = tb_sequence_finish_at(sequence, &history, &branch->thinking, branch->node);
}

bool tb_branch_extend(tb_branch *branch, int32_t token, tb_arena *arena) {
  tb_branch_advance(branch, token);
  const tb_history history = tb_branch_history(branch);
  const tb_token_counts *token_counts = &branch->sequence->token_counts;
  return token == TB_UNSEEN_TOKEN
             ? tb_token_counts_add_unseen_draft(token_counts, &history, arena, &branch->delta)
             : tb_token_counts_add_draft(token_counts, &history, arena, &branch->delta);
}

bool tb_branch_ending(const tb_branch *branch, tb_arena *arena, tombola_ending *ending) {
  const tombola_tokens output = tb_branch_output(branch);
  int32_t *ids = tb_arena_copy(arena, output.ids, output.count, sizeof *ids);
  *ending = (tombola_ending){.tokens = {ids, output.count}, .finish = branch->finish};
  return ids && (branch->finish != TOMBOLA_FINISH_TRIE_LEAF ||
                 tb_catalog_items(branch->sequence->catalog, branch->node, arena, &ending->items));
}
