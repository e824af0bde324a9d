#include "core/settings/table.h"

#include <float.h>

/* Each setting once: its kind, its field, and then what that kind needs.
 *   NUMBER and INTEGER: default, lowest, highest, the range in words, help
 *   LIST: type, syntax, help
 *   OTHER: type, syntax, default, the default as text, highest, help */
// clang-format off
#define SETTINGS(NUMBER, INTEGER, LIST, OTHER)                                                     \
  LIST(banned_tokens, TOKENS, "ID,ID,...", "Tokens that are never drawn")                          \
  LIST(banned_ranges, RANGES, "BEGIN:END,...", "Half-open ranges of tokens that are never drawn")  \
  LIST(allowed_tokens, TOKENS, "ID,ID,...", "The only tokens that may be drawn")                   \
  LIST(bad_words, PHRASES, "ID,ID;ID,...", "Token sequences that are never completed")             \
  INTEGER(no_repeat_ngram, 0, 0, TB_MAX_NGRAM, "from 0 to 1024",                                   \
          "No run of this many tokens occurs twice; 0 is off")                                     \
  LIST(logit_bias, BIASES, "ID:BIAS,...", "Added to a token's logit; -inf forbids the token")      \
  NUMBER(repetition_penalty, 1, FLT_MIN, FLT_MAX, "positive and within the range of f32",          \
         "Divides a positive logit and multiplies a negative one, for tokens already seen")        \
  NUMBER(frequency_penalty, 0, -FLT_MAX, FLT_MAX, "within the range of f32",                       \
         "Subtracted once for each time that a token occurs in the output")                        \
  NUMBER(presence_penalty, 0, -FLT_MAX, FLT_MAX, "within the range of f32",                        \
         "Subtracted if a token occurs in the output")                                             \
  OTHER(penalize_prompt, FLAG, "true|false", false, "false", 1,                                    \
        "The frequency and presence penalties count the prompt too")                               \
  INTEGER(penalty_window, -1, -1, INT32_MAX, "-1 or more",                                         \
          "Penalties see only the last N tokens; -1 is all")                                       \
  NUMBER(temperature, 1, 0, DBL_MAX, "finite and at least 0", "Divides the logits; 0 is greedy")   \
  NUMBER(min_p, 0, 0, 1, "from 0 to 1",                                                            \
         "Keeps tokens at least this fraction as likely as the first; 0 is off")                   \
  INTEGER(top_k, 0, -1, INT32_MAX, "-1 or more", "Keeps the first K tokens; 0 and -1 are off")     \
  NUMBER(top_p, 1, 0, 1, "from 0 to 1",                                                            \
         "Keeps the first tokens that together have this probability; 1 is off")                   \
  OTHER(order, CHOICE, "vllm|transformers|llama_cpp|sglang", TOMBOLA_ORDER_VLLM, "vllm", 3,        \
        "Whose order temperature and truncation follow")                                           \
  OTHER(seed, SEED, "INTEGER", TOMBOLA_RANDOM_SEED, NULL, 0,                                       \
        "From 0 to 2^64 - 1; given none, or -1, one is picked and reported")                       \
  INTEGER(logprobs, -1, -1, INT32_MAX, "-1 or more",                                               \
          "Reports the drawn token's logprob and rank, and the top N; -1 is off")                  \
  OTHER(logprobs_mode, CHOICE, "raw|processed|masked|tempered", TOMBOLA_LOGPROBS_RAW, "raw", 3,    \
        "Logprobs are of the logits as given, as drawn from, once masked, or before truncation")   \
  OTHER(entropy, FLAG, "true|false", false, "false", 1,                                            \
        "Reports the entropy of the distribution that logprobs_mode names")                        \
  INTEGER(kept_tokens, 0, 0, INT32_MAX, "0 or more",                                               \
          "Reports the kept set: its size, up to N ids, and the logprob within it; 0 is off")      \
  LIST(stop_tokens, TOKENS, "ID,ID,...", "Tokens that end the sequence")                           \
  LIST(stop_sequences, PHRASES, "ID,ID;ID,...", "Token sequences that end the sequence")           \
  INTEGER(min_tokens, 0, 0, INT32_MAX, "0 or more",                                                \
          "Until this many tokens, stop tokens are forbidden and stop sequences ignored")          \
  INTEGER(max_tokens, -1, -1, INT32_MAX, "-1 or more",                                             \
          "Ends the sequence at this many tokens; -1 is no limit")                                 \
  OTHER(ignore_stop_tokens, FLAG, "true|false", false, "false", 1,                                 \
        "Stop tokens end nothing, but min_tokens still forbids them")                              \
  OTHER(rule, CHOICE, "match|token|block", TOMBOLA_RULE_MATCH, "match", 2,                         \
        "How drafts are verified")                                                                 \
  NUMBER(acceptance_threshold, 0, 0, 1, "from 0 to 1",                                             \
         "Inexact: the token rule also accepts a possible draft whose q is at most this")          \
  NUMBER(draft_temperature, -1, -1, DBL_MAX, "-1, or finite and at least 0",                       \
         "The drafter's temperature; -1 is the target's")                                          \
  NUMBER(draft_min_p, -1, -1, 1, "-1, or from 0 to 1", "The drafter's min-p; -1 is the target's")  \
  INTEGER(draft_top_k, -1, -1, INT32_MAX, "-1 or more",                                            \
          "The drafter's top-k; -1 is the target's, and 0 is off")                                 \
  NUMBER(draft_top_p, -1, -1, 1, "-1, or from 0 to 1", "The drafter's top-p; -1 is the target's")  \
  OTHER(draft_unconstrained, FLAG, "true|false", false, "false", 1,                                \
        "Nothing is forbidden, biased or penalised for the drafter")                               \
  INTEGER(beam_width, 0, 0, TOMBOLA_MAX_BEAM_WIDTH, "from 0 to 4096",                              \
          "Makes the sequence a beam search of this width")                                        \
  NUMBER(length_penalty, 1, -16, 16, "from -16 to 16",                                             \
         "A search's endings are ranked by score / length to this power")                          \
  OTHER(early_stopping, CHOICE, "false|true|never", TOMBOLA_EARLY_STOPPING_FALSE, "false", 2,      \
        "When a search with enough endings gives up on its live beams")                            \
  OTHER(beam_softmax, CHOICE, "vocabulary|allowed", TOMBOLA_SOFTMAX_VOCABULARY, "vocabulary", 1,   \
        "The tokens that a search's log-softmax is taken over")                                    \
  LIST(beam_widths, TOKENS, "N,N,...",                                                             \
       "A search's width at each step; the last repeats, and is the number of results")            \
  NUMBER(beam_margin, -1, -1, DBL_MAX, "-1, or finite and at least 0",                             \
         "Drops the beams whose score is further than this behind the best; -1 is off")            \
  INTEGER(beam_prefix_cap, 0, 0, TOMBOLA_MAX_BEAM_WIDTH, "from 0 to 4096",                         \
          "At most this many of a search's results share a prefix; 0 is off")                      \
  INTEGER(beam_prefix_length, 1, 1, INT32_MAX, "1 or more",                                        \
          "The number of tokens in the prefix of beam_prefix_cap")                                 \
  OTHER(beam_sampling, FLAG, "true|false", false, "false", 1,                                      \
        "A search gives a seeded sample of distinct sequences, and not the best")                  \
  LIST(chain, STAGES, "STAGE,STAGE,...", "The stages in the order that they run; overrides order") \
  NUMBER(top_n_sigma, 0, 0, FLT_MAX, "finite and at least 0",                                      \
         "Keeps logits within this many standard deviations of the first; 0 is off")               \
  NUMBER(typical_p, 1, 0, 1, "from 0 to 1",                                                        \
         "Keeps this much of the tokens whose surprise is nearest the entropy; 1 is off")          \
  NUMBER(epsilon_cutoff, 0, 0, 1, "from 0 to 1", "Drops probabilities below this; 0 is off")       \
  NUMBER(eta_cutoff, 0, 0, 1, "from 0 to 1",                                                       \
         "Drops probabilities below min(eta, sqrt(eta) * exp(-entropy)); 0 is off")                \
  NUMBER(xtc_probability, 0, 0, 1, "from 0 to 1",                                                  \
         "The chance of dropping all but the last token that reaches xtc_threshold; 0 is off")     \
  NUMBER(xtc_threshold, 0.1, 0, 1, "from 0 to 1", "The probability from which XTC drops tokens")   \
  NUMBER(dynatemp_range, 0, 0, FLT_MAX, "finite and at least 0",                                   \
         "The entropy moves the temperature by up to this much either way; 0 is off")              \
  NUMBER(dynatemp_exponent, 1, 0, FLT_MAX, "finite and at least 0",                                \
         "The power of the normalised entropy that dynatemp_range follows")                        \
  INTEGER(min_keep, 0, 0, INT32_MAX, "0 or more",                                                  \
          "Min-p, top-p, typical-p and XTC leave at least this many tokens")                       \
  LIST(sequence_bias, SEQUENCE_BIASES, "ID,ID:BIAS;...",                                           \
       "Added to a token sequence's last token when the history ends with the rest")               \
  LIST(forced_tokens, TOKENS, "ID,ID,...", "The output starts with these, over any ban or mask")   \
  LIST(penalty_exempt, TOKENS, "ID,ID,...",                                                        \
       "Tokens that the penalties, DRY and the n-gram ban leave alone")                            \
  INTEGER(no_repeat_ngram_window, -1, -1, INT32_MAX, "-1 or more",                                 \
          "The n-gram ban sees only the last N tokens; -1 is all")                                 \
  OTHER(bad_words_in_prompt, FLAG, "true|false", true, "true", 1,                                  \
        "A bad word may begin in the prompt")                                                      \
  OTHER(repetition_in_prompt, FLAG, "true|false", true, "true", 1,                                 \
        "The repetition penalty counts the prompt too")                                            \
  NUMBER(dry_multiplier, 0, 0, FLT_MAX, "at least 0 and within the range of f32",                  \
         "DRY: subtracted from a token that would extend a repeat; 0 is off")                      \
  NUMBER(dry_base, 1.75, 1, FLT_MAX, "at least 1 and within the range of f32",                     \
         "DRY's penalty grows by this factor with each further token of the repeat")               \
  INTEGER(dry_allowed_length, 2, 0, INT32_MAX, "0 or more",                                        \
          "The shortest repeat that DRY penalises extending")                                      \
  INTEGER(dry_window, -1, -1, INT32_MAX, "-1 or more",                                             \
          "DRY sees only the last N tokens; -1 is all")                                            \
  LIST(dry_breakers, PHRASES, "ID,ID;ID,...", "Token sequences at which DRY's repeats stop")       \
  LIST(thinking_start, TOKENS, "ID,ID,...", "The token sequence that opens a block of thinking")   \
  LIST(thinking_end, TOKENS, "ID,ID,...", "The token sequence that closes a block of thinking")    \
  INTEGER(thinking_budget, -1, -1, INT32_MAX, "-1 or more",                                        \
          "A block of thinking is closed after this many tokens; -1 is no limit")                  \
  LIST(thinking_message, TOKENS, "ID,ID,...", "Forced before the end when thinking is cut short")  \
  INTEGER(loop_period, 0, 0, 1024, "from 0 to 1024",                                               \
          "A loop of up to this many tokens ends the thinking, or the sequence; 0 is off")         \
  INTEGER(loop_count, 4, 2, 1024, "from 2 to 1024", "How many copies make a loop")

