// Builds the parts of each tensor that a step of generation needs.

#include "dialects/graph/CacheOps.h"
#include "dialects/graph/Generation.h"
#include "dialects/graph/Training.h"
#include "passes/Rebuild.h"
#include "passes/decode/Demands.h"
#include "passes/decode/Passes.h"
#include "passes/raise/recognize/Scores.h"

namespace raddle {
#define GEN_PASS_DEF_DERIVESTEPPASS
#include "passes/decode/Passes.h.inc"

using namespace decode;

static DictionaryAttr describePort(StringRef setting, MLIRContext *context) {
  auto word = StringAttr::get(context, setting);
  return DictionaryAttr::get(context,
                             {{kNameAttr, word}, {kSettingAttr, word}});
}

namespace {
class StepBuilder {
public:
  StepBuilder(func::FuncOp step, const Prompt &prompt, const StepSizes &sizes)
      : step(step), prompt(prompt), sizes(sizes),
        b(step.getLoc(), step.addEntryBlock(), step.front().begin()),
        tokens(addInput("tokens", sizes.tokens)),
        places{addInput("positions", sizes.tokens),
               addInput("sequences", sizes.tokens),
               addInput("page_table", {sizes.sequences, sizes.pages})},
        sampled(addInput("sampled", sizes.samples)) {}

  void build(Value logits) {
    Demands demands = traceLogits(logits, prompt, sizes);
    auto buildAll = [&](Value tensor) {
      b.setLoc(tensor.getLoc());
      for (const Demand &demand : llvm::reverse(demands[tensor])) {
        Value part = buildPart(tensor, demand);
        parts[tensor].emplace_back(demand.picks, part);
      }
    };
    buildAll(prompt.tokens);
    for (Operation &op : *logits.getParentBlock())
      llvm::for_each(op.getResults(), buildAll);

    b.setLoc(logits.getLoc());
    Value rows = partOf(logits, pickRows(logits, Along::Samples, sizes));
    Value result = b.cast(b.squeeze(rows, 0), b.getF32Type());
    func::ReturnOp::create(b, result);
    step.setFunctionType(
        b.getFunctionType(step.front().getArgumentTypes(), result.getType()));
    step.setAllArgAttrs(inputPorts);
    step.setResultAttrs(0, describePort("logits", b.getContext()));
  }

private:
  Value addInput(StringRef setting, ArrayRef<Size> shape) {
    inputPorts.push_back(describePort(setting, b.getContext()));
    return step.front().addArgument(
        graph::TensorType::get(shape, b.getI64Type()), step.getLoc());
  }

  Value partOf(Value tensor, const Picks &picks) const {
    return llvm::find_if(parts.at(tensor),
                         [&](auto &part) { return part.first == picks; })
        ->second;
  }

  Value buildPart(Value tensor, const Demand &demand) {
    switch (demand.way) {
    case Demand::Way::Input:
      return b.cast(b.unsqueeze(tokens, 0), elementTypeOf(tensor));
    case Demand::Way::Count:
      return indicesOf(demand.picks.front());
    case Demand::Way::Rebuild:
      return rebuild(tensor.getDefiningOp(), demand);
    case Demand::Way::LookUp: {
      Value part = partOf(tensor, {});
      for (const Pick &pick : demand.picks)
        part = take(part, pick, indicesOf(pick));
      return part;
    }
    case Demand::Way::Sample:
      return sample(tensor, demand.picks);
    case Demand::Way::Attend:
      return attend(tensor.getDefiningOp<AttentionOp>(), demand);
    }
    llvm_unreachable("unknown way");
  }

  Value indicesOf(const Pick &pick) {
    Value indices = places.positions;
    if (pick.along == Along::Samples)
      indices = b.gather(indices, sampled, 0, /*wraps=*/false);
    else if (pick.along != Along::Tokens)
      indices = b.iota(pick.count);
    // The last page may have room for positions that the model's tables lack.
    if (pick.along == Along::Keys && prompt.maxPositions != 0)
      indices = b.binary(BinaryKind::Min, indices,
                         b.sizeValue(b.size(prompt.maxPositions - 1)));
    return b.add(b.mul(indices, b.sizeValue(b.size(pick.step))),
                 b.sizeValue(b.size(pick.start)));
  }

  /// The elements at `indices` along the axis of `pick`.
  Value take(Value tensor, const Pick &pick, Value indices) {
    Shape shape(shapeOf(tensor));
    if (shape[pick.dim] == pick.extent)
      return b.gather(tensor, indices, pick.dim, /*wraps=*/false);
    Size outer = *exactDiv(shape[pick.dim], pick.extent * pick.stride);
    Shape apart = shape;
    apart[pick.dim] = pick.stride;
    apart.insert(apart.begin() + pick.dim, {outer, pick.extent});
    shape[pick.dim] = outer * shapeOf(indices).front() * pick.stride;
    return b.reshape(b.gather(b.reshape(tensor, apart), indices, pick.dim + 1,
                              /*wraps=*/false),
                     shape);
  }

