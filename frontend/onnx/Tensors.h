// ONNX's element types and stored tensors.

#ifndef RADDLE_FRONTEND_ONNX_TENSORS_H
#define RADDLE_FRONTEND_ONNX_TENSORS_H

#include "frontend/common/ModelBuilder.h"

namespace onnx {
class TensorProto;
} // namespace onnx

namespace raddle::frontend {

class OnnxModelFile;

/// Throws `graph::BuildError` for a `TensorProto::DataType` with no
/// counterpart.
Type importElementType(MLIRContext *context, int64_t dataType);
int32_t onnxDataType(Type elementType);

enum class TensorKind : uint8_t { Attribute, Initializer, State };

/// A weight if the tensor is large, an initializer with several floats, or part
/// of the state in training; otherwise a constant.
Value importTensor(ModelBuilder &b, OnnxModelFile &file,
                   const onnx::TensorProto &tensor, StringRef name,
                   TensorKind kind);

/// Reads a weight that `importTensor` made.
DenseElementsAttr readWeight(graph::WeightOp weight);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_TENSORS_H
