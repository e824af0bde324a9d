/* Tombola's plain types: statuses, settings, steps and results. Include <tombola/tombola.h>.
 *
 * A struct whose first field is `size` starts from its initialiser; zero the others, as designated
 * initialisers do. Unless a field says otherwise, a NULL array means the default for every row.
 *
 * Later releases may add fields at the end of a struct that has a `size`, and values to an enum.
 * Programs are then rebuilt: the soname rises, and a `size` of another release is refused. */
#ifndef TOMBOLA_TYPES_H
#define TOMBOLA_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TOMBOLA_API __attribute__((visibility("default")))

/* Initialises a struct to its size and zeros, which C++ compilers warn about in C's form. */
// clang-format off
#ifdef __cplusplus
#define TOMBOLA_SIZED(type) [] { type sized{}; sized.size = sizeof sized; return sized; }()
#else
#define TOMBOLA_SIZED(type) {.size = sizeof(type)}
#endif
// clang-format on

#define TOMBOLA_VERSION "0.2.0"
/* Builds with the same draw version give the same tokens and logprobs. */
#define TOMBOLA_DRAW_VERSION 1

/* Input past a limit is refused with TOMBOLA_LIMIT_EXCEEDED. */
#define TOMBOLA_MAX_VOCAB_SIZE (1 << 22)
#define TOMBOLA_MAX_ROWS (1 << 16)    /* rows in a step; changes in a step */
#define TOMBOLA_MAX_HISTORY (1 << 24) /* prompt plus output of one sequence */
#define TOMBOLA_MAX_READS (1 << 20)   /* logits rows that the rows of a step read, in all */
#define TOMBOLA_MAX_DRAFTS 255        /* draft tokens in one row */
#define TOMBOLA_MAX_BEAM_WIDTH 4096
#define TOMBOLA_MAX_LOGPROBS (1 << 26) /* scores and top entries that one step returns */

/* ---- Statuses ------------------------------------------------------------------------------ */

typedef enum tombola_status {
  TOMBOLA_OK = 0,
  TOMBOLA_FINISHED = 1,         /* rows only, and no error: the sequence had already ended */
  TOMBOLA_INVALID_ARGUMENT = 2, /* a setting, token id, shape or call is wrong */
  TOMBOLA_BAD_LOGITS = 3,       /* a token that is not forbidden has NaN or +inf */
  TOMBOLA_NOTHING_LEFT = 4,     /* every token is forbidden */
  TOMBOLA_UNKNOWN_SEQUENCE = 5,
  TOMBOLA_WRONG_POSITION = 6, /* the sequence is not at the position that the row expects */
  TOMBOLA_LIMIT_EXCEEDED = 7,
  TOMBOLA_OUT_OF_MEMORY = 8,
  TOMBOLA_UNSUPPORTED = 9,     /* this build, machine or server cannot do what was asked */
  TOMBOLA_UNAVAILABLE = 10,    /* the server cannot be reached, or the stream to it broke */
  TOMBOLA_DEVICE_FAILED = 11,  /* CUDA failed, and the handle can no longer be used */
  TOMBOLA_UNKNOWN_TRIE = 12,   /* or filter */
  TOMBOLA_BAD_FILE = 13,       /* a file cannot be read or written, or is not what it should be */
  TOMBOLA_START_AGAIN = 14,    /* a beam search was lost with its server: add it again */
  TOMBOLA_NEEDS_WHOLE_ROW = 15 /* a partial row does not decide the result: send the whole row */
} tombola_status;

/* The cause of a failure, for people. Calls write it only when they fail, and accept NULL. */
typedef struct tombola_error {
  char message[256];
} tombola_error;

/* "ok", "invalid_argument", ...; never NULL. */
TOMBOLA_API const char *tombola_status_name(tombola_status status);

/* ---- Settings ------------------------------------------------------------------------------ */

typedef struct tombola_tokens {
  const int32_t *ids;
  size_t count;
} tombola_tokens;

typedef struct tombola_phrases {
  const tombola_tokens *items; /* none empty */
  size_t count;
} tombola_phrases;

typedef struct tombola_range {
  int32_t begin, end; /* half-open, clipped to the vocabulary */
} tombola_range;

