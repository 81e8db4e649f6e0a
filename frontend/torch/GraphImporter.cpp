// Applies each node's rule, and checks its results against the file.

#include "frontend/torch/GraphImporter.h"

#include "dialects/graph/Location.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static bool anyArgument(const NodeRecord &record,
                        function_ref<bool(const Argument &)> test) {
  return llvm::any_of(record.inputs, [&](const auto &input) {
    return test(input.second) || llvm::any_of(input.second.items, test);
  });
}

/// Whether the node makes a tensor from no other, and nothing uses it. Layer
/// drop leaves such a `rand` in evaluation mode.
static bool isUnusedSource(const NodeRecord &record, const GraphRecord &graph) {
  auto isTensor = [](const Argument &argument) {
    return argument.kind == Argument::Tensor;
  };
  if (record.outputs.size() != 1 || !isTensor(record.outputs.front()) ||
      !StringRef(record.target).starts_with("aten.") ||
      anyArgument(record, isTensor))
    return false;
  auto isResult = [&](const Argument &argument) {
    return argument.text == record.outputs.front().text;
  };
  return llvm::none_of(graph.outputs, isResult) &&
         llvm::none_of(graph.nodes, [&](const NodeRecord &user) {
           return anyArgument(user, isResult);
         });
}

static StringRef remedyFor(StringRef target) {
  return llvm::is_contained({"aten", "prims", "higher_order", "torch"},
                            target.split('.').first)
             ? "save program.run_decompositions(), or use raddle.translate in "
               "Python, which decomposes what Raddle lacks"
             : StringRef(kHowToAddOperator);
}

void GraphImporter::importNodes(Scope &scope) {
  for (const NodeRecord &record : scope.graph.nodes) {
    Location location = nodeLocation(b.getContext(), record.name,
                                     record.source.file, record.source.line);
    b.setLoc(location);
    try {
      importNode(record, scope);
      probeResults(record, scope);
      continue;
    } catch (const Unsupported &error) {
      if (isUnusedSource(record, scope.graph))
        continue;
      unsupported.add(record.target, location, error, remedyFor(record.target));
    } catch (const BuildError &error) {
      // After one failure, another may be no more than its consequence.
      if (!hasError && unsupported.empty())
        emitError(location) << record.target << ": " << error.what();
      hasError = true;
    }
    defineStandIns(record, scope);
  }
}

LogicalResult GraphImporter::report() const {
  LogicalResult allSupported = unsupported.report(b.getOptions().unsupported);
  return hasError ? failure() : allSupported;
}

void GraphImporter::probeResults(const NodeRecord &record, Scope &scope) {
  for (const Argument &output : record.outputs)
    if (output.kind == Argument::Tensor && !scope.graph.isComplex(output) &&
        b.getOptions().probes.contains(output.text)) {
      try {
        b.probe(output.text, scope.read(output));
      } catch (const Unsupported &) {
        // The model does not use this result, or it would have been refused.
      }
    }
}

/// Gives later nodes something of the right type to work on.
void GraphImporter::defineStandIns(const NodeRecord &record, Scope &scope) {
  for (const Argument &output : record.outputs) {
    if (output.kind != Argument::Tensor)
      continue;
    SmallVector<std::string, 2> names{output.text};
    if (scope.graph.isComplex(output))
      names = {partName(output.text, 0), partName(output.text, 1)};
    try {
      for (const std::string &name : names) {
        const TensorRecord &expected = scope.graph.tensor(name);
        Type type = supportedElementType(expected, b.getContext());
        scope.define(
            name, Tensor(b.splat(0.0, type, shapes.evaluate(expected.sizes))));
      }
    } catch (const BuildError &) {
      // The nodes that use it are then judged by their names alone.
    }
  }
}

/// The function behind a target such as "_operator.mul" or "torch.sym_max".
static StringRef scalarFunction(StringRef target) {
  auto [module, name] = target.split('.');
  bool isPython =
      module == "_operator" || module == "math" || module == "torch";
  return isPython && isScalarFunction(name) ? name : "";
}

void GraphImporter::importNode(const NodeRecord &record, Scope &scope) {
  if (const CustomOperator *custom = findCustom(record.target))
    return importCustom(*custom, record, scope);
  if (StringRef kind = record.target; kind.consume_front("higher_order."))
    return importHigherOrder(kind, record, scope);
  if (importComplex(record, scope))
    return;
  if (std::optional<Rule> rule = findRule(record.target))
    return applyRule(*rule, record, scope);

  StringRef function = scalarFunction(record.target);
  if (function.empty())
    throw Unsupported("");
  SmallVector<Scalar> arguments;
  for (const auto &[name, argument] : record.inputs)
    arguments.push_back(scope.scalar(argument));
  for (const Argument &output : record.outputs)
    scope.define(output.text, call(b, function, arguments));
}

