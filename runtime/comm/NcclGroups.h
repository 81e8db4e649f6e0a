// One NCCL communicator for each of a rank's groups and links.

#ifndef RADDLE_RUNTIME_COMM_NCCLGROUPS_H
#define RADDLE_RUNTIME_COMM_NCCLGROUPS_H

#include "runtime/comm/FlightRecorder.h"
#include "runtime/comm/Group.h"
#include "runtime/comm/Transport.h"
#include "runtime/device/cuda/GraphQueue.h"

#include <chrono>

namespace raddle::runtime {

/// No call blocks: each is polled until it ends or its deadline passes. The
/// GPU's context must be current throughout, and on destruction.
class NcclGroups final : public GraphQueue::Peers {
public:
  NcclGroups(GraphQueue &queue, std::chrono::milliseconds timeout,
             FlightRecorder *flight)
      : queue(queue), timeout(timeout), flight(flight) {}
  NcclGroups(const NcclGroups &) = delete;
  /// Aborts what is under way, and returns when the queue's stream is empty.
  ~NcclGroups() override;

  /// Joins each link, and each group that has a second member. With none, NCCL
  /// stays closed.
  Status connect(const ops::FunctionFinder &find, const Neighbours &neighbours,
                 const AddressExchange &exchange);

  /// One of NCCL's collectives. `count` is in elements: of the whole for an
  /// all-reduce, and otherwise of each member's part or matrix.
  struct Call {
    format::Collective::Kind kind;
    Group group;
    const void *input;
    void *output;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
  };
  /// These return when the work is on `stream`. Calls share one launch, and
  /// one group of ranks.
  Status enqueue(std::span<const Call> calls, CUstream stream);
  Status enqueue(const Link &link, std::span<std::byte> bytes, CUstream stream);

  Status await(CUstream stream) override;
  Result<bool> holdsAnywhere(bool holds) override;

private:
  struct Membership {
    std::variant<Group, Link> among;
    ncclComm_t communicator = nullptr;
  };

  Status join(const Membership &membership, const ncclUniqueId &id, int size,
              int self);
  Result<ncclComm_t>
  communicatorOf(const std::variant<Group, Link> &among) const;
  Status issue(const Call &call, CUstream stream) const;
  Status check(ncclResult_t result, const char *function) const;
  /// Whether the communicator has finished its last call, unless it has failed.
  Result<bool> isReady(ncclComm_t communicator) const;
  /// Waits for the communicator's thread to put the last call on its stream.
  Status awaitLaunch(ncclComm_t communicator) const;
  /// Waits until `isDone` holds. A new epoch ends a wait that `needsPeers`.
  template <typename IsDone> Status poll(IsDone isDone, bool needsPeers) const;

  struct {
#define RADDLE_DECLARE(name) decltype(&::name) name = nullptr;
    RADDLE_NCCL_FUNCTIONS(RADDLE_DECLARE)
#undef RADDLE_DECLARE
  } nccl;

  GraphQueue &queue;
  std::chrono::milliseconds timeout;
  /// May be null.
  FlightRecorder *flight;
  std::vector<Membership> memberships;
  bool isConnected = false;
  GpuMemory vote;
  PinnedMemory hostVote;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLGROUPS_H
