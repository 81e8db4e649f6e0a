// Operators that NumPy's users know, and that only arrange other ones: stacks,
// diagonals, outer products and the like.

#include "frontend/common/ControlFlow.h"
#include "frontend/common/Layers.h"
#include "frontend/common/LinearAlgebra.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static Value atLeast(ModelBuilder &b, Value x, size_t rank) {
  if (rank == 3 && shapeOf(x).size() < 3)
    return b.unsqueeze(atLeast(b, x, 2), -1);
  while (shapeOf(x).size() < rank)
    x = b.unsqueeze(x, 0);
  return x;
}

template <size_t rank>
static Results importAtLeast(Node &node, ModelBuilder &b) {
  Results results;
  for (Value x : node.has("tensors") ? node.tensors("tensors")
                                     : Values{node.tensor("self")})
    results.push_back(atLeast(b, x, rank));
  return results;
}

template <size_t rank, int64_t dim>
static Results importStack(Node &node, ModelBuilder &b) {
  Values pieces = node.tensors("tensors");
  for (Value &piece : pieces)
    piece = atLeast(b, b.cast(piece, node.resultType()), rank);
  return b.concat(pieces, std::min(dim, typeOf(pieces.front()).getRank() - 1));
}

static Results importColumnStack(Node &node, ModelBuilder &b) {
  Values pieces = node.tensors("tensors");
  for (Value &piece : pieces) {
    piece = b.cast(piece, node.resultType());
    if (shapeOf(piece).size() < 2)
      piece = b.unsqueeze(flatten(b, piece), 1);
  }
  return b.concat(pieces, 1);
}

static Results importBlockDiagonal(Node &node, ModelBuilder &b) {
  Values blocks = node.tensors("tensors");
  Size before = b.size(0), after = b.size(0);
  for (Value &block : blocks) {
    block = atLeast(b, b.cast(block, node.resultType()), 2);
    after = after + shapeOf(block)[1];
  }
  for (Value &block : blocks) {
    Size own = shapeOf(block)[1];
    after = after - own;
    block = b.pad(block, 1, std::exchange(before, before + own), after,
                  b.splat(0.0, node.resultType()));
  }
  return b.concat(blocks, 0);
}

/// Matrices, as two new last dimensions, with the rows of `x` on a diagonal.
static Value onDiagonal(ModelBuilder &b, Value x, int64_t offset) {
  Value zero = b.splat(0.0, elementTypeOf(x));
  x = b.pad(x, -1, b.size(std::max<int64_t>(offset, 0)),
            b.size(std::max<int64_t>(-offset, 0)), zero);
  Shape square(2, shapeOf(x).back());
  Value shifted = b.add(b.iota(square, 0), static_cast<double>(offset));
  return b.select(b.compare(Predicate::Eq, shifted, b.iota(square, 1)),
                  b.unsqueeze(x, -2), zero);
}

static Results importDiagonalEmbedding(Node &node, ModelBuilder &b) {
  Value x = onDiagonal(b, node.tensor("self"), node.integer("offset", 0));
  int64_t rank = typeOf(x).getRank();
  int64_t rows = b.normalizeDim(node.integer("dim1", -2), rank),
          columns = b.normalizeDim(node.integer("dim2", -1), rank);
  SmallVector<int64_t> order;
  for (int64_t dim = 0, batch = 0; dim < rank; ++dim)
    order.push_back(dim == rows      ? rank - 2
                    : dim == columns ? rank - 1
                                     : batch++);
  return b.transpose(x, order);
}

static Results importDiag(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  bool isFlat = node.name() == "diagflat";
  int64_t offset = node.integer(isFlat ? "offset" : "diagonal", 0);
  if (isFlat || shapeOf(x).size() == 1)
    return onDiagonal(b, flatten(b, x), offset);
  return diagonalOf(
      b, clampedSlice(b, x, offset < 0 ? 0 : 1, b.size(std::abs(offset)), {}));
}

static Results importTrace(Node &node, ModelBuilder &b) {
  Value diagonal = diagonalOf(b, node.operand("self", node.resultType()));
  return b.squeeze(b.reduce(ReduceKind::Sum, diagonal, 0), 0);
}

