/* The module tombola._native; _native.pyi lists what it holds. */
#include "client/python/native/filter.h"
#include "client/python/native/methods.h"
#include "client/python/native/results.h"
#include "client/python/native/settings.h"
#include "client/python/native/trie.h"

static PyObject *describe_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
  TB_OWNED *list = PyList_New(0);
  TB_NEED(list);
  for (size_t i = 0; tombola_setting_at(i); i++) {
    const tombola_setting_info *info = tombola_setting_at(i);
    TB_NEED(tb_append(
        list, Py_BuildValue("sszs", info->name, info->syntax, info->default_text, info->help)));
  }
  return Py_NewRef(list);
}

static PyMethodDef functions[] = {{"describe_settings", describe_settings, METH_NOARGS, NULL},
                                  {"parse_setting", tb_parse_setting, METH_VARARGS, NULL},
                                  {"build_trie", tb_build_trie, METH_VARARGS, NULL},
                                  {"open_trie", tb_open_trie, METH_VARARGS, NULL},
                                  {"trie_from_bytes", tb_restore_trie, METH_O, NULL},
                                  {"build_filter", tb_build_filter, METH_VARARGS, NULL},
                                  {"open_filter", tb_open_filter, METH_VARARGS, NULL},
                                  {"filter_from_bytes", tb_restore_filter, METH_O, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tombola._native", .m_size = -1,
                                 .m_methods = functions};

/* The types last as long as the process. */
static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  *type = (PyTypeObject *)PyType_FromSpec(spec);
  return *type && !PyModule_AddType(module, *type);
}

// NOLINTNEXTLINE(misc-use-internal-linkage): Python finds it by name.
PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
  TB_OWNED *module = PyModule_Create(&definition);
  PyTypeObject *handle_type;
  TB_NEED(module && add_type(module, &tb_settings_spec, &tb_settings_type) &&
          add_type(module, &tb_step_spec, &tb_step_type) &&
          add_type(module, &tb_view_spec, &tb_view_type) &&
          add_type(module, &tb_handle_spec, &handle_type) &&
          add_type(module, &tb_buffer_spec, &tb_buffer_type) &&
          add_type(module, &tb_filter_spec, &tb_filter_type) &&
          add_type(module, &tb_trie_spec, &tb_trie_type));
  TB_NEED(!PyModule_AddStringConstant(module, "VERSION", TOMBOLA_VERSION) &&
          !PyModule_AddIntConstant(module, "DRAW_VERSION", TOMBOLA_DRAW_VERSION) &&
          !PyModule_AddIntConstant(module, "MAX_DRAFTS", TOMBOLA_MAX_DRAFTS) &&
          !PyModule_AddIntConstant(module, "ERROR_BYTES", sizeof(tombola_error)));
  return Py_NewRef(module);
}
