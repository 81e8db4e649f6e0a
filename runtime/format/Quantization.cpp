// Chooses each group's scale and levels. The inner loops run over the columns
// of a block, which are independent, so that they vectorise.

#include "runtime/format/Quantization.h"

#include "runtime/format/Half.h"
#include "runtime/format/Mapping.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace raddle::format {

constexpr int64_t kColumns = QuantizedBlock::kColumns;
using Row = std::array<float, kColumns>;
using Group = std::array<Row, kGroupDepth>;

/// A group below this counts as zeros: its scale would have no finite inverse.
constexpr float kLeastPeak = 0x1p-118F;

static int64_t divideUp(int64_t count, int64_t unit) {
  return (count + unit - 1) / unit;
}

/// The integer nearest to `value` in [low, high]. Halves go to even.
static float nearestLevel(float value, float low, float high) {
  constexpr float kNoFraction = 0x1.8p23F;
  return std::min(std::max(value, low), high) + kNoFraction - kNoFraction;
}

/// Each column's element of greatest magnitude.
static Row peaksOf(const Group &group) {
  Row low = {}, high = {}, peaks;
  for (const Row &row : group)
    for (int64_t i = 0; i < kColumns; ++i) {
      low[i] = std::min(low[i], row[i]);
      high[i] = std::max(high[i], row[i]);
    }
  for (int64_t i = 0; i < kColumns; ++i) {
    float peak = high[i] >= -low[i] ? high[i] : low[i];
    peaks[i] = std::abs(peak) < kLeastPeak ? 0 : peak;
  }
  return peaks;
}

static Row inverses(Row row) {
  for (float &value : row)
    value = value == 0 ? 0 : 1 / value;
  return row;
}

/// The least bf16 scales at which no value exceeds 127.
static Row scalesOfEightBits(const Group &group) {
  Row scales = peaksOf(group);
  for (float &scale : scales) {
    auto bits = std::bit_cast<uint32_t>(std::abs(scale) / 127);
    scale = std::bit_cast<float>((bits + 0xffff) & 0xffff0000);
  }
  return scales;
}

/// Tries several levels for each column's peak, fits a scale to each rounding
/// by least squares, and keeps the one with the least error. A scale may be
/// negative, so that the peak can have level -8, which has no positive twin.
static Row scalesOfFourBits(const Group &group) {
  constexpr float kPeakLevels[] = {7,  -7,    -7.25, -7.5,  -7.75,
                                   -8, -8.25, -8.5,  -8.75, -9};
  Row peaks = peaksOf(group), toUnit = inverses(peaks);
  Row scales = {}, mostExplained = {};
  for (float peakLevel : kPeakLevels) {
    Row products = {}, squares = {};
    for (const Row &row : group)
      for (int64_t i = 0; i < kColumns; ++i) {
        float value = row[i] * toUnit[i];
        float level = nearestLevel(value * peakLevel, -8, 7);
        products[i] += value * level;
        squares[i] += level * level;
      }
    for (int64_t i = 0; i < kColumns; ++i) {
      float fit = products[i] / std::max(squares[i], 1.0F);
      float explained = fit * products[i];
      scales[i] = explained > mostExplained[i] ? fit * peaks[i] : scales[i];
      mostExplained[i] = std::max(mostExplained[i], explained);
    }
  }
  for (float &scale : scales)
    scale = float(BFloat16(scale));
  return scales;
}

static void writeBlock(const Group &group, QuantizedBlock block,
                       std::byte *bytes) {
  bool isNarrow = block.bits == 4;
  Row scales = isNarrow ? scalesOfFourBits(group) : scalesOfEightBits(group);
  std::array<BFloat16, kColumns> stored;
  std::ranges::transform(scales, stored.begin(),
                         [](float scale) { return BFloat16(scale); });
  std::memcpy(bytes, stored.data(), sizeof(stored));

  Row toLevels = inverses(scales);
  auto zero = float(block.zeroLevel());
  float high = zero - 1, low = isNarrow ? -zero : -high;
  for (int64_t line = 0; line < block.lines(); ++line) {
    std::array<uint32_t, kColumns> words = {};
    for (int64_t half = 0; half < 8 / block.bits; ++half)
      for (int64_t byte = 0; byte < kWordDepth; ++byte) {
        const Row &row =
            group[half * kGroupDepth / 2 + line * kWordDepth + byte];
        for (int64_t i = 0; i < kColumns; ++i)
          words[i] |= uint32_t(int32_t(
                          nearestLevel(row[i] * toLevels[i], low, high) + zero))
                      << (8 * byte + 4 * half);
      }
    std::memcpy(bytes + QuantizedBlock::kScaleBytes + line * sizeof(words),
                words.data(), sizeof(words));
  }
}

