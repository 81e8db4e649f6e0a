// Reads and writes the short form of a cluster's description.

#include "runtime/cluster/Cluster.h"

#include <algorithm>
#include <charconv>
#include <ranges>

namespace raddle::cluster {

double Cluster::meanOf(double Device::*figure) const {
  double total = 0;
  for (const NodeType &nodes : nodeTypes) {
    if (nodes.device.*figure == 0)
      return 0;
    total += double(nodes.devices) * nodes.device.*figure;
  }
  return total / double(countDevices());
}

int64_t Cluster::countDevices() const {
  int64_t devices = 0;
  for (const NodeType &type : nodeTypes)
    devices += type.devices;
  return devices;
}

std::string Cluster::str() const {
  std::string text;
  for (const NodeType &type : nodeTypes)
    text +=
        joinText(text.empty() ? "" : "+", type.device.name, ':', type.devices);
  return text;
}

std::optional<Cluster> Cluster::scaled(int64_t numerator,
                                       int64_t denominator) const {
  Cluster result = *this;
  for (NodeType &type : result.nodeTypes) {
    if (type.devices * numerator % denominator != 0)
      return std::nullopt;
    type.devices = type.devices * numerator / denominator;
  }
  return result;
}

static std::optional<int64_t> parseCount(std::string_view text) {
  int64_t count = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, count);
  if (error != std::errc() || stop != end || count < 1 || count > kMaxDevices)
    return std::nullopt;
  return count;
}

static Result<NodeType> findPreset(std::string_view name) {
  std::string names;
  for (const NodeType &preset : presets()) {
    if (preset.device.name == name)
      return preset;
    names += (names.empty() ? "" : ", ") + preset.device.name;
  }
  return Error(Code::InvalidArgument, "there is no device '", name,
               "'; the presets are ", names);
}

static Result<NodeType> parseTerm(std::string_view term) {
  Error misspelled(Code::InvalidArgument, "'", term,
                   "' is not of the form h100:64, or h100:64@400 for 400 Gb/s "
                   "between nodes");
  size_t colon = term.find(':'), at = term.find('@');
  if (colon == term.npos || at < colon)
    return misspelled;
  RADDLE_ASSIGN(NodeType type, findPreset(term.substr(0, colon)));
  std::optional<int64_t> devices =
      parseCount(term.substr(0, at).substr(colon + 1));
  if (!devices)
    return misspelled;
  type.devices = *devices;
  if (at == term.npos)
    return type;
  std::optional<int64_t> gigabits = parseCount(term.substr(at + 1));
  if (!gigabits)
    return misspelled;
  type.betweenNodes.bytesPerSecond = double(*gigabits) * 1e9 / 8;
  return type;
}

Result<Cluster> parseCluster(std::string_view text) {
  Cluster cluster;
  for (auto term : std::views::split(text, '+')) {
    RADDLE_ASSIGN(cluster.nodeTypes.emplace_back(),
                  parseTerm({term.begin(), term.end()}));
  }
  if (cluster.nodeTypes.empty() || cluster.countDevices() > kMaxDevices)
    return Error(Code::InvalidArgument, "a cluster has from 1 to ", kMaxDevices,
                 " devices");
  return cluster;
}

Cluster nominalCluster(std::string_view target, int64_t devices) {
  auto targetOf = [](const NodeType &type) { return type.device.target; };
  auto preset = std::ranges::find(presets(), target, targetOf);
  if (preset == presets().end() || target.empty())
    preset = std::ranges::find(
        presets(), target.starts_with("cuda:") ? "cuda:sm_90" : "cpu",
        targetOf);
  Cluster cluster{.nodeTypes = {*preset}, .isNominal = true};
  cluster.nodeTypes[0].devices = devices;
  return cluster;
}

} // namespace raddle::cluster
