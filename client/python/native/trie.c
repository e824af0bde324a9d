#include "client/python/native/trie.h"

#include "client/python/native/handle.h"
#include "core/trie/file.h"

typedef struct trie_object {
  PyObject base;
  tombola_trie *trie;
} trie_object;

PyTypeObject *tb_trie_type;

tombola_trie *tb_trie_of(PyObject *object) { return ((trie_object *)object)->trie; }

static PyObject *adopt(tombola_trie *trie) {
  PyObject *object = PyType_GenericAlloc(tb_trie_type, 0);
  if (object)
    ((trie_object *)object)->trie = trie;
  else
    tombola_trie_free(trie);
  return object;
}

static void destroy(PyObject *self) {
  tombola_trie_free(tb_trie_of(self));
  tb_free_object(self);
}

/* ---- Building, and files ------------------------------------------------------------------- */

/* A build cannot be stopped, so an exception stays set until it is over. */
static void report_progress(void *function, double done) {
  const PyGILState_STATE state = PyGILState_Ensure();
  if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallFunction(function, "d", done));
  PyGILState_Release(state);
}

static bool read_matrix(tb_arena *arena, tb_tensor *tensor, PyObject *tokens,
                        tombola_trie_source *source) {
  TB_NEED(tb_tensor_open(tensor, tokens, "items", &(tb_work_stream){0}));
  const size_t width = tb_tensor_width(tensor);
  if (tensor->axes != 2 || width > UINT32_MAX)
    return TB_REFUSE("items must be a list of lists, or an array of 2 axes");
  /* A catalog can be gigabytes. */
  const bool in_place = tensor->device == TB_HOST && tensor->code == kDLInt &&
                        tensor->item_size == sizeof(int32_t) && tb_tensor_is_packed(tensor) &&
                        (uintptr_t)tensor->data % alignof(int32_t) == 0;
  source->tokens = in_place ? (void *)tensor->data : tb_convert(arena, tensor, "items", TB_I32);
  source->count = tb_tensor_rows(tensor);
  source->length = (uint32_t)width;
  return !PyErr_Occurred();
}

/* `tokens` has all the items, one after another. */
static bool read_lists(tb_arena *arena, PyObject *tokens, PyObject *starts,
                       tombola_trie_source *source) {
  tb_list all = {0}, bounds = {0};
  TB_NEED(tb_read_list(arena, tokens, "items", TB_I32, &all) &&
          tb_read_list(arena, starts, "starts", TB_U64, &bounds));
  source->tokens = all.items;
  source->starts = bounds.items;
  source->count = bounds.count - 1;
  return (bounds.count && source->starts[source->count] == all.count) ||
         TB_REFUSE("an item has another number of tokens than its length says");
}

/* From a catalogs.Source. */
static bool read_source(tb_arena *arena, tb_tensor *tensor, PyObject *given,
                        tombola_trie_source *source) {
  PyObject *tokens, *starts, *names, *offsets, *end_tokens;
  tombola_items ids = {0};
  TB_NEED(PyArg_Parse(given, "(OOOOO)", &tokens, &starts, &names, &offsets, &end_tokens) &&
          (tb_is_given(starts) ? read_lists(arena, tokens, starts, source)
                               : read_matrix(arena, tensor, tokens, source)) &&
          tb_read_items(arena, names, "ids", &ids) &&
          tb_read_tokens(arena, offsets, "offsets", &source->offsets) &&
          tb_read_tokens(arena, end_tokens, "end_token", &source->end_tokens));
  source->ids = ids.ids;
  return !ids.ids || ids.count == source->count ||
         TB_REFUSE("there are %zu ids for %zu items", ids.count, source->count);
}

PyObject *tb_build_trie(PyObject *Py_UNUSED(module), PyObject *arguments) {
  TB_SCRATCH arena = {0};
  __attribute__((cleanup(tb_tensor_close))) tb_tensor tensor = {0};
  PyObject *given, *progress, *old = NULL, *given_removed = NULL;
  tombola_trie_source source = TOMBOLA_TRIE_SOURCE_INIT;
  tombola_items removed = {0};
  TB_NEED(PyArg_ParseTuple(arguments, "OO|O!O", &given, &progress, tb_trie_type, &old,
                           &given_removed) &&
          read_source(&arena, &tensor, given, &source) &&
          tb_read_items(&arena, given_removed, "remove", &removed));
  source.progress = tb_is_given(progress) ? report_progress : NULL;
  source.progress_context = progress;
  tombola_trie *trie;
  tombola_error error;
  tombola_status status;
  TB_UNLOCKED(status = old ? tombola_trie_update(tb_trie_of(old), &source, removed, &trie, &error)
                           : tombola_trie_build(&source, &trie, &error));
  if (!PyErr_Occurred() && tb_succeeded(status, &error)) return adopt(trie);
  tombola_trie_free(trie);
  return NULL;
}

