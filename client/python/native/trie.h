/* A Trie object, and the methods of a Handle that concern tries. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_TRIE_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_TRIE_H

#include "client/python/native/objects.h"
#include "core/trie/blob.h"

extern PyType_Spec tb_trie_spec;
extern PyTypeObject *tb_trie_type;

/* Takes an object of that type. */
tombola_trie *tb_trie_of(PyObject *object);

PyObject *tb_build_trie(PyObject *module, PyObject *arguments);
PyObject *tb_open_trie(PyObject *module, PyObject *arguments);

PyObject *tb_put_trie(PyObject *object, PyObject *arguments);
PyObject *tb_drop_trie(PyObject *object, PyObject *argument);
PyObject *tb_list_tries(PyObject *object, PyObject *nothing);
PyObject *tb_run_transition(PyObject *object, PyObject *arguments);

/* A trie or a filter is pickled as the bytes of its file. */
PyObject *tb_blob_to_bytes(const tb_blob *blob);
tb_blob *tb_blob_of_bytes(const tb_blob_format *format, PyObject *bytes);
PyObject *tb_restore_trie(PyObject *module, PyObject *bytes);

#endif
