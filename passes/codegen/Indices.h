// Loops and index arithmetic inside a kernel.
//
// Indices stay symbolic sizes until an address is needed, so that the divisions
// and remainders of reshapes cancel and contiguous accesses are seen as such.

#ifndef RADDLE_PASSES_CODEGEN_INDICES_H
#define RADDLE_PASSES_CODEGEN_INDICES_H

#include "dialects/graph/ViewIndex.h"

#include "mlir/IR/Builders.h"

namespace raddle::codegen {

using graph::beforeReshapes;
using graph::delinearize;
using graph::Index;
using graph::linearize;
using graph::sourceIndex;

/// The positions [first, first + count) of a dimension.
struct Span {
  Size first, count;
};

/// A run of neighbouring positions that one vector covers. The default is one
/// position alone, for scalar code.
struct Lanes {
  /// Stands in an `Index` for the first position in lane 0, the next in
  /// lane 1...
  Size position;
  /// A vector of `i1` with at least one lane set, or null if all lanes count.
  Value mask;
};

constexpr int64_t kWarpSize = 32;

/// Threads of a CUDA block that work on one row together. Their number is a
/// power of two up to a warp, or the whole block.
struct Team {
  int64_t size = 1;
  /// This thread's number, if there are others.
  Size member;
};

/// The values that `body` builds if `condition` holds, or else `otherwise`.
SmallVector<Value> branch(ImplicitLocOpBuilder &b, Value condition,
                          ValueRange otherwise,
                          function_ref<SmallVector<Value>()> body);

/// Gives symbols their values, and builds loops. All integers are `i64`.
class Indices {
public:
  /// `symbols` maps each symbol of the model to its value.
  Indices(ImplicitLocOpBuilder &builder, int64_t laneCount,
          DenseMap<Size, Value> symbols);

  Size constant(int64_t value) const;
  /// Computes `size`: a vector if it differs between lanes, or else a scalar.
  Value materialize(Size size);
  Value materialize(int64_t value) { return materialize(constant(value)); }

  /// A symbol for `value`, which the caller knows to lie in [0, extent).
  Size bind(Value value, Size extent);
  /// The same for `size`, which keeps its arithmetic out of later addresses.
  Size named(Size size, Size extent);
  /// `size`, with the caller's knowledge that it lies in [0, extent).
  Size assumeBelow(Size size, Size extent);
  /// The lanes from `first` on, in a dimension of `extent`. With `masked`,
  /// those at or past `extent` are off; `first` itself must be below it.
  Lanes lanesFrom(Size first, Size extent, bool masked);
  /// A mask of `width` lanes, with the first `count` set.
  Value firstLanes(Size count, int64_t width);

  /// Replaces the symbols that `assumeBelow` and `lanesFrom` made.
  Size expand(Size size);
  /// `size` as `slope * lane + offset`, if it is that regular across lanes.
  std::optional<graph::LinearForm> acrossLanes(Size size);
  bool variesAcrossLanes(Size size);

  /// Runs `body` for 0 <= i < count.
  void forEach(Size count, function_ref<void(Size i)> body);
  /// The same, with values that each iteration hands to the next.
  SmallVector<Value>
  fold(Size count, ValueRange initial,
       function_ref<SmallVector<Value>(Size i, ValueRange carried)> body);
  /// Who shares the vectors of the two functions below. Inside their `body`,
  /// each thread is on its own.
  Team team;
  /// Covers [begin, end) of a dimension of `extent` with whole vectors and then
  /// a masked one. `body` is built once for each of the two that may occur.
  void forEachVector(Size begin, Size end, Size extent,
                     function_ref<void(const Lanes &)> body);
  SmallVector<Value> foldVectors(
      Size begin, Size end, Size extent, ValueRange initial,
      function_ref<SmallVector<Value>(const Lanes &, ValueRange carried)> body);

private:
  Size freshSymbol(Size extent);
  Value compute(Size expanded);
  Value computeDivision(Size dividend, Size divisor);
  Value computeChain(Size size);

  ImplicitLocOpBuilder &b;
  Block *entry;
  int64_t laneCount;
  Size lane;
  int64_t symbolCount = 0;
  /// Each value is placed as far out as its operands allow, so it is visible
  /// wherever they are.
  DenseMap<Size, Value> values;
  DenseMap<Size, Size> definitions, expansions;
  DenseMap<std::pair<Size, Size>, Size> assumptions;
};

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_INDICES_H
