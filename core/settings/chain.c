#include "core/settings/chain.h"

#include "core/base/error.h"
#include "core/draw/scalar.h"
#include "core/settings/table.h"

/* The CUDA back end puts one more stage after a chain's own, for tempered logprobs. */
_Static_assert(TB_STAGE_COUNT + 1 <= TB_MOST_STAGES, "raise TB_MOST_STAGES");

#define S(constant) TOMBOLA_STAGE_##constant

/* The chain that each value of `order` stands for. Each lists every stage. */
static const tombola_stage vllm_order[] = {S(TEMPERATURE),    S(TOP_N_SIGMA), S(MIN_P),
                                           S(TOP_K),          S(TOP_P),       S(TYPICAL_P),
                                           S(EPSILON_CUTOFF), S(ETA_CUTOFF),  S(XTC)};
static const tombola_stage transformers_order[] = {S(TEMPERATURE),    S(TOP_N_SIGMA), S(TOP_K),
                                                   S(TOP_P),          S(MIN_P),       S(TYPICAL_P),
                                                   S(EPSILON_CUTOFF), S(ETA_CUTOFF),  S(XTC)};
static const tombola_stage llama_cpp_order[] = {S(TOP_N_SIGMA), S(TOP_K), S(TYPICAL_P),
                                                S(TOP_P),       S(MIN_P), S(EPSILON_CUTOFF),
                                                S(ETA_CUTOFF),  S(XTC),   S(TEMPERATURE)};
static const tombola_stage sglang_order[] = {S(TEMPERATURE),    S(TOP_N_SIGMA), S(TOP_P),
                                             S(TOP_K),          S(MIN_P),       S(TYPICAL_P),
                                             S(EPSILON_CUTOFF), S(ETA_CUTOFF),  S(XTC)};

#define IS_WHOLE(order) (sizeof(order) == TB_STAGE_COUNT * sizeof(tombola_stage))
_Static_assert(IS_WHOLE(vllm_order) && IS_WHOLE(transformers_order) && IS_WHOLE(llama_cpp_order) &&
                   IS_WHOLE(sglang_order),
               "an order lacks a stage");

static const tombola_stage *const presets[] = {[TOMBOLA_ORDER_VLLM] = vllm_order,
                                               [TOMBOLA_ORDER_TRANSFORMERS] = transformers_order,
                                               [TOMBOLA_ORDER_LLAMA_CPP] = llama_cpp_order,
                                               [TOMBOLA_ORDER_SGLANG] = sglang_order};

/* ---- What follows from the table ---- */

#define NAMES(constant, name, setting, ...) [S(constant)] = {#name, #setting},
static const struct {
  const char *stage, *setting;
} names[] = {TB_STAGES(NAMES)};

/* A bit for each stage that is on. A top_k of -1 is off too. */
static uint32_t stages_on(const tombola_settings *s) {
  uint32_t bits = (uint32_t)((float)s->dynatemp_range > 0) << S(TEMPERATURE);
#define ADD_IF_ON(constant, name, setting, ...) \
  bits |= (uint32_t)(s->setting != tb_default_settings.setting && s->setting >= 0) << S(constant);
  TB_STAGES(ADD_IF_ON)
  return bits;
}

static void fill_from_table(tb_stage *stage, const tombola_settings *s, tombola_stage kind) {
#define FILL(constant, name, setting, ...)                 \
  case S(constant):                                        \
    *stage = (tb_stage){.kind = S(constant), __VA_ARGS__}; \
    return;
  switch (kind) { TB_STAGES(FILL) }
  __builtin_unreachable();
}

bool tb_turn_off_stage(tombola_settings *settings, tombola_stage kind) {
  const bool was_on = stages_on(settings) >> kind & 1;
#define RESET(constant, name, setting, ...) \
  if (kind == S(constant)) settings->setting = tb_default_settings.setting;
  TB_STAGES(RESET)
  if (kind == S(TEMPERATURE)) settings->dynatemp_range = 0;
  return was_on;
}

tombola_stages tb_listed_stages(const tombola_settings *settings) {
  if (settings->chain.items) return settings->chain;
  return (tombola_stages){presets[settings->order], TB_STAGE_COUNT};
}

const char *tb_stage_name(tombola_stage kind) { return names[kind].stage; }

static bool is_dynamic(const tb_stage *stage) {
  return stage->kind == S(TEMPERATURE) && stage->extras[0] > 0;
}

const char *tb_stage_culprit(const tb_stage *stage) {
  return is_dynamic(stage) ? "dynatemp_range" : names[stage->kind].setting;
}

/* ---- The outline ---- */

/* Combines the independent stages from `next` on, and returns the number of the first that it
 * cannot express as a temperature, a gap or a count. */
static uint8_t combine(const tb_chain *chain, uint8_t next, float *temperature, tb_cuts *cuts) {
  *cuts = (tb_cuts){-INFINITY, 0};
  for (; next < chain->count && chain->stages[next].traits & TB_INDEPENDENT; next++) {
    const tb_stage *stage = &chain->stages[next];
    if (stage->kind == S(TEMPERATURE))
      *temperature = (float)stage->value;
    else if (stage->kind == S(MIN_P))
      cuts->gap = *temperature * stage->value;
    else if (stage->kind != S(TOP_K))
      break;
    else if (!cuts->count || stage->value < cuts->count)
      cuts->count = (uint32_t)stage->value;
  }
  return next;
}

