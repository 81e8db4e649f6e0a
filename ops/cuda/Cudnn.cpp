// Makes cuDNN's descriptors, chooses an engine and runs it.

#include "ops/cuda/Cudnn.h"

#include "ops/cuda/Function.h"
#include "runtime/format/Tensor.h"

#include <algorithm>
#include <array>

#define RADDLE_CUDNN_FUNCTIONS(X)                                              \
  X(cudnnGetVersion)                                                           \
  X(cudnnGetErrorString)                                                       \
  X(cudnnGetLastErrorString)                                                   \
  X(cudnnCreate)                                                               \
  X(cudnnDestroy)                                                              \
  X(cudnnSetStream)                                                            \
  X(cudnnBackendCreateDescriptor)                                              \
  X(cudnnBackendDestroyDescriptor)                                             \
  X(cudnnBackendSetAttribute)                                                  \
  X(cudnnBackendGetAttribute)                                                  \
  X(cudnnBackendFinalize)                                                      \
  X(cudnnBackendExecute)

namespace raddle::ops {

using Descriptor = CudnnGraph::Descriptor;

/// Whether cuDNN objects to the problem, and not to how it is installed.
static bool isRefusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED &&
         status != CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
         status != CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART &&
         status != CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING &&
         status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

struct Cudnn {
  using Library = Cudnn;
  using Owned = std::shared_ptr<void>;
  static constexpr const char *kFile = "libcudnn.so.9";

  Status check(cudnnStatus_t status, const char *function) const {
    if (status == CUDNN_STATUS_SUCCESS)
      return {};
    std::array<char, 1024> detail = {};
    cudnnGetLastErrorString.raw(detail.data(), detail.size() - 1);
    Code code = isRefusal(status) ? Code::Unsupported
                : status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
                    ? Code::OutOfMemory
                    : Code::Internal;
    return Error(code, function, " failed with ",
                 cudnnGetErrorString.raw(status), detail[0] ? ": " : "",
                 detail.data());
  }

  Result<Owned> create(cudnnBackendDescriptorType_t type) const {
    Descriptor descriptor = nullptr;
    RADDLE_TRY(cudnnBackendCreateDescriptor(type, &descriptor));
    return Owned(descriptor, cudnnBackendDestroyDescriptor.raw);
  }

  Result<Owned> describe(cudnnBackendDescriptorType_t type,
                         const std::vector<Attribute> &attributes) const {
    RADDLE_ASSIGN(Owned descriptor, create(type));
    for (const Attribute &attribute : attributes)
      RADDLE_TRY(cudnnBackendSetAttribute(descriptor.get(), attribute.name,
                                          attribute.type, attribute.count,
                                          attribute.values));
    RADDLE_TRY(cudnnBackendFinalize(descriptor.get()));
    return descriptor;
  }

  /// Fills as many of `values` as it can, and drops the rest.
  template <typename T>
  Status get(Descriptor descriptor, cudnnBackendAttributeName_t name,
             cudnnBackendAttributeType_t type, std::vector<T> &values) const {
    int64_t count = 0;
    RADDLE_TRY(cudnnBackendGetAttribute(descriptor, name, type, values.size(),
                                        &count, values.data()));
    values.resize(std::min<size_t>(count, values.size()));
    return {};
  }

  RADDLE_CUDNN_FUNCTIONS(RADDLE_DECLARE_FUNCTION)
  std::shared_ptr<cudnnContext> handle;
};

Result<std::shared_ptr<Cudnn>> openCudnn(const FunctionFinder &find) {
  auto library = std::make_shared<Cudnn>();
  RADDLE_CUDNN_FUNCTIONS(RADDLE_LOAD_FUNCTION)
  cudnnHandle_t handle = nullptr;
  RADDLE_TRY(library->cudnnCreate(&handle));
  library->handle.reset(handle, library->cudnnDestroy.raw);
  return library;
}

size_t versionOf(const Cudnn &library) { return library.cudnnGetVersion.raw(); }

class CudnnGraph::Plan : public Libraries::Prepared {
public:
  ~Plan() override {
    // A descriptor may refer to earlier ones.
    while (!descriptors.empty())
      descriptors.pop_back();
  }

