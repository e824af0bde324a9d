/* The Handle type, and those of its methods that have files of their own. Each of those files uses
 * handle.h, and handle_type.c gathers them. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_METHODS_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_METHODS_H

#include "client/python/native/objects.h"

extern PyType_Spec tb_handle_spec, tb_buffer_spec;
extern PyTypeObject *tb_buffer_type;

PyObject *tb_create_buffer(PyObject *object, PyObject *arguments);
PyObject *tb_reserve(PyObject *object, PyObject *arguments);
PyObject *tb_compact_rows(PyObject *object, PyObject *arguments);
PyObject *tb_digest_slice(PyObject *object, PyObject *argument);
PyObject *tb_merge(PyObject *object, PyObject *arguments);
PyObject *tb_speculate(PyObject *object, PyObject *arguments);

#endif
