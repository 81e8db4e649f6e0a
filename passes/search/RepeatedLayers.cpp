// Finds the layers that a model repeats, from their structure alone.

#include "passes/search/RepeatedLayers.h"

#include <unordered_map>

namespace raddle {

namespace {

/// Shorter layers are taken several at a time, because their best layouts often
/// alternate: a matrix split by columns, and then one split by rows.
constexpr size_t kMinOpsPerLayer = 16;
/// How many later twins of an operation are tried as the start of a next layer.
constexpr size_t kMaxTwins = 32;

/// Numbers operations so that those of equal structure have equal numbers. The
/// structure of an operation includes that of its stored operands.
class Structures {
public:
  explicit Structures(const Roles &roles) : roles(roles) {}

  /// Operands must have been numbered first.
  unsigned number(Operation *op) {
    // Names, types and attributes are uniqued, so addresses identify them.
    std::vector<uintptr_t> key;
    auto add = [&](auto uniqued) {
      key.push_back(reinterpret_cast<uintptr_t>(uniqued.getAsOpaquePointer()));
    };
    add(op->getName());
    add(op->getResult(0).getType());
    if (op->getNumOperands() > 0)
      add(op->getAttrDictionary());
    for (Value operand : op->getOperands()) {
      add(operand.getType());
      key.push_back(llvm::to_underlying(roles.of(operand)));
      if (roles.of(operand) == Role::Stored)
        key.push_back(numbers.at(operand.getDefiningOp()));
    }
    auto entry = known.try_emplace(std::move(key), known.size()).first;
    return numbers[op] = entry->second;
  }

private:
  struct Hash {
    size_t operator()(const std::vector<uintptr_t> &key) const {
      return llvm::hash_combine_range(key);
    }
  };

  const Roles &roles;
  std::unordered_map<std::vector<uintptr_t>, unsigned, Hash> known;
  DenseMap<Operation *, unsigned> numbers;
};

/// The computed operations, in order.
class Sequence {
public:
  Sequence(func::FuncOp function, const Roles &roles) {
    Structures structures(roles);
    DenseMap<unsigned, size_t> latest;
    for (Operation &op : function.getOps()) {
      if (roles.of(&op) == Role::Cheap)
        continue;
      unsigned structure = structures.number(&op);
      if (roles.of(&op) == Role::Stored)
        continue;
      size_t position = items.size();
      auto [previous, isFirst] = latest.try_emplace(structure, position);
      if (!isFirst)
        items[std::exchange(previous->second, position)].nextTwin = position;
      positions[op.getResult(0)] = position;
      items.push_back({&op, structure});
    }
  }

  size_t size() const { return items.size(); }
  Operation *operator[](size_t position) const { return items[position].op; }

  /// The run from `start` that leaves the fewest operations to solve.
  RepeatedLayers::Run bestRunFrom(size_t start) const {
    RepeatedLayers::Run best{items[start].op, 1, 1};
    size_t twin = items[start].nextTwin;
    for (size_t tried = 0; twin < size() && tried < kMaxTwins;
         twin = items[twin].nextTwin, ++tried) {
      size_t period = twin - start;
      if (period < kMinOpsPerLayer ||
          (best.layers > 1 && period % best.opsPerLayer == 0 &&
           period < best.layers * best.opsPerLayer))
        continue;
      size_t end = twin;
      while (end < size() && repeats(end, period, start))
        ++end;
      size_t layers = (end - start) / period;
      if (period * (layers - 1) > best.opsPerLayer * (best.layers - 1))
        best = {best.first, period, layers};
    }
    return best;
  }

private:
  /// Whether the operation at `position` is like the one `period` earlier, in a
  /// run that begins at `start`.
  bool repeats(size_t position, size_t period, size_t start) const {
    const Item &copy = items[position], &original = items[position - period];
    if (copy.structure != original.structure)
      return false;
    for (auto [ours, theirs] :
         llvm::zip(copy.op->getOperands(), original.op->getOperands())) {
      auto source = positions.find(theirs);
      if (source != positions.end() && source->second >= start &&
          ours != theirs && positions.at(ours) != source->second + period)
        return false;
    }
    return true;
  }

  struct Item {
    Operation *op;
    unsigned structure;
    size_t nextTwin = SIZE_MAX;
  };
  std::vector<Item> items;
  DenseMap<Value, size_t> positions;
};

} // namespace

RepeatedLayers::RepeatedLayers(func::FuncOp function, const Roles &roles) {
  Sequence sequence(function, roles);
  for (size_t start = 0; start < sequence.size();) {
    Run run = sequence.bestRunFrom(start);
    size_t length = run.layers * run.opsPerLayer;
    for (size_t offset = run.opsPerLayer; offset < length; ++offset)
      tie(sequence[start + offset], sequence[start + offset % run.opsPerLayer],
          roles);
    if (run.layers > 1)
      runs.push_back(run);
    start += length;
  }
}

void RepeatedLayers::tie(Operation *copy, Operation *original,
                         const Roles &roles) {
  Operation *first =
      representatives.try_emplace(original, original).first->second;
  if (!representatives.try_emplace(copy, first).second)
    return;
  for (auto [ours, theirs] :
       llvm::zip(copy->getOperands(), original->getOperands()))
    if (roles.of(ours) == Role::Stored)
      tie(ours.getDefiningOp(), theirs.getDefiningOp(), roles);
}

} // namespace raddle
