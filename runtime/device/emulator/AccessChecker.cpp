// Finds the region of each access, and who has used each shared byte.

#include "runtime/device/emulator/AccessChecker.h"

#include "runtime/device/emulator/Memory.h"

#include <algorithm>
#include <bit>

namespace raddle::emulator {

/// Huge for an address below `bytes`.
static size_t offsetIn(std::span<std::byte> bytes, const std::byte *address) {
  return reinterpret_cast<uintptr_t>(address) -
         reinterpret_cast<uintptr_t>(bytes.data());
}

AccessChecker::AccessChecker(const EmulatedKernel &kernel,
                             std::span<const uint64_t> parameters)
    : parameterCount(parameters.size()) {
  for (uint64_t parameter : parameters) {
    auto *address = reinterpret_cast<std::byte *>(parameter);
    std::span whole = deviceAllocationAt(address);
    regions.push_back({whole.empty()
                           ? std::span(address, 0)
                           : whole.subspan(offsetIn(whole, address))});
  }
  for (auto [data, sizeBytes] :
       std::span(kernel.sharedArrays, kernel.sharedArrayCount))
    regions.push_back({{data, sizeBytes}, std::vector<Users>(sizeBytes)});
  regions.emplace_back();
}

void AccessChecker::beginBlock() {
  ++epoch;
  for (Region &region : regions)
    if (!region.users.empty())
      std::ranges::fill(region.bytes, kPoison);
}

void AccessChecker::bound(uint32_t parameter, uint64_t sizeBytes) {
  std::span<std::byte> &bytes = regions[parameter].bytes;
  bytes = bytes.first(std::min<size_t>(bytes.size(), sizeBytes));
}

std::string AccessChecker::describe(const Access &access, size_t region,
                                    size_t offsetBytes) const {
  std::string place = region < parameterCount ? joinText("buffer ", region)
                      : region + 1 < regions.size()
                          ? joinText("shared array ", region - parameterCount)
                          : "device memory";
  return joinText(access.kind == AccessKind::Load ? "a load" : "a store",
                  " of ", access.elementBytes, " bytes at offset ",
                  static_cast<ptrdiff_t>(offsetBytes), " of ", place,
                  " (address ", static_cast<const void *>(access.address), ")");
}

Status AccessChecker::check(const Access &access, uint32_t thread) {
  for (uint64_t lanes = access.lanes; lanes != 0; lanes &= lanes - 1) {
    const std::byte *address =
        access.address + size_t(std::countr_zero(lanes)) * access.elementBytes;
    size_t region = access.region;
    if (access.region == kUnknownRegion) {
      regions.back().bytes = deviceAllocationAt(address);
      region = parameterCount;
      while (region + 1 < regions.size() &&
             offsetIn(regions[region].bytes, address) >=
                 regions[region].bytes.size())
        ++region;
    }
    std::span bytes = regions[region].bytes;
    size_t offset = offsetIn(bytes, address);
    if (offset > bytes.size() || bytes.size() - offset < access.elementBytes)
      return Error(Code::Internal, describe(access, region, offset),
                   " is out of bounds: there are ", bytes.size(), " bytes");
    if (reinterpret_cast<uintptr_t>(access.address) & (access.alignment - 1))
      return Error(Code::Internal, describe(access, region, offset),
                   " is not aligned to ", access.alignment, " bytes");
    if (!regions[region].users.empty() && access.kind != AccessKind::Atomic)
      RADDLE_TRY(checkRace(access, region, offset, thread));
  }
  return {};
}

Status AccessChecker::checkRace(const Access &access, size_t region,
                                size_t offsetBytes, uint16_t thread) {
  auto isOther = [&](uint16_t user) {
    return user != kNobody && user != thread;
  };
  auto race = [&](const char *kind, uint16_t rival) {
    return Error(Code::Internal, describe(access, region, offsetBytes),
                 " races with a ", kind, " by thread ", rival,
                 ": no barrier lies between them");
  };
  for (Users &users : std::span(regions[region].users)
                          .subspan(offsetBytes, access.elementBytes)) {
    if (users.epoch != epoch)
      users = {.epoch = epoch};
    if (isOther(users.writer))
      return race("store", users.writer);
    if (access.kind == AccessKind::Load) {
      (isOther(users.reader) ? users.otherReader : users.reader) = thread;
      continue;
    }
    for (uint16_t reader : {users.reader, users.otherReader})
      if (isOther(reader))
        return race("load", reader);
    users.writer = thread;
  }
  return {};
}

} // namespace raddle::emulator
