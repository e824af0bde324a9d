#include "client/python/native/values.h"

static const struct {
  __int128 lowest, highest;
  const char *words;
} ranges[] = {
    [TB_I32] = {INT32_MIN, INT32_MAX, "from -2^31 to 2^31 - 1"},
    [TB_U32] = {0, UINT32_MAX, "from 0 to 2^32 - 1"},
    [TB_I64] = {INT64_MIN, INT64_MAX, "from -2^63 to 2^63 - 1"},
    [TB_U64] = {0, UINT64_MAX, "from 0 to 2^64 - 1"},
};

static bool is_real(tb_element element) { return element >= TB_F32; }

void *tb_take(tb_arena *arena, size_t count, size_t item_size) {
  void *items = tb_arena_take(arena, count, item_size);
  return items ? items : PyErr_NoMemory();
}

bool tb_is_several(PyObject *value) {
  if (!tb_is_given(value) || PyLong_Check(value) || PyFloat_Check(value) || PyUnicode_Check(value))
    return false;
  /* An array of no axes has no length. */
  if (PyObject_Size(value) >= 0) return true;
  PyErr_Clear();
  return false;
}

bool tb_check_ordered(PyObject *value, const char *name) {
  return (!PyAnySet_Check(value) && !PyDict_Check(value)) ||
         TB_WRONG_TYPE(name, "a list, in order", value);
}

PyObject *tb_as_tuple(PyObject *value, const char *name) {
  const bool is_text = PyUnicode_Check(value) || PyBytes_Check(value);
  TB_OWNED *iterator = is_text ? NULL : PyObject_GetIter(value);
  TB_NEED(iterator || TB_WRONG_TYPE(name, "a list", value));
  return PySequence_Tuple(PyList_Check(value) || PyTuple_Check(value) ? value : iterator);
}

/* ---- Numbers ------------------------------------------------------------------------------- */

static bool store_integer(__int128 value, tb_element element, void *number) {
  if (tb_element_size(element) == 4)
    *(uint32_t *)number = (uint32_t)value;
  else
    *(uint64_t *)number = (uint64_t)value;
  return value >= ranges[element].lowest && value <= ranges[element].highest;
}

static void store_real(double value, tb_element element, void *number) {
  if (element == TB_F32)
    *(float *)number = (float)value;
  else
    *(double *)number = value;
}

bool tb_read_number(PyObject *value, const char *name, tb_element element, void *number) {
  if (!tb_is_given(value)) return true;
  if (is_real(element)) {
    const double real = PyFloat_AsDouble(value);
    if (real == -1 && PyErr_Occurred()) return TB_WRONG_TYPE(name, "a number", value);
    store_real(real, element, number);
    return true;
  }
  /* A list of booleans is a mask, and would pass for the ids 0 and 1. */
  TB_OWNED *index = PyBool_Check(value) ? NULL : PyNumber_Index(value);
  if (!index) return TB_WRONG_TYPE(name, "an integer", value);
  int overflow;
  __int128 integer = PyLong_AsLongLongAndOverflow(index, &overflow);
  if (overflow) integer = PyLong_AsUnsignedLongLong(index);
  /* So would the entries of an array of booleans, which only their item() gives away. */
  if ((integer == 0 || integer == 1) && !PyLong_Check(value) &&
      PyObject_HasAttrString(value, "item")) {
    TB_OWNED *item = PyObject_CallMethod(value, "item", NULL);
    TB_NEED(item && (!PyBool_Check(item) || TB_WRONG_TYPE(name, "an integer", item)));
  }
  if (!(overflow && PyErr_Occurred()) && store_integer(integer, element, number)) return true;
  return TB_REFUSE("%s must be %s, not %S", name, ranges[element].words, index);
}

/* ---- Arrays -------------------------------------------------------------------------------- */

void *tb_gather(tb_arena *arena, const tb_tensor *tensor, const char *name) {
  TB_NEED(tensor->device == TB_HOST || TB_REFUSE("%s must be in host memory", name));
  const size_t size = tensor->item_size, width = tb_tensor_width(tensor);
  char *const copy = tb_take(arena, tb_tensor_rows(tensor), width * size), *to = copy;
  for (int64_t i = 0; copy && width && i < tensor->shape[0]; i++) {
    for (int64_t j = 0; j < tensor->shape[1]; j++, to += width * size) {
      const char *row = tensor->data + i * tensor->strides[0] + j * tensor->strides[1];
      if (tensor->strides[2] == (int64_t)size)
        memcpy(to, row, width * size);
      else
        for (size_t k = 0; k < width; k++)
          memcpy(to + k * size, row + (int64_t)k * tensor->strides[2], size);
    }
  }
  return copy;
}

