// Groups the names in a program's `state_dict` into tensors.

#include "frontend/torch/State.h"

#include "frontend/torch/Ties.h"
#include "frontend/torch/Weights.h"

#include "llvm/ADT/MapVector.h"

namespace raddle::frontend::pt2 {
using namespace graph;
using Role = ModelState::Role;

namespace {
/// The names of one tensor, and the graph's inputs that stand for it.
struct TiedInputs {
  Value value;
  SmallVector<std::string, 1> names, inputs;
  bool isParameter = false, requiresGradient = false;
};
/// A file and an offset in it, or with no data a name.
using Place = std::pair<Attribute, int64_t>;
} // namespace

static void checkSameLayout(const TiedInputs &tied, WeightOp other) {
  auto first = tied.value.getDefiningOp<WeightOp>();
  if (first && (first.getType() != other.getType() ||
                first.getStrides() != other.getStrides()))
    throw BuildError("'" + first.getName() + "' and '" + other.getName() +
                     "' are different views of the same memory, which cannot "
                     "be trained; keep one parameter, and take the view in "
                     "forward()");
}

static llvm::MapVector<Place, TiedInputs>
groupInputs(ModelBuilder &b, const Archive &archive, const Program &program) {
  llvm::StringMap<StringAttr> tiedTo;
  for (NamedAttribute tie : findTies(program, b.getContext()))
    for (StringRef name :
         cast<ArrayAttr>(tie.getValue()).getAsValueRange<StringAttr>())
      tiedTo[name] = tie.getName();

  llvm::MapVector<Place, TiedInputs> groups;
  for (auto [port, input] :
       llvm::zip_equal(program.inputs, program.graph.inputs)) {
    if (!port.isState)
      continue;
    Value value = importWeight(b, archive, program, port);
    auto weight = value.getDefiningOp<WeightOp>();
    Place place{b.getStringAttr(port.name), -1};
    if (weight && !weight.getFile().empty())
      place = {weight.getFileAttr(), weight.getOffsetBytes()};
    else if (StringAttr name = tiedTo.lookup(port.name))
      place.first = name;

    TiedInputs &tied = groups[place];
    if (!tied.value)
      tied.value = value;
    else if (weight)
      checkSameLayout(tied, weight);
    tied.names.push_back(port.name);
    tied.inputs.push_back(input.text);
    if (port.role == "parameter") {
      tied.isParameter = true;
      tied.requiresGradient |=
          program.stored.at(port.name).layout.requiresGradient;
    }
  }
  return groups;
}

ProgramState::ProgramState(ModelBuilder &b, const Archive &archive,
                           const Program &program, Scope &scope)
    : b(b) {
  if (!b.isTraining())
    return;
  for (auto &[place, tied] : groupInputs(b, archive, program)) {
    bool trains =
        tied.requiresGradient && isa<FloatType>(elementTypeOf(tied.value));
    ModelState::Entry &entry = b.getState().add(tied.names, tied.value,
                                                !tied.isParameter ? Role::Buffer
                                                : trains          ? Role::Trains
                                                         : Role::Frozen);
    Tensor tensor(tied.value, tied.isParameter
                                  ? "the parameter '" + tied.names.front() + "'"
                                  : "");
    for (const std::string &input : tied.inputs)
      scope.define(input, tensor);
    if (!tied.isParameter)
      buffers.push_back({&entry, tensor});
  }
}

Tensor *ProgramState::findBuffer(StringRef name) {
  for (Buffer &buffer : buffers)
    if (llvm::is_contained(buffer.entry->tensor.names, name))
      return &buffer.tensor;
  return nullptr;
}

void ProgramState::recordUpdates() {
  for (Buffer &buffer : buffers)
    if (Value last = buffer.tensor.read(b); last != buffer.entry->value)
      buffer.entry->next = last;
}

} // namespace raddle::frontend::pt2
