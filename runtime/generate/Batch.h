// The inputs of one run of a plan that generates.

#ifndef RADDLE_RUNTIME_GENERATE_BATCH_H
#define RADDLE_RUNTIME_GENERATE_BATCH_H

#include "runtime/generate/Limits.h"

#include <span>
#include <vector>

namespace raddle::runtime {

/// Tokens that follow each other in one sequence.
struct Chunk {
  std::span<const int64_t> tokens;
  int64_t firstPosition = 0;
  /// The sequence's row of the page table.
  std::span<const int64_t> pages;
  /// Whether the logits of the last token are wanted.
  bool isSampled = false;
};

/// Plan.proto says what the fields mean.
struct Batch {
  /// Lays out `chunks`, in order. Any padding follows them, in every field.
  void assign(std::span<const Chunk> chunks, const Limits &limits);

  std::vector<int64_t> tokens;
  std::vector<int64_t> positions;
  std::vector<int64_t> sequences;
  std::vector<int64_t> pageTable;
  int64_t tableWidth = 0;
  std::vector<int64_t> sampled;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_BATCH_H