template <bool isUpper>
static Results importTriangleIndices(Node &node, ModelBuilder &b) {
  Value all =
      b.splatInteger(1, b.getI1Type(), {node.size("row"), node.size("col")});
  Values found = trueCoordinates(
      b, triangle(b, all,
                  b.splatInteger(node.integer("offset", 0), b.getI64Type()),
                  isUpper));
  return b.cast(
      b.concat({b.unsqueeze(found[0], 0), b.unsqueeze(found[1], 0)}, 0),
      node.resultType());
}

template <int64_t dim> static Results importFlip(Node &node, ModelBuilder &b) {
  return clampedSlice(b, node.tensor("self"), dim, {}, {}, -1);
}

static Results importRotation(Node &node, ModelBuilder &b) {
  SmallVector<int64_t> dims = node.integers("dims");
  if (dims.size() != 2)
    dims = {0, 1};
  Value x = node.tensor("self");
  for (int64_t turns = llvm::mod(node.integer("k", 1), 4); turns > 0; --turns)
    x = b.swapDims(clampedSlice(b, x, dims[1], {}, {}, -1), dims[0], dims[1]);
  return x;
}

template <bool isInverse>
static Results importShift(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  for (int64_t dim : node.has("dim")
                         ? node.integers("dim")
                         : llvm::to_vector(llvm::seq(typeOf(x).getRank()))) {
    Size length = shapeOf(x)[b.normalizeDim(dim, typeOf(x).getRank())];
    Size head = isInverse ? floorDiv(length, 2) : ceilDiv(length, 2);
    Value tail = b.slice(x, dim, head, length - head);
    x = b.concat({tail, b.slice(x, dim, b.size(0), head)}, dim);
  }
  return x;
}

template <bool isHalf>
static Results importFrequencies(Node &node, ModelBuilder &b) {
  Size count = node.size("n");
  Value steps = b.iota(isHalf ? floorDiv(count, 2) + 1 : count);
  if (!isHalf)
    steps = b.select(
        b.compare(Predicate::Lt, steps, b.sizeValue(ceilDiv(count, 2))), steps,
        b.sub(steps, b.sizeValue(count)));
  Value span = b.mul(toTensor(b, count, b.getF64Type()), node.number("d", 1));
  return b.cast(b.div(b.cast(steps, b.getF64Type()), span), node.resultType());
}

static Results importChannelShuffle(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  b.normalizeDim(1, typeOf(x).getRank());
  Shape grouped(shapeOf(x));
  Size groups = node.size("groups");
  grouped[1] = floorDiv(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  return b.reshape(b.swapDims(b.reshape(x, grouped), 1, 2), shapeOf(x));
}

static Results importKronecker(Node &node, ModelBuilder &b) {
  Value sides[] = {node.operand("self", node.resultType()),
                   node.operand("other", node.resultType())};
  size_t rank = std::max(shapeOf(sides[0]).size(), shapeOf(sides[1]).size());
  Shape merged(rank, b.size(1));
  for (auto [index, side] : llvm::enumerate(sides)) {
    Shape spaced(2 * rank, b.size(1));
    for (auto [dim, extent] : llvm::enumerate(shapeOf(side))) {
      size_t place = rank - shapeOf(side).size() + dim;
      spaced[2 * place + index] = extent;
      merged[place] = merged[place] * extent;
    }
    side = b.reshape(side, spaced);
  }
  return b.reshape(b.mul(sides[0], sides[1]), merged);
}

static Results importCross(Node &node, ModelBuilder &b) {
  Value sides[] = {node.tensor("self"), node.tensor("other")};
  b.broadcastTogether(sides);
  ArrayRef<Size> shape = shapeOf(sides[0]);
  int64_t dim =
      node.integer("dim", node.name() == "cross"
                              ? llvm::find(shape, b.size(3)) - shape.begin()
                              : -1);
  auto turned = [&](Value x, double by) {
    Value places = b.add(b.iota(b.size(3)), by);
    return b.gather(x,
                    b.binary(BinaryKind::Rem, places, b.splatLike(places, 3)),
                    dim, false);
  };
  auto term = [&](double first, double second) {
    Value lhs = turned(sides[0], first);
    return b.mul(lhs, turned(sides[1], second));
  };
  Value forward = term(1, 2);
  return b.sub(forward, term(2, 1));
}

static Results importSumToSize(Node &node, ModelBuilder &b) {
  Value x = node.operand("self", node.resultType());
  Shape wanted = node.sizes("size");
  int64_t added = typeOf(x).getRank() - std::ssize(wanted);
  SmallVector<int64_t> dims;
  for (int64_t dim : llvm::seq(typeOf(x).getRank()))
    if (dim < added || wanted[dim - added].is(1))
      dims.push_back(dim);
  return b.reshape(b.reduce(ReduceKind::Sum, x, dims), wanted);
}

/// The storage is taken to be as it was in the export.
static Value storageOf(Node &node, ModelBuilder &b, Value x) {
  const TensorRecord &layout = node.layoutOf("self");
  auto order = llvm::to_vector(llvm::seq(typeOf(x).getRank()));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) {
    return layout.strides[dim].example;
  });
  int64_t expected = 1;
  for (int64_t dim : llvm::reverse(order))
    if (layout.sizes[dim].example > 1 &&
        layout.strides[dim].example !=
            std::exchange(expected, expected * layout.sizes[dim].example))
      throw Unsupported("its input has gaps or overlaps in memory; call "
                        "contiguous() on it first");
  return flatten(b, b.transpose(x, order));
}

