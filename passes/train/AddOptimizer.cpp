// Builds the functions that surround a stage's chunks in a training step.

#include "dialects/dist/Mesh.h"
#include "dialects/graph/Training.h"
#include "passes/stage/Stages.h"
#include "passes/train/Gradients.h"
#include "passes/train/Optimizers.h"
#include "passes/train/Passes.h"
#include "passes/train/Settings.h"

#include "llvm/ADT/MapVector.h"

namespace raddle {
#define GEN_PASS_DEF_ADDOPTIMIZERPASS
#include "passes/train/Passes.h.inc"

using namespace train;
using stage::Part;

namespace {
class StepBuilder {
public:
  StepBuilder(ModuleOp module, const Optimizer &optimizer)
      : module(module), optimizer(optimizer), variables(module),
        stages(stage::stageCount(module)),
        b(module.getLoc(), module.getContext()) {
    auto scalar = graph::TensorType::get({}, b.getF64Type());
    loss = variables.addTemporary("loss", scalar);
    gradientNorm = variables.addTemporary("gradient_norm", scalar);
  }

  LogicalResult run() {
    surveyChunks();
    if (sums.empty())
      return module.emitError("the loss depends on no tensor that trains");
    for (auto &[pending, writers] : users)
      if (isPending(pending) && failed(checkOneHolder(pending)))
        return failure();
    for (int64_t stage = 0; stage < stages; ++stage) {
      buildPrepare(stage);
      buildOutputs(Part::Reduce, stage);
      buildUpdate(stage);
      buildOutputs(Part::Total, stage);
    }
    return success();
  }

private:
  /// Learns which stages use each variable, and replaces the terms of the loss
  /// and of the gradients by their accumulation.
  void surveyChunks() {
    llvm::MapVector<StringRef, SmallVector<plan::GradientOp, 1>> terms;
    for (auto [chunk, function] : llvm::enumerate(stage::chunksOf(module))) {
      auto use = [&, chunk = chunk](StringRef name) {
        users[variables[name]].insert(int64_t(chunk) % stages);
        if (plan::VariableOp master = variables.masterOf(variables[name]))
          users[master].insert(int64_t(chunk) % stages);
      };
      for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
        if (auto read = dyn_cast<plan::ReadOp>(op))
          use(read.getVariable());
        else if (auto write = dyn_cast<plan::WriteOp>(op))
          use(write.getVariable());
        else if (auto gradient = dyn_cast<plan::GradientOp>(op))
          terms[gradient.getVariable()].push_back(gradient);
        else if (auto term = dyn_cast<plan::LossOp>(op))
          accumulateLoss(term);
      }
    }
    for (auto &[name, list] : terms) {
      GradientSum &sum = sums.emplace_back(list, variables);
      addMoments(sum.master);
    }
  }

  void accumulateLoss(plan::LossOp term) {
    b.setInsertionPoint(term);
    accumulate(b, loss, term.getValue(), /*isFirst=*/true);
    term.erase();
  }

  void addMoments(plan::VariableOp master) {
    using enum plan::VariableKind;
    constexpr plan::VariableKind kKinds[] = {FirstMoment, SecondMoment};
    SmallVector<plan::VariableOp, 3> &state = stateOf[master];
    state.push_back(master);
    for (plan::VariableKind kind :
         ArrayRef(kKinds).take_front(optimizer.momentCount))
      state.push_back(variables.add(
          master.getName() + "." + plan::stringifyVariableKind(kind), kind,
          Place::of(master), master.getType().getElementType()));
  }

  bool isPending(plan::VariableOp variable) {
    return variable.getKind() == plan::VariableKind::Temporary &&
           variables.masterOf(variable);
  }

  LogicalResult checkOneHolder(plan::VariableOp pending) {
    plan::VariableOp buffer = variables.masterOf(pending);
    if (users.find(buffer)->second.size() == 1)
      return success();
    return module.emitError("the model updates the buffer '")
           << buffer.getName()
           << "' in one pipeline stage and reads it in another; use pp=1";
  }

  func::FuncOp start(Part part, int64_t stage) {
    func::FuncOp routine = stage::addRoutine(module, part, stage);
    b.setInsertionPointToEnd(&routine.front());
    return routine;
  }

  void buildPrepare(int64_t stage) {
    func::FuncOp routine;
    for (auto &[key, holders] : users) {
      plan::VariableOp copy = key;
      if (copy.getKind() != plan::VariableKind::WorkingCopy ||
          !holders.contains(stage))
        continue;
      if (!routine)
        routine = start(Part::Prepare, stage);
      plan::VariableOp master = variables.masterOf(copy);
      Value value = b.cast(read(b, master), copy.getType().getElementType());
      if (master.getReplicaAxes() != copy.getReplicaAxes())
        value = gather(b, value, shardOverReplicas(Place::of(copy), module));
      write(b, copy, value);
    }
    if (routine)
      stage::finishRoutine(routine);
  }

  /// `value` on the first of the ranks along `axes`, and zero on the others.
  Value countOnce(Value value, ArrayRef<StringRef> axes) {
    Size place = b.size(0);
    for (StringRef axis : axes)
      if (axis != dist::kPipelineAxis)
        place = place + dist::coordinate(dist::getMesh(module), axis);
    if (place.is(0))
      return value;
    Value rank = b.sizeValue(place);
    return b.select(b.compare(graph::Predicate::Eq, rank, b.splatLike(rank, 0)),
                    value, b.splatLike(value, 0));
  }

