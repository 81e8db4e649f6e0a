// Collectives and transfers among the ranks of a plan.

#ifndef RADDLE_RUNTIME_COMM_COMMUNICATOR_H
#define RADDLE_RUNTIME_COMM_COMMUNICATOR_H

#include "runtime/comm/CollectiveCall.h"
#include "runtime/comm/Transport.h"
#include "runtime/device/Recorder.h"

#include <memory>

namespace raddle::runtime {

/// A `format::Transfer` with its peer and its buffer known.
struct TransferCall {
  int peer = 0;
  uint32_t channel = 0;
  std::span<std::byte> bytes;
};

/// All ranks start their collectives in the same order. A reduction combines
/// the members in a fixed order, so each gets the same bits, run after run.
///
/// A communicator is disposable: once a rank has failed or abandoned a
/// collective with peers, every rank needs a new one.
class Communicator {
public:
  virtual ~Communicator() = default;

  /// The call's buffers are in use until its `wait` or `abandon` returns.
  virtual Status start(const CollectiveCall &call) = 0;
  /// Completes the oldest call before any later step runs. A peer that is lost
  /// or stays silent fails this, or else the device's run.
  virtual Status wait() = 0;

  /// Takes a copy of the bytes. It waits for the peer only if the channel is as
  /// full as `findChannelDepths` allows, which cannot deadlock.
  virtual Status send(const TransferCall &call) = 0;
  /// Completes, as `wait` does, with the peer's next send on the channel.
  virtual Status receive(const TransferCall &call) = 0;
  /// Completes the sends. Every stretch of steps ends with it.
  virtual Status flush() = 0;

  /// The caller is about to compute. What is under way goes on without it.
  virtual void carryOn() {}
  /// Gives up all that is under way.
  virtual void abandon() = 0;
  /// Notes when each collective runs, if that can be known. Null stops it.
  virtual void recordTo(Recorder *recorder) {}
};

/// Collectives made of the sends and receives of `transport`, which may be null
/// if there is one rank. They combine the members first to last. Once it has
/// been flushed, it leaves the transport alone until it is called again.
std::unique_ptr<Communicator>
createCommunicator(std::unique_ptr<Transport> transport);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_COMMUNICATOR_H
