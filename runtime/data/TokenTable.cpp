// Makes a language model's inputs from one long sequence of tokens.

#include "runtime/data/Npy.h"
#include "runtime/data/Table.h"
#include "runtime/exec/Binding.h"
#include "runtime/format/Recipe.h"

#include <array>

namespace raddle::runtime {

using namespace format;

constexpr std::string_view kMaskName = "attention_mask";
constexpr std::string_view kLabelsName = "labels";

static Result<IntegerArray> findTokens(std::span<const std::byte> file,
                                       std::optional<IntegerType> type) {
  if (isNpy(file)) {
    RADDLE_ASSIGN(IntegerArray array, readNpy(file));
    if (type && *type != array.type)
      return Error(Code::InvalidArgument, "its tokens are ", array.type.name(),
                   ", not ", type->name(), "; leave out --token-type");
    return array;
  }
  if (!type)
    return Error(Code::InvalidArgument,
                 "it is neither a safetensors file nor a .npy file; if it "
                 "holds raw tokens, give --token-type u16, u32, i32 or i64");
  if (file.size() % type->widthBytes != 0)
    return Error(Code::InvalidArgument, "its ", file.size(),
                 " bytes are no whole number of ", type->name(),
                 " tokens; check --token-type");
  return IntegerArray{*type, file};
}

static Status checkInputs(const Manifest &manifest,
                          std::optional<Labels> labels) {
  int tokenInputs = 0;
  bool hasLabels = false;
  for (const Port *port : dataPortsOf(manifest)) {
    bool isMask = port->name() == kMaskName;
    hasLabels |= port->name() == kLabelsName;
    tokenInputs += !isMask && port->name() != kLabelsName;
    if (port->shape_size() != 2 || tokenInputs > 1 ||
        (isFloat(port->type()) && !isMask))
      return Error(Code::InvalidArgument, "a token file cannot fill '",
                   port->name(), "', which is ", printPortType(manifest, *port),
                   ": it gives one input of tokens, '", kMaskName, "' and '",
                   kLabelsName,
                   "', each [batch, sequence]; use a safetensors file");
  }
  if (hasLabels && !labels)
    return Error(
        Code::InvalidArgument,
        "the plan takes 'labels', so say how to make them from the tokens: "
        "--labels same if the model shifts them itself, as a transformers "
        "model that returns its loss does, or --labels next if the plan was "
        "translated with --loss cross-entropy");
  if (!hasLabels && labels)
    return Error(Code::InvalidArgument,
                 "the plan takes no 'labels'; leave out --labels");
  return {};
}

static Result<Column> makeOnes(const Port &port, int64_t length) {
  RADDLE_ASSIGN(StridedTensor ones,
                Recipe::bytes(std::array{std::byte{1}}, U8, {1})
                    .cast(port.type())
                    .broadcast({length})
                    .materialize());
  return Column{
      .port = &port,
      .rowShape = {length},
      .constant = {ones.data, ones.data + length * widthBytes(port.type())}};
}

Result<Table> readTokenTable(std::span<const std::byte> file,
                             const Manifest &manifest,
                             const DataOptions &options) {
  RADDLE_ASSIGN(IntegerArray tokens, findTokens(file, options.tokenType));
  RADDLE_TRY(checkInputs(manifest, options.labels));
  RADDLE_ASSIGN(int64_t length,
                chooseExtent(manifest, /*dim=*/1, options.sequenceLength,
                             "--sequence-length"));
  uint64_t tokenBytes = tokens.type.widthBytes;
  uint64_t count = tokens.bytes.size() / tokenBytes;
  uint64_t shift = options.labels == Labels::Next ? 1 : 0;
  if (count < length + shift)
    return Error(Code::InvalidArgument, "it holds ", count,
                 " tokens, but one row needs ", length + shift);

  Table table = {.rowCount = (count - shift) / length, .isOfTokens = true};
  for (const Port *port : dataPortsOf(manifest)) {
    uint64_t first = port->name() == kLabelsName ? shift : 0;
    Column column = {port,
                     {length},
                     tokens.bytes.data() - file.data() + first * tokenBytes,
                     length * tokenBytes,
                     tokens.type};
    if (port->name() == kMaskName) {
      RADDLE_ASSIGN(column, makeOnes(*port, length));
    }
    table.columns.push_back(std::move(column));
  }
  return table;
}

} // namespace raddle::runtime
