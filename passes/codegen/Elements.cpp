// Computes one element, or one vector, of each kind of graph operation.

#include "passes/codegen/KernelEmitter.h"

#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/Positions.h"
#include "passes/codegen/Functions.h"
#include "passes/codegen/QuantizedProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include "llvm/ADT/TypeSwitch.h"

#include <limits>

namespace raddle::codegen {

using graph::BinaryKind;
using graph::elementTypeOf;
using graph::Predicate;
using graph::shapeOf;

Value KernelEmitter::element(Value tensor, ArrayRef<Size> index,
                             const Lanes &lanes) {
  Region *here = b.getInsertionBlock()->getParent();
  for (Known &entry : known[tensor])
    if (index.equals(entry.index) &&
        entry.value.getParentRegion()->isAncestor(here) &&
        (entry.mask == lanes.mask || !isa<VectorType>(entry.value.getType())))
      return entry.value;
  Operation *op = tensor.getDefiningOp();
  Value value =
      op ? compute(op, index, lanes)
         : load(*addressOf(tensor, index), elementTypeOf(tensor), lanes);
  known[tensor].push_back({Index(index), lanes.mask, value});
  return value;
}

Value KernelEmitter::elements(Value tensor, ArrayRef<Size> index,
                              const Lanes &lanes) {
  return toVector(b, element(tensor, index, lanes), target.lanes);
}

void KernelEmitter::define(Value tensor, ArrayRef<Size> index,
                           const Lanes &lanes, Value value) {
  SmallVector<Known, 1> &entries = known[tensor];
  entries.insert(entries.begin(), {Index(index), lanes.mask,
                                   roundTo(b, value, elementTypeOf(tensor))});
}

bool KernelEmitter::variesAcrossLanes(ArrayRef<Size> index) {
  return llvm::any_of(index, [&](Size position) {
    return indices.variesAcrossLanes(position);
  });
}

Value KernelEmitter::placeholder(Value tensor, ArrayRef<Size> index) {
  Value zero = number(b, registerType(elementTypeOf(tensor)), 0);
  return variesAcrossLanes(index) ? toVector(b, zero, target.lanes) : zero;
}

static Value emitSplat(ImplicitLocOpBuilder &b, graph::SplatOp op) {
  Type type = registerType(elementTypeOf(op));
  if (auto integer = dyn_cast<IntegerAttr>(op.getValue()))
    return arith::ConstantOp::create(
        b, b.getIntegerAttr(type, integer.getValue()));
  return number(b, type, *graph::splatValue(op));
}

Value KernelEmitter::compute(Operation *op, ArrayRef<Size> index,
                             const Lanes &lanes) {
  if (op->hasTrait<graph::View>())
    return element(op->getOperand(0), sourceIndex(op, index), lanes);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](graph::SplatOp splat) { return emitSplat(b, splat); })
      .Case([&](graph::IotaOp) { return indices.materialize(index.front()); })
      .Case([&](graph::SizeOp size) {
        return indices.materialize(size.getSize());
      })
      .Case([&](graph::ConcatOp concat) {
        return computeConcat(concat, index, lanes);
      })
      .Case([&](graph::GatherOp gather) {
        return computeGather(gather, index, lanes);
      })
      .Case([&](graph::ReduceOp reduce) {
        return computeReduce(reduce, index, lanes);
      })
      .Case([&](graph::RandomOp random) {
        return computeRandom(random, index, lanes);
      })
      .Case([&](graph::BitcastOp cast) -> Value {
        Value x = element(cast.getInput(), index, lanes);
        return arith::BitcastOp::create(b, shapedLike(x, elementTypeOf(cast)),
                                        x);
      })
      .Case([&](graph::LibmOp call) {
        SmallVector<Value> operands;
        for (Value operand : call.getInputs())
          operands.push_back(element(operand, index, lanes));
        matchLanes(b, operands);
        return roundTo(b, callLibm(b, stringifyEnum(call.getKind()), operands),
                       elementTypeOf(call));
      })
      .Case([&](plan::DequantizeOp weights) {
        return dequantizeElement(*this, weights, index, lanes);
      })
      .Case<graph::UnaryOp, graph::BinaryOp, graph::CompareOp, graph::SelectOp,
            graph::CastOp>(
          [&](Operation *) { return computePointwise(op, index, lanes); })
      .Default([&](Operation *) -> Value {
        throw graph::BuildError("cannot compute single elements of '" +
                                op->getName().getStringRef() + "'");
      });
}

