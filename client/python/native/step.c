#include "client/python/native/step.h"

PyTypeObject *tb_step_type;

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

tb_tensor *tb_step_borrow(tb_python_step *self, PyObject *value, const char *name) {
  tb_tensor *tensor = &self->tensors[self->tensor_count++];
  return tb_tensor_open(tensor, value, name, &self->work) ? tensor : NULL;
}

void tb_step_release(tb_python_step *self) {
  while (self->tensor_count) tb_tensor_close(&self->tensors[--self->tensor_count]);
  Py_CLEAR(self->settings);
  tb_arena_free(&self->arena);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  tb_parts parts = {0};
  PyObject *begin = NULL;
  TB_NEED(PyArg_ParseTuple(arguments, "|O:Step", &begin) && sort_parts(keywords, &parts));
  TB_OWNED *object = PyType_GenericAlloc(type, 0);
  TB_NEED(object);
  tb_python_step *self = (tb_python_step *)object;
  self->step.size = sizeof self->step;
  self->results.size = sizeof self->results;
  self->is_sharded = begin;
  TB_NEED(tb_read_number(begin, "begin", TB_U32, &self->slice.begin));
  uint64_t stream = 0;
  TB_NEED(tb_read_number(parts.cuda_stream, "cuda_stream", TB_U64, &stream));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream by its address.
  self->work = (tb_work_stream){(void *)(uintptr_t)stream, parts.cuda_stream != NULL};
  TB_NEED(tb_read_inputs(self, &parts) && tb_read_rows(self, &parts) &&
          tb_read_states(self, &parts) && tb_make_results(self, &parts));
  self->step.cuda_stream = self->work.stream;
  return Py_NewRef(object);
}

static void destroy(PyObject *object) {
  tb_python_step *self = (tb_python_step *)object;
  tb_step_release(self);
  for (size_t i = 0; i < TB_RESULT_ARRAYS; i++) Py_XDECREF(self->arrays[i]);
  Py_XDECREF(self->endings);
  tb_free_object(object);
}

static PyObject *shape(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tb_python_step *self = (tb_python_step *)object;
  return Py_BuildValue("III", self->step.row_count, self->results.token_stride,
                       self->results.top_stride);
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

static PyObject *endings(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tb_python_step *self = (tb_python_step *)object;
  return self->endings ? Py_NewRef(self->endings) : PyList_New(0);
}

static PyMethodDef methods[] = {
    {"array", tb_result_array, METH_O, NULL},        {"shape", shape, METH_NOARGS, NULL},
    {"batch_shape", batch_shape, METH_NOARGS, NULL}, {"failure", failure, METH_NOARGS, NULL},
    {"endings", endings, METH_NOARGS, NULL},         {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_step_spec = {"tombola._native.Step", sizeof(tb_python_step), 0, Py_TPFLAGS_DEFAULT,
                            slots};
