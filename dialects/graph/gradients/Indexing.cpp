// The gradients of gather and scatter.

#include "dialects/graph/ViewIndex.h"
#include "dialects/graph/gradients/Rules.h"

namespace raddle::graph {

static Shape withoutUnits(ArrayRef<Size> shape) {
  return llvm::filter_to_vector<4>(shape,
                                   [](Size extent) { return !extent.is(1); });
}

/// The dimension along which `index` counts 0, 1, 2, ..., if that is all it is.
static std::optional<int64_t> countedDim(Value index) {
  if (auto broadcast = index.getDefiningOp<BroadcastOp>())
    index = broadcast.getInput();
  ArrayRef<Size> line = shapeOf(index);
  index = beforeReshapes(index);
  if (!index.getDefiningOp<IotaOp>() || withoutUnits(line).size() != 1)
    return std::nullopt;
  return llvm::find(line, shapeOf(index).front()) - line.begin();
}

/// Where a gather picks one element of each row, as a loss does by its labels,
/// the gradient is a comparison that fuses with its readers. Null elsewhere.
static Value markPickedElements(Builder &b, GatherOp op, Value gradient) {
  ArrayRef<Size> shape = shapeOf(op.getSource());
  ArrayRef<Size> indexShape = shapeOf(op.getIndices().front());
  Shape rows(shape);
  SmallVector<std::pair<Value, int64_t>> choices;
  int64_t lastCounted = -1, countedDims = 0;
  for (auto [i, index] : llvm::enumerate(op.getIndices())) {
    int64_t dim = op.getDim() + i;
    std::optional<int64_t> counted = countedDim(index);
    if (counted > lastCounted && indexShape[*counted] == shape[dim]) {
      lastCounted = *counted;
      ++countedDims;
    } else {
      choices.emplace_back(index, dim);
      rows[dim] = b.size(1);
    }
  }
  if (countedDims != std::ssize(withoutUnits(indexShape)))
    return {};

  Shape choiceShape(shape.size(), b.size(1));
  llvm::copy(ArrayRef(rows).slice(op.getDim(), op.getIndices().size()),
             choiceShape.begin() + op.getDim());
  Value term = b.broadcast(b.reshape(gradient, rows), shape);
  for (auto [index, dim] : choices) {
    Value choice = b.reshape(index, choiceShape);
    if (op.getWraps()) {
      Value wraps = b.compare(Predicate::Lt, choice, b.splatLike(choice, 0));
      choice = b.select(wraps, b.add(choice, b.sizeValue(shape[dim])), choice);
    }
    term = zeroUnless(b, b.compare(Predicate::Eq, b.iota(shape, dim), choice),
                      term);
  }
  return term;
}

static void pullBack(GatherOp op, Value gradient, Adjoints &adjoints) {
  if (Value term = markPickedElements(adjoints.b, op, gradient))
    return adjoints.add(op.getSource(), [&] { return term; });
  adjoints.add(op.getSource(),
               GradientSum::Scattered{gradient, op.getIndices(), op.getDim()});
}

/// Whether each update is the last that goes to its place, in a shape that
/// broadcasts to that of the updates.
static Value isLastWriter(Builder &b, ScatterOp op, ArrayRef<Value> indices) {
  TensorType indexType = typeOf(indices.front());
  Value numbers =
      b.reshape(b.iota(indexType.getNumElements()), indexType.getShape());
  ArrayRef<Size> shape = shapeOf(op).drop_front(op.getDim());
  Value places =
      b.splatInteger(0, b.getI64Type(), shape.take_front(indices.size()));
  places = b.scatter(places, indices, 0, numbers, /*accumulates=*/false);
  Value isLast = b.compare(Predicate::Eq, numbers,
                           b.gather(places, indices, 0, /*wraps=*/true));
  Shape aligned(indexType.getShape());
  aligned.append(shape.size() - indices.size(), b.size(1));
  return b.reshape(isLast, aligned);
}

static void pullBack(ScatterOp op, Value gradient, Adjoints &adjoints) {
  Builder &b = adjoints.b;
  SmallVector<Value> indices = op.getIndices();
  adjoints.add(op.getUpdates(), [&] {
    Value found = b.gather(gradient, indices, op.getDim(), /*wraps=*/true);
    return op.getAccumulates()
               ? found
               : zeroUnless(b, isLastWriter(b, op, indices), found);
  });
  adjoints.add(op.getSource(), [&] {
    return op.getAccumulates() ? gradient
                               : b.scatter(gradient, indices, op.getDim(),
                                           b.splatLike(op.getUpdates(), 0),
                                           /*accumulates=*/false);
  });
}

void attachIndexingGradients(MLIRContext &context) {
  attachGradient<GatherOp, pullBack>(context);
  attachGradient<ScatterOp, pullBack>(context);
}

} // namespace raddle::graph
