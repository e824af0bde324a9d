/* Memory and events between processes. Each is a memory file, which an importer opens through the
 * exporter's /proc entry. Locks on that file tell each side whether the other still has it, and go
 * when their process dies. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/cuda/runtime/state.h"

/* A lock on the byte at this offset says that such a process has the file. */
typedef enum role { EXPORTER, IMPORTER } role;

enum { MEMORY_HANDLE = 0x6d656d, EVENT_HANDLE = 0x657674, MOST_PENDING_RECORDS = 256 };

typedef struct handle {
  int kind, process, file, gpu;
  uint64_t inode;
} handle;

static void hold(int file, role as) {
  struct flock byte = {.l_type = F_RDLCK, .l_start = as, .l_len = 1};
  tb_require(!fcntl(file, F_OFD_SETLK, &byte), "cannot lock a file");
}

static bool is_held(int file, role by) {
  struct flock byte = {.l_type = F_WRLCK, .l_start = by, .l_len = 1};
  return !fcntl(file, F_OFD_GETLK, &byte) && byte.l_type != F_UNLCK;
}

bool tb_file_is_imported(int file) { return is_held(file, IMPORTER); }

static struct stat facts_of(int file) {
  struct stat facts;
  tb_require(!fstat(file, &facts), "cannot examine a file");
  return facts;
}

static int create_file(size_t size) {
  const int file = memfd_create("stand-in", MFD_CLOEXEC);
  tb_require(file >= 0 && !ftruncate(file, (off_t)size), "cannot create a file");
  hold(file, EXPORTER);
  return file;
}

static cudaError_t write_handle(char bytes[64], int kind, int file, int gpu) {
  const handle made = {kind, getpid(), file, gpu, facts_of(file).st_ino};
  memset(bytes, 0, 64);
  memcpy(bytes, &made, sizeof made);
  return cudaSuccess;
}

