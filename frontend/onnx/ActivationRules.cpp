// Activation functions.

#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

template <Value (*Layer)(ModelBuilder &, Value)>
static Value importLayer(OnnxNode &node, ModelBuilder &b) {
  return Layer(b, node.input(0));
}

static Value importLeakyRelu(OnnxNode &node, ModelBuilder &b) {
  return leakyRelu(b, node.input(0),
                   b.splatLike(node.input(0), node.real("alpha", 0.01)));
}

static Value importPRelu(OnnxNode &node, ModelBuilder &b) {
  return leakyRelu(b, node.input(0), node.input(1));
}

static Value importElu(OnnxNode &node, ModelBuilder &b) {
  return elu(b, node.input(0), node.real("alpha", 1));
}

static Value importSelu(OnnxNode &node, ModelBuilder &b) {
  return elu(b, node.input(0), node.real("alpha", 1.67326319217681884765625),
             node.real("gamma", 1.05070102214813232421875));
}

static Value importCelu(OnnxNode &node, ModelBuilder &b) {
  double alpha = node.real("alpha", 1);
  return elu(b, node.input(0), alpha, /*scale=*/1, /*inputScale=*/1 / alpha);
}

static Value importHardSigmoid(OnnxNode &node, ModelBuilder &b) {
  return hardSigmoid(b, node.input(0), node.real("alpha", 0.2),
                     node.real("beta", 0.5));
}

static Value importGelu(OnnxNode &node, ModelBuilder &b) {
  StringRef approximation = node.text("approximate", "none");
  if (approximation != "none" && approximation != "tanh")
    throw Unsupported("its approximation is '" + approximation + "'");
  return b.activation(approximation == "tanh" ? ActivationKind::GeluTanh
                                              : ActivationKind::Gelu,
                      node.input(0));
}

static Value importSwish(OnnxNode &node, ModelBuilder &b) {
  return node.real("alpha", 1) == 1
             ? b.activation(ActivationKind::Silu, node.input(0))
             : Value();
}

static Value importSoftmax(OnnxNode &node, ModelBuilder &b) {
  return b.softmax(node.input(0), node.axis("axis", -1));
}

static Value importLogSoftmax(OnnxNode &node, ModelBuilder &b) {
  return logSoftmax(b, node.input(0), node.axis("axis", -1));
}

static Value hardmax(ModelBuilder &b, Value x, int64_t dim) {
  Value winner = argExtreme(b, ReduceKind::Max, x, dim);
  return b.cast(b.compare(Predicate::Eq, b.iota(shapeOf(x), dim), winner),
                elementTypeOf(x));
}

static Value importHardmax(OnnxNode &node, ModelBuilder &b) {
  return hardmax(b, node.input(0), node.axis("axis", -1));
}

static Value importFlattenedHardmax(OnnxNode &node, ModelBuilder &b) {
  int64_t dim = node.axis("axis", 1);
  ArrayRef<Size> shape = shapeOf(node.input(0));
  return b.reshape(hardmax(b, flattenFrom(b, node.input(0), dim), dim), shape);
}

constexpr OnnxRule kRules[] = {
    {"Relu", importLayer<relu>},
    {"Softplus", importLayer<softplus>},
    {"Mish", importLayer<mish>},
    {"HardSwish", importLayer<hardSwish>},
    {"LeakyRelu", importLeakyRelu},
    {"PRelu", importPRelu},
    {"Elu", importElu},
    {"Selu", importSelu},
    {"Celu", importCelu},
    {"HardSigmoid", importHardSigmoid},
    {"Gelu", importGelu},
    {"Swish", importSwish},
    {"Softmax", importSoftmax},
    {"LogSoftmax", importLogSoftmax},

    // Before opset 13 it works on all the dimensions from `axis` on.
    {"Hardmax", importFlattenedHardmax},
    {"Hardmax", importHardmax, /*sinceOpset=*/13},
};

ArrayRef<OnnxRule> onnxActivationRules() { return kRules; }

} // namespace raddle::frontend
