// The manifest's table of integer expressions.

#ifndef RADDLE_RUNTIME_FORMAT_SIZES_H
#define RADDLE_RUNTIME_FORMAT_SIZES_H

#include "runtime/format/Plan.pb.h"
#include "runtime/format/Status.h"

#include <span>
#include <vector>

namespace raddle::format {

/// Fills `values` with the value of each size, given that of each symbol. Fails
/// on overflow. The manifest must be valid, as it must for all of this file.
Status evaluateSizes(const Manifest &manifest, std::span<const int64_t> symbols,
                     std::span<int64_t> values);

/// Nothing unless `size` is a constant.
std::optional<int64_t> constantOf(const Manifest &manifest, uint32_t size);

/// The kinds of symbol that a size depends on.
struct Dependence {
  bool onInputs = false;
  bool onMicrobatch = false;
  /// On their values, through a bind. That counts as `onInputs` too.
  bool onData = false;
};
/// One for each size.
std::vector<Dependence> dependencesOf(const Manifest &manifest);

/// Whether the shape of an output is known only once the run has bound it.
bool hasLateOutputs(const Manifest &manifest);

/// The value of each symbol on `rank`: its coordinates, and 0 for the others.
std::vector<int64_t> symbolsOnRank(const Manifest &manifest, int rank);

/// The coordinate of `rank` on `axis` of the mesh.
int coordinateOf(const Manifest &manifest, int rank, uint32_t axis);

/// Such as "2 * (seq - 1)".
std::string printSize(const Manifest &manifest, uint32_t size);

/// The symbols that `size` depends on, in order.
std::vector<uint32_t> symbolsOf(const Manifest &manifest, uint32_t size);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_SIZES_H
