/* A step's changes, and the states of its stateless rows. */
#include "client/python/native/settings.h"
#include "client/python/native/step_parts.h"
#include "core/engine/step.h"

static bool read_settings(tb_python_step *self, PyObject *value, tombola_state *state) {
  if (value == Py_None) return true;
  state->settings = tb_settings_of(value);
  if (!state->settings) return TB_WRONG_TYPE("settings", "a Settings", value);
  if (!self->settings) self->settings = PyList_New(0);
  return self->settings && !PyList_Append(self->settings, value);
}

/* The state that was read last. Rows often share a long prompt, which is then copied once, and the
 * engine shares what has the same address. */
typedef struct last_state {
  PyObject **fields; /* an owned reference, or NULL before the first */
  const tombola_state *state;
} last_state;

static bool is_repeated(const last_state *last, PyObject *fields, Py_ssize_t index) {
  return *last->fields && PyTuple_GetItem(fields, index) == PyTuple_GetItem(*last->fields, index);
}

/* From a State or a Change, which have the same attributes. */
static bool read_state(tb_python_step *self, PyObject *value, last_state *last,
                       tombola_state *state) {
  enum { SETTINGS, PROMPT, OUTPUT, SAMPLE_INDEX, TRIE, EXCLUDED, FILTER };
  TB_OWNED *fields = PyObject_CallMethod(value, "_state", NULL);
  TB_NEED(fields && read_settings(self, PyTuple_GetItem(fields, SETTINGS), state));
  tb_arena *arena = &self->arena;
  if (is_repeated(last, fields, PROMPT))
    state->prompt = last->state->prompt;
  else
    TB_NEED(tb_read_tokens(arena, PyTuple_GetItem(fields, PROMPT), "prompt", &state->prompt));
  if (is_repeated(last, fields, OUTPUT))
    state->output = last->state->output;
  else
    TB_NEED(tb_read_tokens(arena, PyTuple_GetItem(fields, OUTPUT), "output", &state->output));
  if (is_repeated(last, fields, EXCLUDED))
    state->excluded = last->state->excluded;
  else
    TB_NEED(tb_read_items(arena, PyTuple_GetItem(fields, EXCLUDED), "excluded", &state->excluded));
  Py_XDECREF(*last->fields);
  *last->fields = Py_NewRef(fields);
  last->state = state;
  return tb_read_number(PyTuple_GetItem(fields, SAMPLE_INDEX), "sample_index", TB_U32,
                        &state->sample_index) &&
         tb_read_text(arena, PyTuple_GetItem(fields, TRIE), "trie", &state->trie) &&
         tb_read_text(arena, PyTuple_GetItem(fields, FILTER), "filter", &state->filter);
}

static bool read_field(PyObject *value, const char *name, tb_element element, void *number) {
  TB_OWNED *field = PyObject_GetAttrString(value, name);
  TB_NEED(field);
  return field == Py_None ? TB_WRONG_TYPE(name, "an integer", field)
                          : tb_read_number(field, name, element, number);
}

static bool read_change(tb_python_step *self, PyObject *value, last_state *last,
                        tombola_change *change) {
  *change = (tombola_change){.kind = TOMBOLA_ADD};
  if (!read_field(value, "_kind", TB_U32, &change->kind))
    return TB_WRONG_TYPE("a change", "an Add, Update, Append, Truncate, Fork or Drop", value);
  const tombola_change_kind kind = change->kind;
  return read_field(value, "sequence", TB_U64, &change->sequence) &&
         (kind != TOMBOLA_FORK || read_field(value, "source", TB_U64, &change->source)) &&
         (kind != TOMBOLA_TRUNCATE || read_field(value, "position", TB_U32, &change->position)) &&
         read_state(self, value, last, &change->state);
}

static bool read_changes(tb_python_step *self, PyObject *value) {
  TB_OWNED *entries = tb_as_tuple(value, "changes");
  TB_NEED(entries);
  const Py_ssize_t count = PyTuple_Size(entries);
  if (count > TOMBOLA_MAX_ROWS)
    return TB_RAISE(TOMBOLA_LIMIT_EXCEEDED, "the step has %zd changes; the limit is %d", count,
                    TOMBOLA_MAX_ROWS);
  tombola_change *changes = tb_take(&self->arena, (size_t)count, sizeof *changes);
  TB_NEED(changes);
  TB_OWNED *last_fields = NULL;
  last_state last = {.fields = &last_fields};
  for (Py_ssize_t i = 0; i < count; i++)
    TB_NEED(read_change(self, PyTuple_GetItem(entries, i), &last, &changes[i]));
  self->step.changes = changes;
  self->step.change_count = (uint32_t)count;
  return true;
}

