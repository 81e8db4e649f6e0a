// Fourier transforms and what goes with them. A last dimension of 1 or 2 holds
// the real part, or both.

#include "frontend/common/Fourier.h"
#include "frontend/common/Layers.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

static Complex readSignal(OnnxNode &node, ModelBuilder &b) {
  if (node.rank() < 2)
    throw BuildError("a signal needs a last dimension for its parts");
  Value x = node.input(0);
  return shapeOf(x).back().is(1) ? asComplex(b, b.squeeze(x, -1))
                                 : splitPairs(b, x);
}

template <int64_t usualAxis>
static Value importDft(OnnxNode &node, ModelBuilder &b) {
  Complex z = readSignal(node, b);
  int64_t dim = b.normalizeDim(node.input(2) ? node.constant(2)
                                             : node.integer("axis", usualAxis),
                               node.rank());
  Size own = shapeOf(z.real)[b.normalizeDim(dim, node.rank() - 1)];
  bool isInverse = node.flag("inverse"), isHalf = node.flag("onesided");
  Size length = node.input(1)         ? node.size(1)
                : isInverse && isHalf ? (own - 1) * 2
                                      : own;
  z = isInverse && isHalf ? wholeSpectrum(b, z, dim, length)
                          : withLength(b, z, dim, length);
  z = fourier(b, z, dim, isInverse);
  if (!isInverse)
    return joinPairs(b, isHalf ? firstHalf(b, z, dim) : z);
  Value result = isHalf ? b.unsqueeze(z.real, -1) : joinPairs(b, z);
  return b.div(result, b.cast(b.sizeValue(length), elementTypeOf(result)));
}

static Value importShortTime(OnnxNode &node, ModelBuilder &b) {
  Value window = node.input(2);
  if (!window && !node.input(3))
    throw BuildError("it needs a window or a frame_length");
  Size width = node.input(3) ? node.size(3) : typeOf(window).getNumElements();
  int64_t step = node.constant(1);
  Complex z = readSignal(node, b).map([&](Value part) {
    Value frames = b.windows(part, -1, width, step, 1);
    return window && splatValue(part) != 0 ? b.mul(frames, window) : frames;
  });
  z = fourier(b, z, -1, /*isInverse=*/false);
  return joinPairs(b, node.flag("onesided", true) ? firstHalf(b, z, -1) : z);
}

/// Triangles whose corners are evenly spaced in mels, and fall on whole bins.
static Value importMelWeights(OnnxNode &node, ModelBuilder &b) {
  Size count = node.size(0), length = node.size(1);
  Type wide = b.getF64Type();
  auto number = [&](size_t i) {
    return b.reshape(b.cast(node.input(i), wide), {});
  };
  auto logOf = [&](size_t i) {
    return b.unary(UnaryKind::Log1p, b.mul(number(i), 1.0 / 700));
  };
  Value low = logOf(3), step = b.div(b.sub(logOf(4), low), b.add(number(0), 2));
  auto corner = [&](double offset) {
    Value place = b.add(b.cast(b.iota(count), wide), offset);
    Value hertz =
        b.mul(b.unary(UnaryKind::Expm1, b.add(b.mul(place, step), low)), 700);
    return b.unary(UnaryKind::Floor,
                   b.div(b.mul(hertz, b.add(number(1), 1)), number(2)));
  };
  Value left = corner(0), centre = corner(1), right = corner(2);
  Value bin = b.unsqueeze(b.cast(b.iota(floorDiv(length, 2) + 1), wide), 1);
  Value rising = b.div(b.sub(bin, left), b.sub(centre, left));
  Value falling = b.div(b.sub(right, bin), b.sub(right, centre));
  Value weights =
      relu(b, b.select(b.compare(Predicate::Lt, bin, centre), rising, falling));
  weights = b.select(b.compare(Predicate::Eq, bin, centre),
                     b.splatLike(weights, 1), weights);
  return b.cast(weights, node.has("output_datatype")
                             ? node.elementType("output_datatype")
                             : b.getF32Type());
}

constexpr OnnxRule kRules[] = {
    {"DFT", importDft<1>},
    {"DFT", importDft<-2>, /*sinceOpset=*/20},
    {"STFT", importShortTime},
    {"MelWeightMatrix", importMelWeights},
};

ArrayRef<OnnxRule> onnxSignalRules() { return kRules; }

} // namespace raddle::frontend
