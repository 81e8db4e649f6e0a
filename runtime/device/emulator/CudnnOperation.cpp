// Checks and evaluates each of cuDNN's operations.

#include "runtime/device/emulator/CudnnGraph.h"

#include "runtime/format/Tensor.h"

#include <algorithm>
#include <cmath>

namespace raddle::emulator {

static Error badParameter(const char *reason) {
  return Error(Code::InvalidArgument, reason);
}

Result<CudnnTensor> parseCudnnTensor(const CudnnDescriptor &descriptor) {
  static const std::map<cudnnDataType_t, format::ElementType> kTypes = {
      {CUDNN_DATA_FLOAT, format::F32},
      {CUDNN_DATA_HALF, format::F16},
      {CUDNN_DATA_BFLOAT16, format::BF16},
      {CUDNN_DATA_INT32, format::I32},
      {CUDNN_DATA_BOOLEAN, format::BOOL}};
  auto type =
      kTypes.find(descriptor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE));
  if (type == kTypes.end())
    return Error(Code::Unsupported, "the data type is not emulated");
  CudnnTensor tensor = {
      {type->second, descriptor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
       descriptor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)},
      descriptor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID),
      descriptor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
      descriptor.get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
      descriptor.get<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0};
  if (tensor.shape.size() != tensor.strides.size() ||
      std::ranges::min(tensor.shape) < 1 ||
      std::ranges::min(tensor.strides) < 0 || tensor.alignmentBytes < 1)
    return badParameter("a tensor's extents, strides or alignment are invalid");
  if (tensor.isByValue && (tensor.isVirtual || countElements(tensor.shape) > 1))
    return badParameter("only a scalar in memory can be passed by value");
  return tensor;
}

/// Whether each extent of `part` is 1 or that of `whole`.
static bool broadcastsTo(const Extents &part, const Extents &whole) {
  return std::ranges::equal(
      part, whole, [](int64_t a, int64_t b) { return a == 1 || a == b; });
}

/// The strides that read a dense tensor of `shape` as any that it broadcasts
/// to.
static Extents broadcastStrides(const Extents &shape) {
  Extents strides = format::denseStrides(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (shape[dim] == 1)
      strides[dim] = 0;
  return strides;
}

namespace {

/// A convolution's settings, with one entry for each spatial dimension.
struct Window {
  explicit Window(const CudnnDescriptor &settings)
      : strides(settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)),
        dilations(settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS)),
        before(settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)),
        after(settings.list<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)) {}

  Extents strides, dilations, before, after;
};

struct PointwiseMode {
  size_t arity;
  float (*function)(float x, float b, float t);
};

} // namespace

static bool isValidConvolution(const CudnnOperation &operation) {
  const Extents &x = operation.inputs[0].shape;
  const Extents &w = operation.inputs[1].shape;
  Window window(operation.settings);
  size_t dims =
      operation.settings.get<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
  if (x.size() != dims + 2 || w.size() != x.size() || x[1] % w[1] != 0 ||
      w[0] % (x[1] / w[1]) != 0)
    return false;
  for (auto [list, least] :
       {std::pair(&window.strides, 1), std::pair(&window.dilations, 1),
        std::pair(&window.before, 0), std::pair(&window.after, 0)})
    if (list->size() != dims || std::ranges::min(*list) < least)
      return false;
  Extents y = {x[0], w[0]};
  for (size_t dim = 0; dim < dims; ++dim) {
    int64_t padded = window.before[dim] + x[dim + 2] + window.after[dim];
    int64_t reach = (w[dim + 2] - 1) * window.dilations[dim] + 1;
    y.push_back((padded - reach) / window.strides[dim] + 1);
  }
  return y == operation.output.shape;
}

