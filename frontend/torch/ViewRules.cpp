// Operators whose results share their input's storage.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static int64_t dimArgument(Node &node, Value tensor, StringRef name,
                           std::optional<int64_t> fallback = {}) {
  return ModelBuilder::normalizeDim(node.integer(name, fallback),
                                    typeOf(tensor).getRank());
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static Results importReshape(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  if (node.has("dtype") && node.resultType() != elementTypeOf(x))
    throw Unsupported("it reads the bits of one type as another");
  if (node.has("dtype"))
    return x;
  node.ignore({"stride"});
  if (node.has("other"))
    return b.reshape(x, shapeOf(node.tensor("other")));
  return reshapeInferring(b, x,
                          node.sizes(node.has("shape") ? "shape" : "size"));
}

static Results importFlatten(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  if (shapeOf(x).empty())
    x = b.unsqueeze(x, 0);
  int64_t first = dimArgument(node, x, "start_dim", 0),
          last = dimArgument(node, x, "end_dim", -1);
  if (first > last)
    throw BuildError("start_dim comes after end_dim");
  Shape shape(shapeOf(x).take_front(first));
  shape.push_back(
      product(b.getContext(), shapeOf(x).slice(first, last - first + 1)));
  llvm::append_range(shape, shapeOf(x).drop_front(last + 1));
  return b.reshape(x, shape);
}

static Results importUnflatten(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = dimArgument(node, x, "dim");
  Shape shape(shapeOf(x).take_front(dim));
  shape.append(node.sizes("sizes"));
  llvm::append_range(shape, shapeOf(x).drop_front(dim + 1));
  return reshapeInferring(b, x, shape);
}

static Results importUnsqueeze(Node &node, ModelBuilder &b) {
  return b.unsqueeze(node.tensor("self"), node.integer("dim"));
}

static Results importSqueeze(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t rank = typeOf(x).getRank();
  SmallVector<int64_t> dims =
      node.has("dim") ? node.integers("dim") : llvm::to_vector(llvm::seq(rank));
  if (rank == 0)
    return x;
  SmallVector<int64_t> dropped;
  for (int64_t dim : dims) {
    Size extent = shapeOf(x)[b.normalizeDim(dim, rank)];
    if (extent.is(1))
      dropped.push_back(dim);
    else if (!extent.asConstant())
      b.requireNonNegative(
          extent - 2,
          b.describe(extent) +
              " must be at least 2, or squeeze would drop that dimension");
  }
  return dropDims(b, x, dropped);
}

static Results importExpand(Node &node, ModelBuilder &b) {
  node.ignore({"implicit"});
  Value x = node.tensor("self");
  Shape shape = node.has("other") ? Shape(shapeOf(node.tensor("other")))
                                  : node.sizes("size");
  for (auto [extent, own] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(x))))
    if (extent.is(-1))
      extent = own;
  return b.broadcast(x, shape);
}

static Results importBroadcastTensors(Node &node, ModelBuilder &b) {
  SmallVector<Value> tensors = node.tensors("tensors");
  b.broadcastTogether(tensors);
  return Results(tensors.begin(), tensors.end());
}

static Results importMeshgrid(Node &node, ModelBuilder &b) {
  SmallVector<Value> axes = node.tensors("tensors");
  bool swapsFirstTwo = node.text("indexing") == "xy" && axes.size() > 1;
  for (auto [index, axis] : llvm::enumerate(axes)) {
    Shape shape(axes.size(), b.size(1));
    shape[swapsFirstTwo && index < 2 ? 1 - index : index] =
        typeOf(axis).getNumElements();
    axis = b.reshape(axis, shape);
  }
  b.broadcastTogether(axes);
  return Results(axes.begin(), axes.end());
}

//===----------------------------------------------------------------------===//
// Transposes
//===----------------------------------------------------------------------===//

static Results importPermute(Node &node, ModelBuilder &b) {
  return b.transpose(node.tensor("self"), node.integers("dims"));
}

static Results importTranspose(Node &node, ModelBuilder &b) {
  std::string prefix = node.has("axis0") ? "axis" : "dim";
  Value x = node.tensor("self");
  int64_t first = node.integer(prefix + "0"),
          second = node.integer(prefix + "1");
  return shapeOf(x).empty() ? x : b.swapDims(x, first, second);
}

