// Minimises a sum of tables over discrete variables, by variable elimination.

#include "passes/search/MinSum.h"

#include "llvm/ADT/STLExtras.h"

#include <set>

namespace raddle {

using llvm::ArrayRef;
using llvm::SmallVector;

MinSumProblem::Variable MinSumProblem::addVariable(std::vector<Cost> costs) {
  ownCosts.push_back(std::move(costs));
  return ownCosts.size() - 1;
}

void MinSumProblem::addPair(Variable first, Variable second,
                            llvm::function_ref<Cost(unsigned, unsigned)> cost) {
  std::vector<Cost> &rows = ownCosts[first], &columns = ownCosts[second];
  // A variable with one value ties nothing together.
  if (first == second || columns.size() == 1) {
    for (auto [row, total] : llvm::enumerate(rows))
      total += cost(row, first == second ? row : 0);
  } else if (rows.size() == 1) {
    for (auto [column, total] : llvm::enumerate(columns))
      total += cost(0, column);
  } else {
    Term &term = terms.emplace_back(Term{{first, second}, {}});
    for (unsigned row = 0; row < rows.size(); ++row)
      for (unsigned column = 0; column < columns.size(); ++column)
        term.table.push_back(cost(row, column));
  }
}

Cost MinSumProblem::lookUp(const Term &term, const Assignment &values) const {
  size_t index = 0;
  for (Variable variable : term.scope)
    index = index * ownCosts[variable].size() + values[variable];
  return term.table[index];
}

Cost MinSumProblem::evaluate(const Assignment &values) const {
  Cost total;
  for (auto [costs, value] : llvm::zip_equal(ownCosts, values))
    total += costs[value];
  for (const Term &term : terms)
    total += lookUp(term, values);
  return total;
}

/// Removes one variable at a time, always the one that needs the smallest
/// table, and leaves in its place a term for its best value given its
/// neighbours. The values are then chosen in the opposite order.
class MinSumProblem::Elimination {
public:
  Elimination(MinSumProblem problem, size_t maxTableSize)
      : problem(std::move(problem)), maxTableSize(maxTableSize),
        termsOf(this->problem.ownCosts.size()), values(termsOf.size()),
        tableSizes(termsOf.size()) {}

  Assignment run() {
    for (auto [index, term] : llvm::enumerate(problem.terms))
      for (Variable variable : term.scope)
        termsOf[variable].insert(index);
    for (Variable variable = 0; variable < values.size(); ++variable)
      requeue(variable);

    std::vector<Variable> order;
    while (!queue.empty()) {
      order.push_back(queue.extract(queue.begin()).value().second);
      eliminate(order.back());
    }
    for (Variable variable : llvm::reverse(order))
      minimize(variable, llvm::to_vector(termsOf[variable]), true);
    return std::move(values);
  }

private:
  /// Terms that are minimised together.
  struct Bucket {
    SmallVector<unsigned> terms;
    SmallVector<Variable> scope;
    size_t tableSize = 1;
  };

  /// Adds a term, unless that would make the bucket's table too large.
  bool tryAdding(unsigned term, Bucket &bucket) const {
    auto fresh =
        llvm::filter_to_vector(problem.terms[term].scope, [&](Variable v) {
          return !llvm::is_contained(bucket.scope, v);
        });
    size_t size = bucket.tableSize;
    for (Variable variable : fresh)
      size *= problem.ownCosts[variable].size();
    if (size > maxTableSize && !bucket.terms.empty())
      return false;
    bucket.terms.push_back(term);
    bucket.scope.append(fresh);
    bucket.tableSize = size;
    return true;
  }

  void requeue(Variable variable) {
    Bucket bucket;
    bool fits = llvm::all_of(termsOf[variable], [&](unsigned term) {
      return tryAdding(term, bucket);
    });
    queue.erase({tableSizes[variable], variable});
    tableSizes[variable] = fits ? bucket.tableSize : SIZE_MAX;
    queue.emplace(tableSizes[variable], variable);
  }

  void eliminate(Variable variable) {
    SmallVector<Bucket, 1> buckets;
    for (unsigned term : termsOf[variable])
      if (llvm::none_of(buckets, [&](Bucket &b) { return tryAdding(term, b); }))
        tryAdding(term, buckets.emplace_back());

    for (auto [index, bucket] : llvm::enumerate(buckets)) {
      llvm::erase(bucket.scope, variable);
      for (Variable neighbour : bucket.scope)
        for (unsigned term : bucket.terms)
          termsOf[neighbour].erase(term);
      addTerm(tabulate(variable, bucket, /*withOwnCost=*/index == 0));
      for (Variable neighbour : bucket.scope)
        requeue(neighbour);
    }
  }

  Term tabulate(Variable variable, const Bucket &bucket, bool withOwnCost) {
    Term result{{bucket.scope.begin(), bucket.scope.end()}, {}};
    result.table.resize(bucket.tableSize / problem.ownCosts[variable].size());
    for (auto [index, entry] : llvm::enumerate(result.table)) {
      size_t digits = index;
      for (Variable neighbour : llvm::reverse(result.scope)) {
        values[neighbour] = digits % problem.ownCosts[neighbour].size();
        digits /= problem.ownCosts[neighbour].size();
      }
      entry = minimize(variable, bucket.terms, withOwnCost);
    }
    return result;
  }

  void addTerm(Term term) {
    if (term.scope.size() == 1) {
      for (auto [total, cost] :
           llvm::zip(problem.ownCosts[term.scope[0]], term.table))
        total += cost;
      return;
    }
    for (Variable variable : term.scope)
      termsOf[variable].insert(problem.terms.size());
    problem.terms.push_back(std::move(term));
  }

  /// Gives `variable` its best value for `terms`, given the others' values.
  Cost minimize(Variable variable, ArrayRef<unsigned> terms, bool withOwnCost) {
    Cost least;
    unsigned best = 0;
    for (auto [value, own] : llvm::enumerate(problem.ownCosts[variable])) {
      values[variable] = value;
      Cost total = withOwnCost ? own : Cost();
      for (unsigned term : terms)
        total += problem.lookUp(problem.terms[term], values);
      if (value == 0 || total < least) {
        least = total;
        best = value;
      }
    }
    values[variable] = best;
    return least;
  }

  MinSumProblem problem;
  size_t maxTableSize;
  /// An eliminated variable keeps the terms that it had at the time.
  std::vector<std::set<unsigned>> termsOf;
  Assignment values;
  std::vector<size_t> tableSizes;
  std::set<std::pair<size_t, Variable>> queue;
};

MinSumProblem::Assignment MinSumProblem::solve(size_t maxTableSize) const {
  return Elimination(*this, maxTableSize).run();
}

} // namespace raddle
