#include "core/engine/version.h"

#include <stdio.h>
#include <string.h>

#include "core/cpu/backend.h"
#include "core/cuda/device/device.h"
#include "core/engine/engine.h"

typedef struct names {
  char text[56];
} names;

static bool is_built(tombola_backend kind) {
  return kind == TOMBOLA_BACKEND_CUDA ? tb_cuda_is_built() : tb_cpu_is_built(kind);
}

static bool opens(tombola_backend kind) {
  tb_engine *engine;
  const tombola_status status =
      tb_engine_open((tb_engine_options){.backend = kind}, NULL, &engine, NULL);
  tb_engine_destroy(engine);
  return !status;
}

static names those_for_which(bool (*holds)(tombola_backend)) {
  names list = {""};
  for (tombola_backend kind = TOMBOLA_BACKEND_PORTABLE; tombola_backend_name(kind); kind++) {
    const size_t used = strlen(list.text);
    if (holds(kind))
      (void)snprintf(list.text + used, sizeof list.text - used, " %s", tombola_backend_name(kind));
  }
  return list;
}

tb_version tb_describe_version(void) {
  tb_version version;
  (void)snprintf(version.text, sizeof version.text,
                 "%s (draw version %d)\nback ends built in:%s\nback ends usable here:%s",
                 TOMBOLA_VERSION, TOMBOLA_DRAW_VERSION, those_for_which(is_built).text,
                 those_for_which(opens).text);
  return version;
}
