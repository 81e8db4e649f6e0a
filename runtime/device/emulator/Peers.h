// The connections among the ranks of an emulated NCCL communicator.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_PEERS_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_PEERS_H

#include "runtime/format/FileDescriptor.h"

#include <vector>

namespace raddle::emulator {

/// A message to every other rank, and one of the same size from each.
struct Exchange {
  /// By rank. This rank's is the one that it sends.
  std::vector<std::vector<std::byte>> messages;
  std::vector<size_t> sentBytes, receivedBytes;
};

/// Uses abstract Unix sockets, which vanish with their process. Nothing blocks:
/// each operation is called until it returns true.
class Peers {
public:
  struct Device {
    /// A hash of the host's name.
    uint64_t host = 0;
    int ordinal = 0;

    bool operator==(const Device &) const = default;
  };

  /// The ranks that give the same `name` find each other.
  static Result<Peers> listen(std::string name, int rank, int rankCount,
                              Device device);

  Result<bool> connect();
  /// With `only`, the other ranks take no part.
  Exchange begin(const std::vector<std::byte> &message,
                 std::optional<int> only) const;
  Result<bool> advance(Exchange &exchange) const;

  int rank() const { return ownRank; }
  int rankCount() const { return static_cast<int>(links.size()); }

private:
  Status acceptHigherRanks();

  std::string name;
  int ownRank = 0;
  Device device;
  format::FileDescriptor listener;
  std::vector<format::FileDescriptor> links;
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_PEERS_H
