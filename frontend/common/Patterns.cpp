// Triangles, tilings and ranges.

#include "frontend/common/Layers.h"

#include <cmath>

namespace raddle::frontend {
using namespace graph;

Value triangle(ModelBuilder &b, Value input, Value diagonal, bool keepsUpper) {
  if (typeOf(input).getRank() < 2)
    throw BuildError("a triangle needs a matrix, but the shape is " +
                     formatShape(shapeOf(input)));
  ArrayRef<Size> matrix = shapeOf(input).take_back(2);
  Value edge = b.add(b.iota(matrix, 0), diagonal);
  Value kept = b.compare(keepsUpper ? Predicate::Ge : Predicate::Le,
                         b.iota(matrix, 1), edge);
  return b.select(kept, input, b.splatLike(input, 0));
}

Value tile(ModelBuilder &b, Value input, ArrayRef<Size> counts) {
  if (counts.size() != shapeOf(input).size())
    throw BuildError("cannot repeat " + formatShape(shapeOf(input)) + " by " +
                     formatShape(counts));
  Shape spaced, repeated, result;
  for (auto [extent, given] : llvm::zip_equal(shapeOf(input), counts)) {
    Size count = b.resolve(given);
    b.requireNonNegative(count, "a repeat count is negative");
    if (!count.is(1) && !extent.is(1)) {
      spaced.push_back(b.size(1));
      repeated.push_back(count);
    }
    spaced.push_back(extent);
    repeated.push_back(extent.is(1) ? count : extent);
    result.push_back(count * extent);
  }
  return b.reshape(b.broadcast(b.reshape(input, spaced), repeated), result);
}

Value arange(ModelBuilder &b, Size start, Size end, int64_t step,
             Type elementType) {
  if (step == 0)
    throw BuildError("a range cannot have a step of 0");
  Size distance = b.resolve(step > 0 ? end - start : start - end);
  if (b.decideNonNegative(distance) != true)
    distance = maxOf(distance, 0);
  Size stride = step > 0 ? b.size(step) : -b.size(step);
  Value result = b.iota(ceilDiv(distance, stride));
  if (step != 1)
    result = b.mul(result, b.splatInteger(step, b.getI64Type()));
  if (!start.is(0))
    result = b.add(result, b.sizeValue(start));
  return b.cast(result, elementType);
}

Value arange(ModelBuilder &b, double start, double end, double step,
             Type elementType) {
  double count = std::ceil((end - start) / step);
  if (!std::isfinite(count) || count > 0x1p62)
    throw BuildError("the range from " + std::to_string(start) + " to " +
                     std::to_string(end) + " by " + std::to_string(step) +
                     " does not end");
  Value indices = b.iota(b.size(static_cast<int64_t>(std::max(count, 0.0))));
  return b.cast(b.add(b.mul(b.cast(indices, b.getF64Type()), step), start),
                elementType);
}

Value cosineWindow(ModelBuilder &b, Size length, bool isPeriodic,
                   ArrayRef<double> terms) {
  Type type = b.getF64Type();
  Value period =
      b.cast(b.sizeValue(maxOf(isPeriodic ? length : length - 1, 1)), type);
  Value turns = b.div(b.cast(b.iota(length), type), period);
  Value sum = b.splatLike(turns, 0);
  for (auto [index, term] : llvm::enumerate(terms)) {
    Value wave =
        b.unary(UnaryKind::Cos, b.mul(turns, 2 * M_PI * double(index)));
    sum = b.add(sum, b.mul(wave, index % 2 == 0 ? term : -term));
  }
  return sum;
}

} // namespace raddle::frontend
