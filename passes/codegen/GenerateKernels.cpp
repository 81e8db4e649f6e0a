// Chooses a schedule for each kernel, and has it write the kernel's function.

#include "dialects/graph/Builder.h"
#include "passes/codegen/CudaCode.h"
#include "passes/codegen/Passes.h"
#include "passes/codegen/Schedules.h"
#include "passes/fuse/CustomCalls.h"
#include "passes/schedule/Footprint.h"
#include "runtime/device/KernelAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace raddle {
#define GEN_PASS_DEF_GENERATEKERNELSPASS
#include "passes/codegen/Passes.h.inc"

/// The symbols in every type and attribute of the program, by name.
static Shape collectSymbols(ModuleOp program) {
  llvm::SetVector<Size> symbols;
  AttrTypeWalker walker;
  walker.addWalk([&](Size size) {
    if (size.getKind() == graph::SizeKind::Symbol)
      symbols.insert(size);
  });
  program.walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    for (Type type : op->getResultTypes())
      walker.walk(type);
    for (Type type : op->getOperandTypes())
      walker.walk(type);
  });
  Shape sorted(symbols.getArrayRef());
  llvm::sort(sorted, [](Size lhs, Size rhs) {
    return lhs.getName().strref() < rhs.getName().strref();
  });
  return sorted;
}

static void chooseSchedule(codegen::KernelEmitter &emitter) {
  bool isCuda = emitter.target.isCuda;
  for (Operation &op : *emitter.kernel.getBody()) {
    if (codegen::isProduct(op))
      return isCuda ? codegen::scheduleCudaMatmul(emitter, &op)
                    : codegen::scheduleMatmul(emitter, &op);
    if (auto product = dyn_cast<plan::QuantizedMatmulOp>(op))
      return isCuda ? codegen::scheduleCudaQuantizedMatmul(emitter, product)
                    : codegen::scheduleQuantizedMatmul(emitter, product);
    if (auto rounding = dyn_cast<plan::RoundRowsOp>(op))
      return codegen::scheduleRounding(emitter, rounding);
    if (auto attention = dyn_cast<graph::AttentionOp>(op))
      return isCuda ? codegen::scheduleCudaAttention(emitter, attention)
                    : codegen::scheduleAttention(emitter, attention);
    if (auto gradient = dyn_cast<graph::AttentionGradientOp>(op)) {
      if (!llvm::equal(emitter.kernel.getYielded(), op.getResults()))
        throw graph::BuildError(
            "attention's gradient must be a kernel by itself");
      return isCuda ? codegen::scheduleCudaAttentionGradient(emitter, gradient)
                    : codegen::scheduleAttentionGradient(emitter, gradient);
    }
    if (auto write = dyn_cast<graph::CacheWriteOp>(op))
      return codegen::scheduleCacheWrite(emitter, write);
    if (auto parts = dyn_cast<graph::AttentionPartsOp>(op))
      return isCuda ? codegen::scheduleCudaAttentionParts(emitter, parts)
                    : codegen::scheduleAttentionParts(emitter, parts);
    if (auto merge = dyn_cast<graph::MergePartsOp>(op))
      return codegen::scheduleMergeParts(emitter, merge);
    if (auto cumsum = dyn_cast<graph::CumsumOp>(op))
      return codegen::scheduleCumsum(emitter, cumsum);
    if (auto sort = dyn_cast<graph::ArgsortOp>(op))
      return codegen::scheduleSort(emitter, sort);
    if (auto scatter = dyn_cast<graph::ScatterOp>(op))
      return codegen::scheduleScatter(emitter, scatter);
  }
  codegen::scheduleRows(emitter);
}

/// A copy, since the original also describes the kernel's library call.
static OwningOpRef<plan::KernelOp>
withActivationsDecomposed(plan::KernelOp kernel) {
  OwningOpRef<plan::KernelOp> copy(kernel.clone());
  for (auto op : llvm::make_early_inc_range(
           copy->getOps<graph::CompositeOpInterface>())) {
    if (!op->hasTrait<graph::Pointwise>())
      continue;
    graph::Builder b(op.getLoc(), op);
    op->getResult(0).replaceAllUsesWith(op.decompose(b));
    op.erase();
  }
  return copy;
}

/// A GPU thread moves 16 bytes at a time, of the kernel's narrowest floats.
static int64_t cudaLanes(plan::KernelOp kernel) {
  auto isHalf = [](Value tensor) {
    Type type = graph::elementTypeOf(tensor);
    return type.isF16() || type.isBF16();
  };
  return llvm::any_of(kernel.getBody()->getArguments(), isHalf) ||
                 llvm::any_of(kernel.getYielded(), isHalf)
             ? 8
             : 4;
}

