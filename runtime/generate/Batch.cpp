// Flattens chunks, and rounds a batch up to one of a few shapes.

#include "runtime/generate/Batch.h"

#include <bit>
#include <numeric>

namespace raddle::runtime {

/// The least of 1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192... that holds `count`.
static int64_t roundUp(int64_t count) {
  auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
  return power > 32 && count <= power / 4 * 3 ? power / 4 * 3 : power;
}

void Batch::assign(std::span<const Chunk> chunks, const Limits &limits) {
  for (auto *field : {&tokens, &positions, &sequences, &sampled})
    field->clear();
  int64_t rows = 0;
  tableWidth = 0;
  auto extend = [&](int64_t firstPosition) {
    for (int64_t position = firstPosition; positions.size() < tokens.size();
         ++position)
      positions.push_back(position);
    sequences.resize(tokens.size(), rows++);
  };
  for (const Chunk &chunk : chunks) {
    tokens.insert(tokens.end(), chunk.tokens.begin(), chunk.tokens.end());
    extend(chunk.firstPosition);
    if (chunk.isSampled)
      sampled.push_back(std::ssize(tokens) - 1);
    tableWidth = std::max<int64_t>(tableWidth, std::ssize(chunk.pages));
  }

  int64_t paddingPages = 0;
  if (limits.padsBatches) {
    // The padding is a sequence of its own, so it too must suit the model.
    int64_t padding = std::min(roundUp(std::ssize(tokens)), limits.stepTokens) -
                      std::ssize(tokens);
    if (padding > 0 && padding <= limits.contextTokens) {
      tokens.resize(tokens.size() + padding);
      extend(/*firstPosition=*/0);
      paddingPages = limits.pagesFor(padding);
    }
    // So when every request decodes, there are as many of each as of tokens.
    rows = std::min<int64_t>(roundUp(rows), std::ssize(tokens));
    sampled.resize(rows);
    constexpr int64_t kNarrowestTable = 16;
    tableWidth =
        std::min<int64_t>(std::bit_ceil<uint64_t>(std::max(
                              {tableWidth, paddingPages, kNarrowestTable})),
                          limits.pagesFor(limits.contextTokens));
  }
  if (sampled.empty())
    sampled.push_back(0);

  pageTable.assign(rows * tableWidth, 0);
  auto row = pageTable.begin();
  for (const Chunk &chunk : chunks) {
    std::ranges::copy(chunk.pages, row);
    row += tableWidth;
  }
  std::iota(row, row + paddingPages, 0);
}

} // namespace raddle::runtime
