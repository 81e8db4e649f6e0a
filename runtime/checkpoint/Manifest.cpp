// Prints and parses manifests.

#include "runtime/checkpoint/Manifest.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/JsonLimits.h"
#include "runtime/format/Tensor.h"
#include "runtime/format/WeightRecipe.h"

#include <iomanip>
#include <nlohmann/json.hpp>

namespace raddle::checkpoint {

using format::Training;
using Json = nlohmann::ordered_json;

std::string shardNameOf(int64_t rank) {
  return joinText("shard-", std::setfill('0'), std::setw(5), rank,
                  ".safetensors");
}

std::string_view nameOf(Training::Optimizer optimizer) {
  return optimizer == Training::ADAMW ? "adamw" : "sgd";
}

static std::string printChecksum(uint64_t checksum) {
  return joinText(std::hex, std::setfill('0'), std::setw(16), checksum);
}

/// Opens the object with the checksum of the `rest` of the file. Every version
/// of the format starts so, which tells a newer manifest from a damaged one.
static std::string firstLineFor(std::string_view rest) {
  return joinText(
      R"({"checksum": ")",
      printChecksum(format::checksum(std::as_bytes(std::span(rest)))), "\",\n");
}

std::string printManifest(const Manifest &manifest) {
  Json tensors = Json::array();
  for (const format::StateTensor &tensor : manifest.training.tensors())
    tensors.push_back(
        {{"names", std::vector(tensor.names().begin(), tensor.names().end())},
         {"dtype", format::safetensorsNameOf(tensor.type())},
         {"shape", format::statedShape(tensor)},
         {"trains", tensor.trains()}});
  Json shards = Json::array();
  for (const Shard &shard : manifest.shards)
    shards.push_back({{"rank", shard.rank},
                      {"bytes", shard.sizeBytes},
                      {"checksum", printChecksum(shard.checksum)}});
  const Progress &progress = manifest.progress;
  Json fields = {{"version", kFormatVersion},
                 {"step", progress.step},
                 {"rows_consumed", progress.rowsConsumed},
                 {"seed", progress.seed},
                 {"shuffled", progress.isShuffled},
                 {"global_batch", progress.globalBatch},
                 {"data_rows", progress.dataRows},
                 {"optimizer", nameOf(manifest.training.optimizer())},
                 {"shards", std::move(shards)},
                 {"tensors", std::move(tensors)}};
  std::string text = fields.dump(1, ' ', false, Json::error_handler_t::replace);
  std::string rest = text.substr(text.find('\n') + 1) + "\n";
  return firstLineFor(rest) + rest;
}

static Status addTensor(const Json &fields, Training &training) {
  auto names = fields.at("names").get<std::vector<std::string>>();
  auto shape = fields.at("shape").get<format::Shape>();
  std::optional<format::ElementType> type =
      format::parseSafetensorsName(fields.at("dtype").get<std::string>());
  if (names.empty() || !type || !format::denseSizeBytes(*type, shape))
    return Error(Code::Corrupt, "its manifest has a tensor that is not valid: ",
                 fields.dump());
  format::StateTensor &tensor = *training.add_tensors();
  tensor.mutable_names()->Assign(names.begin(), names.end());
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_type(*type);
  tensor.set_trains(fields.at("trains").get<bool>());
  return {};
}

/// The library would convert one to an integer with no error.
static bool holdsFloat(const Json &json) {
  return json.is_structured()
             ? std::any_of(json.begin(), json.end(), holdsFloat)
             : json.is_number_float();
}

/// Throws if a field is missing or of the wrong type.
static Result<Manifest> readFields(const Json &fields) {
  if (const Json &version = fields.at("version");
      version.is_number() && version > kFormatVersion)
    return Error(Code::Unsupported, "it has version ", version.dump(),
                 " of the checkpoint format, and this Raddle reads up to "
                 "version ",
                 kFormatVersion, "; use a newer Raddle");
  if (!fields.at("version").is_number() || holdsFloat(fields))
    return Error(
        Code::Corrupt, kManifestName,
        " is not valid: it has something else where a whole number belongs");
  Manifest manifest;
  manifest.progress = {.step = fields.at("step"),
                       .rowsConsumed = fields.at("rows_consumed"),
                       .seed = fields.at("seed"),
                       .isShuffled = fields.at("shuffled"),
                       .globalBatch = fields.at("global_batch"),
                       .dataRows = fields.at("data_rows")};
  auto optimizer = fields.at("optimizer").get<std::string>();
  if (optimizer == nameOf(Training::ADAMW))
    manifest.training.set_optimizer(Training::ADAMW);
  else if (optimizer != nameOf(Training::SGD))
    return Error(Code::Unsupported, "it holds the state of the optimizer '",
                 optimizer, "', which this Raddle lacks; use a newer Raddle");
  for (const Json &tensor : fields.at("tensors"))
    RADDLE_TRY(addTensor(tensor, manifest.training));
  for (const Json &shard : fields.at("shards"))
    manifest.shards.push_back(
        {.rank = shard.at("rank"),
         .sizeBytes = shard.at("bytes"),
         .checksum = std::strtoull(
             shard.at("checksum").get<std::string>().c_str(), nullptr, 16)});
  return manifest;
}

Result<Manifest> parseManifest(std::string_view text) {
  size_t lineEnd = text.find('\n');
  if (lineEnd == text.npos ||
      !text.starts_with(firstLineFor(text.substr(lineEnd + 1))))
    return Error(
        Code::Corrupt, kManifestName,
        " does not match its checksum, so it was cut short or changed");
  RADDLE_TRY(format::checkJsonDepth(kManifestName, text));
  try {
    return readFields(Json::parse(text));
  } catch (const Json::exception &exception) {
    return Error(Code::Corrupt, kManifestName,
                 " is not valid: ", exception.what());
  }
}

} // namespace raddle::checkpoint
