/* A row that verifies drafts: every position that its round may reach is planned at once. */
#include "core/base/error.h"
#include "core/engine/device_drafts.h"
#include "core/engine/emission.h"

/* Nodes of the tree: 0 is the sequence itself, and 1 + j the end of draft j. */
enum { MOST_NODES = TOMBOLA_MAX_DRAFTS + 1, NO_NODE = 0 };

typedef struct tree {
  uint16_t first_child[MOST_NODES], next_sibling[MOST_NODES];
  uint32_t depth; /* of its longest path */
} tree;

typedef struct verification {
  tombola_drafts given;
  tb_round round;
  tb_draft_position *positions;
  tb_draft *drafts;
  int32_t *origins; /* of each of `drafts`, among those given */
  tb_plan *targets, *proposals;
  tb_emission *emissions; /* of each position */
} verification;

static int32_t parent_of(const tombola_drafts *drafts, int32_t draft) {
  return drafts->parents ? drafts->parents[draft] : draft - 1;
}

/* Adds a draft to the tree. If siblings have the same token only the first can be accepted, so the
 * others are left out. */
static void adopt(tree *shape, const int32_t *tokens, uint32_t parent, uint32_t node) {
  uint16_t *link = &shape->first_child[parent];
  for (; *link != NO_NODE; link = &shape->next_sibling[*link])
    if (tokens[*link - 1] == tokens[node - 1]) return;
  *link = (uint16_t)node;
}

static tombola_status read_tree(const tombola_drafts *drafts, tree *shape, tombola_error *error) {
  const int32_t count = (int32_t)drafts->tokens.count;
  for (int32_t node = 0; node <= count; node++)
    shape->first_child[node] = shape->next_sibling[node] = NO_NODE;
  for (int32_t draft = 0; draft < count; draft++) {
    const int32_t parent = parent_of(drafts, draft);
    if (parent < -1 || parent >= count)
      return TB_INVALID(error,
                        "draft %d has parent %d, which is neither -1 nor one of the %d drafts",
                        draft, parent, count);
    adopt(shape, drafts->tokens.ids, (uint32_t)(parent + 1), (uint32_t)draft + 1);
  }
  shape->depth = drafts->parents ? 0 : (uint32_t)count;
  for (int32_t draft = 0; drafts->parents && draft < count; draft++) {
    uint32_t depth = 0;
    for (int32_t above = draft; above != -1; above = drafts->parents[above])
      if (++depth > (uint32_t)count)
        return TB_INVALID(error, "the drafts are no tree: draft %d descends from a cycle", draft);
    if (depth > shape->depth) shape->depth = depth;
  }
  return TOMBOLA_OK;
}

/* Checks that every logits row, draft row and mask that the round might read exists. What is in one
 * can fail the round only if the round reaches it. */
static tombola_status check_inputs(const tb_row *row, const tombola_drafts *drafts,
                                   tombola_error *error) {
  const tombola_step *step = row->planner->envelope.step;
  if (drafts->has_q)
    TB_TRY(tb_check_input_rows("draft", drafts->first_q_row, drafts->tokens.count,
                               (uint64_t)step->draft_logits.rows + step->draft_probability_count,
                               error));
  return tb_check_target_rows(row, error);
}

/* The row may have logits for its drafts' padding too, up to `padded_count` drafts. */
static tombola_status check_round(const tb_row *row, const tombola_drafts *drafts,
                                  size_t padded_count, tombola_error *error) {
  const size_t count = drafts->tokens.count;
  const bool matches = row->sequence->config.settings.rule == TOMBOLA_RULE_MATCH;
  TB_TRY(tb_check_drafts(row, drafts->tokens, error));
  if (matches && drafts->has_q)
    return TB_INVALID(error, "the match rule takes no q; to use it, set rule to token or block");
  if (!matches && count && !drafts->has_q)
    return TB_INVALID(
        error,
        "the token and block rules need q, the drafter's distributions; give q_rows (first_q_row)");
  if (!matches && drafts->parents)
    return TB_INVALID(error, "a tree of drafts needs the match rule");
  const size_t fewest = count && !drafts->parents ? count : count + 1;
  if (row->logits_count < fewest || row->logits_count > padded_count + 1)
    return TB_INVALID(error, "%zu drafts need %zu logits rows%s, not %u", count, count + 1,
                      fewest == count ? ", or one fewer" : "", row->logits_count);
  return check_inputs(row, drafts, error);
}