/// Hands over a matrix as dense f32 matrices of whole panels, from left to
/// right, all of whose elements are finite.
static Status
forEachPiece(const StridedTensor &matrix,
             const std::function<Status(std::span<const float> elements,
                                        int64_t columns)> &visit) {
  // Each piece of a file may touch all its pages, so there are few.
  constexpr size_t kPieceBytes = 1 << 20;
  constexpr size_t kMaxPieces = 64;
  auto pieces = static_cast<int64_t>(
      std::min(matrix.sizeBytes() / kPieceBytes + 1, kMaxPieces));
  int64_t columns = matrix.isEmpty() ? 0 : matrix.shape[1];
  int64_t step = divideUp(columns, pieces * kColumns) * kColumns;
  for (int64_t first = 0; first < columns; first += step) {
    StridedTensor source =
        matrix.slice(1, first, 1, std::min(step, columns - first));
    RADDLE_ASSIGN(StridedTensor piece, source.makeDense());
    if (piece.type != F32) {
      RADDLE_ASSIGN(piece, std::move(piece).cast(F32));
      RADDLE_ASSIGN(piece, piece.makeDense());
    }
    std::span elements(reinterpret_cast<const float *>(piece.data),
                       piece.sizeBytes() / sizeof(float));
    auto isBad = [](float value) { return !std::isfinite(value); };
    if (std::ranges::count_if(elements, isBad) != 0)
      return Error(Code::InvalidArgument,
                   "cannot quantise a weight that holds ",
                   *std::ranges::find_if(elements, isBad),
                   "; mend the weight, or translate without --quantize");
    RADDLE_TRY(visit(elements, piece.shape[1]));
    if (source.file)
      source.file->evict(source.footprint());
  }
  return {};
}

Result<StridedTensor> findRowRanges(const StridedTensor &matrix) {
  int64_t rows = matrix.shape[0];
  float none = matrix.isEmpty() ? 0 : INFINITY;
  std::vector<float> lows(rows, none), highs(rows, -none), reaches(rows);
  RADDLE_TRY(forEachPiece(
      matrix, [&](std::span<const float> elements, int64_t columns) {
        for (int64_t row = 0; row < rows; ++row) {
          auto [low, high] =
              std::ranges::minmax(elements.subspan(row * columns, columns));
          lows[row] = std::min(lows[row], low);
          highs[row] = std::max(highs[row], high);
        }
        return Status();
      }));

  RADDLE_ASSIGN(StridedTensor ranges,
                StridedTensor::allocate(F32, {2, rows}, Shape{0, 1}));
  if (rows == 0)
    return ranges;
  float *centres = reinterpret_cast<float *>(ranges.data);
  float *scales = centres + rows;
  for (int64_t row = 0; row < rows; ++row) {
    bool hasOneSign = lows[row] > 0 || highs[row] < 0;
    centres[row] = hasOneSign ? lows[row] / 2 + highs[row] / 2 : 0;
    reaches[row] =
        std::max(highs[row] - centres[row], centres[row] - lows[row]);
  }
  std::vector<float> sorted = reaches;
  std::ranges::nth_element(sorted, sorted.begin() + rows / 2);
  float typical = sorted[rows / 2];
  constexpr float kLeastScale = 0x1p-16F;
  for (int64_t row = 0; row < rows; ++row) {
    scales[row] = 1;
    while (scales[row] > kLeastScale &&
           reaches[row] < scales[row] / 2 * typical)
      scales[row] /= 2;
  }
  return ranges;
}

/// The group at `top` and `left` of a dense matrix, with zeros past its ends.
static Group readGroup(std::span<const float> elements, int64_t columns,
                       int64_t top, int64_t left, const StridedTensor *ranges) {
  int64_t rows = std::ssize(elements) / columns;
  int64_t width = std::min(kColumns, columns - left);
  Group group = {};
  for (int64_t row = top; row < std::min(top + kGroupDepth, rows); ++row) {
    float centre = 0, toUnit = 1;
    if (ranges) {
      const auto *numbers = reinterpret_cast<const float *>(ranges->data);
      centre = numbers[row];
      toUnit = 1 / numbers[rows + row];
    }
    for (int64_t i = 0; i < width; ++i)
      group[row - top][i] =
          (elements[row * columns + left + i] - centre) * toUnit;
  }
  return group;
}

Status quantizeMatrices(const StridedTensor &matrices, QuantizedBlock block,
                        const StridedTensor *ranges, const ByteSink &sink) {
  if (matrices.isEmpty())
    return {};
  if (matrices.shape.size() > 2) {
    Shape shape(matrices.shape.begin() + 1, matrices.shape.end());
    for (int64_t index = 0; index < matrices.shape[0]; ++index) {
      RADDLE_ASSIGN(StridedTensor part,
                    matrices.slice(0, index, 1, 1).reshape(shape));
      RADDLE_TRY(quantizeMatrices(part, block, ranges, sink));
    }
    return {};
  }

  int64_t groups = divideUp(matrices.shape[0], kGroupDepth);
  std::vector<std::byte> bytes;
  return forEachPiece(matrices, [&](std::span<const float> elements,
                                    int64_t columns) {
    int64_t panels = divideUp(columns, kColumns);
    bytes.resize(panels * groups * block.sizeBytes());
    for (int64_t group = 0; group < groups; ++group)
      for (int64_t panel = 0; panel < panels; ++panel)
        writeBlock(readGroup(elements, columns, group * kGroupDepth,
                             panel * kColumns, ranges),
                   block, &bytes[(panel * groups + group) * block.sizeBytes()]);
    return sink(bytes);
  });
}

} // namespace raddle::format
