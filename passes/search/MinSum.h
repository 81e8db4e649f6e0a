// Minimises a sum of tables over discrete variables, by variable elimination.

#ifndef RADDLE_PASSES_SEARCH_MINSUM_H
#define RADDLE_PASSES_SEARCH_MINSUM_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <compare>
#include <cstdint>
#include <vector>

namespace raddle {

/// No saving of time makes up for a broken preference.
struct Cost {
  int64_t penalty = 0;
  double seconds = 0;

  auto operator<=>(const Cost &) const = default;
  Cost &operator+=(Cost other) {
    penalty += other.penalty;
    seconds += other.seconds;
    return *this;
  }
  Cost operator*(int64_t times) const {
    return {penalty * times, seconds * static_cast<double>(times)};
  }
};

class MinSumProblem {
public:
  using Variable = unsigned;
  /// A value for each variable.
  using Assignment = std::vector<unsigned>;

  /// A variable with one value for each of `costs`.
  Variable addVariable(std::vector<Cost> costs);
  /// Adds `cost(value of first, value of second)` to the sum.
  void addPair(Variable first, Variable second,
               llvm::function_ref<Cost(unsigned, unsigned)> cost);

  Cost evaluate(const Assignment &values) const;

  /// An assignment of least cost, with ties going to low values. Where that
  /// would need a table of over `maxTableSize` entries, parts of the sum are
  /// minimised separately, and the result may cost more than the least.
  Assignment solve(size_t maxTableSize = 1 << 16) const;

private:
  /// A row-major table over `scope`.
  struct Term {
    llvm::SmallVector<Variable, 2> scope;
    std::vector<Cost> table;
  };
  class Elimination;

  Cost lookUp(const Term &term, const Assignment &values) const;

  std::vector<std::vector<Cost>> ownCosts;
  std::vector<Term> terms;
};

} // namespace raddle

#endif // RADDLE_PASSES_SEARCH_MINSUM_H
