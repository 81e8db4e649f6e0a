// Complex tensors, as pairs of real ones.

#ifndef RADDLE_FRONTEND_COMMON_COMPLEX_H
#define RADDLE_FRONTEND_COMMON_COMPLEX_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

/// Both parts have one shape and one type.
struct Complex {
  Value real, imaginary;

  template <typename Function> Complex map(Function function) const {
    Value first = function(real);
    return {first, function(imaginary)};
  }
};

/// With an imaginary part of zeros.
Complex asComplex(ModelBuilder &b, Value real);
/// From and to a last dimension of extent 2.
Complex splitPairs(ModelBuilder &b, Value pairs);
Value joinPairs(ModelBuilder &b, Complex z);

Complex polar(ModelBuilder &b, Value magnitude, Value angle);
Complex conjugate(ModelBuilder &b, Complex z);
/// With any `product` that is linear in each side, such as a matrix product.
Complex multiply(ModelBuilder &b, Complex x, Complex y,
                 function_ref<Value(Value, Value)> product);
Complex multiply(ModelBuilder &b, Complex x, Complex y);
Complex divide(ModelBuilder &b, Complex x, Complex y);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_COMPLEX_H
