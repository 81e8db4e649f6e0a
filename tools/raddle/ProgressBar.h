// Shows on standard error how far a training job has come.

#ifndef RADDLE_TOOLS_RADDLE_PROGRESSBAR_H
#define RADDLE_TOOLS_RADDLE_PROGRESSBAR_H

#include "runtime/job/TrainingReports.h"

#include <chrono>

namespace raddle::cli {

/// One line that changes on a terminal, and a line now and then elsewhere.
class ProgressBar {
public:
  explicit ProgressBar(int64_t totalSteps);

  void advance(const runtime::StepReport &report);
  /// Prints a line that stays, above the bar.
  void print(const std::string &line);
  /// Leaves the last step on the screen.
  void finish();

private:
  using Clock = std::chrono::steady_clock;

  std::string describe() const;
  void show();

  int64_t totalSteps;
  bool isTerminal;
  /// Nothing before the first step, and after `finish`.
  std::optional<runtime::StepReport> last;
  int64_t shownStep = 0;
  Clock::time_point shownAt;
  /// Recent steps weigh most. The first, which warms up, soon weighs nothing.
  double stepSeconds = 0;
  int64_t stepsSeen = 0;
};

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_PROGRESSBAR_H
