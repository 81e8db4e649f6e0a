// Turns the two ways in which exports apply experts into products that are
// parallel in the tokens: rows that are sorted by expert, and a matrix that is
// gathered for each row.

#include "dialects/graph/Positions.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/Rows.h"
#include "passes/raise/DimGroups.h"
#include "passes/raise/recognize/Families.h"
#include "passes/raise/simplify/IndexRange.h"

namespace raddle::raising {

//===----------------------------------------------------------------------===//
// Sorted rows
//===----------------------------------------------------------------------===//

/// The sort of a vector that `indices` undo, if any.
static ArgsortOp sortUndoneBy(Value indices) {
  if (shapeOf(indices).size() != 1)
    return {};
  if (auto again = indices.getDefiningOp<ArgsortOp>())
    return again.getDescending() ? nullptr
                                 : again.getInput().getDefiningOp<ArgsortOp>();
  auto scatter = indices.getDefiningOp<ScatterOp>();
  if (!scatter || scatter.getAccumulates() ||
      !scatter.getUpdates().getDefiningOp<IotaOp>() ||
      scatter.getUpdates().getType() != indices.getType())
    return {};
  return scatter.getIndices().front().getDefiningOp<ArgsortOp>();
}

/// Skips casts between types that are wide enough for a count.
static Value beforeCountCasts(Value tensor) {
  while (tensor.getDefiningOp<CastOp>() &&
         typeOf(tensor).getElementBytes() >= 4)
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// Whether the element of `tensor` at `index` is the key at `position`, before
/// or after `sort`.
static bool isKey(Value tensor, Index index, Size position, ArgsortOp sort) {
  Value source = behindViews(tensor, index);
  if (auto sorted = source.getDefiningOp<GatherOp>();
      sorted && sorted.getSource() == sort.getInput() &&
      sorted.getIndices().front() == sort.getResult())
    return index == Index{position};
  Index place{position};
  return behindViews(sort.getInput(), place) == source && place == index;
}

/// Whether `counts` is how many keys of `sort` are 0, how many 1, and so on.
static bool countsKeys(Value counts, ArgsortOp sort) {
  auto sum = beforeCountCasts(beforeReshapes(beforeCountCasts(counts)))
                 .getDefiningOp<ReduceOp>();
  if (!sum || sum.getKind() != ReduceKind::Sum || sum.getDims().size() != 1)
    return false;
  int64_t summed = sum.getDims().front();
  auto hits = beforeCountCasts(sum.getInput()).getDefiningOp<CompareOp>();
  if (!hits || hits.getPredicate() != Predicate::Eq ||
      shapeOf(hits).size() != 2 || shapeOf(hits)[summed] != shapeOf(sort)[0])
    return false;
  Index index{indexSize("i", shapeOf(hits)[0]),
              indexSize("j", shapeOf(hits)[1])};
  auto pairs = [&](Value bins, Value keys) {
    return integerAt(bins, index) == index[1 - summed] &&
           isKey(keys, index, index[summed], sort);
  };
  return pairs(hits.getLhs(), hits.getRhs()) ||
         pairs(hits.getRhs(), hits.getLhs());
}

/// Whether group `g` of `op` is just the rows that `sort` found the key `g` in.
static bool isGroupedBy(GroupedMatmulOp op, ArgsortOp sort) {
  auto ends = beforeCountCasts(op.getEnds()).getDefiningOp<CumsumOp>();
  return ends && !sort.getDescending() && isNonNegative(sort.getInput()) &&
         countsKeys(ends.getInput(), sort);
}

namespace {
/// Computes in their first order what follows from sorted rows.
struct Unsorter {
  Value unsort(Value tensor) {
    if (!done.contains(tensor)) {
      Value result = build(tensor);
      done[tensor] = result;
    }
    return done.at(tensor);
  }

  Value build(Value tensor) {
    constexpr size_t kMostValues = 256;
    ArrayRef<Size> rows = shapeOf(sort);
    Operation *op = tensor.getDefiningOp();
    if (op == sort)
      return b.iota(rows.front());
    if (++visited > kMostValues)
      throw BuildError("too much lies between the sort and its inverse");
    if (auto product = dyn_cast_if_present<GroupedMatmulOp>(op);
        product && isGroupedBy(product, sort)) {
      foundProduct = true;
      return RoutedMatmulOp::create(b, unsort(product.getLhs()),
                                    product.getRhs(), sort.getInput());
    }
    if (!rowOperands(op, 1))
      throw BuildError("some rows do not follow from the sort");
    return rebuildOnRows(b, op, 1, rows, [&](Value v) { return unsort(v); });
  }

  ArgsortOp sort;
  RuleBuilder &b;
  DenseMap<Value, Value> done = DenseMap<Value, Value>();
  size_t visited = 0;
  bool foundProduct = false;
};
} // namespace

/// A permutation of rows commutes with whatever works on each row alone, and so
/// meets its inverse.
static Value cancelSort(GatherOp op, RuleBuilder &b) {
  if (op.getDim() != 0 || op.getIndices().size() != 1 ||
      op.getSource().getType() != op.getType())
    return {};
  ArgsortOp sort = sortUndoneBy(op.getIndices().front());
  if (!sort)
    return {};
  Unsorter unsorter{sort, b};
  Value result = unsorter.unsort(op.getSource());
  return unsorter.foundProduct ? result : Value();
}

/// `x[arange(n * k) // k]` repeats each row.
static Value repeatRows(GatherOp op, RuleBuilder &b) {
  BinaryOp quotient = definedBy(op.getIndices().front(), BinaryKind::Div);
  if (op.getDim() != 0 || op.getIndices().size() != 1 || !quotient ||
      !quotient.getLhs().getDefiningOp<IotaOp>())
    return {};
  IndexRange divisor = rangeOf(quotient.getRhs());
  Shape shape(shapeOf(op.getSource()));
  if (!divisor || divisor.least != divisor.greatest ||
      shape.front() * divisor.least != shapeOf(op).front())
    return {};
  shape.insert(shape.begin() + 1, divisor.least);
  return b.reshape(b.broadcast(b.unsqueeze(op.getSource(), 1), shape),
                   shapeOf(op));
}

//===----------------------------------------------------------------------===//
// Gathered matrices
//===----------------------------------------------------------------------===//

/// The gather that picks each of the `matrices` from a stack of weights.
/// `isTransposed` flips if they are then transposed.
static GatherOp gatherOfMatrices(Value matrices, bool &isTransposed) {
  Operation *op = matrices.getDefiningOp();
  if (isa_and_present<ReshapeOp>(op) &&
      shapeOf(op->getOperand(0)).take_back(2) == shapeOf(matrices).take_back(2))
    return gatherOfMatrices(op->getOperand(0), isTransposed);
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op)) {
    auto order = llvm::to_vector(transpose.getPermutation());
    std::swap(order.back(), order.end()[-2]);
    isTransposed = !isTransposed;
    return llvm::is_sorted(order)
               ? gatherOfMatrices(transpose.getInput(), isTransposed)
               : nullptr;
  }
  auto gather = dyn_cast_if_present<GatherOp>(op);
  return gather && gather.getDim() == 0 && gather.getIndices().size() == 1 &&
                 shapeOf(gather.getSource()).size() == 3 &&
                 isWeight(gather.getSource())
             ? gather
             : nullptr;
}

