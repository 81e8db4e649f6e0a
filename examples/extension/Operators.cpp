// gated::swish(x, gain, beta) = gain * x * sigmoid(beta * x), and its gradient.

#include "Checks.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <cmath>

static at::Tensor swish(const at::Tensor &input, const at::Tensor &gains,
                        double beta) {
  at::Tensor x = input.contiguous(), gain = gains.contiguous();
  int64_t width = checkShapes(x, gain);
  at::Tensor y = at::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND2(
      at::kHalf, at::kBFloat16, x.scalar_type(), "swish", [&] {
        const scalar_t *in = x.data_ptr<scalar_t>(),
                       *by = gain.data_ptr<scalar_t>();
        scalar_t *out = y.data_ptr<scalar_t>();
        at::parallel_for(0, x.numel(), 256, [&](int64_t first, int64_t end) {
          for (int64_t i = first; i < end; ++i)
            out[i] = double(by[i % width]) * double(in[i]) /
                     (1 + std::exp(-beta * double(in[i])));
        });
      });
  return y;
}

static std::tuple<at::Tensor, at::Tensor>
swishBackward(const at::Tensor &gradient, const at::Tensor &input,
              const at::Tensor &gains, double beta) {
  at::Tensor dy = gradient.contiguous(), x = input.contiguous(),
             gain = gains.contiguous();
  int64_t width = checkShapes(x, gain);
  at::Tensor dx = at::empty_like(x), dgain = at::zeros_like(gain);
  for (int64_t i = 0; i < x.numel(); ++i) {
    double value = x.data_ptr<float>()[i], outer = dy.data_ptr<float>()[i];
    double gate = 1 / (1 + std::exp(-beta * value));
    dx.data_ptr<float>()[i] = float(outer * gain.data_ptr<float>()[i % width] *
                                    gate * (1 + beta * value * (1 - gate)));
    dgain.data_ptr<float>()[i % width] += float(outer * value * gate);
  }
  return {dx, dgain};
}

TORCH_LIBRARY(gated, m) {
  m.def("swish(Tensor x, Tensor gain, float beta=1.0) -> Tensor");
  m.def("swish_backward(Tensor gradient, Tensor x, Tensor gain, float beta) -> "
        "(Tensor, Tensor)");
#ifdef RADDLE_PLUGIN_H
  m.signature("swish", "... c, c -> ... c");
  m.gradient("swish", "swish_backward");
#endif
}

TORCH_LIBRARY_IMPL(gated, CPU, m) {
  m.impl("swish", &swish);
  m.impl("swish_backward", &swishBackward);
}