/* The GPUs here have no peer access. */
static cudaError_t open_handle(const char bytes[64], int kind, int *file) {
  handle given;
  memcpy(&given, bytes, sizeof given);
  if (given.kind != kind || given.gpu != tb_current_gpu()) return cudaErrorInvalidValue;
  if (given.process == getpid()) return cudaErrorDeviceUninitialized;
  char path[64];
  struct stat facts;
  (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", given.process, given.file);
  if (stat(path, &facts) || facts.st_ino != given.inode) return cudaErrorInvalidResourceHandle;
  *file = open(path, O_RDWR | O_CLOEXEC);
  if (*file < 0) return cudaErrorInvalidResourceHandle;
  hold(*file, IMPORTER);
  return cudaSuccess;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

/* A handle names the whole allocation, even when it is taken from an address inside. */
static cudaError_t export_memory(cudaIpcMemHandle_t *made, void *data) {
  tb_block *block = tb_block_at(data);
  if (!block || block->pinned || block->imports) return cudaErrorInvalidValue;
  if (block->file < 0) {
    block->file = create_file(block->size);
    tb_block_reach(block, true);
    tb_require(write(block->file, block->data, block->size) == (ssize_t)block->size &&
                   mmap(block->data, block->size, PROT_NONE, MAP_FIXED | MAP_SHARED, block->file,
                        0) == block->data,
               "cannot move memory into a file");
  }
  return write_handle(made->reserved, MEMORY_HANDLE, block->file, block->gpu);
}

static cudaError_t import_memory(void **data, const cudaIpcMemHandle_t *given) {
  int file;
  const cudaError_t code = open_handle(given->reserved, MEMORY_HANDLE, &file);
  if (code) return code;
  const struct stat facts = facts_of(file);
  tb_block *block = tb_blocks;
  while (block && block->inode != facts.st_ino) block = block->next;
  if (!block) block = tb_block_create((size_t)facts.st_size, false, file);
  if (!block || block->imports) close(file);
  if (!block) return cudaErrorMemoryAllocation;
  block->inode = facts.st_ino;
  block->imports++;
  *data = block->data;
  return cudaSuccess;
}

static cudaError_t close_memory(void *data) {
  tb_block *block = tb_block_at(data);
  if (!block || block->data != data || !block->imports) return cudaErrorInvalidValue;
  if (!--block->imports) tb_block_destroy(block);
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *made, void *data) {
  TB_CALL(export_memory(made, data));
}

cudaError_t cudaIpcOpenMemHandle(void **data, cudaIpcMemHandle_t given, unsigned flags) {
  TB_CALL(flags == cudaIpcMemLazyEnablePeerAccess ? import_memory(data, &given)
                                                  : cudaErrorInvalidValue);
}

cudaError_t cudaIpcCloseMemHandle(void *data) { TB_CALL(close_memory(data)); }

/* ---- Events ---------------------------------------------------------------------------------- */

typedef struct counters {
  _Atomic uint64_t recorded, wanted, completed;
  sem_t request;
} counters;

/* The exporter's work is as lazy as any, so a thread of its own runs what an importer asks for. */
struct tb_signal {
  int file;
  counters *shared;
  bool exported, closed;
  pthread_t thread;
  tb_stream_mark records[MOST_PENDING_RECORDS]; /* the latest ones, by number */
};

static void *serve_importers(void *argument) {
  tb_signal *signal = argument;
  for (bool closed = false; !closed;) {
    if (sem_wait(&signal->shared->request)) continue;
    tb_machine_lock();
    closed = signal->closed;
    const uint64_t wanted = signal->shared->wanted;
    if (!closed) (void)tb_penalty_window(signal->records[wanted % MOST_PENDING_RECORDS]);
    signal->shared->completed = wanted;
    tb_machine_unlock();
  }
  return NULL;
}

static tb_signal *map_signal(int file) {
  tb_signal *signal = tb_zeroed(sizeof *signal);
  signal->file = file;
  signal->shared = mmap(NULL, sizeof(counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  tb_require(signal->shared != MAP_FAILED, "cannot map an event");
  return signal;
}

tb_signal *tb_signal_create(void) {
  tb_signal *signal = map_signal(create_file(sizeof(counters)));
  signal->exported = true;
  tb_require(!sem_init(&signal->shared->request, true, 0) &&
                 !pthread_create(&signal->thread, NULL, serve_importers, signal),
             "cannot start an event's thread");
  return signal;
}

void tb_signal_record(tb_signal *signal, cudaStream_t stream) {
  const uint64_t number = signal->shared->recorded + 1;
  signal->records[number % MOST_PENDING_RECORDS] = (tb_stream_mark){stream, NULL, stream->enqueued};
  signal->shared->recorded = number;
}

tb_stream_mark tb_signal_latest(tb_signal *signal) {
  return (tb_stream_mark){NULL, signal, signal->shared->recorded};
}

bool tb_signal_poll(tb_stream_mark mark) {
  if (mark.signal->closed) return true;
  counters *shared = mark.signal->shared;
  if (shared->completed >= mark.number) return true;
  if (shared->wanted < mark.number) {
    shared->wanted = mark.number;
    sem_post(&shared->request);
  }
  return false;
}

void tb_signal_close(tb_signal *signal) {
  signal->closed = true;
  if (signal->exported) {
    tb_require(!tb_file_is_imported(signal->file),
               "an event is destroyed while another process has it open");
    sem_post(&signal->shared->request);
    tb_machine_unlock();
    pthread_join(signal->thread, NULL);
    tb_machine_lock();
  }
  munmap(signal->shared, sizeof(counters));
  close(signal->file);
}

static cudaError_t export_event(cudaIpcEventHandle_t *made, cudaEvent_t event) {
  if (!event || event->destroyed || !(event->flags & cudaEventInterprocess))
    return cudaErrorInvalidResourceHandle;
  return write_handle(made->reserved, EVENT_HANDLE, event->signal->file, event->gpu);
}

static cudaError_t import_event(cudaEvent_t *event, const cudaIpcEventHandle_t *given) {
  int file;
  cudaError_t code = open_handle(given->reserved, EVENT_HANDLE, &file);
  if (code) return code;
  code = tb_event_create(event, cudaEventDisableTiming);
  if (code) {
    close(file);
    return code;
  }
  (*event)->imported = true;
  (*event)->signal = map_signal(file);
  return cudaSuccess;
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t *made, cudaEvent_t event) {
  TB_CALL(export_event(made, event));
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t *event, cudaIpcEventHandle_t given) {
  TB_CALL(import_event(event, &given));
}
