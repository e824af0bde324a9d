#include "server/regions/table.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "core/base/error.h"
#include "core/base/memory.h"
#include "server/host.h"

/* The SDK uses at most three regions for each of its 64 steps in flight. */
enum { MOST_REGIONS_OF_A_STREAM = 512 };

typedef struct region {
  struct region *next;
  uint64_t id;
  tb_region_kind kind;
  tb_ipc_memory memory; /* of either kind */
  tb_cuda_event *event;
} region;

struct tb_region_table {
  tb_service *service;
  pthread_mutex_t lock; /* guards all below, and is held throughout a step */
  region *regions;
  size_t count, bytes;
  int client; /* open for as long as there is a region */
  tb_device device;
  tb_cuda_stream *stream; /* made, with the device, for the first CUDA region */
};

tb_region_table *tb_region_table_create(tb_service *service) {
  tb_region_table *table = tb_calloc(1, sizeof *table);
  if (!table) return NULL;
  table->service = service;
  pthread_mutex_init(&table->lock, NULL);
  return table;
}

void tb_region_table_destroy(tb_region_table *table) {
  if (!table) return;
  tb_region_release_all(table);
  tb_cuda_stream_destroy(&table->device, table->stream);
  pthread_mutex_destroy(&table->lock);
  tb_free(table);
}

void tb_region_table_watch(tb_region_table *table, int client) {
  pthread_mutex_lock(&table->lock);
  table->client = client;
  pthread_mutex_unlock(&table->lock);
}

/* ---- Adding -------------------------------------------------------------------------------- */

static tombola_status check_size(const tb_region_table *table, size_t size, tombola_error *error) {
  const uint64_t limit = table->service->options.limits.region_bytes;
  if (size <= limit - table->bytes) return TOMBOLA_OK;
  return TB_FAIL(
      error, TOMBOLA_LIMIT_EXCEEDED,
      "%zu bytes of regions and %zu more pass the server's --max-region-memory, %" PRIu64,
      table->bytes, size, limit);
}

/* Reading past a file's end is a fatal signal, and so is a hole among huge pages when none is free.
 * Reading any other hole makes a page on this process's account, hence the charge. */
static tombola_status map_file(const tb_region_table *table, int file, tb_ipc_memory *memory,
                               tombola_error *error) {
  const int seals = fcntl(file, F_GET_SEALS);
  struct statfs system;
  struct stat facts;
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(file, &system) ||
      system.f_type != TMPFS_MAGIC || fstat(file, &facts) || !facts.st_size)
    return TB_INVALID(error,
                      "shared memory must come with a memfd that is not empty, has F_SEAL_SHRINK "
                      "and lacks MFD_HUGETLB");
  const size_t size = (size_t)facts.st_size;
  TB_TRY(check_size(table, size, error));
  /* Some memory is kept back, so that running sequences can still take their steps. */
  if (!tb_memory_can_spare(size) || !tb_memory_charge(size)) return TB_NO_MEMORY(error);
  const char *base = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
  if (base == MAP_FAILED) {
    tb_memory_credit(size);
    return TB_FAIL(error, errno == ENOMEM ? TOMBOLA_OUT_OF_MEMORY : TOMBOLA_INVALID_ARGUMENT,
                   "cannot map the shared memory: %m");
  }
  *memory = (tb_ipc_memory){base, size};
  return TOMBOLA_OK;
}

static tombola_status use_device(tb_region_table *table, const tb_region_source *source,
                                 tombola_error *error) {
  const tb_server_options *options = &table->service->options;
  if (options->backend != TOMBOLA_BACKEND_CUDA)
    return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                   "the server draws on its CPU; CUDA IPC needs one started with --backend cuda");
  if (!table->stream) {
    TB_TRY(tb_device_open((int)options->device, &table->device, error));
    TB_TRY(tb_cuda_stream_create(&table->device, &table->stream, error));
  }
  if (memcmp(source->uuid, table->device.uuid, TB_UUID_BYTES) == 0) return TOMBOLA_OK;
  return TB_FAIL(error, TOMBOLA_UNSUPPORTED,
                 "the server draws on another GPU than the client's: its --device is %d (%s)",
                 table->device.ordinal, table->device.name);
}

