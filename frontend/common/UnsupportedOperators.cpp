// Lists a model's unsupported operators in one error.

#include "frontend/common/UnsupportedOperators.h"

#include "dialects/graph/Location.h"

#include "mlir/IR/Diagnostics.h"

namespace raddle::frontend {

std::string UnsupportedOperator::describe() const {
  std::string text =
      name + ": " + std::to_string(count) + (count == 1 ? " use" : " uses");
  if (std::string place = graph::describeLocation(first); !place.empty())
    text += (count == 1 ? ", at " : ", first at ") + place;
  if (!reason.empty())
    text += ", because " + reason;
  return remedy.empty() ? text : text + "; " + remedy;
}

void UnsupportedOperators::add(StringRef name, Location location,
                               const Unsupported &problem, StringRef remedy) {
  auto [reason, own] = StringRef(problem.what()).split("; ");
  UnsupportedOperator entry{name.str(), location, reason.str(),
                            (own.empty() ? remedy : own).str()};
  ++operators.try_emplace(name.str(), entry).first->second.count;
}

LogicalResult
UnsupportedOperators::report(std::vector<UnsupportedOperator> *wanted) const {
  if (operators.empty())
    return success();
  if (wanted) {
    llvm::append_range(*wanted, llvm::make_second_range(operators));
    return failure();
  }
  MLIRContext *context = operators.begin()->second.first.getContext();
  InFlightDiagnostic error = emitError(UnknownLoc::get(context));
  error << "the model uses " << operators.size() << " unsupported "
        << (operators.size() == 1 ? "operator:" : "operators:");
  for (const auto &[name, uses] : operators)
    error << "\n  " << uses.describe();
  return error;
}

} // namespace raddle::frontend
