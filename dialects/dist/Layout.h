// Layouts along one mesh axis, and which of them an operation's signature
// allows.

#ifndef RADDLE_DIALECTS_DIST_LAYOUT_H
#define RADDLE_DIALECTS_DIST_LAYOUT_H

#include "dialects/dist/Ops.h"

namespace raddle::dist {

/// How the ranks along one axis hold a tensor.
struct Layout {
  enum Kind : uint8_t { Replicated, Split, PartialSum, PartialMax };

  Kind kind = Replicated;
  int64_t dim = 0; ///< Of a split.
  Size units = {}; ///< Of a split.

  bool isReplicated() const { return kind == Replicated; }
  bool isSplit() const { return kind == Split; }
  bool isPartial() const { return kind == PartialSum || kind == PartialMax; }
  bool operator==(const Layout &) const = default;
  /// "replicated", "a partial sum", and so on.
  std::string str() const;
};

Layout layoutOf(Type tensor, StringAttr axis);
/// Axes that split the same dimension do so in the mesh's order.
graph::TensorType withLayout(Type tensor, StringAttr axis, Layout layout);

/// Whether each element of `indices` is its own position along `dim`.
bool countsAlong(Value indices, int64_t dim);

/// One way to run an operation along one axis.
struct OpLayout {
  SmallVector<Layout, 3> operands;
  Layout result;

  bool operator==(const OpLayout &) const = default;
};

/// The legal layouts of one operation.
class LayoutRules {
public:
  /// Whether `op` has rules: it is factored, or belongs to this dialect.
  static bool appliesTo(Operation *op);
  explicit LayoutRules(Operation *op);

  const graph::Signature &getSignature() const { return signature; }

  /// The factor that a split of this dimension would split: its major one,
  /// unless the operation needs that factor whole.
  std::optional<unsigned> factorOfOperand(unsigned operand, int64_t dim) const;
  std::optional<unsigned> factorOfResult(int64_t dim) const;

  /// Every rank does all the work.
  OpLayout replicate() const;
  /// Each rank takes its share of the `units` of `factor`, if that is legal.
  std::optional<OpLayout> split(unsigned factor, Size units,
                                int64_t ranks) const;
  /// The ways to compute on partial sums and leave a partial sum.
  SmallVector<OpLayout, 2> passPartialSums() const;

  /// Whether `layout` can divide further what the outer axes have split.
  bool fitsInsideOtherAxes(const OpLayout &layout) const;

private:
  void tieCountedDims(graph::GatherOp gather);
  std::optional<unsigned> majorFactor(const graph::Signature::Dim &dim) const;
  bool canDealOut(unsigned factor, Size units, int64_t ranks) const;

  Operation *op;
  graph::Signature signature;
};

} // namespace raddle::dist

#endif // RADDLE_DIALECTS_DIST_LAYOUT_H