  Status enqueue(std::span<void *const> buffers, void *workspace,
                 CUstream stream) override;

  Result<Descriptor> keep(const Result<Cudnn::Owned> &descriptor) {
    RADDLE_TRY(descriptor);
    return descriptors.emplace_back(*descriptor).get();
  }

  std::shared_ptr<Cudnn> library;
  std::vector<Cudnn::Owned> descriptors;
  Descriptor executable = nullptr;
  /// Each with its tensor's UID.
  std::vector<std::pair<int64_t, View>> operands;
  std::vector<std::pair<int64_t, float>> scalars;
};

Status CudnnGraph::Plan::enqueue(std::span<void *const> buffers,
                                 void *workspace, CUstream stream) {
  std::vector<int64_t> uids;
  std::vector<void *> addresses;
  for (auto &[uid, view] : operands) {
    uids.push_back(uid);
    addresses.push_back(view.address(buffers));
  }
  for (auto &[uid, value] : scalars) {
    uids.push_back(uid);
    addresses.push_back(&value);
  }
  RADDLE_ASSIGN(Cudnn::Owned pack,
                library->describe(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                                  {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
                                    CUDNN_TYPE_INT64, uids},
                                   {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                    CUDNN_TYPE_VOID_PTR, addresses},
                                   {CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                                    CUDNN_TYPE_VOID_PTR, workspace}}));
  RADDLE_TRY(library->cudnnSetStream(library->handle.get(), stream));
  return library->cudnnBackendExecute(library->handle.get(), executable,
                                      pack.get());
}

CudnnGraph::CudnnGraph(std::shared_ptr<Cudnn> library)
    : plan(std::make_shared<Plan>()) {
  plan->library = std::move(library);
}

Descriptor CudnnGraph::describe(cudnnBackendDescriptorType_t type,
                                const std::vector<Attribute> &attributes) {
  if (!status.ok())
    return nullptr;
  Result<Descriptor> kept =
      plan->keep(plan->library->describe(type, attributes));
  if (kept.ok())
    return *kept;
  status = kept.error();
  return nullptr;
}

void CudnnGraph::addOperation(cudnnBackendDescriptorType_t type,
                              const std::vector<Attribute> &attributes) {
  operations.push_back(describe(type, attributes));
}

CudnnGraph::Tensor CudnnGraph::addTensor(cudnnDataType_t type,
                                         const std::vector<int64_t> &shape,
                                         const std::vector<int64_t> &strides,
                                         int64_t alignmentBytes, bool isVirtual,
                                         bool isByValue) {
  Descriptor descriptor = describe(
      CUDNN_BACKEND_TENSOR_DESCRIPTOR,
      {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type},
       {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape},
       {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides},
       {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ++lastUid},
       {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignmentBytes},
       {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, isVirtual},
       {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, isByValue}});
  return {descriptor, shape};
}

CudnnGraph::Tensor CudnnGraph::operand(const View &view) {
  Tensor tensor =
      addTensor(cudnnTypeOf(view.type), view.shape, view.strides,
                view.alignmentBytes, /*isVirtual=*/false, /*isByValue=*/false);
  plan->operands.emplace_back(lastUid, view);
  return tensor;
}

CudnnGraph::Tensor CudnnGraph::scalar(float value) {
  Tensor tensor =
      addTensor(CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1},
                kCudnnAlignmentBytes, /*isVirtual=*/false, /*isByValue=*/true);
  plan->scalars.emplace_back(lastUid, value);
  return tensor;
}

CudnnGraph::Tensor CudnnGraph::intermediate(std::vector<int64_t> shape,
                                            cudnnDataType_t type) {
  return addTensor(type, shape, format::denseStrides(shape),
                   kCudnnAlignmentBytes,
                   /*isVirtual=*/true, /*isByValue=*/false);
}

