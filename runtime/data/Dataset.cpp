// Tells the kinds of data apart, and gathers rows into batches.

#include "runtime/data/Dataset.h"

#include "runtime/data/Npy.h"
#include "runtime/storage/File.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

/// Rows that may have to be fetched are read by so many threads.
constexpr uint64_t kMaxReaders = 16;

namespace {
/// The rows of a safetensors or a token file, each at its column's offset.
class FlatRows final : public RowSource {
public:
  FlatRows(std::unique_ptr<storage::File> file, const Table &table)
      : file(std::move(file)), columns(table.columns) {}

  Status read(size_t index, uint64_t row,
              std::span<std::byte> target) const override {
    const Column &column = columns[index];
    if (!column.constant.empty()) {
      std::ranges::copy(column.constant, target.data());
      return {};
    }
    uint64_t offset = column.offsetBytes + row * column.strideBytes;
    if (!column.storedType)
      return file->read(offset, target);
    size_t storedWidth = column.storedType->widthBytes,
           width = widthBytes(column.port->type());
    std::array<std::byte, 16 << 10> stored;
    for (; !target.empty(); offset += stored.size()) {
      size_t count =
          std::min(target.size() / width, stored.size() / storedWidth);
      RADDLE_TRY(file->read(offset, {stored.data(), count * storedWidth}));
      if (Status status =
              convertIntegers(stored.data(), *column.storedType,
                              target.first(count * width), column.port->type());
          !status.ok())
        return status.error().within(file->name(), ": row ", row, " of '",
                                     column.port->name(), "'");
      target = target.subspan(count * width);
    }
    return {};
  }

  bool mayWait() const override { return !file->isLocal(); }

private:
  std::unique_ptr<storage::File> file;
  std::vector<Column> columns;
};
} // namespace

static bool hasColumnarName(std::string name) {
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return std::ranges::any_of(
      std::array{".parquet", ".parq", ".pq", ".arrow", ".arrows", ".feather"},
      [&](const char *suffix) { return name.ends_with(suffix); });
}

/// Writers keep what is unfinished, and their notes, under names that start
/// with a dot or an underscore.
static Result<std::vector<std::string>> listParts(const std::string &folder) {
  RADDLE_ASSIGN(std::vector<storage::Entry> files, storage::listFiles(folder));
  std::vector<std::string> names;
  for (const storage::Entry &file : files)
    if (std::string path = "/" + file.name; hasColumnarName(path) &&
                                            path.find("/.") == path.npos &&
                                            path.find("/_") == path.npos)
      names.push_back(storage::join(folder, file.name));
  if (names.empty() && !files.empty())
    return Error(
        Code::InvalidArgument, folder,
        " is a folder with no .parquet or .arrow file; name one of its files");
  return names;
}

static Result<Table> readTable(const std::string &path,
                               const Manifest &manifest,
                               const DataOptions &options) {
  RADDLE_ASSIGN(std::optional<storage::Found> found, storage::find(path));
  if (!found) {
    RADDLE_ASSIGN(std::vector<std::string> parts, listParts(path));
    if (!parts.empty())
      return readColumnarTable(path, parts, manifest, options);
  }
  RADDLE_ASSIGN(auto file, storage::File::open(path));
  RADDLE_ASSIGN(Mapping outline, file->outline());
  std::string_view head(reinterpret_cast<const char *>(outline.data()),
                        outline.sizeBytes());
  std::string name = storage::baseNameOf(path);
  if (hasColumnarName(name) ||
      (!options.tokenType &&
       (head.starts_with("PAR1") || head.starts_with("ARROW1"))))
    return readColumnarTable(path, {path}, manifest, options);

  RADDLE_ASSIGN(Mapping again, file->outline());
  Result<SafetensorsFile> tensors =
      SafetensorsFile::open(std::move(again), path);
  // A damaged safetensors file must not be taken for tokens.
  if (!tensors.ok() && name.ends_with(".safetensors"))
    return tensors.error();
  if (name.ends_with(".npy") && !isNpy(outline.bytes()))
    return Error(Code::Corrupt, path,
                 ": not a .npy file; write it with numpy.save");
  Result<Table> table =
      tensors.ok() ? readTensorTable(*tensors, manifest, options)
                   : readTokenTable(outline.bytes(), manifest, options);
  if (!table.ok())
    return table.error().within(path);
  table->source = std::make_unique<FlatRows>(std::move(file), *table);
  return table;
}

Result<Dataset> Dataset::open(const std::string &path, const Manifest &manifest,
                              const DataOptions &options) {
  std::vector<const Port *> ports = dataPortsOf(manifest);
  if (ports.empty())
    return Error(Code::Unsupported, "the model takes no inputs to train on");
  for (const Port *port : ports)
    if (port->shape().empty())
      return Error(Code::Unsupported, "the input '", port->name(),
                   "' is a scalar, so it has no rows; export the model with "
                   "the batch as the first dimension of every input");
  RADDLE_ASSIGN(
      int64_t batchSize,
      chooseExtent(manifest, /*dim=*/0, options.batchSize, "--batch-size"));
  Dataset dataset;
  RADDLE_ASSIGN(dataset.table, readTable(path, manifest, options));
  for (const Column &column : dataset.table.columns) {
    Shape &shape = dataset.shapes.emplace_back(column.rowShape);
    shape.insert(shape.begin(), batchSize);
    RADDLE_TRY(checkFitsInMemory(
        denseSizeBytes(column.port->type(), shape).value_or(INT64_MAX)));
  }
  return dataset;
}

uint64_t Dataset::batchTokens() const {
  const Column &first = table.columns.front();
  bool hasTokens = first.rowShape.size() == 1 && !isFloat(first.port->type());
  return batchRows() * (hasTokens ? first.rowShape.front() : 1);
}

Status Dataset::read(const RowOrder &order, uint64_t position,
                     TrainingBatch &batch) const {
  for (size_t index = batch.tensors.size(); index < shapes.size(); ++index) {
    const Port &port = *table.columns[index].port;
    batch.storage.emplace_back(*denseSizeBytes(port.type(), shapes[index]));
    batch.tensors.push_back(
        {port.name(), port.type(), shapes[index], batch.storage.back()});
  }
  uint64_t readers = table.source->mayWait() && order.seed
                         ? std::min(batchRows(), kMaxReaders)
                         : 1;
  auto readShare = [&](uint64_t reader) -> Status {
    for (uint64_t place = reader; place < batchRows(); place += readers)
      for (size_t index = 0; index < shapes.size(); ++index) {
        std::span<std::byte> rows = batch.storage[index];
        size_t rowBytes = rows.size() / batchRows();
        RADDLE_TRY(
            table.source->read(index, order.rowAt(position + place),
                               rows.subspan(place * rowBytes, rowBytes)));
      }
    return {};
  };
  std::vector<std::future<Status>> others;
  for (uint64_t reader = 1; reader < readers; ++reader)
    others.push_back(std::async(std::launch::async, readShare, reader));
  RADDLE_TRY(readShare(0));
  for (std::future<Status> &other : others)
    RADDLE_TRY(other.get());
  return {};
}

} // namespace raddle::runtime
