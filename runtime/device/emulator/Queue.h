// The emulated driver's streams, and the graphs that they capture.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_QUEUE_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_QUEUE_H

#include "runtime/device/emulator/Driver.h"
#include "runtime/device/emulator/WorkGraph.h"

#include <thread>

namespace raddle::emulator {

struct Graph {
  WorkGraph work;
  /// Held until the graph and all its instances are destroyed.
  std::vector<std::shared_ptr<void>> retained;
};

struct Capture {
  CUstream origin;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool isInvalidated = false;
  bool hasEnded = false;
  Graph graph;

  /// Spoils the capture, as any forbidden call does, and returns `code`.
  CUresult invalidate(CUresult code, const char *reason) {
    isInvalidated = true;
    return explain(code, reason);
  }
};

/// A stream.
struct Queue {
  /// The stream's last node in `pendingWork`.
  NodeId tail = NodeId::None;
  /// While the stream takes part in a capture, that and its last node there.
  std::shared_ptr<Capture> capture;
  NodeId capturedTail = NodeId::None;
};

/// The default stream is not among them: nothing should use it.
inline Handles<CUstream, Queue> streams;
inline WorkGraph pendingWork;

/// Work that runs in the order of its enqueuing, whatever its streams.
struct Sequence {
  NodeId last = NodeId::None;
  /// The capture that `lastCaptured` is in.
  std::weak_ptr<Capture> capture;
  NodeId lastCaptured = NodeId::None;
};

/// As `enqueue` in Stream.h, but after the last work of `sequence` too. A graph
/// that captures `work` holds `retained`.
CUresult enqueueInSequence(CUstream handle, Sequence &sequence, Attempt work,
                           std::shared_ptr<void> retained);

/// For a call that may synchronise: fails, and spoils the capture, if a capture
/// is under way whose mode forbids such calls.
CUresult checkNoCapture();

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_QUEUE_H
