// Checks a plan file on the way in.

#include "runtime/format/PlanFile.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/PlanLayout.h"
#include "runtime/format/SmallerLayouts.h"
#include "runtime/format/WeightFiles.h"
#include "runtime/format/WeightRecipe.h"

#include <climits>
#include <cstring>
#include <map>
#include <set>

namespace raddle::format {

Result<PlanFile> PlanFile::open(const std::string &path) {
  RADDLE_ASSIGN(FileDescriptor file, FileDescriptor::openForReading(path));
  return open(std::move(file), path);
}

Result<PlanFile> PlanFile::open(FileDescriptor file, const std::string &path) {
  Result<Mapping> mapping = Mapping::ofFile(file);
  if (!mapping.ok())
    return mapping.error().within(path);
  auto opened = std::make_shared<OpenFile>(
      OpenFile{path, std::move(file), *std::move(mapping), Manifest()});
  PlanFile plan(opened);
  RADDLE_TRY(plan.readManifest(opened->main));
  for (const Manifest *layout : plan.storedLayouts())
    for (uint32_t blob : executableBlobsOf(*layout))
      if (!plan.isIntact(blob))
        return plan.damaged("damaged: its code fails its checksum");
  return plan;
}

Status PlanFile::readManifest(Manifest &main) const {
  std::span<const std::byte> bytes = opened->mapping.bytes();
  PlanHeader header;
  if (bytes.size() < kPlanMagic.size() ||
      std::memcmp(bytes.data(), kPlanMagic.data(), kPlanMagic.size()) != 0)
    return Error(Code::Corrupt, path(),
                 " is not a Raddle plan; make one with "
                 "`raddle translate MODEL -o PLAN`");
  if (bytes.size() < sizeof(PlanHeader) + sizeof(PlanFooter))
    return damaged("truncated");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version != kPlanVersion)
    return Error(Code::Unsupported, path(), " has plan format version ",
                 header.version, ", but this Raddle reads version ",
                 kPlanVersion,
                 "; upgrade Raddle, or translate the model again");

  PlanFooter footer;
  uint64_t footerOffsetBytes = bytes.size() - sizeof(footer);
  std::memcpy(&footer, bytes.data() + footerOffsetBytes, sizeof(footer));
  if (footer.magic != kPlanMagic)
    return damaged("truncated, or its end is damaged");
  if (footer.manifestOffsetBytes > footerOffsetBytes ||
      footer.manifestSizeBytes !=
          footerOffsetBytes - footer.manifestOffsetBytes ||
      footer.manifestSizeBytes > INT_MAX)
    return damaged("damaged: its size is not the size it was written with");

  auto encoded =
      bytes.subspan(footer.manifestOffsetBytes, footer.manifestSizeBytes);
  if (checksum(encoded) != footer.manifestChecksum)
    return damaged("damaged: its manifest fails its checksum");
  if (!main.ParseFromArray(encoded.data(), static_cast<int>(encoded.size())))
    return damaged("damaged: its manifest cannot be parsed");
  if (Status valid = validate(main, footer.manifestOffsetBytes); !valid.ok())
    return damaged("invalid: " + valid.error().message());
  return {};
}

std::vector<const Manifest *> PlanFile::storedLayouts() const {
  std::vector<const Manifest *> layouts = {&opened->main};
  for (const Manifest &layout : opened->main.smaller_layouts())
    layouts.push_back(&layout);
  return layouts;
}

std::vector<int> PlanFile::deviceCounts() const {
  std::vector<int> counts;
  for (const Manifest *layout : storedLayouts())
    counts.push_back(deviceCount(*layout));
  return counts;
}

Result<PlanFile> PlanFile::layout(int devices) const {
  std::string counts;
  for (const Manifest *stored : storedLayouts()) {
    counts += joinText(counts.empty() ? "" : ", ", deviceCount(*stored));
    if (deviceCount(*stored) != devices)
      continue;
    PlanFile plan(opened);
    if (stored != &opened->main)
      plan.contents =
          std::make_shared<Manifest>(makeWhole(*stored, opened->main));
    return plan;
  }
  return Error(Code::InvalidArgument, path(), " has no layout for ", devices,
               " device(s), only for ", counts,
               "; translate it with --min-devices ", devices);
}

std::span<const std::byte> PlanFile::blob(uint32_t index) const {
  const Blob &blob = contents->blobs(static_cast<int>(index));
  return opened->mapping.bytes().subspan(blob.offset_bytes(),
                                         blob.size_bytes());
}

