// Tests writing, reading and validating plans.

#include "runtime/format/PlanFile.h"
#include "runtime/format/Manifest.h"
#include "runtime/format/PlanLayout.h"
#include "test/unit/runtime/TestPlan.h"

namespace raddle::test {
namespace {
using namespace format;

class PlanFileTest : public FolderTest {
protected:
  void SetUp() override {
    writeLookUpPlan(path("good.plan"), /*devices=*/2);
    good = readText(path("good.plan"));
    manifest = take(PlanFile::open(path("good.plan"))).manifest();
  }

  Result<PlanFile> openAs(const std::string &contents) {
    writeText(path("bad.plan"), contents);
    return PlanFile::open(path("bad.plan"));
  }

  Result<PlanFile> openWithFlippedByte(size_t offset) {
    std::string contents = good;
    contents[offset] ^= 2;
    return openAs(contents);
  }

  std::string good;
  Manifest manifest;
};

TEST_F(PlanFileTest, BlobsAreAlignedAndStoredOnce) {
  std::string small = "abc";
  std::string large(kLargeBlobBytes, 'x');
  PlanWriter writer = take(PlanWriter::create(path("m.plan")));
  std::vector<uint32_t> indices;
  for (const std::string &blob : {small, large, small, std::string(), large})
    indices.push_back(take(writer.appendBlob(bytesOf(blob))));
  Manifest empty;
  empty.add_programs();
  ASSERT_THAT(writer.finish(empty), IsOk());
  EXPECT_THAT(indices, ElementsAre(0, 1, 0, 2, 1));

  PlanFile plan = take(PlanFile::open(path("m.plan")));
  EXPECT_TRUE(std::ranges::equal(plan.blob(0), bytesOf(small)));
  EXPECT_TRUE(std::ranges::equal(plan.blob(1), bytesOf(large)));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(plan.blob(0).data()) %
                kBlobAlignmentBytes,
            0U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(plan.blob(1).data()) % kPageBytes, 0U);
}

TEST_F(PlanFileTest, IsReproducible) {
  writeLookUpPlan(path("again.plan"), /*devices=*/2);
  EXPECT_TRUE(readText(path("again.plan")) == good);
}

TEST_F(PlanFileTest, TruncationIsRefusedByName) {
  for (size_t size : {size_t{8}, size_t{47}, good.size() / 2, good.size() - 1})
    EXPECT_THAT(openAs(good.substr(0, size)),
                FailsWith(Code::Corrupt, "bad.plan is truncated"))
        << size;
}

TEST_F(PlanFileTest, ForeignFileIsRefused) {
  EXPECT_THAT(openAs(""),
              FailsWith(Code::Corrupt, "bad.plan is not a Raddle plan"));
  EXPECT_THAT(openAs(std::string(100, 'x')),
              FailsWith(Code::Corrupt, "raddle translate"));
  EXPECT_THAT(PlanFile::open(folder), FailsWith(Code::Io, "a folder"));
  EXPECT_THAT(PlanFile::open(path("absent")), FailsWith(Code::Io, "absent"));
}

TEST_F(PlanFileTest, NewerVersionIsRefused) {
  EXPECT_THAT(openWithFlippedByte(offsetof(PlanHeader, version)),
              FailsWith(Code::Unsupported, "version 3"));
}

TEST_F(PlanFileTest, AnyDamageToTheManifestOrFooterShows) {
  for (size_t offset =
           good.size() - sizeof(PlanFooter) - manifest.ByteSizeLong();
       offset < good.size(); ++offset)
    ASSERT_THAT(openWithFlippedByte(offset),
                FailsWith(Code::Corrupt, "bad.plan"))
        << offset;
}

TEST_F(PlanFileTest, CodeIsCheckedAlwaysAndWeightsOnRequest) {
  auto offsetOf = [&](uint32_t blob) {
    return manifest.blobs(static_cast<int>(blob)).offset_bytes();
  };
  EXPECT_THAT(openWithFlippedByte(offsetOf(manifest.cpu_code().blob())),
              FailsWith(Code::Corrupt, "its code"));
  EXPECT_THAT(take(openWithFlippedByte(offsetOf(manifest.weights(0).blobs(1))))
                  .verifyWeights(),
              FailsWith(Code::Corrupt, "weight 'w0'"));
  EXPECT_THAT(take(openAs(good)).verifyWeights(), IsOk());
}

TEST_F(PlanFileTest, InvalidManifestsAreRefused) {
  Manifest m;
  auto step = [&](int index) {
    return m.mutable_programs(0)->mutable_steps(index);
  };
  std::pair<const char *, std::function<void()>> cases[] = {
      {"symbol 9", [&] { m.mutable_sizes(0)->set_value(9); }},
      {"size 0", [&] { m.mutable_sizes(0)->set_kind(Size::ADD); }},
      {"dimension 1",
       [&] { m.mutable_symbols(0)->mutable_from_input()->set_dim(1); }},
      {"scale of 0",
       [&] { m.mutable_symbols(0)->mutable_from_input()->set_scale(0); }},
      {"size 99", [&] { m.mutable_guards(0)->set_non_negative(99); }},
      {"element type", [&] { m.mutable_outputs(0)->clear_type(); }},
      {"named 'ids'", [&] { m.mutable_inputs(1)->set_name("ids"); }},
      {"0 devices", [&] { m.mutable_mesh(0)->set_extent(0); }},
      {"outside the file",
       [&] { m.mutable_blobs(0)->set_size_bytes(UINT64_MAX); }},
      {"3 blobs for 2", [&] { m.mutable_weights(0)->add_blobs(0); }},
      {"no code", [&] { m.clear_cpu_code(); }},
      {"allocation 1",
       [&] { m.mutable_programs(0)->mutable_allocations(1)->add_rests_on(1); }},
      {"kernel 7", [&] { step(0)->mutable_launch()->set_kernel(7); }},
      {"writes to an input",
       [&] { step(0)->mutable_writes(0)->set_space(Buffer::INPUT); }},
      {"iteration buffer 0",
       [&] { *step(0)->mutable_reads(0) = TestPlan::slot(0); }},
      {"mesh axis 1", [&] { step(1)->mutable_collective()->set_mesh_axis(1); }},
      {"never waited for", [&] { *step(2) = *step(0); }},
      {"no collective", [&] { step(0)->mutable_wait(); }},
      {"no iterations", [&] { step(0)->mutable_repeat(); }},
      {"unknown action", [&] { step(0)->clear_action(); }},
  };
  for (const auto &[complaint, spoil] : cases) {
    m = manifest;
    spoil();
    EXPECT_THAT(validate(m, good.size()), FailsWith(Code::Corrupt, complaint));
  }
}

TEST_F(PlanFileTest, InvalidCudaCodeAndCallsAreRefused) {
  manifest.mutable_cuda_code()->set_chip("sm_100");
  MatmulCall &call = *manifest.mutable_kernels(0)->mutable_matmul();
  for (uint32_t buffer = 0;
       Operand *operand :
       {call.mutable_lhs(), call.mutable_rhs(), call.mutable_result()}) {
    operand->set_buffer(buffer++);
    operand->set_type(F32);
    operand->mutable_shape()->resize(3, 0);
    operand->mutable_strides()->resize(3, 0);
  }
  ASSERT_THAT(validate(manifest, good.size()), IsOk());

  Manifest m;
  auto matmul = [&] { return m.mutable_kernels(0)->mutable_matmul(); };
  std::pair<const char *, std::function<void()>> cases[] = {
      {"chip 'hopper'", [&] { m.mutable_cuda_code()->set_chip("hopper"); }},
      {"blob 8", [&] { m.mutable_cuda_code()->set_ptx(8); }},
      {"blob 9",
       [&] { m.mutable_cuda_code()->mutable_emulated()->set_blob(9); }},
      {"1025 threads", [&] { m.mutable_kernels(1)->set_threads(1025); }},
      {"lacks an operand", [&] { matmul()->clear_rhs(); }},
      {"lacks an operand", [&] { m.mutable_kernels(0)->mutable_attention(); }},
      {"lacks an operand",
       [&] { m.mutable_kernels(0)->mutable_convolution(); }},
      {"1 extents", [&] { *matmul()->mutable_bias() = call.lhs(); }},
      {"size 99", [&] { matmul()->mutable_lhs()->set_strides(2, 99); }},
      {"buffer 3", [&] { matmul()->mutable_rhs()->set_buffer(3); }},
      {"only reads", [&] { matmul()->mutable_result()->set_buffer(1); }},
  };
  for (const auto &[complaint, spoil] : cases) {
    m = manifest;
    spoil();
    EXPECT_THAT(validate(m, good.size()), FailsWith(Code::Corrupt, complaint));
  }
}

TEST_F(PlanFileTest, InvalidManifestIsNeverWritten) {
  TestPlan plan(path("m.plan"));
  plan.output("y", F32, {5});
  EXPECT_THAT(plan.finish(), FailsWith(Code::Internal, "size 5"));
  EXPECT_THAT(listFolder(), ElementsAre("good.plan"));
}

} // namespace
} // namespace raddle::test
