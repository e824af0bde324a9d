/* The Handle type: opening and closing, the methods that run steps, and the table of all. */
#include "client/python/native/filter.h"
#include "client/python/native/handle.h"
#include "client/python/native/methods.h"
#include "client/python/native/options.h"
#include "client/python/native/trie.h"
#include "core/base/forks.h"

static PyObject *run(PyObject *object, PyObject *argument) {
  TB_ENTERED *self = tb_enter(object);
  tb_python_step *step = self ? tb_claim_step(self, argument) : NULL;
  TB_NEED(step);
  TB_UNLOCKED(step->status =
                  tombola_run(self->handle, &step->step, &step->owned.results, &step->error));
  return tb_conclude_step(step);
}

/* The step is listed before the SDK has it, since listing can fail. */
static PyObject *unlist_if_failed(PyObject *list, const tb_python_step *step) {
  if (step->status) PySequence_DelItem(list, -1);
  return tb_succeeded(step->status, &step->error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *queue(PyObject *object, PyObject *argument, bool replayed) {
  TB_ENTERED *self = tb_enter_busy(object);
  tb_python_step *step = self ? tb_claim_step(self, argument) : NULL;
  TB_NEED(step && !PyList_Append(self->in_flight, argument));
  TB_UNLOCKED(step->status = (replayed ? tombola_prepare : tombola_submit)(
                  self->handle, &step->step, &step->owned.results, &step->error));
  if (replayed) {
    Py_XDECREF(self->refused);
    self->refused = step->status ? Py_NewRef(argument) : NULL;
  }
  return unlist_if_failed(self->in_flight, step);
}

static PyObject *submit(PyObject *self, PyObject *step) { return queue(self, step, false); }

static PyObject *prepare(PyObject *self, PyObject *step) { return queue(self, step, true); }

static PyObject *capture(PyObject *object, PyObject *arguments) {
  PyObject *argument, *given;
  uint32_t capacity = 0;
  TB_NEED(PyArg_ParseTuple(arguments, "OO", &argument, &given) &&
          tb_read_number(given, "overlay_capacity", TB_U32, &capacity));
  TB_ENTERED *self = tb_enter(object);
  tb_python_step *step = self ? tb_claim_step(self, argument) : NULL;
  TB_NEED(step && !PyList_Append(self->captured, argument));
  TB_UNLOCKED(step->status = tombola_capture(self->handle, &step->step, &step->owned.results,
                                             capacity, &step->error));
  return unlist_if_failed(self->captured, step);
}

/* The steps before this one end first, and keep their results for their own waits. Returns whether
 * it has failed, or None if ending it would block and `may_block` is false. */
static PyObject *end_up_to(PyObject *object, PyObject *argument, bool may_block) {
  TB_NEED(Py_IS_TYPE(argument, tb_step_type) || TB_WRONG_TYPE("step", "a Step", argument));
  const tb_python_step *step = (tb_python_step *)argument;
  TB_ENTERED *self = tb_lock_handle(object, false);
  TB_NEED(self);
  while (!step->ended) {
    TB_NEED(!self->closed || TB_REFUSE("the sampler was closed with this step in flight"));
    bool ready = may_block;
    if (!ready) TB_CALL(tombola_poll, self->handle, &ready);
    if (!ready) return Py_NewRef(Py_None);
    TB_NEED(tb_end_oldest(self));
  }
  return PyBool_FromLong(step->status);
}

static PyObject *wait_for(PyObject *self, PyObject *step) { return end_up_to(self, step, true); }

static PyObject *poll_step(PyObject *self, PyObject *step) { return end_up_to(self, step, false); }

/* ---- Opening and closing ------------------------------------------------------------------- */

static PyObject *close_handle(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  if (tb_is_inherited((tb_python_handle *)object)) return Py_NewRef(Py_None);
  TB_ENTERED *self = tb_lock_handle(object, false);
  TB_NEED(self);
  tb_shut(self);
  return Py_NewRef(Py_None);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  TB_SCRATCH arena = {0};
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  TB_NEED(PyArg_ParseTuple(arguments, ":Handle") && tb_read_options(&arena, keywords, &options));
  TB_OWNED *object = PyType_GenericAlloc(type, 0);
  TB_NEED(object);
  tb_python_handle *self = (tb_python_handle *)object;
  self->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  self->device = options.device;
  self->in_flight = PyList_New(0);
  self->captured = PyList_New(0);
  self->searches = PySet_New(NULL);
  TB_NEED(self->in_flight && self->captured && self->searches);
  self->generation = tb_fork_generation();
  TB_CALL(tombola_open, &options, &self->handle);
  return Py_NewRef(object);
}

static void destroy(PyObject *object) {
  tb_python_handle *self = (tb_python_handle *)object;
  if (!tb_is_inherited(self)) tb_shut(self);
  Py_XDECREF(self->in_flight);
  Py_XDECREF(self->captured);
  Py_XDECREF(self->sharded);
  Py_XDECREF(self->searches);
  tb_free_object(object);
}

static PyObject *backend(PyObject *object, PyObject *Py_UNUSED(nothing)) {
  TB_ENTERED *self = tb_enter_busy(object);
  TB_NEED(self);
  return tb_new_text(tombola_backend_name(tombola_backend_in_use(self->handle)));
}

static PyMethodDef methods[] = {{"run", run, METH_O, NULL},
                                {"submit", submit, METH_O, NULL},
                                {"wait", wait_for, METH_O, NULL},
                                {"poll", poll_step, METH_O, NULL},
                                {"reserve", tb_reserve, METH_VARARGS, NULL},
                                {"capture", capture, METH_VARARGS, NULL},
                                {"prepare", prepare, METH_O, NULL},
                                {"compact", tb_compact_rows, METH_VARARGS, NULL},
                                {"digest_slice", tb_digest_slice, METH_O, NULL},
                                {"merge", tb_merge, METH_VARARGS, NULL},
                                {"speculate", tb_speculate, METH_VARARGS, NULL},
                                {"create_buffer", tb_create_buffer, METH_VARARGS, NULL},
                                {"put_trie", tb_put_trie, METH_VARARGS, NULL},
                                {"drop_trie", tb_drop_trie, METH_O, NULL},
                                {"list_tries", tb_list_tries, METH_NOARGS, NULL},
                                {"put_filter", tb_put_filter, METH_VARARGS, NULL},
                                {"drop_filter", tb_drop_filter, METH_O, NULL},
                                {"list_filters", tb_list_filters, METH_NOARGS, NULL},
                                {"transition", tb_run_transition, METH_VARARGS, NULL},
                                {"backend", backend, METH_NOARGS, NULL},
                                {"close", close_handle, METH_NOARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_handle_spec = {"tombola._native.Handle", sizeof(tb_python_handle), 0,
                              Py_TPFLAGS_DEFAULT, slots};