Value KernelEmitter::computePointwise(Operation *op, ArrayRef<Size> index,
                                      const Lanes &lanes) {
  SmallVector<Value, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(element(operand, index, lanes));
  Type type = elementTypeOf(op->getOperands().back());
  if (isa<graph::CastOp>(op))
    return emitCast(b, operands[0], type, elementTypeOf(op->getResult(0)));
  if (isa<graph::SelectOp>(op))
    return emitSelect(b, operands[0], operands[1], operands[2]);
  if (auto compare = dyn_cast<graph::CompareOp>(op))
    return emitCompare(b, compare.getPredicate(), operands[0], operands[1],
                       type);
  // Every result is rounded, so that it is the same whether or not it is
  // stored.
  if (auto unary = dyn_cast<graph::UnaryOp>(op))
    return roundTo(b, emitUnary(b, unary.getKind(), operands[0], type), type);

  if (graph::mayFault(op)) {
    Value &divisor = operands[1];
    Value isZero = emitCompare(b, Predicate::Eq, divisor,
                               number(b, divisor.getType(), 0), type);
    reportIf(isZero, op, indices.materialize(0), indices.materialize(-1),
             lanes);
    divisor = emitSelect(b, isZero, number(b, divisor.getType(), 1), divisor);
  }
  BinaryKind kind = cast<graph::BinaryOp>(op).getKind();
  return roundTo(b, emitBinary(b, kind, operands[0], operands[1], type), type);
}

Value KernelEmitter::computeConcat(graph::ConcatOp op, ArrayRef<Size> index,
                                   const Lanes &lanes) {
  Value result = placeholder(op, index);
  Size position = index[op.getDim()]; // Within the piece at hand.
  for (Value piece : op.getInputs()) {
    Size extent = shapeOf(piece)[op.getDim()], offset = position;
    position = position - extent;
    if (provablyNonNegative(position) || provablyNonNegative(-offset - 1))
      continue;
    Index inner(index);
    inner[op.getDim()] = offset;
    if (provablyNonNegative(offset) && provablyNonNegative(-position - 1))
      return element(piece, inner, lanes);
    inner[op.getDim()] = indices.assumeBelow(offset, extent);

    // A vector that cannot straddle the piece's ends is in or out as a whole.
    std::optional<graph::LinearForm> form = indices.acrossLanes(offset);
    Size width = indices.constant(target.lanes);
    if (form && form->slope.is(1) && exactDiv(form->offset, width) &&
        exactDiv(extent, width))
      offset = form->offset;
    Value isInside = isBelow(offset, extent);
    if (graph::splatValue(piece)) {
      result = emitSelect(b, isInside, element(piece, inner, lanes), result);
      continue;
    }
    Lanes innerLanes = lanes;
    if (isa<VectorType>(isInside.getType()))
      innerLanes.mask = isInside =
          lanes.mask ? arith::AndIOp::create(b, isInside, lanes.mask)
                     : isInside;
    result =
        branch(b, anyLane(b, isInside), result, [&]() -> SmallVector<Value> {
          return {emitSelect(b, isInside, element(piece, inner, innerLanes),
                             result)};
        }).front();
  }
  return result;
}

Value KernelEmitter::isBelow(Size position, Size extent) {
  Value operands[] = {indices.materialize(position),
                      indices.materialize(extent)};
  matchLanes(b, operands);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, operands[0],
                               operands[1]);
}

Value KernelEmitter::computeRandom(graph::RandomOp op, ArrayRef<Size> index,
                                   const Lanes &lanes) {
  // As a size, all but the last addition is done outside the inner loop.
  Size position = graph::integerAt(op.getCounter(), Index(index));
  Value counter = position ? indices.materialize(position)
                           : element(op.getCounter(), index, lanes);
  return emitRandom(b, element(op.getKey(), index, lanes), counter);
}

Index KernelEmitter::lookUp(Operation *op, Value source,
                            ValueRange indexTensors, int64_t dim, bool wraps,
                            ArrayRef<Size> index, const Lanes &lanes) {
  ArrayRef<Size> position =
      index.slice(dim, shapeOf(indexTensors.front()).size());
  Index found(index.take_front(dim));
  for (Value indexTensor : indexTensors) {
    Size extent = shapeOf(source)[found.size()];
    Size symbolic = graph::integerAt(indexTensor, Index(position));
    if (symbolic && provablyNonNegative(symbolic) &&
        provablyAtMost(symbolic + 1, extent)) {
      found.push_back(symbolic);
      continue;
    }
    Type integer = b.getI64Type();
    Value given = element(indexTensor, position, lanes), wanted = given;
    Value limit = indices.materialize(extent), zero = indices.materialize(0);
    if (wraps) {
      Value isNegative = emitCompare(b, Predicate::Lt, given, zero, integer);
      wanted = emitSelect(b, isNegative,
                          emitBinary(b, BinaryKind::Add, given, limit, integer),
                          given);
    }
    Value isBad = emitCompare(b, Predicate::Ge, wanted, limit,
                              b.getIntegerType(64, /*isSigned=*/false));
    reportIf(isBad, op, given, limit, lanes);
    found.push_back(indices.bind(emitSelect(b, isBad, zero, wanted), extent));
  }
  llvm::append_range(found, index.drop_front(dim + position.size()));
  return found;
}

