// A count of elements or bytes, as a function of the ranks that share them.

#ifndef RADDLE_PASSES_SIMULATE_AMOUNT_H
#define RADDLE_PASSES_SIMULATE_AMOUNT_H

#include <array>
#include <cstdint>
#include <vector>

namespace raddle::simulate {

/// The axes of the mesh that split tensors, outermost first.
enum Axis : uint8_t { kMicrobatch, kData, kExpert, kContext, kTensor, kAxes };

/// The parts into which each axis splits. For a rank with an unequal share of
/// the batch, that is the inverse of its share.
using Ranks = std::array<double, kAxes>;

/// A dimension that is dealt out along one axis or more.
struct SplitDim {
  struct Deal {
    Axis axis;
    /// The elements that are never parted.
    double unit;
    bool operator==(const Deal &) const = default;
  };

  double extent;
  /// Outermost first.
  std::vector<Deal> deals;

  /// The busiest rank's fraction.
  double shareOn(const Ranks &ranks) const;
  bool operator==(const SplitDim &) const = default;
};

class Amount {
public:
  Amount() = default;
  /// `whole` in all, of which a rank has its share in each of `dims`.
  Amount(double whole, std::vector<SplitDim> dims = {})
      : terms{{whole, std::move(dims)}} {}

  /// What the busiest rank has.
  double on(const Ranks &ranks) const;

  Amount &operator+=(const Amount &other);
  Amount operator*(double factor) const;

private:
  struct Term {
    double whole;
    std::vector<SplitDim> dims;
  };
  std::vector<Term> terms;
};

} // namespace raddle::simulate

#endif // RADDLE_PASSES_SIMULATE_AMOUNT_H
