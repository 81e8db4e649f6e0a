// The loops of a stable sort of each row.
//
// In a short row, each element counts those that go before it. A long row is
// merged on the CPU, and goes through a bitonic network on CUDA.

#include "passes/codegen/Schedules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::codegen {

using graph::Predicate;

/// Counting takes quadratic work, but a GPU gives each element a thread.
constexpr int64_t kLongestCountedRow = 16;
constexpr int64_t kLongestCountedRowOnCuda = 512;

namespace {
class SortSchedule {
public:
  SortSchedule(KernelEmitter &emitter, graph::ArgsortOp op)
      : emitter(emitter), b(emitter.b), indices(emitter.indices), op(op),
        i64(b.getI64Type()), rowShape(graph::shapeOf(op).drop_back()),
        length(graph::shapeOf(op).back()), one(indices.constant(1)) {}

  void emit() {
    bool isCuda = emitter.target.isCuda;
    int64_t longest = isCuda ? kLongestCountedRowOnCuda : kLongestCountedRow;
    if (provablyAtMost(length, indices.constant(longest)))
      sortByCounting();
    else if (isCuda)
      sortByNetwork();
    else
      sortByMerging();
  }

private:
  static Index at(Index row, Size position) {
    row.push_back(position);
    return row;
  }

  Value keyAt(const Index &row, Size position) {
    return emitter.element(op.getInput(), at(row, position));
  }

  Value both(Value lhs, Value rhs) {
    return arith::AndIOp::create(b, lhs, rhs);
  }
  Value either(Value lhs, Value rhs) {
    return arith::OrIOp::create(b, lhs, rhs);
  }

  /// Whether the key `lhs` goes before `rhs`, wherever they stand.
  Value precedes(Value lhs, Value rhs) {
    if (op.getDescending())
      std::swap(lhs, rhs);
    Type type = graph::elementTypeOf(op.getInput());
    Value isLess = emitCompare(b, Predicate::Lt, lhs, rhs, type);
    if (!isa<FloatType>(type))
      return isLess;
    return either(isLess, both(emitCompare(b, Predicate::Eq, lhs, lhs, type),
                               emitCompare(b, Predicate::Ne, rhs, rhs, type)));
  }

  /// The same for two positions of a row, which settle a tie.
  Value precedes(const Index &row, Size lhs, Size rhs) {
    Value left = keyAt(row, lhs), right = keyAt(row, rhs);
    return emitSelect(b, precedes(right, left), number(b, b.getI1Type(), 0),
                      either(precedes(left, right), emitter.isBelow(lhs, rhs)));
  }

  Size load(const Address &address) {
    return indices.bind(emitter.load(address, i64, {}), length);
  }
  void store(Size position, const Address &address) {
    emitter.store(indices.materialize(position), address, i64, {});
  }
  Address resultAt(const Index &row, Size place) {
    return emitter.resultAddress(0,
                                 at(row, indices.assumeBelow(place, length)));
  }

  /// How often 1 must be doubled to reach the length.
  Size doublings() {
    Value zeros = LLVM::CountLeadingZerosOp::create(
        b, i64, indices.materialize(maxOf(length - 1, 0)),
        /*is_zero_poison=*/false);
    return indices.bind(
        arith::SubIOp::create(b, indices.materialize(64), zeros),
        indices.constant(65));
  }

  /// For fewer than `doublings`.
  Size twoToThe(Size power) {
    return indices.bind(arith::ShLIOp::create(b, indices.materialize(1),
                                              indices.materialize(power)),
                        length + 1);
  }

  void sortByCounting() {
    forEachRow(
        emitter, graph::shapeOf(op), maxOf(length, 1), one, one,
        [&](Index row, Size) {
          Size own = row.pop_back_val();
          auto count = [&](Size other, ValueRange sum) -> SmallVector<Value> {
            Value isBefore = precedes(row, other, own);
            return {arith::AddIOp::create(
                b, sum[0], arith::ExtUIOp::create(b, i64, isBefore))};
          };
          Value place = indices.fold(length, indices.materialize(0), count)[0];
          store(own, resultAt(row, indices.bind(place, length)));
        });
  }

