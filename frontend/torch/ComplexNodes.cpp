// A complex tensor is two real ones, under the names of its parts. Most
// operators that are linear in it are applied to each part in turn.

#include "frontend/torch/GraphImporter.h"

namespace raddle::frontend::pt2 {
using namespace graph;

static bool holdsComplex(const Argument &argument, const GraphRecord &graph) {
  return graph.isComplex(argument) || argument.kind == Argument::Complex ||
         llvm::any_of(argument.items, [&](const Argument &item) {
           return holdsComplex(item, graph);
         });
}

/// Whether an argument of this name gives elements, and not places or factors.
static bool givesElements(StringRef name) {
  return llvm::is_contained(
      {"self", "other", "src", "tensors", "value", "values", "fill_value", "s"},
      name);
}

static Argument partOf(ModelBuilder &b, const Argument &argument, int part,
                       Scope &scope) {
  Argument result = argument;
  if (argument.kind == Argument::Complex)
    return argument.items[part];
  if (argument.kind == Argument::List) {
    for (Argument &item : result.items)
      item = partOf(b, item, part, scope);
  } else if (scope.graph.isComplex(argument)) {
    result.text = partName(argument.text, part);
  } else if (part == 1 && argument.kind == Argument::Tensor) {
    result.text = partName(argument.text, part);
    scope.define(result.text, Tensor(b.splatLike(scope.read(argument), 0)));
  } else if (part == 1 && argument.kind != Argument::None) {
    return {.kind = Argument::Int};
  }
  return result;
}

void GraphImporter::applyComplexRule(const Rule &rule, const NodeRecord &record,
                                     Scope &scope) {
  Node node(b, record, scope, shapes);
  Results results = rule.import(node, b);
  node.ignore({"copy"});
  node.checkAllWereRead();
  const Argument &output = record.outputs.at(0),
                 &subject = record.inputs.at(0).second;
  bool isComplex = scope.graph.isComplex(output);
  if (results.size() != (isComplex ? 2 : 1))
    throw Unsupported(
        "it makes a real tensor of a complex one; take its real part");

  auto partsOf = [&](const Argument &whole) {
    SmallVector<Argument, 2> parts{whole};
    if (scope.graph.isComplex(whole))
      parts = {partOf(b, whole, 0, scope), partOf(b, whole, 1, scope)};
    return parts;
  };
  SmallVector<Argument, 2> sources = partsOf(subject);
  constexpr StringLiteral kShared = "a complex tensor or a real view of one";
  if (rule.aliasing == Aliasing::View)
    for (const Argument &source : sources)
      scope.tensor(source).freeze(kShared);
  for (auto [index, name, value] : llvm::enumerate(partsOf(output), results)) {
    const TensorRecord &expected = scope.graph.tensor(name.text);
    value = b.cast(value, supportedElementType(expected, b.getContext()));
    checkResult(value, expected);
    Tensor result(value);
    if (rule.aliasing == Aliasing::View)
      result.freeze(kShared);
    if (rule.aliasing == Aliasing::InPlace) {
      scope.tensor(sources[index]).write(b, value);
      result = scope.tensor(sources[index]);
    }
    scope.define(name.text, result);
  }
}

bool GraphImporter::importComplex(const NodeRecord &record, Scope &scope) {
  auto isComplex = [&](const Argument &argument) {
    return holdsComplex(argument, scope.graph);
  };
  bool takes = llvm::any_of(llvm::make_second_range(record.inputs), isComplex);
  bool gives = llvm::any_of(record.outputs, isComplex);
  std::optional<Rule> own = findComplexRule(record.target),
                      plain = findRule(record.target);
  // A transform of a real signal may be real too.
  if (!takes && !gives && (plain || !own))
    return false;
  if (record.target == "aten._assert_tensor_metadata")
    return true;

  bool isLinear = gives && plain && isComponentwise(record.target);
  if (own && !(isLinear && takes)) {
    applyComplexRule(*own, record, scope);
    return true;
  }
  bool readsSize = StringRef(record.target).starts_with("aten.sym_");
  if (!isLinear && !(plain && readsSize))
    throw Unsupported("it works on complex numbers");
  for (int part = 0; part < (readsSize ? 1 : 2); ++part) {
    NodeRecord half = record;
    for (auto &[name, argument] : half.inputs)
      if (givesElements(name))
        argument = partOf(b, argument, part, scope);
    for (Argument &output : half.outputs)
      output = partOf(b, output, part, scope);
    applyRule(*plain, half, scope);
  }
  return true;
}

} // namespace raddle::frontend::pt2
