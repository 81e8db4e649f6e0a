// The steps through LLVM that the code of every target takes.

#ifndef RADDLE_PASSES_CODEGEN_BACKEND_H
#define RADDLE_PASSES_CODEGEN_BACKEND_H

#include "dialects/graph/Types.h"
#include "passes/codegen/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace raddle::codegen {

class Backend {
public:
  explicit Backend(const Target &target);

  /// `code` is in the LLVM and NVVM dialects.
  llvm::Expected<std::unique_ptr<llvm::Module>>
  translate(ModuleOp code, llvm::LLVMContext &context) const;
  /// Gives `module` the target's triple and data layout.
  void adopt(llvm::Module &module) const;
  /// How much there is for LLVM to do.
  enum class Code : uint8_t {
    /// It has calls to inline, or loops to unroll.
    General,
    /// The schedules for a CPU have vectorised and unrolled all that should be.
    Scheduled,
  };
  void optimize(llvm::Module &module, Code code = Code::General) const;
  /// An object file, or PTX for CUDA.
  std::string emit(llvm::Module &module) const;

private:
  std::unique_ptr<llvm::TargetMachine> machine;
};

/// Compiles and links `module` for the processor `target`.
llvm::Expected<std::string> compileSharedLibrary(llvm::Module &module,
                                                 const Target &target);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_BACKEND_H
