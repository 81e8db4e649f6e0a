// Describes how to make a weight from bytes that are stored elsewhere.

#ifndef RADDLE_RUNTIME_FORMAT_RECIPE_H
#define RADDLE_RUNTIME_FORMAT_RECIPE_H

#include "runtime/format/StridedTensor.h"

#include <functional>
#include <memory>

namespace raddle::format {

using ByteSink = std::function<Status(std::span<const std::byte>)>;

/// An immutable tree of operations over sources; cheap to copy. Building one
/// reads nothing. An operation that does not fit its operand gives a recipe
/// whose `check` says why, and that cannot be run.
class Recipe {
public:
  /// Element `i` is at `offsetBytes + dot(i, strides) * widthBytes(type)`.
  /// Strides may be 0 or overlap, and the offset need not be aligned.
  static Recipe file(std::string path, uint64_t offsetBytes, ElementType type,
                     Shape shape, std::vector<int64_t> strides);
  /// Keeps a copy of `data`, which is dense and row-major.
  static Recipe bytes(std::span<const std::byte> data, ElementType type,
                      Shape shape);
  /// Refers to `data`, which must outlive the recipe and what it makes. `file`
  /// is the mapped file that holds it, if one does.
  static Recipe view(std::span<const std::byte> data,
                     const Mapping *file = nullptr);
  static Recipe concat(std::vector<Recipe> parts, int64_t dim);

  Recipe reshape(Shape newShape) const;
  /// Dimension `i` of the result is dimension `permutation[i]` of this one.
  Recipe transpose(std::vector<int64_t> permutation) const;
  /// Takes `extent` indices along `dim`. `step` may be negative.
  Recipe slice(int64_t dim, int64_t start, int64_t step, int64_t extent) const;
  /// As NumPy does: adds leading dimensions and stretches those of extent 1.
  Recipe broadcast(Shape newShape) const;
  /// Floats round to nearest even, and become integers by truncation with
  /// saturation (NaN gives 0). Integers wrap. Anything but 0 is true.
  Recipe cast(ElementType newType) const;
  /// For a matrix of floats, an F32 `[2, rows]` of centres and scales that make
  /// `(row - centre) / scale` about as wide for every row, or leave it alone.
  /// Only a row of one sign is moved, and scales are powers of two up to 1.
  Recipe rowRanges() const;
  /// Matrices of floats, as the blocks of QuantizedBlock.h. One matrix may be
  /// taken relative to its `rowRanges`. Both fail on a float that is not
  /// finite.
  Recipe quantize(int64_t bits, const Recipe *ranges = nullptr) const;

  ElementType type() const;
  const Shape &shape() const;
  uint64_t sizeBytes() const;
  /// Fails if an operation does not fit its operand. Reads nothing.
  Status check() const;

  /// The whole tensor, dense and row-major. One that lies so in its source is
  /// not copied.
  Result<StridedTensor> materialize() const;

  /// Hands the tensor's dense row-major bytes to `sink`, in pieces. Reshapes,
  /// transposes, slices and broadcasts share one copy. A large view of a file,
  /// or a join of such along the first dimension, is never in memory whole.
  Status stream(const ByteSink &sink) const;

  struct Node;

private:
  explicit Recipe(std::shared_ptr<const Node> node) : node(std::move(node)) {}
  static Recipe make(Node node, bool isValid, const char *requirement);

  std::shared_ptr<const Node> node;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_RECIPE_H
