// Builds, rewrites and evaluates sizes.

#include "dialects/graph/Polynomial.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::graph {

std::optional<int64_t> SizeAttr::asConstant() const {
  if (getKind() != SizeKind::Constant)
    return std::nullopt;
  return getValue();
}

Size constantSize(MLIRContext *context, int64_t value) {
  return Size::get(context, SizeKind::Constant, value, {}, {});
}

Shape constantShape(MLIRContext *context, ArrayRef<int64_t> extents) {
  Shape shape;
  for (int64_t extent : extents)
    shape.push_back(constantSize(context, extent));
  return shape;
}

Size symbolSize(MLIRContext *context, const Twine &name) {
  return Size::get(context, SizeKind::Symbol, 0, StringAttr::get(context, name),
                   {});
}

Size indexSize(const Twine &name, Size extent) {
  MLIRContext *context = extent.getContext();
  return Size::get(context, SizeKind::Symbol, 0, StringAttr::get(context, name),
                   extent);
}

static Size beside(Size size, int64_t value) {
  return constantSize(size.getContext(), value);
}

Size operator+(Size lhs, Size rhs) {
  SmallVector<Term> terms = termsOf(lhs);
  terms.append(termsOf(rhs));
  return sumOf(lhs.getContext(), std::move(terms));
}

Size operator*(Size lhs, Size rhs) {
  SmallVector<Term> terms, leftTerms = termsOf(lhs), rightTerms = termsOf(rhs);
  if (std::ssize(leftTerms) * std::ssize(rightTerms) > kMaxSizeParts)
    throw tooIntricate();
  for (const Term &left : leftTerms)
    for (const Term &right : rightTerms)
      terms.push_back(left * right);
  return sumOf(lhs.getContext(), std::move(terms));
}

Size operator-(Size size) { return size * -1; }
Size operator-(Size lhs, Size rhs) { return lhs + -rhs; }
Size operator+(Size lhs, int64_t rhs) { return lhs + beside(lhs, rhs); }
Size operator-(Size lhs, int64_t rhs) { return lhs - beside(lhs, rhs); }
Size operator*(Size lhs, int64_t rhs) { return lhs * beside(lhs, rhs); }

Size floorDiv(Size lhs, int64_t rhs) { return floorDiv(lhs, beside(lhs, rhs)); }
Size ceilDiv(Size lhs, Size rhs) { return floorDiv(lhs + rhs - 1, rhs); }
Size ceilDiv(Size lhs, int64_t rhs) { return ceilDiv(lhs, beside(lhs, rhs)); }
Size mod(Size lhs, Size rhs) { return lhs - rhs * floorDiv(lhs, rhs); }
Size mod(Size lhs, int64_t rhs) { return mod(lhs, beside(lhs, rhs)); }
Size minOf(Size lhs, int64_t rhs) { return minOf(lhs, beside(lhs, rhs)); }
Size maxOf(Size lhs, int64_t rhs) { return maxOf(lhs, beside(lhs, rhs)); }

static Size extremum(SizeKind kind, Size lhs, Size rhs) {
  if (lhs.asConstant() && rhs.asConstant())
    return (lhs.getValue() < rhs.getValue()) == (kind == SizeKind::Min) ? lhs
                                                                        : rhs;
  if (provablyAtMost(lhs, rhs))
    return kind == SizeKind::Min ? lhs : rhs;
  if (provablyAtMost(rhs, lhs))
    return kind == SizeKind::Min ? rhs : lhs;
  if (precedes(lhs, rhs)) // Constants go last.
    std::swap(lhs, rhs);
  return compose(kind, 0, {lhs, rhs});
}

Size minOf(Size lhs, Size rhs) { return extremum(SizeKind::Min, lhs, rhs); }
Size maxOf(Size lhs, Size rhs) { return extremum(SizeKind::Max, lhs, rhs); }

Size product(MLIRContext *context, ArrayRef<Size> sizes) {
  Size result = constantSize(context, 1);
  for (Size size : sizes)
    result = result * size;
  return result;
}

