// Recurrent layers and their cells. The products with the inputs are taken for
// the whole sequence at once, and only those with the state are in the loop.

#include "frontend/common/ControlFlow.h"
#include "frontend/common/Layers.h"
#include "frontend/torch/Rules.h"

namespace raddle::frontend::pt2 {
using namespace graph;

/// The next state, from the last and from the two sides' terms of the gates.
using Cell = Values (*)(ModelBuilder &b, Value input, Value hidden,
                        ValueRange state);

static Value gate(ModelBuilder &b, Value terms, int64_t index, int64_t count) {
  Size width = floorDiv(shapeOf(terms).back(), count);
  return b.slice(terms, -1, width * index, width);
}

static Values tanhCell(ModelBuilder &b, Value input, Value hidden, ValueRange) {
  return {b.unary(UnaryKind::Tanh, b.add(input, hidden))};
}

static Values reluCell(ModelBuilder &b, Value input, Value hidden, ValueRange) {
  return {relu(b, b.add(input, hidden))};
}

static Values gruCell(ModelBuilder &b, Value input, Value hidden,
                      ValueRange state) {
  auto opening = [&](int64_t index) {
    Value own = gate(b, input, index, 3);
    return b.unary(UnaryKind::Sigmoid, b.add(own, gate(b, hidden, index, 3)));
  };
  Value reset = opening(0), update = opening(1);
  Value remembered = b.mul(reset, gate(b, hidden, 2, 3));
  Value fresh =
      b.unary(UnaryKind::Tanh, b.add(gate(b, input, 2, 3), remembered));
  return {b.add(fresh, b.mul(update, b.sub(state[0], fresh)))};
}

static Values lstmCell(ModelBuilder &b, Value input, Value hidden,
                       ValueRange state) {
  Value terms = b.add(input, hidden);
  Values gates;
  for (int64_t index : llvm::seq(4))
    gates.push_back(b.unary(index == 2 ? UnaryKind::Tanh : UnaryKind::Sigmoid,
                            gate(b, terms, index, 4)));
  Value kept = b.mul(gates[1], state[1]);
  Value cell = b.add(kept, b.mul(gates[0], gates[2]));
  return {b.mul(gates[3], b.unary(UnaryKind::Tanh, cell)), cell};
}

static Values readState(Node &node, Cell cell) {
  Values state =
      cell == lstmCell ? node.tensors("hx") : Values{node.tensor("hx")};
  if (cell == lstmCell && state.size() != 2)
    throw BuildError("its state must be two tensors");
  return state;
}

template <Cell cell> static Results importCell(Node &node, ModelBuilder &b) {
  Values state = readState(node, cell);
  auto terms = [&](Value x, StringRef weight, StringRef bias) {
    Value matrix = node.tensor(weight);
    return linear(b, x, matrix, node.optionalTensor(bias));
  };
  Value input = terms(node.tensor("input"), "w_ih", "b_ih");
  state = cell(b, input, terms(state[0], "w_hh", "b_hh"), state);
  return Results(state.begin(), state.end());
}

template <Cell cell> static Results importLayers(Node &node, ModelBuilder &b) {
  if (node.has("batch_sizes"))
    throw Unsupported("its sequences are packed; pass them padded");
  bool isBatchFirst = node.flag("batch_first"),
       hasBias = node.flag("has_biases");
  int64_t layers = node.integer("num_layers");
  int64_t directions = node.flag("bidirectional") ? 2 : 1;
  double rate = node.number("dropout");
  if (!node.flag("train") || layers == 1)
    rate = 0;
  if (rate != 0 && !b.isTraining())
    throw Unsupported("it is in training mode; call model.eval() before "
                      "exporting, or pass --mode train");
  Values parameters = node.tensors("params"), initial = readState(node, cell);
  int64_t each =
      std::ssize(parameters) / std::max<int64_t>(layers * directions, 1);
  if (each < (hasBias ? 4 : 2))
    throw BuildError("it has too few parameters");
  bool projects = each % 2 != 0;

  Value x = node.tensor("input");
  x = isBatchFirst ? b.swapDims(x, 0, 1) : x;
  SmallVector<Values> finals(initial.size());
  for (int64_t layer : llvm::seq(layers)) {
    if (layer > 0 && rate != 0)
      x = b.mul(x, dropoutFactor(b, shapeOf(x), rate, elementTypeOf(x)));
    Values outputs;
    for (int64_t index :
         llvm::seq(layer * directions, (layer + 1) * directions)) {
      ArrayRef<Value> own = ArrayRef(parameters).slice(index * each, each);
      Values state = llvm::map_to_vector(initial, [&](Value all) {
        return b.squeeze(b.slice(all, 0, b.size(index), b.size(1)), 0);
      });
      state = scan(
          b, linear(b, x, own[0], hasBias ? own[2] : Value()), state,
          [&](ValueRange rows, ValueRange last) {
            Values next = cell(
                b, rows[0],
                linear(b, last[0], own[1], hasBias ? own[3] : Value()), last);
            if (projects)
              next[0] = linear(b, next[0], own.back(), {});
            next.push_back(next[0]);
            return next;
          },
          /*isBackwards=*/index % directions == 1);
      outputs.push_back(state.pop_back_val());
      for (auto [all, last] : llvm::zip_equal(finals, state))
        all.push_back(b.unsqueeze(last, 0));
    }
    x = b.concat(outputs, -1);
  }
  Results results = isBatchFirst ? b.swapDims(x, 0, 1) : x;
  for (const Values &all : finals)
    results.push_back(b.concat(all, 0));
  return results;
}

constexpr Rule kRules[] = {
    {"rnn_tanh", importLayers<tanhCell>},
    {"rnn_relu", importLayers<reluCell>},
    {"gru", importLayers<gruCell>},
    {"lstm", importLayers<lstmCell>},
    {"rnn_tanh_cell", importCell<tanhCell>},
    {"rnn_relu_cell", importCell<reluCell>},
    {"gru_cell", importCell<gruCell>},
    {"lstm_cell", importCell<lstmCell>},
};

ArrayRef<Rule> recurrentRules() { return kRules; }

} // namespace raddle::frontend::pt2
