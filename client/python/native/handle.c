#include "client/python/native/handle.h"

#include "client/python/native/results.h"
#include "core/base/forks.h"

/* ---- The lock ------------------------------------------------------------------------------ */

bool tb_is_inherited(const tb_python_handle *self) {
  return self->generation != tb_fork_generation();
}

/* Whoever holds the lock may be waiting for the GIL. False if it will never have it: Python is
 * exiting, and lets no daemon thread go on. */
static bool lock(tb_python_handle *self) {
  if (!pthread_mutex_trylock(&self->lock)) return true;
  if (!Py_IsInitialized()) return false;
  TB_UNLOCKED(pthread_mutex_lock(&self->lock));
  return true;
}

tb_python_handle *tb_lock_handle(PyObject *object, bool must_be_open) {
  tb_python_handle *self = (tb_python_handle *)object;
  TB_NEED(!tb_is_inherited(self) ||
          TB_REFUSE("the sampler was opened before this process forked; open another"));
  if (!lock(self)) {
    /* Tombola's own exceptions can no longer be imported. */
    PyErr_SetString(PyExc_RuntimeError, "Python is exiting, and a daemon thread has the sampler");
    return NULL;
  }
  if (!self->entered && !(must_be_open && self->closed)) {
    self->entered = true;
    return self;
  }
  const char *cause = self->entered ? "in a call on this thread already" : "closed";
  pthread_mutex_unlock(&self->lock);
  tb_raise(TOMBOLA_INVALID_ARGUMENT, "the sampler is %s", cause);
  return NULL;
}

void tb_leave(tb_python_handle **self) {
  if (!*self) return;
  (*self)->entered = false;
  pthread_mutex_unlock(&(*self)->lock);
}

/* ---- Steps that were left under way -------------------------------------------------------- */

/* An exception can leave a step under way at any point, and a KeyboardInterrupt even where no `try`
 * can catch it. So the next call ends such steps, rather than be refused for them. */

bool tb_end_oldest(tb_python_handle *self) {
  TB_OWNED *oldest = PySequence_GetItem(self->in_flight, 0);
  TB_NEED(oldest && !PySequence_DelItem(self->in_flight, 0));
  tb_python_step *step = (tb_python_step *)oldest;
  TB_UNLOCKED(step->status = tombola_wait(self->handle, &step->error));
  TB_OWNED *failed = tb_conclude_step(step);
  return failed;
}

/* Whether the step's Pending or Exchange has gone, so that only the handle holds it. */
static bool is_dropped(PyObject *step) { return Py_REFCNT(step) == 1; }

static bool end_dropped_steps(tb_python_handle *self) {
  if (self->sharded && is_dropped(self->sharded)) {
    TB_OWNED *failed = tb_merge_digests(self, NULL, 0);
    TB_NEED(failed);
  }
  const bool is_full = PyList_Size(self->in_flight) == TOMBOLA_MAX_IN_FLIGHT;
  return !is_full || !is_dropped(PyList_GetItem(self->in_flight, 0)) || tb_end_oldest(self);
}

tb_python_handle *tb_enter_busy(PyObject *object) {
  tb_python_handle *self = tb_lock_handle(object, true);
  if (!self || end_dropped_steps(self)) return self;
  tb_leave(&self);
  return NULL;
}

tb_python_handle *tb_enter(PyObject *object) {
  tb_python_handle *self = tb_enter_busy(object);
  while (self && PyList_Size(self->in_flight))
    if (!tb_end_oldest(self)) {
      tb_leave(&self);
      return NULL;
    }
  return self;
}

/* ---- Steps --------------------------------------------------------------------------------- */

static bool adds_search(const tombola_change *change) {
  const tombola_settings *settings = change->state.settings;
  return change->kind == TOMBOLA_ADD && settings &&
         (settings->beam_width || settings->beam_widths.count);
}

/* Keeps `searches` up to date with a step's changes. */
static bool follow_changes(PyObject *searches, const tombola_step *step) {
  for (uint32_t i = 0; i < step->change_count; i++) {
    const tombola_change *change = &step->changes[i];
    const bool adds = adds_search(change);
    if (!adds && (change->kind != TOMBOLA_DROP || !PySet_Size(searches))) continue;
    TB_OWNED *id = PyLong_FromUnsignedLongLong(change->sequence);
    TB_NEED(id && (adds ? PySet_Add(searches, id) : PySet_Discard(searches, id)) >= 0);
  }
  return true;
}

