// A kernel's frame: its tasks, scratch memory, buffers and faults.

#include "passes/codegen/KernelEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace raddle::codegen {

using graph::BinaryKind;
using graph::elementTypeOf;
using graph::shapeOf;

namespace {
/// The parameters of `runtime::CpuKernel`.
enum Parameter : uint8_t {
  Buffers,
  Symbols,
  FirstTask,
  EndTask,
  Scratch,
  Fault
};
} // namespace

FunctionType kernelFunctionType(MLIRContext *context) {
  Type pointer = LLVM::LLVMPointerType::get(context);
  Type integer = IntegerType::get(context, 64);
  return FunctionType::get(
      context, {pointer, pointer, integer, integer, pointer, pointer}, {});
}

static Value slotOf(ImplicitLocOpBuilder &b, Value array, Type type,
                    int32_t slot) {
  return LLVM::GEPOp::create(b, array.getType(), type, array,
                             ArrayRef<LLVM::GEPArg>{slot});
}

static DenseMap<Size, Value> loadSymbols(ImplicitLocOpBuilder &b, Value array,
                                         ArrayRef<Size> symbols) {
  DenseMap<Size, Value> values;
  int32_t slot = 0;
  for (Size symbol : symbols)
    values[symbol] = LLVM::LoadOp::create(
        b, b.getI64Type(), slotOf(b, array, b.getI64Type(), slot++));
  return values;
}

KernelEmitter::KernelEmitter(plan::KernelOp kernel, func::FuncOp function,
                             const Target &target, ArrayRef<Size> symbols)
    : b(ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(),
                                         function.addEntryBlock())),
      target(target), kernel(kernel),
      indices(b, target.lanes,
              loadSymbols(b, function.getArgument(Symbols), symbols)),
      function(function), scratchEnd(indices.constant(0)) {
  Value array = function.getArgument(Buffers);
  auto count = static_cast<int32_t>(kernel.getBody()->getNumArguments() +
                                    kernel.getYielded().size());
  for (int32_t slot = 0; slot < count; ++slot)
    buffers.push_back(LLVM::LoadOp::create(
        b, array.getType(), slotOf(b, array, array.getType(), slot)));
}

void KernelEmitter::forEachTask(ArrayRef<Size> grid,
                                function_ref<void(Index)> body) {
  tasks = graph::product(b.getContext(), grid);
  Size first = indices.bind(function.getArgument(FirstTask), tasks);
  Size end = indices.bind(function.getArgument(EndTask), tasks + 1);
  indices.forEach(end - first, [&](Size offset) {
    // Symbols of their own keep the divisions out of every later address.
    Index task = delinearize(indices.assumeBelow(first + offset, tasks), grid);
    for (auto [position, extent] : llvm::zip_equal(task, grid))
      if (!position.asConstant())
        position = indices.bind(indices.materialize(position), extent);
    body(task);
  });
}

Value KernelEmitter::allocateScratch(Size bytes) {
  Value offset = indices.materialize(scratchEnd);
  scratchEnd = scratchEnd + ceilDiv(bytes, 64) * 64;
  return advance(b, function.getArgument(Scratch), b.getI8Type(), offset);
}

Value beforeReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<graph::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

ArrayRef<Size> KernelEmitter::iterationShape() {
  return shapeOf(beforeReshapes(kernel.getYielded().front()));
}

Address KernelEmitter::resultAddress(unsigned result, ArrayRef<Size> index) {
  return {buffers[kernel.getBody()->getNumArguments() + result],
          linearize(b.getContext(), index, iterationShape())};
}

void KernelEmitter::storeResults(ArrayRef<Size> index, const Lanes &lanes) {
  for (auto [number, result] : llvm::enumerate(kernel.getYielded()))
    store(element(beforeReshapes(result), index, lanes),
          resultAddress(number, index), elementTypeOf(result), lanes);
}

std::optional<Address> KernelEmitter::addressOf(Value tensor,
                                                ArrayRef<Size> index) {
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return Address{buffers[argument.getArgNumber()],
                   linearize(b.getContext(), index, shapeOf(tensor))};
  Operation *op = tensor.getDefiningOp();
  if (!op->hasTrait<graph::View>())
    return std::nullopt;
  return addressOf(op->getOperand(0), sourceIndex(op, index));
}

Value KernelEmitter::pointerTo(const Address &address, Type elementType) {
  std::optional<graph::LinearForm> form = indices.acrossLanes(address.offset);
  Size offset = form && form->slope.is(1) ? form->offset : address.offset;
  return advance(b, address.base, elementType, indices.materialize(offset));
}

Value KernelEmitter::load(const Address &address, Type elementType,
                          const Lanes &lanes) {
  Value pointer = pointerTo(address, elementType);
  if (!indices.variesAcrossLanes(address.offset))
    return loadScalar(b, pointer, elementType);
  return loadVector(b, pointer, elementType, target.lanes, lanes.mask);
}

void KernelEmitter::store(Value value, const Address &address, Type elementType,
                          const Lanes &lanes) {
  Value pointer = pointerTo(address, elementType);
  if (indices.variesAcrossLanes(address.offset))
    storeVector(b, toVector(b, value, target.lanes), pointer, elementType,
                lanes.mask);
  else
    storeScalar(b, value, pointer, elementType);
}

void KernelEmitter::reportIf(Value isBad, Operation *op, Value index,
                             Value extent, const Lanes &lanes) {
  if (lanes.mask && isa<VectorType>(isBad.getType()))
    isBad = arith::AndIOp::create(b, isBad, lanes.mask);
  int64_t site = llvm::count_if(
      llvm::make_range(kernel.getBody()->begin(), std::next(op->getIterator())),
      [](Operation &earlier) { return graph::mayFault(&earlier); });
  branch(b, anyLane(b, isBad), {}, [&] {
    Type integer = b.getI64Type();
    if (isa<VectorType>(index.getType()))
      index = reduceLanes(
          b, BinaryKind::Max,
          emitSelect(b, isBad, index, indices.materialize(INT64_MIN)), integer);
    int32_t slot = 0;
    for (Value field : {indices.materialize(site), index, extent})
      LLVM::StoreOp::create(
          b, field, slotOf(b, function.getArgument(Fault), integer, slot++));
    return SmallVector<Value>();
  });
}

} // namespace raddle::codegen
