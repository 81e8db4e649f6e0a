// Layers that both front ends spell with the same graph operations.
//
// Like the builder, these throw `graph::BuildError` on operands that do not
// fit, and take negative dimensions. Half-precision inputs are computed in f32
// and rounded once. In training, their gradients are PyTorch's.

#ifndef RADDLE_FRONTEND_COMMON_LAYERS_H
#define RADDLE_FRONTEND_COMMON_LAYERS_H

#include "frontend/common/ModelBuilder.h"

namespace raddle::frontend {

// Pooling, over the last `kernel.size()` dimensions.

struct PoolOptions {
  /// All of one length.
  SmallVector<int64_t> kernel, strides, dilations, padLow, padHigh;
  /// Keeps a last, partial window, unless it would start in the padding.
  bool ceilMode = false;

  /// From a window's first element to its last, along pooled dimension `i`.
  int64_t span(size_t i) const { return (kernel[i] - 1) * dilations[i] + 1; }
};

Value maxPool(ModelBuilder &b, Value input, const PoolOptions &options);
/// The row-major position, among the pooled dimensions, of each first maximum.
Value maxPoolIndices(ModelBuilder &b, Value input, const PoolOptions &options);
Value sumPool(ModelBuilder &b, Value input, const PoolOptions &options);
/// With `countsPadding`, the divisor includes the padding that was asked for,
/// though not what `ceilMode` adds.
Value averagePool(ModelBuilder &b, Value input, const PoolOptions &options,
                  bool countsPadding);
/// Averages the last dimensions down to `extents`, with PyTorch's windows.
Value adaptiveAveragePool(ModelBuilder &b, Value input, ArrayRef<Size> extents);
struct Maxima {
  Value values, indices;
};
Maxima adaptiveMaxPool(ModelBuilder &b, Value input, ArrayRef<Size> extents);
/// Zeros whose last dimensions have these `extents`, with each of `values` at,
/// or added to, the row-major position among them that `indices` give.
Value unpool(ModelBuilder &b, Value values, Value indices,
             ArrayRef<Size> extents, bool accumulates);

/// From (..., channel, space...) to (..., channel x tap, window), padded with
/// `fill`.
Value toColumns(ModelBuilder &b, Value image, const PoolOptions &options,
                double fill = 0);
/// Its adjoint, which sums the windows into an image of these `extents`.
Value fromColumns(ModelBuilder &b, Value columns, ArrayRef<Size> extents,
                  const PoolOptions &options);

// Convolution.

/// The adjoint of `graph.conv`. `filter` is (input channel, output channel in
/// group, space...), and the padding, which may be negative, is cut off the
/// result.
Value convTranspose(ModelBuilder &b, Value input, Value filter,
                    const graph::ConvOptions &options);
/// `bias` has one element for each channel, or is null.
Value addChannelBias(ModelBuilder &b, Value image, Value bias);

// Resampling of `dim`, which is not negative, at a float vector of `positions`.
// A position beyond an edge reads the edge.

/// The positions are whole numbers.
Value sample(ModelBuilder &b, Value input, int64_t dim, Value positions);
/// Linear, or with Keys' cubic kernel if there is a `cubicCoefficient`.
Value interpolate(ModelBuilder &b, Value input, int64_t dim, Value positions,
                  std::optional<double> cubicCoefficient);
/// The weight in that of the element `tap` places after the one below a
/// position, which lies `fraction` past that one.
Value tapWeight(ModelBuilder &b, Value fraction, int tap,
                std::optional<double> cubicCoefficient);
/// A filter that is `widening` times as wide as that of `interpolate`, which is
/// a float scalar. The weights of each position sum to 1. What lies beyond an
/// edge reads the edge, or else is left out.
Value resampleSmoothly(ModelBuilder &b, Value input, int64_t dim,
                       Value positions, Value widening,
                       std::optional<double> cubicCoefficient, bool readsEdges);

// Normalisation. `gain` and `bias` may be null, and of any float type.

/// Over the dimensions from `firstDim` on; `gain` and `bias` broadcast.
Value layerNorm(ModelBuilder &b, Value input, int64_t firstDim, Value gain,
                Value bias, double epsilon);
Value rmsNorm(ModelBuilder &b, Value input, int64_t firstDim, Value gain,
              double epsilon);
/// These take (batch, channel, space...), and vectors with one element for each
/// channel.
Value batchNorm(ModelBuilder &b, Value input, Value mean, Value variance,
                Value gain, Value bias, double epsilon);
Value groupNorm(ModelBuilder &b, Value input, int64_t groups, Value gain,
                Value bias, double epsilon);
Value instanceNorm(ModelBuilder &b, Value input, Value gain, Value bias,
                   double epsilon);

struct MeasuredNorm {
  Value result, nextMean, nextVariance;
};
/// Batch or instance norm in training: by the statistics of `input`, or in an
/// evaluation by the running `mean` and `variance`. `momentum` is the share of
/// the new statistics in the next running ones.
MeasuredNorm measuredNorm(ModelBuilder &b, Value input, Value mean,
                          Value variance, Value gain, Value bias,
                          double epsilon, double momentum, bool perInstance);

// Gradients that stop. Not even a NaN gets through.

Value detachWhere(ModelBuilder &b, Value condition, Value input);
/// For the operand of a root, whose slope at 0 is infinite.
Value detachZeros(ModelBuilder &b, Value input);

// Random numbers.

/// An `f32` tensor that is uniform in [0, 1).
Value uniformRandom(ModelBuilder &b, ArrayRef<Size> shape);
/// An `f32` tensor with the standard normal distribution.
Value normalRandom(ModelBuilder &b, ArrayRef<Size> shape);
/// Ones with this probability and otherwise zeros; in an evaluation, their
/// mean.
Value bernoulli(ModelBuilder &b, Value probability);
/// What dropout multiplies by; in an evaluation, ones.
Value dropoutFactor(ModelBuilder &b, ArrayRef<Size> shape, double rate,
                    Type elementType);

// Losses.

enum class LossReduction : uint8_t { None, Mean, Sum };
/// The mean divides by the sum of `weights`, which `losses` include already, or
/// without them by the number of losses.
Value reduceLoss(ModelBuilder &b, Value losses, LossReduction reduction,
                 Value weights = {});

struct ClassLossOptions {
  /// May be null.
  Value classWeights;
  std::optional<int64_t> ignoredLabel;
  double smoothing = 0;
  LossReduction reduction = LossReduction::Mean;
};
/// `scores` are log-probabilities of the classes along `dim`. `target` is
/// integer labels, or probabilities in the shape of `scores`.
Value classLoss(ModelBuilder &b, Value scores, Value target, int64_t dim,
                const ClassLossOptions &options);

// Activations.

Value relu(ModelBuilder &b, Value input);
/// `slope` is a tensor that broadcasts.
Value leakyRelu(ModelBuilder &b, Value input, Value slope);
/// `scale * (x > 0 ? x : alpha * expm1(x * inputScale))`: ELU, SELU and CELU.
Value elu(ModelBuilder &b, Value input, double alpha, double scale = 1,
          double inputScale = 1);
/// `log(1 + exp(x))`, without overflow.
Value softplus(ModelBuilder &b, Value input);
Value mish(ModelBuilder &b, Value input);
/// `clip(slope * x + offset, 0, 1)`
Value hardSigmoid(ModelBuilder &b, Value input, double slope, double offset);
Value hardSwish(ModelBuilder &b, Value input);
/// Either bound may be null. `high` wins if they cross.
Value clip(ModelBuilder &b, Value input, Value low, Value high);
/// `clip`, except that an input which equals a bound has no gradient.
Value saturate(ModelBuilder &b, Value input, Value low, Value high);
Value logSoftmax(ModelBuilder &b, Value input, int64_t dim);

// Arithmetic, on integers or floats.

/// Python's `//`.
Value floorDivide(ModelBuilder &b, Value lhs, Value rhs);
/// Python's `%`, which has the sign of `rhs`.
Value floorRemainder(ModelBuilder &b, Value lhs, Value rhs);
/// -1, 0 or 1; 0 for NaN.
Value sign(ModelBuilder &b, Value input);
/// Rounds floats down. Stochastic depth draws its mask as `floor(p + rand)`,
/// and in an evaluation that gives its mean, `p`.
Value roundDown(ModelBuilder &b, Value input);
/// Rounds floats toward zero.
Value truncate(ModelBuilder &b, Value input);
/// By an `amount` of bits that may be as many as there are, or more. A right
/// shift rounds down.
Value shiftBits(ModelBuilder &b, Value input, Value amount, bool isLeft);
Value isNan(ModelBuilder &b, Value input);
Value isInfinite(ModelBuilder &b, Value input);

// Reductions. The reduced dimensions stay, with extent 1.

/// The `i64` index of the first extreme (`kind` is `Min` or `Max`), or of the
/// last. NaN is the most extreme of all.
Value argExtreme(ModelBuilder &b, graph::ReduceKind kind, Value input,
                 int64_t dim, bool takesLast = false);
/// The extreme, whose gradient goes to the first of equal ones. `dims` ascend.
Value firstExtreme(ModelBuilder &b, graph::ReduceKind kind, Value input,
                   ArrayRef<int64_t> dims);
/// The one element along `dims` at which `positions` equal `wanted`.
Value elementAt(ModelBuilder &b, Value input, Value positions, Value wanted,
                ArrayRef<int64_t> dims);
/// Divides by the number of elements less `correction`.
Value variance(ModelBuilder &b, Value input, ArrayRef<int64_t> dims,
               double correction);
Value logSumExp(ModelBuilder &b, Value input, ArrayRef<int64_t> dims);
/// Whether any, or every, element is not zero, as `i1`.
Value anyOf(ModelBuilder &b, Value input, ArrayRef<int64_t> dims);
Value allOf(ModelBuilder &b, Value input, ArrayRef<int64_t> dims);
/// Removes `dims`, which have extent 1 and may come in any order.
Value dropDims(ModelBuilder &b, Value input, ArrayRef<int64_t> dims);

// Regular patterns.

/// Zeroes what lies below (`keepsUpper`) or above a diagonal of the last two
/// dimensions. `diagonal` is an `i64` scalar.
Value triangle(ModelBuilder &b, Value input, Value diagonal, bool keepsUpper);
/// Repeats the whole of each dimension; there is one count for each.
Value tile(ModelBuilder &b, Value input, ArrayRef<Size> counts);
/// `start`, `start + step`, ... up to but without `end`.
Value arange(ModelBuilder &b, Size start, Size end, int64_t step,
             Type elementType);
Value arange(ModelBuilder &b, double start, double end, double step,
             Type elementType);
/// `terms[0] - terms[1] * cos(t) + terms[2] * cos(2 t) - ...` over one turn of
/// `t`, in f64.
Value cosineWindow(ModelBuilder &b, Size length, bool isPeriodic,
                   ArrayRef<double> terms);

// Products.

/// `weight` is (output, input), and `bias` may be null.
Value linear(ModelBuilder &b, Value input, Value weight, Value bias);
/// NumPy's `einsum`, with ellipses and an implicit result.
Value einsum(ModelBuilder &b, StringRef equation, ArrayRef<Value> operands);

struct AttentionOptions {
  /// Null, booleans (true attends) or a float bias. It broadcasts to
  /// (batch..., head, query, key).
  Value mask;
  /// If not null, query `i` attends only to the keys up to `i + causalOffset`.
  Size causalOffset;
  /// By default, one over the square root of the number of features.
  std::optional<double> scale;
  /// A query with no key to attend to gives zeros and not NaN.
  bool zeroesMaskedRows = false;
  /// The rate at which probabilities are dropped.
  double dropout = 0;
};

/// Takes and gives (batch..., head, position, feature). `key` and `value` may
/// have fewer heads, each of which serves neighbouring query heads.
Value scaledDotProductAttention(ModelBuilder &b, Value query, Value key,
                                Value value, const AttentionOptions &options);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_LAYERS_H
