// Sorts and histograms.

#include "frontend/common/Layers.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"
#include "frontend/torch/Rules.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;

static Sorted sortWhole(Node &node, ModelBuilder &b) {
  node.ignore({"stable"});
  Value x = node.tensor("self");
  return sort(b, x, node.integer("dim", node.name() == "msort" ? 0 : -1),
              node.flag("descending"));
}

static Results importSort(Node &node, ModelBuilder &b) {
  Sorted sorted = sortWhole(node, b);
  return {sorted.values, sorted.indices};
}

static Results importArgsort(Node &node, ModelBuilder &b) {
  return sortWhole(node, b).indices;
}

static Results importTopK(Node &node, ModelBuilder &b) {
  node.ignore({"sorted"});
  Value x = node.tensor("self");
  Sorted top = sort(b, x, node.integer("dim", -1), node.flag("largest", true),
                    node.size("k"));
  return {top.values, top.indices};
}

/// The whole numbers in `x`, if it is known to hold nothing else.
static Value asIntegers(ModelBuilder &b, Value x) {
  if (auto cast = x.getDefiningOp<CastOp>(); cast &&
                                             isa<FloatType>(elementTypeOf(x)) &&
                                             typeOf(x).getElementBytes() >= 4)
    x = cast.getInput();
  return elementTypeOf(x).isInteger() ? b.cast(x, b.getI64Type()) : Value();
}

static Results importHistc(Node &node, ModelBuilder &b) {
  // Up to here, rounding in f32 cannot move a whole number to another bin.
  constexpr int64_t kMostExactBins = 2048;
  Value x = node.tensor("self");
  int64_t count = node.integer("bins", 100);
  double low = node.number("min", 0), high = node.number("max", 0);
  Size elements = typeOf(x).getNumElements();

  Value bins = asIntegers(b, x);
  if (bins && low == 0 && high > 0 && high == static_cast<double>(count - 1) &&
      count <= kMostExactBins) {
    bins = b.reshape(bins, elements);
  } else {
    x = b.reshape(b.detach(x), elements);
    x = elementTypeOf(x).isInteger() ? b.cast(x, b.getF64Type()) : b.widen(x);
    Value first = b.splatLike(x, low), last = b.splatLike(x, high);
    if (low == high) {
      first = b.reduce(ReduceKind::Min, x, 0);
      last = b.reduce(ReduceKind::Max, x, 0);
      Value margin =
          b.cast(b.compare(Predicate::Eq, first, last), elementTypeOf(x));
      first = b.sub(first, margin);
      last = b.add(last, margin);
    }
    Value place = b.div(b.mul(b.sub(x, first), static_cast<double>(count)),
                        b.sub(last, first));
    place = b.binary(BinaryKind::Min, place,
                     b.splatLike(x, static_cast<double>(count - 1)));
    Value isInside =
        b.binary(BinaryKind::And, b.compare(Predicate::Ge, x, first),
                 b.compare(Predicate::Le, x, last));
    bins =
        b.cast(b.select(isInside, place, b.splatLike(x, -1)), b.getI64Type());
  }
  return b.cast(histogram(b, bins, b.size(count)), node.resultType());
}

/// With a `minlength`, a greater number fails the run, though PyTorch would
/// lengthen the result: a mixture of experts needs no more, and may then train.
static Results importBincount(Node &node, ModelBuilder &b) {
  Size count = node.optionalSize("minlength");
  if (!count || count.is(0)) {
    Value most =
        b.reduce(ReduceKind::Max, node.operand("self", b.getI64Type()), 0);
    count = b.bindSize(relu(b, b.add(most, 1)), "the number of bins", 1);
  }
  Value bins = b.gather(b.iota(count), node.tensor("self"), 0, /*wraps=*/false);
  return b.cast(histogram(b, bins, count,
                          node.optionalOperand("weights", node.resultType())),
                node.resultType());
}

