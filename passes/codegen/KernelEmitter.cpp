// A kernel's frame: its tasks, scratch memory, buffers and faults.

#include "passes/codegen/KernelEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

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

static size_t bufferCount(plan::KernelOp kernel) {
  return kernel.getBody()->getNumArguments() + kernel.getYielded().size();
}

LLVM::LLVMFunctionType kernelFunctionType(plan::KernelOp kernel,
                                          const Target &target,
                                          size_t symbolCount) {
  MLIRContext *context = kernel.getContext();
  Type pointer = LLVM::LLVMPointerType::get(context);
  Type integer = IntegerType::get(context, 64);
  Type nothing = LLVM::LLVMVoidType::get(context);
  if (!target.isCuda)
    return LLVM::LLVMFunctionType::get(
        nothing, {pointer, pointer, integer, integer, pointer, pointer});
  SmallVector<Type> parameters(bufferCount(kernel) + 1, pointer);
  parameters.append(symbolCount, integer);
  return LLVM::LLVMFunctionType::get(nothing, parameters);
}

static Value slotOf(ImplicitLocOpBuilder &b, Value array, Type type,
                    int32_t slot) {
  return LLVM::GEPOp::create(b, array.getType(), type, array,
                             ArrayRef<LLVM::GEPArg>{slot});
}

static SmallVector<Value> loadArray(ImplicitLocOpBuilder &b, Value array,
                                    Type type, size_t count) {
  SmallVector<Value> values;
  for (int32_t slot = 0; values.size() < count; ++slot)
    values.push_back(
        LLVM::LoadOp::create(b, type, slotOf(b, array, type, slot)));
  return values;
}

static DenseMap<Size, Value> symbolValues(ImplicitLocOpBuilder &b,
                                          LLVM::LLVMFuncOp function,
                                          const Target &target,
                                          ArrayRef<Size> symbols) {
  SmallVector<Value> given =
      target.isCuda ? llvm::to_vector_of<Value>(
                          function.getArguments().take_back(symbols.size()))
                    : loadArray(b, function.getArgument(Symbols),
                                b.getI64Type(), symbols.size());
  DenseMap<Size, Value> values;
  for (auto [symbol, value] : llvm::zip_equal(symbols, given))
    values[symbol] = value;
  return values;
}

static ImplicitLocOpBuilder builderInside(LLVM::LLVMFuncOp function) {
  ImplicitLocOpBuilder b(function.getLoc(), function.getContext());
  b.setInsertionPointToEnd(function.addEntryBlock(b));
  return b;
}

KernelEmitter::KernelEmitter(plan::KernelOp kernel, LLVM::LLVMFuncOp function,
                             const Target &target, ArrayRef<Size> symbols)
    : b(builderInside(function)), target(target), kernel(kernel),
      indices(b, target.lanes, symbolValues(b, function, target, symbols)),
      function(function), scratchEnd(indices.constant(0)) {
  size_t count = bufferCount(kernel);
  if (!target.isCuda) {
    Value array = function.getArgument(Buffers);
    buffers = loadArray(b, array, array.getType(), count);
    fault = function.getArgument(Fault);
    return;
  }
  llvm::append_range(buffers, function.getArguments().take_front(count));
  fault = function.getArgument(count);
  // Loads of memory that nothing writes may take the read-only cache. Results
  // get no such promise, which would let their accesses cross a barrier.
  size_t readOnly =
      kernel.getInPlace() ? 0 : kernel.getBody()->getNumArguments();
  for (size_t buffer = 0; buffer < readOnly; ++buffer)
    function.setArgAttr(buffer, LLVM::LLVMDialect::getNoAliasAttrName(),
                        b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
}

KernelEmitter::KernelEmitter(LLVM::LLVMFuncOp function, const Target &target,
                             DenseMap<Size, Value> symbols)
    : b(ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &function.front())),
      target(target), indices(b, target.lanes, std::move(symbols)),
      function(function) {}

Span KernelEmitter::declareTasks(Size count) {
  tasks = count;
  if (target.isCuda) {
    Value block = NVVM::BlockIdXOp::create(b, b.getI32Type());
    return {
        indices.bind(arith::ExtUIOp::create(b, b.getI64Type(), block), tasks),
        indices.constant(1)};
  }
  Size first = indices.bind(function.getArgument(FirstTask), tasks);
  Size end = indices.bind(function.getArgument(EndTask), tasks + 1);
  return {first, end - first};
}

