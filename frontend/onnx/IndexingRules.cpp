// Operators that read or write at indices.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

static Value importGather(OnnxNode &node, ModelBuilder &b) {
  Value source = node.input(0), indices = node.input(1);
  int64_t dim = node.axis("axis", 0);
  std::optional<Shape> known = node.knownSizes(1);
  if (!known || known->size() != 1)
    return b.gather(source, indices, dim, /*wraps=*/true);

  // One known index is a view, which is checked before the run.
  Value selected = selectIndex(b, source, dim, known->front());
  Shape shape(shapeOf(selected));
  shape.insert(shape.begin() + dim, node.rank(1), b.size(1));
  return b.reshape(selected, shape);
}

static Value importGatherElements(OnnxNode &node, ModelBuilder &b) {
  return gatherElements(b, node.input(0), node.input(1), node.axis("axis", 0),
                        /*wraps=*/true);
}

/// One tensor for each coordinate in the last dimension of `tuples`.
static SmallVector<Value> splitCoordinates(ModelBuilder &b, Value tuples) {
  std::optional<int64_t> count = shapeOf(tuples).empty()
                                     ? std::nullopt
                                     : shapeOf(tuples).back().asConstant();
  if (!count || *count < 1 || *count > INT8_MAX)
    throw BuildError("the last dimension of the indices " +
                     formatShape(shapeOf(tuples)) +
                     " must be a fixed number of coordinates");
  auto joined = tuples.getDefiningOp<ConcatOp>();
  bool isStacked = joined && joined.getDim() + 1 == typeOf(tuples).getRank() &&
                   llvm::all_of(joined.getInputs(), [](Value part) {
                     return shapeOf(part).back().is(1);
                   });
  SmallVector<Value> coordinates;
  for (int64_t i : llvm::seq(*count))
    coordinates.push_back(isStacked ? b.squeeze(joined.getInputs()[i], -1)
                                    : selectIndex(b, tuples, -1, b.size(i)));
  return coordinates;
}

static Value importGatherNd(OnnxNode &node, ModelBuilder &b) {
  Value source = node.input(0), tuples = node.input(1);
  int64_t batchRank = node.integer("batch_dims");
  if (batchRank < 0 || batchRank >= std::min(node.rank(0), node.rank(1)))
    throw BuildError("batch_dims cannot be " + Twine(batchRank));
  SmallVector<Value> indices;
  for (int64_t dim : llvm::seq(batchRank)) {
    b.requireEqual(shapeOf(source)[dim], shapeOf(tuples)[dim]);
    indices.push_back(b.iota(shapeOf(tuples).drop_back(), dim));
  }
  indices.append(splitCoordinates(b, tuples));
  return b.gather(source, indices, 0, /*wraps=*/true);
}

static bool accumulates(OnnxNode &node) {
  StringRef reduction = node.text("reduction", "none");
  if (reduction != "none" && reduction != "add")
    throw UnsupportedUse("its reduction is '" + reduction + "'");
  return reduction == "add";
}

static Value importScatterElements(OnnxNode &node, ModelBuilder &b) {
  return scatterElements(b, node.input(0), node.input(1), node.axis("axis", 0),
                         node.input(2), accumulates(node));
}

static Value importScatterNd(OnnxNode &node, ModelBuilder &b) {
  return b.scatter(node.input(0), splitCoordinates(b, node.input(1)), 0,
                   node.input(2), accumulates(node));
}

static Value importOneHot(OnnxNode &node, ModelBuilder &b) {
  int64_t dim =
      graph::Builder::normalizeDim(node.integer("axis", -1), node.rank() + 1);
  Size depth = node.size(1);
  b.requireNonNegative(depth);
  Value index = b.unsqueeze(b.cast(node.input(0), b.getI64Type()), dim);
  index = b.select(b.compare(Predicate::Lt, index, b.splatLike(index, 0)),
                   b.add(index, b.sizeValue(depth)), index);
  Shape shape(shapeOf(index));
  shape[dim] = depth;
  Value isHot = b.compare(Predicate::Eq, b.iota(shape, dim), index);
  Value off = selectIndex(b, node.input(2), 0, b.size(0));
  return b.select(isHot, selectIndex(b, node.input(2), 0, b.size(1)), off);
}

static Value importTrilu(OnnxNode &node, ModelBuilder &b) {
  Value diagonal = node.input(1) ? b.reshape(node.input(1), {})
                                 : b.splatInteger(0, b.getI64Type());
  return triangle(b, node.input(0), diagonal, node.flag("upper", true));
}

static Value importTopK(OnnxNode &node, ModelBuilder &b) {
  node.ignore("sorted");
  Size count = node.has("k") ? b.size(node.integer("k")) : node.size(1);
  Sorted top = sort(b, node.input(0), node.axis("axis", -1),
                    node.flag("largest", true), count);
  node.bind(1, top.indices);
  return top.values;
}

constexpr OnnxRule kRules[] = {
    {"Gather", importGather},       {"GatherElements", importGatherElements},
    {"GatherND", importGatherNd},   {"ScatterElements", importScatterElements},
    {"ScatterND", importScatterNd}, {"OneHot", importOneHot},
    {"Trilu", importTrilu},         {"TopK", importTopK},
};

ArrayRef<OnnxRule> onnxIndexingRules() { return kRules; }

} // namespace raddle::frontend
