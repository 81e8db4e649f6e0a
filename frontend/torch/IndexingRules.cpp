// Reads and writes at indices that are data.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Scans.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"
#include "frontend/torch/Rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::frontend::pt2 {
using namespace graph;

namespace {
/// NumPy's advanced indexing: the indexed dimensions stay where they are if
/// they are neighbours, and otherwise go to the front.
struct AdvancedIndex {
  SmallVector<Value> indices;
  /// The transpose that makes them neighbours, from `dim` on.
  SmallVector<int64_t> order;
  int64_t dim = 0;
};
} // namespace

static bool isMask(Value index) {
  return index && (elementTypeOf(index).isInteger(1) ||
                   elementTypeOf(index).isUnsignedInteger());
}

/// A mask stands for the indices of its true elements, in as many dimensions as
/// it has.
static AdvancedIndex readIndex(ModelBuilder &b, Value x,
                               ArrayRef<Value> written) {
  int64_t rank = typeOf(x).getRank();
  SmallVector<Value> given;
  for (Value index : written) {
    if (!isMask(index)) {
      given.push_back(index);
      continue;
    }
    if (shapeOf(index).empty())
      throw Unsupported("it indexes by a single truth value");
    for (auto [extent, own] : llvm::zip(
             Shape(shapeOf(index)), Shape(shapeOf(x).drop_front(
                                        std::min<size_t>(given.size(), rank)))))
      b.requireEqual(extent, own);
    given.append(trueCoordinates(b, index));
  }
  AdvancedIndex index;
  SmallVector<int64_t> others;
  for (int64_t dim = 0; dim < rank; ++dim) {
    bool isIndexed = dim < std::ssize(given) && given[dim];
    (isIndexed ? index.order : others).push_back(dim);
    if (isIndexed)
      index.indices.push_back(given[dim]);
  }
  if (index.indices.empty() || std::ssize(given) > rank)
    throw BuildError("the indices do not fit a tensor of rank " + Twine(rank));
  if (index.order.back() - index.order.front() < std::ssize(index.order))
    index.dim = index.order.front();
  index.order.insert(index.order.begin(), others.begin(),
                     others.begin() + index.dim);
  index.order.append(others.begin() + index.dim, others.end());
  return index;
}

static Results importIndex(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  AdvancedIndex index = readIndex(b, x, node.tensors("indices"));
  return b.gather(b.transpose(x, index.order), index.indices, index.dim, true);
}

static Results importIndexPut(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"),
        values = node.operand("values", elementTypeOf(x));
  while (!shapeOf(values).empty() && shapeOf(values).front().is(1))
    values = b.squeeze(values, 0);
  bool accumulates = node.flag("accumulate");
  SmallVector<Value> given = node.tensors("indices");

  // `x[mask] = value` needs no count of the elements, unless each has its own.
  if (llvm::count(given, Value()) + 1 == std::ssize(given) &&
      isMask(given.back())) {
    Value mask = b.cast(given.back(), b.getI1Type());
    int64_t trailing =
        typeOf(x).getRank() - (std::ssize(given) - 1) - typeOf(mask).getRank();
    if (typeOf(values).getRank() <= trailing) {
      for (; trailing > 0; --trailing)
        mask = b.unsqueeze(mask, -1);
      return b.select(mask, accumulates ? b.add(x, values) : values, x);
    }
  }
  AdvancedIndex index = readIndex(b, x, given);
  Value result = b.scatter(b.transpose(x, index.order), index.indices,
                           index.dim, values, accumulates);
  return b.transpose(result, invertPermutationVector(index.order));
}

static Results importEmbedding(Node &node, ModelBuilder &b) {
  node.ignore({"sparse"}); // How PyTorch stores the gradient.
  Value table = node.tensor("weight"), indices = node.tensor("indices");
  if (node.flag("scale_grad_by_freq") && b.hasGradient(table))
    throw Unsupported("it has scale_grad_by_freq");
  Value rows = b.gather(table, {indices}, 0, false);
  int64_t padding = node.integer("padding_idx", -1);
  if (padding < 0)
    return rows;
  Value isPadding = b.compare(Predicate::Eq, indices,
                              b.splatInteger(padding, elementTypeOf(indices)));
  return detachWhere(b, b.unsqueeze(isPadding, -1), rows);
}