static Value routeVectors(MatmulOp op, RuleBuilder &b) {
  ArrayRef<Size> batch = shapeOf(op.getRhs()).drop_back(2);
  if (batch.empty() || !isa<FloatType>(elementTypeOf(op)))
    return {};
  for (unsigned side : {0, 1}) {
    Value vectors = op->getOperand(1 - side);
    bool isTransposed = side == 0;
    GatherOp gather = gatherOfMatrices(op->getOperand(side), isTransposed);
    if (!gather || !op.getType().getDim(side == 0 ? -1 : -2).is(1))
      continue;
    Value stack = gather.getSource();
    // This wraps and checks the indices, as the gather did.
    Value experts = b.gather(b.iota(shapeOf(stack).front()),
                             gather.getIndices().front(), 0, gather.getWraps());
    Shape shape(batch);
    shape.push_back(shapeOf(op.getLhs()).back());
    Value product =
        RoutedMatmulOp::create(b, b.reshape(vectors, shape),
                               isTransposed ? b.swapDims(stack, 1, 2) : stack,
                               b.reshape(experts, batch));
    return b.reshape(product, shapeOf(op));
  }
  return {};
}

//===----------------------------------------------------------------------===//
// Flattened tokens
//===----------------------------------------------------------------------===//

/// Only a major dimension can be sharded. So where a block of experts ends by
/// taking its rows apart, it gets them apart from its start.
static Value unflattenTokens(ReshapeOp op, RuleBuilder &b) {
  Value flat = op.getInput();
  if (shapeOf(flat).empty())
    return {};
  ArrayRef<Size> rows = flattenedDims(shapeOf(op), shapeOf(flat).front());
  if (nonUnitDims(rows).size() < 2)
    return {};
  llvm::SetVector<Value> block =
      rowSources(flat, 1, [](Operation *) { return true; });
  if (llvm::none_of(block, [](Value tensor) {
        return bool(tensor.getDefiningOp<RoutedMatmulOp>());
      }))
    return {};

  DenseMap<Value, Value> done;
  std::function<Value(Value)> apart = [&](Value tensor) {
    if (!done.contains(tensor)) {
      Operation *source = tensor.getDefiningOp();
      Value result = rowOperands(source, 1)
                         ? rebuildOnRows(b, source, 1, rows, apart)
                         : b.reshape(tensor, shapeWithRows(tensor, 1, rows));
      done[tensor] = result;
    }
    return done.at(tensor);
  };
  return b.reshape(apart(flat), shapeOf(op));
}

void addExpertRules(RuleSet &rules) {
  addIndexRangeRules(rules);
  rules.add(cancelSort, repeatRows, routeVectors, unflattenTokens);
}

} // namespace raddle::raising
