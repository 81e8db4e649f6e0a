// A recursive-descent evaluator for a subset of Python's expressions.

#include "frontend/torch/Expression.h"

#include "dialects/graph/SizeAllowance.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace raddle::frontend::pt2 {
using namespace graph;

namespace {

struct Operator {
  StringLiteral spelling;
  StringLiteral function;
  int precedence;
};

constexpr int kNotPrecedence = 3, kComparisonPrecedence = 4,
              kSignPrecedence = 7;
/// A spelling comes before any that is its prefix.
constexpr Operator kOperators[] = {
    {"or ", "or_", 1},     {"and ", "and_", 2}, {"==", "eq", 4},
    {"!=", "ne", 4},       {"<=", "le", 4},     {">=", "ge", 4},
    {"<", "lt", 4},        {">", "gt", 4},      {"+", "add", 5},
    {"-", "sub", 5},       {"**", "pow", 8},    {"*", "mul", 6},
    {"//", "floordiv", 6}, {"/", "truediv", 6}, {"%", "mod", 6}};
constexpr int kMaxNesting = 256;

class Evaluator {
public:
  Evaluator(ModelBuilder &b, StringRef text, const Vocabulary &vocabulary)
      : b(b), rest(text), vocabulary(vocabulary) {}

  Scalar evaluateAll() {
    Scalar result = evaluate(0);
    if (!rest.ltrim().empty())
      fail();
    return result;
  }

private:
  [[noreturn]] void fail() const {
    throw BuildError("cannot read the expression at '" + rest.take_front(40) +
                     "'");
  }

  bool accept(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  void expect(StringRef token) {
    if (!accept(token))
      fail();
  }

  StringRef take(function_ref<bool(char)> belongs) {
    StringRef token = rest.ltrim().take_while(belongs);
    rest = rest.ltrim().drop_front(token.size());
    return token;
  }

  StringRef takeWord() {
    return take([](char c) { return llvm::isAlnum(c) || c == '_'; });
  }

  /// A quoted string without its quotes, or else a word.
  StringRef takeKey() {
    if (!accept("'"))
      return takeWord();
    StringRef key;
    std::tie(key, rest) = rest.split('\'');
    return key;
  }

  /// Applies the operators that bind more tightly than `precedence`.
  Scalar evaluate(int precedence) {
    llvm::SaveAndRestore nested(depth, depth + 1);
    if (depth > kMaxNesting)
      throw BuildError("an expression nests past the limit of " +
                       Twine(kMaxNesting));
    Scalar result = evaluateOperand();
    bool hasCompared = false;
    while (true) {
      rest = rest.ltrim();
      const Operator *next = llvm::find_if(kOperators, [&](const Operator &op) {
        return rest.starts_with(op.spelling);
      });
      if (next == std::end(kOperators) || next->precedence <= precedence)
        return result;
      // Python would chain `a < b < c`, which PyTorch never writes.
      if (next->precedence == kComparisonPrecedence &&
          std::exchange(hasCompared, true))
        fail();
      expect(next->spelling);
      bool bindsRight = next->function == "pow";
      Scalar rhs = evaluate(next->precedence - bindsRight);
      result = call(b, next->function, {result, rhs});
    }
  }

  Scalar evaluateOperand() {
    if (accept("-"))
      return call(b, "neg", evaluate(kSignPrecedence));
    if (accept("not "))
      return call(b, "sym_not", evaluate(kNotPrecedence));
    if (accept("(")) {
      Scalar inner = evaluate(0);
      expect(")");
      return inner;
    }
    if (!rest.empty() && llvm::isDigit(rest.front()))
      return evaluateNumber();

    StringRef name = takeWord();
    if (name.empty())
      fail();
    if (name == "True" || name == "False")
      return boolScalar(b, name == "True");
    if (name == "L" && vocabulary.input)
      return evaluateInput();
    if ((name == "math" || name == "torch") && accept("."))
      name = takeWord();
    return accept("(") ? evaluateCall(name) : vocabulary.symbol(name);
  }

  Scalar evaluateNumber() {
    char previous = 0;
    StringRef digits = take([&](char c) {
      bool signsExponent =
          std::exchange(previous, c) == 'e' && (c == '-' || c == '+');
      return llvm::isDigit(c) || c == '.' || c == 'e' || signsExponent;
    });
    if (int64_t integer = 0; llvm::to_integer(digits, integer, 10))
      return b.size(integer);
    return parseFloat(digits);
  }

  Scalar parseFloat(StringRef digits) {
    double number = 0;
    if (!llvm::to_float(digits, number))
      fail();
    return floatScalar(b, number);
  }

  Scalar evaluateCall(StringRef function) {
    if (function == "Symbol" || function == "Float") {
      StringRef text = takeKey();
      take([](char c) { return c != ')'; }); // Assumptions, or the precision.
      expect(")");
      return function == "Float" ? parseFloat(text) : vocabulary.symbol(text);
    }
    SmallVector<Scalar, 2> arguments;
    do
      arguments.push_back(evaluate(0));
    while (accept(","));
    expect(")");
    return call(b, function, arguments);
  }

  Size evaluateInput() {
    SmallVector<StringRef> path;
    while (!accept("()")) {
      if (accept(".")) {
        path.push_back(takeWord());
      } else {
        expect("[");
        path.push_back(takeKey());
        expect("]");
      }
    }
    int64_t index = 0;
    if (path.size() < 2 ||
        (accept("[") && (rest.consumeInteger(10, index) || !accept("]"))))
      fail();
    return vocabulary.input(ArrayRef(path).drop_back(), path.back(), index);
  }

  ModelBuilder &b;
  StringRef rest;
  const Vocabulary &vocabulary;
  int depth = 0;
};

} // namespace

Scalar evaluateExpression(ModelBuilder &b, StringRef text,
                          const Vocabulary &vocabulary) {
  SizeAllowance allowance;
  return Evaluator(b, text, vocabulary).evaluateAll();
}

} // namespace raddle::frontend::pt2
