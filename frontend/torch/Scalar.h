// Python's numbers and truth values, which may depend on the inputs' sizes.

#ifndef RADDLE_FRONTEND_TORCH_SCALAR_H
#define RADDLE_FRONTEND_TORCH_SCALAR_H

#include "frontend/common/ModelBuilder.h"

#include <variant>

namespace raddle::frontend::pt2 {

/// Holds where `slack >= 0`.
struct Condition {
  Size slack;
  /// If they are not null, the condition is that these two are equal.
  Size lhs, rhs;
};

struct Real {
  /// An `f64` scalar, or null if the number is `constant`.
  Value value;
  double constant = 0;
  /// If they are not null, the number is their quotient, so that rounding it to
  /// an integer gives a size.
  Size numerator, denominator;
};

/// A Python bool, int or float, in the order of PyTorch's type promotion.
using Scalar = std::variant<Condition, Size, Real>;

Scalar boolScalar(ModelBuilder &b, bool truth);
Scalar floatScalar(ModelBuilder &b, double number);

/// Whether `call` knows this function: one of Python's `operator` and `math`
/// modules, of PyTorch's `sym_` functions, or of SymPy's, without its module.
bool isScalarFunction(StringRef name);
Scalar call(ModelBuilder &b, StringRef function, ArrayRef<Scalar> arguments);

/// Throws for a float.
Size toSize(ModelBuilder &b, const Scalar &scalar);
/// The value, if it is the same for all inputs.
std::optional<double> toConstant(ModelBuilder &b, const Scalar &scalar);
/// A tensor of rank 0.
Value toTensor(ModelBuilder &b, const Scalar &scalar, Type elementType);

/// In the type that `torch.as_tensor` would give it.
Value toTensor(ModelBuilder &b, const Scalar &scalar);

/// Makes `truth` a precondition of the model.
void require(ModelBuilder &b, const Scalar &truth, const Twine &message);

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_SCALAR_H
