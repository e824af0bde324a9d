#include "client/sdk/speculation_plan.h"

#include "core/base/error.h"
#include "core/engine/step.h"
#include "core/settings/check.h"
#include "tombola/tombola.h"

enum { DEFAULT_DRAFTS = 4 };

static tombola_status check_speculation(const tombola_speculation *asked, tombola_error *error) {
  if (!asked) return TB_INVALID(error, "the speculation is NULL");
  TB_TRY(TB_CHECK_SIZE(asked, "speculation", TOMBOLA_SPECULATION_INIT, error));
  if (!asked->target.forward) return TB_INVALID(error, "target.forward is NULL");
  if (!asked->on_token) return TB_INVALID(error, "on_token is NULL");
  if (!asked->drafter.forward == !asked->propose)
    return TB_INVALID(error, "give one of drafter.forward and propose");
  if (!asked->target.vocab_size) return TB_INVALID(error, "target.vocab_size is 0");
  if (asked->target.vocab_size > TOMBOLA_MAX_VOCAB_SIZE)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "target.vocab_size is %u; the limit is %d",
                   asked->target.vocab_size, TOMBOLA_MAX_VOCAB_SIZE);
  if (asked->drafter.vocab_size > TOMBOLA_MAX_VOCAB_SIZE)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "drafter.vocab_size is %u; the limit is %d",
                   asked->drafter.vocab_size, TOMBOLA_MAX_VOCAB_SIZE);
  if (asked->max_drafts > TOMBOLA_MAX_DRAFTS)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "max_drafts is %u; the limit is %d",
                   asked->max_drafts, TOMBOLA_MAX_DRAFTS);
  if (!(asked->draft_cost >= 0 && asked->draft_cost <= 1))
    return TB_INVALID(error, "draft_cost must be from 0 to 1, not %g", asked->draft_cost);
  return TOMBOLA_OK;
}

static tombola_status choose_rule(tb_speculation_plan *plan, tombola_error *error) {
  const tombola_speculation *asked = &plan->asked;
  const tombola_settings *given = asked->state.settings;
  if (given) TB_TRY(tb_settings_check_readable(given, error));
  plan->settings = given ? *given : tb_default_settings;
  if (plan->settings.rule != TOMBOLA_RULE_MATCH && asked->propose)
    return TB_INVALID(error, "`propose` gives no q, so it needs the match rule");
  if (plan->settings.rule == TOMBOLA_RULE_MATCH && !asked->propose && !asked->rule_is_literal)
    plan->settings.rule = TOMBOLA_RULE_BLOCK;
  plan->asked.state.settings = &plan->settings;
  return TOMBOLA_OK;
}

static tombola_status prepare_model(const char *name, tombola_model *model, uint32_t rows,
                                    tb_arena *memory, tombola_error *error) {
  if (!model->stride) model->stride = model->vocab_size;
  if (model->stride < model->vocab_size || model->stride > UINT32_MAX)
    return TB_INVALID(error, "%s.stride is %zu, for a row of %u", name, model->stride,
                      model->vocab_size);
  if ((unsigned)model->dtype > TOMBOLA_BF16)
    return TB_INVALID(error, "%s: %d is no dtype", name, (int)model->dtype);
  if (model->buffer) return TOMBOLA_OK;
  if (model->memory != TOMBOLA_HOST)
    return TB_INVALID(error, "%s.buffer is NULL, but the loop allocates only host memory", name);
  model->buffer = tb_arena_take(memory, rows * model->stride, tb_dtype_bytes(model->dtype));
  return model->buffer ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

static tombola_logits logits_of(const tombola_model *model, uint32_t rows) {
  return (tombola_logits){model->buffer, model->dtype, rows, model->stride, model->memory};
}

tombola_status tb_plan_speculation(const tombola_speculation *asked, tb_speculation_plan *plan,
                                   tombola_error *error) {
  TB_TRY(check_speculation(asked, error));
  plan->asked = *asked;
  tombola_speculation *own = &plan->asked;
  if (!own->max_drafts) own->max_drafts = DEFAULT_DRAFTS;
  if (!own->drafter.vocab_size) own->drafter.vocab_size = own->target.vocab_size;
  TB_TRY(choose_rule(plan, error));
  TB_TRY(prepare_model("target", &own->target, own->max_drafts + 1, &plan->memory, error));
  if (own->drafter.forward)
    TB_TRY(prepare_model("drafter", &own->drafter, own->max_drafts, &plan->memory, error));
  TB_TRY(tb_round_masks_reserve(&plan->masks, own, &plan->memory, error));
  plan->steps = (tb_round_steps){.target = logits_of(&own->target, own->max_drafts + 1),
                                 .draft = logits_of(&own->drafter, own->max_drafts),
                                 .has_q = plan->settings.rule != TOMBOLA_RULE_MATCH};
  if (tb_round_steps_reserve(&plan->steps, 1, own->max_drafts, &plan->memory))
    plan->results = tombola_results_new();
  return plan->results ? TOMBOLA_OK : TB_NO_MEMORY(error);
}

void tb_speculation_plan_free(tb_speculation_plan *plan) {
  tombola_results_free(plan->results);
  tb_arena_free(&plan->memory);
}
