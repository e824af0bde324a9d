/* Where the logits of one row are, and in what form. */
#ifndef TOMBOLA_CORE_DRAW_INPUT_H
#define TOMBOLA_CORE_DRAW_INPUT_H

#include "core/base/pieces.h"
#include "tombola/types.h"

typedef enum tb_input_kind { TB_DENSE, TB_SCATTERED, TB_SLICE, TB_SPARSE } tb_input_kind;

/* A logit for every column, side by side. */
typedef struct tb_dense_input {
  const void *logits;
  tombola_memory memory;
} tb_dense_input;

/* A dense row as it came off the wire, in several pieces of host memory. */
typedef struct tb_scattered_input {
  const tb_pieces *pieces;
  size_t offset; /* of the row's first byte */
} tb_scattered_input;

/* One shard's part of a dense row. The columns before it count as -inf. */
typedef struct tb_slice_input {
  tb_dense_input from_first; /* the logits from `first_column` on */
  uint32_t first_column;
} tb_slice_input;

/* A list in host memory. The tokens that it lacks count as -inf. */
typedef struct tb_sparse_input {
  const float *logits;
  const int32_t *ids;           /* of its columns, ascending */
  const double *log_normalizer; /* of the whole row, or NULL if the caller gave none */
} tb_sparse_input;

typedef struct tb_row_input {
  tb_input_kind kind; /* names the member that is in use */
  tombola_dtype dtype;
  union {
    tb_dense_input dense;
    tb_scattered_input scattered;
    tb_slice_input slice;
    tb_sparse_input sparse;
  };
} tb_row_input;

static inline uint32_t tb_first_column(const tb_row_input *input) {
  return input->kind == TB_SLICE ? input->slice.first_column : 0;
}

/* NULL unless the row is sparse and has one. */
static inline const double *tb_log_normalizer(const tb_row_input *input) {
  return input->kind == TB_SPARSE ? input->sparse.log_normalizer : NULL;
}

#endif
