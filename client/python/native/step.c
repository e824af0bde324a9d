#include "client/python/native/step.h"

PyTypeObject *tb_step_type;

tb_tensor *tb_step_borrow(tb_python_step *self, PyObject *value, const char *name) {
  tb_tensor *tensor = &self->tensors[self->tensor_count++];
  return tb_tensor_open(tensor, value, name, &self->work) ? tensor : NULL;
}

void tb_step_release(tb_python_step *self) {
  while (self->tensor_count) tb_tensor_close(&self->tensors[--self->tensor_count]);
  Py_CLEAR(self->settings);
  tb_arena_free(&self->arena);
}

bool tb_refuse_logits_rows(const tombola_step *step) {
  return TB_REFUSE("there are %zu rows of logits for %u draws; logits_rows can choose",
                   (size_t)step->logits.rows + step->sparse_count, step->row_count);
}
