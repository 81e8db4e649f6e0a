// An operation graph of cuDNN: what it means, and whether an engine runs it.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_CUDNNGRAPH_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_CUDNNGRAPH_H

#include "runtime/device/emulator/CudnnDescriptor.h"
#include "runtime/device/emulator/DenseMath.h"

namespace raddle::emulator {

struct CudnnTensor : Strided {
  bool operator==(const CudnnTensor &) const = default;

  int64_t uid;
  int64_t alignmentBytes;
  bool isVirtual;
  bool isByValue;
};

struct CudnnOperation {
  /// Errors are `InvalidArgument` for what cuDNN calls a bad parameter.
  static Result<CudnnOperation> parse(const CudnnDescriptor &descriptor);
  Dense evaluate(const std::vector<const Dense *> &values) const;

  enum Kind { Convolution, Matmul, Pointwise, Reduction };
  Kind kind;
  /// The pointwise mode, the reduction's operator or the convolution's mode.
  int mode = 0;
  cudnnDataType_t computeType;
  CudnnDescriptor settings;
  std::vector<CudnnTensor> inputs;
  CudnnTensor output;
};

Result<CudnnTensor> parseCudnnTensor(const CudnnDescriptor &descriptor);

struct CudnnGraph {
  static Result<CudnnGraph> parse(const CudnnDescriptor &descriptor);

  /// Null for an input of the graph.
  const CudnnOperation *producerOf(const CudnnTensor &tensor) const;

  /// Succeeds only for the patterns that cuDNN documents an engine for.
  Status checkSupported() const;

  /// Takes by-value tensors in `values`, and the others' `data` from `tensors`.
  Status run(std::map<int64_t, Dense> values) const;

  /// Each comes after those that produce its inputs.
  std::vector<CudnnOperation> operations;
  std::map<int64_t, CudnnTensor> tensors;
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_CUDNNGRAPH_H
