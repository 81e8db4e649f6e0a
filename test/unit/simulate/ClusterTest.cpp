// Reads clusters, and prices their links and their devices' kernels.

#include "passes/simulate/Kernels.h"
#include "passes/simulate/Network.h"

#include <gtest/gtest.h>

namespace raddle::simulate {
namespace {

using cluster::parseCluster;

cluster::NodeType nodesOf(std::string_view text) {
  return parseCluster(text)->nodeTypes.front();
}

TEST(Cluster, ReadsCountsAndNetworks) {
  Result<cluster::Cluster> mixed = parseCluster("a100-80:32@100+h100:16");
  ASSERT_TRUE(mixed.ok());
  EXPECT_EQ(mixed->countDevices(), 48);
  EXPECT_EQ(mixed->nodeTypes[0].betweenNodes.bytesPerSecond, 12.5e9);
  EXPECT_EQ(mixed->nodeTypes[1].device.target, "cuda:sm_90");
  EXPECT_EQ(mixed->scaled(1, 16)->str(), "a100-80:2+h100:1");
  EXPECT_FALSE(mixed->scaled(1, 32));
}

TEST(Cluster, RefusesWhatItCannotRead) {
  for (const char *text : {"", "h100", "h100:", "h100:0", "h100:-8", "h100:8x",
                           "h100:8+", "h9:8", "h100:8@", "h100@4:8",
                           "h100:1048576+h100:1", "h100:99999999999999999999"})
    EXPECT_FALSE(parseCluster(text).ok()) << text;
  EXPECT_NE(parseCluster("h9:8").error().message().find("h200"),
            std::string::npos);
}

TEST(Cluster, ATargetImpliesANominalDevice) {
  EXPECT_EQ(cluster::nominalCluster("cuda:sm_80", 4).str(), "a100-80:4");
  EXPECT_EQ(cluster::nominalCluster("cuda:sm_120", 1).str(), "h100:1");
  EXPECT_EQ(cluster::nominalCluster("cuda-emulated", 2).str(), "cpu:2");
}

TEST(Software, SetsOnlyWhatIsNamed) {
  Result<cluster::Software> software =
      cluster::parseSoftware("attention=stored,overlap=none");
  ASSERT_TRUE(software.ok());
  EXPECT_EQ(software->attention, cluster::Software::Attention::Stored);
  EXPECT_EQ(software->overlap, cluster::Software::Overlap::None);
  EXPECT_EQ(software->kernels, cluster::Software::Kernels::Compiled);
  EXPECT_FALSE(cluster::parseSoftware("overlap=stored").ok());
}

/// As NCCL's benchmarks report an all-reduce, in GB/s.
double busBandwidth(const Group &group, double ranks, double bytes) {
  return 2 * bytes * (ranks - 1) / ranks /
         group.seconds(Collective::AllReduce, bytes) / 1e9;
}

TEST(Network, AgreesWithMeasuredAllReduces) {
  Group node(nodesOf("a100-80:8"), 8, 1), nodes(nodesOf("b200:32"), 32, 1);
  EXPECT_NEAR(busBandwidth(node, 8, 1 << 20), 20, 4);
  EXPECT_NEAR(busBandwidth(node, 8, 1 << 30), 229, 10);
  EXPECT_NEAR(busBandwidth(nodes, 32, 1 << 30), 362, 60);
}

TEST(Network, AGroupHasTheLinksOfItsMembersInANode) {
  cluster::NodeType nodes = nodesOf("h100:64");
  auto seconds = [&](int64_t stride) {
    return Group(nodes, 8, stride).seconds(Collective::AllGather, 1e12);
  };
  EXPECT_NEAR(seconds(8) / seconds(2), 4, 1e-3);
  EXPECT_LT(seconds(1), seconds(2));
}

TEST(Network, ASupernodeIsFasterThanWhatJoinsSupernodes) {
  cluster::NodeType nodes = nodesOf("ascend-910c:768");
  EXPECT_LT(5 * Group(nodes, 2, 8).seconds(Collective::AllToAll, 1e12),
            Group(nodes, 2, 384).seconds(Collective::AllToAll, 1e12));
}

TEST(Kernels, ALargeProductNearsTheBestMeasuredRate) {
  ProductShape shape{1, 8192, 13824, 8192, 2};
  double seconds = productSeconds(nodesOf("a100-80:1").device, shape);
  EXPECT_NEAR(shape.flops() / seconds / 1e12, 271, 10);
}

TEST(Kernels, OneRowTakesAsLongAsReadingTheMatrix) {
  cluster::Device device = nodesOf("h100:1").device;
  EXPECT_NEAR(productSeconds(device, {1, 1, 8192, 8192, 2}) /
                  memorySeconds(device, 2 * 8192 * 8192),
              1, 0.01);
}

TEST(Kernels, AWaveThatIsBarelyBegunCostsMoreThanItsWork) {
  cluster::Device device = nodesOf("a100-80:1").device;
  auto seconds = [&](double rows) {
    return productSeconds(device, {1, rows, 256 * 12, 4096, 2});
  };
  EXPECT_GT(seconds(128 * 9 + 1), 1.1 * seconds(128 * 9));
}

} // namespace
} // namespace raddle::simulate
