// Plans that make their weights from safetensors files when they are loaded.

#include "raddle/raddle.h"
#include "runtime/format/PlanFile.h"
#include "runtime/job/Session.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;
using runtime::Session;

WeightRecipe operation(WeightRecipe::Kind kind, const Shape &shape,
                       const std::vector<WeightRecipe> &operands = {}) {
  WeightRecipe recipe;
  recipe.set_kind(kind);
  recipe.set_type(F32);
  recipe.mutable_shape()->Assign(shape.begin(), shape.end());
  recipe.mutable_operands()->Assign(operands.begin(), operands.end());
  return recipe;
}

class WeightlessTest : public FolderTest {
protected:
  using Change = std::function<void(Manifest &, WeightRecipe &)>;

  /// `y = table[ids]`, summed over the devices. The table on rank r is [9]
  /// followed by every second element, from r on, of the source "w" (f32[4]).
  Status writePlan(int devices = 1, Target target = Target::Cpu,
                   const Change &change = {}) {
    TestPlan plan(path("plan"), {devices}, target);
    Source &source = *plan.manifest.add_sources();
    source.set_name("w");
    source.add_tied_names("tied");
    source.set_type(F32);
    source.add_shape(4);

    Buffer table = plan.floats({9});
    Weight &weight = *plan.manifest.mutable_weights(0);
    WeightRecipe nine = operation(WeightRecipe::BLOB, {1});
    nine.set_index(weight.blobs(0));
    weight.clear_blobs();
    for (int rank = 0; rank < devices; ++rank) {
      WeightRecipe part = operation(WeightRecipe::SLICE, {2},
                                    {operation(WeightRecipe::SOURCE, {4})});
      part.set_start(rank);
      part.set_step(2);
      *weight.add_recipes() =
          operation(WeightRecipe::CONCAT, {3}, {nine, part});
    }

    uint32_t three = plan.constant(3);
    Buffer found = plan.allocate(three);
    plan.launch("lookUp", three, {table, plan.input("ids", I64, {three})},
                found);
    plan.collective(Collective::ALL_REDUCE, 0, three, found,
                    plan.output("y", F32, {three}));
    if (change)
      change(plan.manifest, *weight.mutable_recipes(0));
    return plan.finish();
  }

  std::string save(const std::string &name,
                   const std::vector<Tensor> &tensors) {
    EXPECT_THAT(writeTensors(path(name), tensors), IsOk());
    return path(name);
  }

  Result<std::vector<float>> run(const std::string &weights) {
    RADDLE_ASSIGN(auto session,
                  Session::open(path("plan"), {.weightsPath = weights}));
    std::vector<Tensor> inputs = {
        {"ids", I64, {3}, std::vector<int64_t>{0, 1, 2}}};
    RADDLE_ASSIGN(auto outputs, session->run(viewsOf(inputs)));
    return valuesOf<float>(outputs[0].bytes);
  }

  Tensor w{"w", {1, 2, 3, 4}};
};

class WeightlessTargetTest : public WeightlessTest,
                             public testing::WithParamInterface<Target> {
  void SetUp() override { requireTarget(GetParam()); }
};
INSTANTIATE_TEST_SUITE_P(, WeightlessTargetTest,
                         testing::Values(Target::Cpu, Target::EmulatedCuda),
                         testing::PrintToStringParamName());

TEST_P(WeightlessTargetTest, EachRankRunsItsOwnRecipe) {
  ASSERT_THAT(writePlan(1, GetParam()), IsOk());
  EXPECT_THAT(take(run(save("w", {w}))), ElementsAre(9, 1, 3));
  ASSERT_THAT(writePlan(2, GetParam()), IsOk());
  EXPECT_THAT(take(run(path("w"))), ElementsAre(18, 3, 7));
}

TEST_F(WeightlessTest, TiedNamesAndOtherFloatTypesServe) {
  ASSERT_THAT(writePlan(), IsOk());
  Tensor tied("tied", F64, {4}, std::vector<double>{5, 6, 7, 8});
  EXPECT_THAT(take(run(save("w", {tied}))), ElementsAre(9, 5, 7));
  EXPECT_THAT(take(run(save("w", {tied, w}))), ElementsAre(9, 1, 3));
}

