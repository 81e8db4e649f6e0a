// A plug-in, written on raddle/extension.h.

#include "raddle/extension.h"

namespace ext = raddle::ext;

static ext::Tensor shift(const ext::Tensor &x, double by) {
  RADDLE_CHECK(x.numel() != 2, "two is refused");
  ext::Tensor y = ext::full_like(x, by);
  ext::parallel_for(0, x.numel(), 2, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      RADDLE_CHECK(x.data_ptr<float>()[i] >= 0);
      y.data_ptr<float>()[i] += x.data_ptr<float>()[i];
    }
  });
  return y.clone();
}

RADDLE_LIBRARY(test, m) {
  m.def("shift(Tensor x, float by) -> Tensor", &shift);
}
