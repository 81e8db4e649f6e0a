// Operators that make a tensor from attributes and shapes.

#include "frontend/common/Layers.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/ShapeEvaluator.h"

using namespace raddle::graph;

namespace raddle::frontend {

template <typename T>
static Value vectorOf(ModelBuilder &b, const SmallVector<T> &values,
                      Type type) {
  return b.constant(DenseElementsAttr::get(
      RankedTensorType::get(std::ssize(values), type), ArrayRef<T>(values)));
}

static Value importConstant(OnnxNode &node, ModelBuilder &b) {
  if (node.has("value"))
    return node.tensor("value");
  if (node.has("value_int"))
    return b.splatInteger(node.integer("value_int"), b.getI64Type());
  if (node.has("value_float"))
    return b.splat(node.real("value_float"), b.getF32Type());
  if (node.has("value_ints"))
    return vectorOf(b, node.integers("value_ints"), b.getI64Type());
  if (node.has("value_floats"))
    return vectorOf(b, node.reals("value_floats"), b.getF32Type());
  throw Unsupported("it holds no dense tensor of numbers");
}

static Value importConstantOfShape(OnnxNode &node, ModelBuilder &b) {
  Shape shape = node.sizes(0);
  for (Size extent : shape)
    b.requireNonNegative(extent);
  Value value = node.tensor("value");
  if (!value)
    return b.splat(0.0, b.getF32Type(), shape);
  auto splat = value.getDefiningOp<SplatOp>();
  if (!splat || !typeOf(value).getNumElements().is(1))
    throw BuildError("the value must have one element, and hold its data");
  return b.splat(splat.getValue(), shape);
}

static Value importShape(OnnxNode &node, ModelBuilder &b) {
  int64_t rank = node.rank();
  auto bound = [&](StringRef name, int64_t fallback) {
    int64_t dim = node.integer(name, fallback);
    return std::clamp<int64_t>(dim < 0 ? dim + rank : dim, 0, rank);
  };
  int64_t start = bound("start", 0);
  int64_t count = std::max<int64_t>(bound("end", rank) - start, 0);
  return tensorOfSizes(b, shapeOf(node.input(0)).slice(start, count), count);
}

static Value importSize(OnnxNode &node, ModelBuilder &b) {
  return b.sizeValue(typeOf(node.input(0)).getNumElements());
}

static Value importRange(OnnxNode &node, ModelBuilder &b) {
  node.ignore("stash_type");
  Type type = elementTypeOf(node.input(0));
  bool areWhole =
      node.knownSizes(0) && node.knownSizes(1) && node.knownSizes(2);
  if (!areWhole && node.areConstants())
    return arange(b, node.realConstant(0), node.realConstant(1),
                  node.realConstant(2), type);
  if (!areWhole) {
    auto number = [&](size_t i, Type wanted) {
      return b.reshape(b.cast(node.input(i), wanted), {});
    };
    Type wide = isa<FloatType>(type) ? Type(b.getF64Type()) : b.getI64Type();
    Value start = number(0, wide), step = number(2, wide);
    Value back = b.sub(start, number(1, wide));
    Value fewest = isa<FloatType>(type)
                       ? b.unary(UnaryKind::Floor, b.div(back, step))
                       : floorDivide(b, back, step);
    Size count = b.bindSize(relu(b, b.unary(UnaryKind::Neg, fewest)),
                            "the length of a range", 2);
    return b.cast(b.add(b.mul(b.cast(b.iota(count), wide), step), start), type);
  }
  Size start = node.size(0), end = node.size(1);
  int64_t step = node.constant(2);
  // Where PyTorch fails, ONNX gives an empty range.
  return arange(b, start,
                b.resolve(step > 0 ? maxOf(end, start) : minOf(end, start)),
                step, type);
}

static Value importEyeLike(OnnxNode &node, ModelBuilder &b) {
  if (node.rank() != 2)
    throw BuildError("the input must be a matrix");
  ArrayRef<Size> shape = shapeOf(node.input(0));
  Value diagonal = b.sub(b.iota(shape, 1), b.iota(shape, 0));
  Value isOne = b.compare(Predicate::Eq, diagonal,
                          b.splatInteger(node.integer("k"), b.getI64Type()));
  return b.cast(isOne, node.has("dtype") ? node.elementType("dtype")
                                         : elementTypeOf(node.input(0)));
}

template <bool isNormal>
static Value importRandom(OnnxNode &node, ModelBuilder &b) {
  node.ignore("seed"); // The plan takes its own.
  Value like = node.input(0);
  Shape shape = like ? Shape(shapeOf(like))
                     : constantShape(b.getContext(), node.integers("shape"));
  double offset = node.real(isNormal ? "mean" : "low");
  double scale =
      isNormal ? node.real("scale", 1) : node.real("high", 1) - offset;
  Value random = b.add(
      b.mul(isNormal ? normalRandom(b, shape) : uniformRandom(b, shape), scale),
      offset);
  return b.cast(random, node.has("dtype") ? node.elementType("dtype")
                        : like            ? elementTypeOf(like)
                                          : b.getF32Type());
}

constexpr OnnxRule kRules[] = {
    {"Constant", importConstant},
    {"ConstantOfShape", importConstantOfShape},
    {"Shape", importShape},
    {"Size", importSize},
    {"Range", importRange},
    {"EyeLike", importEyeLike},
    {"RandomUniform", importRandom<false>},
    {"RandomUniformLike", importRandom<false>},
    {"RandomNormal", importRandom<true>},
    {"RandomNormalLike", importRandom<true>},
};

ArrayRef<OnnxRule> onnxSourceRules() { return kRules; }

} // namespace raddle::frontend
