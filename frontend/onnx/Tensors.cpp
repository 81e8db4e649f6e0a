// Turns a `TensorProto` into a constant, or into a reference to its bytes.

#include "frontend/onnx/Tensors.h"

#include "frontend/onnx/ModelFile.h"

#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using onnx::TensorProto;

namespace raddle::frontend {

using graph::BuildError;

/// Tables of positions fit, since passes reason about them.
constexpr int64_t kMaxConstantIntegers = 1 << 14;
constexpr int64_t kMaxConstantFloats = 16;

static std::array<std::pair<int32_t, Type>, 10>
elementTypes(MLIRContext *context) {
  mlir::Builder b(context);
  return {{{TensorProto::BOOL, b.getI1Type()},
           {TensorProto::UINT8, b.getIntegerType(8, /*isSigned=*/false)},
           {TensorProto::INT8, b.getI8Type()},
           {TensorProto::INT16, b.getI16Type()},
           {TensorProto::INT32, b.getI32Type()},
           {TensorProto::INT64, b.getI64Type()},
           {TensorProto::FLOAT16, b.getF16Type()},
           {TensorProto::BFLOAT16, b.getBF16Type()},
           {TensorProto::FLOAT, b.getF32Type()},
           {TensorProto::DOUBLE, b.getF64Type()}}};
}

Type importElementType(MLIRContext *context, int64_t dataType) {
  for (auto [code, type] : elementTypes(context))
    if (code == dataType)
      return type;
  bool isKnown =
      llvm::isInt<32>(dataType) && TensorProto::DataType_IsValid(dataType);
  std::string name =
      isKnown ? TensorProto::DataType_Name(TensorProto::DataType(dataType))
              : std::to_string(dataType);
  throw Unsupported(
      "the element type " + name +
      " is not supported; use booleans, uint8, signed integers, or "
      "floats of 16 bits or more");
}

int32_t onnxDataType(Type elementType) {
  for (auto [code, type] : elementTypes(elementType.getContext()))
    if (type == elementType)
      return code;
  return TensorProto::UNDEFINED;
}

static int64_t bytesPerElement(Type type) {
  return llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
}

/// `bytes` holds exactly the elements of `type`.
static DenseElementsAttr fromBytes(RankedTensorType type, StringRef bytes) {
  if (!type.getElementType().isInteger(1))
    return DenseElementsAttr::getFromRawBuffer(type,
                                               {bytes.data(), bytes.size()});
  SmallVector<bool> truths(bytes.begin(), bytes.end());
  return DenseElementsAttr::get(type, truths);
}

DenseElementsAttr readWeight(graph::WeightOp weight) {
  auto type = RankedTensorType::get(*weight.getType().getStaticShape(),
                                    weight.getType().getElementType());
  auto bytes = llvm::MemoryBuffer::getFileSlice(
      weight.getFile(),
      type.getNumElements() * weight.getType().getElementBytes(),
      weight.getOffsetBytes());
  if (!bytes)
    throw BuildError("cannot read '" + weight.getFile() +
                     "': " + bytes.getError().message());
  return fromBytes(type, (*bytes)->getBuffer());
}

/// The little-endian elements of a tensor that is not external.
static std::string inlineBytes(const TensorProto &tensor, Type elementType) {
  if (tensor.has_raw_data())
    return tensor.raw_data();
  std::string bytes;
  auto append = [&](const auto &field) {
    size_t width = bytesPerElement(elementType);
    // Narrow elements are the low bytes of an `int32_data`.
    for (auto element : field)
      bytes.append(reinterpret_cast<const char *>(&element),
                   std::min(width, sizeof element));
  };
  if (elementType.isF32())
    append(tensor.float_data());
  else if (elementType.isF64())
    append(tensor.double_data());
  else if (elementType.isInteger(64))
    append(tensor.int64_data());
  else
    append(tensor.int32_data());
  return bytes;
}

static void checkLength(StringRef name, int64_t foundBytes,
                        int64_t neededBytes) {
  if (foundBytes != neededBytes)
    throw BuildError(llvm::formatv(
        "the tensor '{0}' holds {1} bytes, but its shape needs {2}; export the "
        "model again",
        name, foundBytes, neededBytes));
}

static Value externalWeight(ModelBuilder &b, OnnxModelFile &file,
                            const TensorProto &tensor, StringRef name,
                            RankedTensorType type, int64_t sizeBytes) {
  StringRef location;
  int64_t offsetBytes = 0, lengthBytes = sizeBytes;
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    StringRef key = entry.key(), value = entry.value();
    if (key == "location")
      location = value;
    else if ((key == "offset" && value.getAsInteger(10, offsetBytes)) ||
             (key == "length" && value.getAsInteger(10, lengthBytes)))
      throw BuildError("the tensor '" + name + "' has the " + key + " '" +
                       value +
                       "', which is not a number; export the model again");
  }
  checkLength(name, lengthBytes, sizeBytes);
  SmallVector<int64_t> strides(type.getRank(), 1);
  for (int64_t dim = type.getRank() - 1; dim > 0; --dim)
    strides[dim - 1] = strides[dim] * type.getDimSize(dim);
  // ONNX gives such a location to data that was never written to a file.
  if (location.starts_with("#"))
    return b.create<graph::WeightOp>(
        graph::TensorType::get(
            graph::constantShape(b.getContext(), type.getShape()),
            type.getElementType()),
        name, /*file=*/"", /*offsetBytes=*/0, strides);
  return b.weight(name, file.locate(location), offsetBytes, type.getShape(),
                  strides, type.getElementType());
}

Value importTensor(ModelBuilder &b, OnnxModelFile &file,
                   const TensorProto &tensor, StringRef name, TensorKind kind) {
  Type elementType = importElementType(b.getContext(), tensor.data_type());
  SmallVector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  std::optional<int64_t> sizeBytes = bytesPerElement(elementType);
  for (int64_t extent : shape)
    if (extent < 0 || !(sizeBytes = llvm::checkedMul(*sizeBytes, extent)))
      throw BuildError("the tensor '" + name +
                       "' has an impossible shape; export the model again");
  if (*sizeBytes == 0)
    return b.splat(0.0, elementType,
                   graph::constantShape(b.getContext(), shape));

  auto type = RankedTensorType::get(shape, elementType);
  if (tensor.data_location() != TensorProto::EXTERNAL) {
    if (kind == TensorKind::State)
      throw BuildError("the initializer '" + name +
                       "' cannot be trained as it is stored; save the model "
                       "with its tensors as raw_data");
    std::string bytes = inlineBytes(tensor, elementType);
    checkLength(name, bytes.size(), *sizeBytes);
    return b.constant(fromBytes(type, bytes));
  }
  Value weight = externalWeight(b, file, tensor, name, type, *sizeBytes);
  int64_t limit = isa<IntegerType>(elementType)     ? kMaxConstantIntegers
                  : kind == TensorKind::State       ? 0
                  : kind == TensorKind::Initializer ? 1
                                                    : kMaxConstantFloats;
  auto stored = weight.getDefiningOp<graph::WeightOp>();
  if (type.getNumElements() > limit || stored.getFile().empty())
    return weight;
  return b.constant(readWeight(stored));
}

} // namespace raddle::frontend
