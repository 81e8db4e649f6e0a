// Validates a manifest.

#include "runtime/format/Manifest.h"

#include "runtime/format/ElementType.h"
#include "runtime/format/PlanLayout.h"

#include <algorithm>
#include <set>

namespace raddle::format {
namespace {
template <typename T> using List = google::protobuf::RepeatedPtrField<T>;

constexpr uint64_t kMaxDevices = 1 << 20;

/// Remembers the first problem. No check follows an index, so later checks are
/// safe after an earlier one has failed.
class Validator {
public:
  Validator(const Manifest &manifest, uint64_t blobsEndBytes)
      : manifest(manifest), blobsEndBytes(blobsEndBytes) {}

  Status run() {
    checkSizes();
    checkSymbols();
    checkPorts(manifest.inputs());
    checkPorts(manifest.outputs());
    checkMesh();
    checkBlobs();
    checkCode();
    checkAllocations();
    checkSteps(manifest.program().steps(), {});
    require(pendingCollectives == 0, "a collective is never waited for");
    return status;
  }

private:
  /// For each `ITERATION` buffer in scope, whether it may be written.
  using Slots = std::vector<bool>;

  template <typename... Pieces>
  bool require(bool holds, const Pieces &...pieces) {
    if (!holds && status.ok())
      status = Error(Code::Corrupt, pieces...);
    return holds;
  }

  bool checkIndex(const char *what, uint64_t index, uint64_t count) {
    return require(index < count, what, " ", index,
                   " is used where there are only ", count);
  }

  void checkSize(uint32_t size) {
    checkIndex("size", size, manifest.sizes_size());
  }

  void checkSizes() {
    uint64_t earlier = 0;
    for (const Size &size : manifest.sizes()) {
      require(Size::Kind_IsValid(size.kind()), "size ", earlier,
              " has an unknown kind");
      if (size.kind() == Size::SYMBOL)
        checkIndex("symbol", size.value(), manifest.symbols_size());
      else if (size.kind() != Size::CONSTANT)
        checkIndex("size", std::max(size.lhs(), size.rhs()), earlier);
      ++earlier;
    }
    for (const Guard &guard : manifest.guards())
      checkSize(guard.non_negative());
  }

  void checkSymbols() {
    for (const Symbol &symbol : manifest.symbols()) {
      if (symbol.has_mesh_axis()) {
        checkIndex("mesh axis", symbol.mesh_axis(), manifest.mesh_size());
        continue;
      }
      const Symbol::FromInput &source = symbol.from_input();
      require(symbol.has_from_input(), "symbol '", symbol.name(),
              "' has no source");
      require(source.scale() != 0, "symbol '", symbol.name(),
              "' has a scale of 0");
      if (checkIndex("input", source.input(), manifest.inputs_size()))
        checkIndex(
            "dimension", source.dim(),
            manifest.inputs(static_cast<int>(source.input())).shape_size());
    }
  }

  void checkPorts(const List<Port> &ports) {
    std::set<std::string_view> names;
    for (const Port &port : ports) {
      require(names.insert(port.name()).second,
              "two inputs or two outputs are named '", port.name(), "'");
      require(isKnown(port.type()), "'", port.name(),
              "' has an unknown element type");
      for (uint32_t size : port.shape())
        checkSize(size);
    }
  }

  void checkMesh() {
    for (const MeshAxis &axis : manifest.mesh()) {
      devices *= axis.extent();
      require(devices >= 1 && devices <= kMaxDevices, "the mesh has ", devices,
              " devices");
    }
  }

  void checkBlobs() {
    for (const Blob &blob : manifest.blobs()) {
      require(blob.offset_bytes() <= blobsEndBytes &&
                  blob.size_bytes() <= blobsEndBytes - blob.offset_bytes(),
              "a blob lies outside the file");
      require(blob.offset_bytes() % kBlobAlignmentBytes == 0,
              "a blob is not aligned");
    }
    for (const Weight &weight : manifest.weights()) {
      uint64_t count = weight.blobs_size();
      require(count == 1 || count == devices, "weight '", weight.name(),
              "' has ", count, " blobs for ", devices, " devices");
      for (uint32_t blob : weight.blobs())
        checkIndex("blob", blob, manifest.blobs_size());
    }
  }

