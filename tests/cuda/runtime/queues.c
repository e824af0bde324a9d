/* Streams and events: work waits in its queue until something depends on it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/cuda/runtime/state.h"

/* The handles of CUDA's default streams are NULL, cudaStreamLegacy and cudaStreamPerThread. */
enum { LAST_DEFAULT_HANDLE = 2, POLL_MICROSECONDS = 50 };

cudaStream_t tb_streams;
static cudaEvent_t events;

static cudaStream_t new_stream(void) {
  cudaStream_t stream = tb_zeroed(sizeof *stream);
  *stream = (struct CUstream_st){.next = tb_streams, .gpu = tb_current_gpu()};
  return tb_streams = stream;
}

cudaError_t tb_stream_find(cudaStream_t *stream, bool here) {
  static cudaStream_t defaults[TB_MOST_GPUS];
  const int gpu = tb_current_gpu();
  if ((uintptr_t)*stream <= LAST_DEFAULT_HANDLE) {
    if (!defaults[gpu]) defaults[gpu] = new_stream();
    *stream = defaults[gpu];
  }
  const bool usable = !(*stream)->destroyed && (!here || (*stream)->gpu == gpu);
  return usable ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

void tb_queue_add(tb_queue *queue, const tb_work *work, const void *bytes) {
  tb_work *copy = tb_zeroed(sizeof *copy + work->byte_count);
  *copy = *work;
  copy->next = NULL;
  if (bytes) memcpy(copy->bytes, bytes, work->byte_count);
  *(queue->first ? &queue->last->next : &queue->first) = copy;
  queue->last = copy;
}

static void drop_first(tb_queue *queue) {
  tb_work *work = queue->first;
  queue->first = work->next;
  free(work);
}

void tb_queue_clear(tb_queue *queue) {
  while (queue->first) drop_first(queue);
}

cudaError_t tb_enqueue(cudaStream_t stream, const tb_work *work, const void *bytes) {
  if (stream->capture == cudaStreamCaptureStatusInvalidated)
    return cudaErrorStreamCaptureInvalidated;
  tb_queue_add(stream->capture ? &stream->captured : &stream->queue, work, bytes);
  if (stream->capture) return cudaSuccess;
  static uint64_t steps;
  if (!stream->step) stream->step = ++steps;
  stream->queue.last->step = stream->step;
  stream->enqueued++;
  tb_the_machine.counts.pending++;
  tb_work_count(work);
  return cudaSuccess;
}

static bool has_passed(tb_stream_mark mark) {
  return mark.signal ? tb_signal_poll(mark) : !mark.stream || mark.stream->done >= mark.number;
}

static bool is_blocked(cudaStream_t stream) {
  const tb_work *next = stream->queue.first;
  return next->kind == TB_WAIT && !has_passed(next->mark);
}

/* Runs one piece of the work that a mark, which has not passed, depends on. Returns false if that
 * is up to another process. */
static bool advance(tb_stream_mark mark) {
  cudaStream_t stream = mark.stream;
  while (stream && is_blocked(stream)) stream = stream->queue.first->mark.stream;
  if (!stream) return false;
  tb_work_run(stream->queue.first, stream->gpu);
  drop_first(&stream->queue);
  stream->done++;
  tb_the_machine.counts.pending--;
  return true;
}

cudaError_t tb_penalty_window(tb_stream_mark mark) {
  while (!has_passed(mark)) {
    if (advance(mark)) continue;
    tb_machine_unlock();
    usleep(POLL_MICROSECONDS);
    tb_machine_lock();
  }
  return tb_the_machine.sticky;
}

static tb_stream_mark end_of(cudaStream_t stream) {
  return (tb_stream_mark){stream, NULL, stream->enqueued};
}

cudaError_t tb_stream_finish(cudaStream_t stream) {
  stream->step = 0;
  return tb_penalty_window(end_of(stream));
}

/* ---- Streams --------------------------------------------------------------------------------- */

static cudaError_t create_stream(cudaStream_t *stream, unsigned flags) {
  tb_require(flags == cudaStreamNonBlocking, "only non-blocking streams are imitated");
  const cudaError_t code = tb_count_allocation();
  if (!code) *stream = new_stream();
  return code;
}

static cudaError_t destroy_stream(cudaStream_t stream) {
  if ((uintptr_t)stream <= LAST_DEFAULT_HANDLE || stream->destroyed)
    return cudaErrorInvalidResourceHandle;
  stream->destroyed = true;
  tb_the_machine.counts.live--;
  return cudaSuccess;
}

static cudaError_t wait_for_stream(cudaStream_t stream) {
  cudaError_t code = tb_stream_find(&stream, false);
  if (!code && stream->capture) code = tb_spoil_capture(stream, cudaErrorStreamCaptureUnsupported);
  if (!code) code = tb_refuse_during_capture();
  tb_the_machine.counts.waits++;
  return code ? code : tb_stream_finish(stream);
}

static cudaError_t wait_for_gpu(void) {
  cudaError_t code = cudaSuccess;
  tb_the_machine.counts.waits++;
  for (cudaStream_t stream = tb_streams; stream && !code; stream = stream->next)
    if (stream->gpu == tb_current_gpu())
      code = stream->capture ? tb_spoil_capture(stream, cudaErrorStreamCaptureUnsupported)
                             : tb_stream_finish(stream);
  return code;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
  TB_CALL(create_stream(stream, flags));
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { TB_CALL(destroy_stream(stream)); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { TB_CALL(wait_for_stream(stream)); }
cudaError_t cudaDeviceSynchronize(void) { TB_CALL(wait_for_gpu()); }

/* ---- Events ---------------------------------------------------------------------------------- */

cudaError_t tb_event_create(cudaEvent_t *event, unsigned flags) {
  if (flags & cudaEventInterprocess && !(flags & cudaEventDisableTiming))
    return cudaErrorInvalidValue;
  const cudaError_t code = tb_count_allocation();
  if (code) return code;
  *event = tb_zeroed(sizeof **event);
  **event = (struct CUevent_st){.next = events, .gpu = tb_current_gpu(), .flags = flags};
  if (flags & cudaEventInterprocess) (*event)->signal = tb_signal_create();
  events = *event;
  return cudaSuccess;
}

static cudaError_t check_event(cudaEvent_t event) {
  return event && !event->destroyed ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

static cudaError_t destroy_event(cudaEvent_t event) {
  if (check_event(event)) return check_event(event);
  if (event->signal) tb_signal_close(event->signal);
  event->destroyed = true;
  tb_the_machine.counts.live--;
  return cudaSuccess;
}

static tb_stream_mark latest(cudaEvent_t event) {
  return event->imported ? tb_signal_latest(event->signal) : event->mark;
}

/* CUDA refuses the external flags outside a capture. */
static cudaError_t capture_node(tb_work_kind kind, cudaEvent_t event, cudaStream_t stream) {
  if (!stream->capture) return cudaErrorIllegalState;
  return tb_enqueue(stream, &(tb_work){.kind = kind, .event = event}, NULL);
}

cudaError_t tb_event_record(cudaEvent_t event, cudaStream_t stream, bool external) {
  if (check_event(event) || tb_stream_find(&stream, false) || event->gpu != stream->gpu)
    return cudaErrorInvalidResourceHandle;
  tb_require(!event->imported, "recording an imported event is not imitated");
  if (external) return capture_node(TB_RECORD_NODE, event, stream);
  event->captured = stream->capture;
  if (event->captured) return cudaSuccess;
  if (event->signal) tb_signal_record(event->signal, stream);
  event->mark = end_of(stream);
  stream->step = 0;
  return cudaSuccess;
}

/* The wait is for the record that is the latest now, whatever records come later. */
cudaError_t tb_event_follow(cudaEvent_t event, cudaStream_t stream, bool external) {
  if (check_event(event) || tb_stream_find(&stream, false)) return cudaErrorInvalidResourceHandle;
  if (external) return capture_node(TB_WAIT_NODE, event, stream);
  tb_require(!stream->capture && !event->captured, "captures across streams are not imitated");
  return tb_enqueue(stream, &(tb_work){.kind = TB_WAIT, .mark = latest(event)}, NULL);
}

static cudaError_t check_waitable(cudaEvent_t event) {
  if (check_event(event)) return check_event(event);
  return event->captured ? cudaErrorCapturedEvent : tb_refuse_during_capture();
}

static cudaError_t wait_for_event(cudaEvent_t event) {
  const cudaError_t code = check_waitable(event);
  tb_the_machine.counts.waits++;
  tb_the_machine.counts.sleeps += !code && event->flags & cudaEventBlockingSync;
  return code ? code : tb_penalty_window(latest(event));
}

/* Each query lets one piece of work run, so that polling ends. */
static cudaError_t query(cudaEvent_t event) {
  const cudaError_t code = check_waitable(event);
  if (code || has_passed(latest(event))) return code;
  advance(latest(event));
  return cudaErrorNotReady;
}

/* Work takes no time here. */
static cudaError_t time_between(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = 0;
  if (check_event(start) || check_event(end) || !start->mark.stream || !end->mark.stream ||
      (start->flags | end->flags) & cudaEventDisableTiming)
    return cudaErrorInvalidResourceHandle;
  return has_passed(start->mark) && has_passed(end->mark) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  TB_CALL(time_between(milliseconds, start, end));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  TB_CALL(tb_event_create(event, flags));
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { TB_CALL(destroy_event(event)); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  TB_CALL(tb_event_record(event, stream, false));
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  TB_CALL(tb_event_record(event, stream, flags == cudaEventRecordExternal));
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  TB_CALL(tb_event_follow(event, stream, flags == cudaEventWaitExternal));
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { TB_CALL(wait_for_event(event)); }
cudaError_t cudaEventQuery(cudaEvent_t event) { TB_CALL(query(event)); }

/* ---- Controls -------------------------------------------------------------------------------- */

tb_stand_in_progress tb_stand_in_progress_of(tb_cuda_stream *stream) {
  tb_machine_lock();
  tb_require(!tb_stream_find(&stream, false), "the stream is destroyed");
  const tb_stand_in_progress progress = {stream->enqueued, stream->done};
  tb_machine_unlock();
  return progress;
}

void tb_stand_in_hurry_all_but(tb_cuda_stream *slow) {
  tb_machine_lock();
  for (cudaStream_t stream = tb_streams; stream; stream = stream->next)
    if (stream != slow) (void)tb_stream_finish(stream);
  tb_machine_unlock();
}
