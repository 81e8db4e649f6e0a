// Buffered sends between pipeline stages, out of NCCL's unbuffered ones.

#ifndef RADDLE_RUNTIME_COMM_NCCLCHANNELS_H
#define RADDLE_RUNTIME_COMM_NCCLCHANNELS_H

#include "runtime/comm/Communicator.h"
#include "runtime/comm/NcclGroups.h"

#include <map>

namespace raddle::runtime {

/// NCCL's send holds up its stream, and its communicator, until the peer
/// receives. So each channel has both to itself, and sends a copy. The GPU's
/// context must be current throughout, and on destruction.
class NcclChannels {
public:
  NcclChannels(GraphQueue &queue, NcclGroups &groups)
      : queue(queue), groups(groups) {}

  // These record commands, as `Communicator` describes.
  Status send(const TransferCall &call);
  Status receive(const TransferCall &call);
  Status flush();
  void abandon();

private:
  struct Outgoing {
    Owned<CUstream> stream;
    /// Forks the stream from the queue's, and joins it again.
    Owned<CUevent> event;
    bool isInUse = false;
  };

  GraphQueue &queue;
  NcclGroups &groups;
  /// By peer and channel.
  std::map<std::pair<int, uint32_t>, Outgoing> outgoing;
  /// The copies of one stretch's sends.
  GpuMemory outbox;
  uint64_t filledBytes = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLCHANNELS_H
