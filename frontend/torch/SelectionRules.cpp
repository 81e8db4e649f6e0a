// Operators that choose elements by their values, and those whose results have
// as many elements as the data says.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"
#include "frontend/torch/Rules.h"

#include <cmath>

namespace raddle::frontend::pt2 {
using namespace graph;
using enum Predicate;

static Results importNonzero(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  if (shapeOf(x).empty())
    return b.splatInteger(0, b.getI64Type(),
                          {shapeOf(truePositions(b, x))[0], b.size(0)});
  Values columns = trueCoordinates(b, x);
  for (Value &column : columns)
    column = b.unsqueeze(column, 1);
  return b.concat(columns, 1);
}

static Results importNonzeroStatic(Node &node, ModelBuilder &b) {
  Value found = importNonzero(node, b).front();
  Size count = node.size("size");
  Value fill = b.splatInteger(node.integer("fill_value", -1), b.getI64Type());
  return b.slice(b.pad(found, 0, b.size(0), count, fill), 0, b.size(0), count);
}

static Results importCoordinates(Node &node, ModelBuilder &b) {
  Value x = node.tensor(node.firstArgument());
  Values coordinates =
      trueCoordinates(b, shapeOf(x).empty() ? flatten(b, x) : x);
  return Results(coordinates.begin(), coordinates.end());
}

static Results importMaskedSelect(Node &node, ModelBuilder &b) {
  Value sides[] = {node.tensor("self"), node.tensor("mask")};
  b.broadcastTogether(sides);
  return b.gather(flatten(b, sides[0]), truePositions(b, sides[1]), 0, false);
}

static Results importMaskedScatter(Node &node, ModelBuilder &b) {
  Value sides[] = {node.tensor("self"), node.operand("mask", b.getI1Type())};
  b.broadcastTogether(sides);
  Value mask = flatten(b, sides[1]), x = flatten(b, sides[0]);
  // The source follows a spare element, which the other places read.
  Value places = b.cumsum(b.cast(mask, b.getI64Type()), 0);
  Value source = b.pad(flatten(b, node.tensor("source")), 0, b.size(1),
                       b.size(0), b.splat(0.0, elementTypeOf(x)));
  return b.reshape(b.select(mask, b.gather(source, places, 0, false), x),
                   shapeOf(sides[0]));
}

template <DistinctOrder order>
static Results importUnique(Node &node, ModelBuilder &b) {
  node.ignore({"sorted"});
  Value x = node.tensor("self");
  bool isFlat = !node.has("dim");
  Distinct found =
      distinct(b, isFlat ? flatten(b, x) : x, node.integer("dim", 0), order);
  Value nothing = b.splatInteger(0, b.getI64Type(), b.size(0));
  // Along a dimension, PyTorch gives both whether or not it was asked to.
  bool hasCounts = node.flag("return_counts") || !isFlat;
  bool hasInverse = node.flag("return_inverse") || !isFlat;
  return {found.values,
          !hasInverse ? nothing
          : isFlat    ? b.reshape(found.inverse, shapeOf(x))
                      : found.inverse,
          hasCounts ? found.counts : nothing};
}

static Results importSearch(Node &node, ModelBuilder &b) {
  StringRef name = node.has("boundaries") ? "boundaries" : "sorted_sequence";
  Type type = node.commonType({name, "self"});
  Value sorted = node.operand(name, type);
  if (Value order = node.optionalTensor("sorter"))
    sorted = gatherElements(b, sorted, order, -1, /*wraps=*/false);
  node.ignore({"out_int32"});
  bool isRight = node.flag("right");
  isRight |= node.text("side") == "right";
  return b.cast(searchSorted(b, sorted, node.operand("self", type), isRight),
                node.resultType());
}

static Results importIsIn(Node &node, ModelBuilder &b) {
  node.ignore({"assume_unique"});
  StringRef own = node.argumentName(0), tests = node.argumentName(1);
  Type type = node.commonType({own, tests});
  Value x = b.unsqueeze(node.operand(own, type), -1);
  Value isIn = b.squeeze(
      anyOf(b, b.compare(Eq, x, flatten(b, node.operand(tests, type))), -1),
      -1);
  return node.flag("invert") ? b.unary(UnaryKind::Not, isIn) : isIn;
}

namespace {
/// The rows along `dim`, or along all of the tensor, sorted along the last.
struct SortedRows {
  SortedRows(Node &node, ModelBuilder &b, std::optional<int64_t> fallback)
      : b(b), keepsDim(node.flag("keepdim")) {
    Value x = node.tensor("self");
    kept = Shape(shapeOf(x).size(), b.size(1));
    if ((fallback || node.has("dim")) && !kept.empty()) {
      int64_t dim =
          b.normalizeDim(node.integer("dim", fallback), std::ssize(kept));
      kept = Shape(shapeOf(x));
      kept[dim] = b.size(1);
      x = b.moveDim(x, dim, -1);
    } else {
      x = flatten(b, x);
    }
    node.ignore({"dim"});
    sorted = sort(b, x, -1, /*descending=*/false);
  }

