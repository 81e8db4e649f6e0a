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

  // The rest is for a safetensors or a token file.
  /// Of the first row, and from one row to the next.
  uint64_t offsetBytes = 0, strideBytes = 0;
  /// Set if the elements are integers that need converting to the port's type.
  std::optional<IntegerType> storedType;
  /// Every row, if they are not in the file.
  std::vector<std::byte> constant;
};

class RowSource {
public:
  virtual ~RowSource() = default;
  /// In the port's type. Errors name the file. Safe on any thread.
  virtual Status read(size_t column, uint64_t row,
                      std::span<std::byte> target) const = 0;
  /// Whether a row may have to be fetched or decoded first.
  virtual bool mayWait() const = 0;
};

struct Table {
  /// In the order of the plan's inputs.
  std::vector<Column> columns;
  uint64_t rowCount = 0;
  bool isOfTokens = false;
  std::unique_ptr<RowSource> source;
};

/// The inputs that come from the data, and not from the job's settings.
std::vector<const format::Port *> dataPortsOf(const format::Manifest &manifest);

/// Nothing if it is dynamic.
std::optional<int64_t> fixedExtent(const format::Manifest &manifest,
                                   const format::Port &port, int dim);

/// The extent of dimension `dim` of those inputs, unless it is dynamic.
std::optional<int64_t> findFixedExtent(const format::Manifest &manifest,
                                       int dim);

/// That extent, or else the one that `option` asks for. Fails if there is
/// neither, or if they differ.
Result<int64_t> chooseExtent(const format::Manifest &manifest, int dim,
                             std::optional<int64_t> asked, const char *option);

/// Rows that are stored as rows are not cut to `--sequence-length`.
Status checkSequenceLength(const Column &first, const DataOptions &options);

/// The rows of Parquet or Arrow `files`, in that order, which `name` stands
/// for. Every error names a file.
Result<Table> readColumnarTable(const std::string &name,
                                const std::vector<std::string> &files,
                                const format::Manifest &manifest,
                                const DataOptions &options);

// These two read only a header, and leave the table with no source.

/// Takes the tensor with each input's name, and ignores the others.
Result<Table> readTensorTable(const format::SafetensorsFile &file,
                              const format::Manifest &manifest,
                              const DataOptions &options);

/// Cuts a .npy file, or a raw one of `options.tokenType`, into sequences.
Result<Table> readTokenTable(std::span<const std::byte> file,
                             const format::Manifest &manifest,
                             const DataOptions &options);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_TABLE_H
