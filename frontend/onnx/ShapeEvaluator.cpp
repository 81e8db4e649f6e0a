// Interprets graph operations on small tensors, one element at a time.

#include "frontend/onnx/ShapeEvaluator.h"

#include "dialects/graph/ViewIndex.h"
#include "frontend/onnx/Tensors.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace raddle::graph;

namespace raddle::frontend {

constexpr int64_t kMaxElements = 1024;

namespace {

using MaybeNumber = std::optional<KnownNumber>;
using Index = SmallVector<int64_t>;

struct KnownTensor {
  Index shape;
  std::vector<KnownNumber> elements;

  KnownNumber at(ArrayRef<int64_t> index) const {
    return elements[linearize(index, computeStrides(shape))];
  }
};

/// Computes the result element at `position`, which is also `index`.
struct ElementEvaluator {
  ArrayRef<KnownTensor> operands;
  int64_t position;
  Index index;

  KnownNumber operand(unsigned i) const {
    return operands[i].elements[position];
  }

  MaybeNumber visit(SplatOp op) { return KnownNumber::of(op.getValue()); }
  MaybeNumber visit(SizeOp op) { return KnownNumber{op.getSize()}; }
  MaybeNumber visit(IotaOp op) {
    return KnownNumber{constantSize(op.getContext(), position)};
  }
  MaybeNumber visit(UnaryOp op) {
    return apply(op.getKind(), operand(0), elementTypeOf(op));
  }
  MaybeNumber visit(BinaryOp op) {
    return apply(op.getKind(), operand(0), operand(1), elementTypeOf(op));
  }
  MaybeNumber visit(CompareOp op) {
    return apply(op.getPredicate(), operand(0), operand(1),
                 elementTypeOf(op.getLhs()));
  }
  MaybeNumber visit(SelectOp op) {
    return choose(operand(0), operand(1), operand(2), elementTypeOf(op));
  }
  MaybeNumber visit(CastOp op) {
    return convert(operand(0), elementTypeOf(op.getInput()), elementTypeOf(op));
  }
  MaybeNumber visit(ReshapeOp) { return operand(0); }

  MaybeNumber visit(TransposeOp op) {
    return operands[0].at(
        applyPermutation(index, invertPermutationVector(op.getPermutation())));
  }

  MaybeNumber visit(BroadcastOp) {
    for (auto [i, extent] : llvm::zip(index, operands[0].shape))
      i %= extent;
    return operands[0].at(index);
  }

  MaybeNumber visit(SliceOp op) {
    std::optional<int64_t> start = op.getStart().asConstant();
    if (!start)
      return std::nullopt;
    index[op.getDim()] = *start + index[op.getDim()] * int64_t(op.getStep());
    return operands[0].at(index);
  }

  MaybeNumber visit(ConcatOp op) {
    const KnownTensor *part = operands.begin();
    for (int64_t &i = index[op.getDim()]; i >= part->shape[op.getDim()]; ++part)
      i -= part->shape[op.getDim()];
    return part->at(index);
  }

  MaybeNumber visit(GatherOp op) {
    size_t dim = op.getDim(), indexRank = operands[1].shape.size();
    Index source(ArrayRef(index).take_front(dim));
    for (const KnownTensor &indices : operands.drop_front()) {
      int64_t extent = operands[0].shape[source.size()];
      auto i = indices.at(ArrayRef(index).slice(dim, indexRank))
                   .numerator.asConstant();
      if (!i || *i >= extent || *i < (op.getWraps() ? -extent : 0))
        return std::nullopt;
      source.push_back(*i < 0 ? *i + extent : *i);
    }
    llvm::append_range(source, ArrayRef(index).drop_front(dim + indexRank));
    return operands[0].at(source);
  }

  MaybeNumber visit(ReduceOp op) {
    constexpr BinaryKind kSteps[] = {BinaryKind::Add, BinaryKind::Mul,
                                     BinaryKind::Min, BinaryKind::Max};
    ArrayRef<KnownNumber> elements = operands[0].elements;
    if (!op.getType().getNumElements().is(1) || elements.empty())
      return std::nullopt;
    MaybeNumber total = elements.front();
    for (KnownNumber element : elements.drop_front())
      if (total)
        total = apply(kSteps[size_t(op.getKind())], *total, element,
                      elementTypeOf(op));
    return total;
  }
};

template <typename... Ops> struct OpSet {
  static bool contains(Operation *op) { return isa<Ops...>(op); }
  static MaybeNumber visit(Operation *op, ElementEvaluator evaluator) {
    return TypeSwitch<Operation *, MaybeNumber>(op).template Case<Ops...>(
        [&](auto typed) { return evaluator.visit(typed); });
  }
};

using EvaluatedOps = OpSet<SplatOp, SizeOp, IotaOp, UnaryOp, BinaryOp,
                           CompareOp, SelectOp, CastOp, ReshapeOp, TransposeOp,
                           BroadcastOp, SliceOp, ConcatOp, GatherOp, ReduceOp>;

} // namespace

static bool isSmall(Value tensor) {
  return typeOf(tensor).getStaticShape() &&
         typeOf(tensor).getNumElements().asConstant() <= kMaxElements;
}

static std::vector<KnownNumber> elementsOf(DenseElementsAttr attribute) {
  std::vector<KnownNumber> elements;
  for (Attribute element : attribute.getValues<Attribute>())
    elements.push_back(KnownNumber::of(cast<TypedAttr>(element)));
  return elements;
}

std::optional<ShapeEvaluator::Elements> ShapeEvaluator::compute(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return elementsOf(constant.getValue());
  if (auto weight = dyn_cast<WeightOp>(op); weight && !weight.getFile().empty())
    return elementsOf(readWeight(weight));
  if (!EvaluatedOps::contains(op))
    return std::nullopt;

  std::vector<KnownTensor> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Elements> elements = evaluate(operand);
    if (!elements)
      return std::nullopt;
    operands.push_back(
        {*typeOf(operand).getStaticShape(), std::move(*elements)});
  }

