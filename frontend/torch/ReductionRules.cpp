// Sums, extremes, moments and norms, and the running forms of some.

#include "frontend/common/Layers.h"
#include "frontend/common/Scans.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;

namespace {
/// The arguments that reductions share. No dimensions means all of them.
struct Reduction {
  Reduction(Node &node, ModelBuilder &b, Value input)
      : b(b), input(input), dims(node.integers("dim")),
        keepsDims(node.flag("keepdim")) {
    int64_t rank = typeOf(input).getRank();
    if (dims.empty() || rank == 0)
      dims = llvm::to_vector(llvm::seq(rank));
    for (int64_t &dim : dims)
      dim = ModelBuilder::normalizeDim(dim, rank);
  }

  /// `reduced` still has all the dimensions.
  Value finish(Value reduced) const {
    return keepsDims ? reduced : dropDims(b, reduced, dims);
  }

  ModelBuilder &b;
  Value input;
  SmallVector<int64_t> dims;
  bool keepsDims;
};
} // namespace

template <ReduceKind kind>
static Results importAccumulation(Node &node, ModelBuilder &b) {
  Type type = node.resultType();
  Reduction reduction(node, b, b.widen(node.operand("self", type)));
  return reduction.finish(
      b.cast(b.reduce(kind, reduction.input, reduction.dims), type));
}

static Results importMean(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.operand("self", node.resultType()));
  return reduction.finish(b.mean(reduction.input, reduction.dims));
}

template <bool takesMean>
static Results importSkippingNan(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b,
                      b.widen(node.operand("self", node.resultType())));
  Value x = reduction.input, isMissing = isNan(b, x);
  auto sum = [&](Value terms) {
    return b.reduce(ReduceKind::Sum,
                    b.select(isMissing, b.splatLike(x, 0), terms),
                    reduction.dims);
  };
  Value result = sum(x);
  if (takesMean)
    result = b.div(result, sum(b.splatLike(x, 1)));
  return reduction.finish(b.cast(result, node.resultType()));
}

static Results importCountNonzero(Node &node, ModelBuilder &b) {
  Reduction reduction(
      node, b, b.cast(node.operand("self", b.getI1Type()), b.getI64Type()));
  return reduction.finish(
      b.reduce(ReduceKind::Sum, reduction.input, reduction.dims));
}

template <Value (*function)(ModelBuilder &, Value, ArrayRef<int64_t>)>
static Results importTruth(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.tensor("self"));
  if (node.has("dim") && node.integers("dim").empty())
    reduction.dims.clear(); // Here an empty list means no dimension.
  return reduction.finish(
      b.cast(function(b, reduction.input, reduction.dims), node.resultType()));
}

static Results importLogSumExp(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.operand("self", node.resultType()));
  return reduction.finish(logSumExp(b, reduction.input, reduction.dims));
}

template <ReduceKind kind>
static Results importArgExtreme(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.tensor("self"));
  if (reduction.dims.size() == 1)
    return reduction.finish(
        argExtreme(b, kind, reduction.input, reduction.dims.front()));
  graph::TensorType type = typeOf(reduction.input);
  Value index = argExtreme(
      b, kind, b.reshape(reduction.input, {type.getNumElements()}), 0);
  return reduction.finish(b.reshape(index, Shape(type.getRank(), b.size(1))));
}

template <ReduceKind kind>
static Results importExtreme(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.tensor("self"));
  for (int64_t dim : reduction.dims)
    b.requireNonNegative(shapeOf(reduction.input)[dim] - 1);
  Value x = reduction.input;
  Value extreme = !elementTypeOf(x).isInteger(1)
                      ? b.reduce(kind, x, reduction.dims)
                  : kind == ReduceKind::Max ? anyOf(b, x, reduction.dims)
                                            : allOf(b, x, reduction.dims);
  // An extreme that comes with its index has the gradient of that one element.
  if (node.countResults() > 1 && b.hasGradient(x))
    extreme = firstExtreme(b, kind, x, reduction.dims);
  Results results = reduction.finish(extreme);
  if (node.countResults() > 1)
    results.append(importArgExtreme<kind>(node, b));
  return results;
}

static Results importBothExtremes(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.tensor("self"));
  return {reduction.finish(
              b.reduce(ReduceKind::Min, reduction.input, reduction.dims)),
          reduction.finish(
              b.reduce(ReduceKind::Max, reduction.input, reduction.dims))};
}

