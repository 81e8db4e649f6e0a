// Lists a model's unsupported operators in one error.

#include "frontend/common/UnsupportedOperators.h"

#include "dialects/graph/Location.h"

#include "mlir/IR/Diagnostics.h"

namespace raddle::frontend {

void UnsupportedOperators::add(StringRef name, Location location,
                               StringRef reason) {
  ++operators.try_emplace(name.str(), Uses{location, reason.str()})
        .first->second.count;
}

LogicalResult UnsupportedOperators::report(StringRef remedy) const {
  if (operators.empty())
    return success();
  MLIRContext *context = operators.begin()->second.first.getContext();
  InFlightDiagnostic error = emitError(UnknownLoc::get(context));
  error << "the model uses " << operators.size() << " unsupported "
        << (operators.size() == 1 ? "operator" : "operators") << ":\n";
  for (const auto &[name, uses] : operators) {
    error << "  " << name << ": " << uses.count
          << (uses.count == 1 ? " use" : " uses");
    if (std::string place = graph::describeLocation(uses.first); !place.empty())
      error << (uses.count == 1 ? ", at " : ", first at ") << place;
    if (!uses.reason.empty())
      error << ", because " << uses.reason;
    error << "\n";
  }
  return error << remedy.str();
}

} // namespace raddle::frontend
