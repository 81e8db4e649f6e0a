// Makes Raddle's dialects and passes known to MLIR.

#include "passes/Registration.h"

#include "dialects/dist/Ops.h"
#include "dialects/graph/gradients/Adjoints.h"
#include "dialects/plan/Ops.h"
#include "passes/autodiff/Passes.h"
#include "passes/codegen/Passes.h"
#include "passes/decode/Passes.h"
#include "passes/fuse/Passes.h"
#include "passes/partition/Passes.h"
#include "passes/quantize/Passes.h"
#include "passes/raise/Passes.h"
#include "passes/schedule/Passes.h"
#include "passes/search/Passes.h"
#include "passes/stage/Passes.h"
#include "passes/train/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

namespace raddle {

void registerDialects(DialectRegistry &registry) {
  registry.insert<graph::GraphDialect>();
  registry.insert<dist::DistDialect>();
  registry.insert<plan::PlanDialect>();
  graph::registerGradients(registry);
  registerCollectiveGradients(registry);
  registry.insert<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect,
                  vector::VectorDialect>();
}

void registerPasses() {
  registerTransformsPasses();
  registerRaisePasses();
  registerDecodePasses();
  registerSearchPasses();
  registerPartitionPasses();
  registerAutodiffPasses();
  registerQuantizePasses();
  registerFusePasses();
  registerCodegenPasses();
  registerSchedulePasses();
  registerStagePasses();
  registerTrainPasses();
}

} // namespace raddle
