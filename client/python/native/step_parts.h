/* How a Step is made from Python's keyword arguments. Each reader has a file of its own, and
 * step_type.c calls them. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_STEP_PARTS_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_STEP_PARTS_H

#include "client/python/native/step.h"

/* The keyword arguments that make a step; tombola/steps.py describes them. */
// clang-format off
#define TB_PARTS(PART)                                                                             \
  PART(logits) PART(sequences) PART(changes) PART(settings) PART(states) PART(seeds)               \
  PART(vocab_size) PART(sparse) PART(masks) PART(cuda_stream)                                      \
  PART(draft_logits) PART(draft_vocab_size) PART(draft_probabilities)                              \
  PART(kinds) PART(logits_rows) PART(logits_counts) PART(mask_rows) PART(positions)                \
  PART(score_tokens) PART(drafts) PART(draft_parents) PART(q_rows)                                 \
  PART(device_drafts) PART(device_draft_counts) PART(draft_limits)                                 \
  PART(token_stride) PART(top_stride) PART(endings)                                                \
  PART(device_tokens) PART(device_statuses) PART(device_token_counts) PART(pad_token)              \
  PART(device_logprobs) PART(device_ranks) PART(device_top_tokens) PART(device_top_logprobs)
// clang-format on

/* NULL for one that is absent or None. */
typedef struct tb_parts {
#define TB_PART_FIELD(name) PyObject *name;
  TB_PARTS(TB_PART_FIELD)
} tb_parts;

/* The readers, in their order. */
bool tb_read_inputs(tb_python_step *self, const tb_parts *parts);
bool tb_read_rows(tb_python_step *self, const tb_parts *parts);
bool tb_read_states(tb_python_step *self, const tb_parts *parts);

/* The tensors that stay on the GPU. The first needs the row count, and the second the strides. */
bool tb_read_device_drafts(tb_python_step *self, const tb_parts *parts);
bool tb_read_device_results(tb_python_step *self, const tb_parts *parts);

#endif
