// Spells attention as the graph that cuDNN's fused engines recognise. Its
// single attention operation takes neither a bias nor a causal mask.

#include "ops/cuda/Cudnn.h"

#include <array>
#include <limits>

namespace raddle::ops {
namespace {

using Tensor = CudnnGraph::Tensor;

/// The dimensions of a call's query, key, value and result.
enum Dim { Batch, Position, Head, Feature };
/// The dimensions of the scores that follow the batch and the head.
constexpr int64_t kQueryAxis = 2;
constexpr int64_t kKeyAxis = 3;

class AttentionGraph : public CudnnGraph {
public:
  using CudnnGraph::CudnnGraph;

  void multiply(const Tensor &lhs, const Tensor &rhs, const Tensor &result);
  /// The result has the shape of the first input.
  Tensor apply(cudnnPointwiseMode_t mode, const std::vector<Tensor> &inputs,
               cudnnDataType_t type = CUDNN_DATA_FLOAT, int64_t axis = -1);
  Tensor maskLaterKeys(const Tensor &scores);
  Tensor softmax(const Tensor &scores, cudnnDataType_t type);

private:
  Tensor reduceKeys(cudnnReduceTensorOp_t reduction, const Tensor &input);
};

} // namespace

void AttentionGraph::multiply(const Tensor &lhs, const Tensor &rhs,
                              const Tensor &result) {
  Descriptor settings = describe(
      CUDNN_BACKEND_MATMUL_DESCRIPTOR,
      {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT}});
  addOperation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
               {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, lhs.descriptor},
                {CUDNN_ATTR_OPERATION_MATMUL_BDESC, rhs.descriptor},
                {CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor},
                {CUDNN_ATTR_OPERATION_MATMUL_DESC, settings}});
}

Tensor AttentionGraph::apply(cudnnPointwiseMode_t mode,
                             const std::vector<Tensor> &inputs,
                             cudnnDataType_t type, int64_t axis) {
  cudnnDataType_t mathType =
      type == CUDNN_DATA_BOOLEAN ? type : CUDNN_DATA_FLOAT;
  std::vector<Attribute> attributes = {
      {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode},
      {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, mathType}};
  if (mode == CUDNN_POINTWISE_GEN_INDEX)
    attributes.emplace_back(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis);
  Descriptor settings =
      describe(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, attributes);

  Tensor result = intermediate(inputs[0].shape, type);
  attributes = {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings},
                {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor}};
  constexpr std::array kInputNames = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                      CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                      CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (size_t index = 0; index < inputs.size(); ++index)
    attributes.emplace_back(kInputNames[index], inputs[index].descriptor);
  addOperation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, attributes);
  return result;
}

Tensor AttentionGraph::reduceKeys(cudnnReduceTensorOp_t reduction,
                                  const Tensor &input) {
  Descriptor settings = describe(
      CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
      {{CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT},
       {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE,
        reduction}});
  std::vector<int64_t> shape = input.shape;
  shape[kKeyAxis] = 1;
  Tensor result = intermediate(shape);
  addOperation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
               {{CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings},
                {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, input.descriptor},
                {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor}});
  return result;
}

Tensor AttentionGraph::maskLaterKeys(const Tensor &scores) {
  Tensor query =
      apply(CUDNN_POINTWISE_GEN_INDEX, {scores}, CUDNN_DATA_INT32, kQueryAxis);
  Tensor key =
      apply(CUDNN_POINTWISE_GEN_INDEX, {scores}, CUDNN_DATA_INT32, kKeyAxis);
  Tensor isSeen =
      apply(CUDNN_POINTWISE_CMP_GE, {query, key}, CUDNN_DATA_BOOLEAN);
  Tensor unseen = scalar(-std::numeric_limits<float>::infinity());
  return apply(CUDNN_POINTWISE_BINARY_SELECT, {scores, unseen, isSeen});
}

