// Applies each node's rule, and checks its results against the file.

#include "frontend/torch/GraphImporter.h"

#include "dialects/graph/Location.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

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

void GraphImporter::importNodes(Scope &scope) {
  for (const NodeRecord &record : scope.graph.nodes) {
    Location location =
        nodeLocation(b.getContext(), record.name, record.file, record.line);
    b.setLoc(location);
    try {
      importNode(record, scope);
      continue;
    } catch (const Unsupported &error) {
      if (isUnusedSource(record, scope.graph))
        continue;
      unsupported.add(record.target, location, error.what());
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
  LogicalResult allSupported = unsupported.report(
      "Rewrite these with the operators in docs/pytorch.md, or save "
      "program.run_decompositions(), which reduces many operators to simpler "
      "ones.");
  return hasError ? failure() : allSupported;
}

/// Gives later nodes something of the right type to work on.
void GraphImporter::defineStandIns(const NodeRecord &record, Scope &scope) {
  for (const Argument &output : record.outputs) {
    if (output.kind != Argument::Tensor)
      continue;
    try {
      const TensorRecord &expected = scope.graph.tensor(output.text);
      Type type = supportedElementType(expected, b.getContext());
      scope.define(output.text,
                   Tensor(b.splat(0.0, type, shapes.evaluate(expected.sizes))));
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
  if (std::optional<Rule> rule = findRule(record.target))
    return applyRule(*rule, record, scope);

  if (StringRef function = scalarFunction(record.target); !function.empty()) {
    SmallVector<Scalar> arguments;
    for (const auto &[name, argument] : record.inputs)
      arguments.push_back(scope.scalar(argument));
    for (const Argument &output : record.outputs)
      scope.define(output.text, call(b, function, arguments));
    return;
  }

  if (record.target == "higher_order.wrap_with_set_grad_enabled") {
    bool stops = !record.inputs.empty() && record.inputs[0].second.integer == 0;
    if (b.isTraining() && isInNoGrad && !stops)
      throw Unsupported("it enables gradients inside no_grad");
    llvm::SaveAndRestore region(isInNoGrad, stops);
    return inlineSubgraph(record, 1, scope);
  }
  if (record.target != "higher_order.wrap_with_autocast")
    throw Unsupported("");
  // The arguments are the device, the type, whether it is enabled, and so on.
  if (record.inputs.size() > 2 && record.inputs[2].second.integer != 0)
    throw Unsupported(
        "autocast is enabled, and its casts are not in the graph");
  inlineSubgraph(record, 4, scope);
}

/// The argument at `position` is the graph, and those after it are its inputs.
void GraphImporter::inlineSubgraph(const NodeRecord &record, size_t position,
                                   Scope &scope) {
  const GraphRecord *graph = position < record.inputs.size()
                                 ? record.inputs[position].second.graph.get()
                                 : nullptr;
  if (!graph || graph->inputs.size() != record.inputs.size() - position - 1)
    throw BuildError(
        "the subgraph does not fit its arguments; export the model again");
  Scope inner(b, *graph);
  for (auto [input, argument] : llvm::zip_equal(
           graph->inputs, llvm::drop_begin(record.inputs, position + 1))) {
    if (isInNoGrad && argument.second.kind == Argument::Tensor) {
      Tensor &outer = scope.tensor(argument.second);
      inner.define(input.text, outer.view(b.detach(outer.read(b))));
    } else {
      inner.pass(input.text, scope, argument.second);
    }
  }
  importNodes(inner);
  for (auto [output, result] : llvm::zip(record.outputs, graph->outputs))
    scope.pass(output.text, inner, result);
}

void GraphImporter::applyRule(const Rule &rule, const NodeRecord &record,
                              Scope &scope) {
  Node node(b, record, scope);
  Results results = rule.import(node, b);
  bool mustCopy = node.flag("copy");
  node.checkAllWereRead();

  for (auto [index, output] : llvm::enumerate(record.outputs)) {
    Value value = index < results.size() ? results[index] : Value();
    if (output.kind == Argument::Symbol) {
      if (auto size = value ? value.getDefiningOp<SizeOp>() : nullptr)
        scope.define(output.text, size.getSize());
      continue;
    }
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
    const TensorRecord &expected = scope.graph.tensor(output.text);
    if (rule.aliasing == Aliasing::None) {
      checkResult(value, expected);
      scope.define(output.text, Tensor(value));
      continue;
    }
    // Each result of an operator on a list is a view of the item in its place.
    const Argument &first = record.inputs.front().second;
    const Argument &subject =
        index < first.items.size() ? first.items[index] : first;
    Tensor &source = scope.tensor(subject);
    if (rule.aliasing == Aliasing::InPlace) {
      graph::TensorType type = typeOf(source.read(b));
      value =
          b.broadcast(b.cast(value, type.getElementType()), type.getShape());
      checkResult(value, expected);
      if (value != source.read(b))
        source.write(b, value);
      scope.define(output.text, source);
      continue;
    }
    checkResult(value, expected);
    bool isView = true;
    if (rule.aliasing == Aliasing::ViewIfSame)
      isView = value == source.read(b);
    else if (rule.aliasing == Aliasing::ViewIfPossible)
      isView = !mustCopy &&
               haveSameLayout(scope.graph.tensor(subject.text), expected);
    scope.define(output.text, isView ? source.view(value) : Tensor(value));
  }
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
