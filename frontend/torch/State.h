// Gives a program in training its parameters and persistent buffers.

#ifndef RADDLE_FRONTEND_TORCH_STATE_H
#define RADDLE_FRONTEND_TORCH_STATE_H

#include "frontend/torch/Scope.h"

namespace raddle::frontend::pt2 {

class ProgramState {
public:
  /// In training, defines the tensors in `scope` and in the builder's state.
  /// Otherwise there are none.
  ProgramState(ModelBuilder &b, const Archive &archive, const Program &program,
               Scope &scope);

  /// Null unless `name` is a buffer that the program may write to.
  Tensor *findBuffer(StringRef name);
  /// Tells the builder what the buffers hold once the program has run.
  void recordUpdates();

private:
  struct Buffer {
    ModelState::Entry *entry;
    Tensor tensor;
  };

  ModelBuilder &b;
  std::vector<Buffer> buffers;
};

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_STATE_H
