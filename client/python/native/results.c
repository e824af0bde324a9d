/* The SDK sizes and owns a step's results. Python gets an array only when it asks for it.
 *
 * A small array is copied, so that a caller who keeps the tokens of every step does not keep the
 * steps too. A large one is lent through a View, which keeps its Step alive. */
#include "client/python/native/results.h"

enum { MOST_COPIED_BYTES = 64 << 10 };

typedef struct view {
  PyObject base;
  PyObject *step;
  tb_array_bytes bytes;
} view;

PyTypeObject *tb_view_type;

static int lend(PyObject *object, Py_buffer *buffer, int flags) {
  const tb_array_bytes bytes = ((view *)object)->bytes;
  return PyBuffer_FillInfo(buffer, object, bytes.data, (Py_ssize_t)bytes.size, 0, flags);
}

static void destroy(PyObject *object) {
  Py_XDECREF(((view *)object)->step);
  tb_free_object(object);
}

static PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_bf_getbuffer, lend}, {0}};

PyType_Spec tb_view_spec = {"tombola._native.View", sizeof(view), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

static PyObject *new_view(PyObject *step, tb_array_bytes bytes) {
  view *self = (view *)PyType_GenericAlloc(tb_view_type, 0);
  TB_NEED(self);
  self->step = Py_NewRef(step);
  self->bytes = bytes;
  return &self->base;
}

PyObject *tb_result_array(PyObject *object, PyObject *name) {
  tb_python_step *self = (tb_python_step *)object;
  const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
  TB_NEED(text && (self->ended || TB_REFUSE("the step has not ended")));
  const size_t index = tb_result_array_named(text);
  if (index == TB_RESULT_ARRAYS) return PyErr_Format(PyExc_KeyError, "%R", name);
  const tb_array_bytes bytes = tb_owned_array_at(&self->owned, index);
  if (bytes.size > MOST_COPIED_BYTES) return new_view(object, bytes);
  PyObject **copy = &self->copies[index];
  if (!*copy) *copy = PyByteArray_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.size);
  return Py_XNewRef(*copy);
}

static PyObject *new_ending(uint32_t row, const tombola_ending *ending) {
  return Py_BuildValue("INiddN", row, tb_new_tokens(ending->tokens), ending->finish, ending->score,
                       ending->ranked_score, tb_new_items(ending->items));
}

PyObject *tb_result_endings(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  const tb_python_step *self = (tb_python_step *)object;
  const tombola_results *results = &self->owned.results;
  TB_OWNED *list = PyList_New(0);
  TB_NEED(list && (self->ended || TB_REFUSE("the step has not ended")));
  for (uint32_t row = 0; results->endings && row < results->row_count; row++)
    for (size_t i = 0; i < results->endings[row].count; i++)
      TB_NEED(tb_append(list, new_ending(row, &results->endings[row].items[i])));
  return Py_NewRef(list);
}

bool tb_warn_of_unknown_excluded(uint32_t count) {
  return !count ||
         !PyErr_WarnFormat(
             PyExc_UserWarning, 2,
             "the trie lacks %u of the excluded ids, which are ignored; check their spelling",
             count);
}

static uint32_t largest_of(const uint32_t *counts, uint32_t length) {
  uint32_t largest = 0;
  for (uint32_t i = 0; i < length; i++)
    if (counts[i] > largest) largest = counts[i];
  return largest;
}

bool tb_warn_of_step(const tb_python_step *self) {
  const tombola_results *results = &self->owned.results;
  return tb_warn_of_unknown_excluded(largest_of(results->unknown_excluded, results->row_count)) &&
         tb_warn_of_unknown_excluded(
             largest_of(results->change_unknown_excluded, results->change_count));
}
