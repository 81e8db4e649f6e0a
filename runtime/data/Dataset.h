// The batches that a data file gives to a training plan.

#ifndef RADDLE_RUNTIME_DATA_DATASET_H
#define RADDLE_RUNTIME_DATA_DATASET_H

#include "runtime/data/RowOrder.h"
#include "runtime/data/Table.h"

namespace raddle::runtime {

/// One global batch: a tensor for each of the plan's `DATA` inputs.
struct TrainingBatch {
  /// They last as long as the batch and its data set.
  std::vector<format::TensorView> tensors;
  std::vector<std::vector<std::byte>> storage;
};

/// Its files must not change while it is open, but may move within a mount.
class Dataset {
public:
  /// `path` may be a URI: of a safetensors, token, Parquet or Arrow file, or a
  /// folder of the last two. Every error about a file names it. `manifest` must
  /// outlive the data set.
  static Result<Dataset> open(const std::string &path,
                              const format::Manifest &manifest,
                              const DataOptions &options);

  uint64_t rowCount() const { return table.rowCount; }
  uint64_t batchRows() const { return shapes.front().front(); }
  /// The positions in a batch, padding included; or its rows, if the model's
  /// first input is no matrix of integers.
  uint64_t batchTokens() const;
  bool isTokenFile() const { return table.isOfTokens; }

  /// Fills `batch` with the rows that follow the first `position` of `order`.
  /// Safe on any thread.
  Status read(const RowOrder &order, uint64_t position,
              TrainingBatch &batch) const;

private:
  Dataset() = default;

  Table table;
  /// Of each column's batch.
  std::vector<format::Shape> shapes;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_DATASET_H
