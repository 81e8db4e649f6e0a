// RNN, GRU and LSTM.

#include "frontend/common/ControlFlow.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {
namespace {

/// One direction of a layer.
struct Direction {
  /// This direction's part of input `i`, or null.
  Value own(size_t i) const {
    return node.input(i) ? selectIndex(b, node.input(i), 0, b.size(index))
                         : Value();
  }
  /// `count` gates from `first` on, of terms along `dim`. Null stays null.
  Value gates(Value terms, int64_t first, int64_t count = 1,
              int64_t dim = -1) const {
    if (!terms)
      return terms;
    b.requireNonNegative(extentOf(terms, dim) - width * (first + count),
                         "the weights must hold every gate");
    return b.slice(terms, dim, width * first, width * count);
  }
  /// The state's terms of those gates, of `all` that the cell has.
  Value recurrent(Value state, int64_t first, int64_t count,
                  int64_t all) const {
    Value weights = gates(own(2), first, count, 0);
    return linear(b, state, weights, gates(own(3), all + first, count));
  }
  /// Applies activation number `which` of this direction.
  Value activate(size_t which, Value x) const {
    if (node.has("clip"))
      x = clip(b, x, b.splatLike(x, -node.real("clip")),
               b.splatLike(x, node.real("clip")));
    StringRef name = activations[which];
    if (name.equals_insensitive("Relu"))
      return relu(b, x);
    if (!name.equals_insensitive("Tanh") && !name.equals_insensitive("Sigmoid"))
      throw Unsupported("its activation is " + name);
    return b.unary(name.equals_insensitive("Tanh") ? UnaryKind::Tanh
                                                   : UnaryKind::Sigmoid,
                   x);
  }

  OnnxNode &node;
  ModelBuilder &b;
  int64_t index;
  Size width;
  ArrayRef<StringRef> activations;
};

struct Cell {
  int64_t gates, states;
  std::array<StringLiteral, 3> activations;
  /// The next state, from the input's terms of the gates.
  Values (*step)(const Direction &layer, Value terms, ValueRange state);
};
} // namespace

static Values stepRnn(const Direction &layer, Value terms, ValueRange state) {
  return {layer.activate(
      0, layer.b.add(terms, layer.recurrent(state[0], 0, 1, 1)))};
}

static Values stepGru(const Direction &layer, Value terms, ValueRange state) {
  ModelBuilder &b = layer.b;
  Value both = layer.gates(terms, 0, 2);
  both = layer.activate(0, b.add(both, layer.recurrent(state[0], 0, 2, 3)));
  Value update = layer.gates(both, 0), reset = layer.gates(both, 1);
  Value remembered = layer.node.flag("linear_before_reset")
                         ? b.mul(reset, layer.recurrent(state[0], 2, 1, 3))
                         : layer.recurrent(b.mul(reset, state[0]), 2, 1, 3);
  Value fresh = layer.activate(1, b.add(layer.gates(terms, 2), remembered));
  return {b.add(fresh, b.mul(update, b.sub(state[0], fresh)))};
}

static Values stepLstm(const Direction &layer, Value terms, ValueRange state) {
  ModelBuilder &b = layer.b;
  terms = b.add(terms, layer.recurrent(state[0], 0, 4, 4));
  auto opening = [&](int64_t gate, Value cell) {
    Value sum = layer.gates(terms, gate),
          peephole = layer.gates(layer.own(7), gate);
    return layer.activate(0,
                          peephole ? b.add(sum, b.mul(peephole, cell)) : sum);
  };
  Value input = opening(0, state[1]);
  Value forget = layer.node.flag("input_forget")
                     ? b.sub(b.splatLike(input, 1), input)
                     : opening(2, state[1]);
  Value cell = b.mul(input, layer.activate(1, layer.gates(terms, 3)));
  cell = b.add(cell, b.mul(forget, state[1]));
  if (!layer.activations[2].equals_insensitive("Tanh"))
    throw Unsupported("its last activation is " + layer.activations[2]);
  Value output = opening(1, cell);
  return {b.mul(output, b.unary(UnaryKind::Tanh, cell)), cell};
}

