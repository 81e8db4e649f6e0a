// Operators that read or write at indices.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Scans.h"
#include "frontend/common/Selection.h"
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

/// Nothing if the updates replace the elements, or are added to them.
static std::optional<BinaryKind> combinationOf(OnnxNode &node) {
  StringRef reduction = node.text("reduction", "none");
  if (reduction == "none" || reduction == "add")
    return std::nullopt;
  if (!llvm::is_contained({"mul", "min", "max"}, reduction))
    throw Unsupported("its reduction is '" + reduction + "'");
  return symbolizeBinaryKind(reduction);
}

static Value importScatterElements(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  int64_t dim = node.axis("axis", 0);
  if (std::optional<BinaryKind> kind = combinationOf(node))
    return scatterCombining(
        b, *kind, x,
        gatherElements(b, positionsIn(b, shapeOf(x)), node.input(1), dim, true),
        node.input(2));
  return scatterElements(b, x, node.input(1), dim, node.input(2),
                         node.text("reduction") == "add");
}

static Value importScatterNd(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  Values coordinates = splitCoordinates(b, node.input(1));
  if (std::optional<BinaryKind> kind = combinationOf(node))
    return scatterCombining(
        b, *kind, x, b.gather(positionsIn(b, shapeOf(x)), coordinates, 0, true),
        node.input(2));
  return b.scatter(x, coordinates, 0, node.input(2),
                   node.text("reduction") == "add");
}

static Value importTensorScatter(OnnxNode &node, ModelBuilder &b) {
  Value cache = node.input(0), update = node.input(1);
  int64_t dim = node.axis("axis", -2);
  Value places = b.iota(shapeOf(update), dim);
  if (Value starts = node.input(2))
    places =
        b.add(places, b.gather(starts, b.iota(shapeOf(update), 0), 0, false));
  if (node.text("mode", "linear") == "circular")
    places = floorRemainder(b, places, b.sizeValue(shapeOf(cache)[dim]));
  return scatterElements(b, cache, places, dim, update, /*accumulates=*/false);
}

static Value importReverseSequence(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  int64_t dim = node.axis("time_axis", 0);
  Value times = b.iota(shapeOf(x), dim);
  Value lengths = b.gather(
      node.input(1), b.iota(shapeOf(x), node.axis("batch_axis", 1)), 0, false);
  Value mirrored = b.sub(b.add(lengths, -1), times);
  return gatherElements(
      b, x, b.select(b.compare(Predicate::Lt, times, lengths), mirrored, times),
      dim, /*wraps=*/false);
}

static Value importNonZero(OnnxNode &node, ModelBuilder &b) {
  Value x = node.input(0);
  Values rows = trueCoordinates(b, node.rank() == 0 ? flatten(b, x) : x);
  for (Value &row : rows)
    row = b.unsqueeze(row, 0);
  return b.concat(rows, 0);
}

/// The input, as a vector if the node has no axis.
static Value alongAxis(OnnxNode &node, ModelBuilder &b) {
  return node.has("axis") ? node.input(0) : flatten(b, node.input(0));
}

static Value importCompress(OnnxNode &node, ModelBuilder &b) {
  Value x = alongAxis(node, b);
  return b.gather(x, truePositions(b, node.input(1)), node.integer("axis"),
                  /*wraps=*/false);
}

static Value importUnique(OnnxNode &node, ModelBuilder &b) {
  Distinct found =
      distinct(b, alongAxis(node, b), node.integer("axis"),
               node.flag("sorted", true) ? DistinctOrder::Ascending
                                         : DistinctOrder::ByFirstOccurrence);
  node.bind(1, found.firsts);
  node.bind(2, found.inverse);
  node.bind(3, found.counts);
  return found.values;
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
    {"Gather", importGather},
    {"GatherElements", importGatherElements},
    {"GatherND", importGatherNd},
    {"ScatterElements", importScatterElements},
    {"ScatterND", importScatterNd},
    {"OneHot", importOneHot},
    {"Trilu", importTrilu},
    {"TopK", importTopK},
    {"TensorScatter", importTensorScatter},
    {"ReverseSequence", importReverseSequence},
    {"NonZero", importNonZero},
    {"Compress", importCompress},
    {"Unique", importUnique},
};

ArrayRef<OnnxRule> onnxIndexingRules() { return kRules; }

} // namespace raddle::frontend