static bool is_plain_top_p(const tb_stage *stage) {
  return stage->kind == S(TOP_P) && stage->min_keep <= 1;
}

/* Fills in what follows from the stages. */
static void summarise(tb_chain *chain) {
  tb_outline *outline = &chain->outline;
  float temperature = 1;
  const uint8_t next = outline->top_p_at = combine(chain, 0, &temperature, &outline->before);
  const bool has_top_p = next < chain->count && is_plain_top_p(&chain->stages[next]);
  outline->top_p = has_top_p ? chain->stages[next].value : 1;
  outline->top_p_temperature = temperature;
  outline->end = combine(chain, next + has_top_p, &temperature, &outline->after);
  chain->last_top_p = chain->count;
  chain->drops_head = false;
  for (uint8_t i = 0; i < chain->count; i++) {
    const tb_stage *stage = &chain->stages[i];
    if (!(stage->traits & TB_INDEPENDENT))
      chain->last_top_p = is_plain_top_p(stage) ? i : chain->count;
    if (stage->traits & TB_DROPS_HEAD) chain->drops_head = true;
  }
}

/* ---- Compiling ---- */

static tb_stage top_k_of(uint32_t count) {
  return (tb_stage){.value = count, .kind = S(TOP_K), .traits = TB_INDEPENDENT};
}

/* Entropy and min_keep make a stage depend on the whole kept set. */
static void make_stage(tb_stage *stage, const tombola_settings *settings, tombola_stage kind) {
  fill_from_table(stage, settings, kind);
  if (is_dynamic(stage) || stage->min_keep > 1) stage->traits &= TB_DROPS_HEAD;
}

static bool keeps_only_first(const tombola_settings *settings, const tb_stage *stage) {
  if (stage->kind == S(TEMPERATURE)) return settings->temperature == 0 && !is_dynamic(stage);
  return stage->kind == S(TOP_K) ? stage->value == 1
                                 : is_plain_top_p(stage) && settings->top_p == 0;
}

/* No later stage can change one token, and of the earlier ones only those matter that may drop it,
 * with all that come before those. */
static void end_greedily(tb_chain *chain) {
  while (chain->count && !(chain->stages[chain->count - 1].traits & TB_DROPS_HEAD)) chain->count--;
  chain->stages[chain->count++] = top_k_of(1);
  chain->temperature = 0;
}

static tombola_status check_listed(const tombola_settings *settings, uint32_t on,
                                   tombola_error *error) {
  uint32_t listed = 0;
  for (size_t i = 0; i < settings->chain.count; i++) {
    const tombola_stage kind = settings->chain.items[i];
    if (listed >> kind & 1) return TB_INVALID(error, "chain lists %s twice", names[kind].stage);
    listed |= 1U << kind;
  }
  if (!(on & ~listed)) return TOMBOLA_OK;
  tb_stage missing;
  make_stage(&missing, settings, (tombola_stage)__builtin_ctz(on & ~listed));
  return TB_INVALID(error, "%s is set, but chain does not list %s", tb_stage_culprit(&missing),
                    names[missing.kind].stage);
}

static tombola_status check_for_beams(const tombola_settings *settings, const tb_stage *stage,
                                      tombola_error *error) {
  const bool honours = stage->traits & TB_BEAMS_HONOUR;
  if (honours && !keeps_only_first(settings, stage)) return TOMBOLA_OK;
  return TB_INVALID(error, "a beam search (beam_width %d) cannot use %s", settings->beam_width,
                    honours ? "a temperature of 0" : tb_stage_culprit(stage));
}

tombola_status tb_chain_compile(const tombola_settings *settings, tb_chain *chain,
                                tombola_error *error) {
  uint32_t on = stages_on(settings);
  if (settings->chain.items) TB_TRY(check_listed(settings, on, error));
  chain->count = 0;
  chain->temperature = 1;
  for (const tombola_stage *kind = tb_listed_stages(settings).items; on; kind++) {
    if (!(on >> *kind & 1)) continue;
    on &= ~(1U << *kind);
    tb_stage *stage = &chain->stages[chain->count];
    make_stage(stage, settings, *kind);
    if (settings->beam_width) TB_TRY(check_for_beams(settings, stage, error));
    if (keeps_only_first(settings, stage)) {
      end_greedily(chain);
      break;
    }
    if (stage->kind == S(TEMPERATURE)) chain->temperature = (float)stage->value;
    chain->count++;
  }
  summarise(chain);
  return TOMBOLA_OK;
}

tb_stage tb_tempering_of(const tombola_settings *settings) {
  tb_stage stage;
  make_stage(&stage, settings, S(TEMPERATURE));
  if (keeps_only_first(settings, &stage)) stage.value = 1;
  return stage;
}

void tb_chain_remove_truncation(tb_chain *chain) {
  if (chain->temperature == 0) chain->temperature = 1;
  chain->count = 1;
  chain->stages[0] =
      (tb_stage){.value = chain->temperature, .kind = S(TEMPERATURE), .traits = TB_INDEPENDENT};
  summarise(chain);
}

void tb_chain_replace_top_p(tb_chain *chain, uint32_t count) {
  chain->stages[chain->outline.top_p_at] = top_k_of(count);
  summarise(chain);
}
