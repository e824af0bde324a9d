/* Tombola's plain types: statuses, settings, steps and results. Include <tombola/tombola.h>.
 *
 * A struct whose first field is `size` starts from its initialiser; zero the others, as designated
 * initialisers do. Unless a field says otherwise, a NULL array means the default for every row. */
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

#define TOMBOLA_VERSION "0.1.0"
/* Builds with the same draw version give the same tokens and logprobs. */
#define TOMBOLA_DRAW_VERSION 1

/* Input past a limit is refused with TOMBOLA_LIMIT_EXCEEDED. */
#define TOMBOLA_MAX_VOCAB_SIZE (1 << 22)
#define TOMBOLA_MAX_ROWS (1 << 16)     /* rows in a step; changes in a step */
#define TOMBOLA_MAX_HISTORY (1 << 24)  /* prompt plus output of one sequence */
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
  TOMBOLA_UNSUPPORTED = 9,    /* this build, machine or server cannot do what was asked */
  TOMBOLA_UNAVAILABLE = 10,   /* the server cannot be reached, or the stream to it broke */
  TOMBOLA_DEVICE_FAILED = 11, /* CUDA failed, and the handle can no longer be used */
  TOMBOLA_UNKNOWN_TRIE = 12,
  TOMBOLA_BAD_FILE = 13 /* a file cannot be read or written, or is not what it should be */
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
  const tombola_bias *items; /* each token once */
  size_t count;
} tombola_biases;

typedef enum tombola_logprobs_mode {
  TOMBOLA_LOGPROBS_RAW = 0,      /* of the logits as given */
  TOMBOLA_LOGPROBS_PROCESSED = 1 /* of the distribution drawn from */
} tombola_logprobs_mode;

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

  /* 6. Draw. The default, TOMBOLA_RANDOM_SEED, picks a seed; tombola_results.seeds reports it. */
  uint64_t seed;
  bool seed_is_literal; /* takes even the value TOMBOLA_RANDOM_SEED as a seed */

  /* Report. */
  int32_t logprobs; /* -1 is off; N gives the drawn token's logprob and rank, and the top N */
  tombola_logprobs_mode logprobs_mode;

  /* Stop. */
  tombola_tokens stop_tokens;
  tombola_phrases stop_sequences;
  int32_t min_tokens; /* no stop ends the sequence within this many tokens */
  int32_t max_tokens; /* -1 is no limit */

  void *storage; /* private: the lists that tombola_settings_set made */
} tombola_settings;

TOMBOLA_API tombola_settings tombola_default_settings(void);

/* Sets one setting from text, such as ("top_p", "0.9") or ("logit_bias", "5:-2,9:1.5"), whatever
 * the locale. A list replaces the one before, in memory that tombola_settings_free releases.
 * Errors, which leave the settings as they were: INVALID_ARGUMENT, OUT_OF_MEMORY. */
TOMBOLA_API tombola_status tombola_settings_set(tombola_settings *settings, const char *name,
                                                const char *value, tombola_error *error);

/* Releases the lists that tombola_settings_set made, and restores the defaults. Accepts NULL. */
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

/* Dense rows of the step's vocab_size values each. They need no alignment and are never written. */
typedef struct tombola_logits {
  const void *data;
  tombola_dtype dtype;
  uint32_t rows;
  size_t stride; /* values from one row's start to the next; 0 means vocab_size */
} tombola_logits;

/* A sparse row draws as the dense row that is -inf wherever it lists nothing. */
typedef struct tombola_sparse_row {
  const int32_t *ids; /* distinct, in any order */
  const float *logits;
  uint32_t count;
  bool has_log_normalizer; /* raw logprobs need it */
  double log_normalizer;   /* log of the sum of exp(logit) over the full row */
} tombola_sparse_row;

/* Token t is bit t % 32 of word t / 32, and 1 allows it. Tokens past a row's end are forbidden. */
typedef struct tombola_masks {
  const int32_t *data;
  uint32_t rows;
  uint32_t words;
  size_t stride; /* words from one row's start to the next; 0 means `words` */
} tombola_masks;

/* ---- Sequences ----------------------------------------------------------------------------- */

/* Catalog items, by the ids that their trie gives them. */
typedef struct tombola_items {
  const char *const *ids;
  size_t count;
} tombola_items;

/* All that decides a sequence's next token, besides the logits. */
typedef struct tombola_state {
  const tombola_settings *settings; /* NULL means the defaults */
  tombola_tokens prompt;
  tombola_tokens output; /* produced so far; its length is the sequence's position */
  uint32_t sample_index; /* tells apart the completions of one request, which share a seed */
} tombola_state;

typedef enum tombola_change_kind {
  TOMBOLA_ADD = 1,      /* starts `sequence` from `state` */
  TOMBOLA_UPDATE = 2,   /* replaces its settings by state.settings; a random seed keeps the seed */
  TOMBOLA_APPEND = 3,   /* adds state.output to its output */
  TOMBOLA_TRUNCATE = 4, /* keeps the first `position` tokens of its output */
  TOMBOLA_FORK = 5,     /* starts it as a copy of `source`, with another state.sample_index */
  TOMBOLA_DROP = 6      /* forgets it */
} tombola_change_kind;

/* A change that fails changes nothing. Whether a sequence has ended follows from its settings and
 * the end of its output, so an update, an append or a truncation can end it or reopen it. */
typedef struct tombola_change {
  tombola_change_kind kind;
  uint64_t sequence; /* any id that the caller chooses */
  tombola_state state;
  uint64_t source;
  uint32_t position;
} tombola_change;

typedef enum tombola_finish {
  TOMBOLA_RUNNING = 0,
  TOMBOLA_STOP_TOKEN = 1,
  TOMBOLA_STOP_SEQUENCE = 2,
  TOMBOLA_MAX_TOKENS = 3
} tombola_finish;

/* "running", "stop_token", "stop_sequence" or "max_tokens"; never NULL. */
TOMBOLA_API const char *tombola_finish_name(tombola_finish finish);

/* ---- Steps --------------------------------------------------------------------------------- */

typedef enum tombola_row_kind {
  TOMBOLA_DRAW = 0,     /* draws a token and appends it; at most once for a sequence in a step */
  TOMBOLA_PEEK = 1,     /* draws the same token, and leaves the sequence where it is */
  TOMBOLA_SCORE = 2,    /* draws nothing; gives the logprobs of the row's score_tokens */
  TOMBOLA_SCORE_ALL = 3 /* draws nothing; gives the logprob of every token */
} tombola_row_kind;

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

  /* The rows, as parallel arrays of row_count entries. */
  uint32_t row_count;
  const uint64_t *sequences;          /* default: the rows are stateless, as below */
  const tombola_row_kind *kinds;      /* default: TOMBOLA_DRAW */
  const uint32_t *logits_rows;        /* default: row i reads logits row i */
  const int32_t *mask_rows;           /* -1 is none; default: mask i, if there are masks */
  const int64_t *positions;           /* the position expected; -1, the default, is any */
  const tombola_tokens *score_tokens; /* read for TOMBOLA_SCORE rows */

  /* Stateless rows bring their state along, and nothing is kept. */
  const tombola_state *states;
  uint32_t state_count;  /* row_count; 1 for a state that all share; 0 for the defaults */
  const uint64_t *seeds; /* row_count seeds in place of those in the settings */
} tombola_step;

#define TOMBOLA_STEP_INIT TOMBOLA_SIZED(tombola_step)

/* Where a step's results go: the caller's arrays, of row_count entries unless stated. Leave NULL
 * those that you do not need. A row that draws nothing has token -1, logprob NaN and rank 0. */
typedef struct tombola_results {
  size_t size;

  int32_t *tokens;
  tombola_status *statuses;
  tombola_error *errors;    /* written for the rows that failed */
  tombola_finish *finishes; /* why the sequence has ended, counting this row's token */
  uint64_t *seeds;          /* the seed in use */
  uint32_t *positions;      /* the sequence's position before the step */

  /* For rows whose `logprobs` setting is on; otherwise NaN, 0 and 0. */
  float *logprobs;
  uint32_t *ranks;      /* 1 is the first token in rank order */
  uint32_t *top_counts; /* at most top_stride; tokens of probability 0 are never listed */
  uint32_t top_stride;  /* row i's top entries start at i * top_stride, best first */
  int32_t *top_tokens;
  float *top_logprobs;

  /* Score rows' logprobs, one row after another. -inf is probability 0; a failed row's are NaN. */
  float *scores;
  size_t scores_capacity;

  /* change_count entries each. */
  tombola_status *change_statuses;
  tombola_error *change_errors;
} tombola_results;

#define TOMBOLA_RESULTS_INIT TOMBOLA_SIZED(tombola_results)

/* ---- Back ends ----------------------------------------------------------------------------- */

/* All give the same results, bit for bit. */
typedef enum tombola_backend {
  TOMBOLA_BACKEND_AUTO = 0, /* the fastest that this CPU has */
  TOMBOLA_BACKEND_PORTABLE = 1,
  TOMBOLA_BACKEND_AVX2 = 2,
  TOMBOLA_BACKEND_AVX512 = 3,
  TOMBOLA_BACKEND_CUDA = 4 /* not in this release: opening it fails with TOMBOLA_UNSUPPORTED */
} tombola_backend;

/* "auto", "portable", "avx2", "avx512" or "cuda"; NULL for any other value. */
TOMBOLA_API const char *tombola_backend_name(tombola_backend backend);

#ifdef __cplusplus
}
#endif

#endif