typedef struct tombola_ranges {
  const tombola_range *items;
  size_t count;
} tombola_ranges;

typedef struct tombola_bias {
  int32_t token;
  float bias; /* finite, or -INFINITY to forbid the token */
} tombola_bias;

typedef struct tombola_biases {
  const tombola_bias *items; /* each token once, unless all its biases are -INFINITY */
  size_t count;
} tombola_biases;

typedef struct tombola_sequence_bias {
  tombola_tokens tokens; /* not empty */
  float bias;            /* finite, or -INFINITY to forbid the last token */
} tombola_sequence_bias;

typedef struct tombola_sequence_biases {
  const tombola_sequence_bias *items;
  size_t count;
} tombola_sequence_biases;

typedef enum tombola_logprobs_mode {
  TOMBOLA_LOGPROBS_RAW = 0,       /* of the logits as given */
  TOMBOLA_LOGPROBS_PROCESSED = 1, /* of the distribution drawn from */
  TOMBOLA_LOGPROBS_MASKED = 2,    /* after the row's mask, and nothing else */
  TOMBOLA_LOGPROBS_TEMPERED = 3   /* as processed, but with every truncation turned off */
} tombola_logprobs_mode;

/* A stage of the sampler chain. Each is turned on by the setting of its name, and XTC by
 * xtc_probability. */
typedef enum tombola_stage {
  TOMBOLA_STAGE_TEMPERATURE = 0,
  TOMBOLA_STAGE_TOP_N_SIGMA = 1,
  TOMBOLA_STAGE_MIN_P = 2,
  TOMBOLA_STAGE_TOP_K = 3,
  TOMBOLA_STAGE_TOP_P = 4,
  TOMBOLA_STAGE_TYPICAL_P = 5,
  TOMBOLA_STAGE_EPSILON_CUTOFF = 6,
  TOMBOLA_STAGE_ETA_CUTOFF = 7,
  TOMBOLA_STAGE_XTC = 8
} tombola_stage;

typedef struct tombola_stages {
  const tombola_stage *items; /* each at most once */
  size_t count;
} tombola_stages;

/* The engine whose order the stages follow. docs/settings.md lists each chain whole. */
typedef enum tombola_order {
  TOMBOLA_ORDER_VLLM = 0,         /* temperature, min-p, top-k, top-p */
  TOMBOLA_ORDER_TRANSFORMERS = 1, /* temperature, top-k, top-p, min-p */
  TOMBOLA_ORDER_LLAMA_CPP = 2,    /* top-k, top-p, min-p, temperature */
  TOMBOLA_ORDER_SGLANG = 3        /* temperature, top-p, top-k, min-p */
} tombola_order;

/* How drafts are verified; docs/speculation.md compares them. */
typedef enum tombola_rule {
  TOMBOLA_RULE_MATCH = 0, /* the text of plain decoding, whatever the drafter; takes no q */
  TOMBOLA_RULE_TOKEN = 1, /* Leviathan et al. 2023 */
  TOMBOLA_RULE_BLOCK = 2  /* Sun et al. 2024: accepts at least as many on average */
} tombola_rule;

typedef enum tombola_early_stopping {
  TOMBOLA_EARLY_STOPPING_FALSE = 0, /* when the best live beam, as it is, is behind them all */
  TOMBOLA_EARLY_STOPPING_TRUE = 1,  /* as soon as there are beam_width endings */
  TOMBOLA_EARLY_STOPPING_NEVER = 2  /* when no live beam can overtake one */
} tombola_early_stopping;

typedef enum tombola_beam_softmax {
  TOMBOLA_SOFTMAX_VOCABULARY = 0,
  TOMBOLA_SOFTMAX_ALLOWED = 1
} tombola_beam_softmax;

#define TOMBOLA_RANDOM_SEED UINT64_MAX

/* How tokens are drawn, in the order that the settings apply; docs/settings.md has the details.
 * Start from tombola_default_settings(). A step copies what it keeps. */
