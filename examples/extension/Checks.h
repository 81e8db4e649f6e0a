// What the operators ask of their arguments, on either device.

#ifndef RADDLE_EXAMPLES_EXTENSION_CHECKS_H
#define RADDLE_EXAMPLES_EXTENSION_CHECKS_H

#include <ATen/core/Tensor.h>

/// The width of a row.
inline int64_t checkShapes(const at::Tensor &x, const at::Tensor &gain) {
  TORCH_CHECK(gain.dim() == 1 && x.size(-1) == gain.size(0), "the gain has ",
              gain.sizes(), " elements, for rows of ", x.size(-1));
  return gain.size(0);
}

#endif // RADDLE_EXAMPLES_EXTENSION_CHECKS_H
