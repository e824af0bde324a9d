#include "client/python/native/objects.h"

void tb_raise(tombola_status status, const char *format, ...) {
  PyErr_Clear();
  va_list arguments;
  va_start(arguments, format);
  TB_OWNED *message = PyUnicode_FromFormatV(format, arguments);
  va_end(arguments);
  TB_OWNED *errors = message ? PyImport_ImportModule("tombola.errors") : NULL;
  TB_OWNED *error = errors ? PyObject_CallMethod(errors, "error_for", "iO", status, message) : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
}

void tb_raise_type(const char *name, const char *expected, PyObject *found) {
  PyErr_Clear();
  TB_OWNED *type = PyType_GetName(Py_TYPE(found));
  if (type) PyErr_Format(PyExc_TypeError, "%s must be %s, not %U", name, expected, type);
}

PyObject *tb_attribute(PyObject *object, const char *name) {
  PyObject *value = PyObject_GetAttrString(object, name);
  if (value || !PyErr_ExceptionMatches(PyExc_AttributeError)) return value;
  PyErr_Clear();
  return Py_NewRef(Py_None);
}

bool tb_append(PyObject *list, PyObject *item) {
  TB_OWNED *taken = item;
  return taken && !PyList_Append(list, taken);
}

PyObject *tb_new_bytes(size_t rows, size_t row_bytes, void *data) {
  Py_ssize_t size;
  if (__builtin_mul_overflow(rows, row_bytes, &size)) return PyErr_NoMemory();
  PyObject *bytes = PyByteArray_FromStringAndSize(NULL, size);
  TB_NEED(bytes);
  const char *start = PyByteArray_AsString(bytes);
  memcpy(data, (const void *)&start, sizeof start);
  return bytes;
}

PyObject *tb_new_text(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *tb_new_tokens(tombola_tokens tokens) {
  TB_OWNED *list = PyList_New(0);
  TB_NEED(list);
  for (size_t i = 0; i < tokens.count; i++)
    TB_NEED(tb_append(list, PyLong_FromLong(tokens.ids[i])));
  return Py_NewRef(list);
}

PyObject *tb_new_items(tombola_items items) {
  TB_OWNED *list = PyList_New(0);
  TB_NEED(list);
  for (size_t i = 0; i < items.count; i++) TB_NEED(tb_append(list, tb_new_text(items.ids[i])));
  return Py_NewRef(list);
}

void tb_free_object(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF((PyObject *)type);
}