static Dense convolve(const CudnnOperation &operation, const Dense &x,
                      const Dense &w) {
  const Extents &shapeX = operation.inputs[0].shape;
  const Extents &shapeW = operation.inputs[1].shape;
  const Extents &shapeY = operation.output.shape;
  Extents stridesX = format::denseStrides(shapeX);
  Extents stridesW = format::denseStrides(shapeW);
  Extents stridesY = format::denseStrides(shapeY);
  int64_t taps = stridesW[1];
  int64_t positions = stridesY[1];
  Window window(operation.settings);

  // Where in a channel each tap reads for each position; -1 in the padding.
  std::vector<int64_t> sources(taps * positions);
  for (int64_t index = 0; index < taps * positions; ++index) {
    int64_t tap = index / positions;
    if (operation.mode == CUDNN_CONVOLUTION)
      tap = taps - 1 - tap;
    for (size_t dim = 2; dim < shapeX.size() && sources[index] >= 0; ++dim) {
      int64_t at =
          index / stridesY[dim] % shapeY[dim] * window.strides[dim - 2] +
          tap / stridesW[dim] % shapeW[dim] * window.dilations[dim - 2] -
          window.before[dim - 2];
      bool isInside = at >= 0 && at < shapeX[dim];
      sources[index] = isInside ? sources[index] + at * stridesX[dim] : -1;
    }
  }

  int64_t groups = shapeX[1] / shapeW[1];
  int64_t filters = shapeW[0] / groups;
  Dense y(countElements(shapeY));
  Dense patches(shapeW[1] * sources.size());
  for (int64_t slice = 0; slice < shapeX[0] * groups; ++slice) {
    float *next = patches.data();
    for (int64_t channel = 0; channel < shapeW[1]; ++channel) {
      const float *image = &x[(slice * shapeW[1] + channel) * stridesX[1]];
      for (int64_t source : sources)
        *next++ = source < 0 ? 0 : image[source];
    }
    multiply(&w[slice % groups * filters * stridesW[0]], patches.data(),
             &y[slice * filters * positions], filters, stridesW[0], positions);
  }
  return y;
}

/// Only (batch, head, row, column), where neighbouring heads of A may share B.
static bool isValidMatmul(const CudnnOperation &operation) {
  const Extents &a = operation.inputs[0].shape;
  const Extents &b = operation.inputs[1].shape;
  return a.size() == 4 && b.size() == 4 && a[0] == b[0] && a[1] % b[1] == 0 &&
         a[3] == b[2] &&
         operation.output.shape == Extents{a[0], a[1], a[2], b[3]};
}

static Dense multiplyHeads(const CudnnOperation &operation, const Dense &a,
                           const Dense &b) {
  const Extents &shapeA = operation.inputs[0].shape;
  const Extents &shapeB = operation.inputs[1].shape;
  int64_t m = shapeA[2];
  int64_t k = shapeA[3];
  int64_t n = shapeB[3];
  Dense c(countElements(operation.output.shape));
  for (int64_t head = 0; head < shapeA[0] * shapeA[1]; ++head)
    multiply(&a[head * m * k], &b[head / (shapeA[1] / shapeB[1]) * k * n],
             &c[head * m * n], m, k, n);
  return c;
}

#define RADDLE_MODE(name, arity, result)                                       \
  {                                                                            \
    CUDNN_POINTWISE_##name, {                                                  \
      arity, [](float x, float b, float t) -> float { return result; }         \
    }                                                                          \
  }
static const std::map<int, PointwiseMode> kPointwiseModes = {
    RADDLE_MODE(ADD, 2, x + b),
    RADDLE_MODE(SUB, 2, x - b),
    RADDLE_MODE(MUL, 2, x *b),
    RADDLE_MODE(DIV, 2, x / b),
    RADDLE_MODE(EXP, 1, std::exp(x)),
    RADDLE_MODE(LOG, 1, std::log(x)),
    RADDLE_MODE(CMP_GE, 2, x >= b),
    RADDLE_MODE(BINARY_SELECT, 3, t != 0 ? x : b),
    RADDLE_MODE(GEN_INDEX, 1, x)};
#undef RADDLE_MODE

static bool isValidPointwise(const CudnnOperation &operation) {
  const Extents &shape = operation.output.shape;
  auto mode = kPointwiseModes.find(operation.mode);
  auto axis = operation.settings.get<int64_t>(CUDNN_ATTR_POINTWISE_AXIS, -1);
  return mode != kPointwiseModes.end() &&
         mode->second.arity == operation.inputs.size() &&
         (operation.mode != CUDNN_POINTWISE_GEN_INDEX ||
          (axis >= 0 && axis < std::ssize(shape))) &&
         std::ranges::all_of(operation.inputs, [&](const CudnnTensor &input) {
           return broadcastsTo(input.shape, shape);
         });
}

