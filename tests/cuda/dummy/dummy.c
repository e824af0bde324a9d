#include "tests/cuda/dummy/dummy.h"

#include "core/base/seeds.h"
#include "core/cuda/kernel/kernel.h"
#include "core/cuda/packet.h"

void tb_run_dummy_kernel(const tb_launch *launch) {
  static uint64_t random;
  if (launch->kernel == tb_cuda_find_kernels().merge) return;
  const tb_cuda_grid *grid = &((const tb_cuda_step *)launch->parameter)->grid;
  for (uint32_t row = 0; row < grid->job_count; row++) {
    const uint32_t columns = grid->tasks->view.end - grid->tasks->view.begin;
    grid->outcomes[row] = (tb_cuda_outcome){.token = (int32_t)(tb_next_mixed(&random) % columns),
                                            .failed = TB_NO_POSITION};
  }
}
