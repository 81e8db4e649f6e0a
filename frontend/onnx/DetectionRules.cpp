// Operators that read images at points that are data, and that choose boxes.

#include "frontend/common/GridSampling.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Selection.h"
#include "frontend/common/Slicing.h"
#include "frontend/common/Sorting.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

using enum Predicate;

static Value both(ModelBuilder &b, Value first, Value second) {
  return b.binary(BinaryKind::And, first, second);
}

static Value importGridSample(OnnxNode &node, ModelBuilder &b) {
  StringRef mode = node.text("mode", "linear"),
            padding = node.text("padding_mode", "zeros");
  if (!mode.ends_with("linear") && !mode.ends_with("cubic") &&
      mode != "nearest")
    throw Unsupported("its mode is '" + mode + "'");
  if (!llvm::is_contained({"zeros", "border", "reflection"}, padding))
    throw Unsupported("its padding_mode is '" + padding + "'");
  return sampleGrid(b, node.input(0), node.input(1),
                    mode == "nearest"         ? GridMode::Nearest
                    : mode.ends_with("cubic") ? GridMode::Cubic
                                              : GridMode::Linear,
                    padding == "zeros"    ? GridPadding::Zeros
                    : padding == "border" ? GridPadding::Border
                                          : GridPadding::Reflection,
                    node.flag("align_corners"));
}

static Value importDeformConv(OnnxNode &node, ModelBuilder &b) {
  // In f64, a whole coordinate stays whole on its way through the grid's scale.
  Value x = b.cast(node.input(0), b.getF64Type());
  Shape in(shapeOf(x)), filter(shapeOf(node.input(1)));
  size_t axes = std::max<size_t>(in.size(), 2) - 2;
  auto strides = node.integers("strides", SmallVector<int64_t>(axes, 1)),
       dilations = node.integers("dilations", SmallVector<int64_t>(axes, 1)),
       pads = node.integers("pads", SmallVector<int64_t>(2 * axes, 0));
  int64_t groups = node.integer("group", 1),
          grids = node.integer("offset_group", 1);
  node.ignore("kernel_shape");
  if (axes == 0 || filter.size() != in.size() ||
      node.rank(2) != std::ssize(in) || strides.size() != axes ||
      dilations.size() != axes || pads.size() != 2 * axes || groups < 1 ||
      grids < 1)
    throw BuildError(
        "its inputs and attributes are not for one number of axes");
  auto join = [](Shape first, ArrayRef<Size> rest) {
    return first.append(rest.begin(), rest.end()), first;
  };

  // Points are (image and offset group, tap..., place...).
  Shape out(shapeOf(node.input(2)).drop_front(2));
  Shape taps = join({in[0] * grids}, ArrayRef(filter).drop_front(2)),
        points = join(taps, out);
  Value offsets = b.reshape(b.cast(node.input(2), b.getF64Type()),
                            join(join(taps, b.size(int64_t(axes))), out));
  SmallVector<Value> coordinates;
  for (int64_t axis : llvm::reverse(llvm::seq(int64_t(axes)))) {
    auto real = [&](Value integer) {
      return b.cast(integer, elementTypeOf(x));
    };
    Value place =
        b.add(b.mul(real(b.iota(points, 1 + axis)), double(dilations[axis])),
              b.mul(real(b.iota(points, 1 + int64_t(axes) + axis)),
                    double(strides[axis])));
    place = b.add(b.add(place, 0.5 - double(pads[axis])),
                  selectIndex(b, offsets, 1 + int64_t(axes), b.size(axis)));
    coordinates.push_back(b.unsqueeze(
        b.add(b.div(b.mul(place, 2), real(b.sizeValue(in[2 + axis]))), -1),
        -1));
  }
  Value images = b.reshape(x, join({in[0] * grids, floorDiv(in[1], grids)},
                                   ArrayRef(in).drop_front(2)));
  Shape row(in.size(), b.size(1));
  row.front() = taps.front(), row[1] = b.size(-1),
  row.back() = b.size(int64_t(axes));
  Value samples =
      sampleGrid(b, images, reshapeInferring(b, b.concat(coordinates, -1), row),
                 GridMode::Linear, GridPadding::Zeros, /*alignsCorners=*/false);
  samples = b.reshape(samples, join({taps.front(), shapeOf(images)[1]},
                                    ArrayRef(points).drop_front()));
  samples = b.cast(samples, elementTypeOf(b.widen(node.input(0))));
  if (node.input(4))
    samples = b.mul(samples,
                    b.unsqueeze(b.reshape(b.widen(node.input(4)), points), 1));

  Value weights = reshapeInferring(
      b, b.widen(node.input(1)),
      {b.size(groups), floorDiv(filter[0], groups), b.size(-1)});
  Value y =
      b.matmul(weights, reshapeInferring(b, samples,
                                         {in[0], b.size(groups),
                                          shapeOf(weights)[2], b.size(-1)}));
  y = reshapeInferring(b, y, {in[0], filter[0], b.size(-1)});
  if (node.input(3))
    y = b.add(y, b.unsqueeze(b.widen(node.input(3)), 1));
  return b.cast(b.reshape(y, join({in[0], filter[0]}, out)),
                elementTypeOf(node.input(0)));
}

