// Work that has not run yet, and what each piece must come after.

#ifndef RADDLE_RUNTIME_DEVICE_EMULATOR_WORKGRAPH_H
#define RADDLE_RUNTIME_DEVICE_EMULATOR_WORKGRAPH_H

#include "runtime/format/Status.h"

#include <functional>
#include <map>
#include <vector>

namespace raddle::emulator {

/// Work that may have to wait for another process. It is called until it
/// returns true, and each launch of a graph calls a fresh copy.
using Attempt = std::function<Result<bool>()>;

/// A node that is not in the graph has finished.
enum class NodeId : uint64_t { None };

class WorkGraph {
public:
  /// A node with no work only joins the nodes that it comes after.
  NodeId add(Attempt work, std::vector<NodeId> after);
  /// Adds a copy of all of `graph`, and returns the node that joins it.
  NodeId addCopy(const WorkGraph &graph, NodeId after);

  /// Runs `goal`, and nothing but what it depends on: whatever the program
  /// forgot to wait for does not happen. False if it has to wait, which holds
  /// up only what depends on the work that is waiting.
  Result<bool> advanceTo(NodeId goal);
  /// Whether `goal` depends on all the work.
  bool joinsAt(NodeId goal) const;
  bool contains(NodeId node) const { return nodes.contains(node); }

private:
  struct Node {
    Attempt work;
    std::vector<NodeId> after;
    /// The last `advanceTo` that reached it.
    uint64_t pass = 0;
  };
  uint64_t passes = 0;
  /// Each comes after what it depends on.
  std::map<NodeId, Node> nodes;
};

} // namespace raddle::emulator

#endif // RADDLE_RUNTIME_DEVICE_EMULATOR_WORKGRAPH_H
