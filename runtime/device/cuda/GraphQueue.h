// Turns a run's steps into a CUDA graph, and keeps the graphs used lately.

#ifndef RADDLE_RUNTIME_DEVICE_CUDA_GRAPHQUEUE_H
#define RADDLE_RUNTIME_DEVICE_CUDA_GRAPHQUEUE_H

#include "runtime/device/Device.h"
#include "runtime/device/cuda/Gpu.h"

#include <list>

namespace raddle::runtime {

/// The device and its communicator first record a run as commands. That is when
/// they allocate and load what they need, which a capture would not allow.
class GraphQueue {
public:
  static constexpr size_t kMaxGraphs = 32;

  /// Only enqueues work, on `stream()` or on a stream that forks from it and
  /// joins it again. It lives as long as the graph that captured it.
  using Command = std::function<Status()>;

  /// The other ranks, whose graphs run together with ours.
  class Peers {
  public:
    virtual ~Peers() = default;
    /// Waits for `stream`, unless a peer fails or stays silent.
    virtual Status await(CUstream stream) = 0;
    /// Whether `holds` on any rank. Every rank must ask.
    virtual Result<bool> holdsAnywhere(bool holds) = 0;
  };

  explicit GraphQueue(const Gpu &gpu) : gpu(gpu) {}
  /// With `isEager`, commands go to the stream by `submit`, and not into
  /// graphs.
  Status open(bool isEager = false);

  CUstream stream() const { return *compute; }
  /// Null if there are none.
  void setPeers(Peers *others) { peers = others; }

  /// The graph for the stretch and the symbols of `run`, valid until the next
  /// call. If there is none, it captures the commands that `steps` records.
  template <typename Steps>
  Result<CUgraphExec> graphFor(const Run &run, Steps steps) {
    if (!bringToFront(run)) {
      commands.clear();
      RADDLE_TRY(steps());
      RADDLE_TRY(addGraph(run));
    }
    return *graphs.front().executable;
  }

  void record(Command command) { commands.push_back(std::move(command)); }

  /// Enqueues the commands that were recorded since the last call.
  Status submit();
  /// The commands on `stream()` must have finished.
  void forgetSubmitted();

  /// Grows `memory`, which graphs use, to `sizeBytes` at least. That loses its
  /// contents and moves it, so commands read its address when they run.
  Status reserve(GpuMemory &memory, uint64_t sizeBytes, const char *purpose);
  /// Also frees all that an eager run has left, once the GPU is idle.
  void dropGraphs();

  /// Waits for all that is on `stream()`.
  Status finish();

  const Gpu &gpu;

private:
  struct Graph {
    Run::Stretch stretch;
    std::vector<int64_t> symbols;
    std::vector<Command> commands;
    Owned<CUgraphExec> executable;
  };

  bool bringToFront(const Run &run);
  Status addGraph(const Run &run);
  Result<Owned<CUgraph>> capture();

  Owned<CUstream> compute;
  Peers *peers = nullptr;
  std::vector<Command> commands;
  bool isEager = false;
  size_t submitted = 0;
  /// Outgrown, but perhaps in use by a submitted command.
  std::vector<GpuMemory> retired;
  /// The most recently used comes first.
  std::list<Graph> graphs;
  /// Since the peers last asked.
  bool hasDropped = false;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DEVICE_CUDA_GRAPHQUEUE_H
