// Captures recorded commands, and evicts the least recently used graph.

#include "runtime/device/cuda/GraphQueue.h"

#include <algorithm>

namespace raddle::runtime {

Status GraphQueue::open(bool eager) {
  isEager = eager;
  // Extensions that were written for PyTorch often use the default stream.
  RADDLE_ASSIGN(compute, gpu.createStream(isEager ? CU_STREAM_DEFAULT
                                                  : CU_STREAM_NON_BLOCKING));
  return {};
}

Status GraphQueue::submit() {
  while (submitted < commands.size())
    RADDLE_TRY(commands[submitted++]());
  return {};
}

void GraphQueue::forgetSubmitted() {
  commands.clear();
  submitted = 0;
}

Status GraphQueue::reserve(GpuMemory &memory, uint64_t sizeBytes,
                           const char *purpose) {
  if (memory.data() && memory.sizeBytes >= sizeBytes)
    return {};
  if (isEager)
    retired.push_back(std::move(memory));
  else if (memory.data())
    dropGraphs();
  memory = {};
  RADDLE_ASSIGN(memory, gpu.allocate(sizeBytes, purpose));
  return {};
}

void GraphQueue::dropGraphs() {
  graphs.clear();
  retired.clear();
  if (isEager)
    forgetSubmitted();
  hasDropped = true;
}

Status GraphQueue::finish() {
  return peers ? peers->await(stream())
               : gpu.driver.cuStreamSynchronize(stream());
}

bool GraphQueue::bringToFront(const Run &run) {
  auto found = std::ranges::find_if(graphs, [&](const Graph &graph) {
    return graph.stretch == run.stretch &&
           std::ranges::equal(graph.symbols, run.symbols);
  });
  if (found == graphs.end())
    return false;
  graphs.splice(graphs.begin(), graphs, found);
  return true;
}

Status GraphQueue::addGraph(const Run &run) {
  // NCCL requires that ranks launch graphs that they captured together. Their
  // memory grows at different times, so what one drops, all must drop.
  // An update neither communicates nor moves memory, and must be able to finish
  // when a peer is lost.
  if (peers && run.stretch != Run::Stretch::Update) {
    RADDLE_ASSIGN(bool mustDrop, peers->holdsAnywhere(hasDropped));
    if (mustDrop)
      dropGraphs();
    hasDropped = false;
  }
  if (graphs.size() == kMaxGraphs)
    graphs.pop_back();

  RADDLE_ASSIGN(Owned<CUgraph> graph, capture());
  CUgraphExec executable = nullptr;
  RADDLE_TRY(
      gpu.driver.cuGraphInstantiateWithFlags(&executable, *graph, /*flags=*/0));
  graphs.push_front({run.stretch,
                     {run.symbols.begin(), run.symbols.end()},
                     std::exchange(commands, {}),
                     {executable, gpu.driver.cuGraphExecDestroy}});
  return {};
}

Result<Owned<CUgraph>> GraphQueue::capture() {
  // A stricter mode would fail what other threads of the host do meanwhile, and
  // what a library sets up the first time that it is called.
  const Driver &driver = gpu.driver;
  RADDLE_TRY(
      driver.cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
  Status enqueued;
  for (const Command &command : commands)
    if (enqueued = command(); !enqueued.ok())
      break;

  // The stream is usable again only once its capture has ended.
  CUgraph captured = nullptr;
  Status ended = driver.cuStreamEndCapture(stream(), &captured);
  Owned<CUgraph> graph;
  if (ended.ok())
    graph = {captured, driver.cuGraphDestroy};
  RADDLE_TRY(enqueued);
  RADDLE_TRY(ended);
  return graph;
}

} // namespace raddle::runtime
