// Reads a node's attributes, and those inputs that decide shapes.

#include "frontend/onnx/Node.h"

#include "frontend/common/Slicing.h"
#include "frontend/onnx/ShapeEvaluator.h"
#include "frontend/onnx/Tensors.h"

#include "llvm/Support/FormatVariadic.h"

#include <onnx/onnx_pb.h>

namespace raddle::frontend {

using graph::BuildError;
using onnx::AttributeProto;

OnnxNode::OnnxNode(const onnx::NodeProto &proto, ArrayRef<Value> inputs,
                   ModelBuilder &b, OnnxModelFile &file,
                   ShapeEvaluator &evaluator, Sequences &sequences)
    : proto(proto), operands(inputs), results(proto.output_size()), b(b),
      file(file), evaluator(evaluator), sequences(sequences) {}

SmallVector<Value> OnnxNode::sequence(size_t i) const {
  auto found = sequences.find(input(i));
  if (found == sequences.end() || isEmptyOptional(i))
    throw BuildError("input " + Twine(i) + " must be a sequence");
  return found->second;
}

Value OnnxNode::makeSequence(ArrayRef<Value> items) {
  Value standIn = b.splat(0.0, b.getI1Type());
  sequences[standIn].assign(items.begin(), items.end());
  return standIn;
}

void OnnxNode::refuseUnknown(size_t i, StringRef dependence) const {
  throw Unsupported(llvm::formatv("its input '{0}' decides a shape, but "
                                  "depends on {1}; make it an initializer",
                                  proto.input(i), dependence));
}

std::optional<Shape> OnnxNode::knownSizes(size_t i) {
  if (!input(i))
    throw BuildError("input " + Twine(i) + " is missing");
  return evaluator.sizes(input(i));
}

Shape OnnxNode::partlyKnownSizes(size_t i) {
  if (std::optional<Shape> elements = knownSizes(i))
    return *elements;
  if (std::optional<Shape> elements = evaluator.partialSizes(input(i)))
    return *elements;
  refuseUnknown(i, "the values in a tensor");
}

Shape OnnxNode::sizes(size_t i) {
  Shape elements = partlyKnownSizes(i);
  for (auto [index, element] : llvm::enumerate(elements))
    if (!element)
      element = b.bindSize(
          selectIndex(b, flatten(b, input(i)), 0, b.size(int64_t(index))),
          llvm::formatv("{0}[{1}]", proto.input(i), index).str(), 2);
  return elements;
}

SmallVector<int64_t> OnnxNode::constants(size_t i) {
  std::optional<Shape> elements = knownSizes(i);
  if (!elements)
    refuseUnknown(i, "the values in a tensor");
  SmallVector<int64_t> values;
  for (Size element : *elements) {
    if (!element.asConstant())
      refuseUnknown(i, "a dynamic dimension, which --shape can fix");
    values.push_back(*element.asConstant());
  }
  return values;
}

SmallVector<double> OnnxNode::realConstants(size_t i) {
  if (std::optional<SmallVector<double>> elements = evaluator.reals(input(i)))
    return *elements;
  refuseUnknown(i, "the model's inputs");
}

bool OnnxNode::areConstants() {
  return llvm::all_of(operands,
                      [&](Value operand) { return evaluator.reals(operand); });
}

template <typename Elements>
static auto onlyElement(const Elements &elements, size_t i) {
  if (elements.size() != 1)
    throw BuildError(llvm::formatv("input {0} must have one element, not {1}",
                                   i, elements.size()));
  return elements.front();
}

Size OnnxNode::size(size_t i) { return onlyElement(sizes(i), i); }
int64_t OnnxNode::constant(size_t i) { return onlyElement(constants(i), i); }
double OnnxNode::realConstant(size_t i) {
  return onlyElement(realConstants(i), i);
}

bool OnnxNode::has(StringRef name) const {
  return llvm::any_of(proto.attribute(), [&](const AttributeProto &attribute) {
    return attribute.name() == name;
  });
}

const AttributeProto *OnnxNode::attribute(StringRef name) {
  readAttributes.insert(name);
  for (const AttributeProto &attribute : proto.attribute())
    if (attribute.name() == name)
      return &attribute;
  return nullptr;
}

int64_t OnnxNode::integer(StringRef name, int64_t fallback) {
  const AttributeProto *found = attribute(name);
  return found ? found->i() : fallback;
}

double OnnxNode::real(StringRef name, double fallback) {
  const AttributeProto *found = attribute(name);
  return found ? found->f() : fallback;
}

StringRef OnnxNode::text(StringRef name, StringRef fallback) {
  const AttributeProto *found = attribute(name);
  return found ? StringRef(found->s()) : fallback;
}

SmallVector<int64_t> OnnxNode::integers(StringRef name,
                                        ArrayRef<int64_t> fallback) {
  const AttributeProto *found = attribute(name);
  return found ? llvm::to_vector_of<int64_t>(found->ints())
               : llvm::to_vector(fallback);
}

SmallVector<StringRef> OnnxNode::texts(StringRef name) {
  const AttributeProto *found = attribute(name);
  return found ? llvm::to_vector_of<StringRef>(found->strings())
               : SmallVector<StringRef>();
}

SmallVector<float> OnnxNode::reals(StringRef name) {
  const AttributeProto *found = attribute(name);
  return found ? llvm::to_vector_of<float>(found->floats())
               : SmallVector<float>();
}

Value OnnxNode::tensor(StringRef name) {
  const AttributeProto *found = attribute(name);
  return found ? importTensor(b, file, found->t(), proto.output(0),
                              TensorKind::Attribute)
               : Value();
}

Type OnnxNode::elementType(StringRef name) {
  return importElementType(b.getContext(), integer(name));
}

int64_t OnnxNode::axis(StringRef name, int64_t fallback) {
  return graph::Builder::normalizeDim(integer(name, fallback), rank());
}

void OnnxNode::checkAllAttributesWereRead() const {
  for (const AttributeProto &attribute : proto.attribute())
    if (!readAttributes.contains(attribute.name()))
      throw Unsupported("it has the attribute '" + attribute.name() + "'");
}

bool OnnxNode::wantsOutput(size_t i) const {
  return i < numOutputs() && !proto.output(i).empty();
}

void OnnxNode::bind(size_t i, Value value) {
  if (wantsOutput(i))
    results[i] = value;
}

SmallVector<int64_t> normalizeDims(ArrayRef<int64_t> dims, int64_t rank) {
  SmallVector<int64_t> result;
  for (int64_t dim : dims) {
    int64_t normal = graph::Builder::normalizeDim(dim, rank);
    if (llvm::is_contained(result, normal))
      throw BuildError("the axis " + Twine(dim) + " is named twice");
    result.push_back(normal);
  }
  return result;
}

} // namespace raddle::frontend
