// Validates a manifest.

#include "runtime/format/Manifest.h"

#include "runtime/format/ElementType.h"
#include "runtime/format/PlanLayout.h"
#include "runtime/format/WeightRecipe.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace raddle::format {
namespace {
template <typename T> using List = google::protobuf::RepeatedPtrField<T>;

constexpr uint64_t kMaxDevices = 1 << 20;
constexpr uint32_t kMaxBlockThreads = 1024;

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
    checkWeights();
    checkCode();
    checkAllocations();
    checkSteps(manifest.programs(0).steps(), {});
    require(pendingCollectives == 0, "a collective is never waited for");
    return status;
  }

private:
  /// For each `ITERATION` buffer in scope, whether it may be written.
  using Slots = std::vector<bool>;

  /// What a kernel's library call expects of the buffers of its launches.
  struct CallBuffers {
    uint64_t total = 0;
    uint32_t result = 0;
  };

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
  }

  void checkWeights() {
    for (const Source &source : manifest.sources())
      require(isKnown(source.type()) &&
                  denseSizeBytes(source.type(), statedShape(source)),
              "source '", source.name(), "' has an impossible type or shape");
    for (const Weight &weight : manifest.weights()) {
      bool isStored = weight.recipes().empty();
      require(isStored || weight.blobs().empty(), "weight '", weight.name(),
              "' has both blobs and recipes");
      uint64_t count = isStored ? weight.blobs_size() : weight.recipes_size();
      require(count == 1 || count == devices, "weight '", weight.name(),
              "' has ", count, isStored ? " blobs" : " recipes", " for ",
              devices, " devices");
      for (uint32_t blob : weight.blobs())
        checkIndex("blob", blob, manifest.blobs_size());
      for (const WeightRecipe &recipe : weight.recipes())
        if (auto made =
                assemble(recipe, std::bind_front(&Validator::standInFor, this));
            !made.ok())
          require(false, "the recipe of weight '", weight.name(),
                  "': ", made.error().message());
    }
  }

  /// A recipe that is never run, of the type and shape that `leaf` really has.
  Result<Recipe> standInFor(const WeightRecipe &leaf) {
    bool isSource = leaf.kind() == WeightRecipe::SOURCE;
    if (!checkIndex(isSource ? "source" : "blob", leaf.index(),
                    isSource ? manifest.sources_size() : manifest.blobs_size()))
      return status.error();
    auto index = static_cast<int>(leaf.index());
    ElementType type = isSource ? manifest.sources(index).type() : leaf.type();
    Shape shape =
        isSource ? statedShape(manifest.sources(index)) : statedShape(leaf);
    Recipe standIn = Recipe::file("", 0, type, shape, denseStrides(shape));
    if (!isSource && standIn.sizeBytes() != manifest.blobs(index).size_bytes())
      return Error(Code::Corrupt, "its blob has another size");
    return standIn;
  }

  void checkCode() {
    for (uint32_t blob : codeBlobsOf(manifest))
      checkIndex("blob", blob, manifest.blobs_size());
    bool isCuda = manifest.has_cuda_code();
    require(!isCuda || computeCapabilityOf(manifest.cuda_code()), "the chip '",
            manifest.cuda_code().chip(), "' is unknown");
    for (const Kernel &kernel : manifest.kernels()) {
      require(isCuda || manifest.has_cpu_code(), "kernel '", kernel.name(),
              "' has no code");
      checkSize(kernel.tasks());
      checkSize(kernel.scratch_bytes());
      require(!isCuda || (kernel.threads() >= 1 &&
                          kernel.threads() <= kMaxBlockThreads),
              "kernel '", kernel.name(), "' has ", kernel.threads(),
              " threads in a block");
      callBuffers.emplace_back();
      if (kernel.has_matmul())
        checkMatmul(kernel.matmul());
      else if (kernel.has_attention())
        checkAttention(kernel.attention());
      else if (kernel.has_convolution())
        checkConvolution(kernel.convolution());
    }
  }

  void checkOperand(const Operand &operand, int rank) {
    require(isKnown(operand.type()),
            "a library call lacks an operand, or its element type is unknown");
    require(operand.shape_size() == rank && operand.strides_size() == rank,
            "a library call's operand needs ", rank, " extents and strides");
    checkSize(operand.offset());
    for (const auto *sizes : {&operand.shape(), &operand.strides()})
      for (uint32_t size : *sizes)
        checkSize(size);
    callBuffers.back().total =
        std::max(callBuffers.back().total, uint64_t{operand.buffer()} + 1);
  }

  void checkResult(const Operand &result, int rank) {
    checkOperand(result, rank);
    callBuffers.back().result = result.buffer();
  }

  void checkMatmul(const MatmulCall &call) {
    checkOperand(call.lhs(), 3);
    checkOperand(call.rhs(), 3);
    checkResult(call.result(), 3);
    if (call.has_addend())
      checkOperand(call.addend(), 3);
    if (call.has_bias())
      checkOperand(call.bias(), 1);
    require(MatmulCall::Activation_IsValid(call.activation()),
            "a matmul has an unknown activation");
  }

  void checkAttention(const AttentionCall &call) {
    for (const Operand *operand : {&call.query(), &call.key(), &call.value()})
      checkOperand(*operand, 4);
    checkResult(call.result(), 4);
    if (call.has_bias())
      checkOperand(call.bias(), 4);
  }

  void checkConvolution(const ConvolutionCall &call) {
    int dims = call.strides_size();
    checkOperand(call.input(), dims + 2);
    checkOperand(call.filter(), dims + 2);
    checkResult(call.result(), dims + 2);
    require(call.dilations_size() == dims && call.pad_low_size() == dims &&
                call.pad_high_size() == dims,
            "a convolution's strides, dilations and pads differ in number");
    auto isPositive = [](int64_t value) { return value > 0; };
    require(call.groups() > 0 &&
                std::ranges::all_of(call.strides(), isPositive) &&
                std::ranges::all_of(call.dilations(), isPositive),
            "a convolution's groups, strides and dilations must be positive");
  }

  void checkAllocations() {
    uint64_t earlier = 0;
    for (const Allocation &allocation : manifest.programs(0).allocations()) {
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
                        manifest.programs(0).allocations_size());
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
        checkLaunch(step);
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

  void checkLaunch(const Step &step) {
    uint32_t kernel = step.launch().kernel();
    if (!checkIndex("kernel", kernel, manifest.kernels_size()))
      return;
    const CallBuffers &used = callBuffers[kernel];
    if (used.total == 0)
      return;
    checkIndex("buffer", used.total - 1,
               step.reads_size() + step.writes_size());
    require(std::cmp_greater_equal(used.result, step.reads_size()),
            "a library call writes to a buffer that its step only reads");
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
  /// One for each kernel.
  std::vector<CallBuffers> callBuffers;
  Status status;
};
} // namespace

Status validate(const Manifest &manifest, uint64_t blobsEndBytes) {
  return Validator(manifest, blobsEndBytes).run();
}

std::vector<uint32_t> codeBlobsOf(const Manifest &manifest) {
  if (manifest.has_cpu_code())
    return {manifest.cpu_code().blob()};
  // Without kernels, there may be no blob for the indices to name.
  if (!manifest.has_cuda_code() || manifest.kernels().empty())
    return {};
  const CudaCode &code = manifest.cuda_code();
  if (code.has_emulated())
    return {code.emulated().blob()};
  return {code.ptx(), code.cubin()};
}

std::optional<int> computeCapabilityOf(const CudaCode &code) {
  std::string_view chip = code.chip();
  if (!chip.starts_with("sm_"))
    return std::nullopt;
  int number = 0;
  const char *end = chip.data() + chip.size();
  auto parsed = std::from_chars(chip.data() + 3, end, number);
  return parsed.ptr == end && number > 0 ? std::optional(number) : std::nullopt;
}

int deviceCount(const Manifest &manifest) {
  int devices = 1;
  for (const MeshAxis &axis : manifest.mesh())
    devices *= static_cast<int>(axis.extent());
  return devices;
}

} // namespace raddle::format