PyObject *tb_open_trie(PyObject *Py_UNUSED(module), PyObject *arguments) {
  TB_SCRATCH arena = {0};
  PyObject *given;
  const char *path;
  int copy;
  TB_NEED(PyArg_ParseTuple(arguments, "Op", &given, &copy) &&
          tb_read_path(&arena, given, "path", &path));
  tombola_trie *trie;
  TB_CALL(tombola_trie_open, path, copy ? TOMBOLA_TRIE_COPY : TOMBOLA_TRIE_MAP, &trie);
  return adopt(trie);
}

PyObject *tb_blob_to_bytes(const tb_blob *blob) {
  return PyBytes_FromStringAndSize((const char *)blob->bytes, (Py_ssize_t)blob->size);
}

tb_blob *tb_blob_of_bytes(const tb_blob_format *format, PyObject *bytes) {
  char *start;
  Py_ssize_t size;
  TB_NEED(!PyBytes_AsStringAndSize(bytes, &start, &size));
  tb_blob *blob;
  TB_CALL(tb_blob_from_bytes, format, start, (size_t)size, &blob);
  return blob;
}

PyObject *tb_restore_trie(PyObject *Py_UNUSED(module), PyObject *bytes) {
  tb_blob *blob = tb_blob_of_bytes(&tb_trie_format, bytes);
  return blob ? adopt((tombola_trie *)blob) : NULL;
}

static PyObject *to_bytes(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  return tb_blob_to_bytes((const tb_blob *)tb_trie_of(self));
}

static PyObject *save(PyObject *self, PyObject *given) {
  TB_SCRATCH arena = {0};
  const char *path;
  TB_NEED(tb_read_path(&arena, given, "path", &path));
  TB_CALL(tombola_trie_save, tb_trie_of(self), path);
  return Py_NewRef(Py_None);
}

/* ---- Describing ---------------------------------------------------------------------------- */

static PyObject *new_info(const tombola_trie_info *info) {
  return Py_BuildValue("sKKKIIII", info->hash, info->items, info->sequences, info->bytes,
                       info->id_limit, info->min_length, info->max_length, info->max_fan_out);
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  return new_info(tombola_trie_describe(tb_trie_of(self)));
}

static PyObject *level_at(PyObject *self, PyObject *given) {
  uint32_t depth = 0;
  TB_NEED(tb_read_number(given, "depth", TB_U32, &depth));
  const tombola_trie_level level = tombola_trie_level_at(tb_trie_of(self), depth);
  return Py_BuildValue("II", level.nodes, level.max_fan_out);
}

static PyObject *item_at(PyObject *self, PyObject *given) {
  uint64_t index = 0;
  TB_NEED(tb_read_number(given, "index", TB_U64, &index));
  tombola_trie_item item;
  TB_NEED(tombola_trie_item_at(tb_trie_of(self), index, &item) ||
          TB_REFUSE("there is no such item"));
  TB_OWNED *id = tb_new_text(item.id);
  TB_NEED(id);
  return Py_BuildValue("ON", id, tb_new_tokens((tombola_tokens){item.tokens, item.length}));
}

static PyObject *contains(PyObject *self, PyObject *arguments) {
  TB_SCRATCH arena = {0};
  PyObject *given_id, *given_tokens;
  const char *id = NULL;
  tb_list list = {0};
  TB_NEED(PyArg_ParseTuple(arguments, "OO", &given_id, &given_tokens) &&
          tb_read_text(&arena, given_id, "id", &id) &&
          tb_read_list(&arena, given_tokens, "tokens", TB_I32, &list));
  const tombola_tokens tokens = {list.items, list.count};
  return PyBool_FromLong(
      tombola_trie_contains(tb_trie_of(self), id, tb_is_given(given_tokens) ? &tokens : NULL));
}

/* ---- Node transition ----------------------------------------------------------------------- */

static bool add_array(PyObject *arrays, const char *name, size_t rows, size_t row_bytes,
                      void *field) {
  if (!PyDict_GetItemString(arrays, name)) return true;
  TB_OWNED *bytes = tb_new_bytes(rows, row_bytes, field);
  return bytes && !PyDict_SetItemString(arrays, name, bytes);
}

/* From (nodes, width, vocab_size, arrays). The last is a dict whose keys name the arrays that are
 * wanted, and whose values become their bytearrays. */
