// Evaluates the Python expressions in which a program states its sizes.

#ifndef RADDLE_FRONTEND_TORCH_EXPRESSION_H
#define RADDLE_FRONTEND_TORCH_EXPRESSION_H

#include "frontend/torch/Scalar.h"

namespace raddle::frontend::pt2 {

/// What the names in an expression stand for. Either may throw.
struct Vocabulary {
  /// `s7`, which SymPy's `srepr` writes as `Symbol('s7', positive=True)`.
  function_ref<Size(StringRef name)> symbol;
  /// `L['past'][0].size()[2]` has the path ("past", "0"), the property "size"
  /// and the index 2. Null where an expression may not mention inputs.
  function_ref<Size(ArrayRef<StringRef> path, StringRef property,
                    int64_t index)>
      input;
};

/// Reads all three of a program's notations: SymPy's `srepr` for shapes, infix
/// for ranges, and Python for guards. Throws `graph::BuildError` for the rest.
Scalar evaluateExpression(ModelBuilder &b, StringRef text,
                          const Vocabulary &vocabulary);

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_EXPRESSION_H