  graph::TensorType type = typeOf(op->getResult(0));
  Index strides = computeStrides(*type.getStaticShape());
  Elements elements;
  for (int64_t position : llvm::seq(*type.getNumElements().asConstant())) {
    MaybeNumber element;
    try {
      element = EvaluatedOps::visit(
          op, {operands, position, delinearize(position, strides)});
    } catch (const BuildError &) {
      // It overflowed, which is for the run to compute.
    }
    if (!element)
      return std::nullopt;
    if (element->numerator)
      element->numerator = b.resolve(element->numerator);
    elements.push_back(*element);
  }
  return elements;
}

std::optional<ShapeEvaluator::Elements> ShapeEvaluator::evaluate(Value tensor) {
  if (!tensor.getDefiningOp() || !isSmall(tensor))
    return std::nullopt;
  if (auto found = known.find(tensor); found != known.end())
    return found->second;
  std::optional<Elements> elements = compute(tensor.getDefiningOp());
  return known[tensor] = elements;
}

std::optional<Shape> ShapeEvaluator::sizes(Value tensor) {
  std::optional<Elements> elements = evaluate(tensor);
  if (!elements)
    return std::nullopt;
  Shape sizes;
  for (KnownNumber element : *elements) {
    Size size = element.asSize(b.getContext());
    if (!size)
      return std::nullopt;
    sizes.push_back(b.resolve(size));
  }
  return sizes;
}

std::optional<Shape> ShapeEvaluator::partialSizes(Value tensor) {
  if (!isSmall(tensor))
    return std::nullopt;
  if (std::optional<Shape> all = sizes(tensor))
    return all;
  auto joined = beforeReshapes(tensor).getDefiningOp<ConcatOp>();
  if (!joined || joined.getDim() != 0)
    return Shape(*typeOf(tensor).getNumElements().asConstant());
  Shape elements;
  for (Value part : joined.getInputs())
    elements.append(*partialSizes(part));
  return elements;
}

std::optional<SmallVector<double>> ShapeEvaluator::reals(Value tensor) {
  std::optional<Elements> elements = evaluate(tensor);
  if (!elements || !llvm::all_of(*elements, [](KnownNumber element) {
        return element.asConstant().has_value();
      }))
    return std::nullopt;
  return llvm::map_to_vector(
      *elements, [](KnownNumber element) { return *element.asConstant(); });
}

static bool areConstant(ArrayRef<Size> sizes) {
  return llvm::all_of(sizes,
                      [](Size size) { return size.asConstant().has_value(); });
}

static Value constantOf(ModelBuilder &b, ArrayRef<Size> elements,
                        ArrayRef<int64_t> shape, Type elementType) {
  SmallVector<APInt> bits;
  for (Size element : elements)
    bits.push_back(APInt(64, *element.asConstant())
                       .trunc(elementType.getIntOrFloatBitWidth()));
  return b.constant(
      DenseElementsAttr::get(RankedTensorType::get(shape, elementType), bits));
}

Value tensorOfSizes(ModelBuilder &b, ArrayRef<Size> elements,
                    ArrayRef<int64_t> shape) {
  if (areConstant(elements))
    return constantOf(b, elements, shape, b.getI64Type());
  SmallVector<Value> parts;
  for (Size element : elements)
    parts.push_back(b.sizeValue(element));
  Value all = parts.front();
  if (parts.size() > 1) {
    for (Value &part : parts)
      part = b.unsqueeze(part, 0);
    all = b.concat(parts, 0);
  }
  return b.reshape(all, constantShape(b.getContext(), shape));
}

Value ShapeEvaluator::fold(Value tensor) {
  Type type = elementTypeOf(tensor);
  if (!isa<IntegerType>(type) ||
      isa_and_present<SplatOp, ConstantOp, SizeOp, IotaOp>(
          tensor.getDefiningOp()))
    return tensor;
  std::optional<Shape> elements = sizes(tensor);
  if (!elements)
    return tensor;
  Index shape = *typeOf(tensor).getStaticShape();
  if (areConstant(*elements))
    return constantOf(b, *elements, shape, type);
  // Longer vectors of sizes are shapes, which seldom outlive the import.
  if (elements->size() == 1)
    return b.cast(tensorOfSizes(b, *elements, shape), type);
  return tensor;
}

} // namespace raddle::frontend
