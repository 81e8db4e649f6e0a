// Reads and writes at indices that are data.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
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

static AdvancedIndex readIndex(ArrayRef<Value> given, int64_t rank) {
  if (llvm::any_of(given, isMask))
    throw Unsupported("it indexes by a mask, which makes a shape depend on "
                      "data; use torch.where");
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
  AdvancedIndex index = readIndex(node.tensors("indices"), typeOf(x).getRank());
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
  AdvancedIndex index = readIndex(given, typeOf(x).getRank());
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
  return b.gather(x, {indexVector(node, b)}, node.integer("dim"), false);
}

template <bool accumulates>
static Results importIndexWrite(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  Value updates =
      node.operand(node.has("value") ? "value" : "source", elementTypeOf(x));
  if (node.has("alpha"))
    updates = b.mul(updates, node.operand("alpha", elementTypeOf(x)));
  return b.scatter(x, {indexVector(node, b)}, node.integer("dim"), updates,
                   accumulates);
}

static Results importGather(Node &node, ModelBuilder &b) {
  node.ignore({"sparse_grad"});
  Value x = node.tensor("self");
  return gatherElements(b, x, node.tensor("index"), node.integer("dim"), false);
}

static Results importTakeAlongDim(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self"), indices = node.tensor("indices");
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
  // The source may be larger than the indices.
  for (int64_t dim = 0;
       dim < std::min(typeOf(updates).getRank(), typeOf(indices).getRank());
       ++dim) {
    b.requireNonNegative(shapeOf(updates)[dim] - shapeOf(indices)[dim]);
    updates = b.slice(updates, dim, b.size(0), shapeOf(indices)[dim]);
  }
  return scatterElements(b, x, indices, node.integer("dim"), updates,
                         accumulates);
}

constexpr Rule kRules[] = {
    {"index _unsafe_index", importIndex},
    {"index_put", importIndexPut},
    {"embedding", importEmbedding},
    {"index_select", importIndexSelect},
    {"index_copy index_fill", importIndexWrite<false>},
    {"index_add", importIndexWrite<true>},
    {"gather", importGather},
    {"take_along_dim", importTakeAlongDim},
    {"scatter", importScatter<false>},
    {"scatter_add", importScatter<true>},
};

ArrayRef<Rule> indexingRules() { return kRules; }

} // namespace raddle::frontend::pt2