static Value indexVector(Node &node, ModelBuilder &b) {
  Value index = node.tensor("index");
  return b.reshape(index, {typeOf(index).getNumElements()});
}

static Results importIndexSelect(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  if (shapeOf(x).empty())
    return b.reshape(b.gather(flatten(b, x), indexVector(node, b),
                              node.integer("dim"), false),
                     {});
  return b.gather(x, {indexVector(node, b)}, node.integer("dim"), false);
}

/// As a vector if it is a scalar, which PyTorch indexes as one.
static Value indexable(ModelBuilder &b, Value x) {
  return shapeOf(x).empty() ? flatten(b, x) : x;
}

/// Combines `updates` into the row-major `slots` of `x`, as `reduce` says.
static Value combineInto(Node &node, ModelBuilder &b, Value x, Value slots,
                         Value updates) {
  StringRef how = node.text("reduce");
  bool includesSelf = node.flag("include_self", true);
  BinaryKind kind = how == "amax"                        ? BinaryKind::Max
                    : how == "amin"                      ? BinaryKind::Min
                    : how == "prod" || how == "multiply" ? BinaryKind::Mul
                                                         : BinaryKind::Add;
  Value result = scatterCombining(b, kind, x, slots, updates, includesSelf);
  if (how != "mean")
    return result;
  Value one = b.splat(1.0, elementTypeOf(x));
  Value counts =
      scatterCombining(b, kind, b.splatLike(x, 1), slots, one, includesSelf);
  return isa<FloatType>(elementTypeOf(x)) ? b.div(result, counts)
                                          : floorDivide(b, result, counts);
}

static Results importIndexReduce(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), updates = node.tensor("source");
  Value slots = b.gather(positionsIn(b, shapeOf(indexable(b, x))),
                         indexVector(node, b), node.integer("dim"), false);
  return combineInto(node, b, x, slots, updates);
}

static Results importTake(Node &node, ModelBuilder &b) {
  Value x = flatten(b, node.tensor("self"));
  return b.gather(x, node.tensor("index"), 0, /*wraps=*/true);
}

static Results importPut(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), updates = flatten(b, node.tensor("source"));
  return b.reshape(b.scatter(flatten(b, x), indexVector(node, b), 0, updates,
                             node.flag("accumulate")),
                   shapeOf(x));
}

static Results importEmbeddingBag(Node &node, ModelBuilder &b) {
  node.ignore({"sparse"});
  Value table = node.tensor("weight"),
        indices = node.operand("indices", b.getI64Type());
  if (node.flag("scale_grad_by_freq") && b.hasGradient(table))
    throw Unsupported("it has scale_grad_by_freq");
  Value offsets = node.operand("offsets", b.getI64Type());
  if (typeOf(offsets).getRank() != 1 || typeOf(indices).getRank() != 1 ||
      typeOf(table).getRank() != 2)
    throw BuildError("it needs a matrix, and vectors of indices and offsets");
  Size count = shapeOf(offsets)[0] - (node.flag("include_last_offset") ? 1 : 0);
  Value rows = b.gather(table, indices, 0, false);
  if (Value weights = node.optionalTensor("per_sample_weights"))
    rows = b.mul(rows, b.unsqueeze(weights, 1));
  // Padding, and what follows the last offset, go into a spare last bag.
  Value bags =
      b.add(searchSorted(b, offsets, b.iota(shapeOf(indices)[0]), true), -1);
  Value padding = b.splatLike(indices, node.number("padding_idx", -1));
  bags = b.select(b.compare(Predicate::Eq, indices, padding),
                  b.sizeValue(count), bags);
  Value all = b.splat(0.0, elementTypeOf(rows), {count + 1, shapeOf(rows)[1]});
  int64_t mode = node.integer("mode", 0);
  Value result = mode == 2
                     ? scatterCombining(b, BinaryKind::Max, all,
                                        b.gather(positionsIn(b, shapeOf(all)),
                                                 bags, 0, false),
                                        rows, /*includesSource=*/false)
                     : b.scatter(all, bags, 0, rows, /*accumulates=*/true);
  if (mode == 1) {
    Value sizes = b.cast(b.unsqueeze(histogram(b, bags, count + 1), 1),
                         elementTypeOf(rows));
    result = b.div(result, clip(b, sizes, b.splatLike(sizes, 1), {}));
  }
  return b.slice(result, 0, b.size(0), count);
}

