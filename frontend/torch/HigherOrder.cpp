// The operators whose arguments are graphs: regions, branches and loops.

#include "frontend/torch/GraphImporter.h"

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static BuildError misfit() {
  return BuildError(
      "the subgraph does not fit its arguments; export the model again");
}

/// These operators' arguments have no names.
static const Argument &argumentAt(const NodeRecord &record, size_t position) {
  if (position >= record.inputs.size())
    throw misfit();
  return record.inputs[position].second;
}

static Values readAll(ModelBuilder &b, Scope &scope, ArrayRef<Argument> items) {
  return llvm::map_to_vector(items, [&](const Argument &item) {
    return item.kind == Argument::Tensor ? scope.read(item)
                                         : toTensor(b, scope.scalar(item));
  });
}

/// The argument at `position` is the graph, and those after it are its inputs.
void GraphImporter::inlineSubgraph(const NodeRecord &record, size_t position,
                                   Scope &scope) {
  const GraphRecord *graph = argumentAt(record, position).graph.get();
  if (!graph || graph->inputs.size() != record.inputs.size() - position - 1)
    throw misfit();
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

Values GraphImporter::importBody(const Argument &body, ValueRange first,
                                 ArrayRef<Argument> rest, Scope &scope,
                                 Value isTaken) {
  const GraphRecord *graph = body.graph.get();
  if (!graph || graph->inputs.size() != first.size() + rest.size())
    throw misfit();
  Scope inner(b, *graph);
  auto define = [&](const Argument &input, Value value) {
    if (input.kind == Argument::Tensor)
      inner.define(input.text,
                   Tensor(value, "an operand of a branch or a loop"));
    else if (input.kind == Argument::Symbol)
      defineNumber(input.text, value, inner);
  };
  for (auto [input, value] : llvm::zip(graph->inputs, first))
    define(input, value);
  for (auto [input, argument] :
       llvm::zip(llvm::drop_begin(graph->inputs, first.size()), rest)) {
    if (argument.kind != Argument::Tensor) {
      inner.pass(input.text, scope, argument);
      continue;
    }
    Value value = scope.read(argument);
    define(input, isTaken
                      ? detachWhere(b, b.unary(UnaryKind::Not, isTaken), value)
                      : value);
  }
  importNodes(inner);
  return readAll(b, inner, graph->outputs);
}

Values GraphImporter::importCond(const NodeRecord &record, Scope &scope) {
  Value condition = readAll(b, scope, argumentAt(record, 0)).front();
  condition = b.cast(b.reshape(condition, {}), b.getI1Type());
  auto side = [&](bool holds, Value isTaken = {}) {
    return importBody(argumentAt(record, holds ? 1 : 2), {},
                      argumentAt(record, 3).items, scope, isTaken);
  };
  if (std::optional<double> known = splatValue(condition))
    return side(*known != 0);
  if (!b.isTraining())
    return branch(
        b, condition, [&] { return side(true); }, [&] { return side(false); });
  // Both sides run, and no gradient comes through the one that is not taken.
  Values results = side(true, condition);
  Values others = side(false, b.unary(UnaryKind::Not, condition));
  for (auto [result, other] : llvm::zip(results, others)) {
    if (shapeOf(result) != shapeOf(other))
      throw Unsupported("its two sides give different shapes, in training");
    result = b.select(condition, result, other);
  }
  return results;
}

Values GraphImporter::importLoop(StringRef kind, const NodeRecord &record,
                                 Scope &scope) {
  auto tensorsAt = [&](size_t position) {
    return readAll(b, scope, argumentAt(record, position).items);
  };
  ArrayRef<Argument> rest = argumentAt(record, record.inputs.size() - 1).items;
  auto call = [&](size_t position, ValueRange first, ValueRange second = {}) {
    Values both(first);
    llvm::append_range(both, second);
    return importBody(argumentAt(record, position), both, rest, scope);
  };
  if (kind == "while_loop")
    return repeatWhile(
        b, tensorsAt(2),
        [&](ValueRange carried) {
          Values flags = call(0, carried);
          return flags.size() == 1 ? flags.front() : throw misfit();
        },
        [&](ValueRange carried) { return call(1, carried); });
  if (kind == "scan") {
    Values initial = tensorsAt(1);
    return scan(b, tensorsAt(2), initial,
                [&](ValueRange rows, ValueRange carried) {
                  return call(0, carried, rows);
                });
  }
  Values sequences = tensorsAt(1);
  if (kind == "map_impl")
    return scan(b, sequences, {},
                [&](ValueRange rows, ValueRange) { return call(0, rows); });

  // An associative scan starts from its first rows, and goes on in order.
  Values firsts, later;
  for (Value sequence : sequences) {
    firsts.push_back(selectIndex(b, sequence, 0, b.size(0)));
    later.push_back(b.slice(sequence, 0, b.size(1), shapeOf(sequence)[0] - 1));
  }
  Values results =
      scan(b, later, firsts, [&](ValueRange rows, ValueRange carried) {
        Values next = call(0, carried, rows);
        next.append(Values(next));
        return next;
      });
  for (auto [first, stack] :
       llvm::zip(firsts, llvm::drop_begin(results, firsts.size())))
    first = b.concat({b.unsqueeze(first, 0), stack}, 0);
  return firsts;
}

void GraphImporter::importHigherOrder(StringRef kind, const NodeRecord &record,
                                      Scope &scope) {
  if (kind == "wrap_with_set_grad_enabled") {
    bool stops = argumentAt(record, 0).integer == 0;
    if (b.isTraining() && isInNoGrad && !stops)
      throw Unsupported("it enables gradients inside no_grad");
    llvm::SaveAndRestore region(isInNoGrad, stops);
    return inlineSubgraph(record, 1, scope);
  }
  if (kind == "wrap_with_autocast") {
    // The arguments are the device, the type, whether it is enabled, and so on.
    if (argumentAt(record, 2).integer != 0)
      throw Unsupported("autocast is enabled, and its casts are not in the "
                        "graph; export without it, and pass --precision");
    return inlineSubgraph(record, 4, scope);
  }
  if (kind == "auto_functionalized_v2")
    return importFunctionalized(record, scope);
  if (!llvm::is_contained(
          {"cond", "while_loop", "scan", "map_impl", "associative_scan"}, kind))
    throw Unsupported("");
  defineResults(record,
                kind == "cond" ? importCond(record, scope)
                               : importLoop(kind, record, scope),
                scope);
}

} // namespace raddle::frontend::pt2
