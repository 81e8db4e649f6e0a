// Loops and index arithmetic inside a kernel.

#include "passes/codegen/Indices.h"

#include "passes/codegen/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::codegen {

using graph::SizeKind;

static unsigned nestingOf(Value value) {
  unsigned depth = 0;
  for (Region *region = value.getParentRegion(); region;
       region = region->getParentRegion())
    ++depth;
  return depth;
}

/// Of two values that are both visible, whether `lhs` became so first.
static bool isDefinedBefore(Value lhs, Value rhs) {
  if (lhs.getParentBlock() != rhs.getParentBlock())
    return nestingOf(lhs) < nestingOf(rhs);
  Operation *first = lhs.getDefiningOp(), *second = rhs.getDefiningOp();
  return second && (!first || first->isBeforeInBlock(second));
}

/// Builds a function of two integers right after the later of them.
static Value hoisted(ImplicitLocOpBuilder &b, Value lhs, Value rhs,
                     function_ref<Value(Value, Value)> build) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(isDefinedBefore(lhs, rhs) ? rhs : lhs);
  Value operands[] = {lhs, rhs};
  matchLanes(b, operands);
  return build(operands[0], operands[1]);
}

template <typename Op>
static Value hoisted(ImplicitLocOpBuilder &b, Value lhs, Value rhs) {
  return hoisted(b, lhs, rhs, [&](Value x, Value y) -> Value {
    return Op::create(b, x, y);
  });
}

Indices::Indices(ImplicitLocOpBuilder &builder, int64_t laneCount,
                 DenseMap<Size, Value> symbols)
    : b(builder), entry(builder.getInsertionBlock()), laneCount(laneCount),
      lane(graph::indexSize("$lane", constant(laneCount))),
      values(std::move(symbols)) {
  values[lane] = arith::ConstantOp::create(
      b, b.getI64VectorAttr(llvm::to_vector(llvm::seq(laneCount))));
}

Size Indices::constant(int64_t value) const {
  return graph::constantSize(b.getContext(), value);
}

Size Indices::freshSymbol(Size extent) {
  return graph::indexSize("$" + Twine(symbolCount++), extent);
}

Size Indices::bind(Value value, Size extent) {
  Size symbol = freshSymbol(extent);
  values[symbol] = value;
  return symbol;
}

Size Indices::named(Size size, Size extent) {
  return size.asConstant() ? size : bind(materialize(size), extent);
}

Size Indices::assumeBelow(Size size, Size extent) {
  if (size.asConstant() ||
      (size.getKind() == SizeKind::Symbol && provablyAtMost(size + 1, extent)))
    return size;
  Size &symbol = assumptions[{size, extent}];
  if (!symbol) {
    symbol = freshSymbol(extent);
    Size definition = expand(size);
    definitions[symbol] = definition;
  }
  return symbol;
}

Lanes Indices::lanesFrom(Size first, Size extent, bool masked) {
  return {assumeBelow(first + lane, extent),
          masked ? firstLanes(extent - first, laneCount) : Value()};
}

Value Indices::firstLanes(Size count, int64_t width) {
  // Narrow numbers make the comparison one instruction.
  Value narrow = arith::TruncIOp::create(b, b.getI32Type(),
                                         materialize(minOf(count, width)));
  Value numbers = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(width))));
  return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, numbers,
                               toVector(b, narrow, width));
}

Size Indices::expand(Size size) {
  Size known = expansions.lookup(size);
  if (!known) {
    known =
        substitute(size, [&](Size atom) { return definitions.lookup(atom); });
    expansions[size] = known;
  }
  return known;
}

bool Indices::variesAcrossLanes(Size size) {
  return llvm::any_of(symbolsOf(expand(size)), [&](Size symbol) {
    return isa<VectorType>(values.at(symbol).getType());
  });
}

std::optional<graph::LinearForm> Indices::acrossLanes(Size size) {
  std::optional<graph::LinearForm> form = linearIn(expand(size), lane);
  if (!form || variesAcrossLanes(form->slope) ||
      variesAcrossLanes(form->offset))
    return std::nullopt;
  return form;
}

Value Indices::materialize(Size size) { return compute(expand(size)); }

Value Indices::compute(Size size) {
  if (Value known = values.lookup(size))
    return known;
  Value value;
  if (size.asConstant()) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(entry);
    value = arith::ConstantOp::create(b, b.getI64IntegerAttr(size.getValue()));
  } else if (size.getKind() == SizeKind::FloorDiv) {
    value = computeDivision(size.getOperands()[0], size.getOperands()[1]);
  } else {
    value = computeChain(size);
  }
  values[size] = value;
  return value;
}

