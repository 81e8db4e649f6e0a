// The work that CUDA plans hand to cuBLASLt and cuDNN.

#ifndef RADDLE_OPS_CUDA_LIBRARIES_H
#define RADDLE_OPS_CUDA_LIBRARIES_H

#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

#include <cuda.h>

#include <functional>
#include <memory>
#include <span>

namespace raddle::ops {

/// Finds a function in a library such as "libcublasLt.so.13", which it opens on
/// first use. The error names what is missing. The emulator's stand-ins come
/// through here too.
using FunctionFinder =
    std::function<Result<void *>(const char *library, const char *function)>;

/// One launch of a kernel that has a `call`.
struct LibraryCall {
  const format::Kernel &kernel;
  /// The value of each entry of `Manifest.sizes`.
  std::span<const int64_t> sizes;
  /// Device addresses: the step's reads and then its writes.
  std::span<void *const> buffers;
};

/// The libraries' handles, and their plans for the shapes seen lately. Use it
/// on one thread, with its CUDA context current.
class Libraries {
public:
  /// Nothing is opened until a call needs it.
  static std::unique_ptr<Libraries> create(FunctionFinder find,
                                           int computeCapability);
  virtual ~Libraries() = default;

  /// What a call may use of the workspace, which is aligned to 256 bytes.
  static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

  /// A library's choice for one call. It depends on the buffers' alignment but
  /// not on their addresses, and must outlive any CUDA graph that captured it.
  class Prepared {
  public:
    virtual ~Prepared() = default;
    /// Only enqueues work, so it may be captured.
    virtual Status enqueue(std::span<void *const> buffers, void *workspace,
                           CUstream stream) = 0;
  };

  /// Null if the library refuses the call, so that the generated kernel must
  /// run. It may load code and allocate: never call it during a capture.
  virtual Result<std::shared_ptr<Prepared>>
  prepare(const LibraryCall &call) = 0;
};

} // namespace raddle::ops

#endif // RADDLE_OPS_CUDA_LIBRARIES_H
