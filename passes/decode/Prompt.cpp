// Reads a prompt's sizes, and the longest that the model takes.

#include "passes/decode/Prompt.h"

#include "passes/raise/simplify/AffineTensor.h"

#include <numeric>

namespace raddle::decode {

LogicalResult rewriteMain(ModuleOp module,
                          function_ref<void(func::FuncOp)> rewrite) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  if (!main || main.isExternal())
    return emitError(module.getLoc(), "there is no function @main");
  try {
    rewrite(main);
    return success();
  } catch (const Refusal &refusal) {
    return emitError(refusal.location, "cannot generate: ") << refusal.what();
  } catch (const BuildError &error) {
    return emitError(module.getLoc(), "cannot generate: ") << error.what();
  }
}

DenseSet<Value> findDependents(Value tokens) {
  DenseSet<Value> found = {tokens};
  for (Operation &op : *tokens.getParentBlock())
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return found.contains(operand); }))
      found.insert_range(op.getResults());
  return found;
}

/// The sizes that are not negative in any run that succeeds.
static SetVector<Size> listGuards(func::FuncOp main) {
  SetVector<Size> guards;
  for (auto require : main.getOps<RequireOp>())
    guards.insert(require.getNonNegative());
  for (auto gather : main.getOps<GatherOp>())
    for (auto [index, extent] :
         llvm::zip(gather.getIndices(),
                   shapeOf(gather.getSource()).drop_front(gather.getDim())))
      if (auto affine = raising::AffineTensor::of(index))
        if (Size greatest = affine->greatest())
          guards.insert(extent - greatest - 1);
  return guards;
}

/// A causal model gives a short prompt the logits that a longer one starts
/// with. So one length that passes the guards vouches for all the shorter.
static int64_t findMaxPositions(func::FuncOp main, Size length) {
  if (std::optional<int64_t> fixed = length.asConstant())
    return *fixed;
  SetVector<Size> guards = listGuards(main);
  // The sequences are proven independent, so a guard on their number is moot.
  guards.remove_if([&](Size guard) { return !mentions(guard, length); });
  auto passes = [&](int64_t positions) {
    return llvm::all_of(guards, [&](Size guard) {
      try {
        return evaluate(guard, [&](Size symbol) {
                 return symbol == length ? positions : 1;
               }) >= 0;
      } catch (const BuildError &) {
        return false; // It overflows.
      }
    });
  };
  if (passes(kMostPositions))
    return 0;

  constexpr int64_t kMostTries = 1 << 16;
  int64_t good = 1, bad = kMostPositions;
  while (!passes(good))
    if (++good == kMostTries)
      throw Refusal(main.getLoc(), "the export's guards allow no sequence of "
                                   "a usual length; export it again");
  while (bad - good > 1) {
    int64_t middle = std::midpoint(good, bad);
    (passes(middle) ? good : bad) = middle;
  }
  return good;
}

Prompt::Prompt(func::FuncOp main) {
  if (main.getNumArguments() != 1 || main.getNumResults() != 1 ||
      typeOf(main.getArgument(0)).getRank() != 2)
    throw BuildError("@main must be a function from tokens to logits; run "
                     "--raddle-bind-prompt first");
  tokens = main.getArgument(0);
  batch = shapeOf(tokens)[0];
  length = shapeOf(tokens)[1];
  auto isPlain = [](Size extent, int64_t least) {
    return extent.getKind() == SizeKind::Symbol || extent.asConstant() >= least;
  };
  if (!isPlain(batch, 1) || !isPlain(length, 2) ||
      (batch == length && !batch.asConstant()))
    throw BuildError("the tokens have the shape " +
                     formatShape(shapeOf(tokens)) +
                     ", which does not show that the model is causal; export "
                     "it with a dynamic sequence length");
  maxPositions = findMaxPositions(main, length);
  dependents = findDependents(tokens);
}

} // namespace raddle::decode
