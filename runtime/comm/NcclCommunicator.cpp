// Fits a plan's collectives to NCCL's, whose parts are equal and contiguous.

#include "runtime/comm/NcclCommunicator.h"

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
/// Rows of bytes on the GPU, each `pitchBytes` after the last.
struct Rows {
  const std::byte *first;
  size_t pitchBytes;
};

/// How a collective's matrix lies in the staging memory: in one slot for each
/// member, which holds its part densely and then padding.
class Slots {
public:
  explicit Slots(const CollectiveCall &call)
      : rows(call.rows), rowBytes(call.columns * widthBytes(call.type)),
        fullRowBytes(std::min(call.partColumns, call.columns) *
                     widthBytes(call.type)),
        members(call.group.size) {}

  /// Whether the matrix is in that form as it is.
  bool matchMatrix() const {
    return rows == 1 && members * fullRowBytes == rowBytes;
  }
  size_t slotBytes() const { return rows * fullRowBytes; }
  size_t totalBytes() const { return members * slotBytes(); }
  size_t partRowBytes(int member) const {
    return leftBytes(member + 1) - leftBytes(member);
  }
  size_t partBytes(int member) const { return rows * partRowBytes(member); }
  Rows inMatrix(const std::byte *matrix, int member) const {
    return {matrix + leftBytes(member), rowBytes};
  }
  Rows inSlot(const std::byte *slots, int member) const {
    return {slots + member * slotBytes(), partRowBytes(member)};
  }

private:
  size_t leftBytes(int member) const {
    return std::min(member * fullRowBytes, rowBytes);
  }

  size_t rows;
  size_t rowBytes;
  size_t fullRowBytes;
  int members;
};

