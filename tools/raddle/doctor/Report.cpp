// Prints the findings as text or as JSON.

#include "tools/raddle/doctor/Report.h"

#include "tools/raddle/Json.h"

#include <iomanip>
#include <iostream>

namespace raddle::cli {

static const char *nameOf(Verdict verdict) {
  return verdict == Verdict::Ok        ? "ok"
         : verdict == Verdict::Warning ? "warning"
                                       : "failure";
}

void Report::add(Verdict verdict, const std::string &name,
                 const std::string &detail, const std::string &remedy) {
  const Finding &finding = findings.emplace_back(
      verdict, name, detail, verdict == Verdict::Ok ? "" : remedy);
  if (!json)
    std::cout << std::left << std::setw(9) << nameOf(verdict) << std::setw(15)
              << name << detail << (finding.remedy.empty() ? "" : "; ")
              << finding.remedy << std::endl;
}

void Report::add(Verdict verdict, const std::string &name, const Error &error,
                 const std::string &remedy) {
  const std::string &text = error.message();
  size_t split = text.rfind("; ");
  add(verdict, name, text.substr(0, split),
      split == std::string::npos ? remedy : text.substr(split + 2));
}

Status Report::finish() const {
  std::string failed;
  Json checks = Json::array();
  for (const auto &[verdict, name, detail, remedy] : findings) {
    checks.push_back({{"name", name},
                      {"status", nameOf(verdict)},
                      {"detail", detail},
                      {"remedy", remedy.empty() ? Json() : Json(remedy)}});
    if (verdict == Verdict::Failure)
      failed += (failed.empty() ? "" : ", ") + name;
  }
  if (json)
    printReport({{"ok", failed.empty()}, {"checks", checks}});
  if (failed.empty())
    return {};
  return Error(Code::Unsupported, "this host is not fit for the job: ", failed);
}

} // namespace raddle::cli
