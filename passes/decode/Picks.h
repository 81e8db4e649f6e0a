// The part of a tensor that a step of generation needs, and what that needs of
// an operation's operands.

#ifndef RADDLE_PASSES_DECODE_PICKS_H
#define RADDLE_PASSES_DECODE_PICKS_H

#include "passes/decode/Prompt.h"

namespace raddle::decode {

/// What takes the place of an axis, and which of its indices are wanted.
enum class Along : uint8_t {
  Batch,   ///< One index, and it must not matter which.
  Tokens,  ///< The position of each token of the run.
  Samples, ///< The position of each sampled token.
  Keys,    ///< Each position that the page table has room for.
  Fixed,   ///< 0, 1, 2, ...
};

/// Some indices along one axis of a tensor. An axis is a dimension, or a part
/// of one that a reshape has merged with others.
struct Pick {
  Along along;
  /// How many indices there are.
  Size count;
  int64_t dim;
  Size extent;
  /// How far apart the axis's neighbours are within the dimension.
  Size stride;
  /// Index `i` of `along` stands for `start + i * step` of the axis.
  int64_t start = 0, step = 1;

  bool operator==(const Pick &) const = default;
};

/// Along any other axis, all is wanted.
using Picks = SmallVector<Pick, 2>;

/// The whole of dimension `dim`, as an axis.
Pick pickDim(Along along, Size count, Value tensor, int64_t dim);
const Pick *findPick(const Picks &picks, Along along);

/// The shape of the picked part. Throws a `Refusal` if the prompt's sizes are
/// left in it.
Shape pickedShape(Value tensor, const Picks &picks);

/// What an operation needs of one operand.
struct Need {
  Picks picks;
  /// Set for an index of a gather or a scatter that only counts along this
  /// dimension, and so keeps each row to itself. It counts the picked rows.
  std::optional<int64_t> countedDim;
};

/// What the `picks` of the result of `op` need of each operand. Throws a
/// `Refusal` if one picked index depends on others.
SmallVector<Need> pickOperands(Operation *op, const Picks &picks,
                               const Prompt &prompt);

/// Refuses an operation by which the indices along `along` meet.
Refusal refuseMixing(Operation *op, Along along);
/// Refuses an operation whose values follow from `size`.
Refusal refuseSize(Operation *op, Size size);

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_PICKS_H