Value KernelEmitter::computeGather(graph::GatherOp op, ArrayRef<Size> index,
                                   const Lanes &lanes) {
  Value source = op.getSource();
  Index found = lookUp(op, source, op.getIndices(), op.getDim(), op.getWraps(),
                       index, lanes);
  Size choices = graph::product(
      b.getContext(),
      shapeOf(source).slice(op.getDim(), op.getIndices().size()));
  if (provablyNonNegative(choices - 1))
    return element(source, found, lanes);
  // In an empty source, even the index that replaces a bad one is out of range.
  Value nothing = placeholder(op, index);
  return branch(b, isBelow(indices.constant(0), choices), nothing,
                [&] {
                  SmallVector<Value> values{element(source, found, lanes),
                                            nothing};
                  matchLanes(b, values);
                  values.pop_back();
                  return values;
                })
      .front();
}

static BinaryKind combinerOf(graph::ReduceKind kind) {
  // In the order of `ReduceKind`.
  constexpr BinaryKind kCombiners[] = {BinaryKind::Add, BinaryKind::Mul,
                                       BinaryKind::Min, BinaryKind::Max};
  return kCombiners[static_cast<size_t>(kind)];
}

static Value identityOf(ImplicitLocOpBuilder &b, BinaryKind kind,
                        Type elementType) {
  Type type = registerType(elementType);
  if (kind == BinaryKind::Add || kind == BinaryKind::Mul)
    return number(b, type, kind == BinaryKind::Add ? 0 : 1);
  bool isMin = kind == BinaryKind::Min;
  if (isa<FloatType>(type))
    return number(b, type,
                  (isMin ? 1 : -1) * std::numeric_limits<double>::infinity());
  unsigned width = type.getIntOrFloatBitWidth();
  bool isUnsigned = elementType.isUnsignedInteger();
  return arith::ConstantOp::create(
      b,
      b.getIntegerAttr(type, isMin ? APSInt::getMaxValue(width, isUnsigned)
                                   : APSInt::getMinValue(width, isUnsigned)));
}

Size reducedCount(graph::ReduceOp op) {
  Size count = graph::constantSize(op.getContext(), 1);
  for (int64_t dim : op.getDims())
    count = count * shapeOf(op.getInput())[dim];
  return count;
}

/// If the lanes hold different results, each lane makes its own. Otherwise they
/// share the last reduced dimension, and are combined at the end.
Value KernelEmitter::computeReduce(graph::ReduceOp op, ArrayRef<Size> index,
                                   const Lanes &lanes) {
  BinaryKind kind = combinerOf(op.getKind());
  bool sharesLanes = !variesAcrossLanes(index);
  Type type = elementTypeOf(op), working = type;
  if (isa<FloatType>(type)) {
    // A long sum in f32 loses digits in proportion to its length.
    constexpr int64_t kLongestF32Sum = 1024;
    // On a GPU, f64 is slow and the sum is spread over a team.
    bool isShort =
        indices.team.size > 1 ||
        provablyAtMost(reducedCount(op),
                       indices.constant(kLongestF32Sum *
                                        (sharesLanes ? target.lanes : 1)));
    working = kind == BinaryKind::Add && !isShort ? b.getF64Type()
                                                  : registerType(type);
  }

  Index at(index);
  auto accumulate = [&](const Lanes &current,
                        Value total) -> SmallVector<Value> {
    Value term =
        emitCast(b, elements(op.getInput(), at, current), type, working);
    Value next = emitBinary(b, kind, total, term, working);
    return {current.mask ? emitSelect(b, current.mask, next, total) : next};
  };
  std::function<SmallVector<Value>(ArrayRef<int64_t>, ValueRange)> sweep =
      [&](ArrayRef<int64_t> dims, ValueRange total) {
        if (dims.empty())
          return accumulate(lanes, total.front());
        Size extent = shapeOf(op.getInput())[dims.front()];
        if (dims.size() == 1 && sharesLanes)
          return indices.foldVectors(
              indices.constant(0), extent, extent, total,
              [&](const Lanes &current, ValueRange carried) {
                at[dims.front()] = current.position;
                return accumulate(current, carried.front());
              });
        return indices.fold(extent, total, [&](Size i, ValueRange carried) {
          at[dims.front()] = i;
          return sweep(dims.drop_front(), carried);
        });
      };
  Value total = sweep(op.getDims(),
                      toVector(b, identityOf(b, kind, working), target.lanes))
                    .front();
  if (sharesLanes)
    total = reduceTeam(indices.team, kind, reduceLanes(b, kind, total, working),
                       working);
  return emitCast(b, total, working, type);
}

} // namespace raddle::codegen
