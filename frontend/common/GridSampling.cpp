// A weighted sum of gathers, one for each combination of the axes' taps.

#include "frontend/common/GridSampling.h"

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

namespace {
struct Tap {
  SmallVector<Value> indices;
  Value weight, isInside;
};

struct GridAxis {
  /// Moves a position that lies outside to where the padding reads.
  Value confine(Value position) const {
    if (padding == GridPadding::Zeros)
      return position;
    Value last = b.add(length, -1);
    if (padding == GridPadding::Reflection) {
      double edge = alignsCorners ? 0 : -0.5;
      Value span =
          alignsCorners ? clip(b, last, b.splatLike(last, 1), {}) : length;
      Value phase = floorRemainder(b, b.add(position, -edge), b.mul(span, 2));
      position =
          b.add(b.sub(span, b.unary(UnaryKind::Abs, b.sub(phase, span))), edge);
    }
    return saturate(b, position, b.splatLike(position, 0), last);
  }

  Tap tapAt(Value position, Value weight) const {
    Value zero = b.splatLike(position, 0);
    Value isAbove = b.compare(Predicate::Ge, position, zero);
    Value isInside = b.binary(BinaryKind::And, isAbove,
                              b.compare(Predicate::Lt, position, length));
    return {{b.cast(b.select(isInside, position, zero), b.getI64Type())},
            weight,
            isInside};
  }

  SmallVector<Tap> tapsOf(Value coordinate, GridMode mode) const {
    Value unit = b.mul(b.add(coordinate, 1), 0.5);
    Value position = alignsCorners ? b.mul(unit, b.add(length, -1))
                                   : b.add(b.mul(unit, length), -0.5);
    if (mode != GridMode::Cubic)
      position = confine(position);
    if (mode == GridMode::Nearest)
      return {
          tapAt(b.unary(UnaryKind::Round, position), b.splatLike(position, 1))};
    Value below = b.unary(UnaryKind::Floor, position);
    std::optional<double> cubic;
    if (mode == GridMode::Cubic)
      cubic = -0.75;
    SmallVector<Tap> taps;
    for (int tap = cubic ? -1 : 0; tap <= (cubic ? 2 : 1); ++tap) {
      Value neighbour = b.add(below, tap);
      Value weight = tapWeight(b, b.sub(position, below), tap, cubic);
      taps.push_back(tapAt(cubic ? confine(neighbour) : neighbour, weight));
    }
    return taps;
  }

  ModelBuilder &b;
  Value length;
  GridPadding padding;
  bool alignsCorners;
};
} // namespace

Value sampleGrid(ModelBuilder &b, Value input, Value grid, GridMode mode,
                 GridPadding padding, bool alignsCorners) {
  int64_t axes = typeOf(input).getRank() - 2;
  if (axes < 1 || axes > 3 || typeOf(grid).getRank() != axes + 2 ||
      !isa<FloatType>(elementTypeOf(input)))
    throw BuildError("cannot sample " + formatShape(shapeOf(input)) + " at " +
                     formatShape(shapeOf(grid)));
  b.requireEqual(shapeOf(grid).back(), b.size(axes));
  b.requireEqual(shapeOf(grid).front(), shapeOf(input).front());
  Value pixels = b.moveDim(b.widen(input), 1, -1);
  Type type = elementTypeOf(pixels);
  Shape points(shapeOf(grid).drop_back());

  SmallVector<Tap> taps = {{{b.iota(points, 0)},
                            b.splat(1.0, type, points),
                            b.splatInteger(1, b.getI1Type(), points)}};
  for (int64_t axis : llvm::seq(axes)) {
    GridAxis along{b, b.cast(b.sizeValue(shapeOf(input)[2 + axis]), type),
                   padding, alignsCorners};
    SmallVector<Tap> own = along.tapsOf(
        b.cast(selectIndex(b, grid, -1, b.size(axes - 1 - axis)), type), mode);
    for (const Tap &earlier : std::exchange(taps, {}))
      for (const Tap &tap : own) {
        Tap &joined = taps.emplace_back(earlier);
        joined.indices.append(tap.indices);
        joined.weight = b.mul(earlier.weight, tap.weight);
        joined.isInside =
            b.binary(BinaryKind::And, earlier.isInside, tap.isInside);
      }
  }
  Value sum;
  for (const Tap &tap : taps) {
    Value term = b.gather(pixels, tap.indices, 0, /*wraps=*/false);
    term = b.mul(term, b.unsqueeze(tap.weight, -1));
    term = b.select(b.unsqueeze(tap.isInside, -1), term, b.splatLike(term, 0));
    sum = sum ? b.add(sum, term) : term;
  }
  return b.cast(b.moveDim(sum, -1, 1), elementTypeOf(input));
}

} // namespace raddle::frontend
