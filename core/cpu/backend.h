/* The back end that runs jobs on this CPU. */
#ifndef TOMBOLA_CORE_CPU_BACKEND_H
#define TOMBOLA_CORE_CPU_BACKEND_H

#include "core/base/pool.h"
#include "core/draw/backend.h"

/* `kind` is auto or names an instruction set. `pool` is borrowed. */
tombola_status tb_cpu_open(tombola_backend kind, tb_pool *pool, tb_backend **backend,
                           tombola_error *error);

/* Whether this build has the code, which this CPU may still be unable to run. */
bool tb_cpu_is_built(tombola_backend kind);

#endif