typedef struct tombola_settings {
  size_t size;

  /* 1. Forbid. */
  tombola_tokens banned_tokens;
  tombola_ranges banned_ranges;
  tombola_tokens allowed_tokens; /* off when ids is NULL; otherwise an empty list allows nothing */
  tombola_phrases bad_words;     /* the token that would complete one is forbidden */
  int32_t no_repeat_ngram;       /* no run of this many tokens occurs twice; 0 is off */

  /* 2. Bias. */
  tombola_biases logit_bias;

  /* 3. Penalise. */
  double repetition_penalty; /* divides a positive logit, multiplies a negative one; 1 is off */
  double frequency_penalty;  /* subtracted once for each time that the token occurs */
  double presence_penalty;   /* subtracted if it occurs */
  bool penalize_prompt;      /* frequency and presence count the prompt too */
  int32_t penalty_window;    /* penalties see only the last N tokens; -1 is all */

  /* 4. Temperature, then 5. truncation in rank order: higher logit first, then lower id. */
  double temperature; /* 0 is greedy */
  double min_p;       /* 0 is off */
  int32_t top_k;      /* 0 and -1 are off */
  double top_p;       /* 1 is off */
  tombola_order order;

  /* 6. Draw. The default, TOMBOLA_RANDOM_SEED, picks a seed; tombola_results.seeds reports it. */
  uint64_t seed;
  bool seed_is_literal; /* takes even the value TOMBOLA_RANDOM_SEED as a seed */

  /* Report. */
  int32_t logprobs; /* -1 is off; N gives the drawn token's logprob and rank, and the top N */
  tombola_logprobs_mode logprobs_mode;

  /* Stop. */
  tombola_tokens stop_tokens;
  tombola_phrases stop_sequences;
  int32_t min_tokens; /* until then, stop tokens are forbidden and stop sequences ignored */
  int32_t max_tokens; /* -1 is no limit */

  /* Speculate. Draft logits are processed as the target's are, but for the draft_ settings. */
  tombola_rule rule;
  double acceptance_threshold; /* inexact: `token` also accepts when q <= this and p > 0 */
  double draft_temperature, draft_min_p, draft_top_p; /* -1 is the target's */
  int32_t draft_top_k;                                /* -1 is the target's, and 0 off */
  bool draft_unconstrained; /* nothing is forbidden, biased or penalised for the drafter */

  /* Search. Truncation and the frequency and presence penalties are refused. A bias and then the
   * repetition penalty apply after the log-softmax. */
  int32_t beam_width; /* 0 is a sequence that draws */
  double length_penalty;
  tombola_early_stopping early_stopping;
  tombola_beam_softmax beam_softmax;
  /* In place of beam_width, a width for each step. The last repeats, and is the number of results.
   */
  tombola_tokens beam_widths;
  double beam_margin; /* drops the beams that are further than this behind the best; -1 is off */
  /* At most beam_prefix_cap results share their first beam_prefix_length tokens; a cap of 0 is off.
   */
  int32_t beam_prefix_cap, beam_prefix_length;
  bool beam_sampling; /* the results are a seeded sample of distinct sequences, and not the best */

  bool ignore_stop_tokens; /* they end nothing, but min_tokens still forbids them */

  /* What the settings above see of the history. */
  bool bad_words_in_prompt;       /* if false, a bad word must lie within the output */
  bool repetition_in_prompt;      /* if false, the repetition penalty counts only the output */
  int32_t no_repeat_ngram_window; /* the n-gram ban sees only the last N tokens; -1 is all */
  tombola_tokens penalty_exempt;  /* left alone by the penalties, DRY and the n-gram ban */

  /* Each is added to its last token, with logit_bias, when the history ends with the rest. */
  tombola_sequence_biases sequence_bias;
  tombola_tokens forced_tokens; /* the output starts with these, over any ban or mask */

  /* DRY, after the penalties: a token that would extend a repeat of n tokens, at least the allowed
   * length, loses multiplier * base^(n - allowed length). */
  double dry_multiplier; /* 0 is off */
  double dry_base;
  int32_t dry_allowed_length;
  int32_t dry_window;           /* DRY sees only the last N tokens; -1 is all */
  tombola_phrases dry_breakers; /* no repeat reaches back into one of these */

  /* Reasoning; see docs/reasoning.md. A trie does not apply between a start and an end. */
  tombola_tokens thinking_start, thinking_end;
  int32_t thinking_budget; /* after this many tokens, the message and the end are forced; or -1 */
  tombola_tokens thinking_message;
  /* loop_count copies of a block of at most loop_period tokens end the thinking, or else the
   * sequence. A period of 0 is off. */
  int32_t loop_period, loop_count;

  void *storage; /* private: the lists that tombola_settings_set made */

  /* More of step 5. Each stage sees the probabilities of what the earlier ones left. */
  tombola_stages chain;  /* the stages in order, in place of `order`; off when items is NULL */
  double top_n_sigma;    /* keeps logits within n standard deviations of the first; 0 is off */
  double typical_p;      /* keeps this much of the most typical tokens; 1 is off */
  double epsilon_cutoff; /* drops probabilities below it; 0 is off */
  double eta_cutoff;     /* likewise, with a cutoff that falls as the entropy rises */
  double xtc_probability, xtc_threshold; /* the chance of dropping all likely tokens but the last */
  double dynatemp_range,
      dynatemp_exponent; /* how far the entropy moves the temperature; 0 is off */
  int32_t min_keep;      /* min-p, top-p, typical-p and XTC leave at least this many tokens */

  /* More to report with each token; docs/rollouts.md shows their use. */
  bool entropy;        /* of the distribution that logprobs_mode names */
  int32_t kept_tokens; /* reports the set that the chain keeps, and up to N of its ids; 0 is off */
} tombola_settings;

