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

/// The n-th send on a lane to a peer meets that peer's n-th receive on that
/// lane from this rank. One thread uses a transport at a time.
///
/// A transport that has failed stays failed, completes nothing more, and
/// touches no transfer's buffer once `await` has returned.
class Transport {
public:
  struct Route {
    int peer = 0;
    /// Below 2^20.
    uint32_t lane = 0;
  };

  /// Counts the transfers that are not complete. It must outlive them.
  struct Pending {
    int count = 0;
  };

  virtual ~Transport() = default;

  /// These only begin a transfer. A message of another size is a failure.
  virtual void send(Route route, std::span<const std::byte> bytes,
                    Pending &pending) = 0;
  virtual void receive(Route route, std::span<std::byte> bytes,
                       Pending &pending, bool mayBeShorter = false) = 0;

  /// Moves the transfers on without blocking, and says whether any moved.
  virtual bool advance() = 0;
  /// Advances until `isDone`, which may begin more transfers, and is asked
  /// whenever something has moved. Fails when a peer is lost, or when nothing
  /// moves for the transport's timeout.
  virtual Status await(const std::function<bool()> &isDone) = 0;
  /// Fails the transport, and frees the transfers' buffers.
  virtual void close() = 0;

  /// A finished send may have left its last bytes in the transport's own
  /// buffers. So while a peer may be waiting, an idle rank calls this now and
  /// then. It does not block.
  virtual void drain() = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_TRANSPORT_H
