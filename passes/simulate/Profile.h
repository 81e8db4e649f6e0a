// What a model's forward pass does, as far as its cost is concerned.
//
// A profile holds for any numbers of ranks along the axes that it splits over.

#ifndef RADDLE_PASSES_SIMULATE_PROFILE_H
#define RADDLE_PASSES_SIMULATE_PROFILE_H

#include "passes/simulate/Amount.h"
#include "passes/simulate/Network.h"

namespace raddle::simulate {

/// `batch` products of a (rows, depth) matrix and a (depth, columns) one.
struct Product {
  Amount batch, rows, columns, depth;
  double elementBytes = 4;
  bool hasWeights = false;
  bool trainsLhs = false, trainsRhs = false;
  /// The matrices among which the rows are dealt, evenly as far as is known.
  Amount experts = Amount(1);
  /// Of each element on the right, if that is quantised, or else 0.
  double quantizedBytes = 0;
};

struct Attention {
  /// `heads` counts those of all the rows of the batch.
  Amount heads, queries, keys;
  double headSize = 0;
  double elementBytes = 4;
  /// Its operands and its result.
  Amount bytes;
  bool isCausal = false;
};

/// The operations that are neither of those, and which memory mostly bounds.
struct Sweeps {
  Amount bytes;
  double kernels = 0;
};

struct Exchange {
  Collective kind;
  Axis axis;
  /// Of the tensor that is whole along `axis`.
  Amount bytes;
};

/// The work between two neighbouring places where a pipeline may be cut.
struct Block {
  std::vector<Product> products;
  std::vector<Attention> attentions;
  Sweeps compiled, eager;
  Amount sweepFlops;
  std::vector<Exchange> exchanges;

  /// It is one of the model's layers, and not what comes before or after them.
  bool isLayer = false;
  bool hasBackward = false;

  /// What comes from the blocks before, and what goes to those after.
  Amount inputBytes, outputBytes;
  /// For the backward pass, without recomputation and with the selective kind.
  Amount keptBytes, selectivelyKeptBytes;
  /// What each operation reads and writes.
  std::vector<Amount> footprints;
  /// The keys and values that generation keeps.
  Amount cacheBytes;

  /// The weights that no other segment uses.
  Amount trainedElements, frozenBytes;
  /// The part of `trainedElements` that `ep` splits.
  Amount expertElements;
  /// The elements that train in those that others use too.
  Amount sharedTrainedElements;
};

struct SharedWeight {
  Amount trainedElements, frozenBytes;
  /// In ascending order.
  std::vector<int> segments;
};

struct Profile {
  std::vector<Block> blocks;
  /// The model, as a run of indices into `blocks`.
  std::vector<int> segments;
  std::vector<SharedWeight> sharedWeights;
  /// The most that a layer has.
  int64_t experts = 1;
};

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_PROFILE_H
