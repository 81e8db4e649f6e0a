// Lists the cases. Their extents do not divide by the three ranks that run
// them.

#include "test/unit/compiler/OpCases.h"

#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/Routines.h"

#include <cmath>

namespace raddle::test {
using namespace graph;

constexpr int64_t kS = CaseBuilder::kSymbol;

Shape CaseBuilder::shape(ArrayRef<int64_t> extents) {
  return llvm::map_to_vector<4>(extents, [&](int64_t extent) {
    return extent == kS ? symbolSize(getContext(), "s") : size(extent);
  });
}

Elements CaseBuilder::draw(ArrayRef<int64_t> extents, double low, double high) {
  size_t count = 1;
  for (int64_t extent : extents)
    count *= extent == kS ? kSymbolValue : extent;
  Elements values(count);
  for (double &value : values)
    value = low + (high - low) * std::ldexp(generator(), -32);
  return values;
}

Value CaseBuilder::declare(ArrayRef<int64_t> extents, Type type,
                           Elements values) {
  std::string name = "v" + std::to_string(variables.size());
  variables[name] = std::move(values);
  auto tensor = graph::TensorType::get(shape(extents), type);
  OpBuilder module(function);
  plan::VariableOp::create(module, getLoc(), TypeRange(), ValueRange(),
                           {getNamedAttr("sym_name", getStringAttr(name)),
                            getNamedAttr("kind", getI32IntegerAttr(0)),
                            getNamedAttr("type", TypeAttr::get(tensor))})
      .setTrains(type == real);
  return plan::ReadOp::create(*this, tensor, name);
}

Value CaseBuilder::input(ArrayRef<int64_t> extents, double low) {
  return exactly(extents, draw(extents, low, 2));
}

Value CaseBuilder::exactly(ArrayRef<int64_t> extents, Elements values) {
  return declare(extents, real, std::move(values));
}

Value CaseBuilder::integers(ArrayRef<int64_t> extents, int64_t low,
                            int64_t high) {
  Elements values = draw(extents, low, high);
  for (double &value : values)
    value = std::floor(value);
  return declare(extents, getI64Type(), std::move(values));
}

Value CaseBuilder::booleans(ArrayRef<int64_t> extents) {
  return cast(integers(extents, 0, 2), getI1Type());
}

namespace {
struct Cases : std::vector<OpCase> {
  void add(const Twine &name, std::function<Value(CaseBuilder &)> build) {
    push_back({name.str(), std::move(build)});
  }
};
} // namespace

template <typename Kind> static SmallVector<Kind> allKinds(unsigned last) {
  return llvm::map_to_vector(llvm::seq(last + 1),
                             [](unsigned i) { return static_cast<Kind>(i); });
}

static void addSources(Cases &cases) {
  cases.add("splat", [](CaseBuilder &b) {
    return b.splat(2, b.real, b.shape({kS, 4}));
  });
  cases.add("constant", [](CaseBuilder &b) {
    return b.constant(b.getI64TensorAttr({3, 1, 4, 1}));
  });
  cases.add("weight", [](CaseBuilder &b) -> Value {
    return WeightOp::create(b, graph::TensorType::get(b.shape({5, 4}), b.real),
                            "w", "file", 0, ArrayRef<int64_t>{4, 1});
  });
  cases.add("iota", [](CaseBuilder &b) { return b.iota(b.shape(kS)[0]); });
  cases.add("size", [](CaseBuilder &b) { return b.sizeValue(b.shape(kS)[0]); });
}

static void addElementwise(Cases &cases) {
  for (auto kind : allKinds<UnaryKind>(getMaxEnumValForUnaryKind()))
    cases.add(stringifyEnum(kind), [=](CaseBuilder &b) {
      using enum UnaryKind;
      double low =
          llvm::is_contained({Log, Log1p, Sqrt, Rsqrt}, kind) ? 0.2 : -2;
      return b.unary(kind,
                     kind == Not ? b.booleans({kS, 4}) : b.input({kS, 4}, low));
    });
  for (auto kind : allKinds<BinaryKind>(getMaxEnumValForBinaryKind()))
    cases.add(stringifyEnum(kind), [=](CaseBuilder &b) {
      auto operand = [&](double low) {
        return accepts(kind, b.real) ? b.input({kS, 4}, low)
                                     : b.booleans({kS, 4});
      };
      return b.binary(kind, operand(kind == BinaryKind::Pow ? 0.2 : -2),
                      operand(0.2));
    });
  // Training refuses these by name.
  auto hasGradient = [](LibmKind kind) {
    using enum LibmKind;
    return !llvm::is_contained({Lgamma, J0, J1, Y0, Y1, Nextafter}, kind);
  };
  for (auto kind : llvm::filter_to_vector(
           allKinds<LibmKind>(getMaxEnumValForLibmKind()), hasGradient))
    cases.add(stringifyEnum(kind), [=](CaseBuilder &b) {
      SmallVector<Value> operands{b.add(b.mul(b.input({kS, 4}), 0.1),
                                        kind == LibmKind::Acosh ? 2 : 0.5)};
      if (kind >= LibmKind::Atan2)
        operands.push_back(b.input({kS, 4}));
      return libm(b, kind, operands);
    });
  // At these kinks, a central difference is the gradient that PyTorch chooses.
  cases.add("absOfZero", [](CaseBuilder &b) {
    return b.unary(UnaryKind::Abs, b.exactly(2, {0, -1}));
  });
  cases.add("tiedMax", [](CaseBuilder &b) {
    return b.binary(BinaryKind::Max, b.exactly(2, {1, 2}),
                    b.exactly(2, {1, 0}));
  });
  cases.add("zeroToAPower", [](CaseBuilder &b) {
    return b.binary(BinaryKind::Pow, b.exactly(2, {0, 0}),
                    b.exactly(2, {2, 3}));
  });
  cases.add("powerOfZero", [](CaseBuilder &b) {
    Value x = b.exactly(2, {0, 1});
    return b.binary(BinaryKind::Pow, x, b.splatLike(x, 0));
  });
  cases.add("compare", [](CaseBuilder &b) {
    return b.compare(Predicate::Lt, b.input({kS, 4}), b.input({kS, 4}));
  });
  cases.add("select", [](CaseBuilder &b) {
    return b.select(b.booleans({kS, 4}), b.input({kS, 4}), b.input({kS, 4}));
  });
  cases.add("cast", [](CaseBuilder &b) {
    return b.cast(b.input({kS, 4}), b.getF32Type());
  });
  cases.add("truncation", [](CaseBuilder &b) {
    return b.cast(b.input({kS, 4}), b.getI64Type());
  });
  cases.add("detach", [](CaseBuilder &b) -> Value {
    return DetachOp::create(b, b.input({kS, 4}));
  });
  cases.add("random", [](CaseBuilder &b) -> Value {
    return RandomOp::create(b, b.integers({kS, 4}, 0, 99),
                            b.integers({kS, 4}, 0, 99));
  });
}

static void addViews(Cases &cases) {
  cases.add("reshape", [](CaseBuilder &b) {
    return b.reshape(b.input({kS, 8}), b.shape({kS, 1, 4, 2}));
  });
  cases.add("transpose", [](CaseBuilder &b) {
    return b.transpose(b.input({kS, 4, 2}), {2, 0, 1});
  });
  cases.add("broadcast", [](CaseBuilder &b) {
    return b.broadcast(b.input({1, 4, 1}), b.shape({kS, 4, 2}));
  });
  cases.add("concat", [](CaseBuilder &b) {
    return b.concat({b.input({4, kS}), b.input({4, 2})}, 1);
  });
  for (int64_t step : {1, 3, -1, -2})
    cases.add("slice" + Twine(step < 0 ? "Back" : "") + Twine(std::abs(step)),
              [=](CaseBuilder &b) {
                Size s = b.shape(kS)[0];
                return b.slice(b.input({4, kS}), 1,
                               step < 0 ? s - 2 : b.size(1),
                               ceilDiv(s - 1, std::abs(step)), step);
              });
  cases.add("emptySliceBack", [](CaseBuilder &b) {
    return b.slice(b.input({4, 2}), 1, b.size(-1), floorDiv(b.shape(kS)[0], 9),
                   -2);
  });
  cases.add("slicesThatOverlap", [](CaseBuilder &b) {
    Value x = b.input({4, 8});
    auto columns = [&](int64_t first) {
      return b.slice(x, 1, b.size(first), b.size(2));
    };
    Value corner =
        b.slice(b.slice(x, 0, b.size(1), b.size(1)), 1, b.size(3), b.size(2));
    return b.mul(b.add(b.mul(columns(5), columns(0)), corner),
                 b.sub(columns(2), columns(1)));
  });
  for (auto [width, stride, dilation] :
       {std::tuple(3, 1, 1), {2, 2, 1}, {3, 2, 1}, {2, 3, 2}, {1, 2, 1}})
    cases.add("windows" + Twine(100 * width + 10 * stride + dilation),
              [=](CaseBuilder &b) {
                return b.windows(b.input({2, kS, 2}), 1, b.size(width), stride,
                                 dilation);
              });
  cases.add("windowsOfAnyWidth", [](CaseBuilder &b) {
    return b.windows(b.input({2, 14}), 1, b.shape(kS)[0], 3, 2);
  });
}

static void addIndexing(Cases &cases) {
  cases.add("gather", [](CaseBuilder &b) {
    return b.gather(b.input({2, 5, 4}), b.integers({kS, 2}, -5, 5), 1, true);
  });
  cases.add("gatherByPairs", [](CaseBuilder &b) {
    return b.gather(b.input({5, 7, 2}),
                    {b.integers(4, 0, 5), b.integers(4, 0, 7)}, 0, false);
  });
  cases.add("gatherOneOfEachRow", [](CaseBuilder &b) {
    Value choices = b.integers({4, 1, kS}, -7, 7);
    Value rows = b.iota(shapeOf(choices), 0),
          columns = b.iota(shapeOf(choices), 2);
    return b.gather(b.input({2, 4, 7, kS}), {rows, choices, columns}, 1, true);
  });
  cases.add("gatherAcrossRows", [](CaseBuilder &b) {
    Shape shape = b.shape({4, 4});
    return b.gather(b.input({4, 4}), {b.iota(shape, 1), b.iota(shape, 0)}, 0,
                    false);
  });
  cases.add("tiedEmbedding", [](CaseBuilder &b) {
    Value table = b.input({4, 2});
    return b.matmul(b.gather(table, b.integers({2, kS}, 0, 4), 0, false),
                    b.swapDims(table, 0, 1));
  });
  // There are more updates than places.
  for (bool accumulates : {false, true})
    cases.add(accumulates ? "scatterAdd" : "scatter", [=](CaseBuilder &b) {
      return b.scatter(b.input({2, 4, 2}), b.integers({kS, 2}, -3, 3), 1,
                       b.input({2, kS, 2, 2}), accumulates);
    });
}

static void addReductions(Cases &cases) {
  for (auto kind : allKinds<ReduceKind>(getMaxEnumValForReduceKind()))
    cases.add("reduce_" + stringifyEnum(kind), [=](CaseBuilder &b) {
      return b.reduce(kind, b.input({2, 4, kS}), {0, 2});
    });
  cases.add("productWithZeros", [](CaseBuilder &b) {
    return b.reduce(ReduceKind::Prod, b.exactly({2, 3}, {2, 0, 3, 0, 2, 0}), 1);
  });
  cases.add("tiedMaxima", [](CaseBuilder &b) {
    return b.reduce(ReduceKind::Max, b.exactly(4, {1, 3, 3, 2}), 0);
  });
  cases.add("cumsum",
            [](CaseBuilder &b) { return b.cumsum(b.input({4, kS}), 1); });
  cases.add("matmul", [](CaseBuilder &b) {
    return b.matmul(b.input({2, kS, 4}), b.input({4, 2}));
  });
  cases.add("batchedMatmul", [](CaseBuilder &b) {
    return b.matmul(b.input({2, 2, kS}), b.swapDims(b.input({2, 4, kS}), 1, 2));
  });
}

static void addRouting(Cases &cases) {
  cases.add("argsort", [](CaseBuilder &b) -> Value {
    return ArgsortOp::create(b, b.input({4, kS}), /*descending=*/true);
  });
  // Some rows name no expert.
  cases.add("routedMatmul", [](CaseBuilder &b) -> Value {
    return RoutedMatmulOp::create(b, b.input({kS, 2, 4}), b.input({4, 4, 2}),
                                  b.integers({kS, 2}, -1, 5));
  });
  // One group is empty, and the last row is in none.
  auto ends = [](CaseBuilder &b) {
    return b.constant(b.getI64TensorAttr({1, 1, 4}));
  };
  cases.add("groupedMatmul", [=](CaseBuilder &b) -> Value {
    return GroupedMatmulOp::create(
        b, b.input({5, 4}), b.swapDims(b.input({3, 2, 4}), 1, 2), ends(b));
  });
  cases.add("groupedOuter", [=](CaseBuilder &b) -> Value {
    return GroupedOuterOp::create(b, b.input({4, 5}), b.input({5, 2}), ends(b));
  });
}

static Value attend(CaseBuilder &b, Value bias, Value keep) {
  Value query = b.input({2, 2, 4, 2}), key = b.input({2, kS, 2, 2});
  return AttentionOp::create(b, query, key, b.input({2, kS, 2, 1}),
                             b.broadcast(bias, b.shape({2, 4, 2, kS})), keep,
                             APFloat(0.7), /*zeroesMaskedRows=*/!keep);
}

static void addComposites(Cases &cases) {
  for (auto kind : allKinds<ActivationKind>(getMaxEnumValForActivationKind()))
    cases.add(stringifyEnum(kind), [=](CaseBuilder &b) {
      return b.activation(kind, b.input({kS, 4}));
    });
  cases.add("swiglu", [](CaseBuilder &b) -> Value {
    return SwigluOp::create(b, b.input({kS, 4}), b.input({kS, 4}));
  });
  cases.add("softmax",
            [](CaseBuilder &b) { return b.softmax(b.input({4, kS}), 1); });
  for (bool centered : {false, true})
    cases.add(centered ? "layerNorm" : "rmsNorm", [=](CaseBuilder &b) {
      return b.norm(b.input({4, kS}), 0.1, centered);
    });
  for (bool learns : {false, true})
    cases.add(learns ? "learnedRotary" : "rotary",
              [=](CaseBuilder &b) -> Value {
                auto table = [&] {
                  return learns ? b.input({4, 5})
                                : b.cast(b.integers({4, 5}, -9, 9), b.real);
                };
                return RotaryOp::create(b, b.input({4, 5}), table(), table());
              });
  cases.add("attentionWithBiasAndDropout", [](CaseBuilder &b) {
    return attend(b, b.input({4, 2, kS}),
                  b.cast(b.booleans({2, 4, 2, kS}), b.real));
  });
  cases.add("attentionWithAMaskedRow", [](CaseBuilder &b) {
    Shape shape = b.shape({2, kS});
    Value sees =
        b.compare(Predicate::Lt, b.iota(shape, 1), b.mul(b.iota(shape, 0), 3));
    return attend(
        b, b.select(sees, b.splat(0.0, b.real), b.splat(-INFINITY, b.real)),
        {});
  });
  cases.add("conv", [](CaseBuilder &b) {
    return b.conv(b.input({2, 2, kS, 4}), b.input({2, 2, 3, 2}),
                  {{2, 1}, {1, 2}, {1, 0}, {1, 2}});
  });
  for (int64_t groups : {2, 4})
    cases.add("convInGroups" + Twine(groups), [=](CaseBuilder &b) {
      return b.conv(b.input({2, 4, kS}), b.input({4, 4 / groups, 2}),
                    {{1}, {1}, {1}, {0}, groups});
    });
}

std::vector<OpCase> opCases() {
  Cases cases;
  for (auto addFamily : {addSources, addElementwise, addViews, addIndexing,
                         addReductions, addRouting, addComposites})
    addFamily(cases);
  return cases;
}

} // namespace raddle::test
