// Describes a convolution to cuDNN.

#include "ops/cuda/Cudnn.h"

#include <algorithm>
#include <numeric>

namespace raddle::ops {

constexpr int kChannelDim = 1;
constexpr int kFirstSpatialDim = 2;

/// Gives a tensor with one spatial dimension a height of 1, and makes its
/// layout plain to cuDNN: channels last, unless they are known not to be.
static View describeTensor(View view) {
  if (view.shape.size() == kFirstSpatialDim + 1) {
    view.shape.insert(view.shape.begin() + kFirstSpatialDim, 1);
    view.strides.insert(view.strides.begin() + kFirstSpatialDim, 0);
  }
  std::vector<int> layout(view.shape.size());
  std::iota(layout.rbegin(), layout.rend(), 0);
  if (view.isContiguous(kChannelDim))
    std::rotate(layout.begin(), layout.end() - 2, layout.end() - 1);
  return fillUnitStrides(std::move(view), layout);
}

Choice prepareConvolution(std::shared_ptr<Cudnn> library,
                          const format::ConvolutionCall &call,
                          std::span<const View> operands) {
  if (call.strides_size() < 1 || call.strides_size() > 3)
    return refuse("cuDNN convolves in up to three dimensions");
  if (std::ranges::min(call.pad_low()) < 0 ||
      std::ranges::min(call.pad_high()) < 0)
    return refuse("the padding is negative");
  // cuDNN infers the number of groups.
  if (operands[0].shape[kChannelDim] !=
      operands[1].shape[kChannelDim] * call.groups())
    return refuse("the channels do not form the groups");

  CudnnGraph graph(std::move(library));
  std::vector<CudnnGraph::Descriptor> tensors;
  for (const View &operand : operands) {
    View view = describeTensor(operand);
    if (view.type != operands[0].type || std::ranges::min(view.strides) == 0)
      return refuse("the types differ, or an operand is a broadcast");
    tensors.push_back(graph.operand(view).descriptor);
  }

  int64_t dims = std::max(call.strides_size(), 2);
  auto spatial = [&](const auto &values, int64_t forHeight) {
    std::vector<int64_t> result(dims - values.size(), forHeight);
    result.insert(result.end(), values.begin(), values.end());
    return result;
  };
  CudnnGraph::Descriptor settings = graph.describe(
      CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
      {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
        CUDNN_DATA_FLOAT},
       {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        CUDNN_CROSS_CORRELATION},
       {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, dims},
       {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64,
        spatial(call.pad_low(), 0)},
       {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64,
        spatial(call.pad_high(), 0)},
       {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64,
        spatial(call.dilations(), 1)},
       {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64,
        spatial(call.strides(), 1)}});
  graph.addOperation(
      CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, tensors[0]},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, tensors[1]},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, tensors[2]},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, settings},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F},
       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT,
        0.0F}});
  return graph.finish();
}

} // namespace raddle::ops
