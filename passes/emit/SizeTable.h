// Fills the manifest's table of sizes.

#ifndef RADDLE_PASSES_EMIT_SIZETABLE_H
#define RADDLE_PASSES_EMIT_SIZETABLE_H

#include "dialects/graph/Size.h"
#include "runtime/format/Plan.pb.h"

namespace raddle::emit {

/// Equal subexpressions share one entry.
class SizeTable {
public:
  /// `symbols` are all that any size mentions, in the manifest's order.
  SizeTable(format::Manifest &manifest, ArrayRef<Size> symbols)
      : manifest(manifest), symbols(symbols) {}

  /// The index of `size` in `Manifest.sizes`, to which it is added if need be.
  uint32_t indexOf(Size size);
  /// One that is not listed gets an index that the plan's writer refuses.
  uint32_t indexOfSymbol(Size symbol) const {
    return llvm::find(symbols, symbol) - symbols.begin();
  }

private:
  using Kind = format::Size::Kind;

  uint32_t translate(Size size);
  /// Combines the operands of `size`, and its `value` unless that is `neutral`.
  uint32_t combine(Kind kind, Size size, std::optional<int64_t> neutral);
  uint32_t entry(Kind kind, int64_t value, uint32_t lhs = 0, uint32_t rhs = 0);

  format::Manifest &manifest;
  ArrayRef<Size> symbols;
  DenseMap<Size, uint32_t> indices;
  DenseMap<std::tuple<int, int64_t, uint32_t, uint32_t>, uint32_t> entries;
};

} // namespace raddle::emit

#endif // RADDLE_PASSES_EMIT_SIZETABLE_H
