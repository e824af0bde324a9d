/* What every part of the extension shares: CPython's stable ABI, references and exceptions.
 *
 * A function that returns false or NULL has set an exception. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_OBJECTS_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_OBJECTS_H

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000 /* the first with the buffer protocol */
#include <Python.h>

#include <string.h>

#include "tombola/tombola.h"

static inline void tb_let_go(PyObject **reference) { Py_XDECREF(*reference); }

/* A reference, or NULL, that is released at the end of its scope. */
#define TB_OWNED __attribute__((cleanup(tb_let_go))) PyObject

/* Returns false or NULL from the calling function unless `condition` holds. */
#define TB_NEED(condition)      \
  do {                          \
    if (!(condition)) return 0; \
  } while (0)

/* Sets the exception of a status. The format is PyUnicode_FromFormat's. */
void tb_raise(tombola_status status, const char *format, ...);
#define TB_RAISE(status, ...) (tb_raise(status, __VA_ARGS__), false)
#define TB_REFUSE(...) TB_RAISE(TOMBOLA_INVALID_ARGUMENT, __VA_ARGS__)

/* Sets a TypeError: "NAME must be EXPECTED, not TYPE". */
void tb_raise_type(const char *name, const char *expected, PyObject *found);
#define TB_WRONG_TYPE(...) (tb_raise_type(__VA_ARGS__), false)

static inline bool tb_succeeded(tombola_status status, const tombola_error *error) {
  return !status || TB_RAISE(status, "%s", error->message);
}

static inline bool tb_is_given(const PyObject *value) { return value && value != Py_None; }

/* None for an attribute that the object lacks. */
PyObject *tb_attribute(PyObject *object, const char *name);

/* Takes over `item`, which may be NULL. */
bool tb_append(PyObject *list, PyObject *item);

/* An uninitialised bytearray of rows * row_bytes; *data is where its bytes are. */
PyObject *tb_new_bytes(size_t rows, size_t row_bytes, void *data);

/* Bytes that are no UTF-8 come and go as surrogates, as in file names. */
PyObject *tb_new_text(const char *text);

/* A list of int, and one of str. */
PyObject *tb_new_tokens(tombola_tokens tokens);
PyObject *tb_new_items(tombola_items items);

/* The end of every tp_dealloc. */
void tb_free_object(PyObject *object);

/* Runs a statement with the GIL released. */
#define TB_UNLOCKED(statement)                           \
  do {                                                   \
    PyThreadState *const tb_saved = PyEval_SaveThread(); \
    statement;                                           \
    PyEval_RestoreThread(tb_saved);                      \
  } while (0)

/* Calls an SDK function that ends in a tombola_error, with the GIL released, and returns false or
 * NULL from the calling function if it fails. */
#define TB_CALL(function, ...)                                 \
  do {                                                         \
    tombola_error tb_error;                                    \
    tombola_status tb_status;                                  \
    TB_UNLOCKED(tb_status = function(__VA_ARGS__, &tb_error)); \
    TB_NEED(tb_succeeded(tb_status, &tb_error));               \
  } while (0)

#endif