TEST_F(WeightlessTest, AFolderHasEachTensorOnce) {
  ASSERT_THAT(writePlan(), IsOk());
  EXPECT_THAT(run(folder),
              FailsWith(Code::InvalidArgument, "has no .safetensors file"));
  save("1.safetensors", {{"other", {0}}});
  save("2.safetensors", {w});
  EXPECT_THAT(take(run(folder)), ElementsAre(9, 1, 3));
  save("3.safetensors", {w});
  EXPECT_THAT(run(folder), FailsWith(Code::InvalidArgument, "'w' is in both"));
}

TEST_F(WeightlessTest, WeightsThatDoNotFitAreRefusedByName) {
  for (int devices : {1, 2}) {
    ASSERT_THAT(writePlan(devices), IsOk());
    EXPECT_THAT(run(""), FailsWith(Code::InvalidArgument, "is weightless"));
    EXPECT_THAT(
        run(save("w", {{"other", {0}}})),
        FailsWith(Code::InvalidArgument, "'w' or 'tied' (f32[4]) is missing"));
    EXPECT_THAT(run(save("w", {{"w", {1, 2}}})),
                FailsWith(Code::InvalidArgument, "'w' is f32[2], not f32[4]"));
    EXPECT_THAT(run(save("w", {{"w", I32, {4}, std::vector<int32_t>(4)}})),
                FailsWith(Code::InvalidArgument, "'w' is i32[4], not f32[4]"));
    writeLookUpPlan(path("plan"), devices);
    EXPECT_THAT(run(path("w")),
                FailsWith(Code::InvalidArgument, "has its own weights"));
  }
}

TEST_F(WeightlessTest, InvalidRecipesAreRefused) {
  auto expectRefusal = [&](const char *message, const Change &change) {
    EXPECT_THAT(writePlan(1, Target::Cpu, change),
                FailsWith(Code::Internal, message));
  };
  expectRefusal("source 0 is used", [](Manifest &manifest, WeightRecipe &) {
    manifest.clear_sources();
  });
  expectRefusal("but states f32[4]", [](Manifest &manifest, WeightRecipe &) {
    manifest.mutable_sources(0)->set_shape(0, 5);
  });
  expectRefusal("both blobs and", [](Manifest &manifest, WeightRecipe &) {
    manifest.mutable_weights(0)->add_blobs(0);
  });
  expectRefusal("another size", [](Manifest &, WeightRecipe &recipe) {
    recipe.mutable_operands(0)->set_shape(0, 2);
  });
  expectRefusal("must lie within", [](Manifest &, WeightRecipe &recipe) {
    recipe.mutable_operands(1)->set_start(2);
  });
  expectRefusal("0 operands", [](Manifest &, WeightRecipe &recipe) {
    recipe.mutable_operands(1)->clear_operands();
  });
}

TEST_F(WeightlessTest, AnIdentityRecipeMapsTheFile) {
  auto takeWhole = [](Manifest &, WeightRecipe &recipe) {
    recipe = operation(WeightRecipe::SOURCE, {4});
  };
  ASSERT_THAT(writePlan(1, Target::Cpu, takeWhole), IsOk());
  PlanFile plan = take(PlanFile::open(path("plan")));
  RankWeights weights = take(plan.weights(0, save("w", {w})));
  StridedTensor tensor = take(weights.recipes[0].materialize());
  EXPECT_NE(tensor.file, nullptr);
  EXPECT_THAT(valuesOf<float>(tensor.footprint()), ElementsAre(1, 2, 3, 4));
}

TEST_F(WeightlessTest, WeightsWithOneBlobAreMadeOnce) {
  TestPlan written(path("plan"));
  for (float value : {1, 2, 1})
    written.floats({value});
  ASSERT_THAT(written.finish(), IsOk());
  PlanFile plan = take(PlanFile::open(path("plan")));
  EXPECT_THAT(take(plan.weights(0, "")).indices, ElementsAre(0, 1, 0));
}

TEST_F(WeightlessTest, TheCApiTakesWeights) {
  ASSERT_THAT(writePlan(), IsOk());
  raddle_session *session = nullptr;
  EXPECT_EQ(raddle_open(path("plan").c_str(), nullptr, &session),
            RADDLE_INVALID_ARGUMENT);
  std::string weights = save("w", {w});
  raddle_options options = {.struct_size = sizeof(options),
                            .weights = weights.c_str()};
  EXPECT_EQ(raddle_open(path("plan").c_str(), &options, &session), RADDLE_OK);
  raddle_close(session);
}

} // namespace
} // namespace raddle::test