static bool read_row_state(tb_python_step *self, PyObject *value, last_state *last,
                           tombola_state *state) {
  *state = (tombola_state){0};
  if (!tb_is_given(value)) return true;
  if (tb_settings_of(value)) return read_settings(self, value, state);
  if (!PyObject_HasAttrString(value, "_state"))
    return TB_WRONG_TYPE("a state", "a State or a Settings", value);
  return read_state(self, value, last, state);
}

/* Gives each state a copy of its settings, with `values` set. */
static bool override(tb_arena *arena, PyObject *values, tombola_state *states, size_t count) {
  tombola_settings *settings = tb_take(arena, count, sizeof *settings);
  TB_NEED(settings);
  for (size_t i = 0; i < count; i++) {
    settings[i] = states[i].settings ? *states[i].settings : tb_default_settings;
    states[i].settings = &settings[i];
  }
  return tb_set_settings(arena, values, settings, count);
}

static bool has_one_for_all(PyObject *value) { return value && !tb_is_several(value); }

/* Whether the rows were given one seed between them, and no State each. `entries` are their states,
 * if they have one each. */
static bool share_a_seed(const tombola_step *step, const tb_parts *parts, PyObject *entries,
                         PyObject *values) {
  for (Py_ssize_t i = 0; entries && i < PyTuple_Size(entries); i++) {
    PyObject *entry = PyTuple_GetItem(entries, i);
    if (entry != Py_None && !tb_settings_of(entry)) return false;
  }
  if (parts->seeds) return has_one_for_all(parts->seeds);
  PyObject *seed = values ? PyDict_GetItemString(values, "seed") : NULL;
  return (seed ? has_one_for_all(seed) : !entries) && tb_has_seed(step->states->settings);
}

static bool read_row_states(tb_python_step *self, const tb_parts *parts, PyObject *values) {
  PyObject *given = parts->states;
  const bool several = tb_is_several(given);
  if (given && PyDict_Check(given)) return TB_WRONG_TYPE("states", "State or Settings", given);
  TB_OWNED *entries = several ? tb_as_tuple(given, "states") : NULL;
  TB_NEED(entries || !several);
  const bool vary =
      several || has_one_for_all(parts->seeds) || (values && tb_settings_vary(values));
  const size_t count = vary ? self->step.row_count : 1;
  if (several && (size_t)PyTuple_Size(entries) != count)
    return TB_REFUSE("there are %zd states for %zu rows", PyTuple_Size(entries), count);
  tombola_state *states = tb_take(&self->arena, count, sizeof *states);
  TB_NEED(states);
  TB_OWNED *last_fields = NULL;
  last_state last = {.fields = &last_fields};
  for (size_t i = 0; i < count; i++) {
    if (several || !i)
      TB_NEED(read_row_state(self, several ? PyTuple_GetItem(entries, (Py_ssize_t)i) : given, &last,
                             &states[i]));
    else
      states[i] = states[0];
  }
  self->step.states = states;
  self->step.state_count = (uint32_t)count;
  TB_NEED(!values || override(&self->arena, values, states, count));
  /* The engine sees a state for each row, and so cannot tell that they share their seed. */
  if (count > 1 && share_a_seed(&self->step, parts, entries, values))
    for (uint32_t i = 0; i < count; i++)
      states[i].sample_index += tb_sample_index_offset(&self->step, i);
  return true;
}

bool tb_read_states(tb_python_step *self, const tb_parts *parts) {
  TB_NEED(!parts->changes || read_changes(self, parts->changes));
  if (!parts->states && !parts->settings && !has_one_for_all(parts->seeds)) return true;
  if (parts->settings && !PyDict_Check(parts->settings))
    return TB_WRONG_TYPE("settings", "a dict (a Settings goes in `states`)", parts->settings);
  /* Reading a value can run Python, during which the caller's dict could change. */
  TB_OWNED *values = parts->settings ? PyDict_Copy(parts->settings) : NULL;
  return (values || !parts->settings) && read_row_states(self, parts, values);
}
