// Changes the float type in which a model's activations and weights are kept.

#include "dialects/graph/Builder.h"
#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/Training.h"
#include "dialects/graph/TrainingOps.h"
#include "passes/raise/Passes.h"

#include "mlir/AsmParser/AsmParser.h"

#include <cmath>

namespace raddle {
#define GEN_PASS_DEF_SETPRECISIONPASS
#include "passes/raise/Passes.h.inc"

using namespace graph;

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }
static bool isConvertible(Type type) { return isHalf(type) || type.isF32(); }

static double largestOf(Type type) {
  return APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
      .convertToDouble();
}

static bool isStored(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  while (op && op->hasTrait<View>())
    op = op->getOperand(0).getDefiningOp();
  return isa_and_nonnull<WeightOp>(op);
}

static bool startsActivation(Operation *op) {
  return isa<MatmulOp, ConvOp, AttentionOp, RoutedMatmulOp, GroupedMatmulOp,
             GroupedOuterOp>(op) ||
         (isa<GatherOp>(op) && isStored(op->getOperand(0)));
}

/// Whether the result may be far larger, or need more digits, than the
/// operands.
static bool needsRange(Operation *op) {
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained({UnaryKind::Exp, UnaryKind::Expm1},
                              unary.getKind());
  if (auto binary = dyn_cast<BinaryOp>(op))
    return binary.getKind() == BinaryKind::Pow ||
           (binary.getKind() == BinaryKind::Mul &&
            binary.getLhs() == binary.getRhs());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == ReduceKind::Sum ||
           reduce.getKind() == ReduceKind::Prod;
  return isa<CumsumOp, LibmOp>(op);
}

/// In training, the operations that keep the model's type: those that read
/// random numbers, and those that lie between the last products and the
/// results.
static DenseSet<Operation *> findExactOps(func::FuncOp function) {
  DenseSet<Operation *> exact;
  if (!isTraining(function))
    return exact;
  auto isExact = [&](Operation *op) { return exact.contains(op); };
  for (Operation &op : llvm::reverse(function.front()))
    if (!startsActivation(&op) && llvm::all_of(op.getUsers(), isExact))
      exact.insert(&op);
  for (RandomOp random : function.getOps<RandomOp>())
    exact.insert_range(random->getUsers());
  return exact;
}

namespace {
class Converter {
public:
  Converter(Type precision, func::FuncOp function)
      : precision(precision), exact(findExactOps(function)) {}

  void convert(Operation *op) {
    bool readsActivation = llvm::any_of(
        op->getOperands(), [&](Value v) { return modelTypes.contains(v); });
    // These get the types that the model gave them.
    bool isFactored = isa<FactoredOpInterface>(op) &&
                      !isa<BitcastOp, CustomOp>(op) &&
                      op->getNumOperands() != 0;
    bool widensAll = precision.isF32() && isFactored;
    bool converts = widensAll || startsActivation(op) ||
                    (isFactored && readsActivation && !needsRange(op) &&
                     !exact.contains(op));
    if (!isa<CastOp>(op))
      for (OpOperand &operand : op->getOpOperands())
        operand.set(converts ? toPrecision(operand.get())
                             : toModelType(operand.get()));
    if (!converts)
      return;
    Value result = op->getResult(0);
    Type type = elementTypeOf(result);
    // A model that widens a value on purpose keeps that.
    if (isa<CastOp>(op) ? isHalf(type) : isConvertible(type)) {
      modelTypes[result] = type;
      result.setType(graph::TensorType::get(shapeOf(result), precision));
    }
  }

private:
  static graph::Builder builderAfter(Value tensor) {
    graph::Builder b(tensor.getLoc(), tensor.getContext());
    b.setInsertionPointAfterValue(tensor);
    return b;
  }

  Value toModelType(Value tensor) {
    Type type = modelTypes.lookup(tensor);
    return type ? builderAfter(tensor).cast(tensor, type) : tensor;
  }

  Value toPrecision(Value tensor) {
    if (elementTypeOf(tensor) == precision ||
        !isConvertible(elementTypeOf(tensor)))
      return tensor;
    if (!copies.contains(tensor)) {
      Value copy = buildCopy(tensor);
      copies[tensor] = copy;
    }
    return copies.at(tensor);
  }

  /// A mask's "very negative" must not turn into minus infinity, so finite
  /// values saturate.
  Value buildCopy(Value tensor) {
    graph::Builder b = builderAfter(tensor);
    Operation *op = tensor.getDefiningOp();
    double largest = largestOf(precision);
    if (std::optional<double> value = splatValue(tensor))
      return b.splat(std::isfinite(*value)
                         ? std::clamp(*value, -largest, largest)
                         : *value,
                     precision, shapeOf(tensor));
    if (op && (op->hasTrait<View>() || isa<SelectOp>(op))) {
      Operation *copy = b.clone(*op);
      for (OpOperand &operand : copy->getOpOperands())
        operand.set(toPrecision(operand.get()));
      copy->getResult(0).setType(
          graph::TensorType::get(shapeOf(tensor), precision));
      return copy->getResult(0);
    }
    if (isa_and_nonnull<WeightOp>(op) ||
        largestOf(elementTypeOf(tensor)) <= largest)
      return b.cast(tensor, precision);
    Value bounded =
        b.binary(BinaryKind::Max, tensor, b.splatLike(tensor, -largest));
    bounded = b.binary(BinaryKind::Min, bounded, b.splatLike(tensor, largest));
    Value isInfinite = b.compare(Predicate::Eq, b.unary(UnaryKind::Abs, tensor),
                                 b.splatLike(tensor, INFINITY));
    return b.cast(b.select(isInfinite, tensor, bounded), precision);
  }

  Type precision;
  DenseSet<Operation *> exact;
  /// The activations, which now have the new type, and the type they had.
  DenseMap<Value, Type> modelTypes;
  DenseMap<Value, Value> copies;
};

struct SetPrecision : impl::SetPrecisionPassBase<SetPrecision> {
  using Base::Base;

  void runOnOperation() override {
    Type precision = parseType(typeName, &getContext());
    if (!precision || !isConvertible(precision)) {
      getOperation().emitError("the precision must be f32, bf16 or f16");
      return signalPassFailure();
    }
    Converter converter(precision, getOperation());
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(getOperation().getOps())))
      converter.convert(op);
  }
};
} // namespace
} // namespace raddle
