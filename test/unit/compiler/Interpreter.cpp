// Evaluates each operation from its definition, one element at a time.

#include "test/unit/compiler/Interpreter.h"

#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/Routines.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <dlfcn.h>
#include <numeric>

namespace raddle::test {
using namespace graph;

namespace {
using Index = SmallVector<int64_t>;

void forEachIndex(const Index &shape, function_ref<void(Index)> visit) {
  int64_t count =
      std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  Index index(shape.size());
  for (int64_t i = 0; i < count; ++i) {
    visit(index);
    for (size_t dim = shape.size(); dim-- > 0 && ++index[dim] == shape[dim];)
      index[dim] = 0;
  }
}

struct Tensor {
  Index shape;
  Elements elements;

  double &operator[](ArrayRef<int64_t> index) {
    int64_t offset = 0;
    for (auto [position, extent] : llvm::zip_equal(index, shape)) {
      if (position < 0 || position >= extent)
        throw std::out_of_range("an index is out of bounds");
      offset = offset * extent + position;
    }
    return elements.at(offset);
  }
};

double apply(UnaryKind kind, double x) {
  using enum UnaryKind;
  // clang-format off
  switch (kind) {
  case Neg:     return -x;
  case Abs:     return std::abs(x);
  case Not:     return x == 0;
  case Exp:     return std::exp(x);
  case Expm1:   return std::expm1(x);
  case Log:     return std::log(x);
  case Log1p:   return std::log1p(x);
  case Sqrt:    return std::sqrt(x);
  case Rsqrt:   return 1 / std::sqrt(x);
  case Tanh:    return std::tanh(x);
  case Sigmoid: return 1 / (1 + std::exp(-x));
  case Erf:     return std::erf(x);
  case Sin:     return std::sin(x);
  case Cos:     return std::cos(x);
  case Floor:   return std::floor(x);
  case Ceil:    return std::ceil(x);
  case Round:   return std::nearbyint(x);
  }
  // clang-format on
  return NAN;
}

double apply(BinaryKind kind, double x, double y) {
  using enum BinaryKind;
  // clang-format off
  switch (kind) {
  case Add: return x + y;
  case Sub: return x - y;
  case Mul: return x * y;
  case Div: return x / y;
  case Rem: return std::fmod(x, y);
  case Pow: return std::pow(x, y);
  case Min: return std::min(x, y);
  case Max: return std::max(x, y);
  case And: return x != 0 && y != 0;
  case Or:  return x != 0 || y != 0;
  case Xor: return (x != 0) != (y != 0);
  }
  // clang-format on
  return NAN;
}

double apply(Predicate predicate, double x, double y) {
  using enum Predicate;
  // clang-format off
  switch (predicate) {
  case Eq: return x == y;
  case Ne: return x != y;
  case Lt: return x < y;
  case Le: return x <= y;
  case Gt: return x > y;
  case Ge: return x >= y;
  }
  // clang-format on
  return NAN;
}

/// The function that a reduction folds with, and its identity.
std::pair<BinaryKind, double> foldOf(ReduceKind kind) {
  switch (kind) {
  case ReduceKind::Sum:
    return {BinaryKind::Add, 0};
  case ReduceKind::Prod:
    return {BinaryKind::Mul, 1};
  case ReduceKind::Min:
    return {BinaryKind::Min, INFINITY};
  case ReduceKind::Max:
    return {BinaryKind::Max, -INFINITY};
  }
  return {};
}

double numberOf(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return real.getValueAsDouble();
  APInt bits = cast<IntegerAttr>(attribute).getValue();
  return bits.getBitWidth() == 1 ? bits.getBoolValue() : bits.getSExtValue();
}

class Rank {
public:
  Rank(int64_t number, std::vector<Rank> &ranks)
      : number(number), ranks(ranks) {}

  void run(Operation *op, const Variables &variables) {
    if (auto loss = dyn_cast<plan::LossOp>(op))
      result.loss = at(loss.getValue()).elements;
    if (auto gradient = dyn_cast<plan::GradientOp>(op))
      result.gradients[gradient.getVariable().str()] =
          at(gradient.getValue()).elements;
    for (OpResult value : op->getResults()) {
      Tensor tensor;
      for (Size extent : shapeOf(value))
        if (tensor.shape.emplace_back(valueOf(extent)) < 0)
          throw std::out_of_range("an extent is negative");
      if (auto read = dyn_cast<plan::ReadOp>(op))
        tensor.elements = variables.at(read.getVariable().str());
      else if (isa<ReshapeOp, plan::PauseOp>(op))
        tensor.elements = at(op->getOperand(value.getResultNumber())).elements;
      else if (auto reduce = dyn_cast<ReduceOp>(op))
        fold(reduce, tensor);
      else if (auto scatter = dyn_cast<ScatterOp>(op))
        update(scatter, tensor);
      else
        fill(op, tensor);
      values[value.getAsOpaquePointer()] = std::move(tensor);
    }
  }

