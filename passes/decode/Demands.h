// Proves that a model is causal, by tracing its logits back to its tokens.

#ifndef RADDLE_PASSES_DECODE_DEMANDS_H
#define RADDLE_PASSES_DECODE_DEMANDS_H

#include "passes/decode/Masks.h"
#include "passes/decode/Picks.h"

namespace raddle::decode {

/// The sizes of one step of generation.
struct StepSizes {
  explicit StepSizes(MLIRContext *context);

  Size tokens, sequences, pages, samples;
  /// The positions that a row of the page table has room for.
  Size keys;
};

/// One part of a tensor that the step needs, and how it is made.
struct Demand {
  enum class Way : uint8_t {
    Input,   ///< It is the run's tokens.
    Count,   ///< It is the picked indices themselves.
    Rebuild, ///< By the same operation, on `needs`.
    LookUp,  ///< From the whole tensor, which is a table.
    Sample,  ///< From the part for all the run's tokens.
    Attend,  ///< By cached attention, on `needs`; `mask` says what it sees.
  };

  Picks picks;
  Way way = Way::Rebuild;
  SmallVector<Need> needs = {};
  Mask mask = {};
};

/// The demands on each tensor. One that is made from another comes before it.
using Demands = DenseMap<Value, SmallVector<Demand, 1>>;

/// The picks of a tensor of (batch, position, ...) for the tokens or samples.
Picks pickRows(Value tensor, Along along, const StepSizes &sizes);
/// `picks`, with all the tokens in place of the samples.
Picks forAllTokens(Picks picks, const StepSizes &sizes);

/// Throws a `Refusal` unless a position's logits follow from its own token and
/// position, and from the keys and values of its sequence up to it.
Demands traceLogits(Value logits, const Prompt &prompt, const StepSizes &sizes);

} // namespace raddle::decode

#endif // RADDLE_PASSES_DECODE_DEMANDS_H
