// Turns writes through views into pure operations.

#include "frontend/torch/Tensor.h"

#include "dialects/graph/TrainingOps.h"
#include "frontend/common/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace raddle::frontend::pt2 {
using namespace graph;

Tensor::Tensor(Value value, std::string stateName)
    : storage(std::make_shared<Storage>(value, std::move(stateName))),
      base(value), value(value) {}

Tensor Tensor::view(Value viewed) const {
  Tensor result = *this;
  result.value = viewed;
  return result;
}

SmallVector<Operation *> Tensor::chain() const {
  SmallVector<Operation *> steps;
  for (Value step = value; step != base; step = steps.back()->getOperand(0)) {
    Operation *op = step.getDefiningOp();
    if (!op || !(op->hasTrait<View>() || isa<GatherOp, DetachOp>(op)))
      throw Unsupported(
          "it uses a view that cannot follow a write to its base");
    steps.push_back(op);
  }
  return steps;
}

Value Tensor::read(ModelBuilder &b) {
  if (base == storage->contents)
    return value;
  Value result = storage->contents;
  SmallVector<Operation *> steps = chain();
  for (Operation *step : llvm::reverse(steps)) {
    Operation *copy = b.clone(*step);
    copy->setOperand(0, result);
    result = copy->getResult(0);
  }
  base = storage->contents;
  return value = result;
}

/// The input of the view `step`, after its result is replaced by `update`.
static Value writeBack(ModelBuilder &b, Operation *step, Value update) {
  Value input = step->getOperand(0);
  if (isa<DetachOp>(step))
    throw Unsupported("it writes, unseen by autograd, to a tensor that has a "
                      "gradient; use x + (new - x).detach()");
  if (isa<ReshapeOp>(step))
    return b.reshape(update, shapeOf(input));
  if (auto transpose = dyn_cast<TransposeOp>(step))
    return b.transpose(update,
                       invertPermutationVector(transpose.getPermutation()));
  if (auto slice = dyn_cast<SliceOp>(step))
    return replaceSlice(b, input, update, slice.getDim(), slice.getStart(),
                        slice.getStep());
  if (auto gather = dyn_cast<GatherOp>(step))
    return b.scatter(input, SmallVector<Value>(gather.getIndices()),
                     gather.getDim(), update, false);
  throw Unsupported(
      "it writes to an expanded or unfolded tensor, whose elements "
      "overlap; clone the tensor first");
}

void Tensor::write(ModelBuilder &b, Value update) {
  if (isState())
    throw Unsupported(describeStateUpdate(b, storage->stateName));
  if (!storage->sharedWith.empty())
    throw Unsupported("it writes to " + storage->sharedWith +
                      "; write to a clone");
  read(b);
  for (Operation *step : chain())
    update = writeBack(b, step, update);
  storage->contents = update;
}

/// (extent, stride) for each run of evenly spaced elements, innermost first.
static SmallVector<std::pair<int64_t, int64_t>>
runsOf(const TensorRecord &tensor) {
  SmallVector<std::pair<int64_t, int64_t>> runs;
  for (auto [size, stride] :
       llvm::reverse(llvm::zip_equal(tensor.sizes, tensor.strides))) {
    if (size.example == 1)
      continue;
    if (!runs.empty() && llvm::checkedMul(runs.back().first,
                                          runs.back().second) == stride.example)
      runs.back().first =
          llvm::checkedMul(runs.back().first, size.example).value_or(0);
    else
      runs.emplace_back(size.example, stride.example);
  }
  return runs;
}

bool haveSameLayout(const TensorRecord &lhs, const TensorRecord &rhs) {
  return lhs.dtype == rhs.dtype && lhs.device == rhs.device &&
         runsOf(lhs) == runsOf(rhs);
}

std::string describeStateUpdate(const ModelBuilder &b, const Twine &stateName) {
  if (b.isTraining())
    return ("it writes to " + stateName +
            ", and a step may change only persistent buffers; write to a "
            "clone, "
            "or use register_buffer")
        .str();
  return ("it writes to " + stateName +
          ", and a plan keeps no state between runs; write to a clone and "
          "return that")
      .str();
}

} // namespace raddle::frontend::pt2