void KernelEmitter::forEachTask(ArrayRef<Size> grid,
                                function_ref<void(Index)> body) {
  Span own = declareTasks(graph::product(b.getContext(), grid));
  indices.forEach(own.count, [&](Size offset) {
    Index task =
        delinearize(indices.assumeBelow(own.first + offset, tasks), grid);
    for (auto [position, extent] : llvm::zip_equal(task, grid))
      position = indices.named(position, extent);
    body(task);
  });
}

Value KernelEmitter::allocateScratch(Size bytes) {
  if (target.isCuda)
    return allocateShared(bytes.getValue());
  Value offset = indices.materialize(scratchEnd);
  scratchEnd = scratchEnd + ceilDiv(bytes, 64) * 64;
  return advance(b, function.getArgument(Scratch), b.getI8Type(), offset);
}

ArrayRef<Size> KernelEmitter::iterationShape() {
  return shapeOf(beforeReshapes(kernel.getYielded().front()));
}

Address KernelEmitter::resultAddress(unsigned result, ArrayRef<Size> index) {
  return {buffers[kernel.getBody()->getNumArguments() + result],
          linearize(b.getContext(), index,
                    shapeOf(beforeReshapes(kernel.getYielded()[result])))};
}

void KernelEmitter::storeResults(ArrayRef<Size> index, const Lanes &lanes) {
  // A result may lie over an argument that another is computed from.
  SmallVector<Value> values;
  for (Value result : kernel.getYielded())
    values.push_back(element(beforeReshapes(result), index, lanes));
  for (auto [number, result] : llvm::enumerate(kernel.getYielded()))
    store(values[number], resultAddress(number, index), elementTypeOf(result),
          lanes);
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

Value KernelEmitter::liesOutsideResult(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (!kernel.getInPlace() || !argument)
    return number(b, b.getI1Type(), 1);
  return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne,
                              buffers[argument.getArgNumber()],
                              buffers[kernel.getBody()->getNumArguments()]);
}

Value KernelEmitter::pointerTo(const Address &address, Type elementType) {
  std::optional<graph::LinearForm> form = indices.acrossLanes(address.offset);
  Size offset = form && form->slope.is(1) ? form->offset : address.offset;
  return advance(b, address.base, elementType, indices.materialize(offset));
}

int64_t KernelEmitter::alignedElements(const Address &address) {
  // A CPU's inputs are the caller's memory, and it does not care anyway.
  std::optional<graph::LinearForm> form = indices.acrossLanes(address.offset);
  if (!target.isCuda || !form || !form->slope.is(1))
    return 1;
  // The offset is negative where the first lanes are off, as in a
  // concatenation.
  Size divisor = commonDivisor(form->offset, indices.constant(target.lanes));
  return std::abs(divisor.asConstant().value_or(1));
}

Value KernelEmitter::load(const Address &address, Type elementType,
                          const Lanes &lanes) {
  Value pointer = pointerTo(address, elementType);
  if (!indices.variesAcrossLanes(address.offset))
    return loadScalar(b, pointer, elementType);
  return loadVector(b, pointer, elementType, target.lanes, lanes.mask,
                    alignedElements(address));
}

void KernelEmitter::store(Value value, const Address &address, Type elementType,
                          const Lanes &lanes) {
  Value pointer = pointerTo(address, elementType);
  if (indices.variesAcrossLanes(address.offset))
    storeVector(b, toVector(b, value, target.lanes), pointer, elementType,
                lanes.mask, alignedElements(address));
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
  when(*this, anyLane(b, isBad), [&] {
    Type integer = b.getI64Type();
    if (isa<VectorType>(index.getType()))
      index = reduceLanes(
          b, BinaryKind::Max,
          emitSelect(b, isBad, index, indices.materialize(INT64_MIN)), integer);
    // A GPU's threads share the record, and the first to claim it fills it.
    Value none = indices.materialize(0);
    Value claim = LLVM::AtomicCmpXchgOp::create(
        b, fault, none, indices.materialize(site),
        LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic);
    Value isFirst =
        LLVM::ExtractValueOp::create(b, claim, ArrayRef<int64_t>{1});
    when(*this, isFirst, [&] {
      LLVM::StoreOp::create(b, index, slotOf(b, fault, integer, 1));
      LLVM::StoreOp::create(b, extent, slotOf(b, fault, integer, 2));
    });
  });
}

void when(KernelEmitter &emitter, Value condition, function_ref<void()> body) {
  branch(emitter.b, condition, {}, [&] {
    body();
    return SmallVector<Value>();
  });
}

} // namespace raddle::codegen
