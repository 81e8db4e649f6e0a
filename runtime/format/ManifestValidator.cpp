// Validates a manifest, down to its programs.

#include "runtime/format/Manifest.h"

#include "runtime/format/ElementType.h"
#include "runtime/format/GenerationValidator.h"
#include "runtime/format/PlanLayout.h"
#include "runtime/format/ProgramValidator.h"
#include "runtime/format/Sizes.h"
#include "runtime/format/SmallerLayouts.h"
#include "runtime/format/WeightRecipe.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace raddle::format {
namespace {
constexpr uint64_t kMaxDevices = 1 << 20;
constexpr uint32_t kMaxMicrobatches = 1 << 20;
constexpr uint32_t kMaxBlockThreads = 1024;

class ManifestValidator : Validator {
public:
  ManifestValidator(const Manifest &manifest, uint64_t blobsEndBytes)
      : Validator(manifest), blobsEndBytes(blobsEndBytes) {}

  Status run() {
    checkSizes();
    checkSymbols();
    checkPorts(manifest.inputs(), /*areOutputs=*/false);
    checkPorts(manifest.outputs(), /*areOutputs=*/true);
    checkMesh();
    checkBlobs();
    checkWeights();
    checkCode();
    // What follows relies on what is above.
    RADDLE_TRY(status);
    for (const StateTensor &tensor : manifest.training().tensors())
      checkStateTensor(tensor);
    require(Training::Optimizer_IsValid(manifest.training().optimizer()),
            "the optimizer is unknown");
    double failuresPerHour = manifest.training().failures_per_hour();
    require(std::isfinite(failuresPerHour) && failuresPerHour >= 0,
            "the failure rate is ", failuresPerHour);
    RADDLE_TRY(status);
    RADDLE_TRY(validatePrograms(manifest, callBuffers));
    return validateGeneration(manifest);
  }

private:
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
      if (symbol.has_is_microbatch() || symbol.has_is_cache_pages() ||
          symbol.has_is_bound())
        continue;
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

  void checkPorts(const List<Port> &ports, bool areOutputs) {
    std::set<std::string_view> names;
    for (const Port &port : ports) {
      require(names.insert(port.name()).second,
              "two inputs or two outputs are named '", port.name(), "'");
      require(isKnown(port.type()), "'", port.name(),
              "' has an unknown element type");
      for (uint32_t size : port.shape())
        checkSize(size);
      if (port.setting() != Port::DATA && !manifest.has_generation() &&
          status.ok())
        checkSetting(port, areOutputs);
    }
  }

  /// The runtime reads and writes a setting without looking at its port.
  void checkSetting(const Port &port, bool isOutput) {
    Port::Setting setting = port.setting();
    bool isVotes = setting == Port::VOTES;
    require(Port::Setting_IsValid(setting) && setting < Port::TOKENS &&
                manifest.has_training() &&
                (isVotes || isOutput == (setting > Port::VOTES)),
            "'", port.name(), "' is an unknown or misplaced setting");
    ElementType type = setting == Port::IS_TRAINING  ? BOOL
                       : setting == Port::RANDOM_KEY ? I64
                                                     : F64;
    Shape shape;
    for (uint32_t size : port.shape())
      shape.push_back(constantOf(manifest, size).value_or(-1));
    require(port.type() == type &&
                denseSizeBytes(U8, shape) == (isVotes ? 4 : 1),
            "the setting '", port.name(), "' has the wrong type or shape");
  }

  void checkMesh() {
    for (const MeshAxis &axis : manifest.mesh()) {
      devices *= axis.extent();
      require(devices >= 1 && devices <= kMaxDevices, "the mesh has ", devices,
              " devices");
    }
    require(manifest.microbatches() <= kMaxMicrobatches, "there are ",
            manifest.microbatches(), " microbatches");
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
        if (auto made = assemble(
                recipe, std::bind_front(&ManifestValidator::standInFor, this));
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

  void checkStateTensor(const StateTensor &tensor) {
    std::optional<int64_t> sizeBytes;
    if (isKnown(tensor.type()))
      sizeBytes = denseSizeBytes(tensor.type(), statedShape(tensor));
    if (!require(
            sizeBytes && !tensor.names().empty(),
            "a state tensor has no name, or an impossible type or shape") ||
        !checkIndex("weight", tensor.weight(), manifest.weights_size()))
      return;
    const Weight &weight = manifest.weights(static_cast<int>(tensor.weight()));
    bool isWhole =
        weight.blobs_size() + weight.recipes_size() == 1 &&
        (weight.blobs().empty()
             ? statedShape(weight.recipes(0)) == statedShape(tensor)
             : std::cmp_equal(manifest.blobs(static_cast<int>(weight.blobs(0)))
                                  .size_bytes(),
                              *sizeBytes));
    require(isWhole, "weight '", weight.name(), "' is not the whole of '",
            tensor.names(0), "'");
  }

  void checkCode() {
    for (uint32_t blob : codeBlobsOf(manifest))
      checkIndex("blob", blob, manifest.blobs_size());
    for (const Plugin &plugin : manifest.plugins())
      checkIndex("blob", plugin.blob(), manifest.blobs_size());
    for (const CustomOperator &custom : manifest.operators())
      checkIndex("plug-in", custom.plugin(), manifest.plugins_size());
    bool isCuda = manifest.has_cuda_code();
    for (const CudaCode *code : cudaCodesOf(manifest))
      require(computeCapabilityOf(*code).has_value(), "the chip '",
              code->chip(), "' is unknown");
    for (const CudaCode &other : manifest.cuda_code().others())
      require(other.others().empty() &&
                  other.has_emulated() == manifest.cuda_code().has_emulated(),
              "the code for '", other.chip(), "' is unlike the plan's first");
    for (double clock : manifest.training().stage_clocks())
      require(clock > 0 && clock <= 1, "a stage's clock is ", clock);
    for (const Kernel &kernel : manifest.kernels()) {
      require(isCuda || manifest.has_cpu_code(), "kernel '", kernel.name(),
              "' has no code");
      checkSize(kernel.tasks());
      checkSize(kernel.scratch_bytes());
      if (kernel.has_flops()) {
        checkSize(kernel.flops());
        checkSize(kernel.traffic_bytes());
      }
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

  uint64_t blobsEndBytes;
  uint64_t devices = 1;
  /// One for each kernel.
  std::vector<CallBuffers> callBuffers;
};
} // namespace

Status validate(const Manifest &manifest, uint64_t blobsEndBytes) {
  RADDLE_TRY(ManifestValidator(manifest, blobsEndBytes).run());
  return validateSmallerLayouts(manifest, blobsEndBytes);
}

} // namespace raddle::format
