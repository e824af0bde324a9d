/* Handle.reserve, which takes the fields of tombola_step_shape in their order. */
#include "client/python/native/handle.h"
#include "client/python/native/methods.h"

PyObject *tb_reserve(PyObject *object, PyObject *arguments) {
  PyObject *rows, *vocab_size, *drafts, *top_logprobs, *overlay_capacity;
  int host_logits, host_masks;
  TB_NEED(PyArg_ParseTuple(arguments, "OOOOOpp", &rows, &vocab_size, &drafts, &top_logprobs,
                           &overlay_capacity, &host_logits, &host_masks));
  tombola_step_shape shape = {sizeof shape, .host_logits = host_logits, .host_masks = host_masks};
  TB_NEED(tb_read_number(rows, "rows", TB_U32, &shape.row_count) &&
          tb_read_number(vocab_size, "vocab_size", TB_U32, &shape.vocab_size) &&
          tb_read_number(drafts, "drafts", TB_U32, &shape.drafts) &&
          tb_read_number(top_logprobs, "top_logprobs", TB_U32, &shape.top_logprobs) &&
          tb_read_number(overlay_capacity, "overlay_capacity", TB_U32, &shape.overlay_capacity));
  TB_ENTERED *self = tb_enter(object);
  TB_NEED(self);
  TB_CALL(tombola_reserve, self->handle, &shape);
  return Py_NewRef(Py_None);
}
