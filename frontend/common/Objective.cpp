// The results and the settings of a model in training.

#include "frontend/common/Layers.h"

#include "dialects/graph/Location.h"
#include "dialects/graph/TrainingOps.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::frontend {
using namespace graph;

constexpr StringLiteral kSeedName = "random_seed";
constexpr int64_t kSeedSpacing = 0x2545f4914f6cdd1d;

Value ModelBuilder::detach(Value value) {
  return hasGradient(value) ? create<DetachOp>(value) : value;
}

Value ModelBuilder::addSetting(StringRef setting, Type elementType) {
  Value value = main.front().addArgument(
      graph::TensorType::get({}, elementType), getLoc());
  inputNames
      .emplace_back(); // It is named once the model's own names are known.
  settings[value] = setting;
  return value;
}

Value ModelBuilder::trainingFlag() {
  if (!isTraining())
    return splatInteger(1, getI1Type());
  if (!flag)
    flag = addSetting("is_training", getI1Type());
  return flag;
}

Value ModelBuilder::newRandomKey() {
  if (isTraining())
    return addSetting("random_key", getI64Type());
  if (bodyDepth > 0)
    throw Unsupported(
        "it draws random numbers in a branch or a loop; draw them "
        "before it");
  if (!seed) {
    seed = addInput(kSeedName, {}, getI64Type());
    inputNames.back().clear(); // As a setting, it is dropped if it is unused.
    settings[seed] = kSeedName;
  }
  // Keys may be alike, as long as no two seeds share one.
  return add(mul(seed, splatInteger(kSeedSpacing, getI64Type())),
             splatInteger(keyCount++, getI64Type()));
}

void ModelBuilder::nameSettings() {
  llvm::StringMap<int> counts;
  for (unsigned index = 0; index < inputNames.size();) {
    BlockArgument argument = main.front().getArgument(index);
    StringRef setting = settings.lookup(argument);
    if (!setting.empty() && argument.use_empty()) {
      main.front().eraseArgument(index);
      inputNames.erase(inputNames.begin() + index);
      continue;
    }
    if (setting == kSeedName)
      inputNames[index] = kSeedName;
    while (!setting.empty() && inputNames[index].empty()) {
      std::string name = (setting + ":" + Twine(counts[setting]++)).str();
      if (!llvm::is_contained(inputNames, name))
        inputNames[index] = name;
    }
    ++index;
  }
}

static bool isFloatScalar(Value value) {
  return isa<FloatType>(elementTypeOf(value)) &&
         typeOf(value).getNumElements().is(1);
}

Value ModelBuilder::addCrossEntropy() {
  Value logits = outputs.front();
  if (llvm::is_contained(inputNames, "labels"))
    throw BuildError("--loss cross-entropy adds an input 'labels', and the "
                     "model has one; leave the option out to use its own loss");
  if (!isa<FloatType>(elementTypeOf(logits)) || isFloatScalar(logits))
    throw BuildError(
        "--loss cross-entropy needs logits, but the first output, '" +
        outputNames.front() +
        "', is not floats with classes in "
        "its last dimension; return the logits first, or a loss");
  setLoc(nodeLocation(getContext(), "--loss cross-entropy"));
  Value labels = addInput("labels", shapeOf(logits).drop_back(), getI64Type());
  Value scores = logSoftmax(*this, widen(logits), -1);
  return classLoss(*this, scores, labels, -1, {.ignoredLabel = -100});
}

Value ModelBuilder::findLoss() {
  size_t index = llvm::find(outputNames, "loss") - outputNames.begin();
  if (index == outputs.size() && outputs.size() == 1 &&
      isFloatScalar(outputs.front()))
    return outputs.front();
  if (index == outputs.size())
    throw BuildError("there is no loss to train on: no output is named 'loss' "
                     "(there are " +
                     llvm::join(outputNames, ", ") +
                     "); export the model with labels, so that it returns its "
                     "loss, or pass --loss cross-entropy");
  if (!isFloatScalar(outputs[index]))
    throw BuildError("the output 'loss' is not one float, but has the shape " +
                     formatShape(shapeOf(outputs[index])) +
                     "; return its mean or its sum");
  return outputs[index];
}

static Value skipConversions(Value value) {
  while (isa_and_present<CastOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The count that `loss`, up to a constant factor, is the mean of. Or null.
static Value findCount(ModelBuilder &b, Value loss) {
  auto op = skipConversions(loss).getDefiningOp<BinaryOp>();
  if (!op ||
      (op.getKind() != BinaryKind::Div && op.getKind() != BinaryKind::Mul))
    return {};
  auto sum = skipConversions(op.getLhs()).getDefiningOp<ReduceOp>();
  if (op.getKind() == BinaryKind::Div && sum &&
      sum.getKind() == ReduceKind::Sum && !b.hasGradient(op.getRhs()))
    return op.getRhs();
  return splatValue(op.getRhs()) ? findCount(b, op.getLhs()) : Value();
}

void ModelBuilder::chooseTrainingResults() {
  Value loss = options.addsCrossEntropy ? addCrossEntropy() : findLoss();
  setLoc(loss.getLoc());
  Value count = findCount(*this, loss);
  outputs.clear();
  outputNames.clear();
  addOutput("loss", reshape(widen(loss), {}));
  addOutput("loss_weight", count ? reshape(cast(count, getF64Type()), {})
                                 : splat(1.0, getF64Type()));
  for (ModelState::Entry &entry : state.entries())
    if (entry.next)
      addOutput(entry.tensor.names.front(), detach(entry.next));
  state.settle(loss, *module);
}

void ModelBuilder::markTrainingPorts() {
  for (BlockArgument argument : main.getArguments())
    if (StringRef setting = settings.lookup(argument);
        !setting.empty() && setting != kSeedName)
      main.setArgAttr(argument.getArgNumber(), kSettingAttr,
                      getStringAttr(setting));
  unsigned index = kLossWeightResult;
  for (ModelState::Entry &entry : state.entries())
    if (entry.next)
      main.setResultAttr(++index, kUpdatesAttr, entry.tensor.names.front());
}

} // namespace raddle::frontend
