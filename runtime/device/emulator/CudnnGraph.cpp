// Orders and runs any operation graph, and knows which ones have an engine.

#include "runtime/device/emulator/CudnnGraph.h"

#include "runtime/format/ElementType.h"

#include <algorithm>
#include <list>

namespace raddle::emulator {

using enum CudnnOperation::Kind;

Result<CudnnGraph> CudnnGraph::parse(const CudnnDescriptor &descriptor) {
  CudnnGraph graph;
  std::list<CudnnOperation> pending;
  auto declare = [&](const CudnnTensor &tensor) {
    return graph.tensors.emplace(tensor.uid, tensor).first->second == tensor;
  };
  for (const CudnnDescriptor &child :
       descriptor.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    RADDLE_ASSIGN(CudnnOperation operation, CudnnOperation::parse(child));
    if (!declare(operation.output) ||
        !std::ranges::all_of(operation.inputs, declare))
      return Error(Code::InvalidArgument, "different tensors share a UID");
    pending.push_back(std::move(operation));
  }

  while (!pending.empty()) {
    auto next = std::ranges::find_if(pending, [&](const auto &operation) {
      return std::ranges::all_of(operation.inputs, [&](const auto &input) {
        return !input.isVirtual || graph.producerOf(input);
      });
    });
    if (next == pending.end() || graph.producerOf(next->output))
      return Error(Code::InvalidArgument, "a tensor lacks one producer");
    graph.operations.push_back(std::move(*next));
    pending.erase(next);
  }
  return graph;
}

const CudnnOperation *CudnnGraph::producerOf(const CudnnTensor &tensor) const {
  for (const CudnnOperation &operation : operations)
    if (operation.output.uid == tensor.uid)
      return &operation;
  return nullptr;
}

Status CudnnGraph::run(std::map<int64_t, Dense> values) const {
  std::map<int64_t, int> usesLeft;
  for (const CudnnOperation &operation : operations)
    for (const CudnnTensor &input : operation.inputs)
      ++usesLeft[input.uid];
  for (const auto &[uid, tensor] : tensors) {
    if (tensor.isVirtual || tensor.isByValue)
      continue;
    RADDLE_TRY(tensor.checkOnDevice(joinText("cuDNN's tensor ", uid)));
    if (!producerOf(tensor))
      values[uid] = tensor.load();
  }

  for (const CudnnOperation &operation : operations) {
    std::vector<const Dense *> inputs;
    inputs.reserve(operation.inputs.size());
    for (const CudnnTensor &input : operation.inputs)
      inputs.push_back(&values.at(input.uid));
    const CudnnTensor &output = tensors.at(operation.output.uid);
    Dense &result = values[output.uid] = operation.evaluate(inputs);
    format::visitElementType(output.type, [&]<typename T>(T) {
      for (float &value : result)
        value = static_cast<float>(static_cast<T>(value));
    });
    if (!output.isVirtual)
      output.store(result);
    for (const CudnnTensor &input : operation.inputs)
      if (--usesLeft[input.uid] == 0)
        values.erase(input.uid);
  }
  return {};
}

static Status require(bool condition, const char *rule) {
  return condition ? Status() : Error(Code::Unsupported, rule);
}

static bool isInMemory(const CudnnTensor &tensor) {
  return !tensor.isVirtual && !tensor.isByValue;
}

static Status checkConvolution(const CudnnOperation &operation) {
  const CudnnTensor &y = operation.output;
  RADDLE_TRY(require(y.shape.size() == 4 || y.shape.size() == 5,
                     "convolutions have two or three spatial dimensions"));
  RADDLE_TRY(require(operation.computeType == CUDNN_DATA_FLOAT &&
                         y.type != format::I32 && y.type != format::BOOL,
                     "convolutions are emulated only in floating point"));
  for (const CudnnTensor &tensor :
       {operation.inputs[0], operation.inputs[1], y})
    RADDLE_TRY(require(isInMemory(tensor) && tensor.type == y.type &&
                           std::ranges::min(tensor.strides) > 0,
                       "a convolution's tensors share a type, and are whole"));
  return {};
}

/// The rules for a query, key, value or result, whose features are `dim`.
static Status checkHeads(const CudnnTensor &tensor, int dim,
                         format::ElementType type) {
  RADDLE_TRY(require(isInMemory(tensor) && tensor.type == type &&
                         (type == format::F16 || type == format::BF16),
                     "attention takes f16 or bf16 throughout"));
  RADDLE_TRY(require(tensor.shape[dim] % 8 == 0 && tensor.shape[dim] <= 256,
                     "head sizes are multiples of 8, up to 256"));
  // cuDNN does not check these, but then computes wrongly or faults.
  bool isAligned = tensor.alignmentBytes % 16 == 0 && tensor.strides[dim] == 1;
  for (int other = 0; other < 4; ++other)
    isAligned &= other == dim || tensor.strides[other] % 8 == 0;
  return require(isAligned, "each head is contiguous and aligned to 16 bytes");
}

/// Walks back from the result through the fused attention pattern:
/// matmul, [scale], [bias], [causal mask], softmax, matmul.
static Status checkAttention(const CudnnGraph &graph) {
  size_t matchedCount = 0;
  auto match = [&](const CudnnTensor &tensor, CudnnOperation::Kind kind,
                   int mode = 0) -> const CudnnOperation * {
    const CudnnOperation *operation = graph.producerOf(tensor);
    if (!operation || operation->kind != kind || operation->mode != mode ||
        !tensor.isVirtual)
      return nullptr;
    ++matchedCount;
    return operation;
  };
  auto reduces = [&](const CudnnOperation *user, int mode) {
    const auto *reduction = match(user->inputs[1], Reduction, mode);
    Extents shape = user->inputs[0].shape;
    shape.back() = 1;
    return reduction && reduction->inputs[0] == user->inputs[0] &&
           reduction->output.shape == shape;
  };
  auto indexes = [&](const CudnnTensor &tensor, int64_t axis) {
    const auto *index = match(tensor, Pointwise, CUDNN_POINTWISE_GEN_INDEX);
    return index &&
           index->settings.get<int64_t>(CUDNN_ATTR_POINTWISE_AXIS) == axis;
  };
  Error unknown(Code::Unsupported, "no engine has the graph's pattern");

  auto last = std::ranges::find_if(graph.operations, [](const auto &operation) {
    return !operation.output.isVirtual;
  });
  if (last == graph.operations.end() || last->kind != Matmul)
    return unknown;
  const auto *divide = match(last->inputs[0], Pointwise, CUDNN_POINTWISE_DIV);
  if (!divide || !reduces(divide, CUDNN_REDUCE_TENSOR_ADD))
    return unknown;
  const auto *power = match(divide->inputs[0], Pointwise, CUDNN_POINTWISE_EXP);
  const auto *shift =
      power ? match(power->inputs[0], Pointwise, CUDNN_POINTWISE_SUB) : nullptr;
  if (!shift || !reduces(shift, CUDNN_REDUCE_TENSOR_MAX))
    return unknown;
  bool hasStatistics = std::ranges::any_of(graph.operations, [&](auto &sum) {
    if (sum.kind != Pointwise || sum.mode != CUDNN_POINTWISE_ADD ||
        sum.inputs[0] != shift->inputs[1])
      return false;
    const auto *log = match(sum.inputs[1], Pointwise, CUDNN_POINTWISE_LOG);
    return log && log->inputs[0] == divide->inputs[1];
  });

  format::ElementType type = last->output.type;
  CudnnTensor scores = shift->inputs[0];
  if (const auto *mask =
          match(scores, Pointwise, CUDNN_POINTWISE_BINARY_SELECT)) {
    const auto *test =
        match(mask->inputs[2], Pointwise, CUDNN_POINTWISE_CMP_GE);
    if (!test || !indexes(test->inputs[0], 2) || !indexes(test->inputs[1], 3) ||
        !mask->inputs[1].isByValue)
      return unknown;
    scores = mask->inputs[0];
  }
  if (const auto *add = match(scores, Pointwise, CUDNN_POINTWISE_ADD)) {
    const CudnnTensor &bias = add->inputs[1];
    RADDLE_TRY(require(isInMemory(bias) && bias.type == type &&
                           bias.shape[2] == scores.shape[2] &&
                           bias.shape[3] == scores.shape[3] &&
                           bias.strides[3] == 1,
                       "a bias is (1 or batch, 1 or head, query, key)"));
    scores = add->inputs[0];
  }
  if (const auto *scale = match(scores, Pointwise, CUDNN_POINTWISE_MUL)) {
    RADDLE_TRY(require(scale->inputs[1].isByValue, "the scale is a scalar"));
    scores = scale->inputs[0];
  }
  const auto *first = match(scores, Matmul);
  // The last product and the statistics' sum were found otherwise.
  if (!first || !hasStatistics || matchedCount + 2 != graph.operations.size())
    return unknown;

  RADDLE_TRY(checkHeads(first->inputs[0], 3, type));
  RADDLE_TRY(checkHeads(first->inputs[1], 2, type));
  RADDLE_TRY(checkHeads(last->inputs[1], 3, type));
  RADDLE_TRY(checkHeads(last->output, 3, type));
  RADDLE_TRY(require(scores.shape[3] > 1, "there is more than one key"));
  return require(first->computeType == CUDNN_DATA_FLOAT &&
                     last->computeType == CUDNN_DATA_FLOAT &&
                     last->inputs[0].type == type,
                 "both products take 16 bits and accumulate in f32");
}

Status CudnnGraph::checkSupported() const {
  if (operations.size() == 1 && operations[0].kind == Convolution)
    return checkConvolution(operations[0]);
  return checkAttention(*this);
}

} // namespace raddle::emulator