  void checkCode() {
    if (manifest.has_cpu_code())
      checkIndex("blob", manifest.cpu_code().blob(), manifest.blobs_size());
    for (const Kernel &kernel : manifest.kernels()) {
      require(manifest.has_cpu_code(), "kernel '", kernel.name(),
              "' has no code");
      checkSize(kernel.tasks());
      checkSize(kernel.scratch_bytes());
    }
  }

  void checkAllocations() {
    uint64_t earlier = 0;
    for (const Allocation &allocation : manifest.program().allocations()) {
      checkSize(allocation.size_bytes());
      for (uint32_t below : allocation.rests_on())
        checkIndex("allocation", below, earlier);
      ++earlier;
    }
  }

  /// Returns whether the buffer may be written.
  bool checkBuffer(const Buffer &buffer, const Slots &slots) {
    uint32_t index = buffer.index();
    switch (buffer.space()) {
    case Buffer::ARENA:
      return checkIndex("allocation", index,
                        manifest.program().allocations_size());
    case Buffer::OUTPUT:
      return checkIndex("output", index, manifest.outputs_size());
    case Buffer::ITERATION:
      return checkIndex("iteration buffer", index, slots.size()) &&
             slots[index];
    case Buffer::INPUT:
      checkIndex("input", index, manifest.inputs_size());
      return false;
    case Buffer::WEIGHT:
      checkIndex("weight", index, manifest.weights_size());
      return false;
    default:
      return require(false, "a buffer is in an unknown space");
    }
  }

  void checkSteps(const List<Step> &steps, const Slots &slots) {
    for (const Step &step : steps) {
      for (const Buffer &buffer : step.reads())
        checkBuffer(buffer, slots);
      for (const Buffer &buffer : step.writes())
        require(checkBuffer(buffer, slots),
                "a step writes to an input or a weight");

      if (step.has_launch())
        checkIndex("kernel", step.launch().kernel(), manifest.kernels_size());
      else if (step.has_collective())
        checkCollective(step);
      else if (step.has_wait())
        require(pendingCollectives-- > 0,
                "a wait has no collective to wait for");
      else if (step.has_repeat())
        checkRepeat(step.repeat(), slots);
      else
        require(false, "a step has an unknown action");
    }
  }

  void checkCollective(const Step &step) {
    const Collective &collective = step.collective();
    require(step.reads_size() == 1 && step.writes_size() == 1,
            "a collective needs one read and one write");
    require(Collective::Kind_IsValid(collective.kind()) &&
                Collective::Reduction_IsValid(collective.reduction()) &&
                isKnown(collective.type()),
            "a collective has an unknown kind, reduction or element type");
    checkIndex("mesh axis", collective.mesh_axis(), manifest.mesh_size());
    checkSize(collective.rows());
    checkSize(collective.columns());
    checkSize(collective.part_columns());
    ++pendingCollectives;
  }

  void checkRepeat(const Repeat &repeat, const Slots &outer) {
    if (!require(repeat.iterations_size() > 0, "a repeat has no iterations"))
      return;
    Slots slots(repeat.iterations(0).buffers_size(), true);
    for (const Repeat::Iteration &iteration : repeat.iterations()) {
      if (!require(
              std::cmp_equal(iteration.buffers_size(), slots.size()),
              "the iterations of a repeat differ in their number of buffers"))
        return;
      for (int slot = 0; slot < iteration.buffers_size(); ++slot)
        slots[slot] =
            checkBuffer(iteration.buffers(slot), outer) && slots[slot];
    }
    int64_t pendingBefore = pendingCollectives;
    checkSteps(repeat.body(), slots);
    require(pendingCollectives == pendingBefore,
            "a repeat's body has unequal numbers of collectives and waits");
  }

  const Manifest &manifest;
  uint64_t blobsEndBytes;
  uint64_t devices = 1;
  int64_t pendingCollectives = 0;
  Status status;
};
} // namespace

Status validate(const Manifest &manifest, uint64_t blobsEndBytes) {
  return Validator(manifest, blobsEndBytes).run();
}

int deviceCount(const Manifest &manifest) {
  int devices = 1;
  for (const MeshAxis &axis : manifest.mesh())
    devices *= static_cast<int>(axis.extent());
  return devices;
}

} // namespace raddle::format