/* Writes the defaults. `size` is the caller's sizeof(tombola_settings), and no more is written. */
TOMBOLA_API void tombola_settings_init(tombola_settings *settings, size_t size);

/* Inline, so that `size` is the one that the program was compiled with. */
static inline tombola_settings tombola_default_settings(void) {
  tombola_settings settings;
  tombola_settings_init(&settings, sizeof settings);
  return settings;
}

/* Sets one setting from text, such as ("top_p", "0.9") or ("logit_bias", "5:-2,9:1.5"), whatever
 * the locale. A list replaces the one before, in memory that tombola_settings_free releases.
 * Errors, which leave the settings as they were: INVALID_ARGUMENT, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_settings_set(tombola_settings *settings, const char *name,
                                                const char *value, tombola_error *error);

/* Makes *copy the same settings with lists of its own, which tombola_settings_free releases.
 * Errors, which leave *copy as it was: INVALID_ARGUMENT, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_settings_copy(const tombola_settings *settings,
                                                 tombola_settings *copy, tombola_error *error);

/* Releases the lists that those two made, and restores the defaults. Accepts NULL. */
TOMBOLA_API void tombola_settings_free(tombola_settings *settings);

/* Checks all that does not depend on the vocabulary. Steps do the same.
 * Errors: INVALID_ARGUMENT, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_settings_check(const tombola_settings *settings,
                                                  tombola_error *error);

typedef struct tombola_setting_info {
  const char *name;
  const char *syntax;       /* of its value as text: "NUMBER", "ID,ID,...", "true|false", ... */
  const char *default_text; /* NULL where the default is to have no value */
  const char *help;
} tombola_setting_info;

/* Describes setting number `index`; NULL past the last. */
TOMBOLA_API const tombola_setting_info *tombola_setting_at(size_t index);

/* ---- Logits -------------------------------------------------------------------------------- */

typedef enum tombola_dtype { TOMBOLA_F32 = 0, TOMBOLA_F16 = 1, TOMBOLA_BF16 = 2 } tombola_dtype;

/* Device memory needs the CUDA back end, or a served handle. It is read on the step's stream. */
typedef enum tombola_memory { TOMBOLA_HOST = 0, TOMBOLA_DEVICE = 1 } tombola_memory;

/* Dense rows of the step's vocab_size values each. They need no alignment and are never written. */
typedef struct tombola_logits {
  const void *data;
  tombola_dtype dtype;
  uint32_t rows;
  size_t stride; /* values from one row's start to the next; 0 means vocab_size */
  tombola_memory memory;
} tombola_logits;

/* A sparse row draws as the dense row that is -inf wherever it lists nothing, unless it is partial.
 */
