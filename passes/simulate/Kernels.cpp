// Predicts how long one device takes over a kernel, its launch apart.

#include "passes/simulate/Kernels.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulate {

using cluster::Device;

namespace {

/// A smaller tile wastes less at the edges, but reuses less of what it loads.
struct TileChoice {
  double rowShare, columnShare, efficiency;
};
constexpr TileChoice kTileChoices[] = {
    {1, 1, 1}, {1, 0.5, 0.93}, {0.5, 0.5, 0.75}, {0.5, 0.25, 0.55}};

/// Starting and ending a tile of queries costs as much as so many tiles of
/// keys.
constexpr double kAttentionOverheadTiles = 2;
/// Work on scores, such as exponentials, costs as much as this much head size.
constexpr double kSoftmaxDepth = 12;

} // namespace

const cluster::MatrixRate &matrixRate(const Device &device,
                                      double elementBytes) {
  if (elementBytes > 2)
    return device.f32;
  return elementBytes > 1 ? device.half : device.fp8;
}

double memorySeconds(const Device &device, double bytes) {
  return bytes / (device.memoryBytesPerSecond * device.memoryEfficiency);
}

double sweepSeconds(const Device &device, double bytes, double flops) {
  // The rate counts a multiplication and an addition as two, and few pair up.
  return std::max(memorySeconds(device, bytes),
                  2 * flops / device.f32.sustained);
}

double productSeconds(const Device &device, const ProductShape &shape) {
  auto [batch, rows, columns, depth, elementBytes, quantizedBytes] = shape;
  auto processors = double(device.processors);
  double leastWork = INFINITY;
  for (const TileChoice &choice : kTileChoices) {
    double tileRows = double(device.tileRows) * choice.rowShare;
    double tileColumns = double(device.tileColumns) * choice.columnShare;
    double tiles =
        batch * std::ceil(rows / tileRows) * std::ceil(columns / tileColumns);
    // Few tiles fill the device if each takes a part of the sum.
    for (double parts : {1, 2, 4, 8}) {
      double waves = std::ceil(tiles * parts / processors);
      double steps = depth / parts + device.tileOverheadDepth;
      leastWork = std::min(leastWork, waves * 2 * tileRows * tileColumns *
                                          steps / choice.efficiency);
    }
  }
  double rhsBytes = quantizedBytes > 0 ? quantizedBytes : elementBytes;
  double bytes = batch * (rows * (depth + columns) * elementBytes +
                          depth * columns * rhsBytes);
  return std::max(leastWork * processors /
                      matrixRate(device, elementBytes).sustained,
                  memorySeconds(device, bytes));
}

double fusedAttentionSeconds(const Device &device, const ProductShape &scores,
                             double unmasked) {
  auto tile = double(device.tileRows);
  double tiles = scores.batch * std::ceil(scores.rows / tile);
  double keys = scores.columns * unmasked + kAttentionOverheadTiles * tile;
  // The efficiency is that of the usual head.
  constexpr double kUsualHead = 128;
  double depth = (scores.depth + kSoftmaxDepth) * kUsualHead /
                 (kUsualHead + kSoftmaxDepth);
  double flops =
      4 * std::max(tiles, double(device.processors)) * tile * keys * depth;
  return flops / (matrixRate(device, scores.elementBytes).sustained *
                  device.attentionEfficiency);
}

} // namespace raddle::simulate
