// Sorts, histograms, and the grouped products that follow them in a mixture of
// experts.

#include "dialects/graph/RoutingOps.h"
#include "frontend/common/Sorting.h"
#include "frontend/torch/Rules.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;

static Sorted sortWhole(Node &node, ModelBuilder &b) {
  node.ignore({"stable"});
  Value x = node.tensor("self");
  return sort(b, x, node.integer("dim", -1), node.flag("descending"));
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
  if (low >= high)
    throw Unsupported("it takes its range from the data; give min and max");
  Size elements = typeOf(x).getNumElements();

  Value bins = asIntegers(b, x);
  if (bins && low == 0 && high == static_cast<double>(count - 1) &&
      count <= kMostExactBins) {
    bins = b.reshape(bins, elements);
  } else {
    x = b.reshape(b.detach(x), elements);
    x = elementTypeOf(x).isInteger() ? b.cast(x, b.getF64Type()) : b.widen(x);
    Value first = b.splatLike(x, low), last = b.splatLike(x, high);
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

/// PyTorch would lengthen the result for a greater number. Here it fails the
/// run.
static Results importBincount(Node &node, ModelBuilder &b) {
  Size count = node.optionalSize("minlength");
  if (!count || count.is(0))
    throw Unsupported("its length depends on the data; give a minlength that "
                      "exceeds every element");
  Value bins = b.gather(b.iota(count), node.tensor("self"), 0, /*wraps=*/false);
  return b.cast(histogram(b, bins, count,
                          node.optionalOperand("weights", node.resultType())),
                node.resultType());
}

static Results importGroupedProduct(Node &node, ModelBuilder &b) {
  bool isAten = node.has("self");
  Value lhs = node.operand(isAten ? "self" : "input", node.resultType());
  Value rhs = node.operand(isAten ? "mat2" : "weight", node.resultType());
  node.ignore({"out_dtype"});
  if (!node.has("offs"))
    return b.matmul(lhs, rhs);
  Value ends = node.operand("offs", b.getI64Type());
  size_t rank = shapeOf(rhs).size();
  if (shapeOf(lhs).size() != 2 || rank < 2 || rank > 3 ||
      shapeOf(ends).size() != 1 || !isa<FloatType>(node.resultType()))
    throw Unsupported("its left side is not one matrix of floats");
  b.requireEqual(shapeOf(lhs)[1], typeOf(rhs).getDim(-2));
  if (rank == 2)
    return Value(GroupedOuterOp::create(b, lhs, rhs, ends));
  b.requireEqual(shapeOf(rhs)[0], shapeOf(ends)[0]);
  return Value(GroupedMatmulOp::create(b, lhs, rhs, ends));
}

constexpr Rule kRules[] = {
    {"sort", importSort},
    {"argsort", importArgsort},
    {"topk", importTopK},
    {"histc", importHistc},
    {"bincount", importBincount},
    {"_grouped_mm transformers.grouped_mm_fallback", importGroupedProduct},
};

ArrayRef<Rule> sortingRules() { return kRules; }

} // namespace raddle::frontend::pt2
