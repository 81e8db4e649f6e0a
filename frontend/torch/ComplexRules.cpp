// Operators on complex tensors. A rule gives two values for a complex result.

#include "dialects/graph/ForeignOps.h"
#include "frontend/common/Fourier.h"
#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::frontend::pt2 {
using namespace graph;

bool isComponentwise(StringRef target) {
  constexpr StringLiteral kNames =
      "_to_copy _unsafe_view add alias broadcast_to cat chunk clone concat "
      "constant_pad_nd contiguous copy cumsum detach diagonal empty empty_like "
      "expand expand_as fill flatten flip full full_like gather index "
      "index_put index_select lift_fresh masked_fill mT mean movedim narrow "
      "neg new_empty new_zeros pad permute repeat reshape reshape_as "
      "resolve_conj resolve_neg roll rsub scalar_tensor select select_scatter "
      "slice slice_scatter split split_with_sizes squeeze stack sub sum t tile "
      "to transpose tril triu type_as unbind unflatten unfold unsqueeze view "
      "view_as where zero zeros zeros_like";
  if (!target.consume_front("aten.") || target == "view.dtype")
    return false;
  StringRef name = target.split('.').first;
  if (name != "_to_copy" && !name.consume_back("_copy"))
    name.consume_back("_");
  return llvm::is_contained(llvm::split(kNames, ' '), name);
}

static Results both(Complex z) { return {z.real, z.imaginary}; }

static Complex subject(Node &node) {
  return node.complex(node.firstArgument());
}

static Value magnitude(ModelBuilder &b, Complex z) {
  return libm(b, LibmKind::Hypot, {z.real, z.imaginary});
}
static Value angle(ModelBuilder &b, Complex z) {
  return libm(b, LibmKind::Atan2, {z.imaginary, z.real});
}
static Value realPart(ModelBuilder &, Complex z) { return z.real; }
static Value imaginaryPart(ModelBuilder &, Complex z) { return z.imaginary; }

template <Value (*function)(ModelBuilder &, Complex)>
static Results importToReal(Node &node, ModelBuilder &b) {
  return function(b, subject(node));
}

static Complex exponential(ModelBuilder &b, Complex z) {
  return polar(b, b.unary(UnaryKind::Exp, z.real), z.imaginary);
}
static Complex logarithm(ModelBuilder &b, Complex z) {
  return {b.unary(UnaryKind::Log, magnitude(b, z)), angle(b, z)};
}
static Complex root(ModelBuilder &b, Complex z) {
  Value length = b.unary(UnaryKind::Sqrt, magnitude(b, z));
  return polar(b, length, b.mul(angle(b, z), 0.5));
}
static Complex reciprocal(ModelBuilder &b, Complex z) {
  return divide(b, asComplex(b, b.splatLike(z.real, 1)), z);
}
static Complex square(ModelBuilder &b, Complex z) { return multiply(b, z, z); }
static Complex same(ModelBuilder &, Complex z) { return z; }

template <Complex (*function)(ModelBuilder &, Complex)>
static Results importUnary(Node &node, ModelBuilder &b) {
  return both(function(b, subject(node)));
}

static Complex power(ModelBuilder &b, Complex z, Complex exponent) {
  Value size = magnitude(b, z), turn = angle(b, z);
  if (splatValue(exponent.imaginary) != 0)
    return exponential(b, multiply(b, logarithm(b, z), exponent));
  size = b.binary(BinaryKind::Pow, size, exponent.real);
  return polar(b, size, b.mul(turn, exponent.real));
}

template <Complex (*function)(ModelBuilder &, Complex, Complex)>
static Results importBinary(Node &node, ModelBuilder &b) {
  Complex x = node.complex("self");
  return both(function(
      b, x, node.complex(node.has("exponent") ? "exponent" : "other")));
}

static Results importMatmul(Node &node, ModelBuilder &b) {
  Complex x = node.complex("self");
  return both(multiply(b, x, node.complex(node.argumentName(1)),
                       [&](Value p, Value q) { return b.matmul(p, q); }));
}

