// The .npy format: a magic word, a version, the header's length, a header that
// is a Python dictionary, and then the elements.

#include "runtime/data/Npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace raddle::runtime {

constexpr std::string_view kMagic = "\x93NUMPY";

static std::string_view asText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

bool isNpy(std::span<const std::byte> file) {
  return asText(file).starts_with(kMagic);
}

/// What stands between `open` and `close` in the value of the quoted `key`.
static std::optional<std::string_view> findValue(std::string_view header,
                                                 std::string_view key,
                                                 char open, char close) {
  size_t begin = header.find(key);
  if (begin != header.npos)
    begin = header.find_first_not_of(": ", begin + key.size());
  if (begin == header.npos || header[begin] != open)
    return std::nullopt;
  size_t end = header.find(close, ++begin);
  if (end == header.npos)
    return std::nullopt;
  return header.substr(begin, end - begin);
}

static std::optional<IntegerType> parseType(std::string_view text) {
  if (text.size() != 3 || (text[0] != '<' && text[0] != '|') ||
      (text[1] != 'i' && text[1] != 'u') ||
      std::string_view("1248").find(text[2]) == text.npos)
    return std::nullopt;
  return IntegerType{text[2] - '0', text[1] == 'i'};
}

namespace {
struct Header {
  std::string_view type, shapeText;
  format::Shape shape;
  bool isColumnMajor;
  /// All that follows it.
  std::span<const std::byte> rest;
};
} // namespace

/// Takes "2, 3", "2," or "".
static std::optional<format::Shape> parseShape(std::string_view text) {
  constexpr size_t kMostDims = 64; // NumPy's own limit.
  format::Shape shape;
  while (!text.empty()) {
    auto [rest, failure] = std::from_chars(
        text.data(), text.data() + text.size(), shape.emplace_back());
    if (failure != std::errc() || shape.back() < 0 || shape.size() > kMostDims)
      return std::nullopt;
    text.remove_prefix(std::min(
        text.find_first_not_of(", ", rest - text.data()), text.size()));
  }
  return shape;
}

static Result<Header> readHeader(std::span<const std::byte> file) {
  Error malformed(Code::Corrupt, "its header is not that of a plain .npy "
                                 "array; write it with numpy.save");
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  uint32_t headerBytes = 0;
  if (!isNpy(file) || file.size() < kLengthOffset + sizeof(headerBytes))
    return malformed;
  size_t lengthBytes = file[kMagic.size()] == std::byte{1} ? 2 : 4;
  std::memcpy(&headerBytes, &file[kLengthOffset], lengthBytes);
  file = file.subspan(kLengthOffset + lengthBytes);
  if (headerBytes > file.size())
    return malformed;
  std::string_view header = asText(file.first(headerBytes));
  file = file.subspan(headerBytes);

  auto typeText = findValue(header, "'descr'", '\'', '\'');
  auto shapeText = findValue(header, "'shape'", '(', ')');
  auto shape = shapeText ? parseShape(*shapeText) : std::nullopt;
  bool isColumnMajor =
      findValue(header, "'fortran_order'", 'T', 'e').has_value();
  if (!typeText || !shape)
    return malformed;
  return Header{*typeText, *shapeText, *shape, isColumnMajor, file};
}

Result<NpyTensor> readNpyTensor(std::span<const std::byte> file) {
  using namespace format;
  constexpr std::pair<std::string_view, ElementType> kTypes[] = {
      {"|b1", BOOL}, {"|u1", U8},  {"|i1", I8},  {"<i2", I16}, {"<i4", I32},
      {"<i8", I64},  {"<f2", F16}, {"<f4", F32}, {"<f8", F64}};
  RADDLE_ASSIGN(Header header, readHeader(file));
  auto known = std::ranges::find(kTypes, header.type,
                                 [](auto entry) { return entry.first; });
  if (known == std::end(kTypes))
    return Error(Code::InvalidArgument, "its type is '", header.type,
                 "', which no plan takes; convert it with astype, to "
                 "little-endian floats, signed integers, uint8 or bool");
  std::optional<int64_t> sizeBytes =
      denseSizeBytes(known->second, header.shape);
  if (!sizeBytes || *sizeBytes > std::ssize(header.rest))
    return Error(Code::Corrupt, "it is truncated: ", header.rest.size(),
                 " bytes are too few for the shape (", header.shapeText, ")");
  return NpyTensor{known->second, header.shape, header.isColumnMajor,
                   header.rest.first(*sizeBytes)};
}

Result<IntegerArray> readNpy(std::span<const std::byte> file) {
  RADDLE_ASSIGN(Header header, readHeader(file));
  std::optional<IntegerType> type = parseType(header.type);
  if (!type)
    return Error(Code::InvalidArgument, "its type is '", header.type,
                 "', but tokens are little-endian integers; convert it with "
                 "astype");
  if (header.shape.size() != 1)
    return Error(Code::InvalidArgument, "its shape is (", header.shapeText,
                 "), but a token file has one dimension; flatten it, or save "
                 "its rows in a safetensors file");
  auto count = static_cast<uint64_t>(header.shape.front());
  file = header.rest;
  if (count > file.size() / type->widthBytes)
    return Error(Code::Corrupt, "it is truncated: it holds ",
                 file.size() / type->widthBytes, " of its ", count, " tokens");
  return IntegerArray{*type, file.first(count * type->widthBytes)};
}

} // namespace raddle::runtime
