// Loads and stores of single elements, or of vectors of them.

#include "passes/codegen/Functions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace raddle::codegen {

Type storageType(Type elementType) {
  if (elementType.isInteger(1))
    return IntegerType::get(elementType.getContext(), 8);
  // On a CPU, LLVM would call helper functions to convert its own bf16.
  if (elementType.isBF16())
    return IntegerType::get(elementType.getContext(), 16);
  return elementType.isF16() ? elementType : registerType(elementType);
}

int64_t storageBytes(Type elementType) {
  return storageType(elementType).getIntOrFloatBitWidth() / 8;
}

Value fromStorage(ImplicitLocOpBuilder &b, Value stored, Type elementType) {
  Type type = shapedLike(stored, registerType(elementType));
  if (elementType.isInteger(1))
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ne, stored,
                                 number(b, stored.getType(), 0));
  if (elementType.isF16())
    return arith::ExtFOp::create(b, type, stored);
  if (!elementType.isBF16())
    return stored;
  Type bits = shapedLike(stored, b.getI32Type());
  Value wide = arith::ExtUIOp::create(b, bits, stored);
  return arith::BitcastOp::create(
      b, type, arith::ShLIOp::create(b, wide, number(b, bits, 16)));
}

/// Rounds to the nearest, and halves to even.
static Value toBFloatBits(ImplicitLocOpBuilder &b, Value value) {
  if (isOnGpu(b))
    return arith::BitcastOp::create(
        b, shapedLike(value, b.getI16Type()),
        arith::TruncFOp::create(b, shapedLike(value, b.getBF16Type()), value));
  Type wide = shapedLike(value, b.getI32Type());
  Value sixteen = number(b, wide, 16);
  Value bits = arith::BitcastOp::create(b, wide, value);
  Value kept = arith::ShRUIOp::create(b, bits, sixteen);
  Value isOdd = arith::AndIOp::create(b, kept, number(b, wide, 1));
  bits = arith::AddIOp::create(
      b, bits, arith::AddIOp::create(b, isOdd, number(b, wide, 0x7fff)));
  bits = arith::ShRUIOp::create(b, bits, sixteen);
  Value isNan =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value);
  bits = arith::SelectOp::create(b, isNan, number(b, wide, 0x7fc0), bits);
  return arith::TruncIOp::create(b, shapedLike(value, b.getI16Type()), bits);
}

static Value toStorage(ImplicitLocOpBuilder &b, Value value, Type elementType) {
  Type type = shapedLike(value, storageType(elementType));
  if (elementType.isInteger(1))
    return arith::ExtUIOp::create(b, type, value);
  if (elementType.isF16())
    return arith::TruncFOp::create(b, type, value);
  return elementType.isBF16() ? toBFloatBits(b, value) : value;
}

Value roundTo(ImplicitLocOpBuilder &b, Value value, Type elementType) {
  if (!elementType.isF16() && !elementType.isBF16())
    return value;
  return fromStorage(b, toStorage(b, value, elementType), elementType);
}

Value advance(ImplicitLocOpBuilder &b, Value pointer, Type elementType,
              Value offset) {
  return LLVM::GEPOp::create(b, shapedLike(offset, pointer.getType()),
                             storageType(elementType), pointer, offset);
}

Value loadScalar(ImplicitLocOpBuilder &b, Value pointer, Type elementType) {
  return fromStorage(b,
                     LLVM::LoadOp::create(b, storageType(elementType), pointer),
                     elementType);
}

void storeScalar(ImplicitLocOpBuilder &b, Value value, Value pointer,
                 Type elementType) {
  LLVM::StoreOp::create(b, toStorage(b, value, elementType), pointer);
}

static Value orAllLanes(ImplicitLocOpBuilder &b, Value mask, Value model) {
  return mask ? mask : number(b, shapedLike(model, b.getI1Type()), 1);
}

Value loadVector(ImplicitLocOpBuilder &b, Value pointer, Type elementType,
                 int64_t laneCount, Value mask, int64_t alignedElements) {
  auto type = VectorType::get(laneCount, storageType(elementType));
  unsigned alignment = alignedElements * storageBytes(elementType);
  Value stored;
  if (isa<VectorType>(pointer.getType())) {
    mask = orAllLanes(b, mask, pointer);
    stored = LLVM::masked_gather::create(b, type, pointer, mask,
                                         number(b, type, 0), alignment);
  } else if (mask) {
    stored = LLVM::MaskedLoadOp::create(b, type, pointer, mask,
                                        number(b, type, 0), alignment);
  } else {
    stored = LLVM::LoadOp::create(b, type, pointer, alignment);
  }
  return fromStorage(b, stored, elementType);
}

void storeVector(ImplicitLocOpBuilder &b, Value value, Value pointer,
                 Type elementType, Value mask, int64_t alignedElements) {
  Value stored = toStorage(b, value, elementType);
  unsigned alignment = alignedElements * storageBytes(elementType);
  if (isa<VectorType>(pointer.getType()))
    LLVM::masked_scatter::create(b, stored, pointer,
                                 orAllLanes(b, mask, pointer), alignment);
  else if (mask)
    LLVM::MaskedStoreOp::create(b, stored, pointer, mask, alignment);
  else
    LLVM::StoreOp::create(b, stored, pointer, alignment);
}

} // namespace raddle::codegen
