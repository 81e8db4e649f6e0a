// What the threads of a CUDA task do together.

#include "passes/codegen/KernelEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::codegen {

Size KernelEmitter::useThreads(int64_t count) {
  threads = count;
  function->setAttr(
      NVVM::NVVMDialect::getReqntidAttrName(),
      b.getDenseI32ArrayAttr({static_cast<int32_t>(count), 1, 1}));
  Value thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
  return indices.bind(arith::ExtUIOp::create(b, b.getI64Type(), thread),
                      indices.constant(count));
}

void KernelEmitter::barrier() { NVVM::Barrier0Op::create(b); }

void KernelEmitter::onLeader(function_ref<void()> body) {
  if (indices.team.size == 1) {
    body();
    return;
  }
  Value isLeader = isBelow(indices.team.member, indices.constant(1));
  llvm::SaveAndRestore alone(indices.team, Team());
  when(*this, isLeader, body);
}

Value KernelEmitter::allocateShared(int64_t sizeBytes) {
  LLVM::GlobalOp global;
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(function);
    global = LLVM::GlobalOp::create(
        b, LLVM::LLVMArrayType::get(b.getI8Type(), sizeBytes),
        /*isConstant=*/false, LLVM::Linkage::Internal,
        (function.getName() + "_shared_" + scratchEnd.str()).str(), Attribute(),
        /*alignment=*/64, NVVM::kSharedMemorySpace);
  }
  scratchEnd = scratchEnd + static_cast<int64_t>(llvm::alignTo(sizeBytes, 64));
  return LLVM::AddrSpaceCastOp::create(b, fault.getType(),
                                       LLVM::AddressOfOp::create(b, global));
}

Value KernelEmitter::exchange(Value value, int32_t laneMask) {
  Type type = value.getType(), word = b.getI32Type();
  unsigned width = type.getIntOrFloatBitWidth();
  if (width < 32)
    return arith::TruncIOp::create(
        b, type, exchange(arith::ExtUIOp::create(b, word, value), laneMask));
  if (width == 64) {
    Value halves = LLVM::BitcastOp::create(b, VectorType::get(2, word), value);
    for (int64_t half : {0, 1})
      halves = vector::InsertOp::create(
          b, exchange(vector::ExtractOp::create(b, halves, half), laneMask),
          halves, half);
    return LLVM::BitcastOp::create(b, type, halves);
  }
  Value wholeWarp = number(b, word, -1), partner = number(b, word, laneMask);
  return NVVM::ShflOp::create(b, type, wholeWarp, value, partner,
                              number(b, word, kWarpSize - 1),
                              NVVM::ShflKind::bfly, UnitAttr());
}

Value KernelEmitter::reduceTeam(const Team &team, graph::BinaryKind kind,
                                Value value, Type elementType) {
  for (int32_t laneMask = 1; laneMask < std::min(team.size, kWarpSize);
       laneMask *= 2)
    value = emitBinary(b, kind, value, exchange(value, laneMask), elementType);
  int64_t warps = team.size / kWarpSize;
  if (warps <= 1)
    return value;

  Value totals = allocateShared(warps * storageBytes(elementType));
  when(*this, isBelow(mod(team.member, kWarpSize), indices.constant(1)), [&] {
    store(value, {totals, floorDiv(team.member, kWarpSize)}, elementType, {});
  });
  barrier();
  value =
      reduceLanes(b, kind, loadVector(b, totals, elementType, warps, {}, warps),
                  elementType);
  barrier(); // A loop may bring a quick warp back to the store above.
  return value;
}

} // namespace raddle::codegen
