// Turns a program's symbols, ranges and guards into sizes and preconditions.

#include "frontend/torch/InputShapes.h"

#include "frontend/torch/Expression.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::frontend::pt2 {
using namespace graph;

InputShapes::InputShapes(ModelBuilder &b, const Program &program)
    : b(b), program(program) {
  for (auto [port, value] :
       llvm::zip_equal(program.inputs, program.graph.inputs))
    if (port.role == "user_input" || port.role == "constant_input")
      inputs.push_back({port.name, value.kind == Argument::Tensor
                                       ? &program.graph.tensor(value.text)
                                       : nullptr});
  // A symbol is best named after a dimension that it is the whole of.
  for (bool mayBeDerived : {false, true})
    for (const Input &input : inputs)
      if (input.record)
        for (auto [dim, size] : llvm::enumerate(input.record->sizes))
          declare(size, input.name + "_" + Twine(dim), mayBeDerived);
}

/// Declares the symbol in `size`, which is `scale * symbol + offset`.
void InputShapes::declare(const SizeRecord &size, const Twine &name,
                          bool mayBeDerived) {
  if (size.expression.empty())
    return;
  auto standIn = [&](StringRef symbol) {
    return symbolSize(b.getContext(), symbol);
  };
  Scalar parsed = evaluateExpression(b, size.expression, {standIn});
  const Size *extent = std::get_if<Size>(&parsed);
  if (!extent || symbolsOf(*extent).size() != 1)
    return;
  Size root = symbolsOf(*extent).front();
  std::optional<LinearForm> line = linearIn(*extent, root);
  if (symbols.contains(root.getName()) || !line ||
      (*extent != root && !mayBeDerived))
    return;
  int64_t example =
      floorDiv(b.size(size.example) - line->offset, maxOf(line->slope, 1))
          .asConstant()
          .value_or(1);
  symbols[root.getName()] =
      b.symbol((name + (*extent == root ? "" : "_root")).str(), example);
}

Size InputShapes::symbol(StringRef name) const {
  Size symbol = symbols.lookup(name);
  if (!symbol)
    throw Unsupported("the size " + name +
                      " does not follow from the inputs' shapes");
  return symbol;
}

Size InputShapes::evaluate(const SizeRecord &size) {
  if (size.expression.empty())
    return b.size(size.example);
  auto lookUp = [&](StringRef name) { return symbol(name); };
  return toSize(b, evaluateExpression(b, size.expression, {lookUp}));
}

/// Empty unless the size is just one symbol that was left to the data.
static StringRef dataSymbolOf(const SizeRecord &size) {
  StringRef text = size.expression;
  return text.consume_front("Symbol('") && text.starts_with("u")
             ? text.split('\'').first
             : "";
}

void InputShapes::settle(const SizeRecord &size, Size extent) {
  if (StringRef name = dataSymbolOf(size); !name.empty())
    symbols[name] = extent;
}

bool InputShapes::isCount(const SizeRecord &size) const {
  return llvm::any_of(program.ranges, [&](const RangeConstraint &range) {
    return range.expression == dataSymbolOf(size) && range.least >= 0;
  });
}

Shape InputShapes::evaluate(ArrayRef<SizeRecord> sizes) {
  Shape shape;
  for (const SizeRecord &size : sizes)
    shape.push_back(evaluate(size));
  return shape;
}

Size InputShapes::property(ArrayRef<StringRef> path, StringRef name,
                           int64_t index) {
  auto find = [&](ArrayRef<StringRef> keys) -> const TensorRecord * {
    std::string joined = llvm::join(keys, "_");
    for (const Input &input : inputs)
      if (input.name == joined)
        return input.record;
    return nullptr;
  };
  const TensorRecord *record = find(path);
  if (size_t position = 0;
      !record && path.size() == 2 && path[0] == "flat_args" &&
      llvm::to_integer(path[1], position) && position < inputs.size())
    record = inputs[position].record;
  if (!record) // An item of `**kwargs` goes by its key alone.
    record = find(path.drop_front());

  if (record && name == "storage_offset")
    return evaluate(record->storageOffset);
  if (record && (name == "size" || name == "stride") && index >= 0 &&
      index < std::ssize(record->sizes))
    return evaluate((name == "size" ? record->sizes : record->strides)[index]);
  throw BuildError("no input has the " + name + " of '" +
                   llvm::join(path, ".") + "'");
}

void InputShapes::requireRange(const RangeConstraint &range) {
  bool isOfInputs = true;
  auto lookUp = [&](StringRef name) {
    isOfInputs &= symbols.contains(name);
    return isOfInputs ? symbol(name) : b.size(1);
  };
  Scalar size = evaluateExpression(b, range.expression, {lookUp});
  if (!isOfInputs) // The graph itself asserts what it needs of such a size.
    return;
  // The tracer takes every symbol to be at least 2, although the graph holds
  // for smaller inputs too. PyTorch does not enforce that bound either.
  auto two = [&](StringRef) { return b.size(2); };
  std::optional<double> assumed =
      toConstant(b, evaluateExpression(b, range.expression, {two}));
  if (range.least && static_cast<double>(*range.least) > assumed)
    b.requireNonNegative(toSize(b, size) - *range.least);
  if (range.most)
    b.requireNonNegative(-toSize(b, size) + *range.most);
}

void InputShapes::requireGuard(StringRef guard) try {
  auto lookUp = [&](StringRef name) { return symbol(name); };
  auto input = [&](ArrayRef<StringRef> path, StringRef name, int64_t index) {
    return property(path, name, index);
  };
  require(b, evaluateExpression(b, guard, {lookUp, input}),
          "the model was exported with the guard " + guard);
} catch (const BuildError &error) {
  throw BuildError("cannot enforce the guard " + guard + ": " + error.what() +
                   "; export the model with the shapes that it will run on");
}

void InputShapes::requireConstraints() {
  for (const RangeConstraint &range : program.ranges)
    requireRange(range);
  // Plain equations go first, since they make most of the other guards trivial.
  SmallVector<StringRef> guards(program.guards.begin(), program.guards.end());
  std::stable_partition(guards.begin(), guards.end(), [](StringRef guard) {
    return guard.count("==") == 1 &&
           guard.find_first_of("%/") == StringRef::npos;
  });
  for (StringRef guard : guards)
    requireGuard(guard);
}

} // namespace raddle::frontend::pt2
