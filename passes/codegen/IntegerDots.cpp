// Dot products of bytes, four to a 32-bit lane, in each processor's way.

#include "passes/codegen/IntegerDots.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle::codegen {

IntegerDots::IntegerDots(ImplicitLocOpBuilder &b, const Target &target,
                         format::QuantizedBlock block)
    : b(b), block(block) {
  auto has = [&](StringRef feature) {
    return llvm::is_contained(target.features, feature);
  };
  if (has("avx512f") || has("neon"))
    sumCount = 16;
  if (target.isCuda) {
    kind = Kind::UnsignedDot;
    laneCount = 1;
  } else if (has("avx512vnni") || has("avxvnni")) {
    kind = Kind::UnsignedDot;
    laneCount = has("avx512vnni") ? 16 : 8;
  } else if (has("ssse3")) {
    kind = block.bits == 4 ? Kind::ShortPairs : Kind::SignedPairs;
    laneCount = has("avx2") ? 8 : 4;
    sumCount = 8; // Copying signs cannot use AVX-512's further registers.
  } else if (has("dotprod")) {
    kind = Kind::SignedDot;
  }
}

VectorType IntegerDots::vectorOf(int64_t bits) const {
  return VectorType::get(laneCount * 32 / bits, b.getIntegerType(bits));
}

Value IntegerDots::spread(Value word) {
  return laneCount == 1 ? word : toVector(b, word, laneCount);
}

Value IntegerDots::call(const Twine &intrinsic, Type type,
                        ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(
             b, type, b.getStringAttr("llvm." + intrinsic), operands)
      .getResult(0);
}

Value IntegerDots::multiplyPairs(Value unsignedBytes, Value signedBytes) {
  return call(laneCount == 8 ? "x86.avx2.pmadd.ub.sw"
                             : "x86.ssse3.pmadd.ub.sw.128",
              vectorOf(16), {unsignedBytes, signedBytes});
}

Value IntegerDots::widenPairs(Value pairs) {
  return call(laneCount == 8 ? "x86.avx2.pmadd.wd" : "x86.sse2.pmadd.wd",
              vectorOf(32), {pairs, number(b, vectorOf(16), 1)});
}

/// Sums each two neighbours, in integers of `bits`.
Value IntegerDots::addNeighbours(Value vector, int64_t bits) {
  VectorType type = vectorOf(bits);
  auto everyOther = [&](int64_t first) -> Value {
    SmallVector<int64_t> mask;
    for (int64_t i = 0; i < type.getNumElements(); ++i)
      mask.push_back(2 * i + first);
    Value half = vector::ShuffleOp::create(b, vector, vector, mask);
    return half.getType() == type ? half
                                  : arith::ExtSIOp::create(b, type, half);
  };
  Value even = everyOther(0), odd = everyOther(1);
  return arith::AddIOp::create(b, even, odd);
}

Value IntegerDots::begin(Value start) {
  if (kind == Kind::UnsignedDot)
    return spread(start);
  return number(b, vectorOf(kind == Kind::ShortPairs ? 16 : 32), 0);
}

IntegerDots::Weights IntegerDots::unpack(Value words, int64_t half) {
  if (half == 1)
    words = arith::ShRUIOp::create(b, words, number(b, words.getType(), 4));
  if (block.bits == 4)
    words =
        arith::AndIOp::create(b, words, number(b, words.getType(), 0x0f0f0f0f));
  if (kind == Kind::UnsignedDot)
    return {words};
  Value bytes = LLVM::BitcastOp::create(b, vectorOf(8), words);
  if (kind == Kind::ShortPairs)
    return {bytes};
  bytes = arith::SubIOp::create(
      b, bytes, number(b, vectorOf(8), double(block.zeroLevel())));
  if (kind == Kind::SignedPairs)
    return {bytes, math::AbsIOp::create(b, bytes)};
  return {bytes};
}

Value IntegerDots::add(Value sum, const Weights &weights, Value word) {
  Value words = spread(word);
  if (kind == Kind::UnsignedDot && laneCount == 1)
    return call("nvvm.idp4a.u.s", sum.getType(), {weights.levels, word, sum});
  if (kind == Kind::UnsignedDot)
    return call("x86.avx512.vpdpbusd." + Twine(32 * laneCount), sum.getType(),
                {sum, weights.levels, words});
  Value bytes = LLVM::BitcastOp::create(b, vectorOf(8), words), terms;
  if (kind == Kind::SignedDot)
    return call("aarch64.neon.sdot", sum.getType(),
                {sum, weights.levels, bytes});
  if (kind == Kind::ShortPairs) {
    terms = multiplyPairs(weights.levels, bytes);
  } else if (kind == Kind::SignedPairs) {
    bytes = call(laneCount == 8 ? "x86.avx2.psign.b" : "x86.ssse3.psign.b.128",
                 vectorOf(8), {bytes, weights.levels});
    terms = widenPairs(multiplyPairs(weights.magnitudes, bytes));
  } else {
    Type wide = vectorOf(8).clone(b.getI16Type());
    Value left = arith::ExtSIOp::create(b, wide, bytes);
    Value right = arith::ExtSIOp::create(b, wide, weights.levels);
    terms = addNeighbours(
        addNeighbours(arith::MulIOp::create(b, left, right), 16), 32);
  }
  return arith::AddIOp::create(b, sum, terms);
}

Value IntegerDots::finish(Value sum, Value start) {
  if (kind == Kind::ShortPairs) {
    sum = widenPairs(sum);
    sum = arith::AddIOp::create(b, sum, spread(start));
  }
  return arith::SIToFPOp::create(b, shapedLike(sum, b.getF32Type()), sum);
}

} // namespace raddle::codegen
