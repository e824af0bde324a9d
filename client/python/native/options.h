/* A handle's options, by the names of tombola_options' fields. */
#ifndef TOMBOLA_CLIENT_PYTHON_NATIVE_OPTIONS_H
#define TOMBOLA_CLIENT_PYTHON_NATIVE_OPTIONS_H

#include "client/python/native/values.h"

/* `keywords` is a dict or NULL. Given an address, this also loads gRPC. */
bool tb_read_options(tb_arena *arena, PyObject *keywords, tombola_options *options);

#endif
