// Queues collectives and sends, and decides which thread moves them.

#include "runtime/comm/Communicator.h"

#include "runtime/comm/Exchange.h"
#include "runtime/comm/FlightRecorder.h"
#include "runtime/comm/ProgressThread.h"
#include "runtime/format/Mapping.h"

#include <algorithm>
#include <list>

namespace raddle::runtime {

using format::Collective;

static std::string describe(std::span<const CollectiveCall> bucket) {
  Operation whole = {static_cast<Operation::Kind>(bucket.front().kind),
                     bucket.front().group.size};
  for (const CollectiveCall &call : bucket)
    whole.sizeBytes += std::max(call.inputBytes(), call.outputBytes());
  return whole.describe();
}

namespace {
/// Buckets run one at a time, in order. Every call that waits moves all that is
/// under way, so ranks cannot hold each other up by what they wait for.
class DirectCommunicator final : public Communicator {
public:
  explicit DirectCommunicator(std::unique_ptr<Transport> transport)
      : exchange(transport.get()), transport(std::move(transport)) {}

  Status start(const CollectiveCall &call) override {
    RADDLE_TRY(checkSizes(call));
    takeOver();
    queue.push_back(call);
    advanceBuckets();
    return {};
  }

  Status wait() override {
    takeOver();
    RADDLE_TRY(await([this] { return completed != 0; }));
    --completed;
    return {};
  }

  Status send(const TransferCall &call) override {
    takeOver();
    RADDLE_ASSIGN(Parcel * parcel, findParcel(call.bytes.size()));
    std::ranges::copy(call.bytes, parcel->memory.data());
    transport->send(routeOf(call), {parcel->memory.data(), call.bytes.size()},
                    parcel->pending);
    hasSent = true;
    return {};
  }

  Status receive(const TransferCall &call) override {
    takeOver();
    Transport::Pending pending;
    transport->receive(routeOf(call), call.bytes, pending);
    return await([&] { return pending.count == 0; });
  }

  Status flush() override {
    takeOver();
    hasSent = false;
    return await([this] { return !isSending(); });
  }

  void carryOn() override {
    if (!std::exchange(hasTurn, false) || !transport)
      return;
    // A small collective has sent its terms already, and is over in less time
    // than it takes to wake a thread.
    constexpr size_t kSmallBytes = 32 << 10;
    size_t queuedBytes = 0;
    for (const CollectiveCall &call : queue)
      queuedBytes += call.matrixBytes();
    if (std::exchange(hasSent, false) || isSending() ||
        queuedBytes > kSmallBytes)
      helper.handOver();
  }

  void abandon() override {
    takeOver();
    if (transport && (running != 0 || isSending()))
      transport->close();
    queue.clear();
    running = completed = 0;
  }

  void recordTo(Recorder *target) override {
    takeOver();
    recorder = target;
  }

private:
  /// The copy of a send's bytes.
  struct Parcel {
    format::Mapping memory;
    Transport::Pending pending;

    bool isFree() const { return pending.count == 0; }
  };

  static Transport::Route routeOf(const TransferCall &call) {
    return {call.peer, Exchange::kLanes + call.channel};
  }

  void takeOver() {
    helper.takeOver();
    hasTurn = true;
  }

  bool isSending() const {
    return !std::ranges::all_of(parcels, &Parcel::isFree);
  }

  Result<Parcel *> findParcel(size_t sizeBytes) {
    transport->advance();
    auto found = std::ranges::find_if(parcels, [&](const Parcel &parcel) {
      return parcel.isFree() && parcel.memory.sizeBytes() >= sizeBytes;
    });
    if (found == parcels.end())
      found = std::ranges::find_if(parcels, &Parcel::isFree);
    Parcel &parcel = found == parcels.end() ? parcels.emplace_back() : *found;
    RADDLE_TRY(parcel.memory.growTo(sizeBytes));
    return &parcel;
  }

  template <typename IsDone> Status await(IsDone isDone) {
    // Without peers, a bucket is over as soon as it begins.
    if (!transport)
      return {};
    return transport->await([this, &isDone] {
      advanceBuckets();
      return isDone();
    });
  }

  void advanceBuckets() {
    while (running != 0 || beginBucket()) {
      if (!exchange.advance())
        return;
      if (recorder)
        recorder->end({.name = describe(std::span(queue).first(running)),
                       .category = "collective",
                       .row = cluster::Trace::Row::Communication,
                       .startSeconds = beganSeconds});
      queue.erase(queue.begin(), queue.begin() + running);
      completed += std::exchange(running, 0);
    }
  }

  bool beginBucket() {
    auto last = std::ranges::find_if(queue, [](const CollectiveCall &call) {
      return !call.joinsNext || call.kind == Collective::ALL_TO_ALL;
    });
    if (last == queue.end())
      return false;
    if (recorder)
      beganSeconds = Recorder::nowSeconds();
    running = last + 1 - queue.begin();
    exchange.begin({queue.begin(), last + 1});
    return true;
  }

  ProgressThread::Progress advanceInBackground() {
    using enum ProgressThread::Progress;
    bool hasMoved = transport->advance();
    advanceBuckets();
    return hasMoved ? Moved : running != 0 || isSending() ? Blocked : Idle;
  }

  /// The calls that are not complete. The first `running` are in the exchange.
  std::vector<CollectiveCall> queue;
  ptrdiff_t running = 0;
  /// The calls that are complete, but have not been waited for.
  ptrdiff_t completed = 0;
  Exchange exchange;
  std::list<Parcel> parcels;
  Recorder *recorder = nullptr;
  double beganSeconds = 0;

  /// Whether the caller has been here since it last went to compute.
  bool hasTurn = false;
  /// In that time. Even a complete send may need the transport to be drained.
  bool hasSent = false;

  // These use what is above, so they are destroyed first.
  std::unique_ptr<Transport> transport;
  ProgressThread helper{[this] { return advanceInBackground(); }};
};
} // namespace

std::unique_ptr<Communicator>
createCommunicator(std::unique_ptr<Transport> transport) {
  return std::make_unique<DirectCommunicator>(std::move(transport));
}

} // namespace raddle::runtime