static Dense applyPointwise(const CudnnOperation &operation,
                            const std::vector<const Dense *> &values) {
  const Extents &shape = operation.output.shape;
  std::vector<Dense> inputs(values.size(), Dense(countElements(shape)));
  if (operation.mode == CUDNN_POINTWISE_GEN_INDEX) {
    Extents steps(shape.size());
    steps[operation.settings.get<int64_t>(CUDNN_ATTR_POINTWISE_AXIS)] = 1;
    float *next = inputs[0].data();
    forEachOffset(shape, steps,
                  [&](int64_t index) { *next++ = static_cast<float>(index); });
    return std::move(inputs[0]);
  }
  for (size_t input = 0; input < values.size(); ++input) {
    float *next = inputs[input].data();
    forEachOffset(shape, broadcastStrides(operation.inputs[input].shape),
                  [&](int64_t offset) { *next++ = (*values[input])[offset]; });
  }
  auto function = kPointwiseModes.at(operation.mode).function;
  const Dense &b = inputs[inputs.size() / 2];
  for (size_t index = 0; index < b.size(); ++index)
    inputs[0][index] =
        function(inputs[0][index], b[index], inputs.back()[index]);
  return std::move(inputs[0]);
}

static bool isValidReduction(const CudnnOperation &operation) {
  return (operation.mode == CUDNN_REDUCE_TENSOR_ADD ||
          operation.mode == CUDNN_REDUCE_TENSOR_MAX) &&
         broadcastsTo(operation.output.shape, operation.inputs[0].shape);
}

static Dense reduce(const CudnnOperation &operation, const Dense &x) {
  bool isSum = operation.mode == CUDNN_REDUCE_TENSOR_ADD;
  Dense y(countElements(operation.output.shape), isSum ? 0 : -INFINITY);
  const float *next = x.data();
  forEachOffset(operation.inputs[0].shape,
                broadcastStrides(operation.output.shape), [&](int64_t at) {
                  y[at] = isSum ? y[at] + *next : std::max(y[at], *next);
                  ++next;
                });
  return y;
}

Result<CudnnOperation>
CudnnOperation::parse(const CudnnDescriptor &descriptor) {
  using Name = CudnnDescriptor::Name;
  struct Form {
    Kind kind;
    Name settings, computeType;
    std::optional<Name> mode;
    std::vector<Name> inputs;
    Name output;
    bool (*isValid)(const CudnnOperation &);
  };
  static const std::map<cudnnBackendDescriptorType_t, Form> kForms = {
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       {Convolution,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
        CUDNN_ATTR_CONVOLUTION_CONV_MODE,
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
        isValidConvolution}},
      {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
       {Matmul,
        CUDNN_ATTR_OPERATION_MATMUL_DESC,
        CUDNN_ATTR_MATMUL_COMP_TYPE,
        std::nullopt,
        {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
        CUDNN_ATTR_OPERATION_MATMUL_CDESC,
        isValidMatmul}},
      {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
       {Pointwise,
        CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
        CUDNN_ATTR_POINTWISE_MATH_PREC,
        CUDNN_ATTR_POINTWISE_MODE,
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
         CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
         CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
        CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
        isValidPointwise}},
      {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
       {Reduction,
        CUDNN_ATTR_OPERATION_REDUCTION_DESC,
        CUDNN_ATTR_REDUCTION_COMP_TYPE,
        CUDNN_ATTR_REDUCTION_OPERATOR,
        {CUDNN_ATTR_OPERATION_REDUCTION_XDESC},
        CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
        isValidReduction}}};
  auto found = kForms.find(descriptor.type);
  if (found == kForms.end())
    return badParameter("the descriptor is not an operation");
  const Form &form = found->second;

  const CudnnDescriptor &settings = descriptor.child(form.settings);
  if (!settings.has(form.computeType))
    return badParameter("the settings are those of another operation");
  if (descriptor.get(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F) !=
          1 ||
      descriptor.get(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F) != 0)
    return Error(Code::Unsupported, "scaling a result is not emulated");
  CudnnOperation operation = {
      form.kind, form.mode ? settings.get<int>(*form.mode) : 0,
      settings.get<cudnnDataType_t>(form.computeType), settings};
  for (Name name : form.inputs) {
    if (!descriptor.has(name))
      break;
    RADDLE_ASSIGN(operation.inputs.emplace_back(),
                  parseCudnnTensor(descriptor.child(name)));
  }
  RADDLE_ASSIGN(operation.output,
                parseCudnnTensor(descriptor.child(form.output)));
  if (!form.isValid(operation))
    return badParameter("an operation's tensors and settings disagree");
  return operation;
}

Dense CudnnOperation::evaluate(const std::vector<const Dense *> &values) const {
  if (kind == Convolution)
    return convolve(*this, *values[0], *values[1]);
  if (kind == Matmul)
    return multiplyHeads(*this, *values[0], *values[1]);
  return kind == Pointwise ? applyPointwise(*this, values)
                           : reduce(*this, *values[0]);
}

} // namespace raddle::emulator
