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

/// A weight if the tensor is large, or a parameter with several floats;
/// otherwise a constant.
Value importTensor(ModelBuilder &b, OnnxModelFile &file,
                   const onnx::TensorProto &tensor, StringRef name,
                   bool isParameter);

/// Reads a weight that `importTensor` made.
DenseElementsAttr readWeight(graph::WeightOp weight);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_TENSORS_H
