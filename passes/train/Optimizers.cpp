// The rules by which a weight follows its gradient, as PyTorch defines them.

#include "passes/train/Optimizers.h"

#include "dialects/plan/Routines.h"
#include "passes/train/Settings.h"

namespace raddle::train {
using namespace graph;

/// Scalars are worked out in f64, as Python would, and once for all weights.
static Value coefficient(graph::Builder &b, Value exact, Type type) {
  return plan::BarrierOp::create(b, b.cast(exact, type));
}

static Value oneMinus(graph::Builder &b, Value x) {
  return b.sub(b.splatLike(x, 1), x);
}

static Value clipFactor(graph::Builder &b, Value gradientNorm, Type type) {
  constexpr double kNormEpsilon = 1e-6;
  Value ratio =
      b.div(setting(b, "max_gradient_norm"), b.add(gradientNorm, kNormEpsilon));
  return coefficient(b, b.binary(BinaryKind::Min, ratio, b.splatLike(ratio, 1)),
                     type);
}

static Optimizer::Rule startSgd(graph::Builder &b, Type type,
                                Value gradientNorm) {
  auto narrow = [&](Value exact) { return coefficient(b, exact, type); };
  Value momentum = setting(b, "momentum"), step = setting(b, "step");
  Value zero = b.splatLike(step, 0), one = b.splatLike(step, 1);
  // The first gradient starts the velocity undamped, as does each one if there
  // is no momentum.
  Value isDamped =
      b.binary(BinaryKind::And, b.compare(Predicate::Gt, step, one),
               b.compare(Predicate::Ne, momentum, zero));
  Value nesterov = setting(b, "nesterov");

  return [&b, clip = clipFactor(b, gradientNorm, type),
          decay = narrow(setting(b, "weight_decay")), kept = narrow(momentum),
          taken = narrow(
              oneMinus(b, b.select(isDamped, setting(b, "dampening"), zero))),
          ofGradient = narrow(nesterov),
          ofVelocity = narrow(b.select(b.compare(Predicate::Ne, nesterov, zero),
                                       momentum, one)),
          rate = narrow(setting(b, "learning_rate"))](
             MutableArrayRef<Value> state, Value gradient) {
    Value &weight = state[0], &velocity = state[1];
    gradient = b.mul(gradient, clip);
    gradient = b.add(gradient, b.mul(weight, decay));
    velocity = b.mul(velocity, kept);
    velocity = b.add(velocity, b.mul(gradient, taken));
    Value direction = b.mul(gradient, ofGradient);
    direction = b.add(direction, b.mul(velocity, ofVelocity));
    weight = b.sub(weight, b.mul(direction, rate));
  };
}

static Optimizer::Rule startAdamW(graph::Builder &b, Type type,
                                  Value gradientNorm) {
  auto narrow = [&](Value exact) { return coefficient(b, exact, type); };
  Value rate = setting(b, "learning_rate"), step = setting(b, "step");
  Value beta1 = setting(b, "beta1"), beta2 = setting(b, "beta2");
  auto biasCorrection = [&](Value beta) {
    return oneMinus(b, b.binary(BinaryKind::Pow, beta, step));
  };

  return [&b, clip = clipFactor(b, gradientNorm, type),
          shrink = narrow(oneMinus(b, b.mul(rate, setting(b, "weight_decay")))),
          meanTakes = narrow(oneMinus(b, beta1)), squareKeeps = narrow(beta2),
          squareTakes = narrow(oneMinus(b, beta2)),
          unbias = narrow(b.unary(UnaryKind::Rsqrt, biasCorrection(beta2))),
          epsilon = narrow(setting(b, "epsilon")),
          stepSize = narrow(b.div(rate, biasCorrection(beta1)))](
             MutableArrayRef<Value> state, Value gradient) {
    Value &weight = state[0], &mean = state[1], &square = state[2];
    gradient = b.mul(gradient, clip);
    mean = b.add(mean, b.mul(b.sub(gradient, mean), meanTakes));
    square = b.mul(square, squareKeeps);
    square = b.add(square, b.mul(b.mul(gradient, squareTakes), gradient));
    Value scale =
        b.add(b.mul(b.unary(UnaryKind::Sqrt, square), unbias), epsilon);
    weight = b.mul(weight, shrink);
    weight = b.sub(weight, b.mul(b.div(mean, scale), stepSize));
  };
}

const Optimizer *findOptimizer(StringRef name) {
  static constexpr Optimizer kOptimizers[] = {{"sgd", 1, startSgd},
                                              {"adamw", 2, startAdamW}};
  for (const Optimizer &optimizer : kOptimizers)
    if (optimizer.name == name)
      return &optimizer;
  return nullptr;
}

} // namespace raddle::train
