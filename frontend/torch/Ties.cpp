// Infers ties from where the graph reads its parameters.
//
// Tensors on the meta device have no storage to share. But the graph reads a
// tied weight under one name only, even in the modules that own its other
// names, and those stay as inputs that nothing reads.

#include "frontend/torch/Ties.h"

#include "mlir/IR/Builders.h"

namespace raddle::frontend::pt2 {

/// "a.b.c" as "a.b" and "c". The root module's path is empty.
static std::pair<StringRef, StringRef> splitPath(StringRef path) {
  return path.contains('.') ? path.rsplit('.') : std::pair(StringRef(), path);
}

namespace {
struct Parameter {
  StringRef name;
  const TensorRecord *layout;
  /// The modules in which it is read.
  SmallVector<StringRef> readers;
  SmallVector<StringRef> tiedNames;

  bool looksLike(const Parameter &other) const {
    return layout->dtype == other.layout->dtype &&
           std::ranges::equal(layout->sizes, other.layout->sizes, {},
                              &SizeRecord::example, &SizeRecord::example);
  }

  /// Whether it is read where the model's code would read `other`: in the
  /// module that owns that, or under the same last name in a child of it.
  bool standsFor(const Parameter &other) const {
    auto [home, field] = splitPath(name);
    auto [otherHome, otherField] = splitPath(other.name);
    return home != otherHome && llvm::any_of(readers, [&](StringRef reader) {
             return reader == otherHome ||
                    (splitPath(reader).first == otherHome &&
                     field == otherField);
           });
  }
};
} // namespace

static void addReader(const Argument &argument, StringRef module,
                      const llvm::StringMap<Parameter *> &byValue) {
  for (const Argument &item : argument.items)
    addReader(item, module, byValue);
  if (argument.kind == Argument::Tensor)
    if (Parameter *parameter = byValue.lookup(argument.text))
      parameter->readers.push_back(module);
}

static std::vector<Parameter> parametersWithoutData(const Program &program) {
  std::vector<Parameter> parameters;
  parameters.reserve(program.inputs.size());
  llvm::StringMap<Parameter *> byValue;
  for (auto [port, value] : llvm::zip(program.inputs, program.graph.inputs))
    if (auto stored = program.stored.find(port.name);
        port.role == "parameter" && stored != program.stored.end() &&
        stored->second.layout.device == "meta")
      byValue[value.text] = &parameters.emplace_back(
          Parameter{port.name, &stored->second.layout});
  for (const NodeRecord &node : program.graph.nodes)
    for (const auto &[name, argument] : node.inputs)
      addReader(argument, node.module, byValue);
  for (const Argument &output : program.graph.outputs)
    addReader(output, "", byValue);
  return parameters;
}

DictionaryAttr findTies(const Program &program, MLIRContext *context) {
  std::vector<Parameter> parameters = parametersWithoutData(program);
  SmallVector<const Parameter *> unread;
  for (const Parameter &parameter : parameters)
    if (parameter.readers.empty())
      unread.push_back(&parameter);

  // Ties `other` to the one parameter that is a candidate, if only one is.
  auto tie = [&](const Parameter *other, auto isCandidate) {
    SmallVector<Parameter *> found;
    for (Parameter &parameter : parameters)
      if (parameter.looksLike(*other) && isCandidate(parameter))
        found.push_back(&parameter);
    if (found.size() == 1)
      found.front()->tiedNames.push_back(other->name);
    return !found.empty();
  };
  SmallVector<const Parameter *> uncalled;
  for (const Parameter *other : unread)
    if (!tie(other, [&](const Parameter &p) { return p.standsFor(*other); }))
      uncalled.push_back(other);
  // A model may keep a shared weight in a module that it never calls.
  for (const Parameter *other : uncalled)
    tie(other, [](const Parameter &p) { return !p.tiedNames.empty(); });

  mlir::Builder b(context);
  SmallVector<NamedAttribute> ties;
  for (const Parameter &parameter : parameters)
    if (!parameter.tiedNames.empty())
      ties.push_back(b.getNamedAttr(parameter.name,
                                    b.getStrArrayAttr(parameter.tiedNames)));
  return b.getDictionaryAttr(ties);
}

} // namespace raddle::frontend::pt2
