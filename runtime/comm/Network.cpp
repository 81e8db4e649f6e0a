// Finds the interface that has an address, and points UCX and NCCL at it.

#include "runtime/comm/Network.h"

#include "runtime/comm/NcclSettings.h"
#include "runtime/comm/UcxTransport.h"

#include <arpa/inet.h>
#include <cstring>
#include <ifaddrs.h>
#include <memory>
#include <net/if.h>

namespace raddle::runtime {

static const void *bytesOf(const sockaddr &address) {
  if (address.sa_family == AF_INET)
    return &reinterpret_cast<const sockaddr_in &>(address).sin_addr;
  return &reinterpret_cast<const sockaddr_in6 &>(address).sin6_addr;
}

static Result<std::string> findInterface(int family, const std::string &text) {
  unsigned char wanted[sizeof(in6_addr)] = {};
  if (inet_pton(family, text.c_str(), wanted) != 1)
    return Error(Code::InvalidArgument, "'", text,
                 "' is not a numeric IP address, such as 10.0.0.7");
  ifaddrs *first = nullptr;
  if (getifaddrs(&first) != 0)
    return Error::fromErrno("cannot list the network interfaces");
  std::unique_ptr<ifaddrs, void (*)(ifaddrs *)> owner(first, freeifaddrs);

  size_t sizeBytes = family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  // The loopback interface lists one address, but answers to all of 127/8.
  if (family == AF_INET && wanted[0] == IN_LOOPBACKNET)
    sizeBytes = 1;
  std::string others;
  for (const ifaddrs *entry = first; entry; entry = entry->ifa_next) {
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != family ||
        !(entry->ifa_flags & IFF_UP))
      continue;
    // A second address may be labelled like "eth0:1".
    std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));
    const void *own = bytesOf(*entry->ifa_addr);
    if (std::memcmp(own, wanted, sizeBytes) == 0)
      return name;
    char printed[INET6_ADDRSTRLEN];
    others += joinText(others.empty() ? "; use one of " : ", ",
                       inet_ntop(family, own, printed, sizeof(printed)), " (",
                       name, ")");
  }
  return Error(Code::InvalidArgument,
               "no network interface of this host has the address ", text,
               others);
}

Result<std::map<std::string, std::string>>
communicationDefaults(const std::optional<HostIdentity> &host) {
  std::map<std::string, std::string> settings(std::begin(kUcxDefaults),
                                              std::end(kUcxDefaults));
  settings.insert(std::begin(kNcclDefaults), std::end(kNcclDefaults));
  if (!host)
    return settings;

  bool isVersion6 = host->address.find(':') != std::string::npos;
  RADDLE_ASSIGN(std::string interface,
                findInterface(isVersion6 ? AF_INET6 : AF_INET, host->address));
  settings["UCX_TLS"] += ",tcp";
  settings["UCX_NET_DEVICES"] = interface;
  settings["UCX_TCP_AF_PRIO"] = isVersion6 ? "inet6" : "inet";
  // Without the "=", it would be a prefix: eth1 would also name eth10.
  settings["NCCL_SOCKET_IFNAME"] = "=" + interface;
  settings["NCCL_SOCKET_FAMILY"] = isVersion6 ? "AF_INET6" : "AF_INET";
  settings["NCCL_HOSTID"] = host->name;
  return settings;
}

} // namespace raddle::runtime
