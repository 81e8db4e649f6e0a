// Parquet and Arrow files as one table. A group's column is decoded once, into
// blocks of the node's cache, so that any row can be read in bounded memory.

#include "runtime/data/Table.h"
#include "runtime/exec/Binding.h"
#include "runtime/format/Checksum.h"
#include "runtime/storage/File.h"
#include "runtime/storage/Plugin.h"

#include <algorithm>
#include <cstring>

namespace raddle::runtime {
using namespace format;
using storage::Cache;
using storage::RowGroup;
using storage::RowType;

namespace {
struct Part {
  std::string name;
  /// As it was when the table was opened.
  std::string key;
  /// Of its size and its end, which holds its footer.
  uint64_t mark = 0;
  std::vector<RowGroup> groups;
};

struct Group {
  size_t part;
  RowGroup stored;
  uint64_t firstRow, firstRowInFile;
};

Result<uint64_t> markOf(const storage::File &file) {
  std::vector<std::byte> tail(std::min<uint64_t>(file.sizeBytes(), 64 << 10));
  RADDLE_TRY(file.read(file.sizeBytes() - tail.size(), tail));
  return checksum(tail) + file.sizeBytes();
}

/// Files are opened only while they are read, since there may be thousands.
class ColumnarRows final : public RowSource {
public:
  ColumnarRows(const storage::ArrowPlugin &plugin, Cache &cache)
      : plugin(plugin), cache(cache) {}

  Status open(const std::vector<std::string> &names) {
    constexpr size_t kAtOnce = 16;
    for (size_t first = 0; first < names.size(); first += kAtOnce) {
      std::vector<std::future<Result<Part>>> opening;
      for (size_t index = first;
           index < std::min(first + kAtOnce, names.size()); ++index)
        opening.push_back(std::async(
            std::launch::async, &ColumnarRows::openPart, this, names[index]));
      for (auto &each : opening) {
        RADDLE_ASSIGN(parts.emplace_back(), each.get());
        for (uint64_t inFile = 0; RowGroup stored : parts.back().groups)
          if (stored.rows != 0) {
            groups.push_back({parts.size() - 1, stored, rowCount, inFile});
            rowCount += stored.rows;
            inFile += stored.rows;
          }
      }
    }
    return {};
  }

  /// Its rows have the shape that the plan fixes, or else that of the first.
  Status addColumn(const Port &port, const Manifest &manifest) {
    const Part &part = parts[groups[0].part];
    std::optional<Shape> fixed = Shape();
    for (int dim = 1; fixed && dim < port.shape_size(); ++dim)
      if (std::optional<int64_t> extent = fixedExtent(manifest, port, dim))
        fixed->push_back(*extent);
      else
        fixed.reset();
    if (fixed) {
      columns.push_back({&port, *fixed});
      return {};
    }
    std::string key = joinText(part.key, "\ntype of ", port.name());
    RADDLE_ASSIGN(
        Cache::Handle held,
        cache.get(key, key, 0, [&]() -> Result<Cache::Handle> {
          RADDLE_ASSIGN(storage::DenseRows rows,
                        decode(groups[0], {groups[0].stored, port.name()}));
          return cache.store(key, std::as_bytes(std::span(&rows.type, 1)));
        }));
    RowType type;
    std::memcpy(&type, held->bytes.data(), sizeof(type));
    columns.push_back({&port, Shape(type.shape, type.shape + type.rank)});
    if (std::cmp_not_equal(type.rank + 1, port.shape_size()))
      return Error(
          Code::InvalidArgument, part.name, ": the rows of '", port.name(),
          "' have shape ", printShape(columns.back().rowShape),
          ", but the plan takes batches of ", printPortType(manifest, port));
    return {};
  }

  Status read(size_t column, uint64_t row,
              std::span<std::byte> target) const override {
    auto group =
        std::prev(std::ranges::upper_bound(groups, row, {}, &Group::firstRow));
    if (row == group->firstRow && column == 0 && groups.size() > 1)
      decodeAhead(groups[(group - groups.begin() + 1) % groups.size()]);
    for (uint64_t offset = (row - group->firstRow) * target.size();
         !target.empty();) {
      RADDLE_ASSIGN(Cache::Handle held, block(*group, columns[column],
                                              offset / Cache::kBlockBytes));
      storage::Bytes rest = held->bytes.subspan(offset % Cache::kBlockBytes);
      size_t count = std::min(rest.size(), target.size());
      std::copy_n(rest.data(), count, target.data());
      target = target.subspan(count);
      offset += count;
    }
    return {};
  }

  bool mayWait() const override { return true; }

  std::vector<Column> columns;
  uint64_t rowCount = 0;

private:
  Result<Part> openPart(const std::string &name) const {
    RADDLE_ASSIGN(auto file, storage::File::open(name));
    std::string key = file->key() + "\ngroups";
    RADDLE_ASSIGN(Cache::Handle held,
                  cache.get(key, key, 0, [&]() -> Result<Cache::Handle> {
                    Result<std::vector<RowGroup>> listed =
                        plugin.listRowGroups(*file);
                    if (!listed.ok())
                      return listed.error().within(name);
                    return cache.store(key, std::as_bytes(std::span(*listed)));
                  }));
    RADDLE_ASSIGN(uint64_t mark, markOf(*file));
    std::span stored(reinterpret_cast<const RowGroup *>(held->bytes.data()),
                     held->bytes.size() / sizeof(RowGroup));
    return Part{name, file->key(), mark, {stored.begin(), stored.end()}};
  }

