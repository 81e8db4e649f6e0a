// New tensors, copies and conversions.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

/// The shape is `size`, or else that of `self`.
static Value filled(Node &node, ModelBuilder &b, Value scalar) {
  node.ignore({"self", "stride", "physical_layout"});
  Shape shape = node.has("size") ? node.sizes("size")
                                 : Shape(shapeOf(node.tensor("self")));
  for (Size extent : shape)
    b.requireNonNegative(extent);
  if (auto constant = scalar.getDefiningOp<SplatOp>())
    return b.splat(constant.getValue(), shape);
  return b.broadcast(scalar, shape);
}

template <int value>
static Results importFilledWith(Node &node, ModelBuilder &b) {
  return filled(node, b, b.splatInteger(value, node.resultType()));
}

static Results importFull(Node &node, ModelBuilder &b) {
  return filled(node, b,
                node.operand(node.has("value") ? "value" : "fill_value",
                             node.resultType()));
}

static Results importScalarTensor(Node &node, ModelBuilder &) {
  return node.operand("s", node.resultType());
}

static Results importArange(Node &node, ModelBuilder &b) {
  Scalar start = node.has("start") ? node.scalar("start") : b.size(0);
  Scalar step = node.has("step") ? node.scalar("step") : b.size(1);
  Scalar end = node.scalar("end");
  Type type = node.resultType();
  auto isInteger = [](const Scalar &x) {
    return !std::holds_alternative<Real>(x);
  };
  if (isInteger(start) && isInteger(end) && isInteger(step) &&
      toConstant(b, step))
    return arange(b, toSize(b, start), toSize(b, end), node.integer("step", 1),
                  type);

  Scalar steps = call(b, "truediv", {call(b, "sub", {end, start}), step});
  Size count = toSize(b, call(b, "ceil", steps));
  b.requireNonNegative(count);
  Type wide = b.getF64Type();
  Value indices = b.cast(b.iota(count), wide);
  Value offsets = b.mul(indices, toTensor(b, step, wide));
  return b.cast(b.add(offsets, toTensor(b, start, wide)), type);
}

static Value evenlySpaced(Node &node, ModelBuilder &b) {
  Type wide = b.getF64Type();
  Size steps = node.size("steps");
  Value start = node.operand("start", wide), end = node.operand("end", wide);
  Value indices = b.cast(b.iota(steps), wide);
  Value offsets = b.mul(indices, b.sub(end, start));
  offsets = b.div(offsets, toTensor(b, maxOf(steps - 1, 1), wide));
  return b.add(start, offsets);
}

static Results importLinspace(Node &node, ModelBuilder &b) {
  return b.cast(evenlySpaced(node, b), node.resultType());
}

static Results importLogspace(Node &node, ModelBuilder &b) {
  Value base = b.splat(node.number("base", 10), b.getF64Type());
  return b.cast(b.binary(BinaryKind::Pow, base, evenlySpaced(node, b)),
                node.resultType());
}

static Results importWindow(Node &node, ModelBuilder &b) {
  StringRef kind = node.name();
  SmallVector<double, 3> terms = {0.5, 0.5};
  if (kind == "hamming_window")
    terms = {node.number("alpha", 0.54), node.number("beta", 0.46)};
  if (kind == "blackman_window")
    terms = {0.42, 0.5, 0.08};
  Size length = node.size("window_length");
  Value window = cosineWindow(b, length, node.flag("periodic", true), terms);
  return b.cast(length.is(1) ? b.splatLike(window, 1) : window,
                node.resultType());
}

static Value identity(ModelBuilder &b, ArrayRef<Size> shape, Type type) {
  Value rows = b.iota(shape, 0);
  return b.cast(b.compare(Predicate::Eq, rows, b.iota(shape, 1)), type);
}

static Results importEye(Node &node, ModelBuilder &b) {
  return identity(b, {node.size("n"), node.size(node.has("m") ? "m" : "n")},
                  node.resultType());
}

static Results importOneHot(Node &node, ModelBuilder &b) {
  Value labels = node.tensor("self");
  Size classes = node.optionalSize("num_classes");
  if (!classes || classes.is(-1))
    classes = b.bindSize(b.reduce(ReduceKind::Max, flatten(b, labels), 0),
                         "the greatest class", 1) +
              1;
  // A look-up, unlike a comparison, refuses a class that is out of range.
  return b.gather(identity(b, {classes, classes}, node.resultType()), {labels},
                  0, false);
}

static Results importConversion(Node &node, ModelBuilder &) {
  node.ignore({"other"});
  return node.operand("self", node.resultType());
}

static Results importDetach(Node &node, ModelBuilder &b) {
  return b.detach(node.tensor("self"));
}

static Results importCopy(Node &node, ModelBuilder &b) {
  Value source = node.operand("src", node.resultType());
  return b.broadcast(source, shapeOf(node.tensor("self")));
}

constexpr Rule kRules[] = {
    {"zeros zeros_like new_zeros zero", importFilledWith<0>},
    // Zeros keep the result the same from run to run.
    {"empty empty_like new_empty empty_strided new_empty_strided "
     "empty_permuted",
     importFilledWith<0>},
    {"ones ones_like new_ones", importFilledWith<1>},
    {"full full_like new_full fill", importFull},
    {"scalar_tensor", importScalarTensor},
    {"arange", importArange},
    {"linspace", importLinspace},
    {"logspace", importLogspace},
    {"hann_window hamming_window blackman_window", importWindow},
    {"eye", importEye},
    {"one_hot", importOneHot},
    {"clone _to_copy conj_physical", importConversion},
    {"to type_as contiguous", importConversion, Aliasing::ViewIfPossible},
    {"detach", importDetach, Aliasing::View},
    {"alias lift_fresh resolve_conj resolve_neg conj real positive",
     importConversion, Aliasing::View},
    {"copy", importCopy},
};

ArrayRef<Rule> creationRules() { return kRules; }

} // namespace raddle::frontend::pt2