typedef struct tombola_sparse_row {
  const int32_t *ids; /* distinct, in any order */
  const float *logits;
  uint32_t count;
  bool has_log_normalizer; /* raw logprobs need it */
  double log_normalizer;   /* log of the sum of exp(logit) over the full row */
  /* The row lists the first tokens, in rank order, of a whole row whose other tokens may have mass
   * too. It gives that row's token, or fails with TOMBOLA_NEEDS_WHOLE_ROW. */
  bool partial;
} tombola_sparse_row;

/* Token t is bit t % 32 of word t / 32, and 1 allows it. Tokens past a row's end are forbidden.
 * A row of over two words that has a byte or more for each token is refused as not packed. */
typedef struct tombola_masks {
  const int32_t *data;
  uint32_t rows;
  uint32_t words;
  size_t stride; /* words from one row's start to the next; 0 means `words` */
  tombola_memory memory;
} tombola_masks;

/* A drafter's distribution. It is normalised, and refused if its sum is further than 2% from 1. */
typedef struct tombola_probabilities {
  const int32_t *ids; /* distinct, in any order */
  const float *probabilities;
  uint32_t count;
} tombola_probabilities;

/* ---- Sequences ----------------------------------------------------------------------------- */

/* Catalog items, by the ids that their trie gives them. */
typedef struct tombola_items {
  const char *const *ids;
  size_t count;
} tombola_items;

/* All that decides a sequence's next token, besides the logits. */
typedef struct tombola_state {
  const tombola_settings *settings; /* NULL means the defaults */
  tombola_tokens prompt;            /* may have ids past the vocabulary, such as an image's */
  tombola_tokens output;            /* produced so far; its length is the sequence's position */
  uint32_t sample_index; /* tells apart the completions of one request, which share a seed */
  /* The name or hash of a trie that the output must follow; NULL is none. A sequence keeps the trie
   * that it began with, wherever the name moves. */
  const char *trie;
  tombola_items excluded; /* items of the trie that the output may not lead to */
  /* The name or hash of a filter of that trie, to whose items the output must lead; NULL is none.
   * It is kept as the trie is. Only a search that does not sample takes one with boosts. */
  const char *filter;
} tombola_state;

typedef enum tombola_change_kind {
  TOMBOLA_ADD = 1,      /* starts `sequence` from `state` */
  TOMBOLA_UPDATE = 2,   /* replaces its settings by state.settings; a random seed keeps the seed */
  TOMBOLA_APPEND = 3,   /* adds state.output to its output */
  TOMBOLA_TRUNCATE = 4, /* keeps the first `position` tokens of its output */
  TOMBOLA_FORK = 5,     /* copies `source`, settings included, with another state.sample_index */
  TOMBOLA_DROP = 6      /* forgets it */
} tombola_change_kind;

/* A change that fails changes nothing. Whether a sequence has ended follows from its settings and
 * the end of its output, so an update, an append or a truncation can end it or reopen it. Those and
 * a fork are refused if `state` has a part that they do not read, and any change but a drop if it
 * has a `source` or a `position` that it does not read. */
typedef struct tombola_change {
  tombola_change_kind kind;
  uint64_t sequence; /* any id that the caller chooses */
  tombola_state state;
  uint64_t source;
  uint32_t position;
} tombola_change;

typedef enum tombola_finish {
  TOMBOLA_FINISH_RUNNING = 0,
  TOMBOLA_FINISH_STOP_TOKEN = 1,
  TOMBOLA_FINISH_STOP_SEQUENCE = 2,
  TOMBOLA_FINISH_MAX_TOKENS = 3,
  TOMBOLA_FINISH_TRIE_LEAF = 4,
  TOMBOLA_FINISH_SEARCH_DONE = 5, /* a beam search as a whole */
  TOMBOLA_FINISH_LOOP = 6         /* see loop_period */
} tombola_finish;

/* "running", "stop_token", ...; never NULL. */
TOMBOLA_API const char *tombola_finish_name(tombola_finish finish);

/* ---- Steps --------------------------------------------------------------------------------- */

