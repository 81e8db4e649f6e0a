// Binds a node's arguments by name, and promotes their types as PyTorch does.

#include "frontend/torch/Node.h"

namespace raddle::frontend::pt2 {
using namespace graph;

const Argument *Node::find(StringRef name) {
  for (auto [index, input] : llvm::enumerate(record.inputs)) {
    if (input.first != name)
      continue;
    wasRead.set(index);
    return input.second.kind == Argument::None ? nullptr : &input.second;
  }
  return nullptr;
}

const Argument &Node::get(StringRef name) {
  if (const Argument *argument = find(name))
    return *argument;
  throw Unsupported("this overload has no argument '" + name + "'");
}

bool Node::has(StringRef name) { return find(name); }

bool Node::holds(StringRef name, Argument::Kind kind) {
  return has(name) && get(name).kind == kind;
}

void Node::ignore(std::initializer_list<StringRef> names) {
  for (StringRef name : names)
    find(name);
}

void Node::checkAllWereRead() {
  // The result's record gives its type, and a plan chooses its own layouts.
  ignore({"dtype", "device", "layout", "memory_format", "non_blocking",
          "pin_memory"});
  for (auto [index, input] : llvm::enumerate(record.inputs))
    if (!wasRead[index] && input.second.kind != Argument::None)
      throw Unsupported("it has the argument '" + input.first + "'");
}

Value Node::tensor(StringRef name) { return scope.read(get(name)); }

Value Node::optionalTensor(StringRef name) {
  return has(name) ? tensor(name) : Value();
}

SmallVector<Value> Node::tensors(StringRef name) {
  SmallVector<Value> values;
  for (const Argument &item : get(name).items)
    values.push_back(item.kind == Argument::None && name == "indices"
                         ? Value()
                         : scope.read(item));
  if (values.empty())
    throw Unsupported("its argument '" + name + "' lists no tensors");
  return values;
}

Value Node::operand(StringRef name, Type elementType) {
  return holds(name, Argument::Tensor) ? b.cast(tensor(name), elementType)
                                       : toTensor(b, scalar(name), elementType);
}

Value Node::optionalOperand(StringRef name, Type elementType) {
  return has(name) ? operand(name, elementType) : Value();
}

Scalar Node::scalar(StringRef name) { return scope.scalar(get(name)); }

Size Node::size(StringRef name) { return toSize(b, scalar(name)); }

Size Node::optionalSize(StringRef name) {
  return has(name) ? size(name) : Size();
}

SmallVector<Scalar> Node::scalars(StringRef name) {
  if (get(name).kind != Argument::List)
    return {scalar(name)};
  return llvm::map_to_vector(get(name).items, [&](const Argument &item) {
    return scope.scalar(item);
  });
}

Shape Node::sizes(StringRef name) {
  return llvm::map_to_vector<4>(
      scalars(name), [&](const Scalar &item) { return toSize(b, item); });
}

template <typename Number>
static Number constantArgument(std::optional<Number> value, StringRef name) {
  if (!value)
    throw Unsupported(
        "its argument '" + name +
        "' depends on a dynamic size; fix that size with --shape");
  return *value;
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) {
  return fallback && !has(name)
             ? *fallback
             : constantArgument(size(name).asConstant(), name);
}

double Node::number(StringRef name, std::optional<double> fallback) {
  return fallback && !has(name)
             ? *fallback
             : constantArgument(toConstant(b, scalar(name)), name);
}

StringRef Node::text(StringRef name, StringRef fallback) {
  return has(name) ? StringRef(get(name).text) : fallback;
}

SmallVector<int64_t> Node::integers(StringRef name) {
  if (!has(name))
    return {};
  return llvm::map_to_vector(sizes(name), [&](Size item) {
    return constantArgument(item.asConstant(), name);
  });
}

SmallVector<int64_t> Node::integers(StringRef name, size_t count,
                                    int64_t fallback) {
  SmallVector<int64_t> values = integers(name);
  if (values.size() <= 1)
    return SmallVector<int64_t>(count,
                                values.empty() ? fallback : values.front());
  if (values.size() != count)
    throw BuildError("'" + name + "' has " + Twine(values.size()) +
                     " values for " + Twine(count) + " dimensions");
  return values;
}

Complex Node::complex(const Argument &argument) {
  Type type = resultType();
  auto read = [&](const Argument &part) {
    return part.kind == Argument::Tensor
               ? b.cast(scope.read(part), type)
               : toTensor(b, scope.scalar(part), type);
  };
  if (argument.kind == Argument::Complex)
    return {read(argument.items[0]), read(argument.items[1])};
  if (!scope.graph.isComplex(argument))
    return asComplex(b, read(argument));
  auto part = [&](int which) {
    return read(
        {.kind = Argument::Tensor, .text = partName(argument.text, which)});
  };
  return {part(0), part(1)};
}

SmallVector<Complex> Node::complexes(StringRef name) {
  return llvm::map_to_vector(
      get(name).items, [&](const Argument &item) { return complex(item); });
}

StringRef Node::argumentName(size_t position) const {
  return position < record.inputs.size()
             ? StringRef(record.inputs[position].first)
             : "self";
}

Type supportedElementType(const TensorRecord &tensor, MLIRContext *context) {
  if (Type type = elementTypeFor(tensor.dtype, context))
    return type;
  throw Unsupported("it has the element type " + dtypeName(tensor.dtype));
}

const TensorRecord &Node::result(size_t index) const {
  if (!hasTensorResult(index))
    throw Unsupported("this overload has no such result");
  const Argument &output = record.outputs[index];
  return scope.graph.tensor(
      scope.graph.isComplex(output) ? partName(output.text, 0) : output.text);
}

Type Node::resultType(size_t index) const {
  return supportedElementType(result(index), b.getContext());
}

Shape Node::resultShape(size_t index) const {
  return shapes.evaluate(result(index).sizes);
}

/// Booleans, then integers, then floats, as in `Scalar`.
static int categoryOf(Type type) {
  return isa<FloatType>(type) ? 2 : !type.isInteger(1);
}

/// The smallest type that holds both. Either may be null.
static Type promote(Type lhs, Type rhs) {
  if (!lhs || !rhs || lhs == rhs)
    return lhs ? lhs : rhs;
  auto order = [](Type type) {
    return std::pair(categoryOf(type), type.getIntOrFloatBitWidth());
  };
  if (order(lhs) != order(rhs))
    return order(lhs) > order(rhs) ? lhs : rhs;
  // f16 with bf16, or i8 with ui8.
  mlir::Builder b(lhs.getContext());
  return isa<FloatType>(lhs) ? Type(b.getF32Type()) : b.getI16Type();
}

Type Node::commonType(std::initializer_list<StringRef> names) {
  // Tensors with dimensions decide, unless one without, or else a number, is of
  // a higher category.
  Type dimensioned, dimensionless, numeric;
  for (StringRef name : names) {
    if (holds(name, Argument::Tensor)) {
      graph::TensorType type = typeOf(tensor(name));
      Type &tier = type.getRank() > 0 ? dimensioned : dimensionless;
      tier = promote(tier, type.getElementType());
    } else {
      const Type defaults[] = {b.getI1Type(), b.getI64Type(), b.getF32Type()};
      numeric = promote(numeric, defaults[scalar(name).index()]);
    }
  }
  Type common;
  for (Type tier : {dimensioned, dimensionless, numeric})
    if (tier && (!common || categoryOf(tier) > categoryOf(common)))
      common = tier;
  return common;
}

} // namespace raddle::frontend::pt2