Result<std::vector<Recipe>>
PlanFile::sources(const std::string &weightsPath) const {
  bool isWeightless = !contents->sources().empty();
  if (isWeightless && weightsPath.empty())
    return Error(Code::InvalidArgument, path(),
                 " is weightless; pass --weights with a safetensors file, or a "
                 "folder of them, that has the tensors `raddle inspect` lists");
  if (!isWeightless && !weightsPath.empty())
    return Error(Code::InvalidArgument, path(),
                 " has its own weights, so --weights does not apply; leave it "
                 "out, or translate an export from the meta device without it");
  return isWeightless ? findSources(*contents, weightsPath)
                      : std::vector<Recipe>();
}

static LeafFinder findLeavesIn(const PlanFile &plan,
                               std::vector<Recipe> sources) {
  return [&plan, sources = std::move(sources)](const WeightRecipe &leaf) {
    return leaf.kind() == WeightRecipe::SOURCE
               ? sources[leaf.index()]
               : Recipe::bytes(plan.blob(leaf.index()), leaf.type(),
                               statedShape(leaf));
  };
}

Result<RankWeights> PlanFile::weights(int rank,
                                      const std::string &weightsPath) const {
  RADDLE_ASSIGN(std::vector<Recipe> found, sources(weightsPath));
  LeafFinder findLeaf = findLeavesIn(*this, std::move(found));
  RankWeights weights;
  std::map<uint32_t, size_t> byBlob;
  for (const Weight &weight : contents->weights()) {
    if (weight.recipes().empty()) {
      uint32_t index = partOf(weight.blobs(), rank);
      auto [entry, isNew] = byBlob.try_emplace(index, weights.recipes.size());
      if (isNew)
        weights.recipes.push_back(Recipe::view(blob(index), &opened->mapping));
      weights.indices.push_back(entry->second);
      continue;
    }
    RADDLE_ASSIGN(Recipe recipe,
                  assemble(partOf(weight.recipes(), rank), findLeaf));
    weights.indices.push_back(weights.recipes.size());
    weights.recipes.push_back(std::move(recipe));
  }
  return weights;
}

Result<std::vector<Recipe>>
PlanFile::firstValues(const std::string &weightsPath) const {
  RADDLE_ASSIGN(std::vector<Recipe> found, sources(weightsPath));
  LeafFinder findLeaf = findLeavesIn(*this, std::move(found));
  // Each value maps the file anew, so its pages go when it has been read.
  std::string openPath = opened->file.procPath();
  std::vector<Recipe> values;
  for (const StateTensor &tensor : contents->training().tensors()) {
    const Weight &weight = contents->weights(static_cast<int>(tensor.weight()));
    if (weight.blobs().empty()) {
      RADDLE_ASSIGN(Recipe recipe, assemble(weight.recipes(0), findLeaf));
      values.push_back(std::move(recipe));
      continue;
    }
    Shape shape = statedShape(tensor);
    values.push_back(Recipe::file(
        openPath,
        contents->blobs(static_cast<int>(weight.blobs(0))).offset_bytes(),
        tensor.type(), shape, denseStrides(shape)));
  }
  return values;
}

static void addBlobsOf(const WeightRecipe &recipe, std::set<uint32_t> &blobs) {
  if (recipe.kind() == WeightRecipe::BLOB)
    blobs.insert(recipe.index());
  else if (recipe.kind() != WeightRecipe::SOURCE)
    for (const WeightRecipe &operand : recipe.operands())
      addBlobsOf(operand, blobs);
}

Status PlanFile::verifyWeights() const {
  std::map<uint32_t, const Weight *> users;
  for (const Manifest *layout : storedLayouts())
    for (const Weight &weight : layout->weights()) {
      std::set<uint32_t> blobs(weight.blobs().begin(), weight.blobs().end());
      for (const WeightRecipe &recipe : weight.recipes())
        addBlobsOf(recipe, blobs);
      for (uint32_t index : blobs)
        users.try_emplace(index, &weight);
    }
  for (auto [index, weight] : users) {
    if (!isIntact(index))
      return damaged(joinText("damaged: the weight '", weight->name(),
                              "' fails its checksum"));
    opened->mapping.evict(blob(index));
  }
  return {};
}

bool PlanFile::isIntact(uint32_t blobIndex) const {
  return checksum(blob(blobIndex)) ==
         contents->blobs(static_cast<int>(blobIndex)).checksum();
}

Error PlanFile::damaged(const std::string &symptom) const {
  return Error(Code::Corrupt, path(), " is ", symptom,
               "; copy it again, or translate the model again");
}

} // namespace raddle::format