template <bool accumulates>
static Results importIndexWrite(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  Value updates =
      node.operand(node.has("value") ? "value" : "source", elementTypeOf(x));
  if (node.has("alpha"))
    updates = b.mul(updates, node.operand("alpha", elementTypeOf(x)));
  return b.reshape(b.scatter(indexable(b, x), {indexVector(node, b)},
                             node.integer("dim"), updates, accumulates),
                   shapeOf(x));
}

static Results importGather(Node &node, ModelBuilder &b) {
  node.ignore({"sparse_grad"});
  Value x = node.tensor("self");
  Value indices = node.tensor("index");
  int64_t dim = node.integer("dim");
  if (typeOf(indices).getNumElements().is(0))
    return b.splat(0.0, elementTypeOf(x), shapeOf(indices));
  return gatherElements(b, x, indices, dim, false);
}

static Results importTakeAlongDim(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), indices = node.tensor("indices");
  if (!node.has("dim") || shapeOf(x).empty()) {
    node.ignore({"dim"});
    return b.reshape(b.gather(flatten(b, x), flatten(b, indices), 0, true),
                     node.resultShape());
  }
  int64_t dim = b.normalizeDim(node.integer("dim"), typeOf(x).getRank());
  // The other dimensions broadcast against each other.
  auto broadcastTo = [&](Value tensor, Value other) {
    Shape shape(shapeOf(tensor));
    for (int64_t i = 0;
         i < std::min(std::ssize(shape), std::ssize(shapeOf(other))); ++i)
      if (i != dim && !shapeOf(other)[i].is(1))
        shape[i] = shapeOf(other)[i];
    return b.broadcast(tensor, shape);
  };
  x = broadcastTo(x, indices);
  return gatherElements(b, x, broadcastTo(indices, x), dim, true);
}

template <bool accumulates>
static Results importScatter(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), indices = node.tensor("index");
  Value updates =
      node.operand(node.has("value") ? "value" : "src", elementTypeOf(x));
  if (typeOf(indices).getNumElements().is(0)) {
    node.ignore({"dim", "reduce", "include_self"});
    return x;
  }
  // The source may be larger than the indices.
  for (int64_t dim = 0;
       dim < std::min(typeOf(updates).getRank(), typeOf(indices).getRank());
       ++dim) {
    b.requireNonNegative(shapeOf(updates)[dim] - shapeOf(indices)[dim]);
    updates = b.slice(updates, dim, b.size(0), shapeOf(indices)[dim]);
  }
  if (node.has("reduce"))
    return combineInto(node, b, x,
                       gatherElements(b, positionsIn(b, shapeOf(x)), indices,
                                      node.integer("dim"), false),
                       updates);
  return scatterElements(b, x, indices, node.integer("dim"), updates,
                         accumulates);
}

constexpr Rule kRules[] = {
    {"index _unsafe_index", importIndex},
    {"index_put _unsafe_index_put", importIndexPut},
    {"embedding", importEmbedding},
    {"index_select", importIndexSelect},
    {"index_copy index_fill", importIndexWrite<false>},
    {"index_add", importIndexWrite<true>},
    {"gather", importGather},
    {"take_along_dim", importTakeAlongDim},
    {"index_reduce", importIndexReduce},
    {"take", importTake},
    {"put", importPut},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only",
     importEmbeddingBag},
    {"scatter scatter_reduce", importScatter<false>},
    {"scatter_add", importScatter<true>},
};

ArrayRef<Rule> indexingRules() { return kRules; }

} // namespace raddle::frontend::pt2
