// Runs work as late as its dependencies allow.

#include "runtime/device/emulator/WorkGraph.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace raddle::emulator {

NodeId WorkGraph::add(Attempt work, std::vector<NodeId> after) {
  static uint64_t count = 0;
  NodeId node{++count};
  nodes.emplace(node, Node{std::move(work), std::move(after)});
  return node;
}

NodeId WorkGraph::addCopy(const WorkGraph &graph, NodeId after) {
  std::map<NodeId, NodeId> copies = {{NodeId::None, after}};
  std::vector<NodeId> all = {after};
  for (auto [original, node] : graph.nodes) {
    for (NodeId &earlier : node.after)
      earlier = copies.at(earlier);
    all.push_back(copies[original] =
                      add(std::move(node.work), std::move(node.after)));
  }
  // The last comes first, so that the order of the capture counts for nothing.
  std::ranges::reverse(all);
  return add(nullptr, std::move(all));
}

Result<bool> WorkGraph::advanceTo(NodeId goal) {
  struct Visit {
    NodeId node;
    /// Whether what it comes after has had its chance.
    bool isSecond;
  };
  ++passes;
  std::vector<Visit> stack = {{goal, false}};
  while (!stack.empty()) {
    auto [id, isSecond] = stack.back();
    stack.pop_back();
    auto found = nodes.find(id);
    if (found == nodes.end())
      continue;
    Node &node = found->second;
    if (!isSecond) {
      if (std::exchange(node.pass, passes) == passes)
        continue;
      stack.push_back({id, true});
      for (NodeId earlier : node.after | std::views::reverse)
        stack.push_back({earlier, false});
      continue;
    }
    std::erase_if(node.after, [&](NodeId other) { return !contains(other); });
    if (!node.after.empty())
      continue;
    if (node.work) {
      RADDLE_ASSIGN(bool isDone, node.work());
      if (!isDone)
        continue;
    }
    nodes.erase(found);
  }
  return !contains(goal);
}

bool WorkGraph::joinsAt(NodeId goal) const {
  std::set<NodeId> needed = {goal};
  for (auto entry = nodes.rbegin(); entry != nodes.rend(); ++entry) {
    const Node &node = entry->second;
    if (needed.contains(entry->first))
      needed.insert(node.after.begin(), node.after.end());
    else if (node.work)
      return false;
  }
  return true;
}

} // namespace raddle::emulator
