// A failure does not name its source, so all those of its target are doubted.

#include "runtime/job/recovery/MirrorRound.h"

#include <utility>

namespace raddle::runtime {

MirrorRound::MirrorRound(int64_t step, const SnapshotMap::Copies &copies)
    : snapshotStep(step) {
  for (const auto &[ends, boxes] : copies) {
    const auto &[target, source] = ends;
    sources[target].insert(source);
    awaited.insert(target);
  }
}

void MirrorRound::onCopied(const std::string &target, bool hasFailed) {
  if (auto entry = awaited.find(target); entry != awaited.end())
    awaited.erase(entry);
  if (hasFailed)
    doubted.insert(sources[target].begin(), sources[target].end());
}

std::set<std::string> MirrorRound::takeDoubted() {
  if (!awaited.empty())
    return {};
  awaited.insert(doubted.begin(), doubted.end());
  return std::exchange(doubted, {});
}

} // namespace raddle::runtime
