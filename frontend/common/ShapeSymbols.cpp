// Names symbols for the IR, and describes sizes for the user.

#include "frontend/common/ShapeSymbols.h"

#include "frontend/common/ShapeFacts.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace raddle::graph;

namespace raddle::frontend {

static bool isIdentifierCharacter(char c) {
  return llvm::isAlnum(c) || c == '_';
}

static std::string toIdentifier(StringRef name) {
  std::string text;
  for (char c : name)
    text += isIdentifierCharacter(c) ? c : '_';
  // These are the functions of a size, and the prefix of a rank's coordinates.
  bool isReserved = llvm::is_contained({"min", "max", "index"}, text) ||
                    text.starts_with("rank_") || text == "rank";
  return text.empty() || llvm::isDigit(text[0]) || isReserved ? "dim_" + text
                                                              : text;
}

Size ShapeSymbols::create(StringRef name, int64_t example) {
  std::string identifier = toIdentifier(name);
  Size symbol = symbolSize(context, identifier);
  for (int copy = 2; entries.contains(symbol); ++copy)
    symbol = symbolSize(context, identifier + "_" + Twine(copy));
  unsigned age = entries.size();
  entries[symbol] = {.age = age, .example = example};
  return symbol;
}

Size ShapeSymbols::lookUp(StringRef name, int64_t example) {
  Size &symbol = byModelName[name];
  if (!symbol)
    symbol = create(name, example);
  return symbol;
}

Size ShapeSymbols::quotientOf(Size symbol, int64_t divisor, int64_t remainder) {
  Size quotient =
      create(llvm::formatv("{0}_over_{1}", symbol.str(), divisor).str(),
             std::max<int64_t>(1, example(symbol) / divisor));
  std::string meaning = llvm::formatv("({0} / {1})", describe(symbol), divisor);
  bool counts = countsElements(symbol) && remainder == 0;
  entries[quotient].meaning = std::move(meaning);
  entries[quotient].countsElements = counts;
  return quotient;
}

Size ShapeSymbols::createBound(const Twine &meaning, int64_t example) {
  Size symbol = create("found", example);
  Entry &entry = entries[symbol];
  entry.countsElements = false;
  entry.isBound = true;
  entry.meaning = meaning.str();
  return symbol;
}

Size ShapeSymbols::lastBoundIn(Size size) const {
  Size last;
  for (Size symbol : symbolsOf(size))
    if (isBound(symbol) && (!last || isOlder(last, symbol)))
      last = symbol;
  return last;
}

void ShapeSymbols::noteDimension(Size extent, const Twine &dimension) {
  auto entry = entries.find(extent);
  if (entry != entries.end() && entry->second.meaning.empty())
    entry->second.meaning = dimension.str();
}

bool ShapeSymbols::isOlder(Size lhs, Size rhs) const {
  return entries.lookup(lhs).age < entries.lookup(rhs).age;
}

bool ShapeSymbols::countsElements(Size symbol) const {
  return entries.lookup(symbol).countsElements;
}

int64_t ShapeSymbols::example(Size size) const {
  return evaluate(size,
                  [&](Size symbol) { return entries.lookup(symbol).example; });
}

std::string ShapeSymbols::describe(Size size) const {
  std::string expression = size.str(), text;
  for (StringRef rest = expression; !rest.empty();) {
    StringRef word = rest.take_while(isIdentifierCharacter);
    std::string meaning;
    for (Size symbol : symbolsOf(size))
      if (symbol.getName() == word)
        meaning = entries.lookup(symbol).meaning;
    if (word.empty())
      word = rest.take_front();
    if (meaning.empty())
      text += word;
    else
      text += word == expression ? meaning : "(" + meaning + ")";
    rest = rest.drop_front(word.size());
  }
  return text;
}

std::string ShapeSymbols::describeNonNegative(Size size,
                                              StringRef reason) const {
  std::optional<ShapeFacts::Range> range =
      ShapeFacts::rangeWhereNonNegative(size);
  if (!range)
    return reason.empty() ? describe(size) + " must not be negative"
                          : reason.str();
  std::string dimension = describe(symbolsOf(size).front());
  if (reason.contains(dimension))
    return reason.str();
  std::string bound = llvm::formatv("{0} must be at {1} {2}", dimension,
                                    range->high ? "most" : "least",
                                    range->high.value_or(range->low));
  return reason.empty() ? bound : (bound + " (" + reason + ")").str();
}

} // namespace raddle::frontend
