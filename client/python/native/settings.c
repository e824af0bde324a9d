#include "client/python/native/settings.h"

#include "core/settings/chain.h"
#include "core/settings/check.h"

/* Never changes, so a step needs only a reference to it. */
typedef struct settings_object {
  PyObject base;
  tombola_settings settings;
  tb_arena lists;
} settings_object;

PyTypeObject *tb_settings_type;

const tombola_settings *tb_settings_of(PyObject *object) {
  return PyObject_TypeCheck(object, tb_settings_type) ? &((settings_object *)object)->settings
                                                      : NULL;
}

static const tb_setting *find(PyObject *name) {
  const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
  TB_NEED(text);
  tombola_error error;
  const tb_setting *which = tb_find_setting(text, &error);
  if (!which) tb_succeeded(TOMBOLA_INVALID_ARGUMENT, &error);
  return which;
}

/* ---- From Python --------------------------------------------------------------------------- */

static bool read_biases(tb_arena *arena, PyObject *value, const char *name, tb_list *list) {
  if (!PyObject_HasAttrString(value, "items")) return TB_WRONG_TYPE(name, "a dict", value);
  TB_OWNED *keys = PyMapping_Keys(value);
  TB_OWNED *values = keys ? PyMapping_Values(value) : NULL;
  tb_list tokens = {0}, amounts = {0};
  TB_NEED(values && tb_read_list(arena, keys, "a token of logit_bias", TB_I32, &tokens) &&
          tb_read_list(arena, values, name, TB_F32, &amounts));
  if (tokens.count != amounts.count) return TB_REFUSE("%s changed while it was read", name);
  /* In llama.cpp a bias of false bans its token. Here it would pass for 0. */
  for (size_t i = 0; i < amounts.count; i++)
    if (PyList_GetItem(values, (Py_ssize_t)i) == Py_False)
      return TB_WRONG_TYPE(name, "numbers (-inf bans a token)", Py_False);
  tombola_bias *biases = tb_take(arena, tokens.count, sizeof *biases);
  TB_NEED(biases);
  for (size_t i = 0; i < tokens.count; i++)
    biases[i] =
        (tombola_bias){((const int32_t *)tokens.items)[i], ((const float *)amounts.items)[i]};
  *list = (tb_list){biases, tokens.count};
  return true;
}

static bool read_sequence_bias(tb_arena *arena, PyObject *value, const char *name,
                               tombola_sequence_bias *item) {
  TB_OWNED *pair = tb_as_tuple(value, "an entry of sequence_bias");
  TB_NEED(pair);
  if (PyTuple_Size(pair) != 2) return TB_REFUSE("%s: an entry is no (tokens, bias)", name);
  PyObject *tokens = PyTuple_GetItem(pair, 0), *bias = PyTuple_GetItem(pair, 1);
  if (bias == Py_None || PyBool_Check(bias))
    return TB_WRONG_TYPE(name, "numbers (-inf bans a token)", bias);
  *item = (tombola_sequence_bias){0};
  return tb_check_ordered(tokens, name) && tb_read_tokens(arena, tokens, name, &item->tokens) &&
         tb_read_number(bias, name, TB_F32, &item->bias);
}

/* Takes both of transformers' forms: a dict whose keys are tuples, or a list of pairs. */
static bool read_sequence_biases(tb_arena *arena, PyObject *value, const char *name,
                                 tb_list *list) {
  TB_OWNED *pairs =
      PyObject_HasAttrString(value, "items") ? PyMapping_Items(value) : Py_NewRef(value);
  TB_OWNED *entries = pairs ? tb_as_tuple(pairs, name) : NULL;
  TB_NEED(entries);
  const Py_ssize_t count = PyTuple_Size(entries);
  tombola_sequence_bias *items = tb_take(arena, (size_t)count, sizeof *items);
  TB_NEED(items);
  for (Py_ssize_t i = 0; i < count; i++)
    TB_NEED(read_sequence_bias(arena, PyTuple_GetItem(entries, i), name, &items[i]));
  *list = (tb_list){items, (size_t)count};
  return true;
}

