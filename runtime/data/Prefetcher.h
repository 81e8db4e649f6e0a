// Reads the next batch while the last one is in use.

#ifndef RADDLE_RUNTIME_DATA_PREFETCHER_H
#define RADDLE_RUNTIME_DATA_PREFETCHER_H

#include "runtime/data/Dataset.h"

#include <future>

namespace raddle::runtime {

class Prefetcher {
public:
  /// Starts after the first `position` rows of `order`. `dataset` must outlive
  /// the prefetcher.
  Prefetcher(const Dataset &dataset, RowOrder order, uint64_t position)
      : dataset(dataset), order(order), position(position) {
    readAhead();
  }
  Prefetcher(Prefetcher &&) = delete;

  /// The batch lasts until the next call.
  Result<std::span<const format::TensorView>> next() {
    Status status = reading.get();
    std::swap(current, coming);
    position += dataset.batchRows();
    readAhead();
    RADDLE_TRY(status);
    return current.tensors;
  }

private:
  void readAhead() {
    reading = std::async(std::launch::async, [this] {
      return dataset.read(order, position, coming);
    });
  }

  const Dataset &dataset;
  RowOrder order;
  /// That of `coming`.
  uint64_t position;
  TrainingBatch current;
  TrainingBatch coming;
  /// It uses the other members, so it is destroyed, and waited for, first.
  std::future<Status> reading;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATA_PREFETCHER_H
