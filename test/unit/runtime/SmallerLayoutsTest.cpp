// Tests plans that hold layouts for fewer devices.

#include "runtime/format/Manifest.h"
#include "runtime/format/PlanFile.h"
#include "runtime/format/PlanWriter.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace format;

/// A plan for 4, 3 and 1 devices. They share the first value of a tensor, and
/// each has its own code and its own constant.
class SmallerLayoutsTest : public FolderTest {
protected:
  void SetUp() override {
    PlanWriter writer = take(PlanWriter::create(path("good.plan")));
    Manifest main = layoutFor(4, writer);
    *main.add_smaller_layouts() = layoutFor(3, writer);
    *main.add_smaller_layouts() = layoutFor(1, writer);
    ASSERT_THAT(writer.finish(main), IsOk());
    good = readText(path("good.plan"));
    manifest = take(PlanFile::open(path("good.plan"))).manifest();
  }

  static Manifest layoutFor(int devices, PlanWriter &writer) {
    auto store = [&](const std::string &text) {
      return take(writer.appendBlob(bytesOf(text)));
    };
    Manifest layout;
    layout.add_mesh()->set_extent(devices);
    Program &program = *layout.add_programs();
    for (Hook::Kind kind : {Hook::COMMIT, Hook::CHECKPOINT})
      program.add_steps()->mutable_hook()->set_kind(kind);
    layout.add_sizes()->set_value(8);
    Port &input = *layout.add_inputs();
    input.set_name("x");
    input.set_type(F32);
    input.add_shape(0);
    layout.mutable_cpu_code()->set_blob(store(joinText("code ", devices)));
    Weight &constant = *layout.add_weights();
    constant.set_name(joinText("mask ", devices));
    constant.add_blobs(store(constant.name()));
    layout.add_weights()->add_blobs(store("same"));
    StateTensor &tensor = *layout.mutable_training()->add_tensors();
    tensor.add_names("w");
    tensor.set_type(F32);
    tensor.set_weight(1);
    return layout;
  }

  Result<PlanFile> openWithDamaged(uint32_t blob) {
    std::string contents = good;
    contents[manifest.blobs(static_cast<int>(blob)).offset_bytes()] ^= 2;
    writeText(path("bad.plan"), contents);
    return PlanFile::open(path("bad.plan"));
  }

  std::string good;
  Manifest manifest;
};

TEST_F(SmallerLayoutsTest, EachIsWholeAndOutlivesThePlanThatGaveIt) {
  PlanFile three = take(take(PlanFile::open(path("good.plan"))).layout(3));
  EXPECT_EQ(deviceCount(three.manifest()), 3);
  EXPECT_THAT(validate(three.manifest(), good.size()), IsOk());
  EXPECT_TRUE(std::ranges::equal(three.blob(three.manifest().cpu_code().blob()),
                                 bytesOf(std::string("code 3"))));
  EXPECT_EQ(three.manifest().weights(1).blobs(0), manifest.weights(1).blobs(0));
  EXPECT_EQ(take(three.firstValues("")).size(), 1U);
}

TEST_F(SmallerLayoutsTest, AnyLayoutLeadsToAnyOther) {
  PlanFile one = take(take(PlanFile::open(path("good.plan"))).layout(1));
  EXPECT_THAT(one.deviceCounts(), ElementsAre(4, 3, 1));
  for (int devices : one.deviceCounts())
    EXPECT_EQ(deviceCount(take(one.layout(devices)).manifest()), devices);
  EXPECT_THAT(one.layout(2),
              FailsWith(Code::InvalidArgument,
                        "no layout for 2 device(s), only for 4, 3, 1"));
}

TEST_F(SmallerLayoutsTest, ChecksumsCoverThem) {
  const Manifest &last = manifest.smaller_layouts(1);
  EXPECT_THAT(openWithDamaged(last.cpu_code().blob()),
              FailsWith(Code::Corrupt, "its code"));
  EXPECT_THAT(take(openWithDamaged(last.weights(0).blobs(0))).verifyWeights(),
              FailsWith(Code::Corrupt, "weight 'mask 1'"));
}

TEST_F(SmallerLayoutsTest, InvalidOnesAreRefused) {
  Manifest m;
  auto stopTraining = [](Manifest &layout) {
    layout.clear_training();
    layout.mutable_programs(0)->clear_steps();
  };
  auto last = [&] { return m.mutable_smaller_layouts(1); };
  std::pair<const char *, std::function<void()>> cases[] = {
      {"only a plan that trains", [&] { stopTraining(m); }},
      {"of its own", [&] { last()->add_smaller_layouts(); }},
      {"of its own", [&] { last()->add_blobs(); }},
      {"smaller layout 1: blob 99",
       [&] { last()->mutable_cpu_code()->set_blob(99); }},
      {"it has 3 devices", [&] { last()->mutable_mesh(0)->set_extent(3); }},
      {"optimizer", [&] { stopTraining(*last()); }},
      {"optimizer",
       [&] { last()->mutable_training()->set_optimizer(Training::ADAMW); }},
      {"failure rate is -1",
       [&] { last()->mutable_training()->set_failures_per_hour(-1); }},
      {"state tensors",
       [&] { last()->mutable_training()->mutable_tensors(0)->add_shape(1); }},
      {"inputs", [&] { last()->mutable_sizes(0)->set_value(4); }},
      {"inputs",
       [&] {
         Port &key = *last()->add_inputs();
         key.set_type(I64);
         key.set_setting(Port::RANDOM_KEY);
       }},
      {"--weights", [&] { last()->add_sources()->set_type(F32); }},
      {"target", [&] { last()->mutable_cuda_code()->set_chip("sm_90"); }},
  };
  for (const auto &[complaint, spoil] : cases) {
    m = manifest;
    spoil();
    EXPECT_THAT(validate(m, good.size()), FailsWith(Code::Corrupt, complaint));
  }
}

} // namespace
} // namespace raddle::test