static Results importReverseDims(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  return b.transpose(
      x, llvm::to_vector(llvm::reverse(llvm::seq(typeOf(x).getRank()))));
}

static Results importMatrixTranspose(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  return shapeOf(x).empty() ? x : b.swapDims(x, -2, -1);
}

static Results importMoveDims(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t rank = typeOf(x).getRank();
  node.ignore({"source", "destination"});
  if (rank == 0)
    return x;
  SmallVector<int64_t> order(rank, -1);
  for (auto [from, to] :
       llvm::zip(node.integers("source"), node.integers("destination")))
    order[b.normalizeDim(to, rank)] = b.normalizeDim(from, rank);
  for (int64_t dim = 0; dim < rank; ++dim)
    if (auto *free = llvm::find(order, -1);
        free != order.end() && !llvm::is_contained(order, dim))
      *free = dim;
  return b.transpose(x, order);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

static Results importSlice(Node &node, ModelBuilder &b) {
  int64_t step = node.integer("step", 1);
  if (step < 1)
    throw BuildError("the step of a slice must be positive");
  return clampedSlice(b, node.tensor("self"), node.integer("dim", 0),
                      node.optionalSize("start"), node.optionalSize("end"),
                      step);
}

static Results importSelect(Node &node, ModelBuilder &b) {
  return selectIndex(b, node.tensor("self"), node.integer("dim"),
                     node.size("index"));
}

static Value checkedSlice(ModelBuilder &b, Value x, int64_t dim, Size start,
                          Size extent) {
  for (Size margin : {start, extent, shapeOf(x)[dim] - start - extent})
    b.requireNonNegative(margin);
  return b.slice(x, dim, start, extent);
}

static Results importNarrow(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = dimArgument(node, x, "dim");
  Size start = node.size("start");
  if (b.example(start) < 0)
    start = start + shapeOf(x)[dim];
  return checkedSlice(b, x, dim, start, node.size("length"));
}

static Results importDiagonal(Node &node, ModelBuilder &b) {
  Value x = node.tensor(node.firstArgument());
  int64_t rank = typeOf(x).getRank();
  int64_t first = node.name() == "linalg_diagonal" ? -2 : 0;
  int64_t rows = dimArgument(node, x, "dim1", first),
          columns = dimArgument(node, x, "dim2", first + 1);
  auto order = llvm::to_vector(llvm::seq(rank));
  llvm::erase_if(order,
                 [&](int64_t dim) { return dim == rows || dim == columns; });
  order.append({rows, columns});
  x = b.transpose(x, order);

  Size offset = b.size(node.integer("offset", 0));
  Size row = maxOf(-offset, 0), column = maxOf(offset, 0);
  Size length =
      maxOf(minOf(extentOf(x, -2) - row, extentOf(x, -1) - column), 0);
  Value rowIndices = arange(b, row, row + length, 1, b.getI64Type());
  return b.gather(
      x, {rowIndices, arange(b, column, column + length, 1, b.getI64Type())},
      -2, false);
}

static Results importUnfold(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  if (shapeOf(x).empty()) {
    node.ignore({"dimension", "step"});
    return b.slice(flatten(b, x), 0, b.size(0), node.size("size"));
  }
  int64_t dim = dimArgument(node, x, "dimension");
  return b.moveDim(
      b.windows(x, dim, node.size("size"), node.integer("step"), 1), dim + 1,
      -1);
}

//===----------------------------------------------------------------------===//
// Splits. The graph has a fixed number of pieces, which bounds a dynamic
// extent.
//===----------------------------------------------------------------------===//

static Results splitInto(ModelBuilder &b, Value x, int64_t dim,
                         ArrayRef<Size> extents) {
  Results pieces;
  Size start = b.size(0);
  for (Size extent : extents) {
    b.requireNonNegative(extent);
    pieces.push_back(b.slice(x, dim, start, extent));
    start = start + extent;
  }
  b.requireEqual(start, shapeOf(x)[dim]);
  return pieces;
}

/// All the pieces but the last have `width`.
static Results splitEvenly(Node &node, ModelBuilder &b, Value x, int64_t dim,
                           Size width) {
  Shape extents(std::max<size_t>(node.countResults(), 1) - 1, width);
  Size last = shapeOf(x)[dim] - width * std::ssize(extents);
  std::string message = b.describe(shapeOf(x)[dim]) + " must split into " +
                        std::to_string(node.countResults()) +
                        " pieces, as it did in the export";
  b.requireNonNegative(width - last, message);
  if (!extents.empty() && !width.is(0))
    b.requireNonNegative(last - 1, message);
  extents.push_back(last);
  return splitInto(b, x, dim, extents);
}

static Results importSplit(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = dimArgument(node, x, "dim", 0);
  StringRef name = node.has("split_sizes") ? "split_sizes" : "split_size";
  if (node.holds(name, Argument::List))
    return splitInto(b, x, dim, node.sizes(name));
  return splitEvenly(node, b, x, dim, node.size(name));
}

static Results importChunk(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = dimArgument(node, x, "dim", 0);
  return splitEvenly(
      node, b, x, dim,
      ceilDiv(shapeOf(x)[dim], std::max<int64_t>(node.integer("chunks"), 1)));
}

template <int64_t usualDim>
static Results importTensorSplit(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim =
      dimArgument(node, x, "dim", std::min(usualDim, typeOf(x).getRank() - 1));
  Results pieces;
  Size start = b.size(0);
  if (node.has("sections")) {
    int64_t count =
        std::min<int64_t>(node.integer("sections"), node.countResults());
    for (int64_t later = count - 1; later >= 0; --later) {
      Size extent = floorDiv(shapeOf(x)[dim] + later, count);
      pieces.push_back(
          b.slice(x, dim, std::exchange(start, start + extent), extent));
    }
    return pieces;
  }
  for (Size end : node.sizes("indices"))
    pieces.push_back(clampedSlice(b, x, dim, std::exchange(start, end), end));
  pieces.push_back(clampedSlice(b, x, dim, start, {}));
  return pieces;
}

static Results importUnbind(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = dimArgument(node, x, "dim", 0);
  Results pieces = splitInto(b, x, dim, Shape(node.countResults(), b.size(1)));
  for (Value &piece : pieces)
    piece = b.squeeze(piece, dim);
  return pieces;
}

constexpr Rule kRules[] = {
    {"view _unsafe_view view_as _reshape_alias", importReshape, Aliasing::View},
    {"reshape reshape_as", importReshape, Aliasing::ViewIfPossible},
    {"flatten ravel", importFlatten, Aliasing::ViewIfPossible},
    {"unflatten", importUnflatten, Aliasing::View},
    {"unsqueeze", importUnsqueeze, Aliasing::View},
    {"squeeze", importSqueeze, Aliasing::View},
    {"expand expand_as broadcast_to", importExpand, Aliasing::View},
    {"broadcast_tensors", importBroadcastTensors, Aliasing::View},
    {"meshgrid", importMeshgrid, Aliasing::View},

    {"permute", importPermute, Aliasing::View},
    {"transpose swapaxes swapdims", importTranspose, Aliasing::View},
    {"t numpy_T matrix_H", importReverseDims, Aliasing::View},
    {"mT mH adjoint", importMatrixTranspose, Aliasing::View},
    {"movedim moveaxis", importMoveDims, Aliasing::View},

    {"slice", importSlice, Aliasing::View},
    {"select", importSelect, Aliasing::View},
    {"narrow", importNarrow, Aliasing::View},
    {"diagonal linalg_diagonal", importDiagonal, Aliasing::View},
    {"unfold", importUnfold, Aliasing::View},
    {"slice_scatter", importWriteToCopy<importSlice>},
    {"select_scatter", importWriteToCopy<importSelect>},
    {"diagonal_scatter", importWriteToCopy<importDiagonal>},

    {"split split_with_sizes unsafe_split unsafe_split_with_sizes", importSplit,
     Aliasing::View},
    {"chunk unsafe_chunk", importChunk, Aliasing::View},
    {"tensor_split vsplit", importTensorSplit<0>, Aliasing::View},
    {"hsplit", importTensorSplit<1>, Aliasing::View},
    {"dsplit", importTensorSplit<2>, Aliasing::View},
    {"unbind", importUnbind, Aliasing::View},
};

ArrayRef<Rule> viewRules() { return kRules; }

} // namespace raddle::frontend::pt2
