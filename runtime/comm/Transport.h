// Messages between pairs of ranks.

#ifndef RADDLE_RUNTIME_COMM_TRANSPORT_H
#define RADDLE_RUNTIME_COMM_TRANSPORT_H

#include "runtime/format/Status.h"

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

namespace raddle::runtime {

/// Publishes this rank's address, and returns the address of every rank.
using AddressExchange =
    std::function<Result<std::vector<std::string>>(const std::string &)>;

/// The n-th send to a peer meets that peer's n-th receive from this rank, which
/// must have the same size.
class Transport {
public:
  virtual ~Transport() = default;

  /// These only begin a transfer; `finish` reports how it went.
  virtual void send(int peer, std::span<const std::byte> bytes) = 0;
  virtual void receive(int peer, std::span<std::byte> bytes) = 0;

  /// Completes the transfers, or fails when a peer is lost or the transport's
  /// timeout passes. Either way their buffers are free afterwards. A transport
  /// that has failed stays failed.
  virtual Status finish() = 0;

  /// A finished send may have left its last bytes in the transport's own
  /// buffers. So while a peer may be waiting, an idle rank calls this now and
  /// then. It does not block.
  virtual void drain() = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_TRANSPORT_H