namespace {
/// The samples of each bin of each region along one axis, as (region, bin,
/// sample).
struct AxisSamples {
  /// The element below and the one above, and their weights.
  std::array<Value, 2> indices, weights;
  Value isUsed;
  /// (region, 1, 1)
  Value count;
};
} // namespace

static AxisSamples sampleAxis(OnnxNode &node, ModelBuilder &b, int64_t axis,
                              bool isCentred) {
  Type type = elementTypeOf(b.widen(node.input(0)));
  auto edge = [&](int64_t column) {
    Value x = b.cast(selectIndex(b, node.input(1), 1, b.size(column)), type);
    x = b.add(b.mul(x, node.real("spatial_scale", 1)), isCentred ? -0.5 : 0);
    return b.unsqueeze(b.unsqueeze(x, 1), 1);
  };
  Value start = edge(1 - axis), span = b.sub(edge(3 - axis), start);
  if (!isCentred)
    span = clip(b, span, b.splatLike(span, 1), {});
  int64_t bins = node.integer(axis == 0 ? "output_height" : "output_width", 1);
  int64_t ratio = node.integer("sampling_ratio");
  Value width = b.div(span, b.splatLike(span, double(bins)));
  Value count = ratio > 0 ? b.splatLike(width, double(ratio))
                          : b.unary(UnaryKind::Ceil, width);
  Size most = b.size(ratio);
  if (ratio <= 0)
    most = b.bindSize(relu(b, b.reduce(ReduceKind::Max, count, 0)),
                      "the samples in a bin", 2);

  Shape shape{shapeOf(span)[0], b.size(bins), most};
  Value sample = b.cast(b.iota(shape, 2), type);
  Value x = b.add(start, b.mul(b.cast(b.iota(shape, 1), type), width));
  x = b.add(x, b.div(b.mul(b.add(sample, 0.5), width), count));
  Value length = b.cast(b.sizeValue(shapeOf(node.input(0))[2 + axis]), type);
  Value isInside =
      both(b, b.compare(Ge, x, b.splatLike(x, -1)), b.compare(Le, x, length));
  Value last = b.add(length, -1), zero = b.splatLike(x, 0);
  x = b.select(isInside, clip(b, x, zero, last), zero);
  Value below = b.unary(UnaryKind::Floor, x), fraction = b.sub(x, below);
  auto index = [&](Value place) {
    return b.cast(clip(b, place, {}, last), b.getI64Type());
  };
  auto weight = [&](Value share) { return b.select(isInside, share, zero); };
  return {{index(below), index(b.add(below, 1))},
          {weight(b.sub(b.splatLike(x, 1), fraction)), weight(fraction)},
          b.compare(Lt, sample, count),
          count};
}