void GraphImporter::defineNumber(StringRef name, Value value, Scope &scope) {
  Type type = elementTypeOf(value);
  if (isa<FloatType>(type))
    return scope.define(name, Real{b.cast(value, b.getF64Type())});
  std::string meaning = ("the number '" + name + "'").str();
  if (type.isInteger(1))
    return scope.define(name, Condition{b.bindSize(value, meaning, 1) - 1});
  SizeRecord recorded = scope.graph.integers.lookup(name);
  auto known = value.getDefiningOp<SizeOp>();
  Size size = known                      ? known.getSize()
              : shapes.isCount(recorded) ? b.bindSize(value, meaning, 1)
                                         : bindInteger(b, value, meaning);
  shapes.settle(recorded, size);
  scope.define(name, size);
}

void GraphImporter::defineResults(const NodeRecord &record, ValueRange values,
                                  Scope &scope) {
  auto outputs =
      llvm::make_filter_range(record.outputs, [](const Argument &output) {
        return output.kind != Argument::None;
      });
  for (auto [output, value] : llvm::zip(outputs, values)) {
    if (output.kind == Argument::Symbol)
      defineNumber(output.text, value, scope);
    if (output.kind != Argument::Tensor)
      continue;
    checkResult(value, scope.graph.tensor(output.text));
    scope.define(output.text, Tensor(value));
  }
}

void GraphImporter::applyRule(const Rule &rule, const NodeRecord &record,
                              Scope &scope) {
  Node node(b, record, scope, shapes);
  Results results = rule.import(node, b);
  bool mustCopy = node.flag("copy");
  node.checkAllWereRead();

  for (auto [index, output] : llvm::enumerate(record.outputs)) {
    Value value = index < results.size() ? results[index] : Value();
    if (output.kind == Argument::Symbol && value)
      defineNumber(output.text, value, scope);
    if (output.kind != Argument::Tensor)
      continue;
    if (!value) {
      std::string reason =
          llvm::formatv("it uses result {0} of {1}", index, record.target);
      scope.defineLazily(output.text,
                         [reason]() -> Tensor { throw Unsupported(reason); });
      continue;
    }

    if (record.stopsGradient)
      value = b.detach(value);
    if (rule.aliasing != Aliasing::None) {
      defineAlias(rule, record, index, value, scope, mustCopy);
      continue;
    }
    checkResult(value, scope.graph.tensor(output.text));
    scope.define(output.text, Tensor(value));
  }
}

void GraphImporter::defineAlias(const Rule &rule, const NodeRecord &record,
                                size_t index, Value value, Scope &scope,
                                bool mustCopy) {
  StringRef name = record.outputs[index].text;
  const TensorRecord &expected = scope.graph.tensor(name);
  // Each result of an operator on a list is a view of the item in its place.
  const Argument &first = record.inputs.front().second;
  const Argument &subject =
      index < first.items.size() ? first.items[index] : first;
  Tensor &source = scope.tensor(subject);
  if (rule.aliasing == Aliasing::InPlace) {
    graph::TensorType type = typeOf(source.read(b));
    value = b.broadcast(b.cast(value, type.getElementType()), type.getShape());
    checkResult(value, expected);
    if (value != source.read(b))
      source.write(b, value);
    return scope.define(name, source);
  }
  checkResult(value, expected);
  bool isView = true;
  if (rule.aliasing == Aliasing::ViewIfSame)
    isView = value == source.read(b);
  else if (rule.aliasing == Aliasing::ViewIfPossible)
    isView =
        !mustCopy && haveSameLayout(scope.graph.tensor(subject.text), expected);
  scope.define(name, isView ? source.view(value) : Tensor(value));
}

/// Later nodes have the recorded static extents built in, so one that is
/// symbolic here, as `min(s, 2)` is for `x[:2]`, becomes a precondition.
void GraphImporter::checkResult(Value value, const TensorRecord &expected) {
  Type elementType = supportedElementType(expected, b.getContext());
  bool fits = elementTypeOf(value) == elementType &&
              shapeOf(value).size() == expected.sizes.size();
  for (size_t dim = 0; fits && dim < expected.sizes.size(); ++dim) {
    const SizeRecord &size = expected.sizes[dim];
    Size extent = shapeOf(value)[dim];
    shapes.settle(size, extent);
    if (InputShapes::dependsOnData(size))
      continue;
    if (size.expression.empty() && !extent.asConstant())
      b.requireEqual(extent, b.size(size.example));
    else if (b.example(extent) != size.example) // Unless --shape changed it.
      fits = b.example(extent) == b.example(shapes.evaluate(size));
  }
  if (!fits)
    throw BuildError(
        llvm::formatv("the result is {0} {1}, but PyTorch recorded {2} {3}; "
                      "export the model "
                      "with the shapes that it will run on",
                      formatShape(shapeOf(value)), elementTypeOf(value),
                      formatShape(shapes.evaluate(expected.sizes)), elementType)
            .str());
}

} // namespace raddle::frontend::pt2