/// An einsum is linear in each operand, so it has a term for each choice of
/// their parts.
static Results importEinsum(Node &node, ModelBuilder &b) {
  constexpr size_t kMostOperands = 4;
  node.ignore({"path"});
  SmallVector<Complex> operands = node.complexes("tensors");
  if (operands.size() > kMostOperands)
    throw Unsupported("it has more than 4 complex operands; split it");
  Value sums[2];
  for (unsigned choice = 0; choice < 1U << operands.size(); ++choice) {
    SmallVector<Value> parts;
    for (auto [index, z] : llvm::enumerate(operands))
      parts.push_back((choice >> index & 1) != 0 ? z.imaginary : z.real);
    int turns = llvm::popcount(choice);
    Value term = einsum(b, node.text("equation"), parts),
          &sum = sums[turns % 2];
    if (turns % 4 >= 2)
      term = b.unary(UnaryKind::Neg, term);
    sum = sum ? b.add(sum, term) : term;
  }
  return {sums[0], sums[1]};
}

static Results importFromParts(Node &node, ModelBuilder &b) {
  Value parts[] = {node.tensor("real"), node.tensor("imag")};
  b.broadcastTogether(parts);
  return {parts[0], parts[1]};
}

static Results importPolar(Node &node, ModelBuilder &b) {
  Value size = node.tensor("abs");
  return both(polar(b, size, node.tensor("angle")));
}

static Results importFromPairs(Node &node, ModelBuilder &b) {
  return both(splitPairs(b, node.tensor("self")));
}

//===----------------------------------------------------------------------===//
// Fourier transforms
//===----------------------------------------------------------------------===//

namespace {
/// Which side of a transform is real, and so has half a spectrum on the other.
enum class Side : uint8_t { Neither, Input, Output };
// In the order of PyTorch's codes.
enum class Scaling : uint8_t { None, ByRoot, ByLength };
} // namespace

/// A null length is that of the input.
static Results transform(ModelBuilder &b, Complex z, ArrayRef<int64_t> dims,
                         Shape lengths, bool isInverse, Side realSide,
                         Scaling scaling) {
  Size count = b.size(1);
  lengths.resize(dims.size());
  for (auto [index, dim] : llvm::enumerate(dims)) {
    Size &length = lengths[index];
    Size own = shapeOf(z.real)[b.normalizeDim(dim, typeOf(z.real).getRank())];
    bool isHalf = realSide == Side::Output && index + 1 == dims.size();
    if (!length || length.is(-1))
      length = isHalf ? (own - 1) * 2 : own;
    count = count * length;
    z = withLength(b, z, dim, isHalf ? floorDiv(length, 2) + 1 : length);
  }
  for (size_t step = 0; step < dims.size(); ++step) {
    // A real side is next to the transform along the last dimension.
    size_t index = realSide == Side::Output ? step : dims.size() - 1 - step;
    bool isLast = index + 1 == dims.size();
    if (isLast && realSide == Side::Output)
      z = wholeSpectrum(b, z, dims[index], lengths[index]);
    z = fourier(b, z, dims[index], isInverse);
    if (isLast && realSide == Side::Input)
      z = firstHalf(b, z, dims[index]);
  }
  if (scaling != Scaling::None) {
    Value divisor = toTensor(b, count, elementTypeOf(b.widen(z.real)));
    if (scaling == Scaling::ByRoot)
      divisor = b.unary(UnaryKind::Sqrt, divisor);
    z = z.map([&](Value part) {
      return b.cast(b.div(b.widen(part), divisor), elementTypeOf(part));
    });
  }
  return realSide == Side::Output ? Results(z.real) : both(z);
}

/// `rank` is the default number of dimensions, or 0 for all.
template <int64_t rank, bool isInverse, Side realSide>
static Results importTransform(Node &node, ModelBuilder &b) {
  Complex z = subject(node);
  StringRef name = rank == 1 ? "n" : "s", norm = node.text("norm", "backward");
  Shape lengths = node.has(name) ? node.sizes(name) : Shape();
  SmallVector<int64_t> dims = node.integers("dim");
  if (!node.has("dim"))
    dims = llvm::to_vector(llvm::seq<int64_t>(rank != 0 ? -rank
                                              : !lengths.empty()
                                                  ? -std::ssize(lengths)
                                                  : -typeOf(z.real).getRank(),
                                              0));
  return transform(b, z, dims, lengths, isInverse, realSide,
                   norm == "ortho"                    ? Scaling::ByRoot
                   : (norm == "forward") != isInverse ? Scaling::ByLength
                                                      : Scaling::None);
}

