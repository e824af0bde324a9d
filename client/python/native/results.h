/* What Python reads of a step that has run. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_RESULTS_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_RESULTS_H

#include "client/python/native/step.h"

extern PyType_Spec tb_view_spec;
extern PyTypeObject *tb_view_type;

/* Step.array(name): a buffer with the bytes of that array of tombola_results. */
PyObject *tb_result_array(PyObject *object, PyObject *name);

/* Step.endings(): a list of tuples, each of which starts with its row. */
PyObject *tb_result_endings(PyObject *object, PyObject *nothing);

/* These warn of excluded ids that a trie lacks, if there are any, since most calls return nothing
 * in which to look. They fail if warnings are errors. */
bool tb_warn_of_unknown_excluded(uint32_t count);
bool tb_warn_of_step(const tb_python_step *self);

#endif
