// Bounds on the numbers of a stored tensor, such as a triangular mask.

#include "passes/decode/Table.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstring>

namespace raddle::decode {
using namespace graph;

static double decode(APInt bits, Type type) {
  if (auto floats = dyn_cast<FloatType>(type))
    return APFloat(floats.getFloatSemantics(), bits).convertToDouble();
  if (type.isInteger(1))
    return bits.isZero() ? 0 : 1;
  return bits.roundToDouble(!type.isUnsignedInteger());
}

Table::Table(Value stored) : shape(*typeOf(stored).getStaticShape()) {
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (extent > 1)
      rowDim = std::exchange(columnDim, dim);
  mainDiagonal = rowDim ? shape[*rowDim] - 1 : 0;
  Type type = elementTypeOf(stored);

  if (auto constant = stored.getDefiningOp<ConstantOp>()) {
    DenseElementsAttr elements = constant.getValue();
    read(computeSuffixProduct(shape), [&](int64_t offset) {
      return isa<FloatType>(type)
                 ? elements.getValues<APFloat>()[offset].convertToDouble()
                 : decode(elements.getValues<APInt>()[offset], type);
    });
    return;
  }

  auto weight = stored.getDefiningOp<WeightOp>();
  auto file = llvm::MemoryBuffer::getFile(weight.getFile(), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (weight.getFile().empty() || !file)
    return;
  StringRef bytes = (*file)->getBuffer();
  int64_t sizeBytes = typeOf(stored).getElementBytes();
  int64_t startBytes = weight.getOffsetBytes();
  // Masks have long runs of one number, and decoding is the slow part.
  uint64_t lastBits = 0;
  double lastNumber = 0;
  read(weight.getStrides(), [&](int64_t offset) {
    int64_t first = startBytes + offset * sizeBytes;
    if (first < 0 || first + sizeBytes > std::ssize(bytes))
      throw BuildError("'" + weight.getName() + "' lies outside " +
                       weight.getFile());
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data() + first, sizeBytes);
    if (std::exchange(lastBits, bits) != bits)
      lastNumber = decode(APInt(sizeBytes * 8, bits), type);
    return lastNumber;
  });
}

void Table::read(ArrayRef<int64_t> strides,
                 function_ref<double(int64_t)> element) {
  int64_t columns = columnDim ? shape[*columnDim] : 1;
  int64_t columnStride = columnDim ? strides[*columnDim] : 0;
  diagonals.assign(mainDiagonal + columns, {HUGE_VAL, -HUGE_VAL});
  SmallVector<int64_t> dense = computeSuffixProduct(shape);
  int64_t count = computeProduct(shape);
  for (int64_t first = 0; first < count; first += columns) {
    SmallVector<int64_t> index = delinearize(first, dense);
    int64_t offset = linearize(index, strides);
    Interval *row = &diagonals[mainDiagonal - (rowDim ? index[*rowDim] : 0)];
    for (int64_t column = 0; column < columns; ++column)
      row[column] = row[column].join(
          Interval::around(element(offset + column * columnStride)));
  }
}

Interval Table::at(ArrayRef<Size> index, int64_t limit) const {
  Interval reached = {0, 0};
  if (columnDim)
    reached = rangeOf(
        rowDim ? index[*columnDim] - index[*rowDim] : index[*columnDim], limit);
  Interval found = {HUGE_VAL, -HUGE_VAL};
  for (auto [number, diagonal] : llvm::enumerate(diagonals))
    if (reached.holds(double(int64_t(number) - mainDiagonal)))
      found = found.join(diagonal);
  return found.low <= found.high ? found : Interval();
}

} // namespace raddle::decode
