// Operators that rearrange elements in a way that shapes alone decide.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"
#include "frontend/onnx/ShapeEvaluator.h"

#include "llvm/ADT/StringSwitch.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// Binds the nulls in `shape`, after putting extents for any 0 and -1.
static Value reshapeByData(OnnxNode &node, ModelBuilder &b, Shape shape) {
  Value input = node.input(0), extents = flatten(b, node.input(1));
  Size count = typeOf(input).getNumElements();
  auto replace = [&](double special, Value replacement) {
    return b.select(
        b.compare(Predicate::Eq, extents, b.splatLike(extents, special)),
        replacement, extents);
  };
  if (!node.flag("allowzero")) {
    Shape own(shapeOf(input));
    own.resize(shape.size(), b.size(0));
    extents = replace(0, tensorOfSizes(b, own, std::ssize(own)));
  }
  Value others =
      b.reduce(ReduceKind::Prod, replace(-1, b.splatLike(extents, 1)), 0);
  extents = replace(-1, b.div(b.sizeValue(count),
                              clip(b, others, b.splatLike(others, 1), {})));
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (!extent || extent.asConstant().value_or(0) < 1)
      extent = b.bindSize(selectIndex(b, extents, 0, b.size(int64_t(dim))),
                          "extent " + Twine(dim) + " of a reshape", 2);
  Size wanted = product(b.getContext(), shape);
  for (Size slack : {count - wanted, wanted - count})
    b.requireNonNegative(slack, "a reshape must keep the number of elements");
  return b.reshape(b.slice(flatten(b, input), 0, b.size(0), wanted), shape);
}

static Value importReshape(OnnxNode &node, ModelBuilder &b) {
  Value input = node.input(0);
  Shape shape = node.partlyKnownSizes(1);
  if (llvm::is_contained(shape, Size()))
    return reshapeByData(node, b, shape);
  if (node.flag("allowzero"))
    return reshapeInferring(b, input, shape);
  // A 0 copies the input's extent, so a symbolic extent that is not that one
  // already must not be 0.
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    Size copied = int64_t(dim) < node.rank() ? shapeOf(input)[dim] : Size();
    if (extent.is(0) && !copied)
      throw BuildError("the shape " + formatShape(shape) +
                       " copies a dimension that " +
                       formatShape(shapeOf(input)) + " lacks");
    if (extent.is(0))
      extent = copied;
    else if (!extent.asConstant() && b.resolve(extent) != copied)
      b.requireNonNegative(extent - 1,
                           b.describe(extent) + " must be at least 1");
  }
  return reshapeInferring(b, input, shape);
}

static Value importFlatten(OnnxNode &node, ModelBuilder &b) {
  int64_t split = node.integer("axis", 1);
  if (split != node.rank())
    split = graph::Builder::normalizeDim(split, node.rank());
  ArrayRef<Size> shape = shapeOf(node.input(0));
  return b.reshape(node.input(0),
                   {product(b.getContext(), shape.take_front(split)),
                    product(b.getContext(), shape.drop_front(split))});
}

static Value importSqueeze(OnnxNode &node, ModelBuilder &b) {
  Value input = node.input(0);
  SmallVector<int64_t> dims;
  if (node.input(1))
    dims = normalizeDims(node.constants(1), node.rank());
  if (dims.empty()) {
    for (int64_t dim : llvm::seq(node.rank())) {
      Size extent = shapeOf(input)[dim];
      if (extent.is(1))
        dims.push_back(dim);
      else if (!extent.asConstant())
        b.requireNonNegative(extent - 2,
                             b.describe(extent) +
                                 " must be at least 2, or a Squeeze with no "
                                 "axes would remove it; --shape can fix it");
    }
  }
  for (int64_t dim : dims)
    b.requireEqual(shapeOf(input)[dim], b.size(1));
  return dropDims(b, input, dims);
}

