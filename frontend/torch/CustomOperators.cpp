// Calls of the operators that plug-ins bring.

#include "frontend/torch/GraphImporter.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::frontend::pt2 {
using namespace graph;

const CustomOperator *GraphImporter::findCustom(StringRef target) const {
  target.consume_front("torch.ops.");
  target.consume_back(".default");
  auto [library, name] = target.split('.');
  const CustomOperators &operators = b.getOptions().customOperators;
  auto found = operators.find((library + "::" + name).str());
  return found == operators.end() ? nullptr : &found->second;
}

static Attribute convert(ModelBuilder &b, const Argument &argument,
                         Scope &scope, CustomCall &call) {
  switch (argument.kind) {
  case Argument::None:
    return b.getUnitAttr();
  case Argument::Tensor:
    return call.tensor(scope.read(argument));
  case Argument::Text:
    return b.getStringAttr(argument.text);
  case Argument::List:
    return b.getArrayAttr(
        llvm::map_to_vector(argument.items, [&](const Argument &item) {
          return convert(b, item, scope, call);
        }));
  default:
    break;
  }
  Scalar number = scope.scalar(argument);
  if (!std::holds_alternative<Real>(number))
    return toSize(b, number);
  if (std::optional<double> constant = toConstant(b, number))
    return b.getF64FloatAttr(*constant);
  throw Unsupported("one of its floats is not a constant; pass a tensor");
}

Values GraphImporter::callCustom(const CustomOperator &callee,
                                 const NodeRecord &record, Scope &scope,
                                 SmallVectorImpl<const Argument *> &written) {
  CustomCall call(b, callee);
  size_t used = 0;
  if (!callee.parameters)
    for (; used < record.inputs.size(); ++used)
      call.add(convert(b, record.inputs[used].second, scope, call));
  else
    for (const CustomOperator::Parameter &parameter : *callee.parameters) {
      auto found = llvm::find_if(record.inputs, [&](const auto &input) {
        return input.first == parameter.name;
      });
      if (found == record.inputs.end()) {
        call.add(nullptr);
        continue;
      }
      ++used;
      call.add(convert(b, found->second, scope, call));
      if (parameter.isWritten && found->second.kind != Argument::None)
        written.push_back(&found->second);
    }
  if (used != record.inputs.size())
    throw Unsupported("it has an argument that the schema in " +
                      callee.library + " lacks");

  SmallVector<graph::TensorType> types;
  for (const Argument &output : record.outputs) {
    if (output.kind == Argument::None)
      continue;
    if (output.kind != Argument::Tensor)
      throw Unsupported("it returns something else than tensors");
    const TensorRecord &expected = scope.graph.tensor(output.text);
    types.push_back(
        graph::TensorType::get(shapes.evaluate(expected.sizes),
                               supportedElementType(expected, b.getContext())));
  }
  return call.build(types);
}

void GraphImporter::importCustom(const CustomOperator &callee,
                                 const NodeRecord &record, Scope &scope) {
  SmallVector<const Argument *> written;
  Values results = callCustom(callee, record, scope, written);
  for (auto [argument, value] :
       llvm::zip_equal(written, ArrayRef(results).take_back(written.size())))
    scope.tensor(*argument).write(b, value);
  defineResults(record, results, scope);
}

/// A decomposed program passes the tensors that an operator writes as a list,
/// and takes their new values after the operator's own results.
void GraphImporter::importFunctionalized(const NodeRecord &record,
                                         Scope &scope) {
  StringRef target =
      record.inputs.empty() ? "" : StringRef(record.inputs[0].second.text);
  const CustomOperator *callee = findCustom(target);
  if (!callee)
    throw Unsupported("no plug-in has " + target + "; " + kHowToAddOperator);
  auto all = llvm::find_if(record.inputs, [](const auto &input) {
    return input.first == "_all_bases";
  });
  if (all == record.inputs.end() ||
      all->second.items.size() > record.outputs.size())
    throw BuildError("it names no tensors to write; export the model again");
  ArrayRef<Argument> bases = all->second.items;

  NodeRecord plain;
  plain.outputs.assign(record.outputs.begin(),
                       record.outputs.end() - std::ssize(bases));
  for (const auto &[key, argument] : llvm::drop_begin(record.inputs)) {
    StringRef name = key;
    if (!name.consume_front("_"))
      plain.inputs.emplace_back(key, argument);
    else if (name.consume_back("_base_index"))
      plain.inputs.emplace_back(name,
                                argument.kind == Argument::None
                                    ? argument
                                    : all->second.items.at(argument.integer));
    else if (name != "all_bases")
      throw Unsupported("it writes to a view or a list; save the program "
                        "without run_decompositions()");
  }
  SmallVector<const Argument *> written;
  Values results = callCustom(*callee, plain, scope, written);
  Values outputs(ArrayRef(results).drop_back(written.size()));
  size_t returned = outputs.size();
  for (const Argument &base : bases) {
    Value value = scope.read(base);
    for (auto [index, argument] : llvm::enumerate(written))
      if (argument->text == base.text)
        value = results[returned + index];
    outputs.push_back(value);
  }
  defineResults(record, outputs, scope);
}

} // namespace raddle::frontend::pt2
