// Builds `graph.if` and `graph.loop`, and reconciles the shapes in them.

#include "frontend/common/ControlFlow.h"

#include "dialects/graph/ControlOps.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"

namespace raddle::frontend {
using namespace graph;

constexpr int64_t kMostUnrolledIterations = 4096;

static Operation *returnOf(func::FuncOp body) {
  return body.front().getTerminator();
}

/// A size that a body binds has no value once that body has ended.
static void checkOutlives(func::FuncOp body, Size extent) {
  for (BindOp bind : body.getOps<BindOp>())
    if (mentions(extent, bind.getSymbol()))
      throw Unsupported("the shape of a result depends on data that only its "
                        "body sees; take that size outside it");
}

static void requireAlike(Value lhs, Value rhs) {
  if (elementTypeOf(lhs) != elementTypeOf(rhs) ||
      shapeOf(lhs).size() != shapeOf(rhs).size())
    throw Unsupported(
        "the type or the rank of a result is not always the same");
}

static Value asFlag(ModelBuilder &b, Value condition) {
  return b.cast(b.reshape(condition, {}), b.getI1Type());
}

Values branch(ModelBuilder &b, Value condition, function_ref<Values()> onTrue,
              function_ref<Values()> onFalse) {
  if (b.isTraining())
    throw Unsupported("it branches on data, which is only for inference");
  condition = asFlag(b, condition);
  func::FuncOp sides[] = {
      b.buildBody("then", {}, [&](ValueRange) { return onTrue(); }),
      b.buildBody("else", {}, [&](ValueRange) { return onFalse(); })};
  Operation *first = returnOf(sides[0]), *second = returnOf(sides[1]);
  if (first->getNumOperands() != second->getNumOperands())
    throw BuildError("its two branches give different numbers of results");

  for (auto [lhs, rhs] :
       llvm::zip_equal(first->getOpOperands(), second->getOpOperands())) {
    requireAlike(lhs.get(), rhs.get());
    for (int64_t dim : llvm::seq(typeOf(lhs.get()).getRank())) {
      Size ifTrue = shapeOf(lhs.get())[dim], ifFalse = shapeOf(rhs.get())[dim];
      checkOutlives(sides[0], ifTrue);
      checkOutlives(sides[1], ifFalse);
      if (ifTrue == ifFalse)
        continue;
      Value own = b.sizeValue(ifTrue);
      Size extent =
          b.bindSize(b.select(condition, own, b.sizeValue(ifFalse)),
                     "the extent of a branch's result", b.example(ifTrue));
      for (OpOperand *result : {&lhs, &rhs}) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPoint(result->getOwner());
        result->set(b.slice(result->get(), dim, b.size(0), extent));
      }
    }
  }
  return IfOp::create(b, first->getOperandTypes(), condition, ValueRange(),
                      sides[0].getName(), sides[1].getName())
      .getResults();
}

static Values buildLoop(ModelBuilder &b, Size count, ValueRange initial,
                        function_ref<Values(ValueRange)> build) {
  func::FuncOp body = b.buildBody("body", initial, build);
  OperandRange results = returnOf(body)->getOperands();
  if (results.size() < initial.size())
    throw BuildError("its body gives fewer results than it carries");
  for (auto [before, after] : llvm::zip(initial, results)) {
    requireAlike(before, after);
    for (int64_t dim : llvm::seq(typeOf(before).getRank())) {
      try {
        b.requireEqual(shapeOf(before)[dim], shapeOf(after)[dim]);
      } catch (const BuildError &) {
        throw Unsupported("a tensor that it carries changes from " +
                          formatShape(shapeOf(before)) + " to " +
                          formatShape(shapeOf(after)) +
                          "; carry one of a fixed shape, and write into it");
      }
    }
  }
  for (Value result : results)
    for (Size extent : shapeOf(result))
      checkOutlives(body, extent);
  count = count ? b.resolve(count) : count;
  SmallVector<Type> types(initial.getTypes());
  for (Value row : results.drop_front(initial.size())) {
    Shape shape{count};
    llvm::append_range(shape, shapeOf(row));
    types.push_back(graph::TensorType::get(shape, elementTypeOf(row)));
  }
  return LoopOp::create(b, types, initial, body.getName(), initial.size(),
                        count)
      .getResults();
}