static tombola_status take_room(tb_row *row, verification *self, tombola_error *error) {
  tb_arena *arena = row->planner->arena;
  const uint32_t count = (uint32_t)self->given.tokens.count;
  TB_TRY(tb_take_plans(row->planner, row->logits_count, &self->targets, error));
  TB_TRY(tb_take_plans(row->planner, self->given.has_q ? count : 0, &self->proposals, error));
  self->round.positions = self->positions =
      TB_ARENA_NEW(arena, tb_draft_position, row->logits_count);
  self->emissions = TB_ARENA_NEW(arena, tb_emission, row->logits_count);
  self->round.drafts = self->drafts = TB_ARENA_NEW(arena, tb_draft, count);
  self->origins = TB_ARENA_NEW(arena, int32_t, count);
  self->round.path = TB_ARENA_NEW(arena, uint32_t, count);
  const bool taken =
      self->positions && self->emissions && self->drafts && self->origins && self->round.path;
  return taken ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

/* After a forbidden draft, say, a model's row may be no distribution at all. So a list that is
 * refused fails the round only if the round reaches it, as NaN in a dense row does. */
static tombola_status defer_refusal(const tb_row *row, bool is_reached, tb_plan *plan,
                                    tombola_status status, tombola_error *error) {
  if ((status != TOMBOLA_INVALID_ARGUMENT && status != TOMBOLA_NEEDS_WHOLE_ROW) || is_reached)
    return status;
  return tb_plan_refusal(plan, status, error, row->planner->arena) ? TOMBOLA_OK
                                                                   : TB_NO_MEMORY(error);
}

static tombola_status plan_position(const tb_row *row, verification *self, const tb_branch *branch,
                                    uint32_t node, tombola_error *error) {
  const uint32_t position = self->round.position_count++;
  tb_plan *target = &self->targets[position], *proposal = NULL;
  tb_emission *emission = &self->emissions[position];
  TB_TRY(
      defer_refusal(row, !node, target, tb_plan_target(row, branch, node, target, error), error));
  if (self->round.rule != TOMBOLA_RULE_MATCH)
    target->row.noise = tb_round_noise(row, TB_PURPOSE(TB_LAST_DRAW, node));
  if (self->given.has_q && node < self->given.tokens.count) {
    proposal = &self->proposals[position];
    const uint64_t q_row = (uint64_t)self->given.first_q_row + node;
    const tombola_status status = tb_plan_proposal(row, branch, node, q_row, proposal, error);
    /* A chain on the device may be empty, and then not even the first q is read. */
    TB_TRY(defer_refusal(row, !node && !row->job->device_drafts, proposal, status, error));
  }
  TB_TRY(tb_schedule_draw(row, target, true, emission, error));
  self->positions[position] = (tb_draft_position){&target->row, proposal ? &proposal->row : NULL,
                                                  emission->operations, emission->operation_count};
  return TOMBOLA_OK;
}

/* Plans the positions depth first, because a branch keeps its tokens just past the history, where
 * only those of the current path fit. */
static tombola_status plan_positions(const tb_row *row, verification *self, const tree *shape,
                                     tombola_error *error) {
  struct level {
    tb_branch branch;
    uint32_t position, child; /* the next to visit */
  } levels[MOST_NODES], *top = levels;
  *top = (struct level){tb_branch_of(row->sequence), 0, shape->first_child[0]};
  TB_TRY(plan_position(row, self, &top->branch, 0, error));
  for (;;) {
    while (top->child == NO_NODE && top > levels) top--;
    const uint32_t node = top->child;
    if (node == NO_NODE) return TOMBOLA_OK;
    top->child = shape->next_sibling[node];
    self->origins[self->round.draft_count] = (int32_t)node - 1;
    tb_draft *draft = &self->drafts[self->round.draft_count++];
    *draft = (tb_draft){self->given.tokens.ids[node - 1], top->position, TB_NO_POSITION};
    tb_branch branch = top->branch;
    if (!tb_branch_extend(&branch, draft->token, row->planner->arena)) return TB_NO_MEMORY(error);
    if (branch.finish || node >= row->logits_count) continue;
    draft->next = self->round.position_count;
    *++top = (struct level){branch, draft->next, shape->first_child[node]};
    TB_TRY(plan_position(row, self, &branch, node, error));
  }
}

/* A downloaded chain may be shorter than the most. The slots are checked first, so that whether
 * the row fails does not depend on its settings. */
static tombola_status take_device_drafts(const tb_row *row, tombola_drafts *drafts,
                                         tombola_error *error) {
  if (!drafts->parents) TB_TRY(tb_check_slots(row, row->logits_count, error));
  return tb_plan_device_drafts(row, drafts, error);
}

static tombola_status plan_round(tb_row *row, tombola_error *error) {
  tombola_drafts drafts = tb_row_drafts(row->planner->envelope.step, row->index);
  const tombola_settings *settings = &row->sequence->config.settings;
  tree shape;
  const size_t padded_count = drafts.tokens.count;
  drafts.tokens = tb_unpadded(drafts.tokens);
  TB_TRY(check_round(row, &drafts, padded_count, error));
  if (tb_are_on_device(drafts.tokens)) TB_TRY(take_device_drafts(row, &drafts, error));
  if (row->logits_count > drafts.tokens.count)
    row->logits_count = (uint32_t)drafts.tokens.count + 1;
  TB_TRY(read_tree(&drafts, &shape, error));
  const uint32_t most = shape.depth + (row->logits_count > drafts.tokens.count);
  TB_TRY(tb_check_slots(row, most, error));
  TB_TRY(tb_sequence_reserve(row->sequence, most, error));
  verification *self = row->own = TB_ARENA_NEW(row->planner->arena, verification, 1);
  if (!self) return TB_NO_MEMORY(error);
  /* With no drafts, every rule is a plain draw. */
  *self =
      (verification){.given = drafts,
                     .round = {.rule = drafts.tokens.count ? settings->rule : TOMBOLA_RULE_MATCH,
                               .threshold = settings->acceptance_threshold,
                               .noise = tb_round_noise(row, 0)}};
  row->job->round = &self->round;
  TB_TRY(take_room(row, self, error));
  return plan_positions(row, self, &shape, error);
}

static tombola_status conclude_round(tb_row *row, tombola_error *error) {
  const verification *self = row->own;
  const tb_round *round = &self->round;
  tb_slot *slots = TB_ARENA_NEW(row->planner->arena, tb_slot, round->accepted + 1);
  if (!slots) return TB_NO_MEMORY(error);
  uint32_t count = 0;
  for (uint32_t position = 0; position != TB_NO_POSITION; count++) {
    slots[count] = *tb_emitted(&self->emissions[position]);
    position = TB_NO_POSITION;
    if (count == round->accepted) continue;
    slots[count].origin = self->origins[round->path[count]];
    position = round->drafts[round->path[count]].next;
  }
  row->outcome->slots = slots;
  row->outcome->token_count = count;
  row->outcome->accepted = round->accepted;
  return tb_conclude_tokens(row, (tombola_tokens){0}, error);
}

const tb_row_handler tb_verify_row = {plan_round, conclude_round, tb_commit_tokens};
