/* The Step type: how one is made, and its methods. */
#include "client/python/native/results.h"
#include "client/python/native/step_parts.h"
#include "core/engine/step.h"

#define PART_NAME(name) {#name, offsetof(tb_parts, name)},
static const struct {
  const char *name;
  size_t offset;
} names[] = {TB_PARTS(PART_NAME)};

static bool sort_parts(PyObject *keywords, tb_parts *parts) {
  PyObject *name, *value;
  for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    TB_NEED(text);
    size_t i = 0;
    while (strcmp(names[i].name, text) != 0)
      if (++i == sizeof names / sizeof *names)
        return PyErr_Format(PyExc_TypeError, "a step has no argument %R", name);
    if (value != Py_None) *(PyObject **)((char *)parts + names[i].offset) = value;
  }
  return true;
}

/* The SDK sizes the results, but for any strides that the caller or a device tensor fixes. */
static bool read_result_options(tb_python_step *self, const tb_parts *parts) {
  tb_owned_results *owned = &self->owned;
  tombola_results *results = &owned->results;
  results->token_stride = tb_longest_row(&self->step);
  owned->fixes_token_stride = parts->token_stride;
  owned->fixes_top_stride = parts->top_stride;
  const int wants_endings = parts->endings ? PyObject_IsTrue(parts->endings) : 1;
  owned->omits_endings = !wants_endings;
  TB_NEED(wants_endings >= 0 &&
          tb_read_number(parts->token_stride, "token_stride", TB_U32, &results->token_stride) &&
          tb_read_number(parts->top_stride, "top_stride", TB_U32, &results->top_stride) &&
          tb_read_number(parts->pad_token, "pad_token", TB_I32, &results->pad_token));
  self->has_slot_axis = results->token_stride;
  return tb_read_device_results(self, parts);
}

/* A malformed step raises even under check=False, so it is caught before the SDK has it. A step
 * without kinds is one of draws, whose parts the readers have checked. */
static bool check_shape(const tb_python_step *self) {
  const tombola_results *results = &self->owned.results;
  const tombola_step *step = &self->step;
  tombola_error error;
  size_t score_count;
  if (step->kinds && step->row_count && !self->is_sharded)
    TB_NEED(tb_succeeded(tb_step_check(step, &score_count, &error), &error));
  return tb_succeeded(
      tb_check_strides(step->row_count, results->token_stride, results->top_stride, &error),
      &error);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  tb_parts parts = {0};
  PyObject *begin = NULL;
  TB_NEED(PyArg_ParseTuple(arguments, "|O:Step", &begin) && sort_parts(keywords, &parts));
  TB_OWNED *object = PyType_GenericAlloc(type, 0);
  TB_NEED(object);
  tb_python_step *self = (tb_python_step *)object;
  self->step.size = sizeof self->step;
  tb_owned_results_init(&self->owned);
  self->is_sharded = begin;
  TB_NEED(tb_read_number(begin, "begin", TB_U32, &self->slice.begin));
  uint64_t stream = 0;
  TB_NEED(tb_read_number(parts.cuda_stream, "cuda_stream", TB_U64, &stream));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream by its address.
  self->work = (tb_work_stream){(void *)(uintptr_t)stream, parts.cuda_stream != NULL};
  TB_NEED(tb_read_inputs(self, &parts) && tb_read_rows(self, &parts) &&
          tb_read_states(self, &parts) && read_result_options(self, &parts) && check_shape(self));
  self->step.cuda_stream = self->work.stream;
  return Py_NewRef(object);
}

static void destroy(PyObject *object) {
  tb_python_step *self = (tb_python_step *)object;
  tb_step_release(self);
  for (size_t i = 0; i < TB_RESULT_ARRAYS; i++) Py_XDECREF(self->copies[i]);
  tb_owned_results_release(&self->owned);
  tb_free_object(object);
}

/* The rows, the slots of a row or 0 if they have no axis, and the top entries of a slot. */
static PyObject *shape(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tb_python_step *self = (tb_python_step *)object;
  const tombola_results *results = &self->owned.results;
  const bool has_slot_axis = self->has_slot_axis || self->owned.has_search;
  return Py_BuildValue("III", results->row_count, has_slot_axis ? results->token_stride : 0,
                       results->top_stride);
}

/* The logits' shape without its last axis; None if that leaves one. */
static PyObject *batch_shape(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tb_python_step *self = (tb_python_step *)object;
  if (self->logits_axes == 1) return PyTuple_New(0);
  if (self->logits_axes < TB_AXES || !self->logits_batch) return Py_NewRef(Py_None);
  return Py_BuildValue("LL", self->logits_batch, self->step.logits.rows / self->logits_batch);
}

static PyObject *failure(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tb_python_step *self = (tb_python_step *)object;
  if (!self->status) return Py_NewRef(Py_None);
  return Py_BuildValue("iN", self->status, PyUnicode_FromFormat("%s", self->error.message));
}

static PyMethodDef methods[] = {
    {"array", tb_result_array, METH_O, NULL},          {"shape", shape, METH_NOARGS, NULL},
    {"batch_shape", batch_shape, METH_NOARGS, NULL},   {"failure", failure, METH_NOARGS, NULL},
    {"endings", tb_result_endings, METH_NOARGS, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_step_spec = {"tombola._native.Step", sizeof(tb_python_step), 0, Py_TPFLAGS_DEFAULT,
                            slots};