static Value importUnsqueeze(OnnxNode &node, ModelBuilder &b) {
  SmallVector<int64_t> dims = node.constants(1);
  dims = normalizeDims(dims, node.rank() + dims.size());
  llvm::sort(dims);
  Shape shape(shapeOf(node.input(0)));
  for (int64_t dim : dims)
    shape.insert(shape.begin() + dim, b.size(1));
  return b.reshape(node.input(0), shape);
}

static Value importTranspose(OnnxNode &node, ModelBuilder &b) {
  auto reversed = llvm::to_vector(llvm::reverse(llvm::seq(node.rank())));
  return b.transpose(node.input(0), node.integers("perm", reversed));
}

/// The input and the shape broadcast against each other.
static Value importExpand(OnnxNode &node, ModelBuilder &b) {
  Shape shape = node.sizes(1);
  for (Size extent : shape)
    b.requireNonNegative(extent);
  Value operands[] = {node.input(0), b.splat(0.0, b.getI1Type(), shape)};
  b.broadcastTogether(operands);
  return operands[0];
}

static Value importConcat(OnnxNode &node, ModelBuilder &b) {
  return b.concat(node.inputs(), node.axis("axis", 0));
}

static Value importTile(OnnxNode &node, ModelBuilder &b) {
  return tile(b, node.input(0), node.sizes(1));
}

/// Element `index` of input `i`, as a place from 0 to `length`.
static Size boundByData(OnnxNode &node, ModelBuilder &b, size_t i,
                        int64_t index, Size length, int64_t step) {
  if (step < 0)
    throw Unsupported("it goes backwards between bounds that depend on data");
  Value place =
      b.cast(selectIndex(b, flatten(b, node.input(i)), 0, b.size(index)),
             b.getI64Type());
  Value zero = b.splatLike(place, 0), all = b.sizeValue(length);
  place =
      b.select(b.compare(Predicate::Lt, place, zero), b.add(place, all), place);
  Size bound = b.bindSize(clip(b, place, zero, all), "a bound of a slice",
                          i == 1 ? 0 : b.example(length));
  b.requireNonNegative(length - bound);
  return bound;
}

static Value importSlice(OnnxNode &node, ModelBuilder &b) {
  Shape starts = node.partlyKnownSizes(1), ends = node.partlyKnownSizes(2);
  SmallVector<int64_t> dims = normalizeDims(
      node.input(3) ? node.constants(3)
                    : llvm::to_vector(llvm::seq(std::ssize(starts))),
      node.rank());
  SmallVector<int64_t> steps = node.input(4)
                                   ? node.constants(4)
                                   : SmallVector<int64_t>(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), dims.size(), steps.size()}))
    throw BuildError("its starts, ends, axes and steps must be equally many");

  Value result = node.input(0);
  for (auto [index, dim, start, end, step] :
       llvm::enumerate(dims, starts, ends, steps)) {
    if (!start)
      start =
          boundByData(node, b, 1, int64_t(index), shapeOf(result)[dim], step);
    if (!end)
      end = boundByData(node, b, 2, int64_t(index), shapeOf(result)[dim], step);
    // Unlike Python's, a descending slice that starts before the first element
    // takes it.
    std::optional<int64_t> first = start.asConstant();
    if (step < 0 && first && *first < -1)
      start = maxOf(shapeOf(result)[dim] + *first, 0);
    result = clampedSlice(b, result, dim, start, end, step);
  }
  return result;
}

static Value importSplit(OnnxNode &node, ModelBuilder &b) {
  int64_t dim = node.axis("axis", 0), count = node.numOutputs();
  Size length = shapeOf(node.input(0))[dim];
  if (node.integer("num_outputs", count) != count)
    throw BuildError("num_outputs is not the number of its outputs");
  Shape extents;
  if (node.input(1)) {
    extents = node.sizes(1);
  } else if (node.has("num_outputs")) {
    extents.assign(count - 1, ceilDiv(length, count));
    extents.push_back(length - ceilDiv(length, count) * (count - 1));
  } else {
    extents.assign(count, floorDiv(length, count));
  }
  if (std::ssize(extents) != count)
    throw BuildError("it has " + Twine(count) + " outputs, but splits into " +
                     formatShape(extents));

  SmallVector<Value> parts;
  Size start = b.size(0);
  for (Size extent : extents) {
    b.requireNonNegative(extent);
    parts.push_back(b.slice(node.input(0), dim, start, extent));
    node.bind(parts.size() - 1, parts.back());
    start = start + extent;
  }
  b.requireEqual(length, start);
  return parts.front();
}