template <bool isUsuallyCentred>
static Value importRoiAlign(OnnxNode &node, ModelBuilder &b) {
  if (node.rank(0) != 4 || node.rank(1) != 2 || node.rank(2) != 1)
    throw BuildError(
        "it needs images, a matrix of boxes and a vector of images' numbers");
  bool isCentred =
      node.text("coordinate_transformation_mode",
                isUsuallyCentred ? "half_pixel" : "") == "half_pixel";
  bool takesMost = node.text("mode", "avg") == "max";
  AxisSamples rows = sampleAxis(node, b, 0, isCentred),
              columns = sampleAxis(node, b, 1, isCentred);
  // All become (region, row, sample, column, sample), and then have channels.
  auto down = [&](Value x) { return b.unsqueeze(b.unsqueeze(x, -1), -1); };
  auto across = [&](Value x) { return b.unsqueeze(b.unsqueeze(x, 1), 1); };
  Value pixels = b.moveDim(b.widen(node.input(0)), 1, -1);
  Value images = down(down(node.input(2))), result;
  for (int corner : llvm::seq(4)) {
    Value term = b.gather(pixels,
                          {images, down(rows.indices[corner / 2]),
                           across(columns.indices[corner % 2])},
                          0,
                          /*wraps=*/false);
    Value weight = down(rows.weights[corner / 2]);
    term = b.mul(
        term,
        b.unsqueeze(b.mul(weight, across(columns.weights[corner % 2])), -1));
    result = result ? b.binary(takesMost ? BinaryKind::Max : BinaryKind::Add,
                               result, term)
                    : term;
  }
  Value isUsed = down(rows.isUsed), count = down(rows.count);
  isUsed = b.unsqueeze(both(b, isUsed, across(columns.isUsed)), -1);
  count = b.unsqueeze(b.mul(count, across(columns.count)), -1);
  result =
      b.select(isUsed, result, b.splatLike(result, takesMost ? -INFINITY : 0));
  result =
      b.reduce(takesMost ? ReduceKind::Max : ReduceKind::Sum, result, {2, 4});
  result = b.select(b.compare(Gt, count, b.splatLike(count, 0)),
                    takesMost ? result : b.div(result, count),
                    b.splatLike(result, 0));
  return b.cast(b.moveDim(dropDims(b, result, {2, 4}), -1, 1),
                elementTypeOf(node.input(0)));
}

static Value importSuppression(OnnxNode &node, ModelBuilder &b) {
  if (node.rank(0) != 3 || node.rank(1) != 3)
    throw BuildError("its boxes and its scores must have rank 3");
  Type type = elementTypeOf(node.input(1));
  auto setting = [&](size_t i, double fallback, Type own) {
    return node.input(i) ? b.reshape(b.cast(node.input(i), own), {})
                         : b.splat(fallback, own);
  };
  Sorted ranked = sort(b, node.input(1), 2, /*descending=*/true);
  Shape shape(shapeOf(ranked.values));
  // The low and the high edge along each axis, of each class's boxes in order.
  Values edges;
  for (int64_t axis : {0, 1}) {
    auto column = [&](int64_t index) {
      return b.gather(selectIndex(b, node.input(0), 2, b.size(index)),
                      {b.iota(shape, 0), ranked.indices}, 0, /*wraps=*/false);
    };
    Value first = column(axis), second = column(axis + 2);
    if (node.flag("center_point_box"))
      edges.append(
          {b.sub(first, b.mul(second, 0.5)), b.add(first, b.mul(second, 0.5))});
    else
      edges.append({b.binary(BinaryKind::Min, first, second),
                    b.binary(BinaryKind::Max, first, second)});
  }
  Value height = b.sub(edges[1], edges[0]);
  Value areas = b.mul(height, b.sub(edges[3], edges[2]));

  Value kept = b.compare(Gt, ranked.values, setting(4, -INFINITY, type));
  kept = repeat(b, shape[2], kept, [&](Value i, ValueRange state) -> Values {
    auto own = [&](Value x) {
      return b.gather(x, b.unsqueeze(i, 0), 2, /*wraps=*/false);
    };
    auto shared = [&](size_t low) {
      Value end =
          b.binary(BinaryKind::Min, edges[low + 1], own(edges[low + 1]));
      return relu(b, b.sub(end, b.binary(BinaryKind::Max, edges[low],
                                         own(edges[low]))));
    };
    Value overlap = shared(0);
    overlap = b.mul(overlap, shared(2));
    Value share = b.div(overlap, b.sub(b.add(areas, own(areas)), overlap));
    Value isHidden = b.compare(Gt, share, setting(3, 0, type));
    isHidden = both(b, isHidden, own(state[0]));
    isHidden = both(b, isHidden, b.compare(Gt, b.iota(shape, 2), i));
    return {both(b, state[0], b.unary(UnaryKind::Not, isHidden))};
  })[0];
  Value counts = b.cumsum(b.cast(kept, b.getI64Type()), 2);
  Values found = trueCoordinates(
      b, both(b, kept, b.compare(Le, counts, setting(2, 0, b.getI64Type()))));
  found[2] = b.gather(ranked.indices, found, 0, /*wraps=*/false);
  for (Value &column : found)
    column = b.unsqueeze(column, 1);
  return b.concat(found, 1);
}

constexpr OnnxRule kRules[] = {
    {"DeformConv", importDeformConv},
    {"GridSample", importGridSample},
    {"RoiAlign", importRoiAlign<false>},
    {"RoiAlign", importRoiAlign<true>, /*sinceOpset=*/16},
    {"NonMaxSuppression", importSuppression},
};

ArrayRef<OnnxRule> onnxDetectionRules() { return kRules; }

} // namespace raddle::frontend
