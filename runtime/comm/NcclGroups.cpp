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
  // Alone, an abort could wait for a kernel that another communicator holds up.
  nccl.ncclGroupStart();
  for (const Membership &membership : memberships)
    if (membership.communicator)
      nccl.ncclCommAbort(membership.communicator);
  nccl.ncclGroupEnd();
  // The rest of an interrupted graph now runs, on memory that is about to go.
  std::ignore = queue.finish();
}

Status NcclGroups::check(ncclResult_t result, const char *function) const {
  if (result == ncclSuccess || result == ncclInProgress)
    return {};
  std::string_view detail = nccl.ncclGetLastError(nullptr);
  // A broken connection may be either, and new communicators may mend it.
  bool isNetwork = result == ncclRemoteError || result == ncclSystemError;
  return Error(isNetwork ? Code::PeerLost : Code::Internal, function,
               " failed: ", nccl.ncclGetErrorString(result),
               detail.empty() ? "" : ": ", detail,
               "; set NCCL_DEBUG=WARN to see NCCL's log");
}

Result<bool> NcclGroups::isReady(ncclComm_t communicator) const {
  ncclResult_t state = ncclSuccess;
  RADDLE_TRY(check(nccl.ncclCommGetAsyncError(communicator, &state),
                   "ncclCommGetAsyncError"));
  RADDLE_TRY(check(state, "NCCL"));
  return state != ncclInProgress;
}

template <typename IsDone>
Status NcclGroups::poll(IsDone isDone, bool needsPeers) const {
  auto deadline = std::chrono::steady_clock::now() + timeout;
  for (Backoff backoff;; backoff.pause()) {
    // Read first, so that a thread that lost its core still looks once more.
    bool isLate = std::chrono::steady_clock::now() > deadline;
    RADDLE_ASSIGN(bool done, isDone());
    if (flight && done)
      flight->noteProgress();
    if (done)
      return {};
    if (flight && needsPeers)
      RADDLE_TRY(flight->keepWaiting(/*peer=*/-1));
    if (isLate)
      return Error(Code::PeerLost, "no answer from the other GPUs within ",
                   std::chrono::duration<double>(timeout).count(),
                   " s; if the run is only slow, raise the hang timeout");
  }
}

Status NcclGroups::awaitLaunch(ncclComm_t communicator) const {
  // Once connected, a launch waits for no peer. To give it up would end the
  // capture while NCCL's thread is still using the stream.
  return poll([&] { return isReady(communicator); },
              /*needsPeers=*/!isConnected);
}

static Result<ncclUniqueId> idIn(const std::string &address, size_t place) {
  ncclUniqueId id = {};
  if (address.size() < (place + 1) * sizeof(id))
    return Error(Code::Unsupported,
                 "a stage has too many channels to tell its peers about; "
                 "translate the model with a lower interleave");
  address.copy(id.internal, sizeof(id), place * sizeof(id));
  return id;
}

