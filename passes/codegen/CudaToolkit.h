// The two parts of the CUDA toolkit that translation needs.

#ifndef RADDLE_PASSES_CODEGEN_CUDATOOLKIT_H
#define RADDLE_PASSES_CODEGEN_CUDATOOLKIT_H

#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace raddle {

/// A kernel that has too few registers, and keeps values in memory instead.
struct Spill {
  std::string kernel;
  int64_t sizeBytes;
};

struct Cubin {
  std::string bytes;
  std::vector<Spill> spills;
};

struct CudaToolkit {
  /// The toolkit that CUDA_HOME or CUDA_PATH names, or else that of the ptxas
  /// on PATH, or else /usr/local/cuda.
  static llvm::Expected<CudaToolkit> find();

  llvm::Expected<Cubin> assemble(llvm::StringRef ptx,
                                 llvm::StringRef chip) const;

  std::string ptxas;
  /// NVIDIA's mathematical functions, as LLVM bitcode.
  std::string libdevice;
};

} // namespace raddle

#endif // RADDLE_PASSES_CODEGEN_CUDATOOLKIT_H
