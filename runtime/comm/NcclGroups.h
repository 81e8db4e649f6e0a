// One NCCL communicator for each group that a rank belongs to.

#ifndef RADDLE_RUNTIME_COMM_NCCLGROUPS_H
#define RADDLE_RUNTIME_COMM_NCCLGROUPS_H

#include "runtime/comm/Group.h"
#include "runtime/comm/Transport.h"
#include "runtime/device/cuda/GraphQueue.h"

#include <chrono>

namespace raddle::runtime {

/// No call blocks: each is polled until it ends or its deadline passes. The
/// GPU's context must be current throughout, and on destruction.
class NcclGroups final : public GraphQueue::Peers {
public:
  NcclGroups(GraphQueue &queue, std::chrono::milliseconds timeout)
      : queue(queue), timeout(timeout) {}
  NcclGroups(const NcclGroups &) = delete;
  ~NcclGroups() override;

  /// Joins each group that has a second member. With none, NCCL stays closed.
  Status connect(const ops::FunctionFinder &find, std::span<const Group> groups,
                 const AddressExchange &exchange);

  /// One of NCCL's collectives. `count` is in elements: of the whole for an
  /// all-reduce, and otherwise of each member's part.
  struct Call {
    format::Collective::Kind kind;
    Group group;
    const void *input;
    void *output;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
  };
  /// Returns when the collective is on `stream`.
  Status enqueue(const Call &call, CUstream stream);

  Status await(CUstream stream) override;
  Result<bool> holdsAnywhere(bool holds) override;

private:
  struct Membership {
    Group group;
    ncclComm_t communicator = nullptr;
  };

  Status check(ncclResult_t result, const char *function) const;
  /// Waits until `isDone` holds and no communicator has a call in progress.
  template <typename IsDone>
  Status poll(std::chrono::milliseconds patience, IsDone isDone) const;

  struct {
#define RADDLE_DECLARE(name) decltype(&::name) name = nullptr;
    RADDLE_NCCL_FUNCTIONS(RADDLE_DECLARE)
#undef RADDLE_DECLARE
  } nccl;

  GraphQueue &queue;
  std::chrono::milliseconds timeout;
  std::vector<Membership> memberships;
  GpuMemory vote;
  PinnedMemory hostVote;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLGROUPS_H
