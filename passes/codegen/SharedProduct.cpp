// Puts a block product in a function, which every kernel that differs only in
// its sizes calls. Products are most of the code that LLVM has to compile.

#include "passes/codegen/BlockProduct.h"

#include "runtime/device/KernelAbi.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::codegen {

/// A depth that is known to be a multiple of this needs no remainder.
constexpr int64_t kDepthUnit = 4;

/// Whatever of a product is passed to its function. `lhs` is its first row.
static void forEachArgument(BlockProduct &product, Value &lhs, Size &lhsStride,
                            function_ref<void(Value &)> onPointer,
                            function_ref<void(Size &)> onSize) {
  onPointer(lhs);
  onPointer(product.sums.base);
  if (!product.rows.is(1))
    onSize(product.rows);
  for (Size *size : {&product.depth, &lhsStride, &product.sums.stride})
    onSize(*size);
  for (MemoryBlock &block : product.rhs)
    onPointer(block.base);
  llvm::for_each(product.upcoming, onPointer);
  for (Runs &runs : product.scattered) {
    onPointer(runs.first);
    onSize(runs.count);
    onSize(runs.strideBytes);
  }
  if (product.lhsAhead)
    onSize(product.lhsAhead);
  if (product.carry) {
    onPointer(product.carry->block.base);
    for (Size *size : {&product.carry->block.stride, &product.carry->resumes,
                       &product.carry->pauses})
      onSize(*size);
  }
  if (product.stream) {
    onSize(product.stream->endBytes);
    onSize(product.stream->gapBytes);
  }
}

/// It states all the rest, so equal names mean equal code.
static std::string nameOf(const BlockProduct &product, int64_t depthUnit) {
  std::string name = llvm::formatv("product.{0}x{1}.by{2}", product.width,
                                   product.sums.elementType, depthUnit);
  for (const MemoryBlock &block : product.rhs)
    name +=
        llvm::formatv(".{0}x{1}", block.stride.getValue(), block.elementType);
  for (const Runs &runs : product.scattered)
    name += llvm::formatv(".runs{0}", runs.sizeBytes);
  for (auto [has, word] : {std::pair(product.accumulates, ".adds"),
                           {!product.upcoming.empty(), ".next"},
                           {bool(product.lhsAhead), ".ahead"},
                           {product.carry.has_value(), ".carry"},
                           {product.rows.is(1), ".row"},
                           {product.stream.has_value(), ".stream"}})
    name += has ? word : "";
  return name;
}

static void define(LLVM::LLVMFuncOp function, const Target &target,
                   BlockProduct product, int64_t depthUnit) {
  OpBuilder b(function.getContext());
  BlockArgument *next = function.addEntryBlock(b)->args_begin();
  DenseMap<Size, Value> symbols;
  Value lhs;
  Size lhsStride;
  forEachArgument(
      product, lhs, lhsStride, [&](Value &pointer) { pointer = *next++; },
      [&](Size &size) {
        size = graph::symbolSize(b.getContext(),
                                 "argument" + Twine(next->getArgNumber()));
        symbols[size] = *next++;
      });
  KernelEmitter emitter(function, target, std::move(symbols));
  MemoryBlock rows{lhs, product.sums.elementType, lhsStride};
  auto lhsRow = [&](Size row) {
    return rows.pointer(emitter, row, emitter.indices.constant(0));
  };
  product.lhsRow = lhsRow;
  product.depth = product.depth * depthUnit;
  emitBlockProduct(emitter, product);
  LLVM::ReturnOp::create(emitter.b, ValueRange());
}

void callBlockProduct(KernelEmitter &emitter, BlockProduct product,
                      Size lhsStride) {
  ImplicitLocOpBuilder &b = emitter.b;
  int64_t depthUnit = mod(product.depth, kDepthUnit).is(0) ? kDepthUnit : 1;
  product.depth = floorDiv(product.depth, depthUnit);
  // The function takes its sizes for symbols, which are never negative.
  if (product.stream)
    product.stream->endBytes = maxOf(product.stream->endBytes, 0);
  Value lhs = product.lhsRow(emitter.indices.constant(0));
  SmallVector<Value> arguments;
  forEachArgument(
      product, lhs, lhsStride,
      [&](Value &pointer) { arguments.push_back(pointer); },
      [&](Size &size) {
        arguments.push_back(emitter.indices.materialize(size));
      });

  auto caller =
      b.getInsertionBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>();
  auto code = caller->getParentOfType<ModuleOp>();
  std::string name = nameOf(product, depthUnit);
  if (caller.getName().ends_with(runtime::kWideSuffix))
    name += runtime::kWideSuffix;
  auto function = code.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!function) {
    auto atEnd = OpBuilder::atBlockEnd(code.getBody());
    function = LLVM::LLVMFuncOp::create(
        atEnd, b.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            LLVM::LLVMVoidType::get(b.getContext()),
            llvm::to_vector(ValueRange(arguments).getTypes())));
    function.setVisibility_(LLVM::Visibility::Hidden);
    define(function, emitter.target, product, depthUnit);
  }
  LLVM::CallOp::create(b, function, arguments);
}

} // namespace raddle::codegen
