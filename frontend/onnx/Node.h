// One ONNX node, as the rule that imports it sees it.

#ifndef RADDLE_FRONTEND_ONNX_NODE_H
#define RADDLE_FRONTEND_ONNX_NODE_H

#include "frontend/common/ModelBuilder.h"

#include "llvm/ADT/StringSet.h"

namespace onnx {
class AttributeProto;
class NodeProto;
} // namespace onnx

namespace raddle::frontend {

class OnnxModelFile;
class ShapeEvaluator;

/// The items of each sequence, by the tensor that stands for it.
using Sequences = DenseMap<Value, SmallVector<Value>>;

/// The node fits its schema, so its required inputs and attributes are present.
class OnnxNode {
public:
  OnnxNode(const onnx::NodeProto &proto, ArrayRef<Value> inputs,
           ModelBuilder &b, OnnxModelFile &file, ShapeEvaluator &evaluator,
           Sequences &sequences);

  ArrayRef<Value> inputs() const { return operands; }
  /// Null for an optional input that is left out.
  Value input(size_t i) const {
    return i < operands.size() ? operands[i] : Value();
  }
  int64_t rank(size_t i = 0) const { return graph::typeOf(input(i)).getRank(); }

  SmallVector<Value> sequence(size_t i) const;
  bool isEmptyOptional(size_t i) const {
    return llvm::is_contained(sequences.lookup(input(i)), Value());
  }
  Value makeSequence(ArrayRef<Value> items);

  /// An element that depends on data is bound, and must not be negative.
  Shape sizes(size_t i);
  Size size(size_t i);
  /// With nulls for those.
  Shape partlyKnownSizes(size_t i);

  // Inputs that must be known before the run. These throw for any other.
  SmallVector<int64_t> constants(size_t i);
  int64_t constant(size_t i);
  SmallVector<double> realConstants(size_t i);
  double realConstant(size_t i);
  bool areConstants();
  /// The elements of an input, if they are known whole numbers.
  std::optional<Shape> knownSizes(size_t i);

  // Attributes. The importer refuses a node with one that no rule has read.
  bool has(StringRef name) const;
  void ignore(StringRef name) { attribute(name); }
  int64_t integer(StringRef name, int64_t fallback = 0);
  bool flag(StringRef name, bool fallback = false) {
    return integer(name, fallback);
  }
  double real(StringRef name, double fallback = 0);
  StringRef text(StringRef name, StringRef fallback = "");
  SmallVector<int64_t> integers(StringRef name,
                                ArrayRef<int64_t> fallback = {});
  SmallVector<StringRef> texts(StringRef name);
  SmallVector<float> reals(StringRef name);
  Value tensor(StringRef name);
  Type elementType(StringRef name);
  /// A dimension of the first input, from 0.
  int64_t axis(StringRef name, int64_t fallback);
  void checkAllAttributesWereRead() const;

  size_t numOutputs() const { return results.size(); }
  bool wantsOutput(size_t i) const;
  /// Sets an output after the first, which is the one that the rule returns.
  void bind(size_t i, Value value);
  ArrayRef<Value> outputs() const { return results; }

private:
  const onnx::AttributeProto *attribute(StringRef name);
  [[noreturn]] void refuseUnknown(size_t i, StringRef dependence) const;

  const onnx::NodeProto &proto;
  ArrayRef<Value> operands;
  SmallVector<Value> results;
  ModelBuilder &b;
  OnnxModelFile &file;
  ShapeEvaluator &evaluator;
  Sequences &sequences;
  llvm::StringSet<> readAttributes;
};

/// `dims` counted from 0, in their own order. Throws if one is repeated.
SmallVector<int64_t> normalizeDims(ArrayRef<int64_t> dims, int64_t rank);

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_ONNX_NODE_H