static Results importAsStrided(Node &node, ModelBuilder &b) {
  Value storage = storageOf(node, b, node.tensor("self"));
  Shape shape = node.sizes("size"), strides = node.sizes("stride");
  if (shape.size() != strides.size())
    throw BuildError("it does not have one stride for each size");
  Size first = node.has("storage_offset")
                   ? node.size("storage_offset") -
                         node.layoutOf("self").storageOffset.example
                   : b.size(0);
  Size last = first;
  Value places = b.broadcast(b.sizeValue(first), shape);
  for (auto [dim, extent, stride] : llvm::enumerate(shape, strides)) {
    places =
        b.add(places, b.mul(b.iota(shape, int64_t(dim)), b.sizeValue(stride)));
    last = last + (extent - 1) * stride;
  }
  if (!typeOf(places).getNumElements().is(0) &&
      (b.example(first) < 0 ||
       b.example(last) >= b.example(shapeOf(storage)[0])))
    throw Unsupported("it reads memory beyond its input");
  return b.gather(storage, places, 0, /*wraps=*/false);
}

static Results importResize(Node &node, ModelBuilder &b) {
  Value storage = storageOf(node, b, node.tensor("self"));
  Shape shape = node.has("size") ? node.sizes("size")
                                 : Shape(shapeOf(node.tensor("the_template")));
  Size count = product(b.getContext(), shape);
  storage = b.pad(storage, 0, b.size(0),
                  b.resolve(maxOf(count - shapeOf(storage)[0], 0)),
                  b.splat(0.0, elementTypeOf(storage)));
  return b.reshape(b.slice(storage, 0, b.size(0), count), shape);
}

constexpr Rule kRules[] = {
    {"atleast_1d", importAtLeast<1>, Aliasing::View},
    {"atleast_2d", importAtLeast<2>, Aliasing::View},
    {"atleast_3d", importAtLeast<3>, Aliasing::View},
    {"hstack", importStack<1, 1>},
    {"vstack row_stack", importStack<2, 0>},
    {"dstack", importStack<3, 2>},
    {"column_stack", importColumnStack},
    {"block_diag", importBlockDiagonal},
    {"diag_embed", importDiagonalEmbedding},
    {"diag diagflat", importDiag},
    {"trace", importTrace},
    {"triu_indices", importTriangleIndices<true>},
    {"tril_indices", importTriangleIndices<false>},
    {"flipud", importFlip<0>},
    {"fliplr", importFlip<1>},
    {"rot90", importRotation},
    {"fft_fftshift", importShift<false>},
    {"fft_ifftshift", importShift<true>},
    {"fft_fftfreq", importFrequencies<false>},
    {"fft_rfftfreq", importFrequencies<true>},
    {"channel_shuffle native_channel_shuffle", importChannelShuffle},
    {"kron", importKronecker},
    {"cross linalg_cross", importCross},
    {"sum_to_size", importSumToSize},
    {"as_strided", importAsStrided, Aliasing::View},
    {"as_strided_scatter", importWriteToCopy<importAsStrided>},
    {"resize resize_as", importResize, Aliasing::ViewIfPossible},
};

ArrayRef<Rule> arrangementRules() { return kRules; }

} // namespace raddle::frontend::pt2
