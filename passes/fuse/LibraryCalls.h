// Recognises what cuBLASLt and cuDNN can compute. Fusion asks in order to give
// such work a kernel of its own, and emission asks again inside that kernel.

#ifndef RADDLE_PASSES_FUSE_LIBRARYCALLS_H
#define RADDLE_PASSES_FUSE_LIBRARYCALLS_H

#include "passes/fuse/Strided.h"

#include <variant>

namespace raddle::library {

/// On attention whose bias hides every key later than its query. The value says
/// whether the bias is zero elsewhere, so that a library need not read it.
constexpr StringLiteral kCausalAttr = "plan.causal";

// These mirror the calls of runtime/format/Plan.proto.

struct Matmul {
  enum class Activation : uint8_t { None, Relu, GeluTanh };
  Strided lhs, rhs, result, addend, bias;
  Activation activation = Activation::None;
};

struct Attention {
  Strided query, key, value, result, bias;
  double scale = 1;
  bool isCausal = false;
};

struct Convolution {
  Strided input, filter, result;
  SmallVector<int64_t> strides, dilations, padLow, padHigh;
};

struct Call {
  /// The product or attention, and then what the library applies to its result.
  SmallVector<Operation *> ops;
  /// Operands that must be copied into a dense tensor first.
  SmallVector<Value> unreadable;
  std::variant<Matmul, Attention, Convolution> form;
};

/// The call that begins with `op`, if its types and sizes allow one.
std::optional<Call> match(Operation *op);
std::optional<Call> matchConvolution(graph::MatmulOp op);

/// Whether cuDNN might take `op` on some chip.
bool fitsCudnn(graph::AttentionOp op);
/// Whether `operand` is a bias that the call states by a flag and does not
/// read.
bool isImplied(OpOperand &operand);

} // namespace raddle::library

#endif // RADDLE_PASSES_FUSE_LIBRARYCALLS_H
