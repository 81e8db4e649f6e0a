// An exported program as its archive records it.

#ifndef RADDLE_FRONTEND_TORCH_PROGRAM_H
#define RADDLE_FRONTEND_TORCH_PROGRAM_H

#include "frontend/common/Traceback.h"
#include "frontend/torch/Archive.h"

#include "llvm/ADT/StringMap.h"

#include <vector>

namespace raddle::frontend::pt2 {

struct SizeRecord {
  /// SymPy's `srepr`, or empty if the size is always `example`.
  std::string expression;
  int64_t example = 0;
};

struct TensorRecord {
  /// A code of PyTorch's schema; see `elementTypeFor`.
  int64_t dtype = 0;
  SmallVector<SizeRecord, 4> sizes, strides;
  SizeRecord storageOffset;
  std::string device;
  bool requiresGradient = false;
};

/// Null for a type that Raddle does not have.
Type elementTypeFor(int64_t dtype, MLIRContext *context);
std::string dtypeName(int64_t dtype);

bool isComplexType(int64_t dtype);
/// The real part (0) or the imaginary part (1) of a complex tensor.
TensorRecord partOf(TensorRecord tensor, int part);
std::string partName(StringRef name, int part);

struct GraphRecord;

/// A Python value. Its kind follows the value, not the operator's schema.
struct Argument {
  enum Kind : uint8_t {
    None,
    Bool,    ///< `integer`.
    Int,     ///< `integer`.
    Float,   ///< `number`.
    Text,    ///< `text`.
    Tensor,  ///< Named by `text`.
    Symbol,  ///< A symbolic number or truth value, named by `text`.
    List,    ///< `items`.
    Graph,   ///< `graph`.
    Complex, ///< Two `items`, which are floats.
    Opaque,  ///< A device, a layout, or something else that is never read.
  };
  Kind kind = None;
  int64_t integer = 0;
  double number = 0;
  std::string text;
  std::vector<Argument> items;
  std::shared_ptr<GraphRecord> graph;
};

struct NodeRecord {
  std::string name;
  /// Such as "aten.add.Tensor".
  std::string target;
  /// By name. Those that have their default value are left out.
  std::vector<std::pair<std::string, Argument>> inputs;
  /// A list is flattened into its items.
  std::vector<Argument> outputs;
  /// The Python line that made the node.
  SourceLine source;
  /// The path of the innermost module around it, such as "model.layers.0.mlp".
  std::string module;
  /// Whether it stood for `detach`, or in a `no_grad` region, before it was
  /// decomposed.
  bool stopsGradient = false;
};

struct GraphRecord {
  std::vector<Argument> inputs, outputs;
  std::vector<NodeRecord> nodes;
  /// With the parts of the complex ones.
  llvm::StringMap<TensorRecord> tensors;
  llvm::StringMap<SizeRecord> integers;

  /// Throws `graph::BuildError` if there is no such tensor.
  const TensorRecord &tensor(StringRef name) const;
  bool isComplex(const Argument &argument) const;
};

/// An input or an output of the graph.
struct Port {
  /// The schema's word, such as "user_input", "parameter" or "buffer_mutation".
  std::string role;
  /// What the model's author calls it: "input_ids", "lm_head.weight", "logits".
  std::string name;
  /// Whether it is in the model's `state_dict`.
  bool isState = false;
};

struct StoredTensor {
  /// Holds the whole storage, of which the tensor may be a strided part.
  std::string entry;
  bool isPickled = false;
  TensorRecord layout;
};

struct RangeConstraint {
  /// In Python's syntax.
  std::string expression;
  std::optional<int64_t> least, most;
};

struct Program {
  GraphRecord graph;
  /// One for each of the graph's inputs and outputs.
  std::vector<Port> inputs, outputs;
  /// Parameters, buffers and constants, by name.
  llvm::StringMap<StoredTensor> stored;
  std::vector<RangeConstraint> ranges;
  /// Python expressions over the inputs' sizes.
  std::vector<std::string> guards;
};

/// Throws `graph::BuildError` if the archive's JSON is not a program's.
Program readProgram(const Archive &archive);

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_PROGRAM_H