typedef enum tombola_row_kind {
  TOMBOLA_DRAW = 0,      /* draws a token and appends it; at most once for a sequence in a step */
  TOMBOLA_PEEK = 1,      /* draws the same token, and leaves the sequence where it is */
  TOMBOLA_SCORE = 2,     /* draws nothing; gives the logprobs of the row's score_tokens */
  TOMBOLA_SCORE_ALL = 3, /* draws nothing; gives the logprob of every token */
  /* Draws the next draft token, after the row's `drafts`, from a row of draft_logits. It has the
   * noise and the history that verifying expects, and leaves the sequence where it is. */
  TOMBOLA_DRAFT = 4,
  /* Verifies the row's `drafts` by the sequence's rule, and appends the accepted ones and one more
   * token. Its first logits row is the target's before any draft, and row 1 + j follows draft j. A
   * chain may leave out the last row, and then gains no token when every draft is accepted. */
  TOMBOLA_VERIFY = 5,
  /* One step of a beam search, which is a sequence with a beam_width. It reads a logits row for
   * each live beam (one at first), ignoring any more; or, if its logits count is 1, one for all. */
  TOMBOLA_BEAM = 6,
  /* Draws nothing; takes the row's n score_tokens as the next n tokens, and reports on each in a
   * slot, as a draw of it would. Logits row j is the model's before token j. Logprobs and ranks are
   * always on, stops end nothing, and the sequence stays where it is. */
  TOMBOLA_SCORE_CONTINUATION = 7
} tombola_row_kind;

/* The drafts of one round. */
typedef struct tombola_drafts {
  /* The first -1 ends them; by default a verify row has logits rows for that padding too. If `ids`
   * is NULL, they are in the step's device_drafts, and `count` is the most to read. */
  tombola_tokens tokens;
  /* Makes them a tree, under the `match` rule: each one's parent among them, or -1 for none. NULL
   * is a chain. */
  const int32_t *parents;
  /* The `token` and `block` rules need q, the distribution that each was drawn from: draft j's is
   * draft row first_q_row + j. */
  bool has_q;
  uint32_t first_q_row;
} tombola_drafts;

/* Draft tokens in device memory, with a row for each row of the step, so that the host need not
 * wait for the drafter. A row's drafts end before its first negative token. They are read on the
 * step's stream, by an embedded CUDA handle only.
 *
 * A verify row has logits rows for the most drafts that it may have, and gives what it would for
 * the same drafts from the host. So does a draft row, unless it has fewer than the most: then its
 * status is TOMBOLA_FINISHED. It may not read them at all if the most would reach max_tokens.
 *
 * A row needs its drafts on the host if it has a tree, a trie, stop_sequences, no_repeat_ngram,
 * bad_words or sequence_bias of several tokens, DRY, penalty_exempt under a penalty, a thinking
 * budget or loop_period. A step that has such rows waits for its stream before it is enqueued; in a
 * prepared step, they fail with TOMBOLA_UNSUPPORTED. */
typedef struct tombola_device_drafts {
  const int32_t *tokens;
  const int64_t *tokens64; /* in place of `tokens` */
  uint32_t width;        /* the most drafts in a row; without the step's `drafts`, each reads all */
  size_t stride;         /* tokens from one row's start to the next; 0 means `width` */
  const int32_t *counts; /* if not NULL, row i has no more drafts than counts[i] */
} tombola_device_drafts;

