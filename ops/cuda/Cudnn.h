// Operation graphs, built and run through cuDNN's back-end API.

#ifndef RADDLE_OPS_CUDA_CUDNN_H
#define RADDLE_OPS_CUDA_CUDNN_H

#include "ops/cuda/View.h"

#include <cudnn_graph.h>

namespace raddle::ops {

struct Cudnn;

Result<std::shared_ptr<Cudnn>> openCudnn(const FunctionFinder &find);

/// Such as 91900 for 9.19.0.
size_t versionOf(const Cudnn &library);

/// What cuDNN's fastest kernels need; they gain nothing from more.
constexpr uint32_t kCudnnAlignmentBytes = 16;

/// Both take views of the operands that `call` has, in the order of its fields.
/// Attention must be in f16 or bf16.
Choice prepareAttention(std::shared_ptr<Cudnn> library,
                        const format::AttentionCall &call,
                        std::span<const View> operands, int computeCapability);
Choice prepareConvolution(std::shared_ptr<Cudnn> library,
                          const format::ConvolutionCall &call,
                          std::span<const View> operands);

/// One setting of a descriptor. It only refers to its values.
struct Attribute {
  template <typename T>
  Attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
            const T &value)
      : name(name), type(type), count(1), values(&value) {}
  template <typename T>
  Attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
            const std::vector<T> &list)
      : name(name), type(type), count(std::ssize(list)), values(list.data()) {}
  Attribute(cudnnBackendAttributeName_t name,
            const cudnnBackendDescriptor_t &descriptor)
      : Attribute(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, descriptor) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void *values;
};

/// Collects operations and then finds an engine for them. After a failure it
/// does nothing more, and `finish` reports that failure.
class CudnnGraph {
public:
  using Descriptor = cudnnBackendDescriptor_t;
  struct Tensor {
    Descriptor descriptor;
    std::vector<int64_t> shape;
  };

  explicit CudnnGraph(std::shared_ptr<Cudnn> library);

  Tensor operand(const View &view);
  /// A constant of rank 4.
  Tensor scalar(float value);
  /// A value that passes between operations without reaching memory.
  Tensor intermediate(std::vector<int64_t> shape,
                      cudnnDataType_t type = CUDNN_DATA_FLOAT);

  /// A finalised descriptor, which lasts as long as the plan.
  Descriptor describe(cudnnBackendDescriptorType_t type,
                      const std::vector<Attribute> &attributes);
  void addOperation(cudnnBackendDescriptorType_t type,
                    const std::vector<Attribute> &attributes);

  /// Takes the heuristic's first engine that fits the workspace, repeats its
  /// results and keeps the operands' precision.
  Choice finish();

private:
  class Plan;

  Tensor addTensor(cudnnDataType_t type, const std::vector<int64_t> &shape,
                   const std::vector<int64_t> &strides, int64_t alignmentBytes,
                   bool isVirtual, bool isByValue);
  Result<std::vector<Descriptor>> rankEngines(Descriptor graph,
                                              cudnnBackendHeurMode_t mode);
  Status tryEngine(Descriptor configuration);

  std::shared_ptr<Plan> plan;
  std::vector<Descriptor> operations;
  int64_t lastUid = 0;
  Status status;
};

cudnnDataType_t cudnnTypeOf(format::ElementType type);

/// cuDNN infers a layout from every stride. This gives each dimension of extent
/// 1 the stride that it has in the layout that `innermostFirst` lists.
View fillUnitStrides(View view, std::span<const int> innermostFirst);

} // namespace raddle::ops

#endif // RADDLE_OPS_CUDA_CUDNN_H