static Values unroll(ModelBuilder &b, Size count, ValueRange initial,
                     function_ref<Values(Value, ValueRange)> body) {
  int64_t times = count.asConstant().value_or(0);
  if (times < 1 || times > kMostUnrolledIterations)
    throw Unsupported("a loop in training must run from 1 to " +
                      Twine(kMostUnrolledIterations) +
                      " times, which --shape can fix");
  Values carried(initial);
  SmallVector<Values> stacks;
  for (int64_t iteration : llvm::seq(times)) {
    Values results = body(b.splatInteger(iteration, b.getI64Type()), carried);
    if (results.size() < carried.size())
      throw BuildError("its body gives fewer results than it carries");
    stacks.resize(results.size() - carried.size());
    for (auto [rows, row] :
         llvm::zip(stacks, llvm::drop_begin(results, carried.size())))
      rows.push_back(b.unsqueeze(row, 0));
    results.truncate(carried.size());
    carried = results;
  }
  for (const Values &rows : stacks)
    carried.push_back(b.concat(rows, 0));
  return carried;
}

static Values withFirst(Value first, ValueRange rest) {
  Values all{first};
  llvm::append_range(all, rest);
  return all;
}

Values repeat(ModelBuilder &b, Size count, ValueRange initial,
              function_ref<Values(Value, ValueRange)> body) {
  if (b.isTraining())
    return unroll(b, b.resolve(count), initial, body);
  Values results =
      buildLoop(b, count, withFirst(b.splatInteger(0, b.getI64Type()), initial),
                [&](ValueRange carried) {
                  Values next = body(carried.front(), carried.drop_front());
                  return withFirst(b.add(carried.front(), 1), next);
                });
  results.erase(results.begin());
  return results;
}

Values repeatWhile(ModelBuilder &b, ValueRange initial,
                   function_ref<Value(ValueRange)> goesOn,
                   function_ref<Values(ValueRange)> body) {
  if (b.isTraining())
    throw Unsupported(
        "it loops until its data says so, which is only for inference");
  auto flagged = [&](ValueRange carried) {
    if (carried.size() != initial.size())
      throw BuildError("its body does not give one result for each it carries");
    return withFirst(asFlag(b, goesOn(carried)), carried);
  };
  Values results = buildLoop(b, {}, flagged(initial), [&](ValueRange carried) {
    return flagged(body(carried.drop_front()));
  });
  results.erase(results.begin());
  return results;
}

Values scan(ModelBuilder &b, ValueRange sequences, ValueRange initial,
            function_ref<Values(ValueRange, ValueRange)> body,
            bool isBackwards) {
  if (sequences.empty())
    throw BuildError("there is nothing to scan");
  auto oriented = [&](Value rows) {
    return isBackwards ? clampedSlice(b, rows, 0, {}, {}, -1) : rows;
  };
  for (Value sequence : sequences) {
    b.normalizeDim(0, typeOf(sequence).getRank());
    b.requireEqual(shapeOf(sequences.front())[0], shapeOf(sequence)[0]);
  }
  Values results = repeat(
      b, shapeOf(sequences.front())[0], initial,
      [&](Value iteration, ValueRange carried) {
        std::optional<double> known = splatValue(iteration);
        Values rows;
        for (Value sequence : llvm::map_range(sequences, oriented))
          rows.push_back(
              known ? selectIndex(b, sequence, 0, b.size(int64_t(*known)))
                    : b.gather(sequence, iteration, 0, /*wraps=*/false));
        return body(rows, carried);
      });
  for (Value &stack : llvm::drop_begin(results, initial.size()))
    stack = oriented(stack);
  return results;
}

void requireAll(ModelBuilder &b, Value condition, const Twine &message) {
  Value fails = b.unary(UnaryKind::Not, allOf(b, flatten(b, condition), 0));
  b.requireNonNegative(-b.bindSize(fails, "failed", 0), message);
}

Size bindInteger(ModelBuilder &b, Value scalar, const Twine &meaning) {
  Value value = b.cast(scalar, b.getI64Type()), above = relu(b, value);
  Size positive = b.bindSize(above, meaning, 1);
  return positive - b.bindSize(b.sub(above, value), "minus " + meaning, 0);
}

} // namespace raddle::frontend
