// Collectives among the ranks of a plan.

#ifndef RADDLE_RUNTIME_COMM_COMMUNICATOR_H
#define RADDLE_RUNTIME_COMM_COMMUNICATOR_H

#include "runtime/comm/Group.h"
#include "runtime/comm/Transport.h"

#include <memory>

namespace raddle::runtime {

/// A `format::Collective` with its sizes and buffers known. Only an all-reduce
/// may have the same buffer as its input and its output.
struct CollectiveCall {
  format::Collective::Kind kind = format::Collective::ALL_REDUCE;
  format::Collective::Reduction reduction = format::Collective::SUM;
  format::ElementType type = format::F32;
  Group group;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t partColumns = 0;
  const std::byte *input = nullptr;
  std::byte *output = nullptr;
};

/// Fails if the whole is absurdly large, or if the parts do not cover it.
Status checkSizes(const CollectiveCall &call);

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
  /// Gives up the calls that have not been waited for.
  virtual void abandon() = 0;
};

/// Collectives made of the sends and receives of `transport`, which may be null
/// if no group has a second member. They combine the members first to last.
std::unique_ptr<Communicator>
createCommunicator(std::unique_ptr<Transport> transport);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_COMMUNICATOR_H