/// The three operators into which PyTorch decomposes the others.
static Results importPlainTransform(Node &node, ModelBuilder &b) {
  SmallVector<int64_t> dims = node.integers("dim");
  Shape lengths(dims.size());
  Side side = node.flag("onesided") ? Side::Input : Side::Neither;
  if (node.has("last_dim_size") && !dims.empty()) {
    side = Side::Output;
    lengths.back() = node.size("last_dim_size");
  }
  return transform(b, subject(node), dims, lengths,
                   !node.flag("forward", side != Side::Output), side,
                   static_cast<Scaling>(node.integer("normalization")));
}

static Results importShortTime(Node &node, ModelBuilder &b) {
  node.ignore({"return_complex"});
  Complex z = subject(node);
  Size width = node.size("n_fft");
  Size used = node.has("win_length") ? node.size("win_length") : width;
  Type type = elementTypeOf(z.real);
  Complex window = node.has("window") ? node.complex("window")
                                      : asComplex(b, b.splat(1.0, type, used));
  bool isReal =
      splatValue(z.imaginary) == 0 && splatValue(window.imaginary) == 0;
  int64_t hop = node.integer("hop_length", node.integer("n_fft") / 4);
  Size left = floorDiv(width - used, 2);
  window = window.map([&](Value part) {
    return b.pad(part, 0, left, width - used - left, b.splat(0.0, type));
  });
  z = z.map([&](Value part) { return b.windows(part, -1, width, hop, 1); });
  Results parts =
      transform(b, multiply(b, z, window), {-1}, {}, /*isInverse=*/false,
                node.flag("onesided", isReal) ? Side::Input : Side::Neither,
                node.flag("normalized") ? Scaling::ByRoot : Scaling::None);
  z = {b.swapDims(parts[0], -2, -1), b.swapDims(parts[1], -2, -1)};
  return node.flag("return_complex", !isReal) ? both(z)
                                              : Results(joinPairs(b, z));
}

template <int64_t rank>
constexpr std::array<Results (*)(Node &, ModelBuilder &), 6> kTransforms = {
    importTransform<rank, false, Side::Neither>,
    importTransform<rank, true, Side::Neither>,
    importTransform<rank, false, Side::Input>,
    importTransform<rank, true, Side::Output>,
    importTransform<rank, false, Side::Output>,
    importTransform<rank, true, Side::Input>};

constexpr Rule kRules[] = {
    {"complex", importFromParts},
    {"polar", importPolar},
    {"view_as_complex", importFromPairs, Aliasing::View},
    {"view_as_real", importToReal<joinPairs>, Aliasing::View},
    {"real", importToReal<realPart>, Aliasing::View},
    {"imag", importToReal<imaginaryPart>, Aliasing::View},
    {"abs absolute", importToReal<magnitude>},
    {"angle", importToReal<angle>},
    {"to _to_copy", importUnary<same>},
    {"conj _conj", importUnary<conjugate>, Aliasing::View},
    {"conj_physical _conj_physical", importUnary<conjugate>},
    {"exp", importUnary<exponential>},
    {"log", importUnary<logarithm>},
    {"sqrt", importUnary<root>},
    {"reciprocal", importUnary<reciprocal>},
    {"square", importUnary<square>},
    {"mul multiply", importBinary<multiply>},
    {"div divide true_divide", importBinary<divide>},
    {"pow", importBinary<power>},
    {"matmul mm bmm mv dot", importMatmul},
    {"einsum", importEinsum},

    {"fft_fft", kTransforms<1>[0]},
    {"fft_ifft", kTransforms<1>[1]},
    {"fft_rfft", kTransforms<1>[2]},
    {"fft_irfft", kTransforms<1>[3]},
    {"fft_hfft", kTransforms<1>[4]},
    {"fft_ihfft", kTransforms<1>[5]},
    {"fft_fft2", kTransforms<2>[0]},
    {"fft_ifft2", kTransforms<2>[1]},
    {"fft_rfft2", kTransforms<2>[2]},
    {"fft_irfft2", kTransforms<2>[3]},
    {"fft_hfft2", kTransforms<2>[4]},
    {"fft_ihfft2", kTransforms<2>[5]},
    {"fft_fftn", kTransforms<0>[0]},
    {"fft_ifftn", kTransforms<0>[1]},
    {"fft_rfftn", kTransforms<0>[2]},
    {"fft_irfftn", kTransforms<0>[3]},
    {"fft_hfftn", kTransforms<0>[4]},
    {"fft_ihfftn", kTransforms<0>[5]},
    {"_fft_c2c _fft_r2c _fft_c2r", importPlainTransform},
    {"stft", importShortTime},
};

ArrayRef<Rule> complexRules() { return kRules; }

} // namespace raddle::frontend::pt2