/// Tensors lie side by side in one allocation, so the emulator could not
/// otherwise tell where each one ends.
static void stateBufferSizes(codegen::KernelEmitter &emitter, ModuleOp code) {
  ImplicitLocOpBuilder &b = emitter.b;
  LLVM::LLVMFuncOp bound = *LLVM::lookupOrCreateFn(
      b, code, kBoundFunction, {b.getI32Type(), b.getI64Type()},
      LLVM::LLVMVoidType::get(b.getContext()));
  SmallVector<Value> tensors(emitter.kernel.getBody()->getArguments());
  llvm::append_range(tensors, emitter.kernel.getYielded());
  for (auto [number, tensor] : llvm::enumerate(tensors)) {
    Value parameter = codegen::number(b, b.getI32Type(), double(number));
    Size bytes = schedule::sizeBytes(graph::typeOf(tensor));
    LLVM::CallOp::create(
        b, bound, ValueRange{parameter, emitter.indices.materialize(bytes)});
  }
}

namespace {
struct Generated {
  LLVM::LLVMFuncOp function;
  Size tasks, scratchBytes;
  int64_t threads;
};
} // namespace

static Generated generateFunction(plan::KernelOp kernel, const Twine &name,
                                  ModuleOp code, Target target,
                                  ArrayRef<Size> symbols) {
  if (target.isCuda)
    target.lanes = cudaLanes(kernel);
  auto builder = OpBuilder::atBlockEnd(code.getBody());
  auto function = LLVM::LLVMFuncOp::create(
      builder, kernel.getLoc(), name.str(),
      codegen::kernelFunctionType(kernel, target, symbols.size()));
  OwningOpRef<plan::KernelOp> primitive = withActivationsDecomposed(kernel);
  codegen::KernelEmitter emitter(*primitive, function, target, symbols);
  if (target.isEmulated)
    stateBufferSizes(emitter, code);
  if (llvm::all_of(kernel.getYielded(), [](Value result) {
        return graph::typeOf(result).getNumElements().is(0);
      }))
    emitter.forEachTask(emitter.indices.constant(0),
                        [](const codegen::Index &) {});
  else
    chooseSchedule(emitter);
  LLVM::ReturnOp::create(emitter.b, ValueRange());
  return {function, emitter.taskCount(), emitter.scratchBytes(),
          emitter.threadCount()};
}

static bool gainsFromWidth(Operation &op) {
  return codegen::isProduct(op) ||
         isa<plan::QuantizedMatmulOp, graph::AttentionOp>(op);
}

static void generate(plan::KernelOp kernel, ModuleOp code, const Target &target,
                     ArrayRef<Size> symbols) {
  Generated plain =
      generateFunction(kernel, kernel.getSymName(), code, target, symbols);
  if (target.wide && llvm::any_of(kernel.getOps(), gainsFromWidth)) {
    Generated wide =
        generateFunction(kernel, kernel.getSymName() + runtime::kWideSuffix,
                         code, *target.wide, symbols);
    // Both get the same launch, which a narrow product may cut up otherwise.
    if (wide.tasks == plain.tasks)
      plain.scratchBytes = maxOf(plain.scratchBytes, wide.scratchBytes);
    else
      wide.function.erase();
  }
  kernel.setTasksAttr(plain.tasks);
  kernel.setScratchBytesAttr(plain.scratchBytes);
  if (target.isCuda)
    kernel.setThreads(plain.threads);
}

namespace {
struct GenerateKernels : impl::GenerateKernelsPassBase<GenerateKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp program = getOperation();
    llvm::Expected<Target> target = Target::named(targetName);
    if (!target) {
      emitError(program.getLoc(), llvm::toString(target.takeError()));
      return signalPassFailure();
    }
    Shape symbols = collectSymbols(program);
    auto builder = OpBuilder::atBlockEnd(program.getBody());
    program->setAttr(kSymbolsAttr, builder.getArrayAttr(
                                       llvm::to_vector_of<Attribute>(symbols)));
    auto code = ModuleOp::create(builder, program.getLoc(), kCodeModuleName);
    for (plan::KernelOp kernel : program.getOps<plan::KernelOp>()) {
      if (customCallOf(kernel))
        continue;
      try {
        generate(kernel, code, *target, symbols);
      } catch (const graph::BuildError &error) {
        emitError(kernel.getLoc(), error.what());
        return signalPassFailure();
      }
    }
  }
};
} // namespace

void buildCodegenPipeline(OpPassManager &passes, StringRef target) {
  passes.addPass(createGenerateKernelsPass({target.str()}));
  passes.addNestedPass<ModuleOp>(createLowerToLlvmPass());
}

} // namespace raddle
