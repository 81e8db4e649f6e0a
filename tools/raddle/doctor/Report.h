// What the doctor finds, a line for each check.

#ifndef RADDLE_TOOLS_RADDLE_DOCTOR_REPORT_H
#define RADDLE_TOOLS_RADDLE_DOCTOR_REPORT_H

#include "runtime/format/Status.h"

#include <vector>

namespace raddle::cli {

enum class Verdict : uint8_t { Ok, Warning, Failure };

class Report {
public:
  /// Text is printed as it comes, and JSON at the end.
  explicit Report(bool json) : json(json) {}

  /// The remedy is left out if the verdict is `Ok`.
  void add(Verdict verdict, const std::string &name, const std::string &detail,
           const std::string &remedy = {});
  /// An error's own remedy, which follows a semicolon, replaces `remedy`.
  void add(Verdict verdict, const std::string &name, const Error &error,
           const std::string &remedy);

  /// Fails, naming the checks that did.
  Status finish() const;

private:
  struct Finding {
    Verdict verdict;
    std::string name, detail, remedy;
  };

  bool json;
  std::vector<Finding> findings;
};

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_DOCTOR_REPORT_H
