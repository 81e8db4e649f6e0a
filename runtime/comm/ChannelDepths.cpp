// Rehearses the stages' transfers, and deepens a full channel whenever all of
// them are stuck (Parks's algorithm). Each stage takes its steps in a fixed
// order, so if one rehearsal finishes, every real run does.

#include "runtime/comm/ChannelDepths.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

namespace {
struct Queue {
  size_t depth = kMinChannelDepth;
  size_t length = 0;
};

/// A step at which a stage may wait for another.
struct Meeting {
  /// Null for a collective among the stages, which counts as a barrier.
  Queue *queue = nullptr;
  bool isSend = false;
};

class Rehearsal {
public:
  explicit Rehearsal(const Manifest &manifest) : manifest(manifest) {}

  void run(const List<Step> &(Program::*steps)() const) {
    left.assign(manifest.programs_size(), {});
    for (uint32_t stage = 0; const Program &program : manifest.programs()) {
      collect(stage, (program.*steps)(), /*microbatch=*/0);
      std::ranges::reverse(left[stage++]);
    }
    while (transfer() || passBarrier() || deepen())
      continue;
    // The real collectives are less strict than barriers, so they may get
    // further. From here on no send waits.
    for (const std::vector<Meeting> &meetings : left)
      for (const Meeting &meeting : meetings)
        if (meeting.isSend)
          ++meeting.queue->depth;
    for (auto &[channel, queue] : queues)
      queue.length = 0;
  }

  std::map<StageChannel, Queue> queues;

private:
  void collect(uint32_t stage, const List<Step> &steps, uint32_t microbatch) {
    bool isLast = microbatch + 1 == microbatchCount(manifest);
    for (const Step &step : steps) {
      if (step.has_send()) {
        left[stage].push_back(
            {&queues[{stage, step.send().stage(), step.send().channel()}],
             true});
      } else if (step.has_receive()) {
        left[stage].push_back({&queues[{step.receive().stage(), stage,
                                        step.receive().channel()}]});
      } else if (const Collective &collective = step.collective();
                 step.has_collective()) {
        if (collective.mesh_axis() == 0 && !collective.is_over_microbatches() &&
            (isLast || !collective.is_last_only()))
          left[stage].emplace_back();
      } else if (const Call &call = step.call(); step.has_call()) {
        const Routine &routine =
            manifest.programs(static_cast<int>(stage))
                .routines(static_cast<int>(call.routine()));
        collect(stage,
                call.resumes() ? routine.resumed_steps() : routine.steps(),
                call.microbatch());
      }
      for (int count = step.repeat().iterations_size(); count > 0; --count)
        collect(stage, step.repeat().body(), microbatch);
    }
  }

  // Each of these says whether it got anywhere.
  bool transfer() {
    bool hasMoved = false;
    for (std::vector<Meeting> &meetings : left)
      for (; !meetings.empty(); meetings.pop_back(), hasMoved = true) {
        auto [queue, isSend] = meetings.back();
        if (!queue || queue->length == (isSend ? queue->depth : 0))
          break;
        queue->length += isSend ? 1 : -1;
      }
    return hasMoved;
  }

  bool passBarrier() {
    if (!std::ranges::all_of(left, [](const std::vector<Meeting> &meetings) {
          return !meetings.empty() && !meetings.back().queue;
        }))
      return false;
    for (std::vector<Meeting> &meetings : left)
      meetings.pop_back();
    return true;
  }

  bool deepen() {
    Queue *shallowest = nullptr;
    for (const std::vector<Meeting> &meetings : left)
      if (!meetings.empty() && meetings.back().isSend &&
          (!shallowest || meetings.back().queue->depth < shallowest->depth))
        shallowest = meetings.back().queue;
    if (shallowest)
      ++shallowest->depth;
    return shallowest != nullptr;
  }

  const Manifest &manifest;
  /// What each stage has yet to do, last first.
  std::vector<std::vector<Meeting>> left;
};
} // namespace

std::map<StageChannel, size_t> findChannelDepths(const Manifest &manifest) {
  if (manifest.programs_size() == 1)
    return {};
  Rehearsal rehearsal(manifest);
  rehearsal.run(&Program::steps);
  rehearsal.run(&Program::evaluation);
  std::map<StageChannel, size_t> depths;
  for (const auto &[channel, queue] : rehearsal.queues)
    depths[channel] = queue.depth;
  return depths;
}

} // namespace raddle::runtime