  Size length() const { return shapeOf(sorted.values).back(); }
  Value countNumbers() const {
    Value isNumber = b.compare(Eq, sorted.values, sorted.values);
    return b.reduce(ReduceKind::Sum, b.cast(isNumber, b.getI64Type()), -1);
  }
  Value at(Value rows, Value places) const {
    Shape shape(shapeOf(rows));
    shape.back() = shapeOf(places).empty() ? b.size(1) : shapeOf(places).back();
    return gatherElements(b, rows, b.broadcast(places, shape), -1, false);
  }
  /// The value and the first index of one place in each row.
  Results pick(Value place) const {
    Results results{at(sorted.values, place), at(sorted.indices, place)};
    for (Value &result : results)
      result = keepsDim ? b.reshape(result, kept) : b.squeeze(result, -1);
    return results;
  }

  ModelBuilder &b;
  bool keepsDim;
  Shape kept;
  Sorted sorted;
};
} // namespace

static Results importKthValue(Node &node, ModelBuilder &b) {
  return SortedRows(node, b, -1).pick(b.sizeValue(node.size("k") - 1));
}

template <bool skipsNan>
static Results importMedian(Node &node, ModelBuilder &b) {
  SortedRows rows(node, b, std::nullopt);
  if (rows.length().is(0) && !node.has("dim"))
    return b.splat(NAN, node.resultType());
  Value numbers = rows.countNumbers();
  Value middle = b.div(relu(b, b.add(numbers, -1)), b.splatLike(numbers, 2));
  if (!skipsNan)
    middle = b.select(b.compare(Lt, numbers, b.sizeValue(rows.length())),
                      numbers, middle);
  return rows.pick(middle);
}

/// The least of the commonest values, where it last occurs.
static Results importMode(Node &node, ModelBuilder &b) {
  SortedRows rows(node, b, -1);
  Value values = rows.sorted.values;
  Value soFar = b.sub(b.iota(shapeOf(values), -1),
                      searchSorted(b, values, values, false));
  return rows.pick(argExtreme(b, ReduceKind::Max, soFar, -1));
}

template <bool skipsNan>
static Results importQuantile(Node &node, ModelBuilder &b) {
  SortedRows rows(node, b, std::nullopt);
  Type type = node.resultType();
  Value shares = node.operand("q", type), numbers = rows.countNumbers();
  Value place =
      b.mul(b.cast(relu(b, b.add(numbers, -1)), type), flatten(b, shares));
  if (!skipsNan) {
    Value last = b.sizeValue(rows.length() - 1);
    place = b.select(b.compare(Le, numbers, last), b.cast(last, type), place);
  }
  StringRef mode = node.text("interpolation", "linear");
  auto at = [&](UnaryKind rounding) {
    return rows.at(rows.sorted.values,
                   b.cast(b.unary(rounding, place), b.getI64Type()));
  };
  Value result = at(mode == "higher"    ? UnaryKind::Ceil
                    : mode == "nearest" ? UnaryKind::Round
                                        : UnaryKind::Floor);
  if (mode == "linear" || mode == "midpoint") {
    Value weight = mode == "linear"
                       ? b.sub(place, b.unary(UnaryKind::Floor, place))
                       : b.splat(0.5, type);
    result = b.add(result, b.mul(b.sub(at(UnaryKind::Ceil), result), weight));
  }
  Shape shape(shapeOf(shares));
  llvm::append_range(shape, rows.keepsDim ? ArrayRef(rows.kept)
                                          : shapeOf(result).drop_back());
  return b.reshape(b.moveDim(result, -1, 0), shape);
}

static Results importItem(Node &node, ModelBuilder &b) {
  return b.reshape(node.tensor("self"), {});
}

static Results importAssertion(Node &node, ModelBuilder &b) {
  requireAll(b, node.tensor("self"),
             node.text("assert_msg", "an assertion holds"));
  return {};
}

constexpr Rule kRules[] = {
    {"nonzero argwhere", importNonzero},
    {"nonzero_static", importNonzeroStatic},
    {"nonzero_numpy where.default", importCoordinates},
    {"masked_select", importMaskedSelect},
    {"masked_scatter", importMaskedScatter},
    {"_unique _unique2 unique_dim", importUnique<DistinctOrder::Ascending>},
    {"unique_consecutive unique_dim_consecutive",
     importUnique<DistinctOrder::Runs>},
    {"searchsorted bucketize", importSearch},
    {"isin", importIsIn},
    {"kthvalue", importKthValue},
    {"median", importMedian<false>},
    {"nanmedian", importMedian<true>},
    {"mode", importMode},
    {"quantile", importQuantile<false>},
    {"nanquantile", importQuantile<true>},
    {"item _local_scalar_dense", importItem},
    {"_assert_async", importAssertion},
};

ArrayRef<Rule> selectionRules() { return kRules; }

} // namespace raddle::frontend::pt2
