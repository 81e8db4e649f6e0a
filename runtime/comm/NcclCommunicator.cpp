// Fits a plan's collectives to NCCL's, whose parts are equal and contiguous.

#include "runtime/comm/NcclCommunicator.h"

#include "runtime/comm/NcclChannels.h"
#include "runtime/format/Tensor.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

/// The type that NCCL reduces in place of `type`, as it has no bool and no i16.
static ncclDataType_t reducedTypeOf(ElementType type) {
  switch (type) {
  case I8:
    return ncclInt8;
  case I16:
  case I32:
    return ncclInt32;
  case I64:
    return ncclInt64;
  case F16:
    return ncclFloat16;
  case BF16:
    return ncclBfloat16;
  case F32:
    return ncclFloat32;
  case F64:
    return ncclFloat64;
  default:
    return ncclUint8;
  }
}

namespace {
/// How a collective's matrix lies in the staging memory: in one slot for each
/// member, which holds its part densely and then padding.
class Slots {
public:
  explicit Slots(const CollectiveCall &call) : call(call) {}

  /// Whether the matrix is in that form as it is.
  bool matchMatrix() const {
    return call.rows == 1 && totalBytes() == call.matrixBytes();
  }
  size_t slotBytes() const { return partBytes(0); }
  size_t totalBytes() const { return call.group.size * slotBytes(); }
  size_t partRowBytes(int member) const {
    return call.partOfWhole(member).rowBytes;
  }
  size_t partBytes(int member) const {
    return call.partOfWhole(member).sizeBytes();
  }
  GpuRows inMatrix(const std::byte *matrix, int member) const {
    Strip part = call.partOfWhole(member);
    return {matrix + part.offsetBytes, part.pitchBytes};
  }
  GpuRows inSlot(const std::byte *slots, int member) const {
    return {slots + member * slotBytes(), partRowBytes(member)};
  }

private:
  const CollectiveCall &call;
};
} // namespace

static bool isWidened(const CollectiveCall &call) {
  return call.type == I16 && (call.kind == Collective::ALL_REDUCE ||
                              call.kind == Collective::REDUCE_SCATTER);
}

/// Whether NCCL can take the call's own buffers.
static bool isDirect(const CollectiveCall &call) {
  return call.group.size > 1 && !isWidened(call) &&
         (!call.hasParts() || Slots(call).matchMatrix());
}

/// NCCL's form of `call`, on buffers in which the parts are equal.
static NcclGroups::Call translate(const CollectiveCall &call,
                                  const std::byte *input, std::byte *output) {
  size_t sizeBytes =
      call.hasParts() ? Slots(call).slotBytes() : call.matrixBytes();
  if (call.kind == Collective::ALL_GATHER ||
      call.kind == Collective::ALL_TO_ALL)
    return {call.kind, call.group, input, output, sizeBytes, ncclUint8};
  // The sum of bools is their "or", which is their maximum.
  bool isSum = call.reduction == Collective::SUM && call.type != BOOL;
  return {call.kind,
          call.group,
          input,
          output,
          sizeBytes / widthBytes(call.type),
          reducedTypeOf(call.type),
          isSum ? ncclSum : ncclMax};
}

namespace {
class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(GraphQueue &queue, std::chrono::milliseconds timeout,
                   FlightRecorder *flight)
      : queue(queue), driver(queue.gpu.driver), groups(queue, timeout, flight) {
  }
  ~NcclCommunicator() override { lastScope.emplace(queue.gpu); }

  Status open(const ops::FunctionFinder &find, const Neighbours &neighbours,
              const AddressExchange &exchange) {
    Gpu::Scope scope(queue.gpu);
    RADDLE_TRY(scope.status());
    RADDLE_ASSIGN(stream, queue.gpu.createStream());
    RADDLE_ASSIGN(inputReady, queue.gpu.createEvent());
    RADDLE_TRY(channels.open(neighbours));
    return groups.connect(find, neighbours, exchange);
  }

  Status start(const CollectiveCall &call) override {
    RADDLE_TRY(checkSizes(call));
    RADDLE_TRY(reserveStaging(call));
    if (pending == doneEvents.size()) {
      RADDLE_ASSIGN(Owned<CUevent> event, queue.gpu.createEvent());
      doneEvents.push_back(std::move(event));
    }
    bucket.push_back({call, *doneEvents[pending++]});
    if (!call.joinsNext)
      queue.record([this, members = std::exchange(bucket, {})] {
        return enqueue(members);
      });
    return {};
  }

  Status wait() override {
    queue.record([this, done = *doneEvents.front()] {
      return driver.cuStreamWaitEvent(queue.stream(), done, /*Flags=*/0);
    });
    std::ranges::rotate(doneEvents, doneEvents.begin() + 1);
    --pending;
    return {};
  }

  Status send(const TransferCall &call) override { return channels.send(call); }
  Status receive(const TransferCall &call) override {
    return channels.receive(call);
  }
  Status flush() override { return channels.flush(); }

  void abandon() override {
    pending = 0;
    bucket.clear();
    channels.abandon();
  }

private:
  struct Member {
    CollectiveCall call;
    CUevent done;
  };

