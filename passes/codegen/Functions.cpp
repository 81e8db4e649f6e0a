// Transcendental and random functions of scalars and vectors.

#include "passes/codegen/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <array>
#include <numbers>

namespace raddle::codegen {

bool isOnGpu(ImplicitLocOpBuilder &b) {
  auto function =
      b.getInsertionBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>();
  return function->hasAttr(NVVM::NVVMDialect::getKernelFuncAttrName());
}

Value emitExp(ImplicitLocOpBuilder &b, Value x) {
  Type type = x.getType();
  if (!getElementTypeOrSelf(type).isF32() || isOnGpu(b))
    return callLibm(b, "exp", x);
  auto real = [&](double value) { return number(b, type, value); };
  auto mulAdd = [&](Value lhs, Value rhs, Value addend) -> Value {
    return LLVM::FMulAddOp::create(b, lhs, rhs, addend);
  };
  auto clamp = [&](arith::CmpFPredicate isBeyond, double limit) {
    x = arith::SelectOp::create(
        b, arith::CmpFOp::create(b, isBeyond, x, real(limit)), real(limit), x);
  };
  // The limits give 0 and infinity below, and never a subnormal, which is slow.
  clamp(arith::CmpFPredicate::OLT, -87.3);
  clamp(arith::CmpFPredicate::OGT, 89.0);

  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n into the low bits, here with the
  // bias that makes them the exponent of 2^(n - 1).
  Value shifter = real(0x1.8p23 + 126);
  Value shifted = mulAdd(x, real(std::numbers::log2e), shifter);
  Value n = arith::SubFOp::create(b, shifted, shifter);
  constexpr double kLn2High = 0x1.62e4p-1; // Exact when multiplied by n.
  Value r = mulAdd(n, real(-kLn2High), x);
  r = mulAdd(n, real(kLn2High - std::numbers::ln2), r);

  // Twice the Taylor series.
  Value series = real(2.0 / 720);
  for (double factorial : {120, 24, 6, 2, 1, 1})
    series = mulAdd(series, r, real(2 / factorial));
  Type bits = shapedLike(x, b.getI32Type());
  Value power = arith::ShLIOp::create(
      b, arith::BitcastOp::create(b, bits, shifted), number(b, bits, 23));
  return arith::MulFOp::create(b, series,
                               arith::BitcastOp::create(b, type, power));
}

Value emitErf(ImplicitLocOpBuilder &b, Value x) {
  Type type = x.getType();
  if (!getElementTypeOrSelf(type).isF32() || isOnGpu(b))
    return callLibm(b, "erf", x);
  // A minimax fit of x P(x^2) / Q(x^2), up to where erf rounds to 1.
  constexpr double kEnd = 3.92;
  constexpr double kP[] = {6.57193686e-06, 0.000405288039, 0.00419192482,
                           0.0555687249,   0.192424536,    1.12837923};
  constexpr double kQ[] = {2.48050071e-07,
                           7.09920641e-05,
                           0.00140641734,
                           0.0162064582,
                           0.117201008,
                           0.503865242,
                           1};
  auto real = [&](double value) { return number(b, type, value); };
  Value size = LLVM::FAbsOp::create(b, x);
  Value square = arith::MulFOp::create(b, x, x);
  auto evaluate = [&](ArrayRef<double> coefficients) {
    Value sum = real(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = LLVM::FMulAddOp::create(b, sum, square, real(coefficient));
    return sum;
  };
  Value above = arith::MulFOp::create(b, size, evaluate(kP));
  Value ratio = arith::DivFOp::create(b, above, evaluate(kQ));
  auto oneIfPast = [&](Value tested, double limit) {
    Value isPast = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, tested,
                                         real(limit));
    ratio = arith::SelectOp::create(b, isPast, real(1), ratio);
  };
  oneIfPast(ratio, 1);
  oneIfPast(size, kEnd);
  return LLVM::CopySignOp::create(b, ratio, x);
}

/// From Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
Value emitRandom(ImplicitLocOpBuilder &b, Value key, Value counter) {
  using graph::BinaryKind;
  constexpr int kRounds = 13;
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Type word = b.getI32Type();
  auto add = [&](Value x, Value y) {
    return emitBinary(b, BinaryKind::Add, x, y, word);
  };
  auto mix = [&](Value x, Value y) {
    return emitBinary(b, BinaryKind::Xor, x, y, word);
  };
  auto shiftDown = [&](Value x, int bits) -> Value {
    return arith::ShRUIOp::create(b, x, number(b, x.getType(), bits));
  };
  auto half = [&](Value x, int which) -> Value {
    return arith::TruncIOp::create(b, shapedLike(x, word),
                                   shiftDown(x, 32 * which));
  };

  std::array<Value, 3> keys{half(key, 0), half(key, 1)};
  keys[2] = mix(mix(keys[0], keys[1]), number(b, word, 0x1bd11bda));
  Value x = add(half(counter, 0), keys[0]);
  Value y = add(half(counter, 1), keys[1]);
  for (int round = 0; round < kRounds; ++round) {
    int bits = kRotations[round % 8], injection = round / 4 + 1;
    x = add(x, y);
    Value up = arith::ShLIOp::create(b, y, number(b, y.getType(), bits));
    y = mix(x, arith::OrIOp::create(b, up, shiftDown(y, 32 - bits)));
    if (round % 4 != 3)
      continue;
    x = add(x, keys[injection % 3]);
    y = add(y, add(keys[(injection + 1) % 3], number(b, word, injection)));
  }
  Type real = shapedLike(x, b.getF32Type());
  Value whole = arith::SIToFPOp::create(b, real, shiftDown(x, 8));
  return arith::MulFOp::create(b, whole, number(b, real, 0x1p-24));
}

Value callLibm(ImplicitLocOpBuilder &b, StringRef name,
               ArrayRef<Value> operands) {
  Value x = operands.front();
  Type scalar = getElementTypeOrSelf(x);
  std::string symbol = (name + (scalar.isF32() ? "f" : "")).str();
  auto module = x.getParentRegion()->getParentOfType<ModuleOp>();
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(symbol);
  if (!function) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(module.getBody());
    function = LLVM::LLVMFuncOp::create(
        b, symbol,
        LLVM::LLVMFunctionType::get(
            scalar, SmallVector<Type>(operands.size(), scalar)));
  }

  auto vector = dyn_cast<VectorType>(x.getType());
  if (!vector)
    return LLVM::CallOp::create(b, function, operands).getResult();
  for (int64_t lane = 0; lane < vector.getNumElements(); ++lane) {
    SmallVector<Value> scalars;
    for (Value operand : operands)
      scalars.push_back(vector::ExtractOp::create(b, operand, lane));
    x = vector::InsertOp::create(b, callLibm(b, name, scalars), x, lane);
  }
  return x;
}

} // namespace raddle::codegen
