// A data file, seen as rows with a column for each of the model's inputs.

#ifndef RADDLE_RUNTIME_DATA_TABLE_H
#define RADDLE_RUNTIME_DATA_TABLE_H

#include "runtime/data/Integers.h"
#include "runtime/format/Safetensors.h"

#include <memory>

namespace raddle::runtime {

/// What a token file gives to an input called `labels`.
enum class Labels : uint8_t { Same, Next };

struct DataOptions {
  /// For what the plan leaves dynamic.
  std::optional<int64_t> batchSize;
  std::optional<int64_t> sequenceLength;
  /// For a token file.
  std::optional<IntegerType> tokenType;
  std::optional<Labels> labels;
};

struct Column {
  const format::Port *port = nullptr;
  format::Shape rowShape;
  /// The first row. It may be unaligned.
  const std::byte *data = nullptr;
  /// From one row to the next; 0 if all are the same.
  uint64_t strideBytes = 0;
  /// Set if the elements are integers that need converting to the port's type.
  std::optional<IntegerType> storedType;
};

struct Table {
  /// In the order of the plan's inputs.
  std::vector<Column> columns;
  uint64_t rowCount = 0;
  bool isOfTokens = false;
  /// Keeps the columns' bytes alive.
  std::vector<std::shared_ptr<const void>> owners;
};

/// The inputs that come from the data, and not from the job's settings.
std::vector<const format::Port *> dataPortsOf(const format::Manifest &manifest);

/// The extent of dimension `dim` of those inputs, unless it is dynamic.
std::optional<int64_t> findFixedExtent(const format::Manifest &manifest,
                                       int dim);

/// That extent, or else the one that `option` asks for. Fails if there is
/// neither, or if they differ.
Result<int64_t> chooseExtent(const format::Manifest &manifest, int dim,
                             std::optional<int64_t> asked, const char *option);

/// Takes the tensor with each input's name, and ignores the others.
Result<Table> readTensorTable(format::SafetensorsFile file,
                              const format::Manifest &manifest,
                              const DataOptions &options);

/// Cuts a .npy file, or a raw one of `options.tokenType`, into sequences.
Result<Table> readTokenTable(format::Mapping file,
                             const format::Manifest &manifest,
                             const DataOptions &options);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_TABLE_H
