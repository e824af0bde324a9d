#include "client/python/native/filter.h"

#include "client/python/native/handle.h"
#include "client/python/native/trie.h"

typedef struct filter_object {
  PyObject base;
  tombola_filter *filter;
} filter_object;

PyTypeObject *tb_filter_type;

static tombola_filter *filter_of(PyObject *object) { return ((filter_object *)object)->filter; }

static PyObject *adopt(tombola_filter *filter) {
  PyObject *object = PyType_GenericAlloc(tb_filter_type, 0);
  if (object)
    ((filter_object *)object)->filter = filter;
  else
    tombola_filter_free(filter);
  return object;
}

static void destroy(PyObject *self) {
  tombola_filter_free(filter_of(self));
  tb_free_object(self);
}

PyObject *tb_build_filter(PyObject *Py_UNUSED(module), PyObject *arguments) {
  TB_SCRATCH arena = {0};
  PyObject *trie, *given_ids, *given_numbers, *given_boosts;
  tombola_items ids = {0};
  tb_list numbers = {0}, boosts = {0};
  TB_NEED(PyArg_ParseTuple(arguments, "O!OOO", tb_trie_type, &trie, &given_ids, &given_numbers,
                           &given_boosts) &&
          tb_read_items(&arena, given_ids, "ids", &ids) &&
          tb_read_list(&arena, given_numbers, "ids", TB_U64, &numbers) &&
          tb_read_list(&arena, given_boosts, "boosts", TB_F32, &boosts));
  const tombola_filter_source source = {sizeof source, ids.count + numbers.count, ids.ids,
                                        numbers.items, boosts.items};
  TB_NEED(tb_is_given(given_ids) || tb_is_given(given_numbers) ||
          TB_WRONG_TYPE("ids", "strings or integers", given_ids));
  TB_NEED(!tb_is_given(given_boosts) || boosts.count == source.count ||
          TB_REFUSE("there are %zu boosts for %zu ids", boosts.count, source.count));
  tombola_filter *filter;
  TB_CALL(tombola_filter_build, tb_trie_of(trie), &source, &filter);
  return adopt(filter);
}

PyObject *tb_open_filter(PyObject *Py_UNUSED(module), PyObject *arguments) {
  TB_SCRATCH arena = {0};
  PyObject *given;
  const char *path;
  int copy;
  TB_NEED(PyArg_ParseTuple(arguments, "Op", &given, &copy) &&
          tb_read_path(&arena, given, "path", &path));
  tombola_filter *filter;
  TB_CALL(tombola_filter_open, path, copy ? TOMBOLA_TRIE_COPY : TOMBOLA_TRIE_MAP, &filter);
  return adopt(filter);
}

PyObject *tb_restore_filter(PyObject *Py_UNUSED(module), PyObject *bytes) {
  tb_blob *blob = tb_blob_of_bytes(&tb_filter_format, bytes);
  return blob ? adopt((tombola_filter *)blob) : NULL;
}

static PyObject *to_bytes(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  return tb_blob_to_bytes((const tb_blob *)filter_of(self));
}

static PyObject *save(PyObject *self, PyObject *given) {
  TB_SCRATCH arena = {0};
  const char *path;
  TB_NEED(tb_read_path(&arena, given, "path", &path));
  TB_CALL(tombola_filter_save, filter_of(self), path);
  return Py_NewRef(Py_None);
}

static PyObject *new_info(const tombola_filter_info *info) {
  return Py_BuildValue("ssKKN", info->hash, info->trie, info->items, info->bytes,
                       PyBool_FromLong(info->has_boosts));
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  return new_info(tombola_filter_describe(filter_of(self)));
}

static PyMethodDef methods[] = {{"save", save, METH_O, NULL},
                                {"to_bytes", to_bytes, METH_NOARGS, NULL},
                                {"describe", describe, METH_NOARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_filter_spec = {"tombola._native.Filter", sizeof(filter_object), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

/* ---- On a handle --------------------------------------------------------------------------- */

PyObject *tb_put_filter(PyObject *object, PyObject *arguments) {
  const char *name;
  PyObject *filter;
  TB_NEED(PyArg_ParseTuple(arguments, "sO!:put_filter", &name, tb_filter_type, &filter));
  TB_ENTERED *self = tb_enter(object);
  TB_NEED(self);
  TB_CALL(tombola_put_filter, self->handle, name, filter_of(filter));
  return Py_NewRef(Py_None);
}

PyObject *tb_drop_filter(PyObject *object, PyObject *argument) {
  const char *name;
  TB_NEED(PyArg_Parse(argument, "s:drop_filter", &name));
  TB_ENTERED *self = tb_enter(object);
  TB_NEED(self);
  TB_CALL(tombola_drop_filter, self->handle, name);
  return Py_NewRef(Py_None);
}

PyObject *tb_list_filters(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  TB_SCRATCH arena = {0};
  tombola_filter_entry *entries = tb_take(&arena, TOMBOLA_MAX_TRIES, sizeof *entries);
  TB_OWNED *list = entries ? PyList_New(0) : NULL;
  TB_ENTERED *self = list ? tb_enter(object) : NULL;
  TB_NEED(self);
  tombola_trie_totals totals;
  TB_CALL(tombola_list_filters, self->handle, entries, TOMBOLA_MAX_TRIES, &totals);
  for (size_t i = 0; i < totals.count && i < TOMBOLA_MAX_TRIES; i++)
    TB_NEED(tb_append(list, Py_BuildValue("sN", entries[i].name, new_info(&entries[i].info))));
  return Py_NewRef(list);
}
