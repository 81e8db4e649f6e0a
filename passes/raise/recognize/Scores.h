// What happens between the first product of an attention and its softmax.

#ifndef RADDLE_PASSES_RAISE_RECOGNIZE_SCORES_H
#define RADDLE_PASSES_RAISE_RECOGNIZE_SCORES_H

#include "passes/raise/Rules.h"

namespace raddle::raising {

/// On a `graph.attention` that is about to get a cache: the `cap` of that
/// `graph.cached_attention`.
constexpr StringLiteral kCapAttr = "graph.cap";

/// The input of an operation that only converts between floats at least as
/// precise as `elementType`, or only regroups whole rows. Otherwise null.
Value skipRegrouping(Value rows, Type elementType);

/// A tensor that equals `scale * product + bias`, or with a cap,
/// `cap * tanh(scale * product / cap) + bias`.
class Scores {
public:
  /// Matches any chain of scalings, added tensors and masks on a matmul. Casts
  /// must keep the precision of `elementType`.
  static std::optional<Scores> match(Value tensor, Type elementType);

  MatmulOp getProduct() const { return product; }
  double getScale() const { return scale; }
  std::optional<double> getCap() const { return cap; }
  /// Every value from the matched tensor back to the product.
  ArrayRef<Value> getChain() const { return chain; }
  /// Whether a finite number replaces some scores.
  bool hasFiniteFill() const;
  /// Whether the bias is zero wherever no score is replaced.
  bool hasOnlyFills() const;
  /// A type that holds the product's operands and the bias.
  Type getElementType() const;
  /// `shape` may regroup the rows.
  Value buildBias(ArrayRef<Size> shape, RuleBuilder &b) const;

private:
  struct Step {
    enum Kind : uint8_t {
      Add,         ///< Adds `operand * constant`.
      FillIfTrue,  ///< Gives `constant` where `operand` holds.
      FillIfFalse, ///< Gives `constant` where it does not.
      Clamp,       ///< Gives at least `constant`.
    } kind;
    Value operand;
    double constant;
  };

  bool follow(Value tensor, Type elementType, int &budget);
  bool makeFillsAbsorbing();

  MatmulOp product;
  double scale = 1;
  std::optional<double> cap;
  SmallVector<Value> chain;
  /// The last one first. Their constants include all the scalings after them.
  SmallVector<Step> steps;
};

} // namespace raddle::raising

#endif // RADDLE_PASSES_RAISE_RECOGNIZE_SCORES_H
