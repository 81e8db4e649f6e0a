// The part of the model's builder that deals in data: the bodies of branches
// and loops, and sizes that are read from tensors.

#include "frontend/common/ModelBuilder.h"

#include "dialects/graph/ControlOps.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::frontend {
using namespace graph;

constexpr int kMaxBodyDepth = 32;

Size ModelBuilder::bindSize(Value scalar, const Twine &meaning,
                            int64_t example) {
  if (isTraining())
    throw Unsupported("a size or a check depends on data, which is only for "
                      "inference; use a mask, with torch.where");
  Size symbol = symbols.createBound(meaning, example);
  create<BindOp>(symbol, cast(reshape(scalar, {}), getI64Type()));
  return symbol;
}

func::FuncOp
ModelBuilder::buildBody(StringRef kind, ValueRange like,
                        function_ref<SmallVector<Value>(ValueRange)> build) {
  if (bodyDepth == kMaxBodyDepth)
    throw Unsupported("branches and loops nest more than " +
                      Twine(kMaxBodyDepth) + " deep");
  llvm::SaveAndRestore deeper(bodyDepth, bodyDepth + 1);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(module->getBody());
  auto body = create<func::FuncOp>((kind + "_" + Twine(bodies.size())).str(),
                                   getFunctionType(like.getTypes(), {}));
  bodies.push_back(body);
  setInsertionPointToEnd(body.addEntryBlock());
  SmallVector<Value> results = build(body.getArguments());
  create<func::ReturnOp>(results);
  return body;
}

/// Whether the tensor is a weight or a pattern, behind any views and casts.
static bool needsNoData(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && (op->hasTrait<View>() || isa<CastOp>(op)))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<ConstantOp, IotaOp, SizeOp, SplatOp, WeightOp>(op);
}

static Value copyInto(OpBuilder &b, Value tensor, IRMapping &copies) {
  if (!copies.contains(tensor)) {
    for (Value operand : tensor.getDefiningOp()->getOperands())
      copyInto(b, operand, copies);
    b.clone(*tensor.getDefiningOp(), copies);
  }
  return copies.lookup(tensor);
}

/// A function that has its own copy of a weight can store it as it likes.
static void copyForeignSources(Block &block) {
  IRMapping copies;
  for (Operation &op : block) {
    OpBuilder b(&op);
    for (OpOperand &operand : op.getOpOperands())
      if (operand.get().getParentBlock() != &block &&
          needsNoData(operand.get()))
        operand.set(copyInto(b, operand.get(), copies));
  }
}

static SmallVector<func::FuncOp, 2> bodiesOf(Operation &op,
                                             SymbolTable &functions) {
  if (auto loop = dyn_cast<LoopOp>(op))
    return {functions.lookup<func::FuncOp>(loop.getBody())};
  if (auto branch = dyn_cast<IfOp>(op))
    return {functions.lookup<func::FuncOp>(branch.getOnTrue()),
            functions.lookup<func::FuncOp>(branch.getOnFalse())};
  return {};
}

/// Passes to the bodies of `op` what they read from outside.
static void passCapturedTensors(Operation &op, ArrayRef<func::FuncOp> bodies) {
  llvm::SetVector<Value> captured;
  for (func::FuncOp body : bodies)
    for (Operation &user : body.front())
      for (Value operand : user.getOperands())
        if (operand.getParentBlock() != &body.front())
          captured.insert(operand);
  for (func::FuncOp body : bodies)
    for (Value tensor : captured)
      tensor.replaceUsesWithIf(
          body.front().addArgument(tensor.getType(), tensor.getLoc()),
          [&](OpOperand &use) {
            return use.getOwner()->getParentOp() == body;
          });
  op.insertOperands(op.getNumOperands(), captured.getArrayRef());
}

/// Erases the dead operations of `block`, and closes the bodies of the others.
static void close(Block &block, SymbolTable &functions,
                  DenseSet<Operation *> &called) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    SmallVector<func::FuncOp, 2> bodies = bodiesOf(op, functions);
    for (func::FuncOp body : bodies) {
      called.insert(body);
      close(body.front(), functions, called);
    }
    if (!bodies.empty())
      passCapturedTensors(op, bodies);
  }
}

void ModelBuilder::closeBodies() {
  for (auto function : module->getOps<func::FuncOp>())
    copyForeignSources(function.front());
  SymbolTable functions(*module);
  DenseSet<Operation *> called;
  close(main.front(), functions, called);
  auto dead = llvm::filter_to_vector(
      bodies, [&](func::FuncOp body) { return !called.contains(body); });
  for (func::FuncOp body : dead)
    body->dropAllReferences();
  for (func::FuncOp body : dead)
    body.erase();
}

void ModelBuilder::guardBoundSymbols(SmallVectorImpl<ShapeGuard> &guards) {
  DenseSet<Size> bound;
  module->walk([&](BindOp bind) {
    Size symbol = bind.getSymbol(), value = resolve(symbol);
    bound.insert(symbol);
    if (value == symbol)
      return;
    std::string message =
        symbols.describe(symbol) + " must equal " + symbols.describe(value);
    guards.push_back({symbol - value, message, bind.getLoc()});
    guards.push_back({value - symbol, message, bind.getLoc()});
  });
  // A body that nothing needed has gone, and its binds with it.
  llvm::erase_if(guards, [&](const ShapeGuard &guard) {
    return llvm::any_of(symbolsOf(guard.nonNegative), [&](Size symbol) {
      return symbols.isBound(symbol) && !bound.contains(symbol);
    });
  });
}

} // namespace raddle::frontend
