// Finds the integers of a one-dimensional array in NumPy's .npy format.

#ifndef RADDLE_RUNTIME_DATA_NPY_H
#define RADDLE_RUNTIME_DATA_NPY_H

#include "runtime/data/Integers.h"

namespace raddle::runtime {

struct IntegerArray {
  IntegerType type;
  std::span<const std::byte> bytes;
};

/// Whether `file` starts as a .npy file does.
bool isNpy(std::span<const std::byte> file);

/// The result points into `file`. Any other kind of array is refused.
Result<IntegerArray> readNpy(std::span<const std::byte> file);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_NPY_H
