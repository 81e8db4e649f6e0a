// If, Loop and Scan, whose attributes are graphs.

#include "frontend/onnx/GraphImporter.h"

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Node.h"

namespace raddle::frontend {
using namespace graph;

namespace {
/// A node of a body has failed, and has been reported.
struct Abandoned {};
} // namespace

static const onnx::GraphProto &graphNamed(const onnx::NodeProto &node,
                                          StringRef name) {
  // The schema has shown that it is there.
  return llvm::find_if(node.attribute(),
                       [&](const onnx::AttributeProto &each) {
                         return each.name() == name;
                       })
      ->g();
}

Values OnnxGraphImporter::importBody(const onnx::GraphProto &body,
                                     ValueRange inputs, Scope &scope) {
  if (body.input_size() != std::ssize(inputs))
    throw BuildError("its body does not take as many inputs as it is given");
  Scope inner{.frame = scope.frame, .parent = &scope};
  for (auto [input, value] : llvm::zip_equal(body.input(), inputs))
    inner.values[input.name()] = value;
  Values outputs = importGraph(body, inner);
  if (llvm::is_contained(outputs, Value()))
    throw Abandoned();
  refuseSequences(outputs);
  return outputs;
}

Values OnnxGraphImporter::importIf(const onnx::NodeProto &node, Value condition,
                                   Scope &scope) {
  if (!typeOf(condition).getNumElements().is(1))
    throw BuildError("the condition must have one element");
  auto side = [&](bool holds) -> const onnx::GraphProto & {
    const onnx::GraphProto &body =
        graphNamed(node, holds ? "then_branch" : "else_branch");
    if (body.output_size() != node.output_size())
      throw BuildError("a branch has a different number of outputs");
    return body;
  };
  std::optional<Shape> truth = evaluator.sizes(condition);
  if (truth && truth->front().asConstant()) {
    Scope inner{.frame = scope.frame, .parent = &scope};
    return importGraph(side(!truth->front().is(0)), inner);
  }
  try {
    return branch(
        b, condition, [&] { return importBody(side(true), {}, scope); },
        [&] { return importBody(side(false), {}, scope); });
  } catch (const Unsupported &problem) {
    if (!truth)
      throw;
    throw Unsupported(StringRef(problem.what()).split("; ").first +
                      "; its condition depends on a dynamic dimension, which "
                      "--shape can fix");
  }
}

bool OnnxGraphImporter::isKnownTrue(Value condition) {
  return evaluator.sizes(condition) == Shape{b.size(1)};
}

bool OnnxGraphImporter::keepsGoing(const onnx::GraphProto &body, Scope &scope) {
  StringRef name = body.output(0).name();
  for (const onnx::NodeProto &node : llvm::reverse(body.node())) {
    if (!llvm::is_contained(node.output(), name))
      continue;
    if (node.op_type() == "Constant") {
      Scope inner{.frame = scope.frame};
      return isKnownTrue(importOperator(node, inner).front());
    }
    if (node.op_type() != "Identity" || node.input_size() != 1)
      return false;
    name = node.input(0);
  }
  auto isNamed = [&](const auto &entry) { return entry.name() == name; };
  if (llvm::any_of(body.input(), isNamed) ||
      llvm::any_of(body.initializer(), isNamed))
    return name == body.input(1).name();
  Value outer = lookUp(name, scope);
  return outer && isKnownTrue(outer);
}

Values OnnxGraphImporter::importLoop(const onnx::NodeProto &node,
                                     OnnxNode &view, Scope &scope) {
  const onnx::GraphProto &body = graphNamed(node, "body");
  Value limit = view.input(0), condition = view.input(1);
  ArrayRef<Value> initial =
      view.inputs().drop_front(std::min<size_t>(2, view.inputs().size()));
  if (body.input_size() < 2 || body.output_size() != node.output_size() + 1 ||
      std::ssize(initial) > node.output_size() ||
      llvm::is_contained(initial, Value()))
    throw BuildError("its body does not have its inputs and outputs");
  if (!limit && !condition)
    throw BuildError("it has neither a count nor a condition, and never ends");
  Value yes = b.splatInteger(1, b.getI1Type());
  auto step = [&](Value iteration, ValueRange carried) {
    Values inputs{iteration, yes};
    llvm::append_range(inputs, carried);
    return importBody(body, inputs, scope);
  };
  auto counted = [&](Size count) {
    return repeat(b, count, initial, [&](Value iteration, ValueRange carried) {
      return Values(llvm::drop_begin(step(iteration, carried)));
    });
  };
  if (limit &&
      (!condition || (isKnownTrue(condition) && keepsGoing(body, scope))))
    return counted(view.knownSizes(0)
                       ? maxOf(view.size(0), 0)
                       : b.bindSize(relu(b, limit), "the count of a loop", 1));

  Values state{b.splatInteger(0, b.getI64Type()), b.reshape(condition, {})};
  llvm::append_range(state, initial);
  state = repeatWhile(
      b, state,
      [&](ValueRange now) {
        return limit ? b.binary(BinaryKind::And, now[1],
                                b.compare(Predicate::Lt, now[0], limit))
                     : now[1];
      },
      [&](ValueRange now) {
        Values next = step(now[0], now.drop_front(2));
        next.truncate(now.size() - 1);
        next[0] = b.reshape(next[0], {});
        next.insert(next.begin(), b.add(now[0], 1));
        return next;
      });
  if (std::ssize(initial) == node.output_size())
    return Values(llvm::drop_begin(state, 2));
  // Stacks need their memory first, so that run was only to count the rows.
  return counted(b.bindSize(state[0], "the count of a loop", 1));
}

Values OnnxGraphImporter::importScan(const onnx::NodeProto &node,
                                     OnnxNode &view, Scope &scope) {
  int64_t scanned = view.integer("num_scan_inputs");
  int64_t carried = std::ssize(view.inputs()) - scanned;
  if (scanned < 1 || carried < 0 || carried > node.output_size() ||
      graphNamed(node, "body").output_size() != node.output_size())
    throw BuildError("its body does not have its inputs and outputs");
  auto setting = [&](StringRef name, size_t index) {
    SmallVector<int64_t> values = view.integers(name);
    return index < values.size() ? values[index] : 0;
  };
  auto oriented = [&](Value rows, StringRef name, size_t index) {
    return setting(name, index) != 0 ? clampedSlice(b, rows, 0, {}, {}, -1)
                                     : rows;
  };
  Values sequences(view.inputs().take_back(scanned));
  for (auto [index, rows] : llvm::enumerate(sequences))
    rows = oriented(b.moveDim(rows, setting("scan_input_axes", index), 0),
                    "scan_input_directions", index);
  Values results =
      scan(b, sequences, view.inputs().take_front(carried),
           [&](ValueRange rows, ValueRange state) {
             Values inputs(state);
             llvm::append_range(inputs, rows);
             return importBody(graphNamed(node, "body"), inputs, scope);
           });
  for (auto [index, stack] :
       llvm::enumerate(llvm::drop_begin(results, carried)))
    stack = b.moveDim(oriented(stack, "scan_output_directions", index), 0,
                      setting("scan_output_axes", index));
  return results;
}

Values OnnxGraphImporter::importControl(const onnx::NodeProto &node,
                                        ArrayRef<Value> inputs,
                                        Scope &scope) try {
  refuseSequences(inputs);
  OnnxNode view(node, inputs, b, file, evaluator, sequences);
  if (node.op_type() == "If")
    return importIf(node, inputs[0], scope);
  return node.op_type() == "Loop" ? importLoop(node, view, scope)
                                  : importScan(node, view, scope);
} catch (const Abandoned &) {
  return {};
}

} // namespace raddle::frontend