static Value importPad(OnnxNode &node, ModelBuilder &b) {
  StringRef name = node.text("mode", "constant");
  auto mode = llvm::StringSwitch<std::optional<PadMode>>(name)
                  .Case("constant", PadMode::Constant)
                  .Case("reflect", PadMode::Reflect)
                  .Case("edge", PadMode::Edge)
                  .Case("wrap", PadMode::Wrap)
                  .Default(std::nullopt);
  if (!mode)
    throw Unsupported("its mode is '" + name + "'");
  Shape amounts = node.sizes(1);
  SmallVector<int64_t> dims =
      node.input(3) ? normalizeDims(node.constants(3), node.rank())
                    : llvm::to_vector(llvm::seq(node.rank()));
  if (amounts.size() != 2 * dims.size())
    throw BuildError("it needs two amounts for each of " + Twine(dims.size()) +
                     " axes, but has " + formatShape(amounts));

  Value result = node.input(0);
  Value fill = node.input(2) ? b.reshape(node.input(2), {})
                             : b.splat(0.0, elementTypeOf(result));
  for (auto [i, dim] : llvm::enumerate(dims))
    result = padDim(b, result, dim, amounts[i], amounts[dims.size() + i], *mode,
                    fill);
  return result;
}

static int64_t blockSizeOf(OnnxNode &node) {
  int64_t block = node.integer("blocksize");
  if (node.rank() != 4 || block < 1 || block > INT32_MAX)
    throw BuildError("it needs an input of rank 4 and a positive blocksize");
  return block;
}

static Value importDepthToSpace(OnnxNode &node, ModelBuilder &b) {
  Size block = b.size(blockSizeOf(node));
  ArrayRef<Size> in = shapeOf(node.input(0));
  Size channels = floorDiv(in[1], block * block);
  Value blocks =
      node.text("mode", "DCR") == "DCR"
          ? b.transpose(b.reshape(node.input(0), {in[0], block, block, channels,
                                                  in[2], in[3]}),
                        {0, 3, 4, 1, 5, 2})
          : b.transpose(b.reshape(node.input(0), {in[0], channels, block, block,
                                                  in[2], in[3]}),
                        {0, 1, 4, 2, 5, 3});
  return b.reshape(blocks, {in[0], channels, in[2] * block, in[3] * block});
}

static Value importSpaceToDepth(OnnxNode &node, ModelBuilder &b) {
  Size block = b.size(blockSizeOf(node));
  ArrayRef<Size> in = shapeOf(node.input(0));
  Size height = floorDiv(in[2], block), width = floorDiv(in[3], block);
  b.requireEqual(in[2], height * block);
  b.requireEqual(in[3], width * block);
  Value blocks =
      b.reshape(node.input(0), {in[0], in[1], height, block, width, block});
  return b.reshape(b.transpose(blocks, {0, 3, 5, 1, 2, 4}),
                   {in[0], in[1] * block * block, height, width});
}

constexpr OnnxRule kRules[] = {
    {"Reshape", importReshape},
    {"Flatten", importFlatten},
    {"Squeeze", importSqueeze},
    {"Unsqueeze", importUnsqueeze},
    {"Transpose", importTranspose},
    {"Expand", importExpand},
    {"Concat", importConcat},
    {"Tile", importTile},
    {"Slice", importSlice},
    {"Split", importSplit},
    {"Pad", importPad},
    {"DepthToSpace", importDepthToSpace},
    {"SpaceToDepth", importSpaceToDepth},
};

ArrayRef<OnnxRule> onnxViewRules() { return kRules; }

} // namespace raddle::frontend
