// Blocking TCP, in which every call has a deadline.

#ifndef RADDLE_RUNTIME_JOB_NODE_SOCKET_H
#define RADDLE_RUNTIME_JOB_NODE_SOCKET_H

#include "runtime/format/FileDescriptor.h"

#include <array>
#include <chrono>

namespace raddle::runtime {

/// Where an agent listens. It travels as its bytes.
struct Endpoint {
  static Endpoint of(const std::string &address, int port);
  std::string address() const { return characters.data(); }
  bool operator==(const Endpoint &) const = default;

  /// Numeric, and ended by a NUL.
  std::array<char, 64> characters = {};
  int port = 0;
};

/// A peer that is gone, or silent for too long, gives `Code::PeerLost`.
class Socket {
public:
  explicit Socket(format::FileDescriptor file) : file(std::move(file)) {}

  /// On a free port of `address`, which it stores in `endpoint`.
  static Result<Socket> listen(const std::string &address, Endpoint &endpoint);
  static Result<Socket> connect(const Endpoint &endpoint,
                                std::chrono::milliseconds timeout);
  /// This host's address on the way to the host of `url`. Sends nothing to it.
  static Result<std::string> findAddressTowards(const std::string &url);

  /// Blocks until there is a caller, or until `shutDown`.
  Result<Socket> accept() const;
  /// How long the peer may take nothing, or send nothing that is awaited.
  void setTimeout(std::chrono::milliseconds timeout) const;
  /// Ends the calls that other threads are in, and all later ones.
  void shutDown() const;

  Status send(std::span<const std::byte> bytes) const;
  Status receive(std::span<std::byte> bytes) const;
  template <typename Plain> Status sendValue(const Plain &value) const {
    return send(std::as_bytes(std::span(&value, 1)));
  }
  template <typename Plain> Result<Plain> receiveValue() const {
    Plain value = {};
    RADDLE_TRY(receive(std::as_writable_bytes(std::span(&value, 1))));
    return value;
  }

  format::FileDescriptor release() { return std::move(file); }

private:
  format::FileDescriptor file;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_SOCKET_H
