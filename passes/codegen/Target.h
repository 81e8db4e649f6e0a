// What code generation needs to know about a chip.

#ifndef RADDLE_PASSES_CODEGEN_TARGET_H
#define RADDLE_PASSES_CODEGEN_TARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>
#include <vector>

namespace raddle {

struct Target {
  /// `name` is one of LLVM's x86-64 or AArch64 processors, "native" for this
  /// machine's, or empty for the portable default of this machine's kind.
  static llvm::Expected<Target> forCpu(llvm::StringRef name);
  /// "cuda:sm_90" or another chip, "cuda-emulated", or a name for `forCpu`.
  static llvm::Expected<Target> named(llvm::StringRef name);

  /// A task is a block of threads, and not a stretch of one thread's time.
  bool isCuda = false;
  /// The CUDA kernels are built for this machine, to be tested there.
  bool isEmulated = false;

  std::string triple;
  /// LLVM's name for the processor, such as "znver3" or "sm_90".
  std::string cpu;
  /// The extensions that generated code may use, by LLVM's names.
  std::vector<std::string> features;

  /// The f32 elements in a vector register. Every type uses this many lanes.
  int64_t lanes = 4;

  /// The block of a matrix product that stays in registers.
  int64_t tileRows = 4;
  int64_t tileColumns = 8;
  /// Constant right-hand sides are stored in panels this wide: a multiple of
  /// `lanes`, and a divisor of `tileColumns`.
  int64_t panelColumns = 8;

  /// If set, each matrix product is also built for this target, over the same
  /// panels, and runs that way where it can. The results are the same.
  std::shared_ptr<const Target> wide;
};

} // namespace raddle

#endif // RADDLE_PASSES_CODEGEN_TARGET_H
