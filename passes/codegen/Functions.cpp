// Transcendental functions of scalars and vectors.

#include "passes/codegen/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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
