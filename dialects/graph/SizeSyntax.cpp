// Prints and parses sizes.

#include "dialects/graph/Polynomial.h"

#include "mlir/IR/DialectImplementation.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::graph {

static std::string parenthesizedIf(bool needed, Size size) {
  return needed ? "(" + size.str() + ")" : size.str();
}

static std::string formatAtom(Size atom) {
  ArrayRef<Size> operands = atom.getOperands();
  switch (atom.getKind()) {
  case SizeKind::Symbol:
    if (operands.empty())
      return atom.getName().str();
    return "index(" + atom.getName().str() + ", " + operands[0].str() + ")";
  case SizeKind::FloorDiv: {
    auto isCompound = [](Size size) {
      return llvm::is_contained(
          {SizeKind::Sum, SizeKind::Product, SizeKind::FloorDiv},
          size.getKind());
    };
    return parenthesizedIf(isCompound(operands[0]), operands[0]) + "/" +
           parenthesizedIf(isCompound(operands[1]), operands[1]);
  }
  default:
    return (atom.getKind() == SizeKind::Min ? "min(" : "max(") +
           operands[0].str() + ", " + operands[1].str() + ")";
  }
}

std::string SizeAttr::str() const {
  if (getKind() == SizeKind::Constant)
    return std::to_string(getValue());
  if (getKind() != SizeKind::Sum && getKind() != SizeKind::Product)
    return formatAtom(*this);

  std::string text;
  for (const Term &term : termsOf(*this)) {
    bool isNegative = term.coefficient < 0;
    bool hasUnarySign = text.empty() && isNegative;
    if (!text.empty())
      text += isNegative ? " - " : " + ";
    else if (isNegative)
      text += "-";
    SmallVector<std::string> factors;
    if (uint64_t magnitude = llvm::AbsoluteValue(term.coefficient);
        magnitude != 1 || term.atoms.empty())
      factors.push_back(std::to_string(magnitude));
    bool isAlone = factors.empty() && term.atoms.size() == 1 && !hasUnarySign;
    for (Size atom : term.atoms)
      factors.push_back(parenthesizedIf(
          !isAlone && atom.getKind() == SizeKind::FloorDiv, atom));
    text += llvm::join(factors, "*");
  }
  return text;
}

std::string formatShape(ArrayRef<Size> shape) {
  auto extents = llvm::map_range(shape, [](Size size) { return size.str(); });
  return "[" + llvm::join(extents, ", ") + "]";
}

static Size parseCall(AsmParser &parser, StringRef callee) {
  StringRef name;
  Size lhs, rhs;
  if (callee == "index" ? failed(parser.parseKeyword(&name))
                        : !(lhs = parseSize(parser)))
    return {};
  if (parser.parseComma() || !(rhs = parseSize(parser)) || parser.parseRParen())
    return {};
  if (callee == "index")
    return indexSize(name, rhs);
  return callee == "min" ? minOf(lhs, rhs) : maxOf(lhs, rhs);
}

static Size parseFactor(AsmParser &parser) {
  if (succeeded(parser.parseOptionalMinus())) {
    Size negated = parseFactor(parser);
    return negated ? -negated : Size();
  }
  if (succeeded(parser.parseOptionalLParen())) {
    Size inner = parseSize(parser);
    return inner && succeeded(parser.parseRParen()) ? inner : Size();
  }
  if (StringRef name; succeeded(parser.parseOptionalKeyword(&name))) {
    if (llvm::is_contained({"min", "max", "index"}, name) &&
        succeeded(parser.parseOptionalLParen()))
      return parseCall(parser, name);
    return symbolSize(parser.getContext(), name);
  }
  int64_t value = 0;
  if (parser.parseInteger(value))
    return {};
  return constantSize(parser.getContext(), value);
}

static Size parseTerm(AsmParser &parser) {
  Size term = parseFactor(parser);
  while (term) {
    bool divides = succeeded(parser.parseOptionalSlash());
    if (!divides && failed(parser.parseOptionalStar()))
      break;
    Size factor = parseFactor(parser);
    if (!factor)
      return {};
    term = divides ? floorDiv(term, factor) : term * factor;
  }
  return term;
}

Size parseSize(AsmParser &parser) {
  try {
    Size sum = parseTerm(parser);
    while (sum) {
      bool subtracts = succeeded(parser.parseOptionalMinus());
      if (!subtracts && failed(parser.parseOptionalPlus()))
        break;
      Size term = parseTerm(parser);
      if (!term)
        return {};
      sum = subtracts ? sum - term : sum + term;
    }
    return sum;
  } catch (const BuildError &error) {
    parser.emitError(parser.getCurrentLocation(), error.what());
    return {};
  }
}

Attribute SizeAttr::parse(AsmParser &parser, Type) {
  if (parser.parseLess())
    return {};
  Size size = parseSize(parser);
  return size && succeeded(parser.parseGreater()) ? size : Size();
}

void SizeAttr::print(AsmPrinter &printer) const {
  printer << '<' << str() << '>';
}

} // namespace raddle::graph
