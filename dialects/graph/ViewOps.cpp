// The rules of the operations that move elements.

#include "dialects/graph/Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace raddle::graph {

static LogicalResult verifyElementsMove(Operation *op) {
  SmallVector<Value> tensors(op->getOperands());
  tensors.push_back(op->getResult(0));
  return verifySameElementType(op, tensors);
}

static LogicalResult verifyResultRank(Operation *op, int64_t expected) {
  if (typeOf(op->getResult(0)).getRank() != expected)
    return op->emitOpError("must give a tensor of rank ") << expected;
  return success();
}

/// The signature of an operation that changes only `dim` of its operands, into
/// `count` dimensions of its result.
static Signature signatureAlong(Operation *op, int64_t dim, int64_t count = 1) {
  Signature signature = Signature::parallelOver(shapeOf(op->getResult(0)));
  for (int64_t changed = dim; changed < dim + count; ++changed)
    signature.factors[changed].kind = FactorKind::Whole;
  signature.linearIn.emplace_back();
  for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
    Signature::Dims dims = signature.result;
    dims.erase(dims.begin() + dim + 1, dims.begin() + dim + count);
    dims[dim] = signature.addFactor(shapeOf(operand)[dim], FactorKind::Whole);
    signature.operands.push_back(dims);
    signature.linearIn.back().push_back(number);
  }
  return signature;
}

LogicalResult ReshapeOp::verify() {
  if (typeOf(getInput()).getNumElements() != getType().getNumElements())
    return emitOpError("changes the number of elements");
  return verifyElementsMove(*this);
}

namespace {
/// One side of a reshape, as its factors are dealt from the major end.
struct Cursor {
  Cursor(ArrayRef<Size> shape, Signature::Dims &dims)
      : rest(shape), dims(dims) {
    dims.resize(shape.size());
    skipUnits();
  }
  bool isDone() const { return dim == rest.size(); }
  void take(const Signature::Dim &factor, Size extent) {
    dims[dim].append(factor);
    rest[dim] = rest[dim] == extent ? constantSize(extent.getContext(), 1)
                                    : *exactDiv(rest[dim], extent);
    skipUnits();
  }
  void skipUnits() {
    while (!isDone() && rest[dim].is(1))
      ++dim;
  }
  Size elementsFrom(size_t first, MLIRContext *context) const {
    return product(context, ArrayRef(rest).drop_front(first));
  }
  /// Gives the dimensions before `end` factors that the other side lacks.
  void keepPrivate(size_t end, Signature &signature) {
    while (dim < end)
      take(signature.addFactor(rest[dim], FactorKind::Whole), rest[dim]);
  }

  Shape rest;
  Signature::Dims &dims;
  size_t dim = 0;
};
} // namespace

/// The next pair of dimensions after which both sides have as many elements.
static std::pair<size_t, size_t>
nextMeeting(const Cursor &from, const Cursor &to, MLIRContext *context) {
  for (size_t i = from.dim + 1; i < from.rest.size(); ++i)
    for (size_t j = to.dim + 1; j < to.rest.size(); ++j)
      if (from.elementsFrom(i, context) == to.elementsFrom(j, context))
        return {i, j};
  return {from.rest.size(), to.rest.size()};
}

Signature ReshapeOp::getSignature() {
  Signature signature;
  signature.linearIn = {{0}};
  Cursor from(shapeOf(getInput()), signature.operands.emplace_back());
  Cursor to(shapeOf(*this), signature.result);
  bool isEmpty = getType().getNumElements().is(0);
  while (!isEmpty && !from.isDone() && !to.isDone()) {
    Size shared = commonDivisor(from.rest[from.dim], to.rest[to.dim]);
    if (shared.is(1)) {
      auto [fromEnd, toEnd] = nextMeeting(from, to, getContext());
      from.keepPrivate(fromEnd, signature);
      to.keepPrivate(toEnd, signature);
      continue;
    }
    Signature::Dim factor = signature.addFactor(shared, FactorKind::Parallel);
    from.take(factor, shared);
    to.take(factor, shared);
  }
  from.keepPrivate(from.rest.size(), signature);
  to.keepPrivate(to.rest.size(), signature);
  return signature;
}

LogicalResult TransposeOp::verify() {
  if (std::ssize(getPermutation()) != typeOf(getInput()).getRank() ||
      !llvm::all_of(getPermutation(),
                    [&](int64_t dim) {
                      return dim >= 0 && dim < typeOf(getInput()).getRank();
                    }) ||
      !isPermutationVector(getPermutation()))
    return emitOpError("must name each dimension once");
  return verifyElementsMove(*this);
}

Signature TransposeOp::getSignature() {
  Signature signature = Signature::parallelOver(shapeOf(getInput()));
  signature.operands = {signature.result};
  for (auto [dim, source] : llvm::zip_equal(signature.result, getPermutation()))
    dim = signature.operands[0][source];
  signature.linearIn = {{0}};
  return signature;
}

LogicalResult BroadcastOp::verify() {
  return failure(
      failed(verifyResultRank(*this, typeOf(getInput()).getRank())) ||
      failed(verifyElementsMove(*this)));
}

Signature BroadcastOp::getSignature() {
  Signature signature = Signature::parallelOver(shapeOf(*this));
  signature.operands = {signature.result};
  for (auto [dim, from, to] : llvm::zip_equal(
           signature.operands[0], shapeOf(getInput()), shapeOf(*this)))
    if (from != to)
      dim.clear();
  signature.linearIn = {{0}};
  return signature;
}

LogicalResult SliceOp::verify() {
  if (failed(verifyDim(*this, getInput(), getDim())) ||
      failed(verifyResultRank(*this, typeOf(getInput()).getRank())))
    return failure();
  Size count = getType().getDim(getDim());
  Size extent = typeOf(getInput()).getDim(getDim());
  if (count.asConstant() > 0)
    for (Size end : {getStart(), getStart() + (count - 1) * getStep()})
      if (provablyAtMost(extent, end) || provablyNonNegative(-end - 1))
        return emitOpError("reaches element ")
               << end.str() << " of " << extent.str();
  return verifyElementsMove(*this);
}

Signature SliceOp::getSignature() { return signatureAlong(*this, getDim()); }

LogicalResult WindowsOp::verify() {
  return failure(
      failed(verifyDim(*this, getInput(), getDim())) ||
      failed(verifyResultRank(*this, typeOf(getInput()).getRank() + 1)) ||
      failed(verifyElementsMove(*this)));
}

Signature WindowsOp::getSignature() {
  return signatureAlong(*this, getDim(), 2);
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("joins nothing");
  if (failed(verifyDim(*this, *this, getDim())))
    return failure();
  Size total = constantSize(getContext(), 0);
  for (Value input : getInputs()) {
    if (failed(verifyResultRank(*this, typeOf(input).getRank())))
      return failure();
    total = total + typeOf(input).getDim(getDim());
  }
  if (total != getType().getDim(getDim()))
    return emitOpError("joins an extent of ") << total.str();
  return verifyElementsMove(*this);
}

Signature ConcatOp::getSignature() { return signatureAlong(*this, getDim()); }

} // namespace raddle::graph
