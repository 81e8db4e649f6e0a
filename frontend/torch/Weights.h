// Refers to the parameters, buffers and constants in an archive.

#ifndef RADDLE_FRONTEND_TORCH_WEIGHTS_H
#define RADDLE_FRONTEND_TORCH_WEIGHTS_H

#include "frontend/torch/Program.h"
#include "frontend/torch/Scalar.h"

namespace raddle::frontend::pt2 {

/// The stored tensor behind `port`. Only the bytes of a tiny one are read. One
/// on the meta device is known only by its name.
Value importWeight(ModelBuilder &b, const Archive &archive,
                   const Program &program, const Port &port,
                   std::optional<int> complexPart = {});

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_WEIGHTS_H
