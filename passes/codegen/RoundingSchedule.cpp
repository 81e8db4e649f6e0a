// Rounds groups of activations to 8 bits. A CPU task takes some groups in turn,
// and a CUDA thread takes one.

#include "passes/codegen/Schedules.h"
#include "runtime/format/QuantizedBlock.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::codegen {

using format::kGroupDepth;
using format::RoundedGroup;
using graph::BinaryKind;

/// A group's peak counts as at least this, so that its inverse is finite.
constexpr float kLeastPeak = 0x1p-118F;
/// Adding this rounds to an integer, and leaves it in the lowest bits.
constexpr float kNoFraction = 0x1.8p23F;

/// The group's elements as vectors of f32, with zeros past the row's end.
static SmallVector<Value> readGroup(KernelEmitter &emitter, Value input,
                                    Index index) {
  ImplicitLocOpBuilder &b = emitter.b;
  int64_t laneCount = emitter.target.lanes;
  Size depth = graph::shapeOf(input).back(), first = index.back() * kGroupDepth;
  bool isRagged = !mod(depth, kGroupDepth).is(0);
  Value zeros = number(b, VectorType::get(laneCount, b.getF32Type()), 0);
  SmallVector<Value> vectors;
  for (int64_t offset = 0; offset < kGroupDepth; offset += laneCount) {
    auto read = [&]() -> SmallVector<Value> {
      Lanes lanes = emitter.indices.lanesFrom(first + offset, depth, isRagged);
      index.back() = lanes.position;
      Value values = emitter.elements(input, index, lanes);
      return {isRagged ? emitSelect(b, lanes.mask, values, zeros) : values};
    };
    vectors.append(isRagged ? branch(b, emitter.isBelow(first + offset, depth),
                                     zeros, read)
                            : read());
  }
  return vectors;
}

/// As integers, magnitudes are in order, and NaN is the greatest.
static Value findPeak(ImplicitLocOpBuilder &b, ArrayRef<Value> vectors) {
  Type i32 = b.getI32Type(), type = shapedLike(vectors.front(), i32);
  Value peaks = number(b, type, llvm::bit_cast<int32_t>(kLeastPeak));
  for (Value vector : vectors) {
    Value bits = arith::BitcastOp::create(b, type, vector);
    peaks = arith::MaxSIOp::create(
        b, peaks, arith::AndIOp::create(b, bits, number(b, type, INT32_MAX)));
  }
  return arith::BitcastOp::create(b, b.getF32Type(),
                                  reduceLanes(b, BinaryKind::Max, peaks, i32));
}

static void roundGroup(KernelEmitter &emitter, plan::RoundRowsOp op,
                       Index index) {
  ImplicitLocOpBuilder &b = emitter.b;
  Type i8 = b.getI8Type(), i32 = b.getI32Type(), f32 = b.getF32Type();
  SmallVector<Value> vectors = readGroup(emitter, op.getInput(), index);
  index.push_back(emitter.indices.constant(0));
  Address group = emitter.resultAddress(0, index);
  auto pointerTo = [&](int64_t offsetBytes) {
    return advance(b, group.base, i8,
                   emitter.indices.materialize(group.offset + offsetBytes));
  };

  Value peak = findPeak(b, vectors), most = number(b, f32, 127);
  Value toLevels = arith::DivFOp::create(b, most, peak);
  Type words = shapedLike(vectors.front(), i32);
  Value sums = number(b, words, 0);
  int64_t laneCount = emitter.target.lanes;
  for (auto [i, vector] : llvm::enumerate(vectors)) {
    Value rounded =
        emitBinary(b, BinaryKind::Add,
                   emitBinary(b, BinaryKind::Mul, vector, toLevels, f32),
                   number(b, f32, kNoFraction), f32);
    Value levels = arith::SubIOp::create(
        b, arith::BitcastOp::create(b, words, rounded),
        number(b, words, llvm::bit_cast<int32_t>(kNoFraction)));
    sums = arith::AddIOp::create(b, sums, levels);
    storeVector(b, emitCast(b, levels, i32, i8),
                pointerTo(int64_t(i) * laneCount), i8, /*mask=*/{},
                emitter.target.isCuda ? laneCount : 1);
  }
  storeScalar(b, arith::DivFOp::create(b, peak, most),
              pointerTo(RoundedGroup::kScaleOffsetBytes), f32);
  auto zeroLevel = double(format::QuantizedBlock{op.getBits()}.zeroLevel());
  Value sum = reduceLanes(b, BinaryKind::Add, sums, i32);
  storeScalar(b, arith::MulIOp::create(b, sum, number(b, i32, -zeroLevel)),
              pointerTo(RoundedGroup::kStartOffsetBytes), i32);
}

void scheduleRounding(KernelEmitter &emitter, plan::RoundRowsOp op) {
  if (!llvm::equal(emitter.kernel.getYielded(), op->getResults()))
    throw graph::BuildError("rounded rows must be their kernel's only result");
  Indices &indices = emitter.indices;
  ArrayRef<Size> shape = graph::shapeOf(op).drop_back();
  Size one = indices.constant(1);
  if (emitter.target.isCuda)
    return forEachRow(
        emitter, shape, one, one, one,
        [&](const Index &group, Size) { roundGroup(emitter, op, group); });
  forEachRow(emitter, shape.drop_back(), shape.back() * kGroupDepth, one, one,
             [&](Index index, Size) {
               index.emplace_back();
               indices.forEach(shape.back(), [&](Size group) {
                 index.back() = group;
                 roundGroup(emitter, op, index);
               });
             });
}

} // namespace raddle::codegen
