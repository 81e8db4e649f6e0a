// The symbols in a program's input shapes, and the conditions on them.

#ifndef RADDLE_FRONTEND_TORCH_INPUTSHAPES_H
#define RADDLE_FRONTEND_TORCH_INPUTSHAPES_H

#include "frontend/torch/Program.h"
#include "frontend/torch/Scalar.h"

namespace raddle::frontend::pt2 {

class InputShapes {
public:
  /// Makes a symbol, named after its input, for each dynamic dimension.
  InputShapes(ModelBuilder &b, const Program &program);

  /// Throws `Unsupported` for a size that depends on data.
  Size evaluate(const SizeRecord &size);
  Shape evaluate(ArrayRef<SizeRecord> sizes);
  /// If `size` is a symbol that PyTorch left to the data, makes it `extent`.
  void settle(const SizeRecord &size, Size extent);
  /// Whether `size` mentions such a symbol.
  static bool dependsOnData(const SizeRecord &size) {
    return StringRef(size.expression).contains("Symbol('u");
  }
  /// Whether it is one, which the program knows is not negative.
  bool isCount(const SizeRecord &size) const;

  /// Makes the program's ranges and guards preconditions of the model.
  void requireConstraints();

private:
  void declare(const SizeRecord &size, const Twine &name, bool mayBeDerived);
  Size symbol(StringRef name) const;
  Size property(ArrayRef<StringRef> path, StringRef name, int64_t index);
  void requireRange(const RangeConstraint &range);
  void requireGuard(StringRef guard);

  struct Input {
    StringRef name;
    /// Null for an argument that is not a tensor.
    const TensorRecord *record;
  };

  ModelBuilder &b;
  const Program &program;
  SmallVector<Input> inputs;
  /// By PyTorch's names, such as "s72".
  llvm::StringMap<Size> symbols;
};

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_INPUTSHAPES_H
