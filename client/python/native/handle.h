/* A Handle object: a tombola handle that any number of threads may call, one at a time. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_HANDLE_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_HANDLE_H

#include "client/python/native/step.h"

#include <pthread.h>

typedef struct tb_python_handle {
  PyObject base;
  tombola *handle;
  int32_t device;
  uint32_t generation; /* a forked child has none of the handle's threads, and shares its sockets */

  /* Guards the rest. It is recursive, since a buffer's last reference can go at any point. */
  pthread_mutex_t lock;
  bool entered, closed;
  size_t buffers;      /* these keep `handle` open, so that no array is left dangling */
  PyObject *in_flight; /* a list of Steps, oldest first */
  PyObject *captured;  /* a list of Steps, whose tensors their graphs use */
  PyObject *refused;   /* the last Step that could not be prepared, which launches pad; or NULL */
  PyObject *sharded;   /* the Step between its first digest and its last merge, or NULL */
  size_t digest_bytes;
  PyObject *searches; /* a set of the ids that were added with a beam_width, and not dropped */
} tb_python_handle;

/* Takes the handle for one call; NULL if it cannot be used. TB_ENTERED gives it back. It first ends
 * the steps in flight, which keep their results for their own waits. */
tb_python_handle *tb_enter(PyObject *object);
/* Likewise, for a call that can be made while steps are in flight. */
tb_python_handle *tb_enter_busy(PyObject *object);
/* Likewise, but it ends no step. */
tb_python_handle *tb_lock_handle(PyObject *object, bool must_be_open);
void tb_leave(tb_python_handle **self);
#define TB_ENTERED __attribute__((cleanup(tb_leave))) tb_python_handle

/* A Step that has not been used, and whose tensors are on the host or on this handle's GPU. */
tb_python_step *tb_claim_step(const tb_python_handle *self, PyObject *object);

/* Ends a step that the SDK is done with, and returns whether it has failed. */
PyObject *tb_conclude_step(tb_python_step *step);

/* Waits for the oldest step in flight, which keeps its results for its own wait. */
bool tb_end_oldest(tb_python_handle *self);

/* Returns the sharded step's next digest. One of no bytes ends the step, as tb_conclude_step. */
PyObject *tb_next_digest(tb_python_handle *self, tb_python_step *step, tombola_digest digest);

/* tombola_merge on the sharded step. Returns its next digest, or else whether it has failed. */
PyObject *tb_merge_digests(tb_python_handle *self, const void *digests, uint32_t count);

void tb_free_buffer(tb_python_handle *self, void *data);

/* Whether the handle was opened before this process forked. */
bool tb_is_inherited(const tb_python_handle *self);

/* Abandons the steps in flight, and closes the SDK's handle once no buffer needs it. */
void tb_shut(tb_python_handle *self);

#endif