/* One decode step: the changes, in order, and then all the rows at once. */
typedef struct tombola_step {
  size_t size;

  const tombola_change *changes;
  uint32_t change_count;

  /* The inputs. Logits rows are numbered through the dense ones and on through the sparse ones. */
  uint32_t vocab_size;
  tombola_logits logits;
  const tombola_sparse_row *sparse;
  uint32_t sparse_count;
  tombola_masks masks;
  /* Draft rows are numbered likewise. Tokens past a smaller draft vocabulary have probability 0,
   * and the columns of a larger one past vocab_size are dropped. */
  uint32_t draft_vocab_size; /* 0 means vocab_size */
  tombola_logits draft_logits;
  const tombola_probabilities *draft_probabilities;
  uint32_t draft_probability_count;
  /* The cudaStream_t on which device inputs become ready and device results are written. */
  void *cuda_stream;

  /* The rows, as parallel arrays of row_count entries. 0 means a row for each logits row, but a
   * step with a beam search, or with logits and kinds, logits_rows or logits_counts, has to give
   * it. */
  uint32_t row_count;
  const uint64_t *sequences; /* default: the rows are stateless, as below */
  /* Default: TOMBOLA_BEAM for a search, and otherwise TOMBOLA_DRAW. A step with drafts, draft rows
   * or score_tokens has to give them. */
  const tombola_row_kind *kinds;
  /* A row reads logits_counts rows from logits_rows on, and as many masks from mask_rows on. By
   * default each row starts where the one before ended, and so do the masks if there are any. Draft
   * rows count among themselves. */
  const uint32_t *logits_rows;
  /* Default: one more than its drafts to verify, and otherwise 1. A search reads a row for each
   * live beam, or its width if the step has that many for each; a step's only row reads them all.
   */
  const uint32_t *logits_counts;
  const int32_t *mask_rows;           /* -1 is none */
  const int64_t *positions;           /* the position expected; -1, the default, is any */
  const tombola_tokens *score_tokens; /* for TOMBOLA_SCORE and TOMBOLA_SCORE_CONTINUATION */
  const tombola_drafts *drafts;       /* read for TOMBOLA_DRAFT and TOMBOLA_VERIFY rows */

  /* Stateless rows bring their state along, and nothing is kept. If all share one state, and its
   * seed, draw or peek row i adds i to the sample index, so that the rows are independent.
   * A state that points to the same history or lists as the one before it shares their cost. */
  const tombola_state *states;
  /* row_count; 1 for a state that all share; or 0 for the defaults, which is refused as an
   * oversight in a step that has no seeds and makes any change but a drop. */
  uint32_t state_count;
  const uint64_t *seeds; /* row_count seeds in place of those in the settings */

  tombola_device_drafts device_drafts;
} tombola_step;

#define TOMBOLA_STEP_INIT TOMBOLA_SIZED(tombola_step)

/* One way that a sequence or a search ended. */
typedef struct tombola_ending {
  tombola_tokens tokens; /* the whole output */
  tombola_finish finish;
  double score; /* of a beam: the sum of its logprobs, biases and boost; otherwise 0 */
  /* Beams are ordered by this: score / length^length_penalty, or under beam_sampling the score with
   * its Gumbel noise. */
  double ranked_score;
  tombola_items items; /* at a trie's leaf: the items there that are allowed */
} tombola_ending;

typedef struct tombola_endings {
  const tombola_ending *items; /* best first */
  size_t count;
} tombola_endings;

/* A step's results. The simple way is tombola_results_new: each step then sizes every host array,
 * and sets the strides and the counts. To have results written to arrays of your own, start from
 * TOMBOLA_RESULTS_INIT, set the strides, and leave NULL the arrays that you do not need. */