  Result<storage::DenseRows>
  decode(const Group &group, const storage::ColumnRequest &request) const {
    const Part &part = parts[group.part];
    RADDLE_ASSIGN(auto file, storage::File::open(part.name));
    // In a mount it may have moved, even away and back.
    if (file->key() != part.key) {
      RADDLE_ASSIGN(uint64_t mark, markOf(*file));
      if (mark != part.mark || !part.name.starts_with("raddle:"))
        return Error(Code::Io, part.name, " has changed since the job began");
    }
    Result<storage::DenseRows> rows = plugin.readColumn(*file, request);
    if (!rows.ok())
      return rows.error().within(part.name);
    return rows;
  }

  /// The group's rows, in the port's type.
  Result<std::vector<std::byte>> convert(const Group &group,
                                         const Column &column) const {
    const Port &port = *column.port;
    RADDLE_ASSIGN(storage::DenseRows rows,
                  decode(group, {group.stored, port.name(),
                                 group.firstRowInFile, column.rowShape}));
    bool hasFloats = rows.type.kind == RowType::Kind::Float;
    if (hasFloats != isFloat(port.type()) ||
        (hasFloats &&
         (port.type() == BF16 ||
          std::cmp_not_equal(rows.type.widthBytes, widthBytes(port.type())))))
      return Error(Code::InvalidArgument, parts[group.part].name, ": '",
                   port.name(), "' holds ", hasFloats ? "floats" : "integers",
                   " of ", 8 * rows.type.widthBytes, " bits; convert it to ",
                   nameOf(port.type()));
    if (hasFloats)
      return std::move(rows.bytes);
    size_t storedBytes = rows.bytes.size() / group.stored.rows,
           rowBytes = *denseSizeBytes(port.type(), column.rowShape);
    std::vector<std::byte> converted(rowBytes * group.stored.rows);
    for (uint64_t row = 0; row < group.stored.rows; ++row)
      if (Status status = convertIntegers(
              &rows.bytes[row * storedBytes],
              {rows.type.widthBytes, rows.type.kind == RowType::Kind::Signed},
              {&converted[row * rowBytes], rowBytes}, port.type());
          !status.ok())
        return status.error().within(parts[group.part].name, ": row ",
                                     group.firstRowInFile + row, " of '",
                                     port.name(), "'");
    return converted;
  }

  Result<Cache::Handle> block(const Group &group, const Column &column,
                              uint64_t index) const {
    std::string origin =
        joinText(parts[group.part].key, '\n', group.stored.place, ' ',
                 nameOf(column.port->type()), printShape(column.rowShape),
                 column.port->name(), '\n');
    return cache.get(
        origin + std::to_string(index), origin, 0,
        [&]() -> Result<Cache::Handle> {
          RADDLE_ASSIGN(std::vector<std::byte> bytes, convert(group, column));
          Cache::Handle wanted;
          // Backwards, so that the first to be needed are the last to be
          // evicted.
          for (uint64_t each = (bytes.size() - 1) / Cache::kBlockBytes + 1;
               each-- > 0;) {
            storage::Bytes rest =
                storage::Bytes(bytes).subspan(each * Cache::kBlockBytes);
            RADDLE_ASSIGN(Cache::Handle held,
                          cache.store(origin + std::to_string(each),
                                      rest.first(std::min(
                                          rest.size(), Cache::kBlockBytes))));
            wanted = each == index ? held : wanted;
          }
          return wanted;
        });
  }

  void decodeAhead(const Group &group) const {
    std::lock_guard lock(mutex);
    if (ahead.valid() &&
        ahead.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return;
    // If it fails, so will the read that needs it.
    ahead = std::async(std::launch::async, [this, &group] {
      for (const Column &column : columns)
        std::ignore = block(group, column, 0);
    });
  }

  const storage::ArrowPlugin &plugin;
  Cache &cache;
  std::vector<Part> parts;
  std::vector<Group> groups;
  mutable std::mutex mutex;
  /// It uses the other members, so it is destroyed, and waited for, first.
  mutable std::future<void> ahead;
};
} // namespace

Result<Table> readColumnarTable(const std::string &name,
                                const std::vector<std::string> &files,
                                const Manifest &manifest,
                                const DataOptions &options) {
  RADDLE_ASSIGN(const storage::ArrowPlugin *plugin,
                storage::loadArrowPlugin(name));
  RADDLE_ASSIGN(Cache * cache, Cache::ofProcess());
  auto rows = std::make_unique<ColumnarRows>(*plugin, *cache);
  RADDLE_TRY(rows->open(files));
  if (rows->rowCount == 0)
    return Error(Code::InvalidArgument, name,
                 " has no rows; give it at least one");
  for (const Port *port : dataPortsOf(manifest))
    RADDLE_TRY(rows->addColumn(*port, manifest));
  if (Status status = checkSequenceLength(rows->columns.front(), options);
      !status.ok())
    return status.error().within(name);
  return Table{.columns = rows->columns,
               .rowCount = rows->rowCount,
               .source = std::move(rows)};
}

} // namespace raddle::runtime
