// Cluster files, as people write them and as they get them wrong.

#include "runtime/cluster/ClusterFile.h"

#include <gmock/gmock.h>

namespace raddle::cluster {
namespace {

using testing::HasSubstr;

const std::string kStart = "version: 1\n"
                           "node_types:\n"
                           "  - preset: h100\n"
                           "    nodes: 2\n";

Cluster parse(const std::string &text) {
  Result<Cluster> cluster = parseClusterFile(text, "c.yaml");
  if (!cluster.ok())
    throw std::runtime_error(cluster.error().message());
  return *cluster;
}

std::string refusal(const Result<Cluster> &cluster) {
  return cluster.ok() ? "accepted" : cluster.error().message();
}

std::string refusalOf(const std::string &text) {
  return refusal(parseClusterFile(text, "c.yaml"));
}

std::string printFirst(const Cluster &cluster) {
  return printClusterFile(cluster.nodeTypes.at(0));
}

TEST(ClusterFileTest, TheExampleHasAPresetAndATypeFromScratch) {
  Result<Cluster> cluster = readClusterFile(RADDLE_EXAMPLES "/cluster.yaml");
  ASSERT_EQ(refusal(cluster), "accepted");
  EXPECT_EQ(cluster->str(), "h100:32+a800:32");
  const NodeType &preset = cluster->nodeTypes[0], &own = cluster->nodeTypes[1];
  EXPECT_EQ(preset.betweenNodes.bytesPerSecond, 25e9);
  EXPECT_EQ(preset.inNode.bytesPerSecond, 450e9);
  EXPECT_EQ(preset.device.pricePerHour, 2.5);
  EXPECT_EQ(own.device.memoryBytes, 80 * kGiB);
  EXPECT_EQ(own.device.half.sustained, 260e12);
  EXPECT_DOUBLE_EQ(own.device.f32.sustained, 0.7 * 19.5e12);
  EXPECT_DOUBLE_EQ(own.inNode.latencySeconds, 24e-6);
  EXPECT_DOUBLE_EQ(own.device.failuresPerHour, 0.17 / 8766);
}

TEST(ClusterFileTest, APresetIsTheSameAsOnTheCommandLine) {
  EXPECT_EQ(printFirst(parse(kStart)), printFirst(*parseCluster("h100:16")));
}

TEST(ClusterFileTest, ANewPeakKeepsThePresetsSustainedShare) {
  MatrixRate before = parse(kStart).nodeTypes[0].device.half;
  Cluster after = parse(kStart + "    device: {half: {peak: 494.5 TFLOP/s}}");
  EXPECT_DOUBLE_EQ(after.nodeTypes[0].device.half.sustained,
                   before.sustained / 2);
}

TEST(ClusterFileTest, SupernodesAndSoftwareAreRead) {
  Cluster cluster = parse(kStart + "    devices_per_supernode: 16\n"
                                   "    links:\n"
                                   "      in_supernode: {bandwidth: 1 TB/s}\n"
                                   "software: {Attention: Stored}\n");
  EXPECT_EQ(cluster.nodeTypes[0].devicesPerSupernode, 16);
  EXPECT_EQ(cluster.nodeTypes[0].inSupernode.bytesPerSecond, 1e12);
  EXPECT_EQ(cluster.software.attention, Software::Attention::Stored);
}

TEST(ClusterFileTest, WhatIsPrintedReadsBack) {
  for (const NodeType &preset : presets()) {
    std::string text = printClusterFile(preset);
    EXPECT_THAT(text, HasSubstr("memory_bandwidth: "));
    EXPECT_EQ(printFirst(parse(text)), text);
  }
}

TEST(ClusterFileTest, LineEndsMarksAndLetterCaseDoNotMatter) {
  Cluster cluster = parse("\xEF\xBB\xBFVersion: 1\r\n"
                          "NODE-TYPES:\r\n"
                          "  - Preset: H100 # ours\r\n"
                          "    Nodes: '2'\r\n");
  EXPECT_EQ(printFirst(cluster), printFirst(parse(kStart)));
}

TEST(ClusterFileTest, MistakesAreRefusedAtTheirLine) {
  const std::pair<const char *, const char *> cases[] = {
      {"    device:\n      memroy: 80 GB",
       "c.yaml:6: 'memroy' is not a key here; did you mean 'memory'?"},
      {"    colour: red", "c.yaml:5: 'colour' is not a key here; the choices"},
      {"    Nodes: 3", "c.yaml:5: 'Nodes' is already given on line 4"},
      {"    device:\n      memory: 80", "c.yaml:6: memory: '80' needs a unit"},
      {"    device:\n      memory:\n", "c.yaml:6: memory: expected one value"},
      {"    device: {memory: 0 GB}", "must be more than 0"},
      {"    device: {memory: 1 GB}", "more than 'reserved_memory'"},
      {"    device: {half: {sustained: 2 PFLOP/s}}", "above its 'peak'"},
      {"    device: {target: gpu}", "'target' must be"},
      {"    devices: 16", "c.yaml:3: node_types: give the count as either"},
      {"    devices_per_node: 2.5", "not a whole number"},
      {"    devices_per_node: 1048576", "at most 1048576 devices"},
      {"    devices_per_supernode: 16", "needs 'in_supernode'"},
      {"    links: 400 Gb/s", "c.yaml:5: links: expected lines"},
      {"  - {preset: h10, nodes: 1}", "did you mean 'h100'?"},
      {"  - {name: own, nodes: 1}", "c.yaml:5: node_types: with no preset"},
      {"software:\n  overlpa: none",
       "c.yaml:6: overlpa: 'overlpa=none' is not"},
      {"---\nversion: 1", "c.yaml:6: cannot read the YAML: a second document"},
      {"    device: {memory: 80 GB", "cannot read the YAML"}};
  for (auto [ending, message] : cases)
    EXPECT_THAT(refusalOf(kStart + ending), HasSubstr(message));
}

TEST(ClusterFileTest, TheVersionIsCheckedFirst) {
  EXPECT_THAT(refusalOf("version: 2\nracks: []"),
              HasSubstr("version 1, not 2"));
  EXPECT_THAT(refusalOf("node_types: []"), HasSubstr("'version: 1'"));
}

TEST(ClusterFileTest, SizeAndNestingAreBounded) {
  EXPECT_THAT(refusalOf(std::string(50000, '[')), HasSubstr("too deeply"));
  EXPECT_THAT(refusalOf("version: 1\nnode_types: &a [*a]"),
              HasSubstr("expected lines"));
  for (const char *text : {"", ",", "[],"})
    EXPECT_THAT(refusalOf(text), HasSubstr("c.yaml")) << text;
  EXPECT_THAT(refusal(readClusterFile("/dev/zero")), HasSubstr("too large"));
  EXPECT_THAT(refusal(readClusterFile(RADDLE_EXAMPLES)),
              HasSubstr("Is a directory"));
}

} // namespace
} // namespace raddle::cluster
