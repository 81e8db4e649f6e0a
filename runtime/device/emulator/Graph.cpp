// The emulated driver's stream capture and graphs.

#include "runtime/device/emulator/Queue.h"

namespace raddle::emulator {

static Handles<CUgraph, Graph> graphs;
static Handles<CUgraphExec, Graph> instances;

CUresult checkNoCapture() {
  for (auto &[handle, stream] : streams) {
    Capture *capture = stream.capture.get();
    if (capture && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
         capture->thread == std::this_thread::get_id()))
      return capture->invalidate(
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "the call is not permitted while a stream is capturing");
  }
  return CUDA_SUCCESS;
}

} // namespace raddle::emulator

using namespace raddle::emulator;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(stream, streams, handle);
  if (stream->capture)
    return fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
  stream->capture =
      std::make_shared<Capture>(Capture{.origin = handle, .mode = mode});
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graphHandle) {
  *graphHandle = nullptr;
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(stream, streams, handle);
  std::shared_ptr<Capture> capture = stream->capture;
  if (!capture)
    return fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (capture->origin != handle)
    return capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                               "the capture began on another stream");
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture->thread != std::this_thread::get_id())
    return capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                               "the capture began on another thread");

  Graph graph = std::move(capture->graph);
  bool isJoined = graph.work.joinsAt(stream->capturedTail);
  capture->hasEnded = true;
  for (auto &[other, member] : streams)
    if (member.capture == capture)
      member = {.tail = member.tail};
  if (capture->isInvalidated)
    return fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                "an earlier error spoiled the capture");
  if (!isJoined)
    return fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                "the capture has work that its stream does not wait for");
  *graphHandle = graphs.add(std::move(graph));
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
  // Graphs go even after a fault, as NCCL's clean-up needs.
  std::lock_guard lock(driverMutex());
  return graphs.destroy(handle);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *instanceHandle,
                                     CUgraph handle, unsigned long long flags) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(graph, graphs, handle);
  if (flags != 0)
    return fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator lacks graph flags");
  *instanceHandle = instances.add(*graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  std::lock_guard lock(driverMutex());
  return instances.destroy(handle);
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream streamHandle) {
  RADDLE_ENTER_CONTEXT();
  RADDLE_RESOLVE(graph, instances, handle);
  RADDLE_RESOLVE(stream, streams, streamHandle);
  if (stream->capture)
    return stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                       "a graph's launch cannot be captured");
  stream->tail = pendingWork.addCopy(graph->work, stream->tail);
  return CUDA_SUCCESS;
}
