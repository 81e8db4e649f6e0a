// Predicts how long one device takes over a kernel, its launch apart.

#ifndef RADDLE_PASSES_SIMULATE_KERNELS_H
#define RADDLE_PASSES_SIMULATE_KERNELS_H

#include "runtime/cluster/Cluster.h"

namespace raddle::simulate {

struct ProductShape {
  double batch, rows, columns, depth;
  double elementBytes;
  /// As in `Product`.
  double quantizedBytes = 0;

  double flops() const { return 2 * batch * rows * columns * depth; }
  /// The products that give the gradients of the operands.
  ProductShape lhsGradient() const {
    return {batch, rows, depth, columns, elementBytes};
  }
  ProductShape rhsGradient() const {
    return {batch, depth, columns, rows, elementBytes};
  }
};

const cluster::MatrixRate &matrixRate(const cluster::Device &device,
                                      double elementBytes);

/// Reading and writing `bytes` in all.
double memorySeconds(const cluster::Device &device, double bytes);

/// A pass over memory that computes as it goes, without matrix instructions.
double sweepSeconds(const cluster::Device &device, double bytes, double flops);

/// Counts whole tiles and whole waves of them, for the best shape of tile.
double productSeconds(const cluster::Device &device, const ProductShape &shape);

/// The forward pass of attention that keeps its scores on the chip. `scores` is
/// its first product, of which the share `unmasked` is needed.
double fusedAttentionSeconds(const cluster::Device &device,
                             const ProductShape &scores, double unmasked);

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_KERNELS_H
