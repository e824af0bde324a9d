/* A Filter object, and the methods of a Handle that concern filters. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_FILTER_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_FILTER_H

#include "client/python/native/objects.h"

extern PyType_Spec tb_filter_spec;
extern PyTypeObject *tb_filter_type;

PyObject *tb_build_filter(PyObject *module, PyObject *arguments);
PyObject *tb_open_filter(PyObject *module, PyObject *arguments);
PyObject *tb_restore_filter(PyObject *module, PyObject *bytes);

PyObject *tb_put_filter(PyObject *object, PyObject *arguments);
PyObject *tb_drop_filter(PyObject *object, PyObject *argument);
PyObject *tb_list_filters(PyObject *object, PyObject *nothing);

#endif
