// Carries picks from a result to the operands, by the operation's factors.

#include "passes/decode/Picks.h"

#include "dialects/dist/Layout.h"

namespace raddle::decode {

static std::string nameOf(Operation *op) {
  return "this " + op->getName().stripDialect().str();
}

Refusal refuseMixing(Operation *op, Along along) {
  if (along == Along::Batch)
    return {op->getLoc(), nameOf(op) +
                              " makes a sequence depend on its batch, and in a "
                              "causal language model each stands alone"};
  if (isa<CumsumOp, ConvOp, WindowsOp, SliceOp, ConcatOp>(op))
    return {op->getLoc(),
            nameOf(op) + " carries values from one position to another; that "
                         "may be causal, but only attention has a cache, so "
                         "use --mode infer"};
  return {op->getLoc(),
          nameOf(op) + " combines different positions and is not part of a "
                       "recognised attention, so the model cannot be proven "
                       "causal; use scaled_dot_product_attention, or --mode "
                       "infer"};
}

Refusal refuseSize(Operation *op, Size size) {
  return {op->getLoc(),
          nameOf(op) + " depends on " + size.str() +
              ", the size of the whole input, so the model is not causal: "
              "what a token gives would change as its sequence or batch grew"};
}

Pick pickDim(Along along, Size count, Value tensor, int64_t dim) {
  return {along, count, dim, shapeOf(tensor)[dim],
          constantSize(tensor.getContext(), 1)};
}

const Pick *findPick(const Picks &picks, Along along) {
  const Pick *found = llvm::find_if(
      picks, [&](const Pick &pick) { return pick.along == along; });
  return found == picks.end() ? nullptr : found;
}

Shape pickedShape(Value tensor, const Picks &picks) {
  Shape shape(shapeOf(tensor));
  for (const Pick &pick : picks)
    shape[pick.dim] = *exactDiv(shape[pick.dim], pick.extent);
  for (Size rest : shape)
    if (!rest.asConstant())
      throw refuseSize(tensor.getDefiningOp(), rest);
  for (const Pick &pick : picks)
    shape[pick.dim] = shape[pick.dim] * pick.count;
  return shape;
}

/// Which of `extents`, major first, holds the whole of an axis whose neighbours
/// are `stride` apart in their product. Makes `stride` count within that one.
static std::optional<size_t> locate(ArrayRef<Size> extents, Size extent,
                                    Size &stride) {
  for (size_t part = 0; part < extents.size(); ++part) {
    std::optional<Size> within = exactDiv(
        stride, product(extent.getContext(), extents.drop_front(part + 1)));
    if (within && exactDiv(extents[part], *within * extent)) {
      stride = *within;
      return part;
    }
  }
  return std::nullopt;
}

static Picks throughReshape(ReshapeOp op, Picks picks) {
  for (Pick &pick : picks) {
    pick.stride = pick.stride * product(op.getContext(),
                                        shapeOf(op).drop_front(pick.dim + 1));
    std::optional<size_t> dim =
        locate(shapeOf(op.getInput()), pick.extent, pick.stride);
    if (!dim)
      throw refuseMixing(op, pick.along);
    pick.dim = static_cast<int64_t>(*dim);
  }
  return picks;
}

/// A slice of what follows from positions alone just moves the indices.
static Picks throughSlice(SliceOp op, Picks picks, const Prompt &prompt) {
  int64_t dim = op.getDim();
  Size whole = shapeOf(op.getInput())[dim], part = shapeOf(op)[dim];
  std::optional<int64_t> start = op.getStart().asConstant();
  Pick *pick = llvm::find_if(picks, [&](Pick &p) { return p.dim == dim; });
  if (pick == picks.end() && whole.asConstant() && start)
    return picks;
  if (prompt.reaches(op))
    throw refuseMixing(op, pick != picks.end()              ? pick->along
                           : mentions(whole, prompt.length) ? Along::Tokens
                                                            : Along::Batch);
  if (!start)
    throw refuseSize(op, op.getStart());
  if (pick == picks.end())
    pick = &picks.emplace_back(pickDim(Along::Fixed, part, op, dim));
  if (pick->extent != part)
    throw refuseMixing(op, pick->along);
  pick->extent = whole;
  pick->start = *start + pick->start * op.getStep();
  pick->step *= op.getStep();
  return picks;
}

/// Gives each dimension that an index merely counts along the factor of that
/// index's own dimension.
static void tieCountedDims(Operation *op, ValueRange indices, int64_t firstDim,
                           Signature &signature, MutableArrayRef<Need> needs) {
  Signature::Dims &source = signature.operands.front();
  for (auto [number, index] : llvm::enumerate(indices)) {
    size_t indexed = firstDim + number;
    for (auto [dim, counted] : llvm::enumerate(signature.operands.back())) {
      if (shapeOf(index)[dim] != shapeOf(op->getOperand(0))[indexed] ||
          llvm::is_contained(source, counted) || !dist::countsAlong(index, dim))
        continue;
      source[indexed] = counted;
      signature.factors[counted.front()].kind = FactorKind::Parallel;
      needs.take_back(indices.size())[number].countedDim = dim;
      break;
    }
  }
  if (isa<ScatterOp>(op))
    signature.result = source;
}

static void throughFactors(Operation *op, const Picks &picks,
                           MutableArrayRef<Need> needs) {
  Signature signature = cast<FactoredOpInterface>(op).getSignature();
  if (auto gather = dyn_cast<GatherOp>(op))
    tieCountedDims(op, gather.getIndices(), gather.getDim(), signature, needs);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    tieCountedDims(op, scatter.getIndices(), scatter.getDim(), signature,
                   needs);
  auto extentsOf = [&](ArrayRef<unsigned> factors) {
    return llvm::map_to_vector(
        factors, [&](unsigned f) { return signature.factors[f].extent; });
  };

  for (Pick pick : picks) {
    const Signature::Dim &factors = signature.result[pick.dim];
    std::optional<size_t> part =
        locate(extentsOf(factors), pick.extent, pick.stride);
    if (!part || signature.factors[factors[*part]].kind != FactorKind::Parallel)
      throw refuseMixing(op, pick.along);
    for (auto [dims, need] : llvm::zip(signature.operands, needs))
      for (auto [dim, own] : llvm::enumerate(dims))
        if (const auto *found = llvm::find(own, factors[*part]);
            found != own.end()) {
          Pick &moved = need.picks.emplace_back(pick);
          moved.dim = static_cast<int64_t>(dim);
          moved.stride =
              pick.stride *
              product(op->getContext(), extentsOf({found + 1, own.end()}));
        }
  }
}

SmallVector<Need> pickOperands(Operation *op, const Picks &picks,
                               const Prompt &prompt) {
  SmallVector<Need> needs(op->getNumOperands());
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    needs[0].picks = throughReshape(reshape, picks);
  else if (auto slice = dyn_cast<SliceOp>(op))
    needs[0].picks = throughSlice(slice, picks, prompt);
  else if (isa<FactoredOpInterface>(op))
    throughFactors(op, picks, needs);
  else
    throw refuseMixing(op, Along::Tokens);

  // An operand that lacks an axis is read whole, for each index along it.
  for (auto [operand, need] : llvm::zip(op->getOperands(), needs)) {
    if (!prompt.reaches(operand))
      continue;
    if (findPick(need.picks, Along::Keys) ||
        !(findPick(need.picks, Along::Tokens) ||
          findPick(need.picks, Along::Samples)))
      throw refuseMixing(op, Along::Tokens);
    if (!prompt.batch.is(1) && !findPick(need.picks, Along::Batch))
      throw refuseMixing(op, Along::Batch);
  }
  return needs;
}

} // namespace raddle::decode
