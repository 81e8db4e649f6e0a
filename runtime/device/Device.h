// What the executor needs from the hardware that runs a plan's kernels.

#ifndef RADDLE_RUNTIME_DEVICE_DEVICE_H
#define RADDLE_RUNTIME_DEVICE_DEVICE_H

#include "runtime/format/Recipe.h"

#include <cstddef>
#include <functional>
#include <span>

namespace raddle::runtime {

using HostBytes = std::span<const std::byte>;
/// Memory on the device.
using DeviceBytes = std::span<std::byte>;

/// One call of a kernel; see `CpuKernel` for what the arguments mean.
struct KernelCall {
  const format::Launch &launch;
  int64_t tasks = 0;
  /// For each thread.
  int64_t scratchBytes = 0;
  std::span<void *const> buffers;
  /// The value of each symbol and each size, in this microbatch.
  std::span<const int64_t> symbols;
  std::span<const int64_t> sizes;
};

/// Spreads dense rows, within the device.
struct RowCopy {
  std::byte *target = nullptr;
  size_t targetPitchBytes = 0;
  const std::byte *source = nullptr;
  size_t rowBytes = 0;
  size_t rows = 0;
};

/// What one stretch of steps, with no hook in it, takes and gives.
struct Run {
  enum class Stretch : uint8_t {
    /// Inference, or a training step up to its commit.
    First,
    /// The rest of that step. It finds memory as the first stretch left it.
    Update,
    Evaluation,
  };

  /// With `stretch`, they determine every size, and so every step.
  std::span<const int64_t> symbols;
  Stretch stretch = Stretch::First;
  std::span<const HostBytes> inputs;
  uint64_t arenaBytes = 0;
  uint64_t outputBytes = 0;
  /// Where the host wants the outputs, if it cares.
  std::byte *outputBlock = nullptr;
  /// If not, they need not leave the device.
  bool needsOutputs = true;
};

/// Where kernels find a run's buffers. The arena's contents are undefined.
struct RunMemory {
  std::span<const std::byte *const> inputs;
  std::byte *arena = nullptr;
  std::byte *outputs = nullptr;
};

/// What a benchmark can learn from a device.
struct DeviceReport {
  /// The last run without its transfers, if the device has its own clock.
  std::optional<double> runSeconds;
  /// The kernels that have run because a library refused their call, as sorted
  /// indices into `Manifest.kernels`.
  std::vector<uint32_t> fallbacks;
};

/// A device with one plan's kernels loaded. Memory only grows, so repeating a
/// run allocates nothing.
class Device {
public:
  /// Hands a run's steps, in order, to `launch` and to the communicator.
  using Steps = std::function<Status(const RunMemory &)>;

  virtual ~Device() = default;

  /// Makes the weights one at a time, and says where kernels can read each.
  /// Call it once.
  virtual Result<std::vector<const std::byte *>>
  placeWeights(std::span<const format::Recipe> weights) = 0;

  /// Zeroed memory that lasts as long as the device. Call it at most once.
  virtual Result<std::byte *> placeVariables(uint64_t sizeBytes) = 0;
  static constexpr uint64_t kVariableAlignmentBytes = 256;
  /// These move variables between runs, and are complete when they return.
  virtual Status write(std::byte *target, const format::Recipe &values) = 0;
  virtual Status read(const std::byte *source, std::span<std::byte> target) = 0;

  /// Finishes the run, and returns the outputs in host memory that is valid
  /// until the next one. Fails with the fault of the earliest launch that had
  /// one. A device that remembers the steps for these symbols skips `steps`.
  virtual Result<std::byte *> run(const Run &run, const Steps &steps) = 0;

  /// Only for `Steps`. Every task runs once, now or later, after the launches
  /// before it.
  virtual Status launch(const KernelCall &call) = 0;

  /// Only for `Steps`, and in order with the launches.
  virtual Status copyRows(const RowCopy &copy) = 0;
  Status copy(DeviceBytes target, const std::byte *source) {
    return copyRows({target.data(), target.size(), source, target.size(), 1});
  }

  // What follows is only for the `Steps` of a plan that `needsHost`.

  /// Memory apart from the arena, with undefined contents. It lasts until the
  /// next call for the same `index`.
  virtual Result<std::byte *> reserveSegment(size_t index,
                                             uint64_t sizeBytes) = 0;
  virtual Status fill(std::byte *target, HostBytes element, size_t count) = 0;
  /// Puts the steps so far before anything else on the stream of `site`.
  virtual Status submit() { return {}; }
  /// Finishes the steps so far, after which `read` may be called.
  virtual Status await() { return {}; }
  /// Where a plug-in does its work.
  struct Site {
    int ordinal = -1;
    void *stream = nullptr;
  };
  virtual Site site() const { return {}; }
  /// Shares the numbers below `count` among the host's threads.
  virtual void
  share(int64_t count,
        const std::function<void(int64_t first, int64_t end)> &body) {
    body(0, count);
  }

  /// Whether `Steps` only records work, which runs afterwards.
  virtual bool defersSteps() const { return false; }

  virtual DeviceReport report() const { return {}; }
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_DEVICE_H
