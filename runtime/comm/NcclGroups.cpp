// Creates NCCL's communicators, and polls them with deadlines.

#include "runtime/comm/NcclGroups.h"

#include "runtime/device/Backoff.h"

#include <algorithm>

namespace raddle::runtime {

using namespace std::chrono_literals;
using format::Collective;

/// Finding the topology and connecting can outlast a short hang timeout.
constexpr std::chrono::milliseconds kMinConnectTimeout = 60s;

NcclGroups::~NcclGroups() {
  if (memberships.empty())
    return;
  // An abort waits for every graph that captured the communicator to go.
  queue.setPeers(nullptr);
  queue.dropGraphs();
  for (const Membership &membership : memberships)
    if (membership.communicator)
      nccl.ncclCommAbort(membership.communicator);
}

Status NcclGroups::check(ncclResult_t result, const char *function) const {
  if (result == ncclSuccess || result == ncclInProgress)
    return {};
  std::string_view detail = nccl.ncclGetLastError(nullptr);
  return Error(result == ncclRemoteError ? Code::PeerLost : Code::Internal,
               function, " failed: ", nccl.ncclGetErrorString(result),
               detail.empty() ? "" : ": ", detail,
               "; set NCCL_DEBUG=WARN to see NCCL's log");
}

template <typename IsDone>
Status NcclGroups::poll(std::chrono::milliseconds patience,
                        IsDone isDone) const {
  auto deadline = std::chrono::steady_clock::now() + patience;
  for (Backoff backoff;; backoff.pause()) {
    // Read first, so that a thread that lost its core still looks once more.
    bool isLate = std::chrono::steady_clock::now() > deadline;
    RADDLE_ASSIGN(bool done, isDone());
    for (const Membership &membership : memberships) {
      ncclResult_t state = ncclSuccess;
      RADDLE_TRY(
          check(nccl.ncclCommGetAsyncError(membership.communicator, &state),
                "ncclCommGetAsyncError"));
      RADDLE_TRY(check(state, "NCCL"));
      done = done && state != ncclInProgress;
    }
    if (done)
      return {};
    if (isLate)
      return Error(Code::PeerLost, "no answer from the other GPUs within ",
                   std::chrono::duration<double>(patience).count(),
                   " s; if the run is only slow, raise the hang timeout");
  }
}

static Result<bool> always() { return true; }

Status NcclGroups::connect(const ops::FunctionFinder &find,
                           std::span<const Group> groups,
                           const AddressExchange &exchange) {
  if (std::ranges::all_of(groups, [](Group group) { return group.size == 1; }))
    return {};
#define RADDLE_LOOK_UP(name)                                                   \
  {                                                                            \
    RADDLE_ASSIGN(void *address, find("libnccl.so.2", #name));                 \
    nccl.name = reinterpret_cast<decltype(nccl.name)>(address);                \
  }
  RADDLE_NCCL_FUNCTIONS(RADDLE_LOOK_UP)
#undef RADDLE_LOOK_UP
  RADDLE_ASSIGN(vote, queue.gpu.allocate(1, "a collective"));
  RADDLE_ASSIGN(hostVote, queue.gpu.allocatePinned(1));

  // A rank's address is an id for each axis, and a group takes its first
  // rank's.
  std::string own;
  for (const Group &group : groups) {
    ncclUniqueId id = {};
    if (group.size > 1 && group.self == 0)
      RADDLE_TRY(check(nccl.ncclGetUniqueId(&id), "ncclGetUniqueId"));
    own.append(id.internal, sizeof(id));
  }
  RADDLE_ASSIGN(std::vector<std::string> addresses, exchange(own));

  for (size_t axis = 0; axis < groups.size(); ++axis) {
    const Group &group = groups[axis];
    if (group.size == 1)
      continue;
    ncclUniqueId id = {};
    addresses.at(group.firstRank)
        .copy(id.internal, sizeof(id), axis * sizeof(id));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    memberships.push_back({group});
    RADDLE_TRY(
        check(nccl.ncclCommInitRankConfig(&memberships.back().communicator,
                                          group.size, id, group.self, &config),
              "ncclCommInitRankConfig"));
    RADDLE_TRY(poll(std::max(timeout, kMinConnectTimeout), always));
  }
  queue.setPeers(this);
  return {};
}

Status NcclGroups::enqueue(const Call &call, CUstream stream) {
  auto found = std::ranges::find_if(memberships, [&](const Membership &known) {
    return known.group == call.group;
  });
  if (found == memberships.end())
    return Error(Code::Internal, "a collective names an unknown group");
  ncclComm_t communicator = found->communicator;

  if (call.kind == Collective::ALL_GATHER)
    RADDLE_TRY(check(nccl.ncclAllGather(call.input, call.output, call.count,
                                        call.type, communicator, stream),
                     "ncclAllGather"));
  else if (call.kind == Collective::ALL_REDUCE)
    RADDLE_TRY(
        check(nccl.ncclAllReduce(call.input, call.output, call.count, call.type,
                                 call.reduction, communicator, stream),
              "ncclAllReduce"));
  else
    RADDLE_TRY(check(nccl.ncclReduceScatter(call.input, call.output, call.count,
                                            call.type, call.reduction,
                                            communicator, stream),
                     "ncclReduceScatter"));
  // Until then, one of NCCL's threads may still be using the stream.
  return poll(timeout, always);
}

Status NcclGroups::await(CUstream stream) {
  const Driver &driver = queue.gpu.driver;
  return poll(timeout, [&]() -> Result<bool> {
    CUresult result = driver.cuStreamQuery.raw(stream);
    if (result == CUDA_ERROR_NOT_READY)
      return false;
    RADDLE_TRY(driver.check(result, "cuStreamQuery"));
    return true;
  });
}

Result<bool> NcclGroups::holdsAnywhere(bool holds) {
  const Driver &driver = queue.gpu.driver;
  CUstream stream = queue.stream();
  RADDLE_TRY(driver.cuMemsetD8Async(*vote.address, holds, 1, stream));
  for (const Membership &membership : memberships)
    RADDLE_TRY(enqueue({Collective::ALL_REDUCE, membership.group, vote.data(),
                        vote.data(), 1, ncclUint8, ncclMax},
                       stream));
  RADDLE_TRY(
      driver.cuMemcpyDtoHAsync(hostVote.data(), *vote.address, 1, stream));
  RADDLE_TRY(await(stream));
  return *hostVote.data() != std::byte{0};
}

} // namespace raddle::runtime