  /// Collectives follow each other on one stream, so they share this memory.
  Status reserveStaging(const CollectiveCall &call) {
    if (call.group.size == 1)
      return {};
    size_t sentBytes = call.matrixBytes();
    if (Slots slots(call); call.hasParts() && !slots.matchMatrix()) {
      sentBytes = slots.totalBytes();
      RADDLE_TRY(queue.reserve(staging, sentBytes, "a collective"));
    }
    if (isWidened(call))
      RADDLE_TRY(queue.reserve(widened, 2 * sentBytes, "a collective"));
    return {};
  }

  Status enqueue(std::span<const Member> members) {
    RADDLE_TRY(queue.gpu.order(queue.stream(), *inputReady, *stream));
    std::vector<NcclGroups::Call> direct;
    for (const auto &[call, done] : members) {
      if (call.matrixBytes() == 0)
        continue;
      if (isDirect(call))
        direct.push_back(translate(call, call.input, call.output));
      else
        RADDLE_TRY(enqueueAlone(call));
    }
    if (!direct.empty())
      RADDLE_TRY(groups.enqueue(direct, *stream));
    for (const Member &member : members)
      RADDLE_TRY(driver.cuEventRecord(member.done, *stream));
    return {};
  }

  Status enqueueAlone(const CollectiveCall &call) {
    if (call.group.size == 1)
      return copy(call.output, call.input, call.matrixBytes());
    if (call.kind == Collective::ALL_GATHER)
      return allGather(call, Slots(call));
    if (call.kind == Collective::REDUCE_SCATTER && !Slots(call).matchMatrix())
      return reduceScatter(call, Slots(call));
    return perform(call, call.input, call.output);
  }

  Status allGather(const CollectiveCall &call, const Slots &slots) {
    std::byte *own = staging.data() + call.group.self * slots.slotBytes();
    RADDLE_TRY(copy(own, call.input, slots.partBytes(call.group.self)));
    RADDLE_TRY(perform(call, own, staging.data()));
    for (int member = 0; member < call.group.size; ++member)
      RADDLE_TRY(copyRows(slots.inMatrix(call.output, member),
                          slots.inSlot(staging.data(), member),
                          slots.partRowBytes(member), call.rows));
    return {};
  }

  Status reduceScatter(const CollectiveCall &call, const Slots &slots) {
    // The padding is reduced too, whatever it holds, and never read.
    for (int member = 0; member < call.group.size; ++member)
      RADDLE_TRY(copyRows(slots.inSlot(staging.data(), member),
                          slots.inMatrix(call.input, member),
                          slots.partRowBytes(member), call.rows));
    std::byte *own = staging.data() + call.group.self * slots.slotBytes();
    RADDLE_TRY(perform(call, staging.data(), own));
    return copy(call.output, own, slots.partBytes(call.group.self));
  }

  /// Enqueues `call` on buffers in which the parts are equal.
  Status perform(const CollectiveCall &call, const std::byte *input,
                 std::byte *output) {
    NcclGroups::Call theirs = translate(call, input, output);
    if (!isWidened(call))
      return groups.enqueue({&theirs, 1}, *stream);

    // As the high half of an i32, an i16 keeps its order and wraps as it
    // should.
    bool isScattered = call.kind == Collective::REDUCE_SCATTER;
    size_t count = theirs.count;
    size_t inputCount = isScattered ? call.group.size * count : count;
    std::byte *wide = widened.data();
    std::byte *own = wide + (isScattered ? call.group.self * count * 4 : 0);
    RADDLE_TRY(
        driver.cuMemsetD8Async(toDevice(wide), 0, inputCount * 4, *stream));
    RADDLE_TRY(copyRows({wide + 2, 4}, {input, 2}, 2, inputCount));
    theirs = translate(call, wide, own);
    RADDLE_TRY(groups.enqueue({&theirs, 1}, *stream));
    return copyRows({output, 2}, {own + 2, 4}, 2, count);
  }

  Status copy(const std::byte *target, const std::byte *source,
              size_t sizeBytes) {
    return queue.gpu.copy(target, source, sizeBytes, *stream);
  }

  Status copyRows(GpuRows target, GpuRows source, size_t rowBytes,
                  size_t rows) {
    return queue.gpu.copyRows(target, source, rowBytes, rows, *stream);
  }

  GraphQueue &queue;
  const Driver &driver;
  /// Keeps the context current while the members below are destroyed.
  std::optional<Gpu::Scope> lastScope;
  Owned<CUstream> stream;
  Owned<CUevent> inputReady;
  /// The first `pending` belong to collectives, oldest first.
  std::vector<Owned<CUevent>> doneEvents;
  size_t pending = 0;
  /// The calls so far of a bucket that is still open.
  std::vector<Member> bucket;
  GpuMemory staging;
  GpuMemory widened;
  NcclChannels channels{queue, groups};
  /// Last, because freeing memory waits for a stuck collective until it aborts.
  NcclGroups groups;
};
} // namespace

Result<std::unique_ptr<Communicator>> createNcclCommunicator(
    GraphQueue &queue, const ops::FunctionFinder &find,
    const Neighbours &neighbours, const AddressExchange &exchange,
    std::chrono::milliseconds timeout, FlightRecorder *flight) {
  auto communicator =
      std::make_unique<NcclCommunicator>(queue, timeout, flight);
  RADDLE_TRY(communicator->open(find, neighbours, exchange));
  return communicator;
}

} // namespace raddle::runtime