static tombola_status open_region(tb_region_table *table, const tb_region_source *source,
                                  region *opened, tombola_error *error) {
  if (source->kind == TB_SHARED_MEMORY)
    return map_file(table, source->file, &opened->memory, error);
  TB_TRY(use_device(table, source, error));
  if (source->kind == TB_DEVICE_EVENT)
    return tb_ipc_import_event(&table->device, &source->handle, &opened->event, error);
  TB_TRY(tb_ipc_import_memory(&table->device, &source->handle, &opened->memory, error));
  const tombola_status status = check_size(table, opened->memory.size, error);
  if (status) tb_ipc_close_memory(&table->device, &opened->memory);
  return status;
}

/* `others` is the number of regions that the whole server has already. */
static tombola_status add(tb_region_table *table, const tb_region_source *source, uint64_t others,
                          uint64_t *id, tombola_error *error) {
  const uint64_t limit = table->service->options.limits.regions;
  if (others >= limit)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED,
                   "the server has %" PRIu64 " regions, which is its --max-regions", limit);
  if (table->count == MOST_REGIONS_OF_A_STREAM)
    return TB_FAIL(error, TOMBOLA_LIMIT_EXCEEDED, "the stream has %d regions, which is the limit",
                   MOST_REGIONS_OF_A_STREAM);
  region *added = tb_malloc(sizeof *added);
  if (!added) return TB_NO_MEMORY(error);
  *added = (region){.next = table->regions, .kind = source->kind};
  const tombola_status status = open_region(table, source, added, error);
  if (status) {
    tb_free(added);
    return status;
  }
  *id = added->id = ++table->service->last_region_id;
  table->regions = added;
  table->count++;
  table->bytes += added->memory.size;
  table->service->metrics.plain[TB_METRIC_REGION_BYTES] += added->memory.size;
  return TOMBOLA_OK;
}

tombola_status tb_region_add(tb_region_table *table, const tb_region_source *source, uint64_t *id,
                             tombola_error *error) {
  tb_number *total = &table->service->metrics.plain[TB_METRIC_REGIONS];
  pthread_mutex_lock(&table->lock);
  const tombola_status status = add(table, source, (*total)++, id, error);
  if (status) --*total;
  pthread_mutex_unlock(&table->lock);
  tb_exit_if_device_failed(status, error->message);
  return status;
}

/* ---- Releasing ----------------------------------------------------------------------------- */

static tombola_status find(tb_region_table *table, uint64_t id, region ***link,
                           tombola_error *error) {
  for (*link = &table->regions; **link; *link = &(**link)->next)
    if ((**link)->id == id) return TOMBOLA_OK;
  return TB_INVALID(error, "this stream has no region %" PRIu64, id);
}

static void release(tb_region_table *table, region **link) {
  region *gone = *link;
  const size_t size = gone->memory.size;
  *link = gone->next;
  if (gone->kind == TB_SHARED_MEMORY) {
    munmap((void *)gone->memory.base, size);
    tb_memory_credit(size);
  } else {
    tb_ipc_close_memory(&table->device, &gone->memory);
    tb_cuda_event_destroy(&table->device, gone->event);
  }
  tb_free(gone);
  table->count--;
  table->bytes -= size;
  table->service->metrics.plain[TB_METRIC_REGIONS]--;
  table->service->metrics.plain[TB_METRIC_REGION_BYTES] -= size;
}

tombola_status tb_region_release(tb_region_table *table, uint64_t id, tombola_error *error) {
  region **link;
  pthread_mutex_lock(&table->lock);
  const tombola_status status = find(table, id, &link, error);
  if (!status) release(table, link);
  pthread_mutex_unlock(&table->lock);
  return status;
}

void tb_region_release_all(tb_region_table *table) {
  pthread_mutex_lock(&table->lock);
  while (table->regions) release(table, &table->regions);
  pthread_mutex_unlock(&table->lock);
}

/* ---- Steps --------------------------------------------------------------------------------- */