class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(GraphQueue &queue, std::chrono::milliseconds timeout)
      : queue(queue), driver(queue.gpu.driver), groups(queue, timeout) {}
  ~NcclCommunicator() override { lastScope.emplace(queue.gpu); }

  Status open(const ops::FunctionFinder &find, std::span<const Group> axes,
              const AddressExchange &exchange) {
    Gpu::Scope scope(queue.gpu);
    RADDLE_TRY(scope.status());
    RADDLE_ASSIGN(stream, queue.gpu.createStream());
    RADDLE_ASSIGN(inputReady, queue.gpu.createEvent());
    return groups.connect(find, axes, exchange);
  }

  Status start(const CollectiveCall &call) override {
    RADDLE_TRY(checkSizes(call));
    RADDLE_TRY(reserveStaging(call));
    if (pending == doneEvents.size()) {
      RADDLE_ASSIGN(Owned<CUevent> event, queue.gpu.createEvent());
      doneEvents.push_back(std::move(event));
    }
    queue.record([this, call, done = *doneEvents[pending++]]() -> Status {
      RADDLE_TRY(driver.cuEventRecord(*inputReady, queue.stream()));
      RADDLE_TRY(driver.cuStreamWaitEvent(*stream, *inputReady, /*Flags=*/0));
      RADDLE_TRY(enqueue(call));
      return driver.cuEventRecord(done, *stream);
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

  void abandon() override { pending = 0; }

private:
  /// Collectives follow each other on one stream, so they share this memory.
  Status reserveStaging(const CollectiveCall &call) {
    if (call.group.size == 1)
      return {};
    size_t sentBytes = call.rows * call.columns * widthBytes(call.type);
    if (Slots slots(call);
        call.kind != Collective::ALL_REDUCE && !slots.matchMatrix()) {
      sentBytes = slots.totalBytes();
      RADDLE_TRY(queue.reserve(staging, sentBytes, "a collective"));
    }
    if (call.type == I16 && call.kind != Collective::ALL_GATHER)
      RADDLE_TRY(queue.reserve(widened, 2 * sentBytes, "a collective"));
    return {};
  }

  Status enqueue(const CollectiveCall &call) {
    size_t count = call.rows * call.columns;
    if (count == 0)
      return {};
    if (call.group.size == 1)
      return copy(call.output, call.input, count * widthBytes(call.type));
    if (call.kind == Collective::ALL_REDUCE)
      return reduce(call, call.input, call.output, count);
    return call.kind == Collective::ALL_GATHER
               ? allGather(call, Slots(call))
               : reduceScatter(call, Slots(call));
  }

  Status allGather(const CollectiveCall &call, const Slots &slots) {
    auto gather = [&](const std::byte *part, std::byte *whole) {
      return groups.enqueue(
          {call.kind, call.group, part, whole, slots.slotBytes(), ncclUint8},
          *stream);
    };
    if (slots.matchMatrix())
      return gather(call.input, call.output);

    std::byte *own = staging.data() + call.group.self * slots.slotBytes();
    RADDLE_TRY(copy(own, call.input, slots.partBytes(call.group.self)));
    RADDLE_TRY(gather(own, staging.data()));
    for (int member = 0; member < call.group.size; ++member)
      RADDLE_TRY(copyRows(slots.inMatrix(call.output, member),
                          slots.inSlot(staging.data(), member),
                          slots.partRowBytes(member), call.rows));
    return {};
  }

  Status reduceScatter(const CollectiveCall &call, const Slots &slots) {
    size_t count = slots.slotBytes() / widthBytes(call.type);
    if (slots.matchMatrix())
      return reduce(call, call.input, call.output, count);

    // The padding is reduced too, whatever it holds, and never read.
    for (int member = 0; member < call.group.size; ++member)
      RADDLE_TRY(copyRows(slots.inSlot(staging.data(), member),
                          slots.inMatrix(call.input, member),
                          slots.partRowBytes(member), call.rows));
    std::byte *own = staging.data() + call.group.self * slots.slotBytes();
    RADDLE_TRY(reduce(call, staging.data(), own, count));
    return copy(call.output, own, slots.partBytes(call.group.self));
  }

  /// An all-reduce or an even reduce-scatter that gives `count` elements.
  Status reduce(const CollectiveCall &call, const std::byte *input,
                std::byte *output, size_t count) {
    // The sum of bools is their "or", which is their maximum.
    bool isSum = call.reduction == Collective::SUM && call.type != BOOL;
    auto perform = [&](const std::byte *terms, std::byte *result) {
      return groups.enqueue({call.kind, call.group, terms, result, count,
                             reducedTypeOf(call.type),
                             isSum ? ncclSum : ncclMax},
                            *stream);
    };
    if (call.type != I16)
      return perform(input, output);

    // As the high half of an i32, an i16 keeps its order and wraps as it
    // should.
    bool isScattered = call.kind == Collective::REDUCE_SCATTER;
    size_t inputCount = isScattered ? call.group.size * count : count;
    std::byte *wide = widened.data();
    std::byte *own = wide + (isScattered ? call.group.self * count * 4 : 0);
    RADDLE_TRY(
        driver.cuMemsetD8Async(toDevice(wide), 0, inputCount * 4, *stream));
    RADDLE_TRY(copyRows({wide + 2, 4}, {input, 2}, 2, inputCount));
    RADDLE_TRY(perform(wide, own));
    return copyRows({output, 2}, {own + 2, 4}, 2, count);
  }

  Status copy(const std::byte *target, const std::byte *source,
              size_t sizeBytes) {
    if (sizeBytes == 0 || target == source)
      return {};
    return driver.cuMemcpyDtoDAsync(toDevice(target), toDevice(source),
                                    sizeBytes, *stream);
  }

  Status copyRows(Rows target, Rows source, size_t rowBytes, size_t rows) {
    if (rows == 1 || rowBytes == 0)
      return copy(target.first, source.first, rowBytes);
    // The 2-D copy may refuse a pitch that cuMemAllocPitch did not choose.
    CUDA_MEMCPY3D box = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                         .srcDevice = toDevice(source.first),
                         .srcPitch = source.pitchBytes,
                         .srcHeight = rows,
                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                         .dstDevice = toDevice(target.first),
                         .dstPitch = target.pitchBytes,
                         .dstHeight = rows,
                         .WidthInBytes = rowBytes,
                         .Height = rows,
                         .Depth = 1};
    return driver.cuMemcpy3DAsync(&box, *stream);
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
  GpuMemory staging;
  GpuMemory widened;
  /// Last, because freeing memory waits for a stuck collective until it aborts.
  NcclGroups groups;
};
} // namespace

Result<std::unique_ptr<Communicator>>
createNcclCommunicator(GraphQueue &queue, const ops::FunctionFinder &find,
                       std::span<const Group> groups,
                       const AddressExchange &exchange,
                       std::chrono::milliseconds timeout) {
  auto communicator = std::make_unique<NcclCommunicator>(queue, timeout);
  RADDLE_TRY(communicator->open(find, groups, exchange));
  return communicator;
}

} // namespace raddle::runtime
