// Collects the operators that a front end cannot import, to name them all at
// once.

#ifndef RADDLE_FRONTEND_COMMON_UNSUPPORTEDOPERATORS_H
#define RADDLE_FRONTEND_COMMON_UNSUPPORTEDOPERATORS_H

#include "dialects/graph/Size.h"

#include "mlir/IR/Location.h"

#include <map>
#include <string>

namespace raddle::frontend {

/// Thrown for a valid use of an operator that cannot be imported. The message
/// completes "it is unsupported because ...", and may end in "; " and a remedy.
/// It is empty for an operator that has no rule.
class Unsupported : public graph::BuildError {
public:
  using BuildError::BuildError;
};

struct UnsupportedOperator {
  std::string name;
  Location first;
  /// Empty if no use of the operator is supported.
  std::string reason;
  std::string remedy;
  int64_t count = 0;

  /// "NAME: 2 uses, first at PLACE, because REASON; REMEDY"
  std::string describe() const;
};

class UnsupportedOperators {
public:
  /// Counts one use. `remedy` serves if the `problem` has none of its own.
  void add(StringRef name, Location location, const Unsupported &problem,
           StringRef remedy);
  bool empty() const { return operators.empty(); }

  /// If there are any, fails. It lists them, by name, in `wanted` if that is
  /// given, and otherwise in one error.
  LogicalResult report(std::vector<UnsupportedOperator> *wanted) const;

private:
  std::map<std::string, UnsupportedOperator> operators;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_UNSUPPORTEDOPERATORS_H