static __int128 integer_at(const tb_tensor *tensor, const void *items, size_t i) {
  const bool is_signed = tensor->code == kDLInt;
  switch (tensor->item_size) {
    case 1:
      return is_signed ? ((const int8_t *)items)[i] : ((const uint8_t *)items)[i];
    case 2:
      return is_signed ? ((const int16_t *)items)[i] : ((const uint16_t *)items)[i];
    case 4:
      return is_signed ? (__int128)((const int32_t *)items)[i] : ((const uint32_t *)items)[i];
    default:
      return is_signed ? (__int128)((const int64_t *)items)[i] : ((const uint64_t *)items)[i];
  }
}

static double real_at(const tb_tensor *tensor, const void *items, size_t i) {
  if (tensor->code == kDLBfloat) {
    const union {
      uint32_t bits;
      float value;
    } wide = {(uint32_t)((const uint16_t *)items)[i] << 16};
    return wide.value;
  }
  if (tensor->code != kDLFloat) return (double)integer_at(tensor, items, i);
  if (tensor->item_size == 2) return ((const _Float16 *)items)[i];
  return tensor->item_size == 4 ? ((const float *)items)[i] : ((const double *)items)[i];
}

/* Whether the items mean the same when they are read as `element`. */
static bool is_already(const tb_tensor *tensor, const void *items, size_t count,
                       tb_element element) {
  if (tensor->item_size != tb_element_size(element)) return false;
  if (is_real(element)) return tensor->code == kDLFloat;
  if ((tensor->code == kDLInt) == (ranges[element].lowest < 0)) return true;
  uint64_t bits = 0;
  if (tensor->item_size == 4)
    for (size_t i = 0; i < count; i++) bits |= ((const uint32_t *)items)[i];
  else
    for (size_t i = 0; i < count; i++) bits |= ((const uint64_t *)items)[i];
  return !(bits >> (8 * tensor->item_size - 1));
}

void *tb_convert(tb_arena *arena, const tb_tensor *tensor, const char *name, tb_element element) {
  const size_t count = tb_tensor_rows(tensor) * tb_tensor_width(tensor);
  const DLDataTypeCode code = tensor->code;
  const bool reals = code == kDLFloat || code == kDLBfloat || code == kDLBool;
  if (count && code != kDLInt && code != kDLUInt && !(reals && is_real(element)))
    return PyErr_Format(PyExc_TypeError, "%s must hold %s, in this machine's byte order", name,
                        is_real(element) ? "numbers" : "integers");
  void *items = tb_gather(arena, tensor, name);
  if (!items || is_already(tensor, items, count, element)) return items;
  const size_t size = tb_element_size(element);
  char *converted = tb_take(arena, count, size);
  for (size_t i = 0; converted && i < count; i++) {
    if (is_real(element))
      store_real(real_at(tensor, items, i), element, converted + i * size);
    else
      TB_NEED(store_integer(integer_at(tensor, items, i), element, converted + i * size) ||
              TB_REFUSE("%s: entry %zu must be %s", name, i, ranges[element].words));
  }
  return converted;
}

/* Sets list->count to the length of the last axis, and *rows to the number of those. */
static bool copy_array(tb_arena *arena, PyObject *value, const char *name, tb_element element,
                       int axes, tb_list *list, size_t *rows) {
  __attribute__((cleanup(tb_tensor_close))) tb_tensor tensor = {0};
  TB_NEED(tb_tensor_open(&tensor, value, name, &(tb_work_stream){0}));
  if (tensor.axes != axes)
    return TB_REFUSE("%s must have %d %s, not %d", name, axes, axes == 1 ? "axis" : "axes",
                     tensor.axes);
  *list = (tb_list){tb_convert(arena, &tensor, name, element), tb_tensor_width(&tensor)};
  *rows = tb_tensor_rows(&tensor);
  return list->items;
}

/* Reads the leading entries that are plain integers in range, and returns their number. That runs
 * no Python code, so the list cannot change meanwhile and need not be copied. */
static size_t read_plain_integers(PyObject *list, size_t count, tb_element element, char *items) {
  const size_t size = tb_element_size(element);
  for (size_t i = 0; i < count; i++) {
    PyObject *entry = PyList_GetItem(list, (Py_ssize_t)i);
    if (!PyLong_CheckExact(entry)) return i;
    int overflow;
    const long long integer = PyLong_AsLongLongAndOverflow(entry, &overflow);
    if (overflow || !store_integer(integer, element, items + i * size)) return i;
  }
  return count;
}

