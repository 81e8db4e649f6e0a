// Follows gradients through a model to find the tensors that train.

#include "frontend/common/ModelState.h"

#include "dialects/graph/TiedNames.h"
#include "dialects/graph/TrainingOps.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/GlobPattern.h"

namespace raddle::frontend {
using namespace graph;

bool ModelState::isFrozen(ArrayRef<std::string> names) {
  bool isMatched = false;
  for (const std::string &pattern : frozenPatterns) {
    llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(pattern);
    if (!glob)
      throw BuildError("--freeze '" + pattern +
                       "' is not a pattern: " + toString(glob.takeError()));
    if (llvm::none_of(names, [&](StringRef name) { return glob->match(name); }))
      continue;
    matchedPatterns.insert(pattern);
    isMatched = true;
  }
  return isMatched;
}

ModelState::Entry &ModelState::add(ArrayRef<std::string> names, Value value,
                                   Role role) {
  MLIRContext *context = value.getContext();
  StateTensor tensor{.type = typeOf(value), .file = StringAttr::get(context)};
  for (const std::string &name : names) {
    if (!usedNames.insert(name).second)
      throw BuildError("two of the model's tensors are named '" + name +
                       "'; a checkpoint needs a name for each");
    tensor.names.push_back(StringAttr::get(context, name));
  }
  if (auto weight = value.getDefiningOp<WeightOp>()) {
    tensor.file = weight.getFileAttr();
    tensor.offsetBytes = weight.getOffsetBytes();
    llvm::append_range(tensor.strides, weight.getStrides());
  } else {
    tensor.strides.assign(tensor.type.getRank(), 1);
    role = Role::Buffer;
  }
  if (isFrozen(names) && role == Role::Trains)
    role = Role::Frozen;
  if (role == Role::Trains)
    active.insert(value);
  return *(byValue[value] = &all.emplace_back(Entry{tensor, role, value}));
}

static bool passesGradient(Operation *op) {
  return op && op->getNumResults() == 1 && !isa<DetachOp>(op) &&
         isa<FloatType>(elementTypeOf(op->getResult(0)));
}

bool ModelState::hasGradient(Value value) {
  Block &block = *value.getParentBlock();
  for (Operation &op : llvm::make_range(
           lastScanned ? std::next(lastScanned->getIterator()) : block.begin(),
           block.end())) {
    if (passesGradient(&op) &&
        llvm::any_of(op.getOperands(),
                     [&](Value operand) { return active.contains(operand); }))
      active.insert(op.getResult(0));
    lastScanned = &op;
  }
  return active.contains(value);
}

void ModelState::checkPatternsMatched() const {
  for (const std::string &pattern : frozenPatterns)
    if (!matchedPatterns.contains(pattern))
      throw BuildError(
          "--freeze '" + pattern +
          "' matches no tensor; a pattern covers a whole name, such as '" +
          all.front().tensor.names.front().getValue() +
          "', and * stands for any text");
}

void ModelState::settle(Value loss, ModuleOp module) {
  if (all.empty())
    throw BuildError("there is nothing to train: the model has no parameters; "
                     "export it with its weights, and not with them as inputs");
  checkPatternsMatched();

  llvm::SetVector<Value> reached;
  reached.insert(loss);
  for (size_t i = 0; i < reached.size(); ++i)
    if (Operation *op = reached[i].getDefiningOp(); passesGradient(op))
      reached.insert_range(op->getOperands());

  mlir::Builder b(module);
  SmallVector<StateTensor> table;
  NamedAttrList ties;
  for (Entry &entry : all) {
    if (entry.role == Role::Trains && !reached.contains(entry.value))
      entry.role = Role::Unreached;
    entry.tensor.trains = entry.role == Role::Trains;
    table.push_back(entry.tensor);
    ArrayRef<StringAttr> names = entry.tensor.names;
    if (names.size() > 1 && entry.tensor.file.empty())
      ties.set(names.front(), b.getArrayAttr(llvm::to_vector_of<Attribute>(
                                  names.drop_front())));
  }
  if (llvm::none_of(table, std::mem_fn(&StateTensor::trains)))
    throw BuildError("there is nothing to train; freeze less, or export a loss "
                     "that depends on parameters which require a gradient\n" +
                     describeState(all));
  emitRemark(module.getLoc(), describeState(all));

  // From here on, a weight is a tensor of the state just if it has its name.
  module.walk([&](WeightOp weight) {
    while (!find(weight) && usedNames.contains(weight.getName()))
      weight.setName((weight.getName() + "'").str());
  });
  setStateTensors(module, table);
  if (!ties.empty())
    module->setAttr(kTiedNamesAttr, ties.getDictionary(b.getContext()));
}

} // namespace raddle::frontend