Tensor AttentionGraph::softmax(const Tensor &scores, cudnnDataType_t type) {
  Tensor largest = reduceKeys(CUDNN_REDUCE_TENSOR_MAX, scores);
  Tensor powers = apply(CUDNN_POINTWISE_EXP,
                        {apply(CUDNN_POINTWISE_SUB, {scores, largest})});
  Tensor sum = reduceKeys(CUDNN_REDUCE_TENSOR_ADD, powers);
  // Only training reads the log-sum-exp, but the pattern always has it.
  apply(CUDNN_POINTWISE_ADD, {largest, apply(CUDNN_POINTWISE_LOG, {sum})});
  return apply(CUDNN_POINTWISE_DIV, {powers, sum}, type);
}

/// The engines move 16 bytes at a time, and do not check that they may.
static bool hasAlignedRows(const View &view) {
  constexpr int64_t kElements = kCudnnAlignmentBytes / sizeof(uint16_t);
  for (int dim : {Batch, Position, Head})
    if (view.strides[dim] % kElements != 0 ||
        (view.strides[dim] == 0 && view.shape[dim] != 1))
      return false;
  return view.alignmentBytes == kCudnnAlignmentBytes &&
         view.strides[Feature] == 1 && view.shape[Feature] % kElements == 0;
}

static Result<View> describeBias(View bias, format::ElementType type) {
  if (bias.type != type || bias.strides[kKeyAxis] != 1 ||
      bias.alignmentBytes != kCudnnAlignmentBytes)
    return refuse("the bias is not aligned rows of the query's type");
  // Queries keep their extent, since not every engine broadcasts over them.
  for (int dim = 0; dim < kQueryAxis; ++dim)
    if (bias.strides[dim] == 0)
      bias.shape[dim] = 1;
  return fillUnitStrides(std::move(bias), std::array{3, 2, 1, 0});
}

Choice prepareAttention(std::shared_ptr<Cudnn> library,
                        const format::AttentionCall &call,
                        std::span<const View> operands, int computeCapability) {
  format::ElementType type = operands[0].type;
  if (computeCapability < 80 || versionOf(*library) < 91002)
    return refuse("fused attention needs sm_80 and cuDNN 9.10.2");
  int64_t maxHeadSize = computeCapability < 100 ? 256 : 128;
  for (const View &view : operands.first(4))
    if (view.type != type || !hasAlignedRows(view) ||
        view.shape[Feature] > maxHeadSize)
      return refuse("the heads' type, size or alignment does not suit cuDNN");
  int64_t keyCount = operands[1].shape[Position];
  if (keyCount == 1)
    return refuse("cuDNN needs more than one key");

  AttentionGraph graph(std::move(library));
  auto addOperand = [&](const View &view, std::initializer_list<int> order) {
    constexpr std::array<int, 4> kLayout = {Feature, Head, Position, Batch};
    return graph.operand(fillUnitStrides(view, kLayout).permuted(order));
  };
  Tensor query = addOperand(operands[0], {Batch, Head, Position, Feature});
  Tensor key = addOperand(operands[1], {Batch, Head, Feature, Position});
  Tensor value = addOperand(operands[2], {Batch, Head, Position, Feature});
  Tensor result = addOperand(operands[3], {Batch, Head, Position, Feature});

  std::vector<int64_t> shape = query.shape;
  shape[kKeyAxis] = keyCount;
  Tensor scores = graph.intermediate(shape);
  graph.multiply(query, key, scores);
  scores =
      graph.apply(CUDNN_POINTWISE_MUL,
                  {scores, graph.scalar(static_cast<float>(call.scale()))});
  if (call.has_bias()) {
    RADDLE_ASSIGN(View bias, describeBias(operands[4], type));
    scores = graph.apply(CUDNN_POINTWISE_ADD, {scores, graph.operand(bias)});
  }
  if (call.is_causal())
    scores = graph.maskLaterKeys(scores);
  graph.multiply(graph.softmax(scores, cudnnTypeOf(type)), value, result);
  return graph.finish();
}

} // namespace raddle::ops
