// Stops the import of a model that is larger than any real one.

#ifndef RADDLE_FRONTEND_COMMON_MODELLIMITS_H
#define RADDLE_FRONTEND_COMMON_MODELLIMITS_H

#include "dialects/graph/Types.h"

#include "mlir/IR/Builders.h"

namespace raddle::frontend {

/// Watches a builder. It throws `std::length_error`, since an importer goes on
/// to the next node after a `BuildError`.
class ModelLimits : public OpBuilder::Listener {
public:
  static void checkOperations(int64_t count);
  static void checkRank(size_t rank);
  static void checkParts(Size size);

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override;

private:
  int64_t operations = 0;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_MODELLIMITS_H
