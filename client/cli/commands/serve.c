#include "client/cli/job/tombolad.h"

static tb_exit serve(int argc, char **argv) {
  (void)argc;
  return tb_tombolad_exec(argv);
}

const tb_command tb_serve_command = {
    .name = "serve",
    .summary = "Become tombolad, the gRPC server",
    .run = serve,
};