/// `count` bins of one width, over the range that is given or else that of `x`.
static Value evenEdges(ModelBuilder &b, Value x, Size count,
                       ArrayRef<Scalar> range) {
  Type wide = b.getF64Type();
  Value first = b.splat(0.0, wide), last = b.splat(1.0, wide);
  if (!range.empty()) {
    first = toTensor(b, range[0], wide);
    last = toTensor(b, range[1], wide);
  } else if (!shapeOf(x)[0].is(0)) {
    first = b.cast(b.reduce(ReduceKind::Min, x, 0), wide);
    last = b.cast(b.reduce(ReduceKind::Max, x, 0), wide);
  }
  Value margin =
      b.mul(b.cast(b.compare(Predicate::Eq, first, last), wide), 0.5);
  first = b.sub(first, margin);
  Value shares =
      b.div(b.cast(b.iota(count + 1), wide), b.cast(b.sizeValue(count), wide));
  return b.cast(b.add(first, b.mul(shares, b.sub(b.add(last, margin), first))),
                elementTypeOf(x));
}

static Results importHistogram(Node &node, ModelBuilder &b) {
  Value x = b.detach(node.tensor("self"));
  int64_t axes = std::ssize(node.resultShape());
  bool isPlain = node.name() == "histogram";
  x = b.reshape(x, {floorDiv(typeOf(x).getNumElements(), axes), b.size(axes)});
  SmallVector<Value> edges;
  if (node.isOverload(isPlain ? "bins_tensor" : "TensorList_bins"))
    edges = isPlain ? SmallVector<Value>{node.tensor("bins")}
                    : node.tensors("bins");
  node.ignore({"bins"}); // Otherwise they are the result's shape.
  SmallVector<Scalar> range =
      node.has("range") ? node.scalars("range") : SmallVector<Scalar>();
  if (!range.empty() && std::ssize(range) != 2 * axes)
    throw BuildError("its range must have two ends for each axis");

  Type type = elementTypeOf(x);
  Value given = node.optionalTensor("weight"), volumes = b.splat(1.0, type);
  Value weights = given ? b.reshape(given, shapeOf(x)[0])
                        : b.splat(1.0, type, shapeOf(x)[0]);
  SmallVector<Value> bins;
  for (int64_t axis : llvm::seq(axes)) {
    Value values = selectIndex(b, x, 1, b.size(axis));
    Size count = node.resultShape()[axis];
    if (std::ssize(edges) == axis)
      edges.push_back(evenEdges(b, values, count,
                                range.empty()
                                    ? ArrayRef(range)
                                    : ArrayRef(range).slice(2 * axis, 2)));
    Value lows = b.slice(edges[axis], 0, b.size(0), count),
          highs = b.slice(edges[axis], 0, b.size(1), count);
    Value isInside = b.binary(
        BinaryKind::And,
        b.compare(Predicate::Ge, values, selectIndex(b, lows, 0, b.size(0))),
        b.compare(Predicate::Le, values, selectIndex(b, highs, 0, count - 1)));
    Value bin = b.add(searchSorted(b, lows, values, /*countsEqual=*/true), -1);
    bins.push_back(b.select(isInside, bin, b.splatLike(bin, 0)));
    weights = b.select(isInside, weights, b.splatLike(weights, 0));
    volumes = b.mul(b.unsqueeze(volumes, -1), b.sub(highs, lows));
  }
  Results results{b.scatter(b.splat(0.0, type, node.resultShape()), bins, 0,
                            weights, /*accumulates=*/true)};
  if (node.flag("density"))
    results[0] = b.div(b.div(results[0], b.reduce(ReduceKind::Sum, weights, 0)),
                       volumes);
  llvm::append_range(results, edges);
  return results;
}

constexpr Rule kRules[] = {
    {"sort msort", importSort}, {"argsort", importArgsort},
    {"topk", importTopK},       {"histogram histogramdd", importHistogram},
    {"histc", importHistc},     {"bincount", importBincount},
};

ArrayRef<Rule> sortingRules() { return kRules; }

} // namespace raddle::frontend::pt2
