// Collects the operators that a front end cannot import, to name them all at
// once.

#ifndef RADDLE_FRONTEND_COMMON_UNSUPPORTEDOPERATORS_H
#define RADDLE_FRONTEND_COMMON_UNSUPPORTEDOPERATORS_H

#include "dialects/graph/Types.h"

#include "mlir/IR/Location.h"

#include <map>
#include <string>

namespace raddle::frontend {

class UnsupportedOperators {
public:
  /// Counts one use. `reason` completes "it is unsupported because ...".
  void add(StringRef name, Location location, StringRef reason = "");
  bool empty() const { return operators.empty(); }

  /// If there are any, emits one error that lists them by name, with their
  /// counts and first locations, and that ends in `remedy`; and fails.
  LogicalResult report(StringRef remedy) const;

private:
  struct Uses {
    Location first;
    std::string reason;
    int64_t count = 0;
  };
  std::map<std::string, Uses> operators;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_UNSUPPORTEDOPERATORS_H
