// What every test of the runtime uses: a scratch folder, and matchers.

#ifndef RADDLE_TEST_UNIT_RUNTIME_FIXTURE_H
#define RADDLE_TEST_UNIT_RUNTIME_FIXTURE_H

#include "runtime/format/Status.h"

#include <filesystem>
#include <fstream>
#include <gmock/gmock.h>
#include <span>

namespace raddle::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// NOLINTNEXTLINE(readability-identifier-naming): as GoogleMock names matchers.
MATCHER(IsOk, "") {
  if (!arg.ok())
    *result_listener << "which failed with: " << arg.error().message();
  return arg.ok();
}

/// Matches an error with that code, whose message has the fragment.
// NOLINTNEXTLINE(readability-identifier-naming)
MATCHER_P2(FailsWith, code, fragment, "") {
  if (arg.ok())
    return false;
  *result_listener << "which failed with code "
                   << static_cast<int>(arg.error().code()) << ": "
                   << arg.error().message();
  return arg.error().code() == code &&
         arg.error().message().find(fragment) != std::string::npos;
}

/// Matches an error that blames the caller's input.
inline auto isRefusedFor(const std::string &fragment) {
  return FailsWith(Code::InvalidArgument, fragment);
}

/// The value of `result`. An error ends the test.
template <typename T> T take(Result<T> result) {
  if (!result.ok())
    throw std::runtime_error(result.error().message());
  return *std::move(result);
}

template <typename Range>
std::span<const std::byte> bytesOf(const Range &range) {
  return std::as_bytes(std::span(range));
}

template <typename T>
std::vector<T> valuesOf(std::span<const std::byte> bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte *>(values.data()));
  return values;
}

inline std::string readText(const std::string &path) {
  return joinText(std::ifstream(path).rdbuf());
}

inline void writeText(const std::string &path, std::string_view text) {
  std::ofstream(path) << text;
}

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
protected:
  FolderTest() {
    std::string pattern = testing::TempDir() + "raddle-XXXXXX";
    folder = mkdtemp(pattern.data());
  }
  ~FolderTest() override { std::filesystem::remove_all(folder); }

  std::string path(const std::string &name) const { return folder / name; }

  std::vector<std::string> listFolder() const {
    std::vector<std::string> names;
    for (const auto &entry : std::filesystem::directory_iterator(folder))
      names.push_back(entry.path().filename());
    return names;
  }

  std::filesystem::path folder;
};

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_RUNTIME_FIXTURE_H
