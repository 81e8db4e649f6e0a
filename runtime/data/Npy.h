// Finds the array in a file of NumPy's .npy format.

#ifndef RADDLE_RUNTIME_DATA_NPY_H
#define RADDLE_RUNTIME_DATA_NPY_H

#include "runtime/data/Integers.h"
#include "runtime/format/Tensor.h"

namespace raddle::runtime {

struct IntegerArray {
  IntegerType type;
  std::span<const std::byte> bytes;
};

/// Whether `file` starts as a .npy file does.
bool isNpy(std::span<const std::byte> file);

struct NpyTensor {
  format::ElementType type;
  format::Shape shape;
  bool isColumnMajor;
  std::span<const std::byte> bytes;
};

/// The result points into `file`.
Result<NpyTensor> readNpyTensor(std::span<const std::byte> file);

/// The same for tokens: one dimension of integers, which may be unsigned.
Result<IntegerArray> readNpy(std::span<const std::byte> file);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_NPY_H
