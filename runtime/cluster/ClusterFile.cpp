// Reads and writes cluster files, from one list of their fields.

#include "runtime/cluster/ClusterFile.h"

#include "runtime/cluster/Quantity.h"
#include "runtime/cluster/YamlEntry.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <regex>

namespace raddle::cluster {

namespace {

constexpr int kVersion = 1;
constexpr size_t kMaxFileBytes = 1 << 16, kMaxNodeTypes = 64;
/// The share of its peak that a device of no preset sustains, unless it is
/// said.
constexpr double kUsualSustainedShare = 0.7;

struct Field;
using Fields = std::vector<Field>;

struct Quantity {
  double *value;
  Measure measure;
  bool mayBeZero = false;
};

struct Field {
  std::string_view key;
  std::variant<std::string *, int64_t *, Quantity, Fields> target;
};

Fields fieldsOf(MatrixRate &rate) {
  return {{"peak", Quantity{&rate.peak, Measure::FlopsPerSecond}},
          {"sustained", Quantity{&rate.sustained, Measure::FlopsPerSecond}}};
}

Fields fieldsOf(Link &link) {
  return {
      {"bandwidth", Quantity{&link.bytesPerSecond, Measure::BytesPerSecond}},
      {"efficiency", Quantity{&link.efficiency, Measure::Share}},
      {"latency", Quantity{&link.latencySeconds, Measure::Seconds, true}}};
}

Fields fieldsOf(Device &device) {
  using enum Measure;
  return {
      {"target", &device.target},
      {"f32", fieldsOf(device.f32)},
      {"half", fieldsOf(device.half)},
      {"fp8", fieldsOf(device.fp8)},
      {"attention_efficiency", Quantity{&device.attentionEfficiency, Share}},
      {"processors", &device.processors},
      {"tile_rows", &device.tileRows},
      {"tile_columns", &device.tileColumns},
      {"tile_overhead", Quantity{&device.tileOverheadDepth, Number, true}},
      {"launch_time", Quantity{&device.launchSeconds, Seconds, true}},
      {"memory", Quantity{&device.memoryBytes, Bytes}},
      {"reserved_memory", Quantity{&device.reservedBytes, Bytes, true}},
      {"memory_bandwidth",
       Quantity{&device.memoryBytesPerSecond, BytesPerSecond}},
      {"memory_efficiency", Quantity{&device.memoryEfficiency, Share}},
      {"overlap_efficiency", Quantity{&device.overlapEfficiency, Share, true}},
      {"lag_per_doubling", Quantity{&device.lagPerDoubling, Share, true}},
      {"power", Quantity{&device.watts, Watts, true}},
      {"price", Quantity{&device.pricePerHour, PricePerHour, true}},
      {"failure_rate",
       Quantity{&device.failuresPerHour, FailuresPerHour, true}}};
}

Fields fieldsOf(NodeType &nodes) {
  return {{"name", &nodes.device.name},
          {"devices", &nodes.devices},
          {"devices_per_node", &nodes.devicesPerNode},
          {"devices_per_supernode", &nodes.devicesPerSupernode},
          {"device", fieldsOf(nodes.device)},
          {"links", Fields{{"in_node", fieldsOf(nodes.inNode)},
                           {"in_supernode", fieldsOf(nodes.inSupernode)},
                           {"between_nodes", fieldsOf(nodes.betweenNodes)}}}};
}

Fields fieldsOf(Faults &faults) {
  using enum Measure;
  return {{"transient", Quantity{&faults.transientShare, Share, true}},
          {"correlated", Quantity{&faults.correlatedShare, Share, true}},
          {"reconnect_time", Quantity{&faults.reconnectSeconds, Seconds, true}},
          {"repair_time", Quantity{&faults.repairSeconds, Seconds, true}},
          {"storage_bandwidth",
           Quantity{&faults.storageBytesPerSecond, BytesPerSecond}}};
}

Status read(const YamlEntry &entry, std::string *text) {
  RADDLE_ASSIGN(*text, entry.asText());
  return {};
}

Status read(const YamlEntry &entry, const Quantity &quantity) {
  RADDLE_ASSIGN(std::string text, entry.asText());
  Result<double> value = parseQuantity(text, quantity.measure);
  if (!value.ok())
    return entry.refuse(value.error().message());
  if (*value == 0 && !quantity.mayBeZero)
    return entry.refuse("it must be more than 0");
  *quantity.value = *value;
  return {};
}

Status read(const YamlEntry &entry, int64_t *count) {
  RADDLE_ASSIGN(std::string text, entry.asText());
  Result<double> number = parseQuantity(text, Measure::Number);
  if (!number.ok() || *number < 1 || *number > kMaxDevices ||
      *number != std::floor(*number))
    return entry.refuse("'", text, "' is not a whole number from 1 to ",
                        kMaxDevices);
  *count = int64_t(*number);
  return {};
}

YamlEntry::Names keysOf(const Fields &fields, YamlEntry::Names keys = {}) {
  for (const Field &field : fields)
    keys.push_back(field.key);
  return keys;
}

Status read(const YamlEntry &entry, const Fields &fields);

Status readFields(const YamlEntry::Map &map, const Fields &fields) {
  for (const Field &field : fields)
    if (auto given = map.find(field.key); given != map.end())
      RADDLE_TRY(std::visit(
          [&](const auto &target) { return read(given->second, target); },
          field.target));
  return {};
}

Status read(const YamlEntry &entry, const Fields &fields) {
  RADDLE_ASSIGN(YamlEntry::Map map, entry.asMap(keysOf(fields)));
  return readFields(map, fields);
}

Result<NodeType> readPreset(const YamlEntry &entry) {
  YamlEntry::Names names;
  for (const NodeType &preset : presets())
    names.push_back(preset.device.name);
  RADDLE_ASSIGN(size_t index, entry.asOneOf(names));
  return presets()[index];
}

/// Fills in what the file has left at 0.
void completeRate(MatrixRate &rate, const MatrixRate &preset) {
  if (rate.peak == 0)
    rate.peak = preset.peak > 0 ? preset.peak : rate.sustained;
  if (rate.sustained == 0)
    rate.sustained =
        rate.peak * (preset.peak > 0 ? preset.sustained / preset.peak
                                     : kUsualSustainedShare);
}

/// What is missing from `nodes` or at odds in it, if anything.
const char *findFault(const NodeType &nodes) {
  const Device &device = nodes.device;
  int64_t supernode = nodes.devicesPerSupernode;
  const std::pair<bool, const char *> checks[] = {
      {device.name.empty(), "give a 'preset', or else a 'name'"},
      {device.f32.peak == 0, "with no preset, 'device' needs 'f32'"},
      {device.memoryBytes == 0, "with no preset, 'device' needs 'memory'"},
      {device.memoryBytesPerSecond == 0,
       "with no preset, 'device' needs 'memory_bandwidth'"},
      {nodes.devicesPerNode > 1 && nodes.inNode.bytesPerSecond == 0,
       "'links' needs 'in_node', with a 'bandwidth'"},
      {nodes.betweenNodes.bytesPerSecond == 0,
       "'links' needs 'between_nodes', with a 'bandwidth'"},
      {supernode > 0 && nodes.inSupernode.bytesPerSecond == 0,
       "'links' needs 'in_supernode', with a 'bandwidth'"},
      {supernode == 0 && nodes.inSupernode.bytesPerSecond > 0,
       "'in_supernode' needs 'devices_per_supernode'"},
      {supernode % nodes.devicesPerNode != 0,
       "'devices_per_supernode' must be a multiple of 'devices_per_node'"},
      {device.reservedBytes >= device.memoryBytes,
       "'memory' must be more than 'reserved_memory'; give both"},
      {device.f32.sustained > device.f32.peak ||
           device.half.sustained > device.half.peak ||
           device.fp8.sustained > device.fp8.peak,
       "a 'sustained' rate is above its 'peak'; give both"},
      {!std::regex_match(device.target, std::regex("|cpu|cuda:sm_[0-9]+")),
       "'target' must be cpu, or a chip such as cuda:sm_90"}};
  for (auto [fails, fault] : checks)
    if (fails)
      return fault;
  return nullptr;
}

Result<NodeType> readNodeType(const YamlEntry &entry) {
  NodeType preset;
  RADDLE_ASSIGN(YamlEntry::Map map,
                entry.asMap(keysOf(fieldsOf(preset), {"preset", "nodes"})));
  if (map.contains("preset")) {
    RADDLE_ASSIGN(preset, readPreset(map.at("preset")));
  }
  NodeType nodes = preset;
  Device &device = nodes.device;
  device.f32 = device.half = device.fp8 = {};
  RADDLE_TRY(readFields(map, fieldsOf(nodes)));
  for (MatrixRate Device::*rate : {&Device::f32, &Device::half, &Device::fp8})
    completeRate(device.*rate, preset.device.*rate);
  if (device.half.peak == 0)
    device.half = device.f32;
  device.target = toLowerCase(device.target);

  if (map.contains("nodes") == map.contains("devices"))
    return entry.refuse("give the count as either 'nodes' or 'devices'");
  if (map.contains("nodes")) {
    RADDLE_TRY(read(map.at("nodes"), &nodes.devices));
    nodes.devices *= nodes.devicesPerNode;
  }
  if (const char *fault = findFault(nodes))
    return entry.refuse(fault);
  return nodes;
}

Result<Software> readSoftware(const YamlEntry &entry) {
  RADDLE_ASSIGN(YamlEntry::Map map, entry.asMap(/*keys=*/std::nullopt));
  Software software;
  for (const auto &[key, value] : map) {
    RADDLE_ASSIGN(std::string text, value.asText());
    Result<Software> changed =
        parseSoftware(key + "=" + toLowerCase(text), software);
    if (!changed.ok())
      return value.refuse(changed.error().message());
    software = *changed;
  }
  return software;
}

Status checkVersion(const YamlEntry &root) {
  RADDLE_ASSIGN(YamlEntry::Map map, root.asMap(/*keys=*/std::nullopt));
  int64_t version = kVersion;
  RADDLE_TRY(readFields(map, {{"version", &version}}));
  if (version != kVersion)
    return map.at("version").refuse("this Raddle reads version ", kVersion,
                                    ", not ", version, "; upgrade it");
  return {};
}

bool isSet(const Field &field) {
  if (auto *text = std::get_if<std::string *>(&field.target))
    return !(*text)->empty();
  if (auto *count = std::get_if<int64_t *>(&field.target))
    return **count != 0;
  if (auto *quantity = std::get_if<Quantity>(&field.target))
    return *quantity->value != 0;
  // A share means nothing alone.
  return std::ranges::any_of(
      std::get<Fields>(field.target), [](const Field &part) {
        auto *quantity = std::get_if<Quantity>(&part.target);
        return isSet(part) &&
               !(quantity && quantity->measure == Measure::Share);
      });
}

void print(const Fields &fields, YAML::Emitter &out) {
  out << YAML::BeginMap;
  for (const Field &field : fields) {
    if (!isSet(field))
      continue;
    out << std::string(field.key);
    if (auto *text = std::get_if<std::string *>(&field.target))
      out << **text;
    else if (auto *count = std::get_if<int64_t *>(&field.target))
      out << **count;
    else if (auto *quantity = std::get_if<Quantity>(&field.target))
      out << printQuantity(*quantity->value, quantity->measure);
    else
      print(std::get<Fields>(field.target), out);
  }
  out << YAML::EndMap;
}

} // namespace

bool namesClusterFile(std::string_view argument) {
  std::string lower = toLowerCase(argument);
  return lower.ends_with(".yaml") || lower.ends_with(".yml") ||
         lower.find('/') != lower.npos;
}

Result<Cluster> readClusterFile(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad())
    return Error::fromErrno("cannot read ", path);
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes)
    return Error(Code::InvalidArgument, path, " is over ", kMaxFileBytes / 1024,
                 " KiB, which is too large for a cluster file");
  return parseClusterFile(text, path);
}