static bool pair_up(tb_arena *arena, tb_table table, const char *name, tb_list *list) {
  tombola_range *ranges = tb_take(arena, table.count, sizeof *ranges);
  TB_NEED(ranges);
  for (size_t i = 0; i < table.count; i++) {
    if (table.rows[i].count != 2) return TB_REFUSE("%s: entry %zu is no (begin, end)", name, i);
    memcpy(&ranges[i], table.rows[i].items, sizeof *ranges);
  }
  *list = (tb_list){ranges, table.count};
  return true;
}

/* From a list of names, or one text with commas. The core reads the names. */
static bool read_stages(tb_arena *arena, PyObject *value, const char *name, tb_list *list) {
  TB_NEED(PyUnicode_Check(value) || tb_check_ordered(value, name));
  TB_OWNED *comma = PyUnicode_FromString(",");
  TB_NEED(comma);
  TB_OWNED *joined = PyUnicode_Check(value) ? Py_NewRef(value) : PyUnicode_Join(comma, value);
  if (!joined) {
    PyErr_Clear();
    return TB_WRONG_TYPE(name, "the names of stages", value);
  }
  const char *text = NULL;
  tombola_settings read = tombola_default_settings();
  tombola_error error;
  TB_NEED(tb_read_text(arena, joined, name, &text) &&
          tb_succeeded(tombola_settings_set(&read, name, text, &error), &error));
  const size_t count = read.chain.count;
  tombola_stage *stages = tb_take(arena, count, sizeof *stages);
  if (stages) *list = (tb_list){memcpy(stages, read.chain.items, count * sizeof *stages), count};
  tombola_settings_free(&read);
  return stages;
}

static bool read_list(tb_arena *arena, PyObject *value, const tb_setting *which, tb_list *list) {
  const char *name = which->info.name;
  if (which->type == TB_SETTING_STAGES) return read_stages(arena, value, name, list);
  if (which->type == TB_SETTING_TOKENS) return tb_read_list(arena, value, name, TB_I32, list);
  if (which->type == TB_SETTING_BIASES) return read_biases(arena, value, name, list);
  if (which->type == TB_SETTING_SEQUENCE_BIASES)
    return read_sequence_biases(arena, value, name, list);
  tb_table table = {0};
  TB_NEED(tb_read_table(arena, value, name, TB_I32, &table));
  *list = (tb_list){table.rows, table.count};
  return which->type == TB_SETTING_PHRASES || pair_up(arena, table, name, list);
}

static tb_element element_of(const tb_setting *which) {
  if (which->type == TB_SETTING_NUMBER) return TB_F64;
  return which->type == TB_SETTING_SEED ? TB_U64 : TB_I32;
}

static bool is_numeric(const tb_setting *which) {
  return !tb_is_list(which) && which->type != TB_SETTING_FLAG && which->type != TB_SETTING_CHOICE;
}

static void set_number(tombola_settings *settings, const tb_setting *which, const void *number) {
  memcpy((char *)settings + which->offset, number, tb_element_size(element_of(which)));
  if (which->type == TB_SETTING_SEED)
    settings->seed_is_literal = settings->seed == TOMBOLA_RANDOM_SEED;
}

static void copy_setting(tombola_settings *to, const tombola_settings *from,
                         const tb_setting *which) {
  size_t size = tb_is_list(which) ? sizeof(tb_list) : tb_element_size(element_of(which));
  if (which->type == TB_SETTING_FLAG) size = sizeof(bool);
  memcpy((char *)to + which->offset, tb_setting_in(from, which), size);
  if (which->type == TB_SETTING_SEED) to->seed_is_literal = from->seed_is_literal;
}

static bool is_minus_one(PyObject *value) {
  TB_OWNED *index = PyNumber_Index(value);
  int overflow = 0;
  if (!index) PyErr_Clear();
  return index && PyLong_AsLongLongAndOverflow(index, &overflow) == -1 && !overflow;
}

