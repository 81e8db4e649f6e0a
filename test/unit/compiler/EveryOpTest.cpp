// Holds each graph operation's gradient to finite differences, and each of its
// legal layouts to the unsharded result and gradient.

#include "dialects/dist/Layout.h"
#include "dialects/graph/CacheOps.h"
#include "dialects/graph/ControlOps.h"
#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/Generation.h"
#include "dialects/graph/TrainingOps.h"
#include "dialects/graph/gradients/Adjoints.h"
#include "dialects/plan/Routines.h"
#include "passes/autodiff/Passes.h"
#include "passes/partition/Passes.h"
#include "passes/raise/Passes.h"
#include "test/unit/compiler/OpCases.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <set>

namespace raddle::test {
namespace {
using namespace graph;
using dist::Layout, dist::OpLayout;

/// Extents of 5 leave the last rank short, and those of 4 or 2 leave it empty.
constexpr int64_t kRanks = 3;

MLIRContext *context() {
  static MLIRContext *shared = [] {
    DialectRegistry registry;
    registry.insert<GraphDialect, dist::DistDialect, plan::PlanDialect,
                    func::FuncDialect>();
    registerGradients(registry);
    registerCollectiveGradients(registry);
    static MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    context.loadAllAvailableDialects();
    return &context;
  }();
  return shared;
}

/// A case as one layer, whose loss is its result times uneven weights.
struct Program {
  explicit Program(const OpCase &opCase,
                   Type real = Float64Type::get(context()))
      : module(parseSourceString<ModuleOp>("func.func @chunk() { return }",
                                           context())),
        function(*module->getOps<func::FuncOp>().begin()), b(function, real) {
    plan::LayerOp::create(b);
    Value result = opCase.build(b);
    subject = result.getDefiningOp();
    plan::LayerOp::create(b);
    Value count = b.cast(b.iota(typeOf(result).getNumElements()), real);
    Value weights = b.add(b.unary(UnaryKind::Sin, count), 0.3);
    plan::LossOp::create(
        b, b.mul(b.cast(result, real), b.reshape(weights, shapeOf(result))));
  }

  void runPasses(function_ref<void(PassManager &)> addPasses) {
    PassManager passes(context(), ModuleOp::getOperationName(),
                       PassManager::Nesting::Implicit);
    addPasses(passes);
    if (failed(verify(*module)) || failed(passes.run(*module)))
      throw std::runtime_error("cannot compile " + debugString(*module));
  }

  void decompose() {
    runPasses([](PassManager &passes) {
      passes.addPass(createDecomposePass({.attention = true}));
    });
  }

  void differentiate(const std::string &recompute = "none") {
    runPasses([&](PassManager &passes) {
      passes.addPass(createDifferentiatePass({.recompute = recompute}));
      passes.addPass(createDecomposePass({.attention = true}));
      passes.addPass(createSimplifyPass());
    });
  }

  /// Has the subject run in `layout`, between replicated tensors.
  void shard(const OpLayout &layout) {
    (*module)->setAttr(
        dist::kMeshAttr,
        parseAttribute("#dist.mesh<tp = " + std::to_string(kRanks) + ">",
                       context()));
    b.setInsertionPoint(subject);
    for (auto [operand, wanted] :
         llvm::zip_equal(subject->getOpOperands(), layout.operands))
      operand.set(wanted.isPartial() ? intoTerms(operand.get())
                                     : reshard(operand.get(), wanted));
    Value result = subject->getResult(0);
    assign(result, layout.result);
    b.setInsertionPointAfter(subject);
    Value whole = reshard(result, {});
    if (whole != result)
      result.replaceAllUsesExcept(whole, whole.getDefiningOp());
    runPasses([](PassManager &passes) {
      buildShardPipeline(passes);
      passes.addPass(createLowerToRankPass());
    });
  }

