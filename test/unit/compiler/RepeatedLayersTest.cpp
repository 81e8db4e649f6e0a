// Finds repeated layers, and gives the search each of them once.

#include "passes/search/RepeatedLayers.h"
#include "dialects/graph/Builder.h"
#include "passes/search/LayoutGraph.h"

#include <gtest/gtest.h>

namespace raddle {
namespace {

class RepeatedLayersTest : public testing::Test {
protected:
  static constexpr size_t kOpsPerLayer = 18;

  RepeatedLayersTest() {
    context.loadDialect<func::FuncDialect, graph::GraphDialect>();
    function = func::FuncOp::create(b.getLoc(), "main",
                                    b.getFunctionType(matrix(8, 8), {}));
    b.setInsertionPointToStart((*function).addEntryBlock());
    stream = (*function).getArgument(0);
    stream = project(b.softmax(stream, -1), 8, 8);
  }

  Type matrix(int64_t rows, int64_t columns) {
    return graph::TensorType::get({b.size(rows), b.size(columns)},
                                  b.getF32Type());
  }

  Value project(Value input, int64_t rows, int64_t columns) {
    std::string name = "w" + std::to_string(weights++);
    return b.matmul(input, graph::WeightOp::create(
                               b, matrix(rows, columns), name, "file",
                               weights * 4096, ArrayRef<int64_t>{columns, 1}));
  }

  /// Adds a residual layer, and returns its last operation.
  Operation *addLayer(int64_t width, bool skipsNorm = true) {
    Value normed = b.norm(stream, 1e-5, /*centered=*/false);
    Value hidden = project(normed, 8, width);
    for (int step = 0; step < 14; ++step)
      hidden = b.mul(hidden, 2.0);
    stream = b.add(project(hidden, width, 8), skipsNorm ? stream : normed);
    return stream.getDefiningOp();
  }

  RepeatedLayers find() { return {*function, Roles(*function)}; }
  size_t nodesToSolve() {
    return LayoutGraph(*function, Roles(*function), /*isTraining=*/false)
        .getNodes()
        .size();
  }

  MLIRContext context;
  graph::Builder b{UnknownLoc::get(&context), &context};
  OwningOpRef<func::FuncOp> function;
  Value stream;
  int64_t weights = 0;
};

TEST_F(RepeatedLayersTest, LayersRepeatWhateverTheirWeights) {
  Operation *first = addLayer(16);
  addLayer(16);
  Operation *last = addLayer(16);

  RepeatedLayers layers = find();

  ASSERT_EQ(layers.getRuns().size(), 1U);
  EXPECT_EQ(layers.getRuns()[0].layers, 3U);
  EXPECT_EQ(layers.getRuns()[0].opsPerLayer, kOpsPerLayer);
  EXPECT_EQ(layers.representativeOf(last), first);
}

TEST_F(RepeatedLayersTest, EachStackIsARun) {
  for (int64_t width : {16, 16, 16, 32, 32, 32})
    addLayer(width);
  EXPECT_EQ(find().getRuns().size(), 2U);
}

TEST_F(RepeatedLayersTest, AlternatingLayersRepeatInPairs) {
  for (int layer = 0; layer < 6; ++layer)
    addLayer(layer % 2 ? 16 : 32);

  RepeatedLayers layers = find();

  ASSERT_EQ(layers.getRuns().size(), 1U);
  EXPECT_EQ(layers.getRuns()[0].opsPerLayer, 2 * kOpsPerLayer);
}

TEST_F(RepeatedLayersTest, OtherWiringIsAnotherLayer) {
  addLayer(16, /*skipsNorm=*/false);
  addLayer(16, /*skipsNorm=*/true);
  EXPECT_TRUE(find().getRuns().empty());
}

TEST_F(RepeatedLayersTest, TheSearchDoesNotGrowWithDepth) {
  addLayer(16);
  size_t shallow = nodesToSolve();
  for (int layer = 1; layer < 500; ++layer)
    addLayer(16);
  EXPECT_EQ(nodesToSolve(), shallow);
}

} // namespace
} // namespace raddle