/* None is the default, and so is a seed of -1. */
static bool set(tb_arena *arena, PyObject *value, const tb_setting *which,
                tombola_settings *settings) {
  if (value == Py_None || (which->type == TB_SETTING_SEED && is_minus_one(value))) {
    copy_setting(settings, &tb_default_settings, which);
  } else if (tb_is_list(which)) {
    tb_list list = {0};
    TB_NEED(read_list(arena, value, which, &list));
    tb_set_list(settings, which, list);
  } else if (is_numeric(which)) {
    void *field = (char *)settings + which->offset;
    TB_NEED(tb_read_number(value, which->info.name, element_of(which), field));
    if (which->type == TB_SETTING_SEED) set_number(settings, which, &(uint64_t){settings->seed});
  } else {
    TB_OWNED *word = PyObject_Str(value);
    const char *text = NULL;
    TB_NEED(word && tb_read_text(arena, word, which->info.name, &text));
    tombola_error error;
    return tb_succeeded(tombola_settings_set(settings, which->info.name, text, &error), &error);
  }
  return true;
}

static bool set_each(tb_arena *arena, PyObject *values, const tb_setting *which,
                     tombola_settings *rows, size_t count) {
  const char *name = which->info.name;
  const tb_element element = element_of(which);
  TB_NEED(tb_check_ordered(values, name));
  tb_list numbers = {0};
  TB_OWNED *entries = NULL;
  const bool is_array = is_numeric(which) && tb_is_tensor(values);
  if (!is_array || !tb_read_list(arena, values, name, element, &numbers)) {
    /* An array of seeds may have failed for a -1, so it is read again entry by entry. */
    TB_NEED(!is_array ||
            (which->type == TB_SETTING_SEED && PyErr_ExceptionMatches(PyExc_ValueError)));
    PyErr_Clear();
    entries = tb_as_tuple(values, name);
    TB_NEED(entries);
    numbers.count = (size_t)PyTuple_Size(entries);
  }
  if (numbers.count != count)
    return TB_REFUSE("%s has %zu entries for %zu rows", name, numbers.count, count);
  for (size_t i = 0; i < count; i++) {
    if (entries)
      TB_NEED(set(arena, PyTuple_GetItem(entries, (Py_ssize_t)i), which, &rows[i]));
    else
      set_number(&rows[i], which, (const char *)numbers.items + i * tb_element_size(element));
  }
  return true;
}

static bool varies(const tb_setting *which, PyObject *value) {
  return !tb_is_list(which) && tb_is_several(value);
}

bool tb_settings_vary(PyObject *values) {
  PyObject *name, *value;
  for (Py_ssize_t at = 0; PyDict_Next(values, &at, &name, &value);) {
    const tb_setting *which = tb_is_several(value) ? find(name) : NULL;
    PyErr_Clear();
    if (which && varies(which, value)) return true;
  }
  return false;
}

bool tb_set_settings(tb_arena *arena, PyObject *values, tombola_settings *rows, size_t count) {
  PyObject *name, *value;
  for (Py_ssize_t at = 0; PyDict_Next(values, &at, &name, &value);) {
    const tb_setting *which = find(name);
    TB_NEED(which);
    if (varies(which, value)) {
      TB_NEED(set_each(arena, value, which, rows, count));
    } else if (count) {
      TB_NEED(set(arena, value, which, rows));
      for (size_t i = 1; i < count; i++) copy_setting(&rows[i], rows, which);
    }
  }
  return true;
}

/* ---- To Python ----------------------------------------------------------------------------- */