  Value sample(Value tensor, const Picks &picks) {
    // The axis, as it lies among all the tokens of a batch of one.
    Pick rows = *findPick(picks, Along::Samples);
    rows.extent = sizes.tokens;
    if (const Pick *batch = findPick(picks, Along::Batch);
        batch && batch->dim == rows.dim &&
        exactDiv(rows.stride, batch->stride * batch->extent))
      rows.stride = *exactDiv(rows.stride, batch->extent);
    return take(partOf(tensor, forAllTokens(picks, sizes)), rows, sampled);
  }

  Value rebuild(Operation *op, const Demand &demand) {
    SmallVector<Value> operands;
    for (auto [operand, need] : llvm::zip(op->getOperands(), demand.needs))
      operands.push_back(
          need.countedDim
              ? b.iota(pickedShape(operand, need.picks), *need.countedDim)
              : partOf(operand, need.picks));
    // A pick along the slice's own dimension has done the slicing.
    if (auto slice = dyn_cast<SliceOp>(op))
      for (const Pick &pick : demand.needs.front().picks)
        if (pick.dim == slice.getDim())
          return operands.front();
    return raddle::rebuild(b, op, operands,
                           pickedShape(op->getResult(0), demand.picks));
  }

  /// From (outer, token, head, last) to (token, outer x head, last). A model
  /// may have moved its heads into the batch.
  Value byToken(Value tensor) {
    ArrayRef<Size> shape = shapeOf(tensor);
    if (!shape[0].is(1))
      tensor = b.swapDims(tensor, 0, 1);
    return b.reshape(tensor, {shape[1], shape[0] * shape[2], shape[3]});
  }

  Value attend(AttentionOp op, const Demand &demand) {
    auto operand = [&](unsigned number) {
      return partOf(op->getOperand(number), demand.needs[number].picks);
    };
    Value query = byToken(operand(0));
    Value key = byToken(operand(1)), value = byToken(operand(2));
    Value bias = demand.mask.hasBias
                     ? byToken(b.swapDims(operand(3), 1, 2))
                     : b.splat(0.0, elementTypeOf(op),
                               {sizes.tokens, shapeOf(query)[1], sizes.keys});
    std::optional<int64_t> window = demand.mask.window;
    Value result = CachedAttentionOp::create(
        b, query, key, value, places.positions, places.sequences,
        places.pageTable, bias, op.getScaleAttr(),
        window ? b.getI64IntegerAttr(*window) : nullptr,
        op->getAttrOfType<FloatAttr>(raising::kCapAttr),
        op.getZeroesMaskedRowsAttr());
    Shape shape = pickedShape(op, demand.picks);
    if (shape[0].is(1))
      return b.reshape(result, shape);
    std::swap(shape[0], shape[1]);
    return b.swapDims(b.reshape(result, shape), 0, 1);
  }

  func::FuncOp step;
  const Prompt &prompt;
  const StepSizes &sizes;
  graph::Builder b;
  SmallVector<DictionaryAttr> inputPorts;
  Value tokens;
  TokenPlaces places;
  Value sampled;
  DenseMap<Value, SmallVector<std::pair<Picks, Value>, 1>> parts;
};
} // namespace

/// The search prices one decoding step of the example's sequences.
static void setExampleSizes(ModuleOp module, const Prompt &prompt,
                            const StepSizes &sizes) {
  int64_t batch = evaluateExample(prompt.batch, module);
  int64_t pages = evaluateExample(ceilDiv(prompt.length, kPageSlots), module);
  mlir::Builder b(module);
  NamedAttrList examples;
  for (Size symbol : {sizes.tokens, sizes.sequences, sizes.samples})
    examples.set(symbol.getName(), b.getI64IntegerAttr(batch));
  examples.set(sizes.pages.getName(), b.getI64IntegerAttr(pages));
  module->setAttr(kExampleSizesAttr, examples.getDictionary(b.getContext()));
}

/// 0 if any layer has no window.
static int64_t widestWindow(func::FuncOp step) {
  int64_t widest = 0;
  for (auto attention : step.getOps<CachedAttentionOp>()) {
    if (!attention.getWindow())
      return 0;
    widest = std::max(widest, *attention.getWindow());
  }
  return widest;
}

static void deriveStep(func::FuncOp main) {
  auto module = main->getParentOfType<ModuleOp>();
  Prompt prompt(main);
  StepSizes sizes(main.getContext());
  OwningOpRef<func::FuncOp> step = func::FuncOp::create(
      main.getLoc(), "main", FunctionType::get(main.getContext(), {}, {}));
  StepBuilder(*step, prompt, sizes)
      .build(main.front().getTerminator()->getOperand(0));
  setExampleSizes(module, prompt, sizes);
  setGeneration(module, {prompt.maxPositions, widestWindow(*step)});
  main.erase();
  module.push_back(step.release());
}

namespace {
struct DeriveStep : impl::DeriveStepPassBase<DeriveStep> {
  void runOnOperation() override {
    if (failed(rewriteMain(getOperation(), deriveStep)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle
