/* Spreads a sum over the grid. The block that needs it posts a request and starts on the pieces;
 * the blocks that have run out of slices watch the board, and claim pieces too.
 *
 * The owner waits only for pieces that a running block has claimed, and a helper gives up after a
 * while. So this cannot deadlock, however few of the grid's blocks the GPU runs at once. */
#ifndef TOMBOLA_CORE_CUDA_KERNEL_HELP_CUH
#define TOMBOLA_CORE_CUDA_KERNEL_HELP_CUH

#include "core/cuda/kernel/spans.cuh"

struct request {
  view views[2];
  row_sum sum;
  uint32_t pieces_helped;
};

static_assert(sizeof(request) <= TB_CUDA_REQUEST_BYTES, "the host leaves room for a request");

/* The counters that follow the board. */
INLINE uint32_t *task_arrivals(const tb_cuda_grid &grid) {
  return reinterpret_cast<uint32_t *>(grid.board + 1);
}

INLINE uint32_t *job_arrivals(const tb_cuda_grid &grid) {
  return task_arrivals(grid) + grid.task_count;
}

INLINE uint32_t *unclaimed_pieces() { return job_arrivals(shared.grid) + shared.grid.job_count; }

INLINE request *request_of(uint32_t owner) {
  return in_global(
      reinterpret_cast<request *>(shared.grid.requests + (size_t)owner * TB_CUDA_REQUEST_BYTES));
}

INLINE uint64_t *span_totals_of(uint32_t owner) {
  return in_global(shared.grid.span_totals) + (size_t)owner * shared.grid.span_count;
}

INLINE uint32_t span_count_of(const view &row) { return (row.end + SPAN - 1) / SPAN; }

INLINE uint32_t piece_count() {
  return ((span_count_of(view_of(shared.sum.which)) - 1) >> shared.grid.piece_bits) + 1;
}

/* The number of a piece, from 1, or 0 if none is left. For one thread. */
INLINE uint32_t claim_piece(uint32_t owner) {
  const int32_t piece = (int32_t)add_acquire(unclaimed_pieces() + owner, ~0U);
  if (piece == 1)
    atomicAnd(&in_global(shared.grid.board)->requests[owner / 32], ~(1U << owner % 32));
  return (uint32_t)larger(piece, 0);
}

INLINE void total_piece(uint32_t owner, uint32_t piece) {
  const uint32_t bits = shared.grid.piece_bits, first = (piece - 1) << bits;
  const uint32_t limit = smaller(piece << bits, span_count_of(view_of(shared.sum.which)));
  uint64_t *const totals = span_totals_of(owner);
  if (shared.sum.kind == SUM_OF_MASSES) return total_masses(first, limit, totals);
  if (shared.sum.kind == SUM_OF_ONES) return total_ones(first, limit, totals);
  if (shared.sum.kind == SUM_OF_RESIDUALS) return total_residuals(first, limit, totals);
  total_moments(first, limit, totals);
}

/* Asks for help with the sum in shared memory, of which this block will do the last `kept` pieces
 * itself. The block may do other work before it completes the sum, but no other sum. */
COLLECTIVE INLINE void post_sum(uint32_t kept) {
  const uint32_t self = blockIdx.x;
  if (piece_count() == 1) return;
  copy_words(&request_of(self)->sum, &shared.sum);
  copy_words(&request_of(self)->views[0], &shared.task.view, threadIdx.x - 2 * WARP);
  copy_words(&request_of(self)->views[1], &shared.second_view, threadIdx.x - 4 * WARP);
  if (threadIdx.x == 6 * WARP) store_relaxed(&request_of(self)->pieces_helped, 0);
  __syncthreads();
  /* The last warp has least to do of a short piece. */
  if (from_last()) return;
  atomicOr(&in_global(shared.grid.board)->requests[self / 32], 1U << self % 32);
  store_release(unclaimed_pieces() + self, piece_count() - kept);
}

/* Fills in this block's span totals, for the sum that it posted. */
COLLECTIVE INLINE void complete_sum(uint32_t kept) {
  const uint32_t self = blockIdx.x;
  uint32_t left = piece_count(); /* that this block has not done */
  ROLLED for (uint32_t piece = kept || left == 1 ? left : 0;;) {
    if (piece) {
      total_piece(self, piece);
      left--;
    }
    if (piece == 1) break;
    piece = broadcast(!from_last(), [&] { return claim_piece(self); });
    if (!piece) break;
  }
  if (left && !threadIdx.x)
    while (load_acquire(&request_of(self)->pieces_helped) != left) continue;
  __syncthreads();
}

/* One warp waits for a piece of any block's. Returns the owner above the piece's 16 bits, or
 * 0 once there will be none. Each helper ranks the owners by a hash of its own, to spread them out.
 */
INLINE uint32_t find_piece() {
  static_assert(offsetof(tb_cuda_board, tasks_done) == 4 * (WARP - 1), "the last lane reads it");
  constexpr uint32_t MOST_IDLE_POLLS = 256; /* about 60 us */
  const uint32_t *const words = shared.grid.board->requests;
  ROLLED for (uint32_t poll = 0; poll < MOST_IDLE_POLLS; poll++) {
    const uint32_t word = load_relaxed(words + lane());
    if (__shfl_sync(ALL_LANES, word, WARP - 1) == shared.grid.task_count) break;
    uint32_t choice = 0;
    for (uint32_t bits = lane() < WARP - 1 ? word : 0; bits; bits &= bits - 1) {
      const uint32_t number = lane() * 32 + __ffs(bits);
      choice = larger(choice, (number * (2 * blockIdx.x + 1) * 0x9e3779b9U) >> 10 << 10 | number);
    }
    choice = warp_max(choice);
    if (!choice) continue;
    const uint32_t owner = choice % 1024 - 1;
    const uint32_t piece = warp_max(lane() ? 0 : claim_piece(owner));
    if (piece) return owner << 16 | piece;
  }
  return 0;
}

COLLECTIVE OUTLINED void help_others() {
  for (;;) {
    /* The first warp may still be writing results. */
    const uint32_t found = warp() == WARPS - 1 ? find_piece() : 0;
    const uint32_t claim = broadcast(!from_last(), [&] { return found; });
    if (!claim) return;
    request *const asked = request_of(claim >> 16);
    copy_words(&shared.sum, &asked->sum);
    copy_words(&shared.task.view, &asked->views[0], threadIdx.x - 2 * WARP);
    copy_words(&shared.second_view, &asked->views[1], threadIdx.x - 4 * WARP);
    __syncthreads();
    total_piece(claim >> 16, claim & 0xffff);
    __syncthreads();
    if (!threadIdx.x) add_release(&asked->pieces_helped, 1);
  }
}

#endif