  RankResult result;

private:
  Tensor &at(Value value) { return values.at(value.getAsOpaquePointer()); }

  int64_t valueOf(Size size) const {
    return evaluate(size, [&](Size symbol) {
      return symbol.getOperands().empty() ? kSymbolValue : number;
    });
  }

  void fill(Operation *op, Tensor &tensor) {
    bool truncates = elementTypeOf(op->getResult(0)).isInteger();
    forEachIndex(tensor.shape, [&](Index index) {
      double value = elementOf(op, index, tensor.elements.size());
      tensor.elements.push_back(truncates ? std::trunc(value) : value);
    });
  }

  void fold(ReduceOp op, Tensor &tensor) {
    auto [kind, identity] = foldOf(op.getKind());
    tensor.elements.assign(valueOf(op.getType().getNumElements()), identity);
    Tensor &input = at(op.getInput());
    forEachIndex(input.shape, [&](Index index) {
      double value = input[index];
      for (int64_t dim : op.getDims())
        index[dim] = 0;
      tensor[index] = apply(kind, tensor[index], value);
    });
  }

  /// Where a gather's result has its element `index` from.
  template <typename Op> Index lookUp(Op op, Index index, bool wraps) {
    int64_t dim = op.getDim();
    auto own =
        ArrayRef(index).slice(dim, typeOf(op.getIndices().front()).getRank());
    Index place(index.begin(), index.begin() + dim);
    for (Value indices : op.getIndices()) {
      int64_t position = at(indices)[own];
      if (wraps && position < 0)
        position += at(op.getSource()).shape[place.size()];
      place.push_back(position);
    }
    place.append(index.begin() + dim + own.size(), index.end());
    return place;
  }

  void update(ScatterOp op, Tensor &tensor) {
    tensor = at(op.getSource());
    Tensor &updates = at(op.getUpdates());
    forEachIndex(updates.shape, [&](Index index) {
      double &element = tensor[lookUp(op, index, /*wraps=*/true)];
      element = (op.getAccumulates() ? element : 0) + updates[index];
    });
  }

  double exchange(plan::CollectiveOp op, Index index) {
    using enum plan::CollectiveKind;
    if (op.getKind() == AllToAll) {
      Rank &sender = ranks[std::exchange(index[0], number)];
      bool isSent =
          !op.getCounts() || index[1] < sender.at(op.getCounts())[number];
      return isSent ? sender.at(op.getInput())[index] : NAN;
    }
    if (op.getKind() != AllReduce) {
      int64_t &position = index[*op.getDim()];
      int64_t part = valueOf(op.getPartExtentAttr());
      if (op.getKind() == AllGather) {
        Rank &owner = ranks[std::exchange(position, position % part) / part];
        return owner.at(op.getInput())[index];
      }
      position += number * part;
    }
    auto [kind, total] =
        foldOf(op.getIsMax() ? ReduceKind::Max : ReduceKind::Sum);
    for (Rank &rank : ranks)
      total = apply(kind, total, rank.at(op.getInput())[index]);
    return total;
  }

  double multiply(MatmulOp op, const Index &index) {
    Tensor &lhs = at(op.getLhs()), &rhs = at(op.getRhs());
    Index left = index, right(ArrayRef(index).take_back(rhs.shape.size()));
    double sum = 0;
    for (int64_t k = 0; k < lhs.shape.back(); ++k) {
      left.back() = right.end()[-2] = k;
      sum += lhs[left] * rhs[right];
    }
    return sum;
  }

  /// The number of groups if `row` is in none.
  int64_t groupOf(Value ends, int64_t row) {
    const Elements &limits = at(ends).elements;
    return llvm::find_if(limits, [&](double end) { return row < end; }) -
           limits.begin();
  }

  double multiply(GroupedMatmulOp op, const Index &index) {
    Tensor &lhs = at(op.getLhs()), &rhs = at(op.getRhs());
    int64_t group = groupOf(op.getEnds(), index[0]);
    double sum = 0;
    for (int64_t k = 0; group < rhs.shape[0] && k < lhs.shape[1]; ++k)
      sum += lhs[{index[0], k}] * rhs[{group, k, index[1]}];
    return sum;
  }

  double multiply(GroupedOuterOp op, const Index &index) {
    Tensor &lhs = at(op.getLhs()), &rhs = at(op.getRhs());
    double sum = 0;
    for (int64_t row = 0; row < rhs.shape[0]; ++row)
      if (groupOf(op.getEnds(), row) == index[0])
        sum += lhs[{index[1], row}] * rhs[{row, index[2]}];
    return sum;
  }

