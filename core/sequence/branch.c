#include "core/sequence/branch.h"

#include "core/sequence/patterns.h"

void tb_branch_advance(tb_branch *branch, int32_t token) {
  const tb_sequence *sequence = branch->sequence;
  branch->finish = tb_finish_after(&sequence->config, tb_branch_output(branch), token);
  sequence->history.tokens[sequence->history.length + branch->depth++] = token;
  if (!sequence->catalog || branch->node == TOMBOLA_NO_NODE) return;
  branch->node = tb_catalog_next(sequence->catalog, branch->node, token);
  if (branch->node != TOMBOLA_NO_NODE && tb_catalog_is_leaf(sequence->catalog, branch->node))
    branch->finish = TOMBOLA_FINISH_TRIE_LEAF;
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
