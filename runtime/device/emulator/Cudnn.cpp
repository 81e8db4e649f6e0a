// Stands in for cuDNN's back-end API.

#include "runtime/device/emulator/CudnnGraph.h"
#include "runtime/device/emulator/Stream.h"

#include <cudnn_version.h>

#include <algorithm>

// The handle attributes are deprecated, but remain the way to name a device.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

using namespace raddle;
using namespace raddle::emulator;

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace {

/// An attribute that can be set.
struct Rule {
  cudnnBackendDescriptorType_t owner;
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  bool isRequired;
};

} // namespace

#define RADDLE_RULE(owner, name, type, isRequired)                             \
  {CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_ATTR_##owner##_##name,            \
   CUDNN_TYPE_##type, isRequired}
#define RADDLE_REQUIRED(owner, name, type) RADDLE_RULE(owner, name, type, true)
#define RADDLE_OPTIONAL(owner, name, type) RADDLE_RULE(owner, name, type, false)
constexpr Rule kRules[] = {
    RADDLE_REQUIRED(TENSOR, UNIQUE_ID, INT64),
    RADDLE_REQUIRED(TENSOR, DATA_TYPE, DATA_TYPE),
    RADDLE_REQUIRED(TENSOR, BYTE_ALIGNMENT, INT64),
    RADDLE_REQUIRED(TENSOR, DIMENSIONS, INT64),
    RADDLE_REQUIRED(TENSOR, STRIDES, INT64),
    RADDLE_OPTIONAL(TENSOR, IS_VIRTUAL, BOOLEAN),
    RADDLE_OPTIONAL(TENSOR, IS_BY_VALUE, BOOLEAN),
    RADDLE_REQUIRED(CONVOLUTION, COMP_TYPE, DATA_TYPE),
    RADDLE_REQUIRED(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE),
    RADDLE_REQUIRED(CONVOLUTION, SPATIAL_DIMS, INT64),
    RADDLE_REQUIRED(CONVOLUTION, DILATIONS, INT64),
    RADDLE_REQUIRED(CONVOLUTION, FILTER_STRIDES, INT64),
    RADDLE_REQUIRED(CONVOLUTION, PRE_PADDINGS, INT64),
    RADDLE_REQUIRED(CONVOLUTION, POST_PADDINGS, INT64),
    RADDLE_REQUIRED(OPERATION_CONVOLUTION_FORWARD, ALPHA, FLOAT),
    RADDLE_REQUIRED(OPERATION_CONVOLUTION_FORWARD, BETA, FLOAT),
    RADDLE_REQUIRED(OPERATION_CONVOLUTION_FORWARD, CONV_DESC,
                    BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_CONVOLUTION_FORWARD, X, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_CONVOLUTION_FORWARD, W, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_CONVOLUTION_FORWARD, Y, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(MATMUL, COMP_TYPE, DATA_TYPE),
    RADDLE_REQUIRED(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_MATMUL, ADESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_MATMUL, BDESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_MATMUL, CDESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(POINTWISE, MODE, POINTWISE_MODE),
    RADDLE_REQUIRED(POINTWISE, MATH_PREC, DATA_TYPE),
    RADDLE_OPTIONAL(POINTWISE, AXIS, INT64),
    RADDLE_REQUIRED(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR),
    RADDLE_OPTIONAL(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR),
    RADDLE_OPTIONAL(OPERATION_POINTWISE, TDESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE),
    RADDLE_REQUIRED(REDUCTION, COMP_TYPE, DATA_TYPE),
    RADDLE_REQUIRED(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_REDUCTION, XDESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATION_REDUCTION, YDESC, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(OPERATIONGRAPH, HANDLE, HANDLE),
    RADDLE_REQUIRED(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(ENGINEHEUR, MODE, HEUR_MODE),
    RADDLE_REQUIRED(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(EXECUTION_PLAN, HANDLE, HANDLE),
    RADDLE_REQUIRED(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    RADDLE_REQUIRED(VARIANT_PACK, UNIQUE_IDS, INT64),
    RADDLE_REQUIRED(VARIANT_PACK, DATA_POINTERS, VOID_PTR),
    RADDLE_REQUIRED(VARIANT_PACK, WORKSPACE, VOID_PTR)};

/// What every engine asks for.
constexpr int64_t kWorkspaceBytes = 4096;

static thread_local std::string lastError;

static cudnnStatus_t fail(cudnnStatus_t status, std::string reason) {
  lastError = std::move(reason);
  return status;
}

template <typename Outcome>
static cudnnStatus_t report(const Outcome &outcome) {
  if (outcome.ok())
    return CUDNN_STATUS_SUCCESS;
  return fail(outcome.error().code() == Code::Unsupported
                  ? CUDNN_STATUS_NOT_SUPPORTED
                  : CUDNN_STATUS_BAD_PARAM,
              outcome.error().message());
}

static size_t widthBytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN)
    return sizeof(bool);
  bool isWide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE ||
                type == CUDNN_TYPE_VOID_PTR;
  return isWide ? sizeof(int64_t) : sizeof(int32_t);
}

/// The heuristic's ranking. As on a GPU, the engines that give up precision or
/// repeatability come first. Only the last one runs.
static std::vector<CudnnDescriptor> rankEngines(const CudnnDescriptor &graph) {
  Result<CudnnGraph> parsed = CudnnGraph::parse(graph);
  if (report(parsed) || report(parsed->checkSupported()))
    return {};
  std::vector notes = {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
                       CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                       CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  if (parsed->operations[0].inputs[0].type == format::F32)
    notes.push_back(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP);

  std::vector<CudnnDescriptor> configurations;
  for (size_t index = 0; index < notes.size(); ++index) {
    CudnnDescriptor engine = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
    auto note = std::as_bytes(std::span(&notes[index], 1));
    engine.values[CUDNN_ATTR_ENGINE_NUMERICAL_NOTE] = {note.begin(),
                                                       note.end()};
    if (index + 1 == notes.size())
      engine.children[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {graph};
    configurations.push_back({CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                              true,
                              {},
                              {{CUDNN_ATTR_ENGINECFG_ENGINE, {engine}}}});
  }
  return configurations;
}

/// The kind of descriptor that an attribute takes, if that is not left to the
/// parser of operations.
static bool fits(cudnnBackendAttributeName_t name,
                 const CudnnDescriptor &value) {
  switch (name) {
  case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
    return value.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
  case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
    return value.type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
  default:
    return true;
  }
}

size_t cudnnGetVersion() { return CUDNN_VERSION; }

const char *cudnnGetErrorString(cudnnStatus_t status) {
  switch (CUDNN_STATUS_CATEGORY(status)) {
  case CUDNN_STATUS_SUCCESS:
    return "CUDNN_STATUS_SUCCESS";
  case CUDNN_STATUS_BAD_PARAM:
    return "CUDNN_STATUS_BAD_PARAM";
  case CUDNN_STATUS_NOT_SUPPORTED:
    return "CUDNN_STATUS_NOT_SUPPORTED";
  default:
    return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

void cudnnGetLastErrorString(char *message, size_t max_size) {
  std::snprintf(message, max_size, "%s", std::exchange(lastError, "").c_str());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                             cudnnBackendDescriptor_t *descriptor) {
  *descriptor = new CudnnDescriptor{descriptorType};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<CudnnDescriptor *>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                         cudnnBackendAttributeName_t attributeName,
                         cudnnBackendAttributeType_t attributeType,
                         int64_t elementCount, const void *arrayOfElements) {
  auto *target = static_cast<CudnnDescriptor *>(descriptor);
  const Rule *rule = std::ranges::find(kRules, attributeName, &Rule::name);
  if (!target || target->isFinal || rule == std::end(kRules) ||
      rule->owner != target->type || rule->type != attributeType ||
      elementCount < 1 || !arrayOfElements)
    return fail(CUDNN_STATUS_BAD_PARAM,
                joinText("attribute ", attributeName, " cannot be set so"));
  if (attributeType != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto *bytes = static_cast<const std::byte *>(arrayOfElements);
    target->values[attributeName].assign(
        bytes, bytes + elementCount * widthBytes(attributeType));
    return CUDNN_STATUS_SUCCESS;
  }
  std::vector<CudnnDescriptor> children;
  for (const CudnnDescriptor *child :
       std::span(static_cast<CudnnDescriptor *const *>(arrayOfElements),
                 elementCount)) {
    if (!child || !child->isFinal || !fits(attributeName, *child))
      return fail(CUDNN_STATUS_BAD_PARAM,
                  "a descriptor is of the wrong kind, or is not finalised");
    children.push_back(*child);
  }
  target->children[attributeName] = std::move(children);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  auto &target = *static_cast<CudnnDescriptor *>(descriptor);
  for (const Rule &rule : kRules)
    if (rule.owner == target.type && rule.isRequired && !target.has(rule.name))
      return fail(CUDNN_STATUS_BAD_PARAM,
                  joinText("attribute ", rule.name, " is not set"));

  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  if (target.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR)
    status = report(parseCudnnTensor(target));
  else if (target.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
    status = report(CudnnGraph::parse(target));
  else if (target.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
    target.children[CUDNN_ATTR_ENGINEHEUR_RESULTS] =
        rankEngines(target.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
  else if (target.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
    std::ranges::copy(
        std::as_bytes(std::span(&kWorkspaceBytes, 1)),
        std::back_inserter(
            target.values[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE]));
  target.isFinal = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t
cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                         cudnnBackendAttributeName_t attributeName,
                         cudnnBackendAttributeType_t attributeType,
                         int64_t requestedElementCount, int64_t *elementCount,
                         void *arrayOfElements) {
  const auto &source = *static_cast<CudnnDescriptor *>(descriptor);
  bool wantsDescriptors = attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  if (!source.isFinal || !source.has(attributeName) ||
      wantsDescriptors != source.children.contains(attributeName))
    return fail(CUDNN_STATUS_BAD_PARAM,
                joinText("attribute ", attributeName, " cannot be read so"));
  if (!wantsDescriptors) {
    const std::vector<std::byte> &bytes = source.values.at(attributeName);
    size_t width = widthBytes(attributeType);
    *elementCount = static_cast<int64_t>(bytes.size() / width);
    std::copy_n(bytes.data(),
                std::min(requestedElementCount, *elementCount) * width,
                static_cast<std::byte *>(arrayOfElements));
    return CUDNN_STATUS_SUCCESS;
  }
  // The caller creates the descriptors that are filled.
  const auto &children = source.children.at(attributeName);
  *elementCount = std::ssize(children);
  for (int64_t i = 0; i < std::min(requestedElementCount, *elementCount); ++i) {
    auto *target = static_cast<CudnnDescriptor **>(arrayOfElements)[i];
    if (!target || target->type != children[i].type)
      return fail(CUDNN_STATUS_BAD_PARAM, "a descriptor is of the wrong kind");
    *target = children[i];
  }
  return CUDNN_STATUS_SUCCESS;
}

/// The work of running `graph` on what the variant pack gives.
static Result<Work> bindGraph(const CudnnDescriptor &descriptor,
                              const CudnnDescriptor &pack) {
  RADDLE_ASSIGN(CudnnGraph graph, CudnnGraph::parse(descriptor));
  auto uids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  auto addresses = pack.list<void *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, Dense> scalars;
  for (auto &[uid, tensor] : graph.tensors) {
    if (std::ranges::count(uids, uid) != (tensor.isVirtual ? 0 : 1) ||
        uids.size() != addresses.size())
      return Error(Code::InvalidArgument, "the variant pack mistakes UID ",
                   uid);
    if (tensor.isVirtual)
      continue;
    tensor.data = addresses[std::ranges::find(uids, uid) - uids.begin()];
    if (tensor.isByValue)
      scalars[uid] = tensor.load();
    else if (reinterpret_cast<uintptr_t>(tensor.data) % tensor.alignmentBytes)
      return Error(Code::InvalidArgument, "tensor ", uid, " is not aligned to ",
                   tensor.alignmentBytes, " bytes");
  }
  auto *workspace = pack.get<void *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  return [graph = std::move(graph), scalars, workspace]() -> Status {
    RADDLE_TRY(useWorkspace("cuDNN", workspace, kWorkspaceBytes));
    return graph.run(scalars);
  };
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle,
                                  cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  const auto *plan = static_cast<CudnnDescriptor *>(executionPlan);
  const auto *pack = static_cast<CudnnDescriptor *>(variantPack);
  if (!handle || !plan || !pack || !plan->isFinal || !pack->isFinal ||
      plan->type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR ||
      pack->type != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
    return fail(CUDNN_STATUS_BAD_PARAM, "a descriptor is not ready to execute");
  const CudnnDescriptor &engine =
      plan->child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
          .child(CUDNN_ATTR_ENGINECFG_ENGINE);
  if (!engine.has(CUDNN_ATTR_ENGINE_OPERATION_GRAPH))
    return fail(CUDNN_STATUS_EXECUTION_FAILED,
                "the engine loses precision, or its results vary");
  Result<Work> work =
      bindGraph(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH), *pack);
  if (!work.ok())
    return report(work);
  if (enqueue(handle->stream, *std::move(work)) != CUDA_SUCCESS)
    return fail(CUDNN_STATUS_EXECUTION_FAILED, "the stream refused the work");
  return CUDNN_STATUS_SUCCESS;
}