typedef struct tombola_results {
  size_t size;

  /* row_count entries each. */
  tombola_status *statuses;
  tombola_error *errors;    /* written for the rows that failed */
  tombola_finish *finishes; /* why the sequence has ended, counting this row's tokens */
  uint64_t *seeds;          /* the seed in use */
  uint32_t *positions;      /* the sequence's position before the step */
  uint32_t *token_counts;   /* 1 for a draw, a round's new tokens, a search's live beams */
  uint32_t *accepted;       /* how many of a round's tokens were drafts */
  /* For a row that ends a search, or reaches a trie's leaf. What these point to is the handle's,
   * and lasts until its next step is run, submitted or waited for; but results from
   * tombola_results_new have a copy, which lasts until they are filled again. */
  tombola_endings *endings;

  /* A slot for each token: row i's start at i * token_stride. A row fails if it could need
   * more: a round its longest path of drafts and one, a search its width. Unused slots hold
   * token -1, origin -1, logprob NaN and rank 0. */
  uint32_t token_stride; /* 0 means 1 */
  int32_t *tokens;
  int32_t *origins;     /* the draft that the token was, or -1; the beam that it continues */
  float *logprobs;      /* if the `logprobs` setting is on; a beam's score so far */
  uint32_t *ranks;      /* likewise; 1 is the first token in rank order */
  uint32_t *top_counts; /* at most top_stride; tokens of probability 0 are never listed */
  uint32_t top_stride;  /* slot s has its top entries from s * top_stride on, best first */
  int32_t *top_tokens;
  float *top_logprobs;

  /* Device memory that an embedded CUDA step fills on its stream, so that the next forward pass can
   * start before tombola_wait: `tokens` with pad_token in the unused slots, and row_count statuses
   * and token counts. A step that fails whole fills them too, with its status and no tokens. Beam
   * rows, which the host concludes, cannot be mixed with these. */
  int32_t *device_tokens, *device_statuses, *device_token_counts;
  int32_t pad_token;

  /* Score rows' logprobs, one row after another. -inf is probability 0; a failed row's are NaN. */
  float *scores;
  size_t scores_capacity;

  /* change_count entries each. */
  tombola_status *change_statuses;
  tombola_error *change_errors;

  /* More device results, laid out as the host's arrays of the same names. An unused top entry holds
   * pad_token and -inf. */
  float *device_logprobs, *device_top_logprobs;
  int32_t *device_ranks, *device_top_tokens;
  /* In place of device_tokens and device_top_tokens. A step does not mix the two widths. */
  int64_t *device_tokens64, *device_top_tokens64;
  /* Device tokens from one row's first to the next row's; 0 means token_stride. What lies between
   * is left alone, so a step can fill one column of a matrix. */
  size_t device_token_row_stride;

  /* How many excluded ids the trie lacks, which are ignored and so probably misspelt: for each row,
   * of a stateless row's state; and for each change, of an add's. */
  uint32_t *unknown_excluded, *change_unknown_excluded;

  /* row_count + 1 entries, written if the step has scores: where each row's start, and their end.
   */
  size_t *score_starts;

  /* Set in results from tombola_results_new: the step's counts, or 0 if it was refused before there
   * was room for it. */
  uint32_t row_count, change_count;
  void *storage; /* private */

  /* For each slot, like `logprobs`; NaN or 0 where the setting is off. */
  float *entropies;      /* in nats */
  uint32_t *kept_counts; /* the size of the kept set, however many of its ids are listed */
  float *kept_logprobs;  /* of the token, within the kept set */
  uint32_t kept_stride;  /* slot s has its kept ids from s * kept_stride on, best first, then -1 */
  int32_t *kept_tokens;
} tombola_results;

#define TOMBOLA_RESULTS_INIT TOMBOLA_SIZED(tombola_results)

/* The largest steps that a handle is to have room for; see tombola_reserve. */
typedef struct tombola_step_shape {
  size_t size;

  uint32_t row_count, vocab_size;
  /* The most in any one row. */
  uint32_t drafts;
  uint32_t top_logprobs;     /* plus kept_tokens */
  uint32_t overlay_capacity; /* biased, penalised, banned or allowed tokens */
  /* Whether these inputs come in host memory, and so are uploaded with each step. */
  bool host_logits, host_masks;
} tombola_step_shape;

#define TOMBOLA_STEP_SHAPE_INIT TOMBOLA_SIZED(tombola_step_shape)

/* ---- Shards -------------------------------------------------------------------------------- */

/* The tokens whose logits one shard holds: from `begin` up to but not including `end`. */
typedef struct tombola_slice {
  uint32_t begin, end;
} tombola_slice;

/* What a shard sends to all the others. The bytes are the handle's, in host memory, and last until
 * its next call. Their number depends only on the rows' settings, so it is the same on every shard
 * and in every exchange of a step. */
typedef struct tombola_digest {
  const void *data;
  size_t bytes;
} tombola_digest;

/* ---- Back ends ----------------------------------------------------------------------------- */

/* All give the same results, bit for bit. */
typedef enum tombola_backend {
  TOMBOLA_BACKEND_AUTO = 0, /* the fastest that this CPU has */
  TOMBOLA_BACKEND_PORTABLE = 1,
  TOMBOLA_BACKEND_AVX2 = 2,
  TOMBOLA_BACKEND_AVX512 = 3,
  TOMBOLA_BACKEND_CUDA = 4
} tombola_backend;

/* "auto", "portable", "avx2", "avx512" or "cuda"; NULL for any other value. */
TOMBOLA_API const char *tombola_backend_name(tombola_backend backend);

#ifdef __cplusplus
}
#endif

#endif
