// Tells the kinds of data file apart, and gathers rows into batches.

#include "runtime/data/Dataset.h"

#include "runtime/data/Npy.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

static Result<Table> readTable(const std::string &path,
                               const Manifest &manifest,
                               const DataOptions &options) {
  RADDLE_ASSIGN(Mapping file, Mapping::ofFile(path));
  Result<SafetensorsFile> tensors = SafetensorsFile::open(path);
  // A damaged safetensors file must not be taken for tokens.
  if (!tensors.ok() && path.ends_with(".safetensors"))
    return tensors.error();
  if (path.ends_with(".npy") && !isNpy(file.bytes()))
    return Error(Code::Corrupt, path,
                 ": not a .npy file; write it with numpy.save");
  Result<Table> table =
      tensors.ok() ? readTensorTable(*std::move(tensors), manifest, options)
                   : readTokenTable(std::move(file), manifest, options);
  if (!table.ok())
    return table.error().within(path);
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
  dataset.path = path;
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
  for (uint64_t place = 0; place < batchRows(); ++place) {
    uint64_t row = order.rowAt(position + place);
    for (size_t index = 0; const Column &column : table.columns) {
      std::span<std::byte> rows = batch.storage[index++];
      size_t rowBytes = rows.size() / batchRows();
      std::span<std::byte> target = rows.subspan(place * rowBytes, rowBytes);
      const std::byte *source = column.data + row * column.strideBytes;
      if (!column.storedType)
        std::copy_n(source, rowBytes, target.data());
      else if (Status status = convertIntegers(source, *column.storedType,
                                               target, column.port->type());
               !status.ok())
        return status.error().within(path, ": row ", row, " of '",
                                     column.port->name(), "'");
    }
  }
  return {};
}

} // namespace raddle::runtime
