/* A Buffer object: memory from tombola_buffer_create, freed with its last reference. */
#include "client/python/native/handle.h"
#include "client/python/native/methods.h"

typedef struct buffer_object {
  PyObject base;
  PyObject *owner; /* the Handle, once there is data */
  void *data;
  Py_ssize_t size;
  int on_device;
} buffer_object;

PyTypeObject *tb_buffer_type;

PyObject *tb_create_buffer(PyObject *object, PyObject *arguments) {
  TB_OWNED *created = PyType_GenericAlloc(tb_buffer_type, 0);
  buffer_object *buffer = (buffer_object *)created;
  TB_NEED(buffer && PyArg_ParseTuple(arguments, "np", &buffer->size, &buffer->on_device));
  TB_ENTERED *self = tb_enter_busy(object);
  TB_NEED(self);
  const tombola_memory memory = buffer->on_device ? TOMBOLA_DEVICE : TOMBOLA_HOST;
  TB_CALL(tombola_buffer_create, self->handle, memory, (size_t)buffer->size, &buffer->data);
  self->buffers++;
  buffer->owner = Py_NewRef(object);
  return Py_NewRef(created);
}

static void destroy(PyObject *object) {
  buffer_object *self = (buffer_object *)object;
  if (self->owner) tb_free_buffer((tb_python_handle *)self->owner, self->data);
  Py_XDECREF(self->owner);
  tb_free_object(object);
}

static int lend(PyObject *object, Py_buffer *view, int flags) {
  const buffer_object *self = (buffer_object *)object;
  if (!self->on_device) return PyBuffer_FillInfo(view, object, self->data, self->size, 0, flags);
  PyErr_SetString(PyExc_BufferError, "the buffer is on a GPU");
  view->obj = NULL;
  return -1;
}

static PyObject *address(PyObject *self, PyObject *Py_UNUSED(nothing)) {
  return PyLong_FromVoidPtr(((buffer_object *)self)->data);
}

static PyMethodDef methods[] = {{"address", address, METH_NOARGS, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_dealloc, destroy}, {Py_bf_getbuffer, lend}, {Py_tp_methods, methods}, {0}};

PyType_Spec tb_buffer_spec = {"tombola._native.Buffer", sizeof(buffer_object), 0,
                              Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
