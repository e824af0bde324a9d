/* What the stand-in's files share. One lock guards all of it, and is held while work runs. */
#ifndef TOMBOLA_TESTS_CUDA_RUNTIME_STATE_H
#define TOMBOLA_TESTS_CUDA_RUNTIME_STATE_H

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "tests/cuda/runtime/stand_in.h"

enum { TB_MOST_GPUS = 8, TB_MOST_SHARED_BYTES = 99 << 10 };

typedef struct tb_machine {
  int gpus, multiprocessors;
  tb_stand_in_counts counts;
  cudaError_t sticky;
  uint64_t failing_allocation, failing_launch; /* counted down */
  void (*run_in_place_of_kernels)(const tb_launch *launch);
} tb_machine;

extern tb_machine tb_the_machine;

void tb_machine_lock(void);
void tb_machine_unlock(void);
/* Takes the lock, makes a context for the thread if it has none, and gives any sticky error. */
cudaError_t tb_call_begin(void);
/* Releases the lock, and keeps a failure as the thread's last error. */
cudaError_t tb_call_end(cudaError_t code);

/* The body of a call to the runtime. */
#define TB_CALL(call)                             \
  const cudaError_t tb_earlier = tb_call_begin(); \
  return tb_call_end(tb_earlier ? tb_earlier : (call))

int tb_current_gpu(void);
/* Counts down, and tells whether that has just reached 0. */
static inline bool tb_is_due(uint64_t *countdown) {
  if (!*countdown) return false;
  return --*countdown == 0;
}
/* Counts an allocation, unless it is the one to fail. */
cudaError_t tb_count_allocation(void);
/* For what CUDA leaves undefined, and for a stand-in that is out of resources itself. */
_Noreturn void tb_abort(const char *complaint);
static inline void tb_require(bool condition, const char *complaint) {
  if (!condition) tb_abort(complaint);
}

void *tb_zeroed(size_t size);

/* ---- Memory -------------------------------------------------------------------------------- */

typedef struct tb_block {
  struct tb_block *next;
  char *data;
  size_t size;
  int gpu;
  bool pinned;
  int file;       /* once it is exported or imported, and otherwise -1 */
  uint64_t inode; /* of that file */
  int imports;    /* 0 for this process's own */
} tb_block;

extern tb_block *tb_blocks;

/* Maps `file`, or new memory for -1. NULL if there is no room. */
tb_block *tb_block_create(size_t size, bool pinned, int file);
void tb_block_destroy(tb_block *block);
/* NULL for an address in no block. */
tb_block *tb_block_at(const void *address);
/* Device memory is out of the host's reach except while this lets work at it. */
void tb_block_reach(const tb_block *block, bool reachable);

CUresult tb_pointer_attributes(unsigned count, CUpointer_attribute *cases, void **answers,
                               CUdeviceptr address);
CUresult tb_address_range(CUdeviceptr *start, size_t *size, CUdeviceptr address);

/* ---- Work ---------------------------------------------------------------------------------- */

/* An event's counts of records, in memory that its importers share. */
typedef struct tb_signal tb_signal;

/* A point in a stream's work, or a record of another process's event. Zeroed, it has passed. */
typedef struct tb_stream_mark {
  cudaStream_t stream;
  tb_signal *signal;
  uint64_t number;
} tb_stream_mark;

typedef enum tb_work_kind {
  TB_COPY,
  TB_FILL,
  TB_LAUNCH,
  TB_WAIT, /* for a mark */
  /* Only in a graph, where they stand for a call that each launch makes. */
  TB_WAIT_NODE,
  TB_RECORD_NODE
} tb_work_kind;

typedef struct tb_work {
  struct tb_work *next;
  tb_work_kind kind;
  char *to;
  const char *from; /* NULL for a copy from `bytes` */
  size_t row_bytes, rows, to_stride, from_stride;
  tb_launch launch;
  uint64_t step; /* as in tb_stand_in_situation */
  tb_stream_mark mark;
  cudaEvent_t event; /* of a node */
  size_t byte_count;
  _Alignas(16) char bytes[]; /* a kernel's parameter, a fill's byte, or staged host memory */
} tb_work;

typedef struct tb_queue {
  tb_work *first, *last;
} tb_queue;

/* Streams and events outlive their handles, so that marks stay good and later use is refused. */
struct CUstream_st {
  cudaStream_t next;
  int gpu;
  bool destroyed;
  tb_queue queue;
  uint64_t enqueued, done;
  uint64_t step; /* of the work that is enqueued next; 0 if that begins a new one */
  enum cudaStreamCaptureStatus capture;
  enum cudaStreamCaptureMode capture_mode;
  const void *capturing_thread;
  tb_queue captured;
};

struct CUevent_st {
  cudaEvent_t next;
  int gpu;
  unsigned flags;
  bool destroyed, captured, imported;
  tb_stream_mark mark;
  tb_signal *signal; /* of an interprocess event */
};

extern cudaStream_t tb_streams;

/* Resolves the default stream, and refuses a destroyed one, or with `here` one of another GPU. */
cudaError_t tb_stream_find(cudaStream_t *stream, bool here);
/* Queues or captures a copy of the work, with `bytes` as its own. */
cudaError_t tb_enqueue(cudaStream_t stream, const tb_work *work, const void *bytes);
void tb_queue_add(tb_queue *queue, const tb_work *work, const void *bytes);
void tb_queue_clear(tb_queue *queue);
/* Runs what the mark depends on, and gives any sticky error. */
cudaError_t tb_penalty_window(tb_stream_mark mark);
cudaError_t tb_stream_finish(cudaStream_t stream);
cudaError_t tb_event_create(cudaEvent_t *event, unsigned flags);
/* cudaEventRecordWithFlags and cudaStreamWaitEvent, for a caller that has the lock. */
cudaError_t tb_event_record(cudaEvent_t event, cudaStream_t stream, bool external);
cudaError_t tb_event_follow(cudaEvent_t event, cudaStream_t stream, bool external);

void tb_work_count(const tb_work *work);
void tb_work_run(const tb_work *work, int gpu);

/* For a call that CUDA forbids during some captures, which it then spoils. */
cudaError_t tb_refuse_during_capture(void);
cudaError_t tb_spoil_capture(cudaStream_t stream, cudaError_t code);

/* ---- Between processes --------------------------------------------------------------------- */

bool tb_file_is_imported(int file);
tb_signal *tb_signal_create(void);
void tb_signal_record(tb_signal *signal, cudaStream_t stream);
tb_stream_mark tb_signal_latest(tb_signal *signal);
/* Asks the exporter to run its work as far as the mark, and tells whether it has. One that has
 * died never does. */
bool tb_signal_poll(tb_stream_mark mark);
void tb_signal_close(tb_signal *signal);

#endif
