// Finds a strided tensor in the storage that an archive holds for it.

#include "frontend/torch/Weights.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace raddle::frontend::pt2 {
using namespace graph;

/// The most bytes of integers that become a constant in the IR.
constexpr int64_t kMaxInlinedBytes = 512;

/// Copies the elements out of `storage`, which starts at the first of them.
static Value inlineTensor(ModelBuilder &b, StringRef storage,
                          ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                          graph::TensorType type) {
  auto denseType = RankedTensorType::get(shape, type.getElementType());
  SmallVector<int64_t> denseStrides = computeStrides(shape);
  int64_t elementBytes = type.getElementBytes();
  std::string bytes;
  for (int64_t i = 0; i < denseType.getNumElements(); ++i) {
    int64_t position = linearize(delinearize(i, denseStrides), strides);
    bytes += storage.substr(position * elementBytes, elementBytes);
  }
  DenseElementsAttr elements =
      type.getElementType().isInteger(1)
          ? DenseElementsAttr::get(denseType, llvm::to_vector_of<bool>(bytes))
          : DenseElementsAttr::getFromRawBuffer(denseType,
                                                {bytes.data(), bytes.size()});
  return b.constant(elements);
}

Value importWeight(ModelBuilder &b, const Archive &archive,
                   const Program &program, const Port &port,
                   std::optional<int> complexPart) {
  auto refusal = [&](const Twine &problem) {
    return BuildError("the weight '" + port.name + "' " + problem);
  };
  auto found = program.stored.find(port.name);
  if (found == program.stored.end())
    throw refusal("is not in the archive; export the model again");
  const auto &[entry, isPickled, whole] = found->second;
  TensorRecord layout = complexPart ? partOf(whole, *complexPart) : whole;
  if (complexPart && layout.device == "meta")
    throw refusal("is complex and has no data; export it with its values");
  if (isPickled)
    throw refusal(
        "is pickled, as a tensor subclass such as a quantised or a distributed "
        "tensor is, and Raddle never unpickles; export plain tensors");
  Type elementType = elementTypeFor(layout.dtype, b.getContext());
  if (!elementType)
    throw refusal("has the unsupported element type " +
                  dtypeName(layout.dtype) + "; convert it before exporting");

  auto examples = [](ArrayRef<SizeRecord> sizes) {
    return llvm::map_to_vector(
        sizes, [](const SizeRecord &size) { return size.example; });
  };
  SmallVector<int64_t> shape = examples(layout.sizes),
                       strides = examples(layout.strides);
  int64_t offset = layout.storageOffset.example;
  auto isNegative = [](int64_t value) { return value < 0; };
  if (offset < 0 || llvm::any_of(shape, isNegative) ||
      llvm::any_of(strides, isNegative))
    throw refusal("has an impossible layout; export the model again");
  auto type =
      graph::TensorType::get(constantShape(b.getContext(), shape), elementType);
  int64_t count = *type.getNumElements().asConstant();
  if (count == 0)
    return b.splat(0.0, elementType, type.getShape());
  // Its entry is one empty blob that all such tensors share.
  if (layout.device == "meta")
    return b.create<WeightOp>(type, port.name, /*file=*/"", /*offsetBytes=*/0,
                              computeStrides(shape));

  Archive::Extent storage = archive.locate(entry);
  std::optional<int64_t> last = offset;
  for (auto [extent, stride] : llvm::zip_equal(shape, strides))
    if (last)
      last = llvm::checkedMulAdd(extent - 1, stride, *last);
  int64_t elementBytes = type.getElementBytes();
  if (!last || *last >= storage.sizeBytes / elementBytes)
    throw refusal(
        "reaches past the " + Twine(storage.sizeBytes) +
        " bytes that the archive holds for it; export the model again");

  // Passes can use the values of scalars and of index tables. Parameters stay
  // weights, whatever their size, and in training so does all the state.
  bool isTiny = storage.sizeBytes <= kMaxInlinedBytes &&
                count <= kMaxInlinedBytes &&
                (count == 1 || isa<IntegerType>(elementType));
  if (isTiny && port.role != "parameter" && !(b.isTraining() && port.isState))
    return inlineTensor(b, archive.read(entry).substr(offset * elementBytes),
                        shape, strides, type);
  return b.weight(port.name, archive.getPath(),
                  storage.offsetBytes + offset * elementBytes, shape, strides,
                  elementType);
}

} // namespace raddle::frontend::pt2
