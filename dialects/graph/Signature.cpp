// Matches signature patterns to shapes, and checks operations against them.

#include "dialects/graph/Ops.h"

#include <map>

namespace raddle::graph {

namespace {
/// Binds the letters of one pattern.
class PatternMatcher {
public:
  std::optional<Signature> match(StringRef pattern, TypeRange types) {
    auto [operandPatterns, resultPattern] = pattern.split(" -> ");
    SmallVector<StringRef> operands;
    operandPatterns.split(operands, ", ");
    if (operands.size() < types.size())
      return std::nullopt;
    operands.truncate(types.size()); // The last may be optional.
    if (llvm::any_of(lettersOf(pattern),
                     [](StringRef dim) { return dim.empty(); }))
      return std::nullopt;
    for (auto [operand, type] : llvm::zip_equal(operands, types))
      if (!bindOperand(operand, cast<TensorType>(type).getShape()))
        return std::nullopt;
    // A product's factors are known only once the plain dimensions are.
    for (auto [letters, extent] : products)
      if (!bindProduct(letters, extent))
        return std::nullopt;
    if (llvm::any_of(resultPattern, [&](char c) {
          return llvm::isAlpha(c) && !factorOf.contains(c);
        }))
      return std::nullopt;

    for (auto [operand, type] : llvm::zip_equal(operands, types))
      signature.operands.push_back(
          dimsOf(operand, cast<TensorType>(type).getRank()));
    signature.result = dimsOf(resultPattern, std::nullopt);
    return signature;
  }

  std::map<char, unsigned> factorOf;

private:
  /// The letters of each dimension after the "...".
  static SmallVector<std::string> lettersOf(StringRef pattern) {
    SmallVector<std::string> dims;
    bool isInProduct = false;
    for (char c : pattern) {
      if (c == '(' || (llvm::isAlpha(c) && !isInProduct))
        dims.emplace_back();
      if (llvm::isAlpha(c))
        dims.back() += c;
      isInProduct = c == '(' || (isInProduct && c != ')');
    }
    return dims;
  }

  bool bindOperand(StringRef pattern, ArrayRef<Size> shape) {
    SmallVector<std::string> dims = lettersOf(pattern);
    if (shape.size() < dims.size())
      return false;
    ArrayRef<Size> leading = shape.drop_back(dims.size());
    if (!pattern.starts_with("...")) {
      if (!leading.empty())
        return false;
    } else if (!batchShape) {
      batchShape = leading;
      signature = Signature::parallelOver(leading);
      batch = signature.result;
    } else if (leading != *batchShape &&
               !(leading.empty() && pattern.starts_with("...?"))) {
      return false;
    }
    for (auto [letters, extent] :
         llvm::zip_equal(dims, shape.take_back(dims.size()))) {
      if (letters.size() > 1)
        products.emplace_back(letters, extent);
      else if (!bind(letters.front(), extent))
        return false;
    }
    return true;
  }

  bool bind(char letter, Size extent) {
    auto [entry, isNew] = factorOf.emplace(letter, signature.factors.size());
    if (isNew)
      signature.factors.push_back({extent});
    return signature.factors[entry->second].extent == extent;
  }

  /// "(g r)", whose major factor is a dimension somewhere else.
  bool bindProduct(StringRef letters, Size extent) {
    if (letters.size() != 2 || !factorOf.contains(letters[0]))
      return false;
    Size major = signature.factors[factorOf.at(letters[0])].extent;
    std::optional<Size> minor = extent == major
                                    ? constantSize(extent.getContext(), 1)
                                    : exactDiv(extent, major);
    return minor && bind(letters[1], *minor);
  }

  Signature::Dims dimsOf(StringRef pattern, std::optional<size_t> rank) {
    SmallVector<std::string> letters = lettersOf(pattern);
    Signature::Dims dims;
    if (rank != letters.size())
      dims = batch;
    for (const std::string &dim : letters) {
      dims.emplace_back();
      for (char letter : dim)
        dims.back().push_back(factorOf.at(letter));
    }
    return dims;
  }

  Signature signature;
  std::optional<ArrayRef<Size>> batchShape;
  Signature::Dims batch;
  SmallVector<std::pair<std::string, Size>> products;
};
} // namespace

std::optional<Signature> Signature::match(StringRef pattern, TypeRange operands,
                                          StringRef summed, StringRef whole,
                                          StringRef uncounted) {
  PatternMatcher matcher;
  std::optional<Signature> signature = matcher.match(pattern, operands);
  if (!signature)
    return std::nullopt;
  for (auto [letter, index] : matcher.factorOf) {
    Factor &factor = signature->factors[index];
    if (summed.contains(letter))
      factor.kind = FactorKind::Summed;
    if (whole.contains(letter))
      factor.kind = FactorKind::Whole;
    factor.isCounted = !uncounted.contains(letter);
  }
  return signature;
}

Signature Signature::parallelOver(ArrayRef<Size> shape) {
  Signature signature;
  for (Size extent : shape)
    signature.result.push_back(
        signature.addFactor(extent, FactorKind::Parallel));
  return signature;
}

Signature::Dim Signature::addFactor(Size extent, FactorKind kind) {
  factors.push_back({extent, kind});
  return {static_cast<unsigned>(factors.size() - 1)};
}

Shape Signature::shapeOf(const Dims &dims, MLIRContext *context) const {
  Shape shape;
  for (const Dim &dim : dims) {
    Size extent =
        dim.empty() ? constantSize(context, 1) : factors[dim[0]].extent;
    for (size_t minor = 1; minor < dim.size(); ++minor)
      extent = extent * factors[dim[minor]].extent;
    shape.push_back(extent);
  }
  return shape;
}

Size Signature::flops(MLIRContext *context) const {
  Size total = constantSize(context, flopsPerPoint);
  for (const Factor &factor : factors)
    if (factor.isCounted)
      total = total * factor.extent;
  return total;
}

LogicalResult verifySignature(Operation *op) {
  Signature signature = cast<FactoredOpInterface>(op).getSignature();
  auto check = [&](Value tensor, const Signature::Dims &dims) -> LogicalResult {
    Shape expected = signature.shapeOf(dims, op->getContext());
    if (shapeOf(tensor).equals(expected))
      return success();
    return op->emitOpError("has ")
           << formatShape(shapeOf(tensor)) << " where its signature gives "
           << formatShape(expected);
  };
  for (auto [operand, dims] :
       llvm::zip_equal(op->getOperands(), signature.operands))
    if (failed(check(operand, dims)))
      return failure();
  return check(op->getResult(0), signature.result);
}

LogicalResult inferFromPattern(StringRef pattern, ValueRange operands,
                               Type elementType,
                               std::optional<Location> location,
                               SmallVectorImpl<Type> &types) {
  std::optional<Signature> signature =
      Signature::match(pattern, operands.getTypes());
  if (!signature) {
    auto shapes = llvm::map_range(
        operands, [](Value operand) { return formatShape(shapeOf(operand)); });
    return emitOptionalError(location, "the shapes ", llvm::join(shapes, ", "),
                             " do not fit '", pattern, "'");
  }
  types.push_back(TensorType::get(
      signature->shapeOf(signature->result, elementType.getContext()),
      elementType));
  return success();
}

bool differOnlyInSharding(TypeRange lhs, TypeRange rhs) {
  return cast<TensorType>(lhs.front()).getReplicated() ==
         cast<TensorType>(rhs.front()).getReplicated();
}

} // namespace raddle::graph
