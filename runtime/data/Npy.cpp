// The .npy format: a magic word, a version, the header's length, a header that
// is a Python dictionary, and then the elements.

#include "runtime/data/Npy.h"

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

Result<IntegerArray> readNpy(std::span<const std::byte> file) {
  Error malformed(Code::Corrupt, "its header is not that of a plain .npy "
                                 "array; write it with numpy.save");
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  uint32_t headerBytes = 0;
  if (file.size() < kLengthOffset + sizeof(headerBytes))
    return malformed;
  size_t lengthBytes = file[kMagic.size()] == std::byte{1} ? 2 : 4;
  std::memcpy(&headerBytes, &file[kLengthOffset], lengthBytes);
  file = file.subspan(kLengthOffset + lengthBytes);
  if (headerBytes > file.size())
    return malformed;
  std::string_view header = asText(file.first(headerBytes));
  file = file.subspan(headerBytes);

  auto typeText = findValue(header, "'descr'", '\'', '\'');
  auto shape = findValue(header, "'shape'", '(', ')');
  if (!typeText || !shape)
    return malformed;
  std::optional<IntegerType> type = parseType(*typeText);
  if (!type)
    return Error(Code::InvalidArgument, "its type is '", *typeText,
                 "', but tokens are little-endian integers; convert it with "
                 "astype");
  uint64_t count = 0;
  const char *end = shape->data() + shape->size();
  auto [rest, failure] = std::from_chars(shape->data(), end, count);
  if (failure != std::errc() || std::string_view(rest, end) != ",")
    return Error(Code::InvalidArgument, "its shape is (", *shape,
                 "), but a token file has one dimension; flatten it, or save "
                 "its rows in a safetensors file");
  if (count > file.size() / type->widthBytes)
    return Error(Code::Corrupt, "it is truncated: it holds ",
                 file.size() / type->widthBytes, " of its ", count, " tokens");
  return IntegerArray{*type, file.first(count * type->widthBytes)};
}

} // namespace raddle::runtime
