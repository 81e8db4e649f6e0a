// Counts a model's operations and dimensions as they are built.

#include "frontend/common/ModelLimits.h"

#include "llvm/Support/FormatVariadic.h"

#include <stdexcept>

namespace raddle::frontend {

constexpr int64_t kMaxOperations = 1 << 21;
/// The solver reasons about each part of a size anew at each node.
constexpr size_t kMaxSizeParts = 2048;
constexpr size_t kMaxRank = 64; // As in PyTorch and NumPy.

void ModelLimits::checkOperations(int64_t count) {
  if (count > kMaxOperations)
    throw std::length_error(
        llvm::formatv(
            "with its functions and loops written out, the model is past the "
            "limit of {0} operations; translate it in parts",
            kMaxOperations)
            .str());
}

void ModelLimits::checkRank(size_t rank) {
  if (rank > kMaxRank)
    throw std::length_error(
        llvm::formatv(
            "a tensor has {0} dimensions, which is past the limit of {1}", rank,
            kMaxRank)
            .str());
}

void ModelLimits::checkParts(Size size) {
  Shape parts{size};
  for (size_t next = 0; next < parts.size(); ++next) {
    parts.append(parts[next].getOperands().begin(),
                 parts[next].getOperands().end());
    if (parts.size() > kMaxSizeParts)
      throw std::length_error(
          llvm::formatv("a size is past the limit of {0} parts; fix the "
                        "inputs' shapes with --shape",
                        kMaxSizeParts)
              .str());
  }
}

void ModelLimits::notifyOperationInserted(Operation *op,
                                          OpBuilder::InsertPoint) {
  checkOperations(++operations);
  for (Type type : op->getResultTypes())
    checkRank(cast<graph::TensorType>(type).getShape().size());
}

} // namespace raddle::frontend
