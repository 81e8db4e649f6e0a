// Operators that copy elements into a new arrangement.

#include "frontend/common/Layers.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static Results importCat(Node &node, ModelBuilder &b) {
  SmallVector<Value> all = node.tensors("tensors"), pieces;
  for (Value tensor : all) {
    // An empty vector may be joined to a tensor of any rank.
    if (shapeOf(tensor).size() != 1 || !shapeOf(tensor)[0].is(0))
      pieces.push_back(b.cast(tensor, node.resultType()));
  }
  int64_t dim = node.integer("dim", 0);
  return pieces.empty() ? b.cast(all.front(), node.resultType())
                        : b.concat(pieces, dim);
}

static Results importStack(Node &node, ModelBuilder &b) {
  SmallVector<Value> pieces = node.tensors("tensors");
  int64_t dim = node.integer("dim", 0);
  for (Value &piece : pieces)
    piece = b.unsqueeze(b.cast(piece, node.resultType()), dim);
  return b.concat(pieces, dim);
}

static Results importRepeat(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  Shape counts = node.sizes(node.has("dims") ? "dims" : "repeats");
  while (shapeOf(x).size() < counts.size())
    x = b.unsqueeze(x, 0);
  counts.insert(counts.begin(), shapeOf(x).size() - counts.size(), b.size(1));
  return tile(b, x, counts);
}

/// Each index into `counts`, as many times as that says.
static Value repeatedIndices(Node &node, ModelBuilder &b, Value counts) {
  counts = b.cast(counts, b.getI64Type());
  Size total = node.optionalSize("output_size");
  if (!total)
    total = b.bindSize(b.reduce(ReduceKind::Sum, counts, 0),
                       "the sum of the repeats", 1);
  return searchSorted(b, b.cumsum(counts, 0), b.iota(total),
                      /*countsEqual=*/true);
}

static Results importRepeatInterleave(Node &node, ModelBuilder &b) {
  if (!node.has("self"))
    return b.cast(repeatedIndices(node, b, node.tensor("repeats")),
                  node.resultType());
  node.ignore({"output_size"});
  Value x =
      node.has("dim") ? node.tensor("self") : flatten(b, node.tensor("self"));
  int64_t dim = b.normalizeDim(node.integer("dim", 0), typeOf(x).getRank());
  if (node.holds("repeats", Argument::Tensor)) {
    Value counts = b.broadcast(node.tensor("repeats"), shapeOf(x)[dim]);
    return b.gather(x, repeatedIndices(node, b, counts), dim, /*wraps=*/false);
  }
  Shape repeated(shapeOf(x)), merged(shapeOf(x));
  repeated.insert(repeated.begin() + dim + 1, node.size("repeats"));
  merged[dim] = merged[dim] * repeated[dim + 1];
  return b.reshape(b.broadcast(b.unsqueeze(x, dim + 1), repeated), merged);
}

static Results importFlip(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  for (int64_t dim : node.integers("dims"))
    x = shapeOf(x).empty() ? x : clampedSlice(b, x, dim, {}, {}, -1);
  return x;
}

static Value roll(ModelBuilder &b, Value x, int64_t dim, Size shift) {
  Size length = shapeOf(x)[b.normalizeDim(dim, typeOf(x).getRank())];
  if (length.is(0))
    return x;
  b.requireNonNegative(length - 1);
  Size wrapped = mod(shift, length);
  Value tail = b.slice(x, dim, length - wrapped, wrapped);
  return b.concat({tail, b.slice(x, dim, b.size(0), length - wrapped)}, dim);
}

static Results importRoll(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  Shape shifts = node.sizes("shifts");
  SmallVector<int64_t> dims = node.integers("dims");
  if (dims.empty() && shifts.size() == 1)
    return b.reshape(roll(b, flatten(b, x), 0, shifts.front()), shapeOf(x));
  for (auto [dim, shift] : llvm::zip(dims, shifts))
    x = roll(b, x, dim, shift);
  return x;
}

/// The amounts come in pairs, from the last dimension to the first.
static Value pad(Node &node, ModelBuilder &b, StringRef amountsName,
                 PadMode mode) {
  Value x = node.tensor("self");
  Value fill = node.has("value") ? node.operand("value", elementTypeOf(x))
                                 : b.splat(0.0, elementTypeOf(x));
  Shape amounts = node.sizes(amountsName);
  for (int64_t i = 0; 2 * i + 1 < std::ssize(amounts); ++i)
    x = padDim(b, x, -1 - i, amounts[2 * i], amounts[2 * i + 1], mode, fill);
  return x;
}

