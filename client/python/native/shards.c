/* Handle.digest_slice and Handle.merge. Each returns the next digest, or once the step has ended
 * whether it failed. */
#include "client/python/native/handle.h"
#include "client/python/native/methods.h"

PyObject *tb_digest_slice(PyObject *object, PyObject *argument) {
  TB_ENTERED *self = tb_enter(object);
  tb_python_step *step = self ? tb_claim_step(self, argument) : NULL;
  TB_NEED(step);
  tombola_digest digest = {0};
  TB_CALL(tombola_digest_slice, self->handle, &step->step, step->slice, &step->owned.results,
          &digest);
  self->sharded = Py_NewRef(argument);
  return tb_next_digest(self, step, digest);
}

/* The digests come one after another in an array of any type. None abandons the step, if it is
 * under way. */
PyObject *tb_merge(PyObject *object, PyObject *arguments) {
  TB_SCRATCH arena = {0};
  __attribute__((cleanup(tb_tensor_close))) tb_tensor tensor = {0};
  PyObject *argument, *given;
  TB_NEED(PyArg_ParseTuple(arguments, "OO", &argument, &given));
  const void *digests = NULL;
  if (given != Py_None) {
    TB_NEED(tb_tensor_open(&tensor, given, "digests", &(tb_work_stream){0}));
    digests = tb_gather(&arena, &tensor, "digests");
    TB_NEED(digests);
  }
  TB_ENTERED *self = tb_enter_busy(object);
  TB_NEED(self);
  if (argument != self->sharded && given == Py_None) return Py_NewRef(Py_False);
  TB_NEED(argument == self->sharded || TB_REFUSE("the sharded step has ended"));
  const size_t bytes = tb_tensor_rows(&tensor) * tb_tensor_width(&tensor) * tensor.item_size;
  TB_NEED(bytes % self->digest_bytes == 0 ||
          TB_REFUSE("%zu bytes are no whole number of digests of %zu", bytes, self->digest_bytes));
  return tb_merge_digests(self, digests, (uint32_t)(bytes / self->digest_bytes));
}
