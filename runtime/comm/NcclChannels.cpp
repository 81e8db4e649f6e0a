// Forks a stream for each send, and joins them when the stretch ends.

#include "runtime/comm/NcclChannels.h"

#include "runtime/format/Tensor.h"

namespace raddle::runtime {

Status NcclChannels::open(const Neighbours &neighbours) {
  for (const Neighbours::Channel &channel : neighbours.channels) {
    if (!channel.link.isOutgoing)
      continue;
    Ring &ring = rings[{channel.link.peer, channel.link.channel}];
    RADDLE_ASSIGN(ring.stream, queue.gpu.createStream());
    RADDLE_ASSIGN(ring.filled, queue.gpu.createEvent());
    ring.emptied.resize(channel.depth);
    for (Owned<CUevent> &event : ring.emptied) {
      RADDLE_ASSIGN(event, queue.gpu.createEvent());
    }
  }
  return {};
}

Status NcclChannels::send(const TransferCall &call) {
  if (call.bytes.empty())
    return {};
  Ring &ring = rings.at({call.peer, call.channel});
  ring.slotBytes = std::max(
      ring.slotBytes, format::alignUp(call.bytes.size(), Gpu::kAlignmentBytes));
  queue.record([this, call, &ring, number = ring.sends++] {
    return enqueueSend(call, ring, number);
  });
  return {};
}

Status NcclChannels::enqueueSend(const TransferCall &call, const Ring &ring,
                                 size_t number) {
  const Gpu &gpu = queue.gpu;
  size_t slot = number % ring.emptied.size();
  CUevent emptied = *ring.emptied[slot];
  if (slot != number)
    RADDLE_TRY(
        gpu.driver.cuStreamWaitEvent(queue.stream(), emptied, /*Flags=*/0));
  std::span<std::byte> copy(memory.data() + ring.offsetBytes +
                                slot * ring.slotBytes,
                            call.bytes.size());
  RADDLE_TRY(
      gpu.copy(copy.data(), call.bytes.data(), copy.size(), queue.stream()));
  RADDLE_TRY(gpu.order(queue.stream(), *ring.filled, *ring.stream));
  RADDLE_TRY(groups.enqueue({call.peer, call.channel, /*isOutgoing=*/true},
                            copy, *ring.stream));
  return gpu.driver.cuEventRecord(emptied, *ring.stream);
}

Status NcclChannels::receive(const TransferCall &call) {
  // The next step waits for it, so it needs no stream of its own.
  if (!call.bytes.empty())
    queue.record([this, call] {
      return groups.enqueue({call.peer, call.channel, /*isOutgoing=*/false},
                            call.bytes, queue.stream());
    });
  return {};
}

Status NcclChannels::flush() {
  uint64_t totalBytes = 0;
  for (auto &[key, ring] : rings) {
    size_t sends = std::exchange(ring.sends, 0);
    if (sends == 0)
      continue;
    ring.offsetBytes = totalBytes;
    totalBytes += std::min(sends, ring.emptied.size()) * ring.slotBytes;
    queue.record([this, &ring] {
      return queue.gpu.order(*ring.stream, *ring.filled, queue.stream());
    });
  }
  return totalBytes == 0
             ? Status()
             : queue.reserve(memory, totalBytes, "the pipeline's sends");
}

void NcclChannels::abandon() {
  for (auto &[key, ring] : rings)
    ring.sends = 0;
}

} // namespace raddle::runtime