constexpr Cell kRnn = {1, 1, {"Tanh", "", ""}, stepRnn};
constexpr Cell kGru = {3, 1, {"Sigmoid", "Tanh", ""}, stepGru};
constexpr Cell kLstm = {4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLstm};

/// The last state, and then every step's output. A row past its length keeps
/// its state, and gives zeros.
static Values runDirection(const Cell &cell, const Direction &layer, Value x,
                           bool isBatchFirst, bool isBackwards) {
  OnnxNode &node = layer.node;
  ModelBuilder &b = layer.b;
  Values initial;
  for (int64_t state : llvm::seq(cell.states)) {
    Value given = node.input(5 + state);
    initial.push_back(
        given ? selectIndex(b, given, isBatchFirst ? 1 : 0, b.size(layer.index))
              : b.splat(0.0, elementTypeOf(x), {shapeOf(x)[1], layer.width}));
  }
  Value weights = layer.own(1);
  Values sequences{
      linear(b, x, weights, layer.gates(layer.own(3), 0, cell.gates))};
  if (Value lengths = node.input(4))
    sequences.push_back(b.compare(
        Predicate::Lt, b.iota({shapeOf(x)[0], b.size(1), b.size(1)}, 0),
        b.unsqueeze(b.cast(lengths, b.getI64Type()), 1)));
  return scan(
      b, sequences, initial,
      [&](ValueRange rows, ValueRange last) {
        Values next = cell.step(layer, rows[0], last), before(last);
        next.push_back(next[0]);
        before.push_back(b.splatLike(next[0], 0));
        if (rows.size() > 1)
          for (auto [now, otherwise] : llvm::zip_equal(next, before))
            now = b.select(rows[1], now, otherwise);
        return next;
      },
      isBackwards);
}

template <const Cell &cell>
static Value importLayer(OnnxNode &node, ModelBuilder &b) {
  if (node.rank(0) != 3 || node.rank(2) != 3)
    throw BuildError("its input and its weights must have rank 3");
  if ((node.input(3) && node.rank(3) != 2) ||
      (node.input(7) && node.rank(7) != 2))
    throw BuildError("its biases and its peepholes must have rank 2");
  node.ignore("hidden_size");
  node.ignore("clip");
  bool isBatchFirst = node.flag("layout");
  StringRef direction = node.text("direction", "forward");
  int64_t directions = direction == "bidirectional" ? 2 : 1;
  SmallVector<StringRef> usual(cell.activations.begin(),
                               cell.activations.end());
  llvm::erase(usual, "");
  SmallVector<StringRef> given = node.texts("activations");
  if (!given.empty() && given.size() < usual.size() * directions)
    throw BuildError("it has too few activations");

  Value x = isBatchFirst ? b.swapDims(node.input(0), 0, 1) : node.input(0);
  SmallVector<Values> results(cell.states + 1);
  for (int64_t index : llvm::seq(directions)) {
    Direction layer{node, b, index, shapeOf(node.input(2))[2],
                    given.empty()
                        ? usual
                        : ArrayRef(given).drop_front(index * usual.size())};
    Values own = runDirection(cell, layer, x, isBatchFirst,
                              index == 1 || direction == "reverse");
    for (auto [all, result] : llvm::zip_equal(results, own))
      all.push_back(b.unsqueeze(result, -3));
  }
  auto joined = [&](int64_t which) {
    return b.moveDim(b.concat(results[which], -3), -2, isBatchFirst ? 0 : -2);
  };
  for (int64_t state : llvm::seq(cell.states))
    node.bind(1 + state, joined(state));
  return joined(cell.states);
}

constexpr OnnxRule kRules[] = {
    {"RNN", importLayer<kRnn>},
    {"GRU", importLayer<kGru>},
    {"LSTM", importLayer<kLstm>},
};

ArrayRef<OnnxRule> onnxRecurrentRules() { return kRules; }

} // namespace raddle::frontend
