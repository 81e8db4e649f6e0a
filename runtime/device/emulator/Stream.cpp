// The emulated driver's streams and events.

#include "runtime/device/emulator/Stream.h"

#include "runtime/device/emulator/Queue.h"

#include <chrono>

namespace raddle::emulator {

using Clock = std::chrono::steady_clock;

namespace {
struct Event {
  bool isTimed;
  NodeId node = NodeId::None;
  /// The capture that `node` belongs to, if any.
  std::shared_ptr<Capture> capture;
  /// Written when a timed event's node runs.
  std::shared_ptr<Clock::time_point> time;
};
} // namespace

static Handles<CUevent, Event> events;

void discardWork() {
  pendingWork = {};
  for (auto &[handle, stream] : streams)
    stream = {};
}

static CUresult enqueueAttempt(CUstream handle, Attempt work,
                               std::shared_ptr<void> retained = nullptr) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(stream, streams, handle);
  if (!stream->capture) {
    stream->tail = pendingWork.add(std::move(work), {stream->tail});
    return CUDA_SUCCESS;
  }
  if (stream->capture->isInvalidated)
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  Graph &graph = stream->capture->graph;
  stream->capturedTail =
      graph.work.add(std::move(work), {stream->capturedTail});
  if (retained)
    graph.retained.push_back(std::move(retained));
  return CUDA_SUCCESS;
}

CUresult enqueueInSequence(CUstream handle, Sequence &sequence, Attempt work,
                           std::shared_ptr<void> retained) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(stream, streams, handle);
  std::shared_ptr<Capture> capture = stream->capture;
  if (capture && capture != sequence.capture.lock())
    sequence = {.last = sequence.last, .capture = capture};
  WorkGraph &graph = capture ? capture->graph.work : pendingWork;
  NodeId &tail = capture ? stream->capturedTail : stream->tail;
  NodeId &last = capture ? sequence.lastCaptured : sequence.last;
  tail = graph.add(nullptr, {tail, last});
  RADDLE_CU_TRY(enqueueAttempt(handle, std::move(work), std::move(retained)));
  last = tail;
  return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, Work work) {
  return enqueueAttempt(stream, [work = std::move(work)]() -> Result<bool> {
    RADDLE_TRY(work());
    return true;
  });
}

bool isCapturing(CUstream handle) {
  std::lock_guard lock(driverMutex());
  Queue *stream = streams.find(handle);
  return stream && stream->capture;
}

static CUresult query(NodeId goal) {
  RADDLE_CU_TRY(checkNoCapture());
  Result<bool> isDone = pendingWork.advanceTo(goal);
  if (!isDone.ok())
    return failForGood(isDone.error());
  return *isDone ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult queryEvent(CUevent handle) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(event, events, handle);
  if (event->capture)
    return event->capture->invalidate(CUDA_ERROR_CAPTURED_EVENT,
                                      "the host waits for a captured event");
  return query(event->node);
}

/// Holds no lock between queries, so that another thread can abort a
/// collective.
static CUresult waitFor(const std::function<CUresult()> &query) {
  CUresult result;
  while ((result = query()) == CUDA_ERROR_NOT_READY)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  return result;
}

/// A stream that waits for a captured event joins that event's capture.
static CUresult waitInCapture(Queue &stream, const Event &event) {
  if (!event.capture)
    return stream.capture->invalidate(
        CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        "a capturing stream waits for an event from outside its capture");
  if (event.capture->hasEnded)
    return invalidValue("the event belongs to a capture that has ended");
  if (stream.capture && stream.capture != event.capture)
    return stream.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE,
                                      "the event belongs to another capture");
  stream.capture = event.capture;
  stream.capturedTail = stream.capture->graph.work.add(
      nullptr, {stream.capturedTail, event.node});
  return CUDA_SUCCESS;
}

} // namespace raddle::emulator

using namespace raddle::emulator;

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  RADDLE_ENTER_CONTEXT();
  if (flags > CU_STREAM_NON_BLOCKING)
    return invalidValue("the stream's flags are unknown");
  *handle = streams.add({});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
  RADDLE_ENTER_CONTEXT();
  return streams.destroy(handle);
}

CUresult cuStreamQuery(CUstream handle) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(stream, streams, handle);
  if (stream->capture)
    return stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                       "the host waits for a capturing stream");
  return query(stream->tail);
}

CUresult cuStreamSynchronize(CUstream handle) {
  return waitFor([&] { return cuStreamQuery(handle); });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent eventHandle,
                           unsigned flags) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(stream, streams, handle);
  RADDLE_RESOLVE(event, events, eventHandle);
  if (flags != CU_EVENT_WAIT_DEFAULT)
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator lacks external waits");
  if (event->node == NodeId::None)
    return CUDA_SUCCESS;
  if (stream->capture || event->capture)
    return waitInCapture(*stream, *event);
  stream->tail = pendingWork.add(nullptr, {stream->tail, event->node});
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  RADDLE_ENTER_CONTEXT();
  *handle = events.add({.isTimed = !(flags & CU_EVENT_DISABLE_TIMING)});
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
  RADDLE_ENTER_CONTEXT();
  return events.destroy(handle);
}

CUresult cuEventRecord(CUevent handle, CUstream streamHandle) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(event, events, handle);
  RADDLE_RESOLVE(stream, streams, streamHandle);
  *event = {.isTimed = event->isTimed, .capture = stream->capture};
  Attempt noteTime;
  if (event->isTimed && !event->capture) {
    event->time = std::make_shared<Clock::time_point>();
    noteTime = [time = event->time] {
      *time = Clock::now();
      return true;
    };
  }
  RADDLE_CU_TRY(enqueueAttempt(streamHandle, noteTime));
  event->node = stream->capture ? stream->capturedTail : stream->tail;
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
  return waitFor([&] { return queryEvent(handle); });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent startHandle,
                            CUevent endHandle) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(start, events, startHandle);
  RADDLE_RESOLVE(end, events, endHandle);
  if (!start->time || !end->time)
    return fail(CUDA_ERROR_INVALID_HANDLE, "an event has no recorded time");
  if (pendingWork.contains(start->node) || pendingWork.contains(end->node))
    return CUDA_ERROR_NOT_READY;
  *milliseconds =
      std::chrono::duration<float, std::milli>(*end->time - *start->time)
          .count();
  return CUDA_SUCCESS;
}
