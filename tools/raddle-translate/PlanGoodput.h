// A training plan's goodput, and the precautions that give it.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PLANGOODPUT_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PLANGOODPUT_H

#include "passes/simulate/FaultCosts.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"

namespace raddle {

class GoodputReport {
public:
  GoodputReport(const simulate::Simulation &step,
                const cluster::Cluster &cluster);

  void print(llvm::raw_ostream &out) const;
  /// Adds attributes to the object that is open.
  void writeJson(llvm::json::OStream &out) const;
  void writeHtml(llvm::raw_ostream &out) const;

private:
  /// Each is a name, and what is recommended.
  std::vector<std::pair<llvm::StringRef, std::string>> listAdvice() const;
  void drawCurve(llvm::raw_ostream &out) const;

  /// With none, there are no precautions.
  std::optional<cluster::FaultModel> model;
  cluster::Precautions precautions;
  double goodput = 1;
};

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PLANGOODPUT_H
