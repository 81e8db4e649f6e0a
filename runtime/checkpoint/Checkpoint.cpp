// Checks a checkpoint, and reads tensors from it.

#include "runtime/checkpoint/Checkpoint.h"

#include "runtime/checkpoint/Store.h"
#include "runtime/format/Checksum.h"
#include "runtime/format/JsonLimits.h"
#include "runtime/format/Safetensors.h"
#include "runtime/format/WeightRecipe.h"

#include <algorithm>
#include <set>

namespace raddle::checkpoint {

using format::printShape;
using format::Recipe;
using format::statedShape;
using format::StateTensor;
using format::Variable;

Result<Checkpoint> Checkpoint::open(const std::string &path, Check check) {
  Checkpoint checkpoint;
  checkpoint.folder = path;
  Status status = checkpoint.readManifest();
  for (const Shard &shard : checkpoint.contents.shards)
    if (status.ok())
      status = checkpoint.readShard(shard, check);
  if (status.ok())
    status = checkpoint.checkCoverage();
  if (status.ok())
    return checkpoint;
  bool isDamaged = status.error().code() == Code::Corrupt;
  return status.error().within("the checkpoint ", path,
                               isDamaged ? " is damaged" : " cannot be read");
}

Status Checkpoint::readManifest() {
  std::string path = folder + "/" + kManifestName;
  if (store::isMissing(path))
    return Error(Code::Corrupt, kManifestName, " is missing");
  std::string text;
  RADDLE_TRY(store::read(path, [&](std::span<const std::byte> bytes) {
    text.append(reinterpret_cast<const char *>(bytes.data()), bytes.size());
    return format::checkTextSize(kManifestName, text.size(),
                                 format::kMaxIndexBytes);
  }));
  RADDLE_ASSIGN(contents, parseManifest(text));
  for (int index = 0; index < contents.training.tensors_size(); ++index)
    for (const std::string &name : contents.training.tensors(index).names())
      if (!indices.emplace(name, index).second)
        return Error(Code::Corrupt, "two tensors are named '", name, "'");
  return {};
}

Status Checkpoint::readShard(const Shard &shard, Check check) {
  std::string name = shardNameOf(shard.rank);
  std::string path = folder + "/" + name;
  if (store::isMissing(path))
    return Error(Code::Corrupt, name, " is missing");
  RADDLE_ASSIGN(uint64_t sizeBytes, store::sizeBytesOf(path));
  if (sizeBytes != shard.sizeBytes)
    return Error(Code::Corrupt, name, " has ", sizeBytes, " bytes instead of ",
                 shard.sizeBytes);
  if (check == Check::Contents) {
    format::Hasher hasher;
    RADDLE_TRY(store::read(path, [&](std::span<const std::byte> bytes) {
      hasher.add(bytes);
      return Status();
    }));
    if (hasher.checksum() != shard.checksum)
      return Error(Code::Corrupt, name, " does not match its checksum");
  }

  RADDLE_ASSIGN(auto tensors, store::listTensors(path));
  for (store::NamedTensor &tensor : tensors) {
    std::optional<EntryName> entry = parseEntryName(tensor.name);
    auto index = entry ? indices.find(entry->tensorName) : indices.end();
    if (index == indices.end())
      return Error(Code::Corrupt, name, " holds '", tensor.name,
                   "', which is a piece of no tensor");
    Box box = {entry->start, tensor.elements.shape()};
    if (!box.liesWithin(statedShape(contents.training.tensors(index->second))))
      return Error(Code::Corrupt, name, " holds '", tensor.name,
                   "', which reaches outside its tensor");
    if (!store::renames(path))
      remotePieces[{index->second, entry->kind}].push_back({path, tensor.name});
    pieces[{index->second, entry->kind}].push_back(
        {std::move(box), std::move(tensor.elements)});
  }
  return {};
}

Status Checkpoint::checkCoverage() const {
  for (const StateTensor &tensor : contents.training.tensors())
    for (Kind kind :
         {Variable::TENSOR, Variable::FIRST_MOMENT, Variable::SECOND_MOMENT})
      RADDLE_TRY(describe(tensor, kind, Box::whole(statedShape(tensor)),
                          tensor.type()));
  return {};
}

Status Checkpoint::fetch(PieceKey key, const Box &box) const {
  auto remote = remotePieces.find(key);
  for (size_t index = 0;
       remote != remotePieces.end() && index < remote->second.size(); ++index) {
    const auto &[shard, entry] = remote->second[index];
    Tile &tile = pieces.at(key)[index];
    if (!tile.box.overlaps(box))
      continue;
    if (!fetched.contains(shard)) {
      RADDLE_ASSIGN(std::string copy, store::localPathOf(shard));
      RADDLE_ASSIGN(auto tensors, store::listTensors(copy));
      for (store::NamedTensor &tensor : tensors)
        fetched[shard].emplace(tensor.name, std::move(tensor.elements));
    }
    auto elements = fetched[shard].find(entry);
    if (elements == fetched[shard].end())
      return Error(Code::Corrupt, shard, " has changed since it was checked");
    tile.elements = elements->second;
  }
  return {};
}

Result<std::optional<Recipe>> Checkpoint::read(const StateTensor &tensor,
                                               Kind kind, const Box &box,
                                               format::ElementType type) const {
  if (auto index = indices.find(tensor.names().empty() ? "" : tensor.names(0));
      index != indices.end())
    RADDLE_TRY(fetch({index->second, kind}, box));
  return describe(tensor, kind, box, type);
}

Result<std::optional<Recipe>>
Checkpoint::describe(const StateTensor &tensor, Kind kind, const Box &box,
                     format::ElementType type) const {
  std::string name = tensor.names().empty() ? "" : tensor.names(0);
  auto index = indices.find(name);
  if (index == indices.end() ||
      !box.liesWithin(statedShape(contents.training.tensors(index->second))))
    return Error(Code::InvalidArgument, "the checkpoint ", folder,
                 " has no tensor '", name, "' with a box of shape ",
                 printShape(box.shape), " at ", printShape(box.start));
  std::span<const Tile> tiles;
  if (auto found = pieces.find({index->second, kind}); found != pieces.end())
    tiles = found->second;
  else if (kind != Variable::TENSOR)
    return std::optional<Recipe>();
  Result<Recipe> elements = assemble(tiles, box, type);
  if (!elements.ok())
    return elements.error().within(nameOf(kind), " '", name, "'");
  return std::optional(*std::move(elements));
}

/// What sets `wanted` apart from `saved`, which shares a name with it.
static std::optional<std::string> compare(const StateTensor &saved,
                                          const StateTensor &wanted) {
  if (statedShape(saved) != statedShape(wanted))
    return joinText("has shape ", printShape(statedShape(saved)), " there and ",
                    printShape(statedShape(wanted)), " in the plan");
  if (!std::ranges::is_permutation(saved.names(), wanted.names()))
    return "is tied to other tensors there than in the plan";
  return std::nullopt;
}

Status Checkpoint::checkFits(const format::Training &training) const {
  std::vector<std::string> differences;
  std::set<std::string_view> wantedNames;
  for (const StateTensor &wanted : training.tensors())
    for (const std::string &name : wanted.names()) {
      wantedNames.insert(name);
      auto index = indices.find(name);
      if (auto difference =
              index == indices.end()
                  ? "is only in the plan"
                  : compare(contents.training.tensors(index->second), wanted))
        differences.push_back(joinText("'", name, "' ", *difference));
    }
  for (const auto &[name, index] : indices)
    if (!wantedNames.contains(name))
      differences.push_back(joinText("'", name, "' is only in the checkpoint"));

  if (!differences.empty())
    return Error(Code::InvalidArgument, "the checkpoint ", folder,
                 " is another model's: ", differences.front(),
                 differences.size() == 1
                     ? ""
                     : joinText(", and ", differences.size() - 1,
                                " more tensor(s) differ"),
                 "; use that model's plan, or choose another folder");
  if (training.optimizer() != contents.training.optimizer())
    return Error(Code::InvalidArgument, "the checkpoint ", folder,
                 " holds the state of the optimizer ",
                 nameOf(contents.training.optimizer()), ", and the plan uses ",
                 nameOf(training.optimizer()), "; translate with --optimizer ",
                 nameOf(contents.training.optimizer()),
                 ", or choose another folder");
  return {};
}

Status Checkpoint::exportWeights(const std::string &path) const {
  std::vector<Recipe> recipes;
  std::vector<format::TensorView> entries;
  for (const auto &[name, index] : indices) {
    const StateTensor &tensor = contents.training.tensors(index);
    RADDLE_ASSIGN(std::optional<Recipe> whole,
                  read(tensor, Variable::TENSOR,
                       Box::whole(statedShape(tensor)), tensor.type()));
    recipes.push_back(*std::move(whole));
    entries.push_back({name, tensor.type(), recipes.back().shape()});
  }
  // Hugging Face's loaders refuse a file that names no framework.
  RADDLE_ASSIGN(auto layout, format::layOutSafetensors(entries, "pt"));
  RADDLE_ASSIGN(auto file, format::OutputFile::create(path));
  RADDLE_TRY(file.write(std::as_bytes(std::span(layout.header))));
  for (size_t index : layout.order)
    RADDLE_TRY(recipes[index].stream(
        [&](std::span<const std::byte> bytes) { return file.write(bytes); }));
  return file.commit();
}

} // namespace raddle::checkpoint