static bool read_transition(tb_arena *arena, PyObject *asked, tombola_transition *out) {
  PyObject *given, *width, *vocab_size, *arrays;
  tb_list nodes = {0};
  TB_NEED(PyArg_Parse(asked, "(OOOO!)", &given, &width, &vocab_size, &PyDict_Type, &arrays) &&
          tb_read_list(arena, given, "nodes", TB_U64, &nodes) &&
          tb_read_number(width, "width", TB_U32, &out->width) &&
          tb_read_number(vocab_size, "vocab_size", TB_U32, &out->vocab_size));
  if (nodes.count > TOMBOLA_MAX_ROWS)
    return TB_RAISE(TOMBOLA_LIMIT_EXCEEDED, "there are %zu nodes; the limit is %d", nodes.count,
                    TOMBOLA_MAX_ROWS);
  out->nodes = nodes.items;
  out->count = (uint32_t)nodes.count;
  const size_t count = nodes.count, words = ((size_t)out->vocab_size + 63) / 64;
#define ARRAY(field, rows, columns) \
  add_array(arrays, #field, rows, (columns) * sizeof *out->field, (void *)&out->field)
  return ARRAY(child_counts, count, 1) && ARRAY(tokens, count, out->width) &&
         ARRAY(next_nodes, count, out->width) && ARRAY(valid, count, out->width) &&
         ARRAY(masks, count, out->vocab_size) && ARRAY(packed_masks, count, words) &&
         ARRAY(union_mask, 1, out->vocab_size) && ARRAY(packed_union_mask, 1, words);
}

static PyObject *transition(PyObject *self, PyObject *asked) {
  TB_SCRATCH arena = {0};
  tombola_transition arrays = TOMBOLA_TRANSITION_INIT;
  TB_NEED(read_transition(&arena, asked, &arrays));
  TB_CALL(tombola_trie_transition, tb_trie_of(self), &arrays);
  return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"save", save, METH_O, NULL},
                                {"to_bytes", to_bytes, METH_NOARGS, NULL},
                                {"describe", describe, METH_NOARGS, NULL},
                                {"level_at", level_at, METH_O, NULL},
                                {"item_at", item_at, METH_O, NULL},
                                {"contains", contains, METH_VARARGS, NULL},
                                {"transition", transition, METH_O, NULL},
                                {0}};
static PyType_Slot slots[] = {{Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_trie_spec = {"tombola._native.Trie", sizeof(trie_object), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

/* ---- On a handle --------------------------------------------------------------------------- */

PyObject *tb_put_trie(PyObject *object, PyObject *arguments) {
  const char *name;
  PyObject *trie;
  TB_NEED(PyArg_ParseTuple(arguments, "sO!:put_trie", &name, tb_trie_type, &trie));
  TB_ENTERED *self = tb_enter(object);
  TB_NEED(self);
  TB_CALL(tombola_put_trie, self->handle, name, tb_trie_of(trie));
  return Py_NewRef(Py_None);
}

PyObject *tb_drop_trie(PyObject *object, PyObject *argument) {
  const char *name;
  TB_NEED(PyArg_Parse(argument, "s:drop_trie", &name));
  TB_ENTERED *self = tb_enter(object);
  TB_NEED(self);
  TB_CALL(tombola_drop_trie, self->handle, name);
  return Py_NewRef(Py_None);
}

PyObject *tb_list_tries(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  TB_SCRATCH arena = {0};
  tombola_trie_entry *entries = tb_take(&arena, TOMBOLA_MAX_TRIES, sizeof *entries);
  TB_OWNED *list = entries ? PyList_New(0) : NULL;
  TB_ENTERED *self = list ? tb_enter(object) : NULL;
  TB_NEED(self);
  tombola_trie_totals totals;
  TB_CALL(tombola_list_tries, self->handle, entries, TOMBOLA_MAX_TRIES, &totals);
  for (size_t i = 0; i < totals.count && i < TOMBOLA_MAX_TRIES; i++)
    TB_NEED(tb_append(list, Py_BuildValue("sN", entries[i].name, new_info(&entries[i].info))));
  return Py_BuildValue("OKK", list, totals.memory_used, totals.memory_limit);
}

PyObject *tb_run_transition(PyObject *object, PyObject *arguments) {
  TB_SCRATCH arena = {0};
  const char *name;
  PyObject *asked;
  tombola_transition arrays = TOMBOLA_TRANSITION_INIT;
  TB_NEED(PyArg_ParseTuple(arguments, "sO:transition", &name, &asked) &&
          read_transition(&arena, asked, &arrays));
  TB_ENTERED *self = tb_enter(object);
  TB_NEED(self);
  TB_CALL(tombola_run_transition, self->handle, name, &arrays);
  return Py_NewRef(Py_None);
}
