// Buffered sends between pipeline stages, out of NCCL's unbuffered ones.

#ifndef RADDLE_RUNTIME_COMM_NCCLCHANNELS_H
#define RADDLE_RUNTIME_COMM_NCCLCHANNELS_H

#include "runtime/comm/Communicator.h"
#include "runtime/comm/NcclGroups.h"

#include <map>

namespace raddle::runtime {

/// NCCL's send holds up its stream, and its communicator, until the peer
/// receives. So each channel has both to itself, and sends from a ring of
/// copies. The GPU's context must be current throughout, and on destruction.
class NcclChannels {
public:
  NcclChannels(GraphQueue &queue, NcclGroups &groups)
      : queue(queue), groups(groups) {}
  Status open(const Neighbours &neighbours);

  // These record commands, as `Communicator` describes.
  Status send(const TransferCall &call);
  Status receive(const TransferCall &call);
  Status flush();
  void abandon();

private:
  struct Ring {
    Owned<CUstream> stream;
    /// Forks the stream from the queue's, and joins it again.
    Owned<CUevent> filled;
    /// One for each slot.
    std::vector<Owned<CUevent>> emptied;
    uint64_t slotBytes = 0;
    // Of the stretch that is being recorded.
    uint64_t offsetBytes = 0;
    size_t sends = 0;
  };

  Status enqueueSend(const TransferCall &call, const Ring &ring, size_t number);

  GraphQueue &queue;
  NcclGroups &groups;
  /// By peer and channel.
  std::map<std::pair<int, uint32_t>, Ring> rings;
  GpuMemory memory;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLCHANNELS_H