  /// Runs go back and forth between the halves of the scratch memory.
  void sortByMerging() {
    Value scratch = emitter.allocateScratch(length * (2 * sizeof(int64_t)));
    Size levels = doublings();
    auto half = [&](Size level) { return mod(level, 2) * length; };
    auto sortRow = [&](Index row, Size) {
      indices.forEach(length, [&](Size i) { store(i, {scratch, i}); });
      indices.forEach(levels, [&](Size level) {
        Size width = twoToThe(level);
        indices.forEach(ceilDiv(length, width * 2), [&](Size pair) {
          merge(row, scratch, half(level), half(level + 1), pair * width * 2,
                width);
        });
      });
      indices.forEach(length, [&](Size i) {
        store(load({scratch, half(levels) + i}), resultAt(row, i));
      });
    };
    constexpr int64_t kWorkPerElement = 8;
    forEachRow(emitter, rowShape, maxOf(length, 1) * kWorkPerElement, one, one,
               sortRow);
  }

  /// Merges two runs of `width`, which the row's end may cut short.
  void merge(const Index &row, Value scratch, Size from, Size to, Size first,
             Size width) {
    Size middle = indices.named(minOf(first + width, length), length + 1);
    Size end = indices.named(minOf(first + width * 2, length), length + 1);
    auto step = [&](Size done, ValueRange next) -> SmallVector<Value> {
      Size left = indices.bind(next[0], length + 1);
      Size right = middle + first + done - left;
      // A run that is used up offers its last element again, in vain.
      Size lhs = load({scratch, from + minOf(left, middle - 1)});
      Size rhs = load({scratch, from + minOf(right, end - 1)});
      Value rightWins = both(emitter.isBelow(right, end),
                             precedes(keyAt(row, rhs), keyAt(row, lhs)));
      Value takesRight = either(rightWins, emitter.isBelow(middle - 1, left));
      emitter.store(emitSelect(b, takesRight, indices.materialize(rhs),
                               indices.materialize(lhs)),
                    {scratch, to + first + done}, i64, {});
      return {
          emitSelect(b, takesRight, next[0], indices.materialize(left + 1))};
    };
    indices.fold(end - first, indices.materialize(first), step);
  }

  /// Every comparison leaves the earlier element first, so those with a place
  /// past the row's end can be skipped.
  void sortByNetwork() {
    Size thread = emitter.useThreads(kThreadsPerTask);
    auto forEachOwn = [&](function_ref<void(Size)> body) {
      indices.forEach(ceilDiv(length - thread, kThreadsPerTask),
                      [&](Size i) { body(i * kThreadsPerTask + thread); });
      emitter.barrier();
    };
    Size levels = doublings();
    emitter.forEachTask(rowShape, [&](Index row) {
      forEachOwn([&](Size place) { store(place, resultAt(row, place)); });
      indices.forEach(levels, [&](Size level) {
        indices.forEach(level + 1, [&](Size step) {
          // A level starts by comparing each run with the next one's mirror.
          Size reach = twoToThe(level - step);
          Value flip = emitSelect(b, emitter.isBelow(step, one),
                                  indices.materialize(reach * 2 - 1),
                                  indices.materialize(reach));
          forEachOwn([&](Size place) { orderPair(row, place, flip); });
        });
      });
    });
  }

  /// The thread with the later place of a pair puts the two in order.
  void orderPair(const Index &row, Size place, Value flip) {
    Size other = indices.bind(
        arith::XOrIOp::create(b, indices.materialize(place), flip), length * 2);
    when(emitter, emitter.isBelow(other, place), [&] {
      Size first = load(resultAt(row, other));
      Size second = load(resultAt(row, place));
      when(emitter, precedes(row, second, first), [&] {
        store(second, resultAt(row, other));
        store(first, resultAt(row, place));
      });
    });
  }

  KernelEmitter &emitter;
  ImplicitLocOpBuilder &b;
  Indices &indices;
  graph::ArgsortOp op;
  Type i64;
  ArrayRef<Size> rowShape;
  Size length, one;
};
} // namespace

void scheduleSort(KernelEmitter &emitter, graph::ArgsortOp op) {
  SortSchedule(emitter, op).emit();
}

} // namespace raddle::codegen