// cuDNN 9 marks the handle attributes as deprecated, yet its own front end
// still sets them wherever there is a device.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
constexpr auto kGraphHandle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
constexpr auto kPlanHandle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop

Choice CudnnGraph::finish() {
  Descriptor graph = describe(
      CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
      {{CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        operations},
       {kGraphHandle, CUDNN_TYPE_HANDLE, plan->library->handle.get()}});
  RADDLE_TRY(status);

  // One engine's failure matters only if no other engine serves.
  Error failure = refuse("cuDNN has no engine");
  auto succeeded = [&](const auto &outcome) {
    if (!outcome.ok() && failure.code() == Code::Unsupported)
      failure = outcome.error();
    return outcome.ok();
  };
  for (auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK})
    if (auto ranked = rankEngines(graph, mode); succeeded(ranked))
      for (Descriptor configuration : *ranked)
        if (succeeded(tryEngine(configuration)))
          return plan;
  return failure;
}

Result<std::vector<Descriptor>>
CudnnGraph::rankEngines(Descriptor graph, cudnnBackendHeurMode_t mode) {
  const Cudnn &library = *plan->library;
  RADDLE_ASSIGN(
      Descriptor heuristic,
      plan->keep(library.describe(
          CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
          {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph},
           {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode}})));
  int64_t count = 0;
  RADDLE_TRY(library.cudnnBackendGetAttribute(
      heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
      0, &count, nullptr));
  std::vector<Descriptor> configurations(count);
  for (Descriptor &configuration : configurations) {
    RADDLE_ASSIGN(configuration, plan->keep(library.create(
                                     CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)));
  }
  if (count != 0)
    RADDLE_TRY(library.get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                           CUDNN_TYPE_BACKEND_DESCRIPTOR, configurations));
  return configurations;
}

Status CudnnGraph::tryEngine(Descriptor configuration) {
  const Cudnn &library = *plan->library;
  RADDLE_ASSIGN(Cudnn::Owned engine,
                library.create(CUDNN_BACKEND_ENGINE_DESCRIPTOR));
  std::vector<Descriptor> engines = {engine.get()};
  RADDLE_TRY(library.get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                         CUDNN_TYPE_BACKEND_DESCRIPTOR, engines));
  std::vector<cudnnBackendNumericalNote_t> notes(
      CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  RADDLE_TRY(library.get(engine.get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                         CUDNN_TYPE_NUMERICAL_NOTE, notes));
  // Tensor cores round f32 to TF32.
  bool isF32 = plan->operands.front().second.type == format::F32;
  for (cudnnBackendNumericalNote_t note : notes)
    if (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
        note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && isF32))
      return refuse("the engine loses precision, or its results vary");

  RADDLE_ASSIGN(
      Cudnn::Owned executable,
      library.describe(
          CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
          {{kPlanHandle, CUDNN_TYPE_HANDLE, library.handle.get()},
           {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration}}));
  std::vector<int64_t> workspaceBytes(1);
  RADDLE_TRY(library.get(executable.get(),
                         CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                         CUDNN_TYPE_INT64, workspaceBytes));
  if (workspaceBytes.empty() ||
      std::cmp_greater(workspaceBytes[0], Libraries::kWorkspaceBytes))
    return refuse("the engine needs too much workspace");
  plan->executable = plan->descriptors.emplace_back(executable).get();
  return {};
}

cudnnDataType_t cudnnTypeOf(format::ElementType type) {
  return type == format::F32    ? CUDNN_DATA_FLOAT
         : type == format::BF16 ? CUDNN_DATA_BFLOAT16
                                : CUDNN_DATA_HALF;
}

View fillUnitStrides(View view, std::span<const int> innermostFirst) {
  int64_t spanned = 1;
  for (int dim : innermostFirst) {
    if (view.shape[dim] == 1)
      view.strides[dim] = spanned;
    spanned = std::max(spanned, view.shape[dim] * view.strides[dim]);
  }
  return view;
}

} // namespace raddle::ops