  /// Completes the stage's gradients. Returns this rank's term of the square of
  /// their norm.
  Value completeGradients(int64_t stage) {
    SmallVector<Value> gradients;
    for (const GradientSum &sum : sums)
      gradients.push_back(sum.hasTermsOn(stage) ? sum.reduceOverReplicas(b)
                                                : Value());
    Value total = b.splat(0.0, b.getF64Type());
    for (auto [sum, own] : llvm::zip_equal(sums, gradients)) {
      const std::set<int64_t> &holders = users[sum.master];
      if (!holders.contains(stage))
        continue;
      Value gradient = sum.reduceOverStages(b, own, stage, holders);
      if (*holders.begin() != stage)
        continue;
      auto dims = llvm::to_vector(llvm::seq(graph::typeOf(gradient).getRank()));
      Value square = plan::BarrierOp::create(
          b, b.reshape(b.reduce(graph::ReduceKind::Sum,
                                b.mul(gradient, gradient), dims),
                       {}));
      total = b.add(total, countOnce(b.cast(square, b.getF64Type()),
                                     Place::of(sum.master).replicaAxes));
    }
    return total;
  }

  /// One small sum over all the ranks gives each of them the outputs. So none
  /// can commit a step that another has not finished.
  void buildOutputs(Part part, int64_t stage) {
    func::FuncOp routine = start(part, stage);
    Value zero = b.splat(0.0, b.getF64Type());
    Value scalars[] = {zero, zero, zero};
    auto &[ownLoss, ownWeight, ownSquare] = scalars;
    if (stage == stages - 1) {
      ownLoss = read(b, loss);
      ownWeight = countOnce(read(b, variables[kLossWeightVariable]),
                            deviceAxes(module));
    }
    if (part == Part::Reduce)
      ownSquare = plan::BarrierOp::create(b, completeGradients(stage));

    SmallVector<Value> pieces;
    for (Value scalar : scalars)
      pieces.push_back(b.unsqueeze(scalar, 0));
    pieces.push_back(setting(b, "votes", b.size(kVoteCount)));
    Value totals = plan::BarrierOp::create(b, b.concat(pieces, 0));
    for (StringRef axis : llvm::reverse(deviceAxes(module)))
      totals = sumOver(b, totals, axis);

    auto total = [&](int64_t position) {
      return b.squeeze(b.slice(totals, 0, b.size(position), b.size(1)), 0);
    };
    SmallVector<Value> outputs = {
        total(0), total(1), b.unary(graph::UnaryKind::Sqrt, total(2)),
        b.slice(totals, 0, b.size(std::size(scalars)), b.size(kVoteCount))};
    if (part == Part::Reduce)
      write(b, gradientNorm, outputs[2]);
    stage::finishRoutine(routine, outputs);
    declareOutputs(module, {"loss", "loss_weight", "gradient_norm", "votes"},
                   routine.getResultTypes());
  }

  void buildUpdate(int64_t stage) {
    func::FuncOp routine = start(Part::Update, stage);
    Value norm = read(b, gradientNorm);
    DenseMap<Type, Optimizer::Rule> rules;
    for (GradientSum &sum : sums) {
      if (!users[sum.master].contains(stage))
        continue;
      Type type = sum.master.getType().getElementType();
      if (!rules.contains(type))
        rules[type] = optimizer.start(b, type, norm);
      ArrayRef<plan::VariableOp> held = stateOf[sum.master];
      auto state = llvm::map_to_vector(
          held, [&](plan::VariableOp variable) { return read(b, variable); });
      rules[type](state, read(b, sum.result));
      for (auto [variable, value] : llvm::zip_equal(held, state))
        write(b, variable, value);
    }
    for (auto &[variable, holders] : users)
      if (isPending(variable) && holders.contains(stage))
        write(b, variables.masterOf(variable), read(b, variable));
    stage::finishRoutine(routine);
    if (routine.getOps<plan::WriteOp>().empty())
      routine.erase(); // All of the stage is frozen.
  }

  ModuleOp module;
  const Optimizer &optimizer;
  Variables variables;
  int64_t stages;
  graph::Builder b;
  plan::VariableOp loss, gradientNorm;
  /// The stages whose chunks use each variable, or one that stands for it.
  llvm::MapVector<plan::VariableOp, std::set<int64_t>> users;
  std::vector<GradientSum> sums;
  /// Each master that trains, and then its moments.
  DenseMap<plan::VariableOp, SmallVector<plan::VariableOp, 3>> stateOf;
};

struct AddOptimizer : impl::AddOptimizerPassBase<AddOptimizer> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!graph::isTraining(module))
      return markAllAnalysesPreserved();
    const Optimizer *chosen = findOptimizer(optimizer);
    if (!chosen) {
      module.emitError("there is no optimizer '")
          << StringRef(optimizer) << "'";
      return signalPassFailure();
    }
    module->setAttr(kOptimizerAttr,
                    StringAttr::get(&getContext(), chosen->name));
    if (failed(StepBuilder(module, *chosen).run()))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle
