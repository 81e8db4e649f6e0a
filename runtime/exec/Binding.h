// The values that a plan's symbols and sizes take for one set of inputs.

#ifndef RADDLE_RUNTIME_EXEC_BINDING_H
#define RADDLE_RUNTIME_EXEC_BINDING_H

#include "runtime/format/Status.h"
#include "runtime/format/Tensor.h"

namespace raddle::runtime {

/// No one buffer is larger. Sums of such sizes are far from overflowing.
constexpr int64_t kMaxBufferBytes = int64_t{1} << 46;
constexpr uint64_t kBufferAlignmentBytes = 64;

/// The inputs or the outputs, laid end to end in one block.
struct PortBlock {
  struct Entry {
    format::Shape shape;
    uint64_t offsetBytes = 0;
    uint64_t sizeBytes = 0;
  };
  std::vector<Entry> entries;
  uint64_t sizeBytes = 0;
};

/// Binding again allocates nothing, and neither does assigning.
class Binding {
public:
  /// `manifest` must be valid, and outlive the binding.
  Binding(const format::Manifest &manifest, int rank);

  /// Checks the names, types and shapes of `tensors`, which may come in any
  /// order, and then the guards.
  Status bindInputs(std::span<const format::TensorView> tensors);
  /// Adopts the `symbols()` of another rank, but keeps this rank's coordinates.
  Status bindSymbols(std::span<const int64_t> values);

  /// Gives a symbol the value that a `Bind` step has read, and checks the
  /// guards that were waiting for it.
  Status bindData(uint32_t symbol, int64_t value);
  void unbind(uint32_t symbol) { isPending[symbol] = true; }

  /// For a plan that generates. It holds for every binding that follows.
  void setCachePages(int64_t pages);
  /// 0 if the plan has no cache.
  int64_t cachePages() const;

  /// Gives meaning only to the sizes that do not depend on the inputs.
  Status bindCoordinates() { return evaluateAt(0); }
  /// Gives the sizes their values in that microbatch. Binding selects the
  /// first.
  Status selectMicrobatch(uint32_t index);
  uint32_t microbatch() const { return selected; }

  /// The tensors of the last `bindInputs`, in the plan's order.
  std::span<const format::TensorView> tensors() const { return ordered; }
  std::span<const int64_t> symbols() const { return symbolValues; }
  std::span<const int64_t> sizes() const { return sizeValues; }
  int64_t size(uint32_t index) const { return sizeValues[index]; }
  /// A size that counts tasks, bytes or elements, and so cannot be negative or
  /// absurdly large.
  Result<int64_t> count(uint32_t index) const;
  const PortBlock &inputs() const { return inputBlock; }
  const PortBlock &outputs() const { return outputBlock; }

private:
  Status orderByName(std::span<const format::TensorView> tensors);
  Status checkElements() const;
  Status solveSymbols();
  Status evaluateAt(uint32_t microbatch);
  void unbindAll();
  Status checkExtents() const;
  Status checkGuards() const;
  Status layOutPorts();
  /// Says which inputs gave the symbols of `size` their values.
  std::string explain(uint32_t size) const;

  const format::Manifest *manifest;
  uint32_t selected = 0;
  std::vector<format::TensorView> ordered;
  std::vector<int64_t> symbolValues;
  std::vector<int64_t> sizeValues;
  /// For each symbol, and for each size: whether it is waiting for a bind.
  std::vector<bool> isPending;
  std::vector<bool> isSizePending;
  PortBlock inputBlock;
  PortBlock outputBlock;
};

/// Such as "f32[batch, 768]".
std::string printPortType(const format::Manifest &manifest,
                          const format::Port &port);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_EXEC_BINDING_H
