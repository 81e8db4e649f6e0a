// Stores marked weights as blocks, and rewrites the products and the look-ups
// that read them.

#include "dialects/graph/Builder.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/plan/QuantizedOps.h"
#include "passes/DeadOps.h"
#include "passes/quantize/Marks.h"
#include "passes/quantize/Passes.h"
#include "passes/quantize/WeightUses.h"
#include "passes/schedule/StoredValues.h"

namespace raddle {
#define GEN_PASS_DEF_QUANTIZEWEIGHTSPASS
#include "passes/quantize/Passes.h.inc"

using namespace quantize;
using graph::elementTypeOf;
using graph::shapeOf;

static std::optional<WeightUse> findMarkedUse(Operation *op) {
  std::optional<WeightUse> use = findWeightUse(op);
  return use && llvm::all_of(use->weights, bitsOf) ? use : std::nullopt;
}

namespace {
struct Stored {
  Value blocks;
  /// Null, or the result of `plan.row_ranges`.
  Value ranges;
  int64_t bits = 0;
};

class Quantizer {
public:
  explicit Quantizer(func::FuncOp function)
      : b(function.getLoc(), function.getContext()) {}

  void rewrite(Operation *op, const WeightUse &use) {
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    Stored stored = store(use);
    Value result = use.isLookup ? lookUp(cast<graph::GatherOp>(op), stored)
                                : multiply(op, stored);
    op->getResult(0).replaceAllUsesWith(
        b.cast(result, elementTypeOf(op->getResult(0))));
    op->erase();
  }

private:
  /// A table is stored transposed, as a product with it would have it.
  Stored store(const WeightUse &use) {
    Value source = use.operand;
    bool isTransposed = use.isLookup;
    while (true) {
      Operation *op = source.getDefiningOp();
      if (auto transpose = dyn_cast<graph::TransposeOp>(op);
          transpose && transpose.getPermutation().equals({1, 0}))
        isTransposed = !isTransposed;
      else if (!isa<graph::CastOp>(op))
        break;
      source = op->getOperand(0);
    }
    Stored &stored = weights[{source, isTransposed}];
    if (stored.blocks)
      return stored;

    Value matrices = isTransposed ? b.swapDims(source, 0, 1) : source;
    Value ranges;
    for (graph::WeightOp weight : use.weights) {
      stored.bits = std::max(stored.bits, bitsOf(weight));
      if (!ranges && weight->hasAttr(kRangedAttr) &&
          shapeOf(matrices).size() == 2)
        ranges = plan::RowRangesOp::create(
            b, plan::rangesType(shapeOf(matrices)), matrices);
    }
    stored.blocks = schedule::moveIntoRecipe(plan::QuantizeOp::create(
        b, plan::blocksType(shapeOf(matrices), stored.bits), matrices, ranges,
        stored.bits));
    if (ranges)
      stored.ranges = schedule::moveIntoRecipe(ranges);
    return stored;
  }

  Value rowOf(Value ranges, int64_t row) {
    return b.squeeze(b.slice(ranges, 0, b.size(row), b.size(1)), 0);
  }
  Value centresOf(const Stored &stored) { return rowOf(stored.ranges, 0); }
  Value scalesOf(const Stored &stored) { return rowOf(stored.ranges, 1); }

  Value lookUp(graph::GatherOp op, const Stored &stored) {
    ArrayRef<Size> table = shapeOf(op.getSource());
    Value matrix = plan::DequantizeOp::create(
        b, graph::TensorType::get({table[1], table[0]}, b.getF32Type()),
        stored.blocks, stored.bits);
    Value rows = b.gather(b.swapDims(matrix, 0, 1), op.getIndices().front(), 0,
                          op.getWraps());
    return stored.ranges
               ? b.add(b.mul(rows, scalesOf(stored)), centresOf(stored))
               : rows;
  }

  Value multiplyRounded(Value lhs, const Stored &stored, Size columns,
                        Value ends = {}) {
    Value &rows = rounded[{lhs, stored.bits}];
    if (!rows)
      rows = plan::RoundRowsOp::create(b, plan::roundedType(shapeOf(lhs)), lhs,
                                       stored.bits);
    Shape shape(shapeOf(lhs));
    shape.back() = columns;
    return plan::QuantizedMatmulOp::create(
        b, graph::TensorType::get(shape, elementTypeOf(lhs)), rows,
        stored.blocks, ends, stored.bits);
  }

  /// A batch of matrices is a grouped product whose groups are equal.
  Value multiplyBatch(graph::MatmulOp op, Stored stored) {
    ArrayRef<Size> shape = shapeOf(op.getLhs());
    Size count = graph::product(b.getContext(), shape.drop_back(2));
    Size height = shape.drop_back().back();
    Shape flat(shapeOf(stored.blocks).take_back(3));
    flat.insert(flat.begin(), count);
    stored.blocks = b.reshape(stored.blocks, flat);
    Value ends = b.mul(b.add(b.iota(count), 1.0), b.sizeValue(height));
    Value rows = b.reshape(op.getLhs(), {count * height, shape.back()});
    return b.reshape(multiplyRounded(rows, stored, shapeOf(op).back(), ends),
                     shapeOf(op));
  }

  Value multiply(Operation *op, const Stored &stored) {
    Value lhs = op->getOperand(0);
    Size columns = shapeOf(op->getResult(0)).back();
    if (auto grouped = dyn_cast<graph::GroupedMatmulOp>(op))
      return multiplyRounded(lhs, stored, columns, grouped.getEnds());
    if (shapeOf(op->getOperand(1)).size() > 2)
      return multiplyBatch(cast<graph::MatmulOp>(op), stored);
    if (!stored.ranges)
      return multiplyRounded(lhs, stored, columns);
    lhs = b.widen(lhs);
    Value common =
        b.reduce(graph::ReduceKind::Sum, b.mul(lhs, centresOf(stored)), {-1});
    return b.add(multiplyRounded(b.mul(lhs, scalesOf(stored)), stored, columns),
                 common);
  }

  graph::Builder b;
  /// By source, and whether that is transposed.
  DenseMap<std::pair<Value, int>, Stored> weights;
  /// By left side, and the bits of the weights that it meets.
  DenseMap<std::pair<Value, int64_t>, Value> rounded;
};

struct QuantizeWeights : impl::QuantizeWeightsPassBase<QuantizeWeights> {
  static void quantize(func::FuncOp function) {
    for (auto op : llvm::to_vector(function.getOps<graph::RoutedMatmulOp>()))
      if (findMarkedUse(op)) {
        graph::Builder b(op.getLoc(), op);
        op.replaceAllUsesWith(op.decompose(b));
        op.erase();
      }
    Quantizer quantizer(function);
    for (Operation &op : llvm::make_early_inc_range(function.front()))
      if (std::optional<WeightUse> use = findMarkedUse(&op))
        quantizer.rewrite(&op, *use);
    eraseDeadOps(function.front());
  }

  void runOnOperation() override {
    if (llvm::none_of(getOperation().getOps<graph::WeightOp>(), bitsOf))
      return markAllAnalysesPreserved();
    try {
      quantize(getOperation());
    } catch (const graph::BuildError &error) {
      getOperation().emitError("cannot quantise the weights: ") << error.what();
      signalPassFailure();
    }
  }
};
} // namespace
} // namespace raddle
