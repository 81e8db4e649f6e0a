// The inputs and outputs by which the runtime steers and watches training.

#ifndef RADDLE_PASSES_TRAIN_SETTINGS_H
#define RADDLE_PASSES_TRAIN_SETTINGS_H

#include "dialects/graph/Builder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace raddle::train {

/// The length of the vector whose sum over the ranks each of them learns.
constexpr int64_t kVoteCount = 4;

/// The `f64` argument of the function at `b` that holds the setting `name`. Its
/// first use adds it to `@main` and to every routine.
Value setting(graph::Builder &b, StringRef name, ArrayRef<Size> shape = {});

/// Gives the declaration `@main` results of these types, as those settings.
void declareOutputs(ModuleOp module, ArrayRef<StringRef> names,
                    TypeRange types);

} // namespace raddle::train

#endif // RADDLE_PASSES_TRAIN_SETTINGS_H