  std::vector<RankResult> run(int64_t ranks = 1) {
    return interpret(function, b.variables, ranks);
  }

  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  CaseBuilder b;
  Operation *subject;

private:
  Value assign(Value tensor, Layout layout) {
    tensor.setType(
        dist::withLayout(tensor.getType(), b.getStringAttr("tp"), layout));
    return tensor;
  }

  Value reshard(Value tensor, Layout layout) {
    if (dist::layoutOf(tensor.getType(), b.getStringAttr("tp")) == layout)
      return tensor;
    return assign(dist::ReshardOp::create(b, tensor.getType(), tensor, "tp"),
                  layout);
  }

  /// A partial sum to which every rank gives something, of either sign.
  Value intoTerms(Value tensor) {
    Shape column(typeOf(tensor).getRank() + 1, b.size(1));
    column.front() = b.size(kRanks);
    Value shares =
        b.reshape(b.constant(b.getI64TensorAttr({2, -4, 3})), column);
    Value terms = reshard(b.mul(b.cast(shares, elementTypeOf(tensor)), tensor),
                          {Layout::Split, 0, b.size(kRanks)});
    Value sum =
        assign(b.reduce(ReduceKind::Sum, terms, 0), {Layout::PartialSum});
    return assign(b.squeeze(sum, 0), {Layout::PartialSum});
  }
};

void expectClose(const Elements &actual, const Elements &expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], 1e-6 * (1 + std::abs(expected[i])))
        << "at element " << i;
}

/// The gradient of the sum of all the ranks' losses, by central differences.
Variables measureGradients(Program &program, int64_t ranks = 1) {
  constexpr double kStep = 1e-7;
  auto totalLoss = [&] {
    double total = 0;
    for (const RankResult &rank : program.run(ranks))
      total += std::reduce(rank.loss.begin(), rank.loss.end());
    return total;
  };
  bool isDetached = isa<DetachOp>(program.subject);
  program.decompose();
  Variables gradients;
  for (auto variable : program.module->getOps<plan::VariableOp>()) {
    if (!variable.getTrains())
      continue;
    std::string name = variable.getSymName().str();
    for (double &element : program.b.variables[name]) {
      double centre = std::exchange(element, element + kStep);
      double above = totalLoss();
      element = centre - kStep;
      double slope = (above - totalLoss()) / (2 * kStep);
      element = centre;
      gradients[name].push_back(isDetached ? 0 : slope);
    }
  }
  return gradients;
}

/// A variable that gets no gradient has one of zeros.
void expectGradients(const std::vector<RankResult> &ranks, double scale,
                     const Variables &expected) {
  for (const auto &[name, gradient] : expected) {
    SCOPED_TRACE("the gradient of " + name);
    Elements sum(gradient.size());
    for (const RankResult &rank : ranks)
      if (rank.gradients.contains(name))
        for (auto [i, term] : llvm::enumerate(rank.gradients.at(name)))
          sum.at(i) += scale * term;
    expectClose(sum, gradient);
  }
}

/// Each factor split into elements and into pairs, and each partial sum.
SmallVector<OpLayout> legalLayouts(Operation *op) {
  dist::LayoutRules rules(op);
  SmallVector<OpLayout> layouts(rules.passPartialSums());
  for (auto [number, factor] : llvm::enumerate(rules.getSignature().factors))
    for (Size units : {factor.extent, floorDiv(factor.extent, 2)})
      if (std::optional<OpLayout> layout = rules.split(number, units, kRanks);
          layout && !units.is(1))
        layouts.push_back(*layout);
  return layouts;
}

class EveryOpTest : public testing::TestWithParam<size_t> {
public:
  static inline const std::vector<OpCase> kCases = opCases();
  const OpCase &opCase = kCases[GetParam()];
};

TEST_P(EveryOpTest, GradientMatchesFiniteDifferences) {
  Program forward(opCase);
  Variables expected = measureGradients(forward);
  for (const char *recompute : {"none", "selective", "full"}) {
    SCOPED_TRACE(recompute);
    Program program(opCase);
    program.differentiate(recompute);
    expectGradients(program.run(), 1, expected);
  }
}

