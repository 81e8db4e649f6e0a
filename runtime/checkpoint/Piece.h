// The parts into which ranks divide a model's state.

#ifndef RADDLE_RUNTIME_CHECKPOINT_PIECE_H
#define RADDLE_RUNTIME_CHECKPOINT_PIECE_H

#include "runtime/format/Tensor.h"

namespace raddle::checkpoint {

/// `Variable::TENSOR`, `FIRST_MOMENT` or `SECOND_MOMENT`.
using Kind = format::Variable::Kind;

/// The elements from `start` to `start + shape`. It may be empty.
struct Box {
  format::Shape start;
  format::Shape shape;

  static Box whole(const format::Shape &shape) {
    return {format::Shape(shape.size()), shape};
  }
  bool isEmpty() const;
  bool liesWithin(const format::Shape &tensorShape) const;
  /// Whether the two have an element in common.
  bool overlaps(const Box &other) const;
};

/// A box of a logical tensor, or of one of its moments.
struct Piece {
  /// An index into `Training.tensors`.
  uint32_t tensor = 0;
  Kind kind = format::Variable::TENSOR;
  Box box;
  format::ElementType type = format::F32;
};

/// The piece's name in a shard, such as "first_moment@128,0:wte.weight".
std::string entryNameOf(const Piece &piece, std::string_view tensorName);

struct EntryName {
  Kind kind;
  format::Shape start;
  std::string tensorName;
};
std::optional<EntryName> parseEntryName(std::string_view name);

/// "tensor", "first_moment" or "second_moment".
std::string_view nameOf(Kind kind);

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_PIECE_H
