// The parameters and buffers of a model in training, and which of them train.

#ifndef RADDLE_FRONTEND_COMMON_MODELSTATE_H
#define RADDLE_FRONTEND_COMMON_MODELSTATE_H

#include "dialects/graph/Training.h"

#include "llvm/ADT/StringSet.h"

#include <deque>

namespace raddle::frontend {

/// Its methods throw `graph::BuildError`.
class ModelState {
public:
  /// Whether a tensor trains, or else why not.
  enum class Role : uint8_t { Trains, Frozen, Unreached, Table, Buffer };

  struct Entry {
    graph::StateTensor tensor;
    Role role;
    Value value;
    /// Its value after a step, if the model writes to it.
    Value next;
  };

  explicit ModelState(ArrayRef<std::string> frozenPatterns)
      : frozenPatterns(frozenPatterns) {}

  /// `value` is a `graph.weight` with the first of `names`, or is empty.
  Entry &add(ArrayRef<std::string> names, Value value, Role role);
  /// Null unless `value` is a tensor of the state itself.
  Entry *find(Value value) { return byValue.lookup(value); }
  std::deque<Entry> &entries() { return all; }

  /// Whether `value` has a gradient that may reach a tensor that trains.
  bool hasGradient(Value value);
  /// Leaves only the tensors that `loss` depends on to train, tells the user
  /// which those are, and writes the table to `module`.
  void settle(Value loss, ModuleOp module);

private:
  bool isFrozen(ArrayRef<std::string> names);
  void checkPatternsMatched() const;

  std::vector<std::string> frozenPatterns;
  llvm::StringSet<> matchedPatterns, usedNames;
  std::deque<Entry> all;
  DenseMap<Value, Entry *> byValue;
  /// The values with a gradient, up to `lastScanned`.
  DenseSet<Value> active;
  Operation *lastScanned = nullptr;
};

/// What trains and what does not, with the layers of a model folded together.
std::string describeState(const std::deque<ModelState::Entry> &entries);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_MODELSTATE_H