template <bool takesRoot>
static Results importVariance(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, b.widen(node.tensor("self")));
  double correction = node.number("correction", node.flag("unbiased", true));
  Value spread = variance(b, reduction.input, reduction.dims, correction);
  Results results{takesRoot ? b.unary(UnaryKind::Sqrt, detachZeros(b, spread))
                            : spread};
  if (node.countResults() > 1)
    results.push_back(b.mean(reduction.input, reduction.dims));
  for (Value &result : results)
    result = reduction.finish(b.cast(result, node.resultType()));
  return results;
}

static Value vectorNorm(ModelBuilder &b, Value x, ArrayRef<int64_t> dims,
                        double order) {
  if (order == 2)
    return b.unary(
        UnaryKind::Sqrt,
        detachZeros(b, b.reduce(ReduceKind::Sum, b.mul(x, x), dims)));
  if (order == 0)
    return b.reduce(ReduceKind::Sum,
                    b.cast(b.cast(x, b.getI1Type()), elementTypeOf(x)), dims);
  Value magnitude = b.unary(UnaryKind::Abs, x);
  if (std::isinf(order))
    return b.reduce(order > 0 ? ReduceKind::Max : ReduceKind::Min, magnitude,
                    dims);
  auto power = [&](Value base, double exponent) {
    return exponent == 1 ? base
                         : b.binary(BinaryKind::Pow, detachZeros(b, base),
                                    b.splatLike(base, exponent));
  };
  return power(b.reduce(ReduceKind::Sum, power(magnitude, order), dims),
               1 / order);
}

static Results importVectorNorm(Node &node, ModelBuilder &b) {
  Type type = node.resultType();
  Reduction reduction(node, b, b.widen(node.operand("self", type)));
  double order = node.number(node.has("p") ? "p" : "ord", 2);
  return reduction.finish(
      b.cast(vectorNorm(b, reduction.input, reduction.dims, order), type));
}

static Results importLinalgNorm(Node &node, ModelBuilder &b) {
  Reduction reduction(node, b, node.tensor("self"));
  bool isOfMatrices = reduction.dims.size() == 2 && node.has("ord");
  return isOfMatrices ? importMatrixNorm(node, b) : importVectorNorm(node, b);
}

static Value distance(Node &node, ModelBuilder &b, Value difference) {
  return b.cast(vectorNorm(b, b.widen(difference), -1, node.number("p", 2)),
                node.resultType());
}

static Results importDistance(Node &node, ModelBuilder &b) {
  Value x = node.operand("self", node.resultType());
  return b.reshape(
      distance(node, b,
               flatten(b, b.sub(x, node.operand("other", node.resultType())))),
      {});
}

static Results importPairwiseDistance(Node &node, ModelBuilder &b) {
  Value x = node.tensor("x1");
  Value result = distance(
      node, b, b.add(b.sub(x, node.tensor("x2")), node.number("eps", 1e-6)));
  return node.flag("keepdim") ? result : b.squeeze(result, -1);
}

static Results importAllDistances(Node &node, ModelBuilder &b) {
  node.ignore({"compute_mode"});
  Value x = b.unsqueeze(node.tensor("x1"), -2);
  return b.squeeze(
      distance(node, b, b.sub(x, b.unsqueeze(node.tensor("x2"), -3))), -1);
}

/// Between each row and each later one.
static Results importOwnDistances(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  if (typeOf(x).getRank() != 2)
    throw BuildError("it needs a matrix");
  Size rows = extentOf(x, 0);
  Value pairs = b.iota(floorDiv(rows * (rows - 1), 2)), all = b.iota(rows);
  Value ends = b.cumsum(b.sub(b.sizeValue(rows - 1), all), 0);
  Value first = searchSorted(b, ends, pairs, /*countsEqual=*/true);
  Value second =
      b.add(b.sub(pairs, b.gather(ends, first, 0, false)), b.sizeValue(rows));
  Value earlier = b.gather(x, first, 0, false);
  return b.squeeze(
      distance(node, b, b.sub(earlier, b.gather(x, second, 0, false))), -1);
}

static Results importRenorm(Node &node, ModelBuilder &b) {
  Value x = b.widen(node.tensor("self"));
  auto dims = llvm::to_vector(llvm::seq(typeOf(x).getRank()));
  llvm::erase(dims, b.normalizeDim(node.integer("dim"), std::ssize(dims)));
  Value length = vectorNorm(b, x, dims, node.number("p"));
  Value most = node.operand("maxnorm", elementTypeOf(x));
  Value factor =
      b.select(b.compare(Predicate::Gt, length, most),
               b.div(most, b.add(length, 1e-7)), b.splatLike(length, 1));
  return b.cast(b.mul(x, factor), node.resultType());
}