/* A misaligned read would ruin CUDA for the whole server. */
static tombola_status resolve(tb_region_table *table, tb_region_place place, tb_matrix_kind kind,
                              tombola_step *step, tombola_error *error) {
  region **link;
  TB_TRY(find(table, place.region, &link, error));
  const region *found = *link;
  const tb_matrix matrix = tb_matrix_of(step, kind);
  if (found->kind == TB_DEVICE_EVENT)
    return TB_INVALID(error, "%s: region %" PRIu64 " is an event", matrix.name, place.region);
  if (place.offset % matrix.value_bytes)
    return TB_INVALID(error, "%s: offset %" PRIu64 " is not a multiple of %zu", matrix.name,
                      place.offset, matrix.value_bytes);
  const size_t size = found->memory.size;
  if (place.offset > size || tb_matrix_span(&matrix) > size - place.offset)
    return TB_INVALID(error,
                      "%s: %zu rows of %zu values, %zu apart, from byte %" PRIu64
                      " run past the end of a region of %zu bytes",
                      matrix.name, matrix.rows, matrix.width, matrix.stride, place.offset, size);
  const bool on_device = found->kind == TB_DEVICE_MEMORY;
  tb_matrix_move(step, kind, found->memory.base + place.offset,
                 on_device ? TOMBOLA_DEVICE : TOMBOLA_HOST, matrix.stride);
  if (on_device) step->cuda_stream = table->stream;
  return TOMBOLA_OK;
}

/* The event of a client that is killed may never pass. A stream that followed it could not be
 * called back, and would hold up every call that waits for the whole GPU, so the host polls. */
static tombola_status await_event(const tb_region_table *table, tb_cuda_event *event,
                                  const tb_cancellation *cancellation, tombola_error *error) {
  struct pollfd hang_up = {table->client, POLLRDHUP, 0};
  for (; poll(&hang_up, 1, 0) <= 0; sched_yield()) {
    TB_TRY(tb_check_cancelled(cancellation, error));
    bool complete;
    TB_TRY(tb_cuda_event_poll(&table->device, event, &complete, error));
    if (complete) return TOMBOLA_OK;
  }
  return TB_FAIL(error, TOMBOLA_UNAVAILABLE, "the side socket closed before ready_event passed");
}

static tombola_status await_rows(tb_region_table *table, uint64_t id,
                                 const tb_cancellation *cancellation, tombola_error *error) {
  region **link;
  if (!id) return TB_INVALID(error, "rows in device memory need a ready_event");
  TB_TRY(find(table, id, &link, error));
  if (!(*link)->event) return TB_INVALID(error, "ready_event %" PRIu64 " is not an event", id);
  return await_event(table, (*link)->event, cancellation, error);
}

static tombola_status resolve_all(tb_region_table *table, const tb_placement *placement,
                                  tombola_step *step, const tb_cancellation *cancellation,
                                  tombola_error *error) {
  for (tb_matrix_kind kind = 0; kind < TB_MATRICES; kind++)
    if (placement->places[kind].region)
      TB_TRY(resolve(table, placement->places[kind], kind, step, error));
  if (step->cuda_stream) return await_rows(table, placement->ready_event, cancellation, error);
  return placement->ready_event ? TB_INVALID(error, "ready_event is for rows in device memory")
                                : TOMBOLA_OK;
}

tombola_status tb_regions_begin_step(tb_region_table *table, const tb_placement *placement,
                                     tombola_step *step, const tb_cancellation *cancellation,
                                     tombola_error *error) {
  pthread_mutex_lock(&table->lock);
  const tombola_status status = resolve_all(table, placement, step, cancellation, error);
  if (status) pthread_mutex_unlock(&table->lock);
  tb_exit_if_device_failed(status, error->message);
  return status;
}

void tb_regions_end_step(tb_region_table *table, const tombola_step *step) {
  tombola_error error;
  if (step->cuda_stream)
    tb_exit_if_device_failed(tb_cuda_stream_wait(&table->device, table->stream, &error),
                             error.message);
  pthread_mutex_unlock(&table->lock);
}