Result<Cluster> parseClusterFile(const std::string &text,
                                 const std::string &fileName) {
  RADDLE_ASSIGN(YamlEntry root, YamlEntry::parse(text, fileName));
  // A later version may have other keys.
  RADDLE_TRY(checkVersion(root));
  RADDLE_ASSIGN(YamlEntry::Map map,
                root.asMap(YamlEntry::Names{"version", "node_types", "software",
                                            "faults"}));
  if (!map.contains("version"))
    return root.refuse("add the line 'version: ", kVersion, "'");
  if (!map.contains("node_types"))
    return root.refuse("add 'node_types', the list of the machines");

  Cluster cluster;
  const YamlEntry &list = map.at("node_types");
  RADDLE_ASSIGN(std::vector<YamlEntry> items, list.asList());
  if (items.size() > kMaxNodeTypes)
    return list.refuse("there may be at most ", kMaxNodeTypes,
                       "; list like nodes once, with their count");
  for (const YamlEntry &item : items) {
    RADDLE_ASSIGN(cluster.nodeTypes.emplace_back(), readNodeType(item));
  }
  if (cluster.countDevices() > kMaxDevices)
    return list.refuse("a cluster has at most ", kMaxDevices, " devices, not ",
                       cluster.countDevices());
  if (map.contains("software")) {
    RADDLE_ASSIGN(cluster.software, readSoftware(map.at("software")));
  }
  RADDLE_TRY(readFields(map, {{"faults", fieldsOf(cluster.faults)}}));
  return cluster;
}

std::string printClusterFile(NodeType nodes) {
  YAML::Emitter out;
  out << YAML::BeginMap << "version" << kVersion << "node_types"
      << YAML::BeginSeq;
  print(fieldsOf(nodes), out);
  out << YAML::EndSeq << YAML::EndMap;
  return joinText(out.c_str(), '\n');
}

} // namespace raddle::cluster