static Results importCosineSimilarity(Node &node, ModelBuilder &b) {
  Value sides[] = {node.operand("x1", node.resultType()),
                   node.operand("x2", node.resultType())};
  b.broadcastTogether(sides);
  int64_t dim = node.integer("dim", 1);
  for (Value &side : sides) {
    side = b.widen(typeOf(side).getRank() == 0 ? b.unsqueeze(side, 0) : side);
    Value length = vectorNorm(b, side, {dim}, 2);
    side = b.div(side, clip(b, length,
                            b.splatLike(length, node.number("eps", 1e-8)), {}));
  }
  Value cosine = b.reduce(ReduceKind::Sum, b.mul(sides[0], sides[1]), {dim});
  return b.cast(b.squeeze(cosine, dim), node.resultType());
}

/// Scales each slice of `v` along `dim`, or all of it for -1, to the length
/// `g`.
static Results importWeightNorm(Node &node, ModelBuilder &b) {
  Value direction = b.widen(node.tensor("v")),
        length = b.widen(node.tensor("g"));
  auto dims = llvm::to_vector(llvm::seq(typeOf(direction).getRank()));
  if (int64_t dim = node.integer("dim", 0); dim != -1)
    llvm::erase(dims, b.normalizeDim(dim, std::ssize(dims)));
  Value scale = b.div(length, vectorNorm(b, direction, dims, 2));
  return b.cast(b.mul(direction, scale), node.resultType());
}

static Results importCumsum(Node &node, ModelBuilder &b) {
  Value x = node.operand("self", node.resultType());
  int64_t dim = node.integer("dim");
  return shapeOf(x).empty()
             ? x
             : b.cast(b.cumsum(b.widen(x), dim), node.resultType());
}

static Results importCumulativeProduct(Node &node, ModelBuilder &b) {
  return accumulate(b, BinaryKind::Mul, node.operand("self", node.resultType()),
                    node.integer("dim"));
}

template <Predicate wins>
static Results importCumulativeExtreme(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = node.integer("dim");
  Value places = shapeOf(x).empty() ? b.splatInteger(0, b.getI64Type())
                                    : b.iota(shapeOf(x), dim);
  Values best = associativeScan(
      b, {x, places}, dim, [&](ValueRange earlier, ValueRange later) -> Values {
        Value isLater = b.binary(BinaryKind::Or, isNan(b, later[0]),
                                 b.compare(wins, later[0], earlier[0]));
        return {b.select(isLater, later[0], earlier[0]),
                b.select(isLater, later[1], earlier[1])};
      });
  return {best[0], best[1]};
}

static Results importCumulativeLogSumExp(Node &node, ModelBuilder &b) {
  Value sums = associativeScan(
      b, b.widen(node.tensor("self")), node.integer("dim"),
      [&](ValueRange earlier, ValueRange later) -> Values {
        Value both =
            b.concat({b.unsqueeze(earlier[0], 0), b.unsqueeze(later[0], 0)}, 0);
        return {b.squeeze(logSumExp(b, both, 0), 0)};
      })[0];
  return b.cast(sums, node.resultType());
}

constexpr Rule kRules[] = {
    {"sum", importAccumulation<ReduceKind::Sum>},
    {"prod", importAccumulation<ReduceKind::Prod>},
    {"mean", importMean},
    {"nansum", importSkippingNan<false>},
    {"nanmean", importSkippingNan<true>},
    {"aminmax", importBothExtremes},
    {"count_nonzero", importCountNonzero},
    {"any", importTruth<anyOf>},
    {"all", importTruth<allOf>},
    {"logsumexp special_logsumexp", importLogSumExp},
    {"max amax", importExtreme<ReduceKind::Max>},
    {"min amin", importExtreme<ReduceKind::Min>},
    {"argmax", importArgExtreme<ReduceKind::Max>},
    {"argmin", importArgExtreme<ReduceKind::Min>},
    {"var var_mean", importVariance<false>},
    {"std std_mean", importVariance<true>},
    {"norm frobenius_norm linalg_vector_norm", importVectorNorm},
    {"linalg_norm", importLinalgNorm},
    {"dist", importDistance},
    {"pairwise_distance", importPairwiseDistance},
    {"cdist _cdist_forward", importAllDistances},
    {"pdist _pdist_forward", importOwnDistances},
    {"renorm", importRenorm},
    {"cosine_similarity", importCosineSimilarity},
    {"_weight_norm _weight_norm_interface", importWeightNorm},
    {"cumsum", importCumsum},
    {"cumprod", importCumulativeProduct},
    {"cummax", importCumulativeExtreme<Predicate::Ge>},
    {"cummin", importCumulativeExtreme<Predicate::Le>},
    {"logcumsumexp", importCumulativeLogSumExp},
};

ArrayRef<Rule> reductionRules() { return kRules; }

} // namespace raddle::frontend::pt2
