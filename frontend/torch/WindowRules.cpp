// Convolution and pooling.

#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static Results importConvolution(Node &node, ModelBuilder &b) {
  Value x = node.tensor("input"), filter = node.tensor("weight");
  int64_t rank = typeOf(filter).getRank() - 2;
  if (rank < 1)
    throw BuildError("the filter " + formatShape(shapeOf(filter)) +
                     " has no spatial dimension");
  if (node.flag("transposed"))
    throw Unsupported("it is transposed");
  node.ignore({"output_padding"});
  ConvOptions options{.strides = node.integers("stride", rank, 1),
                      .dilations = node.integers("dilation", rank, 1),
                      .groups = node.integer("groups", 1)};
  if (node.holds("padding", Argument::Text)) {
    bool keepsExtent = node.text("padding") == "same";
    for (auto [width, dilation] :
         llvm::zip(shapeOf(filter).drop_front(2), options.dilations)) {
      std::optional<int64_t> total =
          keepsExtent ? ((width - 1) * dilation).asConstant() : 0;
      if (!total)
        throw Unsupported("its padding depends on a dynamic size");
      options.padLow.push_back(*total / 2);
      options.padHigh.push_back(*total - *total / 2);
    }
  } else {
    options.padLow = options.padHigh = node.integers("padding", rank, 0);
  }

  bool hasBatch = typeOf(x).getRank() == rank + 2;
  Value result = b.conv(hasBatch ? x : b.unsqueeze(x, 0), filter, options);
  if (Value bias = node.optionalTensor("bias")) {
    Shape shape(rank + 1, b.size(1));
    shape.front() = shapeOf(result)[1];
    result = b.add(result, b.reshape(bias, shape));
  }
  return hasBatch ? result : b.squeeze(result, 0);
}

static PoolOptions readPoolOptions(Node &node, size_t rank) {
  PoolOptions options{.kernel = node.integers("kernel_size", rank, 0),
                      .dilations = node.integers("dilation", rank, 1),
                      .ceilMode = node.flag("ceil_mode")};
  options.strides = node.integers("stride").empty()
                        ? options.kernel
                        : node.integers("stride", rank, 1);
  options.padLow = options.padHigh = node.integers("padding", rank, 0);
  return options;
}

template <size_t rank>
static Results importMaxPool(Node &node, ModelBuilder &b) {
  return maxPool(b, node.tensor("self"), readPoolOptions(node, rank));
}

template <size_t rank>
static Results importAveragePool(Node &node, ModelBuilder &b) {
  return averagePool(b, node.tensor("self"), readPoolOptions(node, rank),
                     node.flag("count_include_pad", true));
}

static Results importAdaptiveAveragePool(Node &node, ModelBuilder &b) {
  return adaptiveAveragePool(b, node.tensor("self"), node.sizes("output_size"));
}

static Results importAdaptiveMaxPool(Node &node, ModelBuilder &b) {
  Value x = node.tensor("self");
  int64_t dim = 0;
  for (Size extent : llvm::reverse(node.sizes("output_size"))) {
    int64_t pooled = b.normalizeDim(--dim, typeOf(x).getRank());
    std::optional<Size> width = exactDiv(shapeOf(x)[pooled], extent);
    if (!width)
      throw Unsupported("its output size does not divide its input's");
    Shape shape(shapeOf(x));
    shape[pooled] = *width;
    shape.insert(shape.begin() + pooled, extent);
    x = b.squeeze(b.reduce(ReduceKind::Max, b.reshape(x, shape), {pooled + 1}),
                  pooled + 1);
  }
  return x;
}

constexpr Rule kRules[] = {
    {"convolution conv1d conv2d conv3d", importConvolution},
    {"max_pool1d max_pool1d_with_indices", importMaxPool<1>},
    {"max_pool2d max_pool2d_with_indices", importMaxPool<2>},
    {"max_pool3d max_pool3d_with_indices", importMaxPool<3>},
    {"avg_pool1d", importAveragePool<1>},
    {"avg_pool2d", importAveragePool<2>},
    {"avg_pool3d", importAveragePool<3>},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
     "_adaptive_avg_pool2d "
     "_adaptive_avg_pool3d",
     importAdaptiveAveragePool},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
     importAdaptiveMaxPool},
};

ArrayRef<Rule> windowRules() { return kRules; }

} // namespace raddle::frontend::pt2
