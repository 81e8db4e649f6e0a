// What libraddle-zip.so gives the runtime. The two come from one build.

#ifndef RADDLE_RUNTIME_DATA_ZIP_ZIP_H
#define RADDLE_RUNTIME_DATA_ZIP_ZIP_H

#include "runtime/format/Status.h"

#include <span>
#include <vector>

namespace raddle::runtime {

struct ZipPlugin {
  static constexpr const char *kLibrary = "libraddle-zip.so";
  static constexpr const char *kSymbol = "raddleZipPlugin";

  static bool isZip(std::span<const std::byte> file) {
    std::string_view text(reinterpret_cast<const char *>(file.data()),
                          file.size());
    return text.starts_with("PK\3\4") || text.starts_with("PK\5\6");
  }

  struct Member {
    std::string name;
    std::vector<std::byte> bytes;
  };

  const char *version;
  /// Refuses an archive that holds more than `mostBytes`, before it reads any.
  Result<std::vector<Member>> (*unpack)(const std::string &path,
                                        uint64_t mostBytes);
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_ZIP_ZIP_H