static Results importPad(Node &node, ModelBuilder &b) {
  StringRef mode = node.text("mode");
  return pad(node, b, "pad",
             mode == "reflect"     ? PadMode::Reflect
             : mode == "replicate" ? PadMode::Edge
             : mode == "circular"  ? PadMode::Wrap
                                   : PadMode::Constant);
}

template <PadMode mode>
static Results importPadWith(Node &node, ModelBuilder &b) {
  return pad(node, b, "padding", mode);
}

template <bool keepsUpper>
static Results importTriangle(Node &node, ModelBuilder &b) {
  Size diagonal = node.optionalSize("diagonal");
  Value x = node.tensor("self");
  return triangle(b, x, b.sizeValue(diagonal ? diagonal : b.size(0)),
                  keepsUpper);
}

/// Sees the last three dimensions as `parts`, transposes those by `order`, and
/// merges them into `merged`.
static Value regroup(ModelBuilder &b, Value x, ArrayRef<Size> parts,
                     ArrayRef<int64_t> order, ArrayRef<Size> merged) {
  Shape split(shapeOf(x).drop_back(3)), result(split);
  auto permutation = llvm::to_vector(llvm::seq<int64_t>(std::ssize(split)));
  for (int64_t part : order)
    permutation.push_back(std::ssize(split) + part);
  llvm::append_range(split, parts);
  llvm::append_range(result, merged);
  return b.reshape(b.transpose(b.reshape(x, split), permutation), result);
}

static Results importPixelShuffle(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  bool enlarges = node.has("upscale_factor");
  Size factor =
      b.size(node.integer(enlarges ? "upscale_factor" : "downscale_factor"));
  if (shapeOf(x).size() < 3 || factor.getValue() < 1)
    throw BuildError(
        "it needs (..., channel, height, width) and a positive factor");
  Size channels = extentOf(x, -3), height = extentOf(x, -2),
       width = extentOf(x, -1);
  if (enlarges) {
    channels = floorDiv(channels, factor * factor);
    return regroup(b, x, {channels, factor, factor, height, width},
                   {0, 3, 1, 4, 2},
                   {channels, height * factor, width * factor});
  }
  for (Size *extent : {&height, &width}) {
    b.requireEqual(mod(*extent, factor), b.size(0));
    *extent = floorDiv(*extent, factor);
  }
  return regroup(b, x, {channels, height, factor, width, factor},
                 {0, 2, 4, 1, 3}, {channels * factor * factor, height, width});
}

static Results importDiff(Node &node, ModelBuilder &b) {
  Type type = node.resultType();
  SmallVector<Value> pieces;
  for (StringRef name : {"prepend", "self", "append"})
    if (node.has(name))
      pieces.push_back(node.operand(name, type));
  int64_t dim = node.integer("dim", -1), order = node.integer("n", 1);
  Value x = b.concat(pieces, dim);
  if (order > 64)
    throw Unsupported("its order is above 64");
  for (; order > 0; --order) {
    Value later = clampedSlice(b, x, dim, b.size(1), {});
    Value earlier = b.slice(x, dim, b.size(0), extentOf(later, dim));
    x = b.binary(type.isInteger(1) ? BinaryKind::Xor : BinaryKind::Sub, later,
                 earlier);
  }
  return x;
}

constexpr Rule kRules[] = {
    {"cat concat concatenate", importCat},
    {"stack", importStack},
    {"repeat tile", importRepeat},
    {"repeat_interleave", importRepeatInterleave},
    {"flip", importFlip},
    {"roll", importRoll},
    {"pad constant_pad_nd", importPad},
    {"reflection_pad1d reflection_pad2d reflection_pad3d",
     importPadWith<PadMode::Reflect>},
    {"replication_pad1d replication_pad2d replication_pad3d",
     importPadWith<PadMode::Edge>},
    {"triu", importTriangle<true>},
    {"tril", importTriangle<false>},
    {"pixel_shuffle pixel_unshuffle", importPixelShuffle},
    {"diff", importDiff},
};

ArrayRef<Rule> movementRules() { return kRules; }

} // namespace raddle::frontend::pt2