Value Indices::computeDivision(Size dividend, Size divisor) {
  Value lhs = compute(dividend), rhs = compute(maxOf(divisor, 1));
  Value quotient = provablyNonNegative(dividend)
                       ? hoisted<arith::DivUIOp>(b, lhs, rhs)
                       : hoisted<arith::FloorDivSIOp>(b, lhs, rhs);
  if (divisor.asConstant())
    return quotient;
  return hoisted<arith::MulIOp>(b, quotient, compute(minOf(divisor, 1)));
}

Value Indices::computeChain(Size size) {
  SizeKind kind = size.getKind();
  SmallVector<Value> operands;
  if (size.getValue() != (kind == SizeKind::Product ? 1 : 0))
    operands.push_back(compute(constant(size.getValue())));
  for (Size operand : size.getOperands())
    operands.push_back(compute(operand));
  // Whatever changes least often is combined first, outside the inner loops.
  llvm::stable_sort(operands, [](Value lhs, Value rhs) {
    return nestingOf(lhs) < nestingOf(rhs);
  });
  Value result = operands.front();
  for (Value operand : llvm::drop_begin(operands))
    result =
        kind == SizeKind::Sum       ? hoisted<arith::AddIOp>(b, result, operand)
        : kind == SizeKind::Product ? hoisted<arith::MulIOp>(b, result, operand)
        : kind == SizeKind::Min ? hoisted<arith::MinSIOp>(b, result, operand)
                                : hoisted<arith::MaxSIOp>(b, result, operand);
  return result;
}

SmallVector<Value>
Indices::fold(Size count, ValueRange initial,
              function_ref<SmallVector<Value>(Size, ValueRange)> body) {
  if (count.is(0))
    return initial;
  if (count.is(1))
    return body(constant(0), initial);
  Value begin = materialize(0), end = materialize(count), step = materialize(1);
  auto loop =
      scf::ForOp::create(b, begin, end, step, initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  SmallVector<Value> carried =
      body(bind(loop.getInductionVar(), count), loop.getRegionIterArgs());
  scf::YieldOp::create(b, carried);
  return loop.getResults();
}

void Indices::forEach(Size count, function_ref<void(Size)> body) {
  fold(count, {}, [&](Size i, ValueRange) {
    body(i);
    return SmallVector<Value>();
  });
}

SmallVector<Value> Indices::foldVectors(
    Size begin, Size end, Size extent, ValueRange initial,
    function_ref<SmallVector<Value>(const Lanes &, ValueRange)> body) {
  Size whole = floorDiv(end - begin, laneCount);
  int64_t members = team.size;
  Size member = members == 1 ? constant(0) : team.member;
  llvm::SaveAndRestore alone(team, Team());
  SmallVector<Value> carried =
      fold(ceilDiv(whole - member, members), initial,
           [&](Size i, ValueRange values) {
             Size first = begin + (i * members + member) * laneCount;
             return body(lanesFrom(first, extent, /*masked=*/false), values);
           });
  Size first = begin + whole * laneCount, left = end - first;
  if (left.is(0))
    return carried;
  auto finish = [&] {
    return body(
        {assumeBelow(first + lane, extent), firstLanes(left, laneCount)},
        carried);
  };
  // The last member takes the remainder: it never has more vectors than
  // another.
  Size share = members == 1 ? left : minOf(left, member - members + 2);
  if (share.asConstant())
    return finish();
  Value count = materialize(share), zero = materialize(0);
  return branch(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, count, zero),
      carried, finish);
}

void Indices::forEachVector(Size begin, Size end, Size extent,
                            function_ref<void(const Lanes &)> body) {
  foldVectors(begin, end, extent, {}, [&](const Lanes &lanes, ValueRange) {
    body(lanes);
    return SmallVector<Value>();
  });
}

SmallVector<Value> branch(ImplicitLocOpBuilder &b, Value condition,
                          ValueRange otherwise,
                          function_ref<SmallVector<Value>()> body) {
  auto choice = scf::IfOp::create(b, otherwise.getTypes(), condition,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(choice.elseBlock());
  scf::YieldOp::create(b, otherwise);
  b.setInsertionPointToEnd(choice.thenBlock());
  SmallVector<Value> results = body();
  scf::YieldOp::create(b, results);
  return choice.getResults();
}

} // namespace raddle::codegen
