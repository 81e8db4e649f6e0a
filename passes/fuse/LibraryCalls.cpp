// Recognises matrix products and attention that a library can compute.

#include "passes/fuse/LibraryCalls.h"

namespace raddle::library {
using namespace graph;

/// As (batch, row, column), with `batchRank` dimensions in the batch.
static Strided matrices(Value tensor, size_t batchRank) {
  MLIRContext *context = tensor.getContext();
  ArrayRef<Size> batch = shapeOf(tensor).take_front(batchRank);
  ArrayRef<Size> rows = shapeOf(tensor).drop_front(batchRank).drop_back();
  return stridedAs(
      tensor,
      {product(context, batch), product(context, rows), shapeOf(tensor).back()},
      [&](const Index &position) {
        Index index = delinearize(position[0], batch);
        index.append(delinearize(position[1], rows));
        index.push_back(position[2]);
        return index;
      });
}

static bool repeatsAlong(const Strided &view, size_t dim) {
  return view.strides[dim].is(0) && !view.shape[dim].is(1);
}

/// Whether it is stored by rows, or, with `mayBeTransposed`, by columns.
static bool isMatrix(const Strided &view, bool mayBeTransposed) {
  return view.base && !repeatsAlong(view, 1) && !repeatsAlong(view, 2) &&
         (isContiguousAlong(view, 2) ||
          (mayBeTransposed && isContiguousAlong(view, 1)));
}

/// Takes `op`, the only user of `input`, into the epilogue if it fits there.
static bool extendEpilogue(Matmul &call, Value input, Operation *op,
                           size_t batchRank) {
  if (auto activation = dyn_cast<ActivationOp>(op)) {
    if (activation.getKind() != ActivationKind::GeluTanh)
      return false;
    call.activation = Matmul::Activation::GeluTanh;
    return true;
  }
  auto binary = dyn_cast<BinaryOp>(op);
  if (!binary)
    return false;
  Value other = binary.getLhs() == input ? binary.getRhs() : binary.getLhs();
  if (binary.getKind() == BinaryKind::Max && splatValue(other) == 0.0) {
    call.activation = Matmul::Activation::Relu;
    return true;
  }
  Strided term = binary.getKind() == BinaryKind::Add
                     ? matrices(other, batchRank)
                     : Strided();
  if (!term.base || !isContiguousAlong(term, 2))
    return false;
  if (!call.bias.base && term.strides[0].is(0) && term.strides[1].is(0)) {
    call.bias = {term.base, term.offset, {term.shape[2]}, {term.strides[2]}};
    return true;
  }
  if (call.addend.base || !isMatrix(term, /*mayBeTransposed=*/false))
    return false;
  call.addend = term;
  return true;
}

static Call matchMatmul(MatmulOp op) {
  size_t batchRank = shapeOf(op.getRhs()).size() - 2;
  Call call{{op}};
  Matmul form{matrices(op.getLhs(), batchRank),
              matrices(op.getRhs(), batchRank), matrices(op, batchRank)};
  for (auto [view, operand] :
       {std::pair(&form.lhs, op.getLhs()), {&form.rhs, op.getRhs()}})
    if (!isMatrix(*view, /*mayBeTransposed=*/true))
      call.unreadable.push_back(operand);
    else if (view->base.getDefiningOp<ConcatOp>())
      call.unreadable.push_back(view->base);
  for (Value last = op;
       last.hasOneUse() && form.activation == Matmul::Activation::None &&
       extendEpilogue(form, last, *last.user_begin(), batchRank);) {
    call.ops.push_back(*last.user_begin());
    last = call.ops.back()->getResult(0);
  }
  call.form = form;
  return call;
}

bool fitsCudnn(AttentionOp op) {
  auto fits = [](Value tensor) {
    int64_t features = shapeOf(tensor).back().asConstant().value_or(1);
    return features % 8 == 0 && features <= 256;
  };
  Type type = elementTypeOf(op);
  return !op.getKeep() && (type.isF16() || type.isBF16()) &&
         fits(op.getQuery()) && fits(op.getValue());
}

bool isImplied(OpOperand &operand) {
  auto op = dyn_cast<AttentionOp>(operand.getOwner());
  if (!op || &operand != &op.getBiasMutable())
    return false;
  auto isOnlyCausal = op->getAttrOfType<BoolAttr>(kCausalAttr);
  return splatValue(op.getBias()) == 0.0 ||
         (isOnlyCausal && isOnlyCausal.getValue());
}

static Call matchAttention(AttentionOp op) {
  Call call{{op}};
  auto describe = [&](OpOperand &operand) {
    if (isImplied(operand))
      return Strided();
    Strided view = strided(operand.get());
    if (!view.base || !isContiguousAlong(view, 3))
      call.unreadable.push_back(operand.get());
    return view;
  };
  call.form =
      Attention{describe(op.getQueryMutable()), describe(op.getKeyMutable()),
                describe(op.getValueMutable()), strided(op),
                describe(op.getBiasMutable()),  op.getScale().convertToDouble(),
                op->hasAttr(kCausalAttr)};
  return call;
}

std::optional<Call> match(Operation *op) {
  if (auto attention = dyn_cast<AttentionOp>(op);
      attention && fitsCudnn(attention))
    return matchAttention(attention);
  auto matmul = dyn_cast<MatmulOp>(op);
  if (!matmul ||
      !isa<Float32Type, Float16Type, BFloat16Type>(elementTypeOf(matmul)))
    return std::nullopt;
  if (std::optional<Call> convolution = matchConvolution(matmul))
    return convolution;
  return matchMatmul(matmul);
}

} // namespace raddle::library
