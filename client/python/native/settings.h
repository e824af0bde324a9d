/* Settings as Python values, by the settings table. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_SETTINGS_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_SETTINGS_H

#include "client/python/native/values.h"

extern PyType_Spec tb_settings_spec;
extern PyTypeObject *tb_settings_type;

/* NULL, with no exception, for an object of another type. They last as long as the object. */
const tombola_settings *tb_settings_of(PyObject *object);

/* Sets some of the settings of `count` rows, from a dict of names. A value is for all the rows or,
 * unless the setting is a list, one for each. Ranges are left for the step to check, row by row. */
bool tb_set_settings(tb_arena *arena, PyObject *values, tombola_settings *rows, size_t count);

/* Whether that dict has a value for each row. */
bool tb_settings_vary(PyObject *values);

/* Takes a setting's name and its value as text, and returns that value as Python has it. */
PyObject *tb_parse_setting(PyObject *module, PyObject *arguments);

#endif