#define ENTRY(field, type, syntax, default_text, lowest, highest, range, help)                     \
  {{#field, syntax, default_text, help}, TB_SETTING_##type, offsetof(tombola_settings, field),     \
   lowest, highest, range},
#define NUMBER_ENTRY(field, value, ...) ENTRY(field, NUMBER, "NUMBER", #value, __VA_ARGS__)
#define INTEGER_ENTRY(field, value, ...) ENTRY(field, INTEGER, "INTEGER", #value, __VA_ARGS__)
#define LIST_ENTRY(field, type, syntax, help) ENTRY(field, type, syntax, NULL, 0, 0, NULL, help)
#define OTHER_ENTRY(field, type, syntax, value, text, highest, help)                               \
  ENTRY(field, type, syntax, text, 0, highest, syntax, help)

#define SCALAR_DEFAULT(field, value, ...) .field = (value),
#define SKIP(...)
#define OTHER_DEFAULT(field, type, syntax, value, ...) .field = (value),

const tb_setting tb_settings[] = {SETTINGS(NUMBER_ENTRY, INTEGER_ENTRY, LIST_ENTRY, OTHER_ENTRY)};
const size_t tb_setting_count = sizeof tb_settings / sizeof *tb_settings;

const tombola_settings tb_default_settings = {
    .size = sizeof(tombola_settings),
    SETTINGS(SCALAR_DEFAULT, SCALAR_DEFAULT, SKIP, OTHER_DEFAULT)};

#define IS_LISTED(field, ...) | (uintptr_t)tb_list_at(&s->field).items | s->field.count
bool tb_has_lists(const tombola_settings *s) { return 0 SETTINGS(SKIP, SKIP, IS_LISTED, SKIP); }

#define NUMBER_FITS(field, value, lowest, highest, ...) && tb_is_in_range(s->field, lowest, highest)
#define INTEGER_FITS(field, value, lowest, highest, ...) && s->field >= (lowest) && s->field <= (highest)
#define OTHER_FITS(field, type, syntax, value, text, highest, ...)                                 \
  && (TB_SETTING_##type != TB_SETTING_CHOICE || (uint64_t)s->field < (highest) + 1)
bool tb_scalars_are_in_range(const tombola_settings *s) {
  return true SETTINGS(NUMBER_FITS, INTEGER_FITS, SKIP, OTHER_FITS);
}
// clang-format on

void tombola_settings_init(tombola_settings *settings, size_t size) {
  tombola_settings defaults = tb_default_settings;
  defaults.size = size;
  memcpy(memset(settings, 0, size), &defaults, size < sizeof defaults ? size : sizeof defaults);
}

const tombola_setting_info *tombola_setting_at(size_t index) {
  return index < tb_setting_count ? &tb_settings[index].info : NULL;
}