static PyObject *new_item(const tb_setting *which, const void *item) {
  if (which->type == TB_SETTING_STAGES)
    return PyUnicode_FromString(tb_stage_name(*(const tombola_stage *)item));
  if (which->type == TB_SETTING_TOKENS) return PyLong_FromLong(*(const int32_t *)item);
  if (which->type == TB_SETTING_PHRASES) return tb_new_tokens(*(const tombola_tokens *)item);
  const tombola_sequence_bias *pair = item;
  if (which->type == TB_SETTING_SEQUENCE_BIASES)
    return Py_BuildValue("Nd", tb_new_tokens(pair->tokens), (double)pair->bias);
  const tombola_range *range = item;
  if (which->type == TB_SETTING_RANGES) return Py_BuildValue("ii", range->begin, range->end);
  const tombola_bias *bias = item;
  return Py_BuildValue("id", bias->token, (double)bias->bias);
}

static PyObject *new_list(const tb_setting *which, tb_list list) {
  if (!list.items) return Py_NewRef(Py_None);
  TB_OWNED *items = PyList_New(0);
  TB_NEED(items);
  for (size_t i = 0; i < list.count; i++)
    TB_NEED(
        tb_append(items, new_item(which, (const char *)list.items + i * tb_list_item_size(which))));
  if (which->type != TB_SETTING_BIASES) return Py_NewRef(items);
  return PyObject_CallFunctionObjArgs((PyObject *)&PyDict_Type, items, NULL);
}

static PyObject *new_choice(const char *words, int32_t number) {
  while (number--) words += strcspn(words, "|") + 1;
  return PyUnicode_FromStringAndSize(words, (Py_ssize_t)strcspn(words, "|"));
}

static PyObject *get(PyObject *self, PyObject *name) {
  const tombola_settings *settings = &((settings_object *)self)->settings;
  const tb_setting *which = find(name);
  TB_NEED(which);
  const void *field = tb_setting_in(settings, which);
  switch (which->type) {
    case TB_SETTING_NUMBER:
      return PyFloat_FromDouble(*(const double *)field);
    case TB_SETTING_INTEGER:
      return PyLong_FromLong(*(const int32_t *)field);
    case TB_SETTING_FLAG:
      return PyBool_FromLong(*(const bool *)field);
    case TB_SETTING_CHOICE:
      return new_choice(which->info.syntax, *(const int32_t *)field);
    case TB_SETTING_SEED:
      if (settings->seed == TOMBOLA_RANDOM_SEED && !settings->seed_is_literal) break;
      return PyLong_FromUnsignedLongLong(settings->seed);
    default:
      return new_list(which, tb_list_in(settings, which));
  }
  return Py_NewRef(Py_None);
}

PyObject *tb_parse_setting(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *name, *text;
  TB_NEED(PyArg_ParseTuple(arguments, "ss:parse_setting", &name, &text));
  settings_object parsed = {.settings = tombola_default_settings()};
  tombola_error error;
  TB_NEED(tb_succeeded(tombola_settings_set(&parsed.settings, name, text, &error), &error));
  PyObject *value = get(&parsed.base, PyTuple_GetItem(arguments, 0));
  tombola_settings_free(&parsed.settings);
  return value;
}

/* ---- The type ------------------------------------------------------------------------------ */

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *values) {
  TB_NEED(PyArg_ParseTuple(arguments, ":Settings"));
  TB_OWNED *object = PyType_GenericAlloc(type, 0);
  TB_NEED(object);
  settings_object *self = (settings_object *)object;
  self->settings = tombola_default_settings();
  PyObject *name, *value;
  for (Py_ssize_t at = 0; values && PyDict_Next(values, &at, &name, &value);) {
    const tb_setting *which = find(name);
    TB_NEED(which && set(&self->lists, value, which, &self->settings));
  }
  tombola_error error;
  TB_NEED(tb_succeeded(tombola_settings_check(&self->settings, &error), &error));
  return Py_NewRef(object);
}

static void destroy(PyObject *self) {
  tb_arena_free(&((settings_object *)self)->lists);
  tb_free_object(self);
}

static PyMethodDef methods[] = {{"_get", get, METH_O, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_settings_spec = {"tombola._native.Settings", sizeof(settings_object), 0,
                                Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