std::optional<LinearForm> linearIn(Size size, Size atom) {
  SmallVector<Term> slope, offset;
  for (const Term &term : termsOf(size)) {
    std::optional<Term> rest = term.dividedBy({1, {atom}});
    const Term &kept = rest ? *rest : term;
    if (llvm::any_of(kept.atoms, [&](Size s) { return mentions(s, atom); }))
      return std::nullopt;
    (rest ? slope : offset).push_back(kept);
  }
  return LinearForm{sumOf(size.getContext(), std::move(slope)),
                    sumOf(size.getContext(), std::move(offset))};
}

static Size rebuild(Size size, ArrayRef<Size> operands) {
  switch (size.getKind()) {
  case SizeKind::FloorDiv:
    return floorDiv(operands[0], operands[1]);
  case SizeKind::Min:
  case SizeKind::Max:
    return extremum(size.getKind(), operands[0], operands[1]);
  case SizeKind::Product:
    return product(size.getContext(), operands) * size.getValue();
  default:
    Size sum = beside(size, size.getValue());
    for (Size operand : operands)
      sum = sum + operand;
    return sum;
  }
}

/// A part that recurs, as a dividend does in a remainder, is `done` only once.
static Size substitute(Size size, function_ref<Size(Size atom)> replacement,
                       llvm::SmallDenseMap<Size, Size> &done) {
  if (size.getKind() != SizeKind::Symbol) {
    Shape operands;
    for (Size operand : size.getOperands()) {
      Size result = done.lookup(operand);
      if (!result)
        done[operand] = result = substitute(operand, replacement, done);
      operands.push_back(result);
    }
    Size original = size;
    if (!size.getOperands().equals(operands))
      size = rebuild(size, operands);
    // What is left of `(2*s)/2` has been replaced already.
    if (size.getKind() != original.getKind())
      return size;
  }
  if (llvm::is_contained({SizeKind::Constant, SizeKind::Product, SizeKind::Sum},
                         size.getKind()))
    return size;
  Size replaced = replacement(size);
  return replaced ? replaced : size;
}

Size substitute(Size size, function_ref<Size(Size atom)> replacement) {
  llvm::SmallDenseMap<Size, Size> done;
  return substitute(size, replacement, done);
}

bool mentions(Size size, Size part) {
  return size == part || (size.getKind() != SizeKind::Symbol &&
                          llvm::any_of(size.getOperands(), [&](Size operand) {
                            return mentions(operand, part);
                          }));
}

llvm::SmallSetVector<Size, 4> symbolsOf(Size size) {
  llvm::SmallSetVector<Size, 4> symbols;
  if (size.getKind() == SizeKind::Symbol)
    symbols.insert(size);
  else
    for (Size operand : size.getOperands())
      symbols.insert_range(symbolsOf(operand));
  return symbols;
}

int64_t evaluate(Size size, function_ref<int64_t(Size symbol)> valueOf) {
  if (size.getKind() == SizeKind::Symbol)
    return valueOf(size);
  SmallVector<int64_t, 4> operands;
  for (Size operand : size.getOperands())
    operands.push_back(evaluate(operand, valueOf));
  switch (size.getKind()) {
  case SizeKind::FloorDiv:
    return operands[1] <= 0 ? 0
                            : llvm::divideFloorSigned(operands[0], operands[1]);
  case SizeKind::Min:
    return std::min(operands[0], operands[1]);
  case SizeKind::Max:
    return std::max(operands[0], operands[1]);
  default:
    int64_t result = size.getValue();
    for (int64_t operand : operands)
      result = size.getKind() == SizeKind::Product
                   ? checkedMul(result, operand)
                   : checkedAdd(result, operand);
    return result;
  }
}

int64_t evaluateExample(Size size, Operation *op) {
  while (op->getParentOp() && !op->hasAttr(kExampleSizesAttr))
    op = op->getParentOp();
  auto examples = op->getAttrOfType<DictionaryAttr>(kExampleSizesAttr);
  return evaluate(size, [&](Size symbol) -> int64_t {
    if (examples)
      if (auto example = examples.getAs<IntegerAttr>(symbol.getName()))
        return example.getInt();
    return symbol.getOperands().empty() ? 1 : 0;
  });
}

} // namespace raddle::graph