bool tb_read_list(tb_arena *arena, PyObject *value, const char *name, tb_element element,
                  tb_list *list) {
  if (!tb_is_given(value)) return true;
  if (PyBytes_Check(value) || PyDict_Check(value)) return TB_WRONG_TYPE(name, "a list", value);
  const bool is_plain = PyList_CheckExact(value) && !is_real(element);
  if (!is_plain && tb_is_tensor(value))
    return copy_array(arena, value, name, element, 1, list, &(size_t){0});
  TB_OWNED *entries = is_plain ? NULL : tb_as_tuple(value, name);
  TB_NEED(is_plain || entries);
  const size_t count = (size_t)PyObject_Size(is_plain ? value : entries);
  const size_t size = tb_element_size(element);
  char *items = tb_take(arena, count, size);
  TB_NEED(items);
  for (size_t i = is_plain ? read_plain_integers(value, count, element, items) : 0; i < count;
       i++) {
    TB_OWNED *entry = PySequence_GetItem(is_plain ? value : entries, (Py_ssize_t)i);
    TB_NEED(entry);
    if (entry == Py_None) return TB_WRONG_TYPE(name, "numbers", entry);
    TB_NEED(tb_read_number(entry, name, element, items + i * size));
  }
  *list = (tb_list){items, count};
  return true;
}

bool tb_read_tokens(tb_arena *arena, PyObject *value, const char *name, tombola_tokens *tokens) {
  TB_NEED(!value || tb_check_ordered(value, name));
  tb_list list = {tokens->ids, tokens->count};
  TB_NEED(tb_read_list(arena, value, name, TB_I32, &list));
  *tokens = (tombola_tokens){list.items, list.count};
  return true;
}

bool tb_read_table(tb_arena *arena, PyObject *value, const char *name, tb_element element,
                   tb_table *table) {
  if (!tb_is_given(value)) return true;
  tb_list first = {0};
  TB_OWNED *rows = NULL;
  if (tb_is_tensor(value)) {
    TB_NEED(copy_array(arena, value, name, element, 2, &first, &table->count));
  } else {
    rows = tb_as_tuple(value, name);
    TB_NEED(rows);
    table->count = (size_t)PyTuple_Size(rows);
  }
  table->rows = tb_take(arena, table->count, sizeof *table->rows);
  TB_NEED(table->rows);
  for (size_t i = 0; i < table->count; i++) {
    tb_list *row = &table->rows[i];
    *row = first;
    if (!rows) {
      row->items = (const char *)first.items + i * first.count * tb_element_size(element);
      continue;
    }
    PyObject *entries = PyTuple_GetItem(rows, (Py_ssize_t)i);
    if (PyLong_Check(entries) || PyUnicode_Check(entries))
      return TB_WRONG_TYPE(name, "a list of lists", entries);
    TB_NEED(tb_read_list(arena, entries, name, element, row));
  }
  return true;
}

/* ---- Text ---------------------------------------------------------------------------------- */

static bool copy_text(tb_arena *arena, PyObject *bytes, const char *name, const char **text) {
  const size_t length = (size_t)PyBytes_Size(bytes);
  if (strlen(PyBytes_AsString(bytes)) != length) return TB_REFUSE("%s holds a null byte", name);
  *text = tb_arena_copy(arena, PyBytes_AsString(bytes), length + 1, 1);
  return *text || PyErr_NoMemory();
}

bool tb_read_text(tb_arena *arena, PyObject *value, const char *name, const char **text) {
  if (!tb_is_given(value)) return true;
  if (!PyUnicode_Check(value)) return TB_WRONG_TYPE(name, "a string", value);
  TB_OWNED *bytes = PyUnicode_AsEncodedString(value, "utf-8", "surrogateescape");
  return bytes && copy_text(arena, bytes, name, text);
}

bool tb_read_path(tb_arena *arena, PyObject *value, const char *name, const char **path) {
  TB_OWNED *bytes = NULL;
  return PyUnicode_FSConverter(value, (void *)&bytes) && copy_text(arena, bytes, name, path);
}

bool tb_read_items(tb_arena *arena, PyObject *value, const char *name, tombola_items *items) {
  if (!tb_is_given(value)) return true;
  TB_OWNED *entries = tb_as_tuple(value, name);
  TB_NEED(entries);
  const size_t count = (size_t)PyTuple_Size(entries);
  const char **ids = (const char **)tb_take(arena, count, sizeof *ids);
  TB_NEED(ids);
  for (size_t i = 0; i < count; i++) {
    PyObject *entry = PyTuple_GetItem(entries, (Py_ssize_t)i);
    if (PyBool_Check(entry)) return TB_WRONG_TYPE(name, "strings or integers", entry);
    TB_OWNED *text = PyUnicode_Check(entry) ? Py_NewRef(entry) : PyNumber_ToBase(entry, 10);
    if (!text) return TB_WRONG_TYPE(name, "strings or integers", entry);
    TB_NEED(tb_read_text(arena, text, name, &ids[i]));
  }
  *items = (tombola_items){ids, count};
  return true;
}