/* The SDK lets draws leave logits rows unread, but in Python that is nearly always a mistake. */
static bool check_has_search(PyObject *searches, const tombola_step *step) {
  for (uint32_t row = 0; row < step->row_count; row++) {
    TB_OWNED *id = PyLong_FromUnsignedLongLong(step->sequences[row]);
    const int found = id ? PySet_Contains(searches, id) : -1;
    if (found) return found > 0;
  }
  for (uint32_t i = 0; i < step->change_count; i++)
    if (adds_search(&step->changes[i])) return true;
  return tb_refuse_logits_rows(step);
}

tb_python_step *tb_claim_step(const tb_python_handle *self, PyObject *object) {
  TB_NEED(Py_IS_TYPE(object, tb_step_type) || TB_WRONG_TYPE("step", "a Step", object));
  tb_python_step *step = (tb_python_step *)object;
  TB_NEED(!step->started || TB_REFUSE("a step runs only once"));
  for (size_t i = 0; i < step->tensor_count; i++) {
    const int32_t device = step->tensors[i].device;
    TB_NEED(
        device == TB_HOST || device == TB_UNNAMED_GPU || device == self->device ||
        TB_REFUSE("a tensor is on GPU %d, but the sampler's device is %d", device, self->device));
  }
  TB_NEED((!step->needs_search || check_has_search(self->searches, &step->step)) &&
          follow_changes(self->searches, &step->step));
  step->started = true;
  return step;
}

PyObject *tb_conclude_step(tb_python_step *step) {
  step->ended = true;
  const bool has_warned = tb_warn_of_step(step);
  tb_step_release(step);
  return has_warned ? PyBool_FromLong(step->status) : NULL;
}

PyObject *tb_next_digest(tb_python_handle *self, tb_python_step *step, tombola_digest digest) {
  self->digest_bytes = digest.bytes;
  if (digest.bytes) return PyByteArray_FromStringAndSize(digest.data, (Py_ssize_t)digest.bytes);
  PyObject *failed = tb_conclude_step(step);
  Py_CLEAR(self->sharded);
  return failed;
}

PyObject *tb_merge_digests(tb_python_handle *self, const void *digests, uint32_t count) {
  tb_python_step *step = (tb_python_step *)self->sharded;
  tombola_digest next = {0};
  bool again;
  TB_UNLOCKED(step->status =
                  tombola_merge(self->handle, digests, count, &again, &next, &step->error));
  return tb_next_digest(self, step, again ? next : (tombola_digest){0});
}

/* ---- Closing ------------------------------------------------------------------------------- */

static void close_if_unused(tb_python_handle *self) {
  if (!self->closed || self->buffers) return;
  tombola *handle = self->handle;
  self->handle = NULL;
  TB_UNLOCKED(tombola_close(handle));
}

void tb_free_buffer(tb_python_handle *self, void *data) {
  if (tb_is_inherited(self) || !lock(self)) return;
  TB_UNLOCKED(tombola_buffer_free(self->handle, data));
  self->buffers--;
  close_if_unused(self);
  pthread_mutex_unlock(&self->lock);
}

static void release_steps(PyObject *list) {
  for (Py_ssize_t i = 0; i < PyList_Size(list); i++)
    tb_step_release((tb_python_step *)PyList_GetItem(list, i));
}

/* A handle that stays open for its buffers cannot abandon its steps, and so waits for them. */
void tb_shut(tb_python_handle *self) {
  if (self->closed) return;
  for (Py_ssize_t left = self->buffers ? PyList_Size(self->in_flight) : 0; left; left--)
    TB_UNLOCKED(tombola_wait(self->handle, NULL));
  self->closed = true;
  close_if_unused(self);
  release_steps(self->in_flight);
  release_steps(self->captured);
  Py_CLEAR(self->refused);
  if (self->sharded) tb_step_release((tb_python_step *)self->sharded);
}
