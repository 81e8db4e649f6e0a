// Makes a language model a function from its tokens to its logits.

#include "dialects/graph/ControlOps.h"
#include "dialects/graph/Rows.h"
#include "passes/DeadOps.h"
#include "passes/decode/Passes.h"
#include "passes/decode/Prompt.h"

namespace raddle {
#define GEN_PASS_DEF_BINDPROMPTPASS
#include "passes/decode/Passes.h.inc"

using namespace decode;

static StringRef textOf(Attribute name) {
  auto text = dyn_cast_if_present<StringAttr>(name);
  return text ? text.getValue() : "";
}

static StringRef nameOf(BlockArgument input) {
  auto main = cast<func::FuncOp>(input.getOwner()->getParentOp());
  return textOf(main.getArgAttr(input.getArgNumber(), kNameAttr));
}

static bool isMask(BlockArgument input) {
  return nameOf(input) == "attention_mask";
}

static bool isPositions(BlockArgument input) {
  return nameOf(input) == "position_ids" || nameOf(input) == "cache_position";
}

static void keepLogits(func::FuncOp main) {
  Operation *end = main.front().getTerminator();
  if (end->getNumOperands() == 0)
    throw BuildError("the model has no output");
  Value logits = end->getOperand(0);
  for (auto [number, result] : llvm::enumerate(end->getOperands()))
    if (textOf(main.getResultAttr(number, kNameAttr)) == "logits")
      logits = result;
  end->setOperands(logits);
  eraseDeadOps(main.front());
}

static BlockArgument findTokens(func::FuncOp main) {
  auto inputs = llvm::filter_to_vector(main.getArguments(), [](auto input) {
    return !input.use_empty() && !isMask(input) && !isPositions(input);
  });
  llvm::stable_sort(inputs, [](BlockArgument lhs, BlockArgument rhs) {
    return (nameOf(lhs) == "input_ids") > (nameOf(rhs) == "input_ids");
  });
  for (BlockArgument input : inputs) {
    Type type = elementTypeOf(input);
    if (input != inputs.front() || typeOf(input).getRank() != 2 ||
        !(type.isInteger(64) || type.isInteger(32)))
      throw BuildError(
          "a causal language model takes integer tokens of (batch, position), "
          "and perhaps 'attention_mask' and 'position_ids', but this one needs "
          "'" +
          nameOf(input) + "' of " + formatShape(shapeOf(input)) +
          "; export the forward pass alone, with no cache and no labels");
  }
  if (inputs.empty())
    throw BuildError("a causal language model takes tokens, such as "
                     "'input_ids', and this one reads none");
  return inputs.front();
}

/// Exporters give each input symbols of its own.
static void shareSymbols(func::FuncOp main, BlockArgument input, Value tokens) {
  auto misfit = [&] {
    return BuildError("'" + nameOf(input) + "' has the shape " +
                      formatShape(shapeOf(input)) + ", and the tokens " +
                      formatShape(shapeOf(tokens)) +
                      "; export a causal model with one shape for both");
  };
  int64_t rank = typeOf(input).getRank();
  if (rank != 2 && (rank != 1 || isMask(input)))
    throw misfit();
  for (int64_t dim = -rank; dim < 0; ++dim) {
    Size own = typeOf(input).getDim(dim), shared = typeOf(tokens).getDim(dim);
    if (own == shared || (dim == -2 && own.is(1)))
      continue;
    if (own.getKind() != SizeKind::Symbol ||
        llvm::is_contained(shapeOf(tokens), own))
      throw misfit();
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](Size size) {
      auto rename = [&](Size atom) { return atom == own ? shared : Size(); };
      return std::pair<Attribute, WalkResult>(substitute(size, rename),
                                              WalkResult::skip());
    });
    replacer.recursivelyReplaceElementsIn(main, /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
  }
}

