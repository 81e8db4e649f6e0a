// Follows weights through views, joins and casts for as long as that stores no
// more bytes.

#include "passes/schedule/StoredValues.h"

#include "dialects/dist/Mesh.h"
#include "dialects/plan/Ops.h"
#include "passes/schedule/Footprint.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace raddle::schedule {

static bool isSource(Operation *op) {
  return isa<graph::WeightOp, graph::ConstantOp>(op);
}

static bool isWideningCast(Operation *op) {
  auto conversion = dyn_cast_if_present<graph::CastOp>(op);
  return conversion && conversion.getType().getElementBytes() >
                           conversion.getInput().getType().getElementBytes();
}

bool fitsRecipe(Operation *op) {
  if (!isa<graph::ReshapeOp, graph::TransposeOp, graph::SliceOp,
           graph::ConcatOp, graph::CastOp>(op) ||
      isWideningCast(op))
    return false;
  dist::MeshAttr mesh = dist::getMesh(op);
  auto dependsOnRankAlone = [&](Size size) {
    return llvm::all_of(graph::symbolsOf(size), [&](Size symbol) {
      return dist::axisOfCoordinate(mesh, symbol) &&
             symbol != dist::coordinate(mesh, dist::kMicrobatchAxis);
    });
  };
  if (auto slice = dyn_cast<graph::SliceOp>(op))
    if (!dependsOnRankAlone(slice.getStart()))
      return false;
  return llvm::all_of(graph::shapeOf(op->getResult(0)), dependsOnRankAlone);
}

void delayWideningCasts(Block &body) {
  DenseSet<Value> narrowData;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    auto isNarrow = [&](Value tensor) { return narrowData.contains(tensor); };
    if (isSource(&op) ||
        (llvm::all_of(op.getOperands(), isNarrow) && fitsRecipe(&op))) {
      narrowData.insert(op.getResult(0));
      continue;
    }

    SmallVector<Value> inputs;
    for (Value operand : op.getOperands())
      if (Operation *source = operand.getDefiningOp(); isWideningCast(source))
        inputs.push_back(source->getOperand(0));
    if (inputs.size() != op.getNumOperands() || isa<graph::CastOp>(op) ||
        !llvm::all_of(inputs, isNarrow) ||
        !llvm::all_equal(llvm::map_range(inputs, graph::elementTypeOf)) ||
        !fitsRecipe(&op))
      continue;

    Value result = op.getResult(0);
    OpBuilder builder(&body, std::next(op.getIterator()));
    auto wide =
        graph::CastOp::create(builder, op.getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(wide, wide);
    result.setType(graph::TensorType::get(graph::shapeOf(result),
                                          graph::elementTypeOf(inputs[0])));
    llvm::SmallSetVector<Value, 2> casts(op.operand_begin(), op.operand_end());
    op.setOperands(inputs);
    narrowData.insert(result);
    for (Value conversion : casts)
      if (conversion.use_empty())
        conversion.getDefiningOp()->erase();
  }
}

/// Of `links`, in which operands come first, those that had better be stored as
/// they are than through their users.
static DenseSet<Value> findEnds(const SetVector<Value> &links) {
  DenseSet<Value> ends;
  // What storing a tensor costs, for each of its own bytes.
  DenseMap<Value, double> costs;
  for (Value tensor : llvm::reverse(links)) {
    double throughUsers = 0;
    for (Operation *user : tensor.getUsers()) {
      if (user->getNumResults() != 1 || !links.contains(user->getResult(0))) {
        throughUsers = INFINITY;
        break;
      }
      Value result = user->getResult(0);
      double share = 1;
      if (int64_t bytes = exampleBytes(tensor);
          bytes != 0 && !isa<graph::ConcatOp>(user))
        share = double(exampleBytes(result)) / double(bytes);
      throughUsers += share * costs.at(result);
    }
    constexpr double kRoundingError = 1e-12;
    if (throughUsers > 1 + kRoundingError)
      ends.insert(tensor);
    costs[tensor] = std::min(throughUsers, 1.0);
  }
  return ends;
}

DenseSet<Value> chooseStoredValues(Block &body) {
  // An end cuts off the joins that follow it, which may make ends of their
  // other operands; so this repeats, seldom more than twice.
  DenseSet<Value> ends;
  while (true) {
    SetVector<Value> links;
    auto continues = [&](Value tensor) {
      return links.contains(tensor) && !ends.contains(tensor);
    };
    for (Operation &op : body)
      if (isSource(&op) ||
          (llvm::all_of(op.getOperands(), continues) && fitsRecipe(&op)))
        links.insert(op.getResult(0));
    DenseSet<Value> newEnds = findEnds(links);
    if (newEnds == ends)
      return ends;
    ends = std::move(newEnds);
  }
}

static Value cloneWithOperands(OpBuilder &builder, Value tensor,
                               IRMapping &clones) {
  if (!clones.contains(tensor)) {
    for (Value operand : tensor.getDefiningOp()->getOperands())
      cloneWithOperands(builder, operand, clones);
    builder.clone(*tensor.getDefiningOp(), clones);
  }
  return clones.lookup(tensor);
}

Value moveIntoRecipe(Value tensor) {
  OpBuilder builder(tensor.getDefiningOp());
  auto weight =
      plan::WeightOp::create(builder, tensor.getLoc(), tensor.getType());
  builder.createBlock(&weight.getRecipe());
  IRMapping clones;
  plan::YieldOp::create(builder, tensor.getLoc(),
                        cloneWithOperands(builder, tensor, clones));
  tensor.replaceAllUsesWith(weight);
  return weight;
}

} // namespace raddle::schedule
