/* A Step object: one tombola_step and its results, with all the memory that they point to. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_STEP_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_STEP_H

#include "client/python/native/values.h"
#include "client/sdk/owned_results.h"

/* Logits, draft logits, masks, two for device drafts and seven device results. */
enum { TB_MOST_TENSORS = 12 };

typedef struct tb_python_step {
  PyObject base;
  tombola_step step;
  tb_owned_results owned;
  bool has_slot_axis; /* whether its tokens are a matrix, whatever its sequences turn out to be */
  /* Step(begin, ...) is for tombola_digest_slice alone: its logits are the tokens from there on. */
  bool is_sharded;
  tombola_slice slice;
  bool needs_search; /* its logits are not one row for each draw, which only a search explains */
  int logits_axes;
  int64_t logits_batch; /* the first of three axes */

  /* Held until the step ends. */
  tb_arena arena;
  PyObject *settings; /* a list of the Settings objects that its states point into */
  tb_tensor tensors[TB_MOST_TENSORS];
  size_t tensor_count;
  tb_work_stream work;

  PyObject *copies[TB_RESULT_ARRAYS]; /* bytearrays of the results that were asked for, or NULL */
  bool started, ended;
  tombola_status status;
  tombola_error error;
} tb_python_step;

extern PyType_Spec tb_step_spec;
extern PyTypeObject *tb_step_type;

/* Opens a tensor that the step borrows. */
tb_tensor *tb_step_borrow(tb_python_step *self, PyObject *value, const char *name);

/* Lets go of the inputs, once the SDK no longer reads them. */
void tb_step_release(tb_python_step *self);

/* Raises the error of a step whose logits are not one row for each draw. Returns false. */
bool tb_refuse_logits_rows(const tombola_step *step);

#endif
