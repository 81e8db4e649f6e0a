// The parsers of the runtime. Each target mends its input's checksums, which
// would otherwise stop every change at the door.

#include "test/fuzz/Target.h"

#include "runtime/checkpoint/Manifest.h"
#include "runtime/cluster/ClusterFile.h"
#include "runtime/data/Npy.h"
#include "runtime/exec/Binding.h"
#include "runtime/exec/Footprint.h"
#include "runtime/format/Checksum.h"
#include "runtime/format/Safetensors.h"
#include "runtime/format/Sizes.h"
#include "runtime/format/VariableBox.h"
#include "runtime/storage/arrow/Exports.h"

#include <iomanip>

namespace raddle::fuzz {

static std::span<const std::byte> bytesOf(const std::string &text) {
  return std::as_bytes(std::span(text));
}

static void readSafetensors(const std::string &input) {
  if (auto file = format::SafetensorsFile::open(fileWith(input)); file.ok())
    for (const format::TensorView &tensor : file->tensors())
      if (format::denseSizeBytes(tensor.type, tensor.shape) !=
              std::ssize(tensor.bytes) ||
          file->offsetBytesOf(tensor) + tensor.bytes.size() > input.size())
        std::abort();
}

static void readNpy(const std::string &input) {
  if (auto tensor = runtime::readNpyTensor(bytesOf(input)); tensor.ok())
    (void)format::checksum(tensor->bytes);
  if (auto tokens = runtime::readNpy(bytesOf(input)); tokens.ok())
    (void)format::checksum(tokens->bytes);
}

/// Then does what a load does with a manifest that it has found valid.
static void readPlanManifest(const std::string &input) {
  constexpr uint64_t kBlobsBytes = 1 << 24;
  format::Manifest manifest;
  if (!manifest.ParseFromString(input) || !validate(manifest, kBlobsBytes).ok())
    return;
  (void)runtime::busiestFootprint(manifest);
  for (const format::Port &port : manifest.inputs())
    runtime::printPortType(manifest, port);
  int rank = deviceCount(manifest) - 1;
  (void)format::boxesOf(manifest, rank, /*cachePages=*/3);
  (void)runtime::Binding(manifest, rank)
      .bindSymbols(std::vector<int64_t>(manifest.symbols_size(), 4));
}

/// The input is all that follows the first line.
static void readCheckpointManifest(const std::string &input) {
  auto manifest = checkpoint::parseManifest(
      joinText(R"({"checksum": ")", std::hex, std::setfill('0'), std::setw(16),
               format::checksum(bytesOf(input)), "\",\n", input));
  if (manifest.ok() &&
      !checkpoint::parseManifest(printManifest(*manifest)).ok())
    std::abort();
}

static void readCluster(const std::string &input) {
  if (auto cluster = cluster::parseClusterFile(input, "cluster.yaml");
      cluster.ok())
    cluster::printClusterFile(cluster->nodeTypes.front());
}

static void readMounts(const std::string &input) {
  (void)storage::parseMounts(input, "mounts.yaml");
}

std::map<std::string, Target> listTargets() {
  return {{"checkpoint", readCheckpointManifest},
          {"cluster", readCluster},
          {"mounts", readMounts},
          {"npy", readNpy},
          {"plan", readPlanManifest},
          {"safetensors", readSafetensors}};
}

} // namespace raddle::fuzz