  double positionInOrder(ArgsortOp op, Index index) {
    Tensor &input = at(op.getInput());
    int64_t place = std::exchange(index.back(), 0);
    const double *row = &input[index];
    auto order = llvm::to_vector(llvm::seq(input.shape.back()));
    llvm::stable_sort(order, [&](int64_t i, int64_t j) {
      return op.getDescending() ? row[j] < row[i] : row[i] < row[j];
    });
    return order[place];
  }

  double elementOf(Operation *operation, Index index, size_t offset) {
    auto operand = [&](unsigned i) {
      return at(operation->getOperand(i))[index];
    };
    return llvm::TypeSwitch<Operation *, double>(operation)
        .Case([&](SplatOp op) { return numberOf(op.getValue()); })
        .Case([&](ConstantOp op) {
          return numberOf(op.getValue().getValues<Attribute>()[offset]);
        })
        .Case([&](WeightOp) { return std::sin(offset); })
        .Case([&](IotaOp) { return offset; })
        .Case([&](SizeOp op) { return valueOf(op.getSize()); })
        .Case([&](UnaryOp op) { return apply(op.getKind(), operand(0)); })
        .Case([&](BinaryOp op) {
          return apply(op.getKind(), operand(0), operand(1));
        })
        .Case([&](LibmOp op) {
          void *function =
              dlsym(RTLD_DEFAULT, stringifyEnum(op.getKind()).data());
          if (op.getInputs().size() == 1)
            return reinterpret_cast<double (*)(double)>(function)(operand(0));
          return reinterpret_cast<double (*)(double, double)>(function)(
              operand(0), operand(1));
        })
        .Case([&](CompareOp op) {
          return apply(op.getPredicate(), operand(0), operand(1));
        })
        .Case([&](SelectOp) { return operand(operand(0) != 0 ? 1 : 2); })
        .Case([&](CastOp op) {
          return elementTypeOf(op).isInteger(1) ? operand(0) != 0 : operand(0);
        })
        .Case([&](DetachOp) { return operand(0); })
        // Any function of the key and the counter serves these tests.
        .Case([&](RandomOp) {
          return std::abs(std::sin(operand(0) + 7 * operand(1)));
        })
        .Case([&](TransposeOp op) {
          for (auto [position, dim] :
               llvm::zip(Index(index), op.getPermutation()))
            index[dim] = position;
          return operand(0);
        })
        .Case([&](BroadcastOp op) {
          for (auto [position, extent] :
               llvm::zip(index, shapeOf(op.getInput())))
            position *= !extent.is(1);
          return operand(0);
        })
        .Case([&](SliceOp op) {
          int64_t &position = index[op.getDim()];
          position = valueOf(op.getStart()) + position * op.getStep();
          return operand(0);
        })
        .Case([&](WindowsOp op) {
          int64_t *pair = index.begin() + op.getDim();
          pair[0] = pair[0] * op.getStride() + pair[1] * op.getDilation();
          index.erase(pair + 1);
          return operand(0);
        })
        .Case([&](ConcatOp op) {
          int64_t dim = op.getDim();
          unsigned piece = 0;
          while (index[dim] >= at(op.getOperand(piece)).shape[dim])
            index[dim] -= at(op.getOperand(piece++)).shape[dim];
          return operand(piece);
        })
        .Case([&](GatherOp op) {
          return at(op.getSource())[lookUp(op, index, op.getWraps())];
        })
        .Case([&](CumsumOp) {
          double sum = 0;
          for (; index.back() >= 0; --index.back())
            sum += operand(0);
          return sum;
        })
        .Case([&](ArgsortOp op) { return positionInOrder(op, index); })
        .Case<MatmulOp, GroupedMatmulOp, GroupedOuterOp>(
            [&](auto op) { return multiply(op, index); })
        .Case([&](plan::CollectiveOp op) { return exchange(op, index); })
        .Default([](Operation *op) -> double {
          throw std::logic_error("cannot interpret " +
                                 op->getName().getStringRef().str());
        });
  }

  int64_t number;
  std::vector<Rank> &ranks;
  std::map<void *, Tensor> values;
};
} // namespace

std::vector<RankResult> interpret(func::FuncOp function,
                                  const Variables &variables, int64_t count) {
  std::vector<Rank> ranks;
  for (int64_t number = 0; number < count; ++number)
    ranks.emplace_back(number, ranks);
  for (Operation &op : function.getOps())
    for (Rank &rank : ranks)
      rank.run(&op, variables);
  std::vector<RankResult> results;
  for (Rank &rank : ranks)
    results.push_back(std::move(rank.result));
  return results;
}

} // namespace raddle::test