static void bindInputs(func::FuncOp main, BlockArgument tokens) {
  auto isBound = [&](BlockArgument input) {
    return input != tokens && (isMask(input) || isPositions(input));
  };
  for (BlockArgument input : main.getArguments())
    if (isBound(input))
      shareSymbols(main, input, tokens);

  graph::Builder b(main.getLoc(), &main.front(), main.front().begin());
  for (BlockArgument input : main.getArguments()) {
    if (!isBound(input))
      continue;
    input.replaceAllUsesWith(
        isMask(input)
            ? b.splatLike(input, 1)
            : b.cast(b.iota(shapeOf(input), typeOf(input).getRank() - 1),
                     elementTypeOf(input)));
  }
  main.front().eraseArguments(
      [&](BlockArgument input) { return input != tokens; });
}

namespace {
/// Rebuilds what a model does with its last position for every position.
class PositionSpreader {
public:
  PositionSpreader(Value tokens, Operation *end)
      : rows(shapeOf(tokens)), dependents(findDependents(tokens)),
        b(end->getLoc(), end) {}

  /// The rows of `tensor` are (batch, 1), or with a `rank` of 1 just the batch.
  Value spread(Value tensor, size_t rank) {
    if (Value known = spreadValues.lookup({tensor, rank}))
      return known;
    Value built = build(tensor, rank);
    return spreadValues[{tensor, rank}] = built;
  }

private:
  Value build(Value tensor, size_t rank) {
    Shape shape = shapeWithRows(tensor, rank, rows);
    if (!dependents.contains(tensor))
      return b.broadcast(rank == 1 ? b.unsqueeze(tensor, 1) : tensor, shape);
    Operation *op = tensor.getDefiningOp();
    if (auto slice = dyn_cast_if_present<SliceOp>(op);
        slice && shapeOf(slice.getInput()) == ArrayRef(shape) &&
        slice.getDim() == 1 && slice.getStart() == rows[1] - 1)
      return slice.getInput();
    if (auto reshape = dyn_cast_if_present<ReshapeOp>(op)) {
      ArrayRef<Size> from = shapeOf(reshape.getInput());
      if (from.size() > 1 && from[0] == rows[0])
        return b.reshape(spread(reshape.getInput(), from[1].is(1) ? 2 : 1),
                         shape);
    }
    if (!rowOperands(op, rank))
      throw Refusal(tensor.getLoc(),
                    "this is neither of each position nor of the last one, as "
                    "the logits of a causal language model are; return logits "
                    "of (batch, position, vocabulary)");
    return rebuildOnRows(b, op, rank, rows,
                         [&](Value operand) { return spread(operand, rank); });
  }

  Shape rows;
  DenseSet<Value> dependents;
  graph::Builder b;
  DenseMap<std::pair<Value, size_t>, Value> spreadValues;
};
} // namespace

static void spreadLogits(func::FuncOp main, Value tokens) {
  Operation *end = main.front().getTerminator();
  Value logits = end->getOperand(0);
  ArrayRef<Size> shape = shapeOf(logits), rows = shapeOf(tokens);
  bool isOfEach = shape.size() == 3 && shape[1] == rows[1];
  bool isOfLast = shape.size() == 2 || (shape.size() == 3 && shape[1].is(1));
  if (!(isOfEach || isOfLast) || shape[0] != rows[0] ||
      !shape.back().asConstant() || !isa<FloatType>(elementTypeOf(logits)))
    throw Refusal(logits.getLoc(),
                  "a causal language model gives float logits of (batch, "
                  "position, vocabulary), but this output is " +
                      formatShape(shape) + " for tokens of " +
                      formatShape(rows));
  if (isOfEach)
    return;
  end->setOperand(
      0, PositionSpreader(tokens, end).spread(logits, shape.size() - 1));
  eraseDeadOps(main.front());
}

static void bindPrompt(func::FuncOp main) {
  keepLogits(main);
  if (Operation *control = findControlOp(main))
    throw Refusal(control->getLoc(), "it decides from data what to run, so no "
                                     "step of one token can be derived");
  BlockArgument tokens = findTokens(main);
  bindInputs(main, tokens);
  spreadLogits(main, tokens);
  main.removeArgAttrsAttr();
  main.removeResAttrsAttr();
  main.setType(
      FunctionType::get(main.getContext(), tokens.getType(),
                        main.front().getTerminator()->getOperandTypes()));
}

namespace {
struct BindPrompt : impl::BindPromptPassBase<BindPrompt> {
  void runOnOperation() override {
    if (failed(rewriteMain(getOperation(), bindPrompt)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle
