/* What a back end is asked to do. A job is a pure function of its plans and their logits: it names
 * no sequence, and all that it points to stays unchanged while it runs. */
#ifndef TOMBOLA_CORE_DRAW_JOB_H
#define TOMBOLA_CORE_DRAW_JOB_H

#include "core/base/pieces.h"
#include "core/draw/noise.h"
#include "core/draw/scalar.h"
#include "tombola/types.h"

/* The settings that shape a distribution, ready for use. */
typedef struct tb_rules {
  tombola_ranges banned;  /* ascending, apart and not empty; they may pass the vocabulary's end */
  tombola_tokens allowed; /* ascending and distinct; off when ids is NULL */
  tb_penalties penalties;
  float temperature; /* 0 if only the first token stays, whichever setting says so */
  double log_min_p;  /* -inf is off */
  uint32_t top_k;    /* 0 is off */
  double top_p;      /* 1 is off */
} tb_rules;

enum { TB_OVERLAY_PADDING = 16 };

/* The tokens that a bias or a penalty touches, ascending, as parallel arrays that may be read up to
 * the next multiple of TB_OVERLAY_PADDING. The last three are the operands of tb_adjust. */
typedef struct tb_overlay {
  uint32_t count;
  int32_t *tokens;
  float *biases, *seen, *counted;
} tb_overlay;

/* One row, and all that turns it into a distribution. Its token ids are inside the vocabulary. */
typedef struct tb_row_plan {
  uint32_t vocab_size;
  const void *logits;
  const tb_pieces *pieces; /* if not NULL, a dense row lies in these instead */
  size_t offset;           /* of its first byte in them */
  tombola_dtype dtype;
  uint32_t columns;
  const int32_t *ids;           /* of a sparse row's columns, ascending; NULL for a dense row */
  const double *log_normalizer; /* of a sparse row, if it has one */

  const int32_t *mask; /* NULL is none */
  uint32_t mask_words;
  tombola_tokens forbidden; /* at this position only; in any order, and may repeat */
  const tb_rules *rules;
  const tb_overlay *overlay;
  tb_noise_key noise;
} tb_row_plan;

typedef enum tb_operation_kind {
  TB_DRAW,    /* writes tokens[0] */
  TB_MEASURE, /* reads `count` tokens, or takes all if NULL; writes logprobs, and ranks if not NULL
               */
  TB_TOP /* writes the best `count` tokens and logprobs, and lowers `count` if there are fewer */
} tb_operation_kind;

/* An operation's `tokens` may be where an earlier one of its job writes. */
typedef struct tb_operation {
  tb_operation_kind kind;
  const tb_row_plan *row;
  tombola_logprobs_mode mode; /* the distribution that is measured or ranked */
  uint32_t count;
  int32_t *tokens;
  float *logprobs;
  uint32_t *ranks;
} tb_operation;

/* The operations run in order, until one fails. */
typedef struct tb_job {
  tb_operation *operations;
  uint32_t operation_count;
  tombola_status status; /* OK, BAD_LOGITS, NOTHING_LEFT or OUT_OF_MEMORY */
  int32_t culprit;       /* for BAD_LOGITS, the lowest token that is NaN or +inf */
} tb_job;

typedef struct tb_backend tb_backend;

/* The first member of each back end's own struct. It serves one thread at a time. */
struct tb_backend {
  tombola_backend kind;
  void (*run)(tb_backend *self, tb_job *jobs, uint32_t count);
  void (*close)(tb_backend *self);
};

#endif
