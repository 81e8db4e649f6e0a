// Prints diagnostics in terms of the model.

#include "tools/raddle-translate/Diagnostics.h"

#include "dialects/graph/Location.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Process.h"

#include <csignal>
#include <cstdlib>

namespace raddle {

constexpr const char *kClearLine = "\r\033[K";

static void printOnTerminal(const std::string &text) {
  if (llvm::sys::Process::StandardErrIsDisplayed())
    std::fputs(text.c_str(), stderr);
}

void showProgress(const Twine &activity) {
  printOnTerminal((kClearLine + ("raddle: " + activity)).str());
}

void hideProgress() { printOnTerminal(kClearLine); }

ExitStatus refuse(const Twine &cause, ExitStatus status) {
  hideProgress();
  llvm::errs() << "raddle: error: " << cause << "\n";
  return status;
}

static StringRef labelOf(DiagnosticSeverity severity) {
  if (severity == DiagnosticSeverity::Error)
    return "error";
  return severity == DiagnosticSeverity::Warning ? "warning" : "note";
}

static void print(const Diagnostic &diagnostic, StringRef model) {
  hideProgress();
  llvm::errs() << "raddle: " << labelOf(diagnostic.getSeverity()) << ": ";
  std::string place = graph::describeLocation(diagnostic.getLocation());
  std::string cause = diagnostic.str();
  bool namesModel = StringRef(place).starts_with((model + ":").str()) ||
                    StringRef(cause).contains(("'" + model + "'").str());
  if (!namesModel)
    llvm::errs() << model << ": ";
  llvm::errs() << place << (place.empty() ? "" : ": ") << cause << "\n";
  for (const Diagnostic &note : diagnostic.getNotes())
    print(note, model);
}

void printDiagnosticsOf(MLIRContext &context, const std::string &model) {
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [model](Diagnostic &diagnostic) { print(diagnostic, model); });
}

void failWithoutSignals() {
  std::signal(SIGXFSZ, SIG_IGN);
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    std::_Exit(int(refuse(Twine("internal error in LLVM: ") + reason)));
  });
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { throw std::bad_alloc(); });
}

} // namespace raddle
