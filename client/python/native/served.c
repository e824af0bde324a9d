/* The module tombola._served, which lends tombola._native the SDK's served transport. */
#include "client/python/native/objects.h"
#include "client/sdk/transport.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tombola._served", .m_size = -1};

// NOLINTNEXTLINE(misc-use-internal-linkage): Python finds it by name.
PyMODINIT_FUNC PyInit__served(void);

PyMODINIT_FUNC PyInit__served(void) {
  TB_OWNED *module = PyModule_Create(&definition);
  TB_OWNED *capsule = PyCapsule_New(tb_open_served, "tombola._served.open", NULL);
  TB_NEED(module && capsule && !PyModule_AddObjectRef(module, "open", capsule));
  return Py_NewRef(module);
}
