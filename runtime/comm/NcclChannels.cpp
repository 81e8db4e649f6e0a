// Forks a stream for each send, and joins them when the stretch ends.

#include "runtime/comm/NcclChannels.h"

#include "runtime/format/Tensor.h"

namespace raddle::runtime {

Status NcclChannels::send(const TransferCall &call) {
  if (call.bytes.empty())
    return {};
  Outgoing &channel = outgoing[{call.peer, call.channel}];
  if (!*channel.event) {
    RADDLE_ASSIGN(channel.stream, queue.gpu.createStream());
    RADDLE_ASSIGN(channel.event, queue.gpu.createEvent());
  }
  channel.isInUse = true;
  uint64_t offsetBytes = filledBytes;
  filledBytes += format::alignUp(call.bytes.size(), Gpu::kAlignmentBytes);

  queue.record([this, call, &channel, offsetBytes]() -> Status {
    std::span<std::byte> copy(outbox.data() + offsetBytes, call.bytes.size());
    RADDLE_TRY(queue.gpu.copy(copy.data(), call.bytes.data(), copy.size(),
                              queue.stream()));
    RADDLE_TRY(
        queue.gpu.order(queue.stream(), *channel.event, *channel.stream));
    return groups.enqueue({call.peer, call.channel, /*isOutgoing=*/true}, copy,
                          *channel.stream);
  });
  return {};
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
  if (filledBytes == 0)
    return {};
  for (auto &[key, channel] : outgoing)
    if (std::exchange(channel.isInUse, false))
      queue.record([this, &channel] {
        return queue.gpu.order(*channel.stream, *channel.event, queue.stream());
      });
  return queue.reserve(outbox, std::exchange(filledBytes, 0),
                       "the pipeline's sends");
}

void NcclChannels::abandon() {
  filledBytes = 0;
  for (auto &[key, channel] : outgoing)
    channel.isInUse = false;
}

} // namespace raddle::runtime
