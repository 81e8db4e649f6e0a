// Takes long sums in stages, so that many tasks share each.

#include "dialects/graph/Builder.h"
#include "dialects/graph/Training.h"
#include "dialects/plan/Routines.h"
#include "passes/fuse/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_SPLITSUMSPASS
#include "passes/fuse/Passes.h.inc"

using namespace graph;

/// With more results than this, each task can have its own.
constexpr int64_t kFewResults = 16;
/// The terms in a partial sum of neighbours.
constexpr int64_t kRunTerms = 4096;
/// The rows in a partial sum of columns: as many streams as a prefetcher
/// follows.
constexpr int64_t kColumnTerms = 16;
/// A sum of so few partial sums is not worth another kernel.
constexpr int64_t kFewParts = 4;

static Value stored(graph::Builder &b, Value tensor) {
  return plan::BarrierOp::create(b, tensor);
}

static Value sumInStages(graph::Builder &b, Value input,
                         ArrayRef<int64_t> dims);

/// Sums the neighbouring dimensions [first, end) in parts of `terms`.
static Value sumInParts(graph::Builder &b, Value input, int64_t first,
                        int64_t end, int64_t terms) {
  Shape shape(shapeOf(input));
  Size count =
      product(b.getContext(), shapeOf(input).slice(first, end - first));
  Size parts = ceilDiv(count, terms);
  shape.erase(shape.begin() + first + 1, shape.begin() + end);
  shape[first] = count;
  input = b.reshape(input, shape);
  if (parts * terms != count)
    input = b.pad(input, first, b.size(0), parts * terms - count,
                  b.splat(0.0, elementTypeOf(input)));
  shape[first] = b.size(terms);
  shape.insert(shape.begin() + first, parts);
  Value partial =
      stored(b, b.reduce(ReduceKind::Sum, b.reshape(input, shape), first + 1));
  return parts.asConstant() ? sumInStages(b, partial, first)
                            : b.reduce(ReduceKind::Sum, partial, first);
}

/// The partial sums' sum, or null if one stage is best.
static Value trySplitting(graph::Builder &b, Value input,
                          ArrayRef<int64_t> allDims) {
  ArrayRef<Size> shape = shapeOf(input);
  SmallVector<int64_t> dims;
  Size count = b.size(1), results = count;
  int64_t lastKept = -1;
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    if (extent.is(1))
      continue;
    if (llvm::is_contained(allDims, dim)) {
      dims.push_back(dim);
      count = count * extent;
    } else {
      lastKept = dim;
      results = results * extent;
    }
  }
  if (dims.empty())
    return {};
  if (lastKept > dims.back()) {
    int64_t first = dims.front(), end = dims.back() + 1;
    bool areNeighbours =
        product(b.getContext(), shape.slice(first, end - first)) == count;
    if (!areNeighbours ||
        provablyAtMost(count, b.size(2 * kFewParts * kColumnTerms)))
      return {};
    return sumInParts(b, input, first, end, kColumnTerms);
  }
  if (!provablyAtMost(results, b.size(kFewResults)) ||
      provablyAtMost(count, b.size(kFewParts * kRunTerms)))
    return {};
  if (dims.size() == 1)
    return sumInParts(b, input, dims[0], dims[0] + 1, kRunTerms);
  Value partial = sumInStages(b, input, ArrayRef(dims).drop_front());
  return sumInStages(b, stored(b, partial), dims.front());
}

static Value sumInStages(graph::Builder &b, Value input,
                         ArrayRef<int64_t> dims) {
  Value sum = trySplitting(b, input, dims);
  if (!sum)
    return b.reduce(ReduceKind::Sum, input, dims);
  Shape shape(shapeOf(input));
  for (int64_t dim : dims)
    shape[dim] = b.size(1);
  return b.reshape(sum, shape);
}

namespace {
struct SplitSums : impl::SplitSumsPassBase<SplitSums> {
  using Base::Base;

  void runOnOperation() override {
    if (!isTraining(getOperation()) && !always)
      return markAllAnalysesPreserved();
    for (ReduceOp op : llvm::to_vector(getOperation().getOps<ReduceOp>())) {
      if (op.getKind() != ReduceKind::Sum)
        continue;
      graph::Builder b(op.getLoc(), op);
      Value terms = b.widen(op.getInput());
      Value sum = trySplitting(b, terms, op.getDims());
      if (sum) {
        op.replaceAllUsesWith(
            b.cast(b.reshape(sum, shapeOf(op)), elementTypeOf(op)));
        op.erase();
      } else if (terms != op.getInput()) {
        terms.getDefiningOp()->erase();
      }
    }
  }
};
} // namespace
} // namespace raddle
