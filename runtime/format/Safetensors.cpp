// The safetensors format: a header's length, a JSON header, then the tensors.

#include "runtime/format/Safetensors.h"

#include "runtime/format/JsonLimits.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

namespace raddle::format {

using nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";

template <typename... Pieces> static Error malformed(const Pieces &...pieces) {
  return Error(Code::Corrupt, pieces...,
               "; write it with safetensors.torch.save_file");
}

/// The list of non-negative integers under `key`, if that is what is there.
static std::optional<std::vector<int64_t>> readCounts(const json &object,
                                                      const char *key) {
  auto list = object.find(key);
  if (list == object.end() || !list->is_array())
    return std::nullopt;
  std::vector<int64_t> counts;
  for (const json &item : *list) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0)
      return std::nullopt;
    counts.push_back(item.get<int64_t>());
  }
  return counts;
}

Result<SafetensorsFile> SafetensorsFile::open(const std::string &path) {
  RADDLE_ASSIGN(Mapping contents, Mapping::ofFile(path));
  return open(std::move(contents), path);
}

Result<SafetensorsFile> SafetensorsFile::open(Mapping contents,
                                              const std::string &name) {
  SafetensorsFile file;
  file.mapping = std::move(contents);
  if (Status status = file.readHeader(); !status.ok())
    return status.error().within(name);
  return file;
}

Status SafetensorsFile::readHeader() {
  std::span<const std::byte> bytes = mapping.bytes();
  uint64_t headerBytes = 0;
  if (bytes.size() <= sizeof(headerBytes) ||
      bytes[sizeof(headerBytes)] != std::byte{'{'})
    return malformed("not a safetensors file");
  std::memcpy(&headerBytes, bytes.data(), sizeof(headerBytes));
  bytes = bytes.subspan(sizeof(headerBytes));
  if (headerBytes > bytes.size())
    return malformed("truncated within its header");
  std::string_view text(reinterpret_cast<const char *>(bytes.data()),
                        headerBytes);
  RADDLE_TRY(checkTextSize("its header", headerBytes, kMaxIndexBytes));
  RADDLE_TRY(checkJsonDepth("its header", text));
  json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    return malformed("its header is not valid JSON");
  bytes = bytes.subspan(headerBytes);

  for (const auto &[name, fields] : header.get_ref<const json::object_t &>()) {
    if (name == kMetadataKey)
      continue;
    auto dtype = fields.find("dtype");
    auto shape = readCounts(fields, "shape");
    auto range = readCounts(fields, "data_offsets");
    if (dtype == fields.end() || !dtype->is_string() || !shape || !range ||
        range->size() != 2)
      return malformed("tensor '", name,
                       "' lacks a valid dtype, shape or data_offsets");
    auto typeName = dtype->get<std::string>();
    std::optional<ElementType> type = parseSafetensorsName(typeName);
    if (!type)
      return Error(Code::Unsupported, "tensor '", name, "' has type ", typeName,
                   ", which Raddle does not support; convert it to the type "
                   "that the model takes");
    int64_t begin = range->front();
    int64_t end = range->back();
    if (denseSizeBytes(*type, *shape) != end - begin)
      return malformed("tensor '", name, "' has ", end - begin,
                       " bytes, which does not match ", nameOf(*type),
                       printShape(*shape));
    if (std::cmp_greater(end, bytes.size()))
      return malformed("truncated within tensor '", name, "'");
    entries.push_back(
        {name, *type, *std::move(shape), bytes.subspan(begin, end - begin)});
  }
  return {};
}

std::vector<TensorView> SafetensorsFile::tensors() const {
  std::vector<TensorView> views;
  views.reserve(entries.size());
  for (const Entry &entry : entries)
    views.push_back({entry.name, entry.type, entry.shape, entry.bytes});
  return views;
}

Result<SafetensorsLayout> layOutSafetensors(std::span<const TensorView> tensors,
                                            std::string_view framework) {
  // The format allows no gaps, so only their order can keep tensors aligned.
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
    return widthBytes(tensors[index].type);
  });

  json header = json::object();
  if (!framework.empty())
    header[kMetadataKey] = {{"format", framework}};
  uint64_t offsetBytes = 0;
  for (size_t index : order) {
    const TensorView &tensor = tensors[index];
    std::string name(tensor.name);
    if (name == kMetadataKey || header.contains(name))
      return Error(Code::InvalidArgument,
                   "a safetensors file cannot hold another entry named '", name,
                   "'");
    uint64_t begin = offsetBytes;
    offsetBytes += denseSizeBytes(tensor.type, tensor.shape).value_or(0);
    header[name] = {{"dtype", safetensorsNameOf(tensor.type)},
                    {"shape", Shape(tensor.shape.begin(), tensor.shape.end())},
                    {"data_offsets", {begin, offsetBytes}}};
  }
  std::string text =
      header.dump(-1, ' ', false, json::error_handler_t::replace);
  uint64_t headerBytes = alignUp(text.size(), sizeof(uint64_t));
  text.resize(headerBytes, ' ');
  text.insert(0, reinterpret_cast<const char *>(&headerBytes),
              sizeof(headerBytes));
  return SafetensorsLayout{std::move(text), std::move(order)};
}

Status writeSafetensors(OutputFile file, std::span<const TensorView> tensors) {
  RADDLE_ASSIGN(SafetensorsLayout layout, layOutSafetensors(tensors));
  RADDLE_TRY(file.write(std::as_bytes(std::span(layout.header))));
  for (size_t index : layout.order)
    RADDLE_TRY(file.write(tensors[index].bytes));
  return file.commit();
}

} // namespace raddle::format
