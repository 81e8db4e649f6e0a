// Cuts any box out of a tensor that is stored as other boxes.

#ifndef RADDLE_RUNTIME_CHECKPOINT_TILING_H
#define RADDLE_RUNTIME_CHECKPOINT_TILING_H

#include "runtime/checkpoint/Piece.h"
#include "runtime/format/Recipe.h"

namespace raddle::checkpoint {

/// A stored box, and its elements.
struct Tile {
  Box box;
  format::Recipe elements;
};

/// The elements of `box`, as `type`. The tiles, of the box's rank, may lie in
/// any pattern. Fails with `Corrupt`, naming an element, unless they hold each
/// one of the box exactly once.
Result<format::Recipe> assemble(std::span<const Tile> tiles, const Box &box,
                                format::ElementType type);

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_TILING_H
