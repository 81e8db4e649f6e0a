// A box travels as its bytes, and then whether they stayed whole meanwhile.

#include "runtime/job/node/SnapshotVault.h"

namespace raddle::runtime {

Result<SnapshotVault> SnapshotVault::create(const format::Manifest &manifest) {
  SnapshotVault vault;
  vault.devices = format::deviceCount(manifest);
  RADDLE_ASSIGN(SnapshotLayout layout, SnapshotLayout::of(manifest));
  RADDLE_ASSIGN(vault.file, SnapshotFile::create(layout));
  RADDLE_ASSIGN(vault.snapshots,
                SnapshotFile::map(std::move(layout), vault.file));
  return vault;
}

std::vector<Holding> SnapshotVault::survey(int64_t trustedStep) const {
  std::vector<Holding> holdings;
  for (int generation = 0; generation < SnapshotFile::kGenerations;
       ++generation)
    for (uint32_t box = 0; box < snapshots.boxCount(); ++box)
      if (std::optional<int64_t> step = snapshots.stepOf(generation, box)) {
        if (*step > trustedStep)
          snapshots.forget(generation, box);
        else
          holdings.push_back({box, generation, *step});
      }
  return holdings;
}

Status SnapshotVault::fetch(const Socket &source, const FetchOrder &order,
                            std::span<const uint32_t> boxes) const {
  if (snapshots.boxCount() == 0)
    return Error(Code::Io, "`ulimit -f` leaves no room for snapshots");
  RADDLE_TRY(source.sendValue(order));
  RADDLE_TRY(source.sendValue(boxes.size()));
  RADDLE_TRY(source.send(std::as_bytes(boxes)));
  for (uint32_t box : boxes)
    RADDLE_TRY(snapshots.write(
        order.generation, box, order.step,
        [&](std::span<std::byte> target) -> Status {
          RADDLE_TRY(source.receive(target));
          RADDLE_ASSIGN(auto isWhole, source.receiveValue<uint8_t>());
          if (!isWhole)
            return Error(Code::PeerLost, "it was overwritten meanwhile");
          return {};
        }));
  return {};
}

Status SnapshotVault::serve(const Socket &caller) const {
  Error unknown(Code::InvalidArgument, "this host has no such snapshot");
  RADDLE_ASSIGN(auto order, caller.receiveValue<FetchOrder>());
  RADDLE_ASSIGN(auto count, caller.receiveValue<size_t>());
  if (order.layoutDevices != devices || count > snapshots.boxCount() ||
      order.generation < 0 || order.generation >= SnapshotFile::kGenerations)
    return unknown;
  std::vector<uint32_t> boxes(count);
  RADDLE_TRY(caller.receive(std::as_writable_bytes(std::span(boxes))));
  for (uint32_t box : boxes) {
    auto isHeld = [&] {
      return snapshots.stepOf(order.generation, box) == order.step;
    };
    if (box >= snapshots.boxCount() || !isHeld())
      return unknown;
    RADDLE_TRY(caller.send(snapshots.bytesOf(order.generation, box)));
    RADDLE_TRY(caller.sendValue<uint8_t>(isHeld()));
  }
  return {};
}

} // namespace raddle::runtime