Status NcclGroups::connect(const ops::FunctionFinder &find,
                           const Neighbours &neighbours,
                           const AddressExchange &exchange) {
  const auto &[groups, channels] = neighbours;
  if (std::ranges::all_of(groups, [](Group group) { return group.size == 1; }))
    return {};
#define RADDLE_LOOK_UP(name)                                                   \
  {                                                                            \
    RADDLE_ASSIGN(void *address, find("libnccl.so.2", #name));                 \
    nccl.name = reinterpret_cast<decltype(nccl.name)>(address);                \
  }
  RADDLE_NCCL_FUNCTIONS(RADDLE_LOOK_UP)
#undef RADDLE_LOOK_UP
  std::chrono::milliseconds hangTimeout =
      std::exchange(timeout, std::max(timeout, kMinConnectTimeout));
  RADDLE_ASSIGN(vote, queue.gpu.allocate(1, "a collective"));
  RADDLE_ASSIGN(hostVote, queue.gpu.allocatePinned(1));

  // A rank's address is an id for each axis and each outgoing link. A group
  // takes its first rank's, and a link its sender's.
  std::string own;
  auto addId = [&](bool isNeeded) -> Status {
    ncclUniqueId id = {};
    if (isNeeded)
      RADDLE_TRY(check(nccl.ncclGetUniqueId(&id), "ncclGetUniqueId"));
    own.append(id.internal, sizeof(id));
    return {};
  };
  for (const Group &group : groups)
    RADDLE_TRY(addId(group.size > 1 && group.self == 0));
  for (const Neighbours::Channel &channel : channels)
    if (channel.link.isOutgoing)
      RADDLE_TRY(addId(true));
  RADDLE_ASSIGN(std::vector<std::string> addresses, exchange(own));

  for (size_t axis = 0; axis < groups.size(); ++axis) {
    const Group &group = groups[axis];
    if (group.size == 1)
      continue;
    RADDLE_ASSIGN(ncclUniqueId id, idIn(addresses.at(group.firstRank), axis));
    RADDLE_TRY(join({group}, id, group.size, group.self));
  }
  for (const auto &[link, place, depth] : channels) {
    RADDLE_ASSIGN(ncclUniqueId id,
                  idIn(link.isOutgoing ? own : addresses.at(link.peer),
                       groups.size() + place));
    RADDLE_TRY(join({link}, id, /*size=*/2, link.isOutgoing ? 0 : 1));
    // The first transfer connects, for which each host waits for the other.
    // Later, the two would reach their first transfers in different orders.
    RADDLE_TRY(enqueue(link, {vote.data(), 1}, queue.stream()));
    RADDLE_TRY(await(queue.stream()));
  }
  timeout = hangTimeout;
  isConnected = true;
  queue.setPeers(this);
  return {};
}

Status NcclGroups::join(const Membership &membership, const ncclUniqueId &id,
                        int size, int self) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  memberships.push_back(membership);
  RADDLE_TRY(check(nccl.ncclCommInitRankConfig(&memberships.back().communicator,
                                               size, id, self, &config),
                   "ncclCommInitRankConfig"));
  return awaitLaunch(memberships.back().communicator);
}

Result<ncclComm_t>
NcclGroups::communicatorOf(const std::variant<Group, Link> &among) const {
  auto found = std::ranges::find(memberships, among, &Membership::among);
  if (found == memberships.end())
    return Error(Code::Internal, "a step names an unknown group or channel");
  return found->communicator;
}

Status NcclGroups::issue(const Call &call, CUstream stream) const {
  RADDLE_ASSIGN(ncclComm_t communicator, communicatorOf(call.group));
  switch (call.kind) {
  case Collective::ALL_REDUCE:
    return check(nccl.ncclAllReduce(call.input, call.output, call.count,
                                    call.type, call.reduction, communicator,
                                    stream),
                 "ncclAllReduce");
  case Collective::ALL_GATHER:
    return check(nccl.ncclAllGather(call.input, call.output, call.count,
                                    call.type, communicator, stream),
                 "ncclAllGather");
  case Collective::REDUCE_SCATTER:
    return check(nccl.ncclReduceScatter(call.input, call.output, call.count,
                                        call.type, call.reduction, communicator,
                                        stream),
                 "ncclReduceScatter");
  default:
    return check(nccl.ncclAlltoAll(call.input, call.output, call.count,
                                   call.type, communicator, stream),
                 "ncclAlltoAll");
  }
}

Status NcclGroups::enqueue(std::span<const Call> calls, CUstream stream) {
  RADDLE_TRY(check(nccl.ncclGroupStart(), "ncclGroupStart"));
  Status issued;
  for (const Call &call : calls)
    if (issued = issue(call, stream); !issued.ok())
      break;
  // An open group would swallow every later call of this thread.
  Status ended = check(nccl.ncclGroupEnd(), "ncclGroupEnd");
  RADDLE_TRY(issued);
  RADDLE_TRY(ended);
  RADDLE_ASSIGN(ncclComm_t communicator, communicatorOf(calls.front().group));
  return awaitLaunch(communicator);
}

Status NcclGroups::enqueue(const Link &link, std::span<std::byte> bytes,
                           CUstream stream) {
  RADDLE_ASSIGN(ncclComm_t communicator, communicatorOf(link));
  RADDLE_TRY(link.isOutgoing
                 ? check(nccl.ncclSend(bytes.data(), bytes.size(), ncclUint8,
                                       /*peer=*/1, communicator, stream),
                         "ncclSend")
                 : check(nccl.ncclRecv(bytes.data(), bytes.size(), ncclUint8,
                                       /*peer=*/0, communicator, stream),
                         "ncclRecv"));
  return awaitLaunch(communicator);
}

Status NcclGroups::await(CUstream stream) {
  const Driver &driver = queue.gpu.driver;
  bool needsPeers = !flight || !flight->isShielded();
  auto isDone = [&]() -> Result<bool> {
    CUresult result = driver.cuStreamQuery.raw(stream);
    if (result != CUDA_ERROR_NOT_READY)
      RADDLE_TRY(driver.check(result, "cuStreamQuery"));
    // A collective that has failed may let its stream go on, with no result.
    if (needsPeers)
      for (const Membership &membership : memberships)
        RADDLE_TRY(isReady(membership.communicator));
    return result == CUDA_SUCCESS;
  };
  return poll(isDone, needsPeers);
}

Result<bool> NcclGroups::holdsAnywhere(bool holds) {
  const Driver &driver = queue.gpu.driver;
  CUstream stream = queue.stream();
  RADDLE_TRY(driver.cuMemsetD8Async(*vote.address, holds, 1, stream));
  for (const Membership &membership : memberships)
    if (const Group *group = std::get_if<Group>(&membership.among)) {
      Call call = {Collective::ALL_REDUCE,
                   *group,
                   vote.data(),
                   vote.data(),
                   1,
                   ncclUint8,
                   ncclMax};
      RADDLE_TRY(enqueue({&call, 1}, stream));
    }
  RADDLE_TRY(
      driver.cuMemcpyDtoHAsync(hostVote.data(), *vote.address, 1, stream));
  RADDLE_TRY(await(stream));
  return *hostVote.data() != std::byte{0};
}

} // namespace raddle::runtime
