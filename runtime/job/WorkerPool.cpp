// Starts workers, and waits for any of them to speak.

#include "runtime/job/WorkerPool.h"

#include "runtime/job/WorkerProtocol.h"

#include <poll.h>

namespace raddle::runtime {

WorkerPool::~WorkerPool() {
  // They die side by side, instead of each waiting for the last to be reaped.
  for (const auto &worker : workers)
    if (worker)
      worker->process.kill();
}

Status WorkerPool::start(int place) {
  RADDLE_ASSIGN(WorkerProcess worker,
                WorkerProcess::start(plan, options, kNoRank, snapshots));
  workers[place] = std::make_unique<WorkerProcess>(std::move(worker));
  return {};
}

Result<std::vector<int>>
WorkerPool::poll(std::chrono::milliseconds wait) const {
  std::vector<pollfd> entries;
  entries.reserve(workers.size());
  for (const auto &worker : workers)
    entries.push_back(
        {worker ? worker->channel.descriptor().get() : -1, POLLIN});
  if (::poll(entries.data(), entries.size(), static_cast<int>(wait.count())) <
          0 &&
      errno != EINTR)
    return Error::fromErrno("cannot wait for the workers");
  std::vector<int> places;
  for (int place = 0; place < size(); ++place)
    if (entries[place].revents != 0)
      places.push_back(place);
  return places;
}

} // namespace raddle::runtime
