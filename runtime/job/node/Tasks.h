// Threads that come and go.

#ifndef RADDLE_RUNTIME_JOB_NODE_TASKS_H
#define RADDLE_RUNTIME_JOB_NODE_TASKS_H

#include <atomic>
#include <list>
#include <thread>

namespace raddle::runtime {

/// For one thread at a time. Destroying it stops and awaits them all.
class Tasks {
public:
  ~Tasks() { stop(); }

  /// `work` takes a `std::stop_token`.
  template <typename Work> void start(Work work) {
    Task &task = tasks.emplace_back();
    task.thread = std::jthread(
        [&task, work = std::move(work)](const std::stop_token &token) mutable {
          work(token);
          task.isDone = true;
        });
  }

  /// Forgets those that are done, and counts the others.
  size_t reap() {
    tasks.remove_if([](const Task &task) { return task.isDone.load(); });
    return tasks.size();
  }

  void stop() {
    for (Task &task : tasks)
      task.thread.request_stop();
    tasks.clear();
  }

private:
  struct Task {
    std::atomic<bool> isDone = false;
    std::jthread thread;
  };
  std::list<Task> tasks;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_TASKS_H
