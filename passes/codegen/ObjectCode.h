// From generated kernels to a shared library.

#ifndef RADDLE_PASSES_CODEGEN_OBJECTCODE_H
#define RADDLE_PASSES_CODEGEN_OBJECTCODE_H

#include "dialects/graph/Types.h"
#include "passes/codegen/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// The module that `raddle-generate-kernels` nests in the program. It has one
/// function for each kernel, under the kernel's name.
constexpr StringLiteral kCodeModuleName = "code";
/// On the program, from the same pass: the symbols that kernels are given, as
/// sizes, in order. These are all the symbols of the program.
constexpr StringLiteral kSymbolsAttr = "plan.symbols";

/// Optimises, compiles and links `code`, which is in the LLVM dialect.
llvm::Expected<std::string> buildSharedLibrary(ModuleOp code,
                                               const Target &target);

} // namespace raddle

#endif // RADDLE_PASSES_CODEGEN_OBJECTCODE_H
