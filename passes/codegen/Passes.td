// The passes that turn kernels into code.

include "mlir/Pass/PassBase.td"

def GenerateKernelsPass : Pass<"raddle-generate-kernels", "mlir::ModuleOp"> {
  let summary = "Write each kernel as loops over vectors";
  let description = [{
    Requires: kernels as `raddle-fuse` forms them. Ensures: `module @code` has a
    function for each `plan.kernel`, each kernel states its tasks and scratch
    memory, and `plan.symbols` lists the symbols that the functions are given.
  }];
  let options = [Option<"targetName", "target", "std::string", "", "A value of `--cpu`, or a CUDA `--target`">];
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::LLVM::LLVMDialect",
    "mlir::NVVM::NVVMDialect",
    "mlir::math::MathDialect", "mlir::scf::SCFDialect", "mlir::vector::VectorDialect"
  ];
}

def LowerToLlvmPass : Pass<"raddle-lower-to-llvm", "mlir::ModuleOp"> {
  let summary = "Lower the generated functions to the LLVM dialect";
  let description = [{
    Runs on `module @code`. Ensures: it holds nothing but the LLVM and NVVM dialects.
  }];
  let dependentDialects = ["mlir::cf::ControlFlowDialect", "mlir::LLVM::LLVMDialect",
                           "mlir::ub::UBDialect", "mlir::vector::VectorDialect"];
}
