// The system calls, for IPv4 and IPv6 alike.

#include "runtime/job/node/Socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

namespace raddle::runtime {

using format::FileDescriptor;
using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

template <typename... Pieces> static Error lose(const Pieces &...pieces) {
  if (errno == EAGAIN || errno == EINPROGRESS)
    errno = ETIMEDOUT;
  return Error(Code::PeerLost, Error::fromErrno(pieces...).message());
}

static Result<Addresses> resolve(const std::string &host, int port) {
  addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (int failure =
          getaddrinfo(host.c_str(), joinText(port).c_str(), &hints, &found))
    return Error(Code::InvalidArgument, "cannot find the host '", host,
                 "': ", gai_strerror(failure));
  return Addresses(found, freeaddrinfo);
}

static Result<Endpoint> findOwnEnd(const FileDescriptor &socket) {
  sockaddr_storage storage = {};
  auto *address = reinterpret_cast<sockaddr *>(&storage);
  socklen_t sizeBytes = sizeof(storage);
  Endpoint endpoint;
  std::array<char, NI_MAXSERV> port = {};
  if (getsockname(socket.get(), address, &sizeBytes) != 0 ||
      getnameinfo(address, sizeBytes, endpoint.characters.data(),
                  endpoint.characters.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return Error::fromErrno("cannot find this host's address");
  endpoint.port = std::stoi(port.data());
  return endpoint;
}

Endpoint Endpoint::of(const std::string &address, int port) {
  Endpoint endpoint = {.port = port};
  address.copy(endpoint.characters.data(), endpoint.characters.size() - 1);
  return endpoint;
}

Result<Socket> Socket::listen(const std::string &address, Endpoint &endpoint) {
  RADDLE_ASSIGN(Addresses own, resolve(address, /*port=*/0));
  FileDescriptor file(socket(own->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!file || bind(file.get(), own->ai_addr, own->ai_addrlen) != 0 ||
      ::listen(file.get(), SOMAXCONN) != 0)
    return Error::fromErrno("cannot listen on ", address);
  RADDLE_ASSIGN(endpoint, findOwnEnd(file));
  return Socket(std::move(file));
}

Result<Socket> Socket::connect(const Endpoint &endpoint,
                               std::chrono::milliseconds timeout) {
  RADDLE_ASSIGN(Addresses peer, resolve(endpoint.address(), endpoint.port));
  Socket result(
      FileDescriptor(socket(peer->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  result.setTimeout(timeout);
  if (::connect(result.file.get(), peer->ai_addr, peer->ai_addrlen) != 0)
    return lose("cannot connect to port ", endpoint.port, " of ",
                endpoint.address());
  return result;
}

Result<std::string> Socket::findAddressTowards(const std::string &url) {
  std::string host = url.substr(url.find("//") + 2);
  host = host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                               : host.substr(0, host.find_first_of(":/"));
  RADDLE_ASSIGN(Addresses peers, resolve(host, /*port=*/1));
  for (addrinfo *peer = peers.get(); peer; peer = peer->ai_next) {
    FileDescriptor probe(socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (::connect(probe.get(), peer->ai_addr, peer->ai_addrlen) == 0) {
      RADDLE_ASSIGN(Endpoint own, findOwnEnd(probe));
      return own.address();
    }
  }
  return Error::fromErrno("cannot find a route to ", host);
}

Result<Socket> Socket::accept() const {
  FileDescriptor caller(accept4(file.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!caller)
    return lose("cannot accept a connection");
  return Socket(std::move(caller));
}

void Socket::setTimeout(std::chrono::milliseconds timeout) const {
  auto set = [&](int level, int name, const auto &value) {
    setsockopt(file.get(), level, name, &value, sizeof(value));
  };
  timeval limit = {timeout.count() / 1000, timeout.count() % 1000 * 1000};
  set(SOL_SOCKET, SO_SNDTIMEO, limit);
  set(SOL_SOCKET, SO_RCVTIMEO, limit);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<unsigned>(timeout.count()));
  set(IPPROTO_TCP, TCP_NODELAY, 1);
}

void Socket::shutDown() const { shutdown(file.get(), SHUT_RDWR); }

Status Socket::send(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    ssize_t sentBytes = TEMP_FAILURE_RETRY(
        ::send(file.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sentBytes < 0)
      return lose("cannot send");
    bytes = bytes.subspan(sentBytes);
  }
  return {};
}

Status Socket::receive(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    ssize_t readBytes =
        TEMP_FAILURE_RETRY(recv(file.get(), bytes.data(), bytes.size(), 0));
    if (readBytes == 0)
      errno = ECONNRESET;
    if (readBytes <= 0)
      return lose("cannot receive");
    bytes = bytes.subspan(readBytes);
  }
  return {};
}

} // namespace raddle::runtime
