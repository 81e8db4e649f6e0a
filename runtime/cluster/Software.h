// The properties of a training stack that decide how well it uses a device.

#ifndef RADDLE_RUNTIME_CLUSTER_SOFTWARE_H
#define RADDLE_RUNTIME_CLUSTER_SOFTWARE_H

#include "runtime/format/Status.h"

#include <string_view>

namespace raddle::cluster {

/// The defaults describe Raddle's own plans. Other values serve to predict
/// other stacks, and so to check the simulator against their published runs.
struct Software {
  enum class Attention : uint8_t {
    Fused,      ///< Scores stay on the chip, and masked tiles are skipped.
    EarlyFused, ///< The same, by a kernel that is not tuned to the chip.
    Stored,     ///< Scores go through memory, and are kept.
    Recomputed, ///< They go through memory, again in the backward pass.
  };
  enum class Kernels : uint8_t {
    Compiled, ///< Operations are fused, and the host is out of the way.
    Eager,    ///< An interpreter launches a kernel for each operation.
  };
  /// What communication runs while the device computes.
  enum class Overlap : uint8_t {
    None,
    Data, ///< Weights, gradients, and transfers between stages.
    All,  ///< Also the collectives of tensor parallelism.
  };
  enum class Gradients : uint8_t { F32, Half };
  /// What `recompute=selective` keeps.
  enum class Selective : uint8_t { EveryProduct, AlternateProducts };
  /// How `cp` deals out positions. Under a causal mask, later ones cost more.
  enum class Context : uint8_t { Contiguous, Balanced };
  /// How the ranks of `tp` send the next stage a tensor that they all hold.
  enum class Transfers : uint8_t { Whole, Scattered };

  Attention attention = Attention::Fused;
  Kernels kernels = Kernels::Compiled;
  Overlap overlap = Overlap::Data;
  /// The type in which they are reduced.
  Gradients gradients = Gradients::F32;
  Selective selective = Selective::EveryProduct;
  Context context = Context::Contiguous;
  Transfers transfers = Transfers::Whole;
};

/// Reads the value of `--software`, such as "attention=stored,overlap=none".
/// What it does not name stays as in `software`.
Result<Software> parseSoftware(std::string_view text, Software software = {});

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_SOFTWARE_H
