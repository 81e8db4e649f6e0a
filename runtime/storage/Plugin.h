// What libraddle-arrow.so gives the runtime. The two come from one build.

#ifndef RADDLE_RUNTIME_STORAGE_PLUGIN_H
#define RADDLE_RUNTIME_STORAGE_PLUGIN_H

#include "runtime/storage/FileSystem.h"

#include <map>
#include <memory>

namespace raddle::storage {

/// By a mount's path, such as "/corpus": its stores, the hot one first.
using Mounts = std::map<std::string, std::vector<std::string>>;

/// A row group of Parquet, or a record batch of Arrow.
struct RowGroup {
  uint64_t rows = 0;
  /// Where the plug-in finds it again.
  uint64_t place = 0;
};

/// What each row of a column is.
struct RowType {
  enum class Kind : uint8_t { Unsigned, Signed, Float };
  static constexpr size_t kMaxRank = 8;

  Kind kind = Kind::Signed;
  int widthBytes = 0;
  size_t rank = 0;
  int64_t shape[kMaxRank] = {};
};

struct DenseRows {
  RowType type;
  std::vector<std::byte> bytes;
};

struct ColumnRequest {
  RowGroup group;
  std::string name;
  /// The number of the group's first row in its file, for messages.
  uint64_t firstRow = 0;
  /// The shape that each row must have. By default, that of the first.
  std::optional<std::vector<int64_t>> shape;
};

struct ArrowPlugin {
  static constexpr const char *kLibrary = "libraddle-arrow.so";
  static constexpr const char *kSymbol = "raddleArrowPlugin";

  const char *version;
  /// For s3, gs and hdfs.
  FileSystem &(*objectStores)();
  Result<Mounts> (*parseMounts)(const std::string &text,
                                const std::string &fileName);
  Result<std::vector<RowGroup>> (*listRowGroups)(const Reader &file);
  Result<DenseRows> (*readColumn)(const Reader &file,
                                  const ColumnRequest &request);
};

/// `purpose` is what needs it, for the error.
Result<const ArrowPlugin *> loadArrowPlugin(std::string_view purpose);

} // namespace raddle::storage

#endif // RADDLE_RUNTIME_STORAGE_PLUGIN_H
