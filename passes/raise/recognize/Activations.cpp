// Recognises GELU, SiLU and SwiGLU. Models associate their products in every
// way, so expressions are multiplied out before they are compared.

#include "passes/raise/recognize/Families.h"
#include "passes/raise/recognize/Matchers.h"

#include <map>
#include <numbers>

namespace raddle::raising {

namespace {
/// The coefficient of each `x^i * g^j` under the key `{i, j}`, where `g` is the
/// activation's gate.
using Polynomial = std::map<std::pair<int, int>, double>;

/// An activation is `result` of `x` and `g = gate(argument)`.
struct Definition {
  ActivationKind kind;
  UnaryKind gate;
  Polynomial argument, result;
};
} // namespace

/// No spelling nests its arithmetic more deeply.
constexpr int kMaxDepth = 6;

static const Definition *definitionWithGate(UnaryKind gate) {
  constexpr double kRootHalf = std::numbers::sqrt2 / 2;
  constexpr double kRootTwoOverPi =
      std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static const Definition definitions[] = {
      {ActivationKind::Gelu,
       UnaryKind::Erf,
       {{{1, 0}, kRootHalf}},
       {{{1, 0}, 0.5}, {{1, 1}, 0.5}}},
      {ActivationKind::GeluTanh,
       UnaryKind::Tanh,
       {{{1, 0}, kRootTwoOverPi}, {{3, 0}, kRootTwoOverPi * 0.044715}},
       {{{1, 0}, 0.5}, {{1, 1}, 0.5}}},
      {ActivationKind::Silu,
       UnaryKind::Sigmoid,
       {{{1, 0}, 1.0}},
       {{{1, 1}, 1.0}}}};
  for (const Definition &definition : definitions)
    if (definition.gate == gate)
      return &definition;
  return nullptr;
}

static BinaryOp asArithmetic(Value tensor) {
  using enum BinaryKind;
  auto op = tensor.getDefiningOp<BinaryOp>();
  return op && llvm::is_contained({Add, Mul, Div}, op.getKind()) ? op : nullptr;
}

static std::optional<Polynomial> expand(Value tensor, Value x, Value gate,
                                        int depth = kMaxDepth) {
  if (tensor == x)
    return Polynomial{{{1, 0}, 1.0}};
  if (tensor == gate)
    return Polynomial{{{0, 1}, 1.0}};
  if (std::optional<double> constant = splatValue(tensor))
    return Polynomial{{{0, 0}, *constant}};
  BinaryOp op = asArithmetic(tensor);
  if (!op || depth == 0)
    return std::nullopt;
  std::optional<Polynomial> lhs = expand(op.getLhs(), x, gate, depth - 1);
  std::optional<Polynomial> rhs =
      lhs ? expand(op.getRhs(), x, gate, depth - 1) : lhs;
  if (!rhs)
    return std::nullopt;
  if (op.getKind() == BinaryKind::Add) {
    for (auto [powers, coefficient] : *rhs)
      (*lhs)[powers] += coefficient;
    return lhs;
  }
  if (op.getKind() == BinaryKind::Div) {
    std::optional<double> divisor = splatValue(op.getRhs());
    if (!divisor)
      return std::nullopt;
    rhs = Polynomial{{{0, 0}, 1 / *divisor}};
  }
  Polynomial product;
  for (auto [p, a] : *lhs)
    for (auto [q, c] : *rhs)
      product[{p.first + q.first, p.second + q.second}] += a * c;
  return product;
}

static bool expandsTo(const Polynomial &expected, Value tensor, Value x,
                      Value gate) {
  std::optional<Polynomial> found = expand(tensor, x, gate);
  return found && std::ranges::equal(*found, expected, [&](auto lhs, auto rhs) {
           return lhs.first == rhs.first &&
                  isNearly(lhs.second, rhs.second, elementTypeOf(x));
         });
}

/// Adds `tensor` and the values that it is arithmetic on.
static void collectTerms(Value tensor, llvm::SetVector<Value> &terms,
                         int depth = kMaxDepth) {
  terms.insert(tensor);
  if (BinaryOp op = asArithmetic(tensor); op && depth > 0)
    for (Value operand : op->getOperands())
      collectTerms(operand, terms, depth - 1);
}

static Value formActivation(BinaryOp op, RuleBuilder &b) {
  llvm::SetVector<Value> terms;
  collectTerms(op, terms);
  for (Value term : terms) {
    auto gate = term.getDefiningOp<UnaryOp>();
    const Definition *definition =
        gate ? definitionWithGate(gate.getKind()) : nullptr;
    if (!definition)
      continue;
    for (Value x : terms)
      if (expandsTo(definition->argument, gate.getInput(), x, gate) &&
          expandsTo(definition->result, op, x, gate))
        return b.activation(definition->kind, x);
  }
  return {};
}

static Value formSwiglu(BinaryOp op, RuleBuilder &b) {
  if (op.getKind() != BinaryKind::Mul)
    return {};
  for (auto [gated, up] : bothOrders(op)) {
    auto silu = gated.getDefiningOp<ActivationOp>();
    if (silu && silu.getKind() == ActivationKind::Silu && silu->hasOneUse() &&
        !isa_and_present<SplatOp, BroadcastOp>(up.getDefiningOp()))
      return SwigluOp::create(b, silu.getInput(), up);
  }
  return {};
}

void addActivationRules(RuleSet &rules) {
  rules.add(formActivation, formSwiglu);
}

} // namespace raddle::raising
