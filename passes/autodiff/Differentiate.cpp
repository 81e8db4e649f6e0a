// Appends to each forward function its adjoint.

#include "dialects/dist/Mesh.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/graph/gradients/Adjoints.h"
#include "dialects/plan/Routines.h"
#include "passes/autodiff/Activity.h"
#include "passes/autodiff/Passes.h"
#include "passes/autodiff/Recomputation.h"

#include "llvm/ADT/StringSwitch.h"

namespace raddle {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "passes/autodiff/Passes.h.inc"

template <typename Transfer>
static SmallVector<Transfer> trainingTransfers(func::FuncOp function) {
  return llvm::filter_to_vector(function.getOps<Transfer>(),
                                [](Transfer op) { return op.getTrains(); });
}

static bool isForward(func::FuncOp function) {
  return !function.isExternal() &&
         (function.getName().starts_with("chunk") ||
          !function.getOps<plan::LossOp>().empty() ||
          !trainingTransfers<plan::SendOp>(function).empty() ||
          !trainingTransfers<plan::ReceiveOp>(function).empty());
}

/// The operations of `block`, with each that follows from variables alone put
/// off until its first use. In reverse, that completes their gradients at once.
static SmallVector<Operation *> withVariablesLate(Block &block) {
  SmallVector<Operation *> order;
  DenseSet<Operation *> fromVariables, waiting;
  // A gain goes before the whole chain that one backward kernel covers. That
  // kernel then comes first, and leaves the normalized rows for the gain's.
  size_t slot = 0;
  auto placeOperands = [&](auto &self, Operation *op) -> void {
    for (Value operand : op->getOperands()) {
      if (Operation *source = operand.getDefiningOp(); waiting.erase(source)) {
        self(self, source);
        order.insert(order.begin() + slot++, source);
      }
    }
  };
  for (Operation &op : block.without_terminator()) {
    if (op.getNumResults() != 0 && !isa<plan::ReceiveOp>(op) &&
        llvm::all_of(op.getOperands(), [&](Value operand) {
          return fromVariables.contains(operand.getDefiningOp());
        })) {
      fromVariables.insert(&op);
      waiting.insert(&op);
      continue;
    }
    if (!op.hasTrait<graph::Pointwise>() && !op.hasTrait<graph::View>() &&
        !isa<graph::NormOp, plan::LayerOp>(op))
      slot = order.size();
    placeOperands(placeOperands, &op);
    order.push_back(&op);
  }
  return order;
}

/// Builds the backward part after an empty pause. It uses forward values
/// directly, and has the forward part's layer marks in reverse.
static FailureOr<plan::PauseOp> appendBackward(func::FuncOp function) {
  SmallVector<Operation *> forward = withVariablesLate(function.front());
  auto sends = trainingTransfers<plan::SendOp>(function);
  auto receives = trainingTransfers<plan::ReceiveOp>(function);
  graph::Builder b(function.getLoc(), function.front().getTerminator());
  graph::Adjoints adjoints(b, findActiveValues(function));

  DenseMap<Attribute, Value> firstReads;
  for (Operation *op : forward)
    if (auto read = dyn_cast<plan::ReadOp>(op))
      adjoints.share(
          read,
          firstReads.try_emplace(read.getVariableAttr(), read).first->second);

  auto pause = plan::PauseOp::create(b, TypeRange(), ValueRange());
  DenseMap<Operation *, Value> arrivals;
  for (plan::SendOp send : sends)
    arrivals[send] =
        plan::ReceiveOp::create(b, send.getValue().getType(), send.getChunk());

  auto visit = [&](Operation *op) {
    if (isa<plan::LayerOp>(op)) {
      b.clone(*op);
    } else if (auto loss = dyn_cast<plan::LossOp>(op)) {
      adjoints.add(loss.getValue(),
                   [&] { return b.splatLike(loss.getValue(), 1); });
    } else if (Value arrival = arrivals.lookup(op)) {
      adjoints.add(op->getOperand(0), [&] { return arrival; });
    } else if (auto read = dyn_cast<plan::ReadOp>(op)) {
      if (firstReads.at(read.getVariableAttr()) != read.getResult())
        return;
      if (Value gradient = adjoints.take(read))
        plan::GradientOp::create(b, read.getVariableAttr(), gradient);
    } else if (!isa<plan::ReceiveOp>(op)) {
      adjoints.pullBack(op);
    }
  };
  Operation *current = nullptr;
  try {
    for (Operation *op : llvm::reverse(forward)) {
      b.setLoc((current = op)->getLoc());
      visit(op);
    }
    for (plan::ReceiveOp receive : receives) {
      b.setLoc((current = receive)->getLoc());
      Value gradient = adjoints.take(receive);
      plan::SendOp::create(b, gradient ? gradient : b.splatLike(receive, 0),
                           receive.getChunk());
    }
  } catch (const graph::BuildError &error) {
    emitError(current->getLoc()) << "cannot differentiate "
                                 << current->getName() << ": " << error.what();
    return failure();
  }
  return pause;
}

namespace {
struct Differentiate : impl::DifferentiatePassBase<Differentiate> {
  using Base::Base;

  void runOnOperation() override {
    StringRef chosen = recompute;
    auto layout =
        getOperation()->getAttrOfType<DictionaryAttr>(dist::kParallelAttr);
    StringAttr stated =
        layout ? layout.getAs<StringAttr>("recompute") : nullptr;
    if (chosen.empty())
      chosen = stated ? stated.strref() : "none";
    auto policy = llvm::StringSwitch<std::optional<Recompute>>(chosen)
                      .Case("none", Recompute::None)
                      .Case("selective", Recompute::Selective)
                      .Case("full", Recompute::Full)
                      .Default(std::nullopt);
    if (!policy) {
      emitError(getOperation().getLoc())
          << "recompute must be none, selective or full, not '" << chosen
          << "'";
      return signalPassFailure();
    }
    auto functions = llvm::filter_to_vector(
        getOperation().getOps<func::FuncOp>(), isForward);
    DenseSet<Attribute> written;
    for (func::FuncOp function : functions)
      for (plan::WriteOp write : function.getOps<plan::WriteOp>())
        written.insert(write.getVariableAttr());
    for (func::FuncOp function : functions)
      if (failed(differentiate(function, *policy, written)))
        return signalPassFailure();
  }

  static LogicalResult differentiate(func::FuncOp function, Recompute policy,
                                     const DenseSet<Attribute> &written) {
    FailureOr<plan::PauseOp> pause = appendBackward(function);
    if (failed(pause))
      return failure();
    // What a rule built and did not use must not be saved for.
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front()))) {
      if (isa<graph::DetachOp>(op))
        op.replaceAllUsesWith(op.getOperands());
      if (isOpTriviallyDead(&op))
        op.erase();
    }
    separateParts(*pause, chooseSavedValues(*pause, policy, written));
    for (auto mark :
         llvm::make_early_inc_range(function.getOps<plan::LayerOp>()))
      mark.erase();
    return success();
  }
};
} // namespace
} // namespace raddle