TEST_P(EveryOpTest, HalfPrecisionHasTheSameGradients) {
  Program wide(opCase), half(opCase, BFloat16Type::get(context()));
  auto countGradients = [](Program &program) {
    program.differentiate();
    return llvm::range_size(program.function.getOps<plan::GradientOp>());
  };
  EXPECT_EQ(countGradients(half), countGradients(wide));
}

TEST_P(EveryOpTest, EachLayoutMatchesOneDevice) {
  Program whole(opCase);
  SmallVector<OpLayout> layouts = legalLayouts(whole.subject);
  whole.differentiate();
  RankResult expected = whole.run().front();
  for (const OpLayout &layout : layouts) {
    Program program(opCase);
    program.shard(layout);
    SCOPED_TRACE(debugString(*program.module));
    program.differentiate();
    std::vector<RankResult> ranks = program.run(kRanks);
    for (const RankResult &rank : ranks)
      expectClose(rank.loss, expected.loss);
    // Each rank has the whole loss.
    expectGradients(ranks, 1.0 / kRanks, expected.gradients);
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryOpTest,
                         testing::Range<size_t>(0, EveryOpTest::kCases.size()),
                         [](const auto &info) {
                           return EveryOpTest::kCases[info.param].name;
                         });

TEST(OpCasesTest, EveryRegisteredOpHasACase) {
  // One has no result, and the other is only built after sharding and
  // differentiation.
  std::set<StringRef> covered = {RequireOp::getOperationName(),
                                 AttentionGradientOp::getOperationName()};
  // These have no gradient, and the tests of generation hold them to PyTorch.
  covered.insert(
      {CacheWriteOp::getOperationName(), CachedAttentionOp::getOperationName(),
       PagedAttentionOp::getOperationName(),
       AttentionPartsOp::getOperationName(), MergePartsOp::getOperationName()});
  // These run only in a whole plan, which the end-to-end tests hold to PyTorch.
  covered.insert({IfOp::getOperationName(), LoopOp::getOperationName(),
                  BindOp::getOperationName(), CustomOp::getOperationName(),
                  BitcastOp::getOperationName()});
  for (const OpCase &opCase : EveryOpTest::kCases)
    covered.insert(Program(opCase).subject->getName().getStringRef());
  for (RegisteredOperationName name :
       context()->getRegisteredOperationsByDialect("graph"))
    EXPECT_TRUE(covered.contains(name.getStringRef()))
        << name.getStringRef().str() << " has no case in OpCases.cpp";
}

TEST(AllToAllTest, RowsThatWereSentGetTheirGradients) {
  auto build = [](CaseBuilder &b) {
    Value rank = b.sizeValue(indexSize("rank", b.size(kRanks)));
    auto exchange = [&](Value tensor, Value counts) -> Value {
      auto op = plan::CollectiveOp::create(
          b, tensor.getType(), plan::CollectiveKind::AllToAll, tensor, counts,
          "ep", false, false, IntegerAttr(), Size());
      return op;
    };
    Value rows =
        b.mul(b.input({kRanks, 4, 2}), b.add(b.cast(rank, b.real), 1.0));
    Value counts = b.add(b.constant(b.getI64TensorAttr({2, 0, 1})), rank);
    Value arrived = exchange(b.reshape(counts, b.shape({kRanks, 1, 1})), {});
    Value isSent = b.compare(Predicate::Lt, b.iota(shapeOf(rows), 1), arrived);
    return b.select(isSent, exchange(rows, counts), b.splat(0.0, b.real));
  };
  Program forward({"", build}), program({"", build});
  program.differentiate();
  expectGradients(program.run(kRanks), 1, measureGradients(forward, kRanks));
}

} // namespace
} // namespace raddle::test
