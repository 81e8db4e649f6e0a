// Draws the step, the loss, the speed and the time left.

#include "tools/raddle/ProgressBar.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sys/ioctl.h>
#include <unistd.h>

namespace raddle::cli {

using namespace std::chrono_literals;

constexpr const char *kEraseLine = "\r\033[K";

/// Such as "1:02:03".
static std::string printDuration(double seconds) {
  int64_t whole = std::llround(std::min(seconds, 1e15));
  return joinText(whole / 3600, ":", std::setfill('0'), std::setw(2),
                  whole / 60 % 60, ":", std::setw(2), whole % 60);
}

static int terminalColumns() {
  winsize size = {};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col != 0 ? size.ws_col : 80;
}

ProgressBar::ProgressBar(int64_t totalSteps)
    : totalSteps(totalSteps), isTerminal(isatty(STDERR_FILENO)) {}

std::string ProgressBar::describe() const {
  return joinText(
      "step ", last->step, "/", totalSteps, "  loss ", std::setprecision(5),
      std::showpoint, last->loss, "  ",
      std::llround(static_cast<double>(last->tokens) / stepSeconds),
      " tokens/s  ",
      printDuration(static_cast<double>(totalSteps - last->step) * stepSeconds),
      " left");
}

void ProgressBar::show() {
  shownStep = last->step;
  shownAt = Clock::now();
  std::string text = describe();
  if (!isTerminal) {
    std::cerr << text + '\n';
    return;
  }
  // A line that wrapped could not be erased.
  int columns = terminalColumns() - 1;
  constexpr int kWidth = 20;
  int64_t filled = kWidth * last->step / totalSteps;
  std::string bar =
      "[" + std::string(filled, '#') + std::string(kWidth - filled, '.') + "] ";
  if (std::cmp_less_equal(bar.size() + text.size(), columns))
    text = bar + text;
  std::cerr << kEraseLine + text.substr(0, columns);
}

void ProgressBar::advance(const runtime::StepReport &report) {
  constexpr int64_t kRememberedSteps = 20;
  int64_t share = std::clamp<int64_t>(stepsSeen++, 1, kRememberedSteps);
  stepSeconds += (report.seconds - stepSeconds) / static_cast<double>(share);
  last = report;
  if (stepsSeen == 1 || Clock::now() - shownAt >= (isTerminal ? 100ms : 10s))
    show();
}

void ProgressBar::print(const std::string &line) {
  std::cerr << (isTerminal ? kEraseLine : "") + line + '\n';
  if (isTerminal && last)
    show();
}

void ProgressBar::finish() {
  if (last && last->step != shownStep)
    show();
  if (last && isTerminal)
    std::cerr << '\n';
  last.reset();
}

} // namespace raddle::cli
