// Stands in for NCCL's non-blocking communicators, among the processes of one
// machine.

#include "runtime/comm/Reduction.h"
#include "runtime/device/emulator/Peers.h"
#include "runtime/device/emulator/Queue.h"
#include "runtime/device/emulator/Stream.h"
#include "runtime/format/ElementType.h"

#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <random>
#include <set>

namespace raddle::emulator {

namespace {
struct Communicator {
  /// Gone once the communicator is aborted.
  std::optional<Peers> peers;
  ncclResult_t state = ncclInProgress;
  /// What the real library's helper thread would be doing. It gets on only when
  /// the state is polled, so a caller that does not poll loses its collective.
  std::function<ncclResult_t()> background;
  /// A communicator does one thing at a time.
  Sequence sequence;
  /// The peers that a transfer has connected it to.
  std::set<int> connected;
  /// Shared with each graph that has captured a collective.
  std::shared_ptr<void> captureToken = std::make_shared<char>();
};

enum class Kind : uint32_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Transfer
};

/// What all the ranks must agree on. It opens each message.
struct Signature {
  Kind kind;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  /// For a transfer, the rank that sends.
  int sender;
  uint64_t count;
};
static_assert(std::has_unique_object_representations_v<Signature>);

/// A transfer is a collective of two, so a send ends only when its receive has
/// begun: the real library buffers no large message.
struct Collective {
  Signature signature;
  format::ElementType type;
  std::span<const std::byte> input;
  std::span<std::byte> output;
  std::shared_ptr<Communicator> communicator;
  /// The other rank of a transfer.
  std::optional<int> peer;
  CUstream stream;
  std::optional<Exchange> exchange;

  Result<bool> operator()();
  void combine();
};
} // namespace

static Handles<ncclComm_t, std::shared_ptr<Communicator>> communicators;
static std::string lastError;
/// The calls of the thread's open group.
static thread_local std::vector<Collective> grouped;
static thread_local int groupDepth = 0;

static ncclResult_t reject(ncclResult_t code, std::string reason) {
  lastError = std::move(reason);
  return code;
}

static ncclResult_t reject(const Error &error) {
  return reject(error.code() == Code::PeerLost          ? ncclRemoteError
                : error.code() == Code::InvalidArgument ? ncclInvalidUsage
                                                        : ncclSystemError,
                error.message());
}

static ncclResult_t rejectForDriver(CUresult code) {
  const char *reason = nullptr;
  cuGetErrorString(code, &reason);
  return reject(ncclUnhandledCudaError, reason);
}

static std::optional<format::ElementType> convert(ncclDataType_t type) {
  constexpr std::pair<ncclDataType_t, format::ElementType> kTypes[] = {
      {ncclUint8, format::U8},    {ncclInt8, format::I8},
      {ncclInt32, format::I32},   {ncclInt64, format::I64},
      {ncclFloat16, format::F16}, {ncclBfloat16, format::BF16},
      {ncclFloat32, format::F32}, {ncclFloat64, format::F64}};
  for (auto [theirs, ours] : kTypes)
    if (theirs == type)
      return ours;
  return std::nullopt;
}

void Collective::combine() {
  if (peer) {
    std::copy_n(exchange->messages[*peer].data() + sizeof signature,
                output.size(), output.data());
    return;
  }
  size_t ranks = exchange->messages.size();
  bool reduces = signature.kind == Kind::AllReduce ||
                 signature.kind == Kind::ReduceScatter;
  size_t partBytes = reduces ? output.size() : output.size() / ranks;
  size_t skippedBytes = sizeof signature;
  if (signature.kind == Kind::ReduceScatter || signature.kind == Kind::AllToAll)
    skippedBytes += communicator->peers->rank() * partBytes;
  for (size_t rank = 0; rank < ranks; ++rank) {
    const std::byte *term = exchange->messages[rank].data() + skippedBytes;
    if (!reduces || rank == 0) {
      std::memcpy(&output[rank * partBytes], term, partBytes);
    } else {
      // Two at a time, since a ring rounds after each term.
      const std::byte *terms[] = {output.data(), term};
      runtime::reduceInOrder(signature.reduction == ncclMax
                                 ? format::Collective::MAX
                                 : format::Collective::SUM,
                             type, terms, output);
    }
  }
}

/// As on a GPU, a collective that cannot finish holds up its stream until the
/// communicator is aborted.
Result<bool> Collective::operator()() {
  const std::optional<Peers> &peers = communicator->peers;
  if (!peers)
    return true;
  if (!isDeviceMemory(input.data(), input.size()) ||
      !isDeviceMemory(output.data(), output.size()))
    return Error(Code::Internal,
                 "a collective's buffer is not within one device allocation");
  if (!exchange) {
    std::vector<std::byte> message(
        sizeof signature +
        (peer ? std::max(input.size(), output.size()) : input.size()));
    std::memcpy(message.data(), &signature, sizeof signature);
    std::ranges::copy(input, message.begin() + sizeof signature);
    exchange = peers->begin(message, peer);
  }
  Result<bool> isDone = peers->advance(*exchange);
  for (int rank = 0; rank < peers->rankCount(); ++rank)
    if (exchange->receivedBytes[rank] >= sizeof signature &&
        std::memcmp(exchange->messages[rank].data(), &signature,
                    sizeof signature) != 0)
      return Error(Code::Internal, "ranks ", peers->rank(), " and ", rank,
                   " are in different collectives");
  if (!isDone.ok()) {
    communicator->state = reject(isDone.error());
    return false;
  }
  if (*isDone)
    combine();
  return isDone;
}

/// Buffers may overlap only where the smaller is this rank's part of the other.
static bool overlapsWrongly(const Collective &collective, int rank) {
  std::span<const std::byte> part = collective.input, whole = collective.output;
  if (part.size() > whole.size())
    std::swap(part, whole);
  size_t offsetBytes = part.size() == whole.size() ? 0 : rank * part.size();
  return part.data() < whole.data() + whole.size() &&
         whole.data() < part.data() + part.size() &&
         (part.data() != whole.data() + offsetBytes ||
          collective.signature.kind == Kind::AllToAll);
}

/// Leaves the calls to the helper thread of their one communicator.
static ncclResult_t launch(const std::vector<Collective> &calls) {
  if (calls.empty())
    return ncclSuccess;
  Communicator &communicator = *calls.front().communicator;
  communicator.background = [calls, &communicator] {
    for (const Collective &call : calls)
      if (CUresult code = enqueueInSequence(call.stream, communicator.sequence,
                                            call, communicator.captureToken);
          code != CUDA_SUCCESS)
        return rejectForDriver(code);
    return ncclSuccess;
  };
  return communicator.state = ncclInProgress;
}

static ncclResult_t checkTransfer(Communicator &communicator, int peer,
                                  CUstream stream) {
  const Peers &peers = *communicator.peers;
  if (peer < 0 || peer >= peers.rankCount() || peer == peers.rank())
    return reject(ncclInvalidArgument, "the peer is not another rank");
  if (groupDepth != 0)
    return reject(ncclInvalidUsage, "the emulator lacks grouped transfers");
  if (isCapturing(stream) && !communicator.connected.contains(peer))
    return reject(ncclInvalidUsage, "the first transfer with a peer waits for "
                                    "that peer's host, so it is not captured");
  communicator.connected.insert(peer);
  return ncclSuccess;
}

static ncclResult_t start(Signature signature, const void *input, void *output,
                          ncclComm_t handle, CUstream stream,
                          std::optional<int> peer = {}) {
  std::lock_guard lock(driverMutex());
  std::shared_ptr<Communicator> *found = communicators.find(handle);
  if (!found)
    return reject(ncclInvalidArgument, "the communicator does not exist");
  Communicator &communicator = **found;
  if (communicator.state == ncclInProgress)
    return reject(ncclInvalidArgument, "the last call is still in progress");
  if (communicator.state != ncclSuccess)
    return communicator.state;
  std::optional<format::ElementType> type = convert(signature.type);
  if (!type ||
      (signature.reduction != ncclSum && signature.reduction != ncclMax))
    return reject(ncclInvalidArgument,
                  "the emulator lacks this type or reduction");
  if (signature.count == 0)
    return ncclSuccess;

  int rank = communicator.peers->rank();
  if (peer) {
    if (ncclResult_t result = checkTransfer(communicator, *peer, stream);
        result != ncclSuccess)
      return result;
    signature.sender = input ? rank : *peer;
  }
  auto bytesOf = [&](const void *buffer, Kind isWholeIn) -> size_t {
    bool isWhole =
        signature.kind == isWholeIn || signature.kind == Kind::AllToAll;
    return peer && !buffer
               ? 0
               : signature.count * format::widthBytes(*type) *
                     (isWhole ? communicator.peers->rankCount() : 1);
  };
  Collective collective{
      signature,
      *type,
      {static_cast<const std::byte *>(input),
       bytesOf(input, Kind::ReduceScatter)},
      {static_cast<std::byte *>(output), bytesOf(output, Kind::AllGather)},
      *found,
      peer,
      stream};
  if (overlapsWrongly(collective, rank))
    return reject(ncclInvalidArgument, "the buffers overlap, but not in place");
  if (groupDepth == 0)
    return launch({collective});
  if (!grouped.empty() && grouped.front().communicator != *found)
    return reject(ncclInvalidUsage,
                  "the emulator lacks groups of several communicators");
  grouped.push_back(collective);
  return ncclSuccess;
}

} // namespace raddle::emulator

using namespace raddle;
using namespace raddle::emulator;

const char *ncclGetErrorString(ncclResult_t result) {
  constexpr const char *kTexts[] = {
      "no error",
      "unhandled cuda error",
      "unhandled system error",
      "internal error",
      "invalid argument",
      "invalid usage",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  return size_t(result) < std::size(kTexts) ? kTexts[result]
                                            : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t) { return lastError.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  std::random_device random;
  *id = {};
  joinText("raddle-nccl-", std::hex, random(), random(), random(), random())
      .copy(id->internal, sizeof id->internal - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *handle, int rankCount,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  std::lock_guard lock(driverMutex());
  if (CUresult code = checkContext(); code != CUDA_SUCCESS)
    return rejectForDriver(code);
  ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  if (!config || config->magic != initial.magic || config->blocking != 0)
    return reject(ncclInvalidArgument,
                  "the emulator needs an initialised, non-blocking config");
  std::string name(id.internal, strnlen(id.internal, sizeof id.internal));
  if (!name.starts_with("raddle-nccl-") || rank < 0 || rank >= rankCount)
    return reject(ncclInvalidArgument, "the id or the rank is not valid");
  const char *host = std::getenv("NCCL_HOSTID");
  Result<Peers> peers = Peers::listen(
      name, rank, rankCount,
      {std::hash<std::string_view>()(host ? host : ""), currentDevice()});
  if (!peers.ok())
    return reject(peers.error());

  auto communicator = std::make_shared<Communicator>();
  communicator->peers = *std::move(peers);
  communicator->background = [&peers = *communicator->peers] {
    Result<bool> isConnected = peers.connect();
    if (!isConnected.ok())
      return reject(isConnected.error());
    return *isConnected ? ncclSuccess : ncclInProgress;
  };
  *handle = communicators.add(std::move(communicator));
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t *state) {
  std::lock_guard lock(driverMutex());
  std::shared_ptr<Communicator> *found = communicators.find(handle);
  if (!found)
    return reject(ncclInvalidArgument, "the communicator does not exist");
  Communicator &communicator = **found;
  if (communicator.state == ncclInProgress)
    communicator.state = communicator.background();
  *state = communicator.state;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  std::lock_guard lock(driverMutex());
  std::shared_ptr<Communicator> *found = communicators.find(handle);
  if (!found)
    return reject(ncclInvalidArgument, "the communicator does not exist");
  // An error code would go unseen, as callers are usually destructors.
  if ((*found)->captureToken.use_count() > 1) {
    std::cerr << "raddle: error: ncclCommAbort would block for ever, since a "
                 "graph that captured the communicator still exists\n";
    std::abort();
  }
  (*found)->background = nullptr;
  (*found)->peers.reset();
  communicators.destroy(handle);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count,
                           ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t handle, cudaStream_t stream) {
  return start({Kind::AllReduce, type, reduction, 0, count}, input, output,
               handle, stream);
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t inputCount,
                           ncclDataType_t type, ncclComm_t handle,
                           cudaStream_t stream) {
  return start({Kind::AllGather, type, ncclSum, 0, inputCount}, input, output,
               handle, stream);
}

ncclResult_t ncclReduceScatter(const void *input, void *output,
                               size_t outputCount, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t handle,
                               cudaStream_t stream) {
  return start({Kind::ReduceScatter, type, reduction, 0, outputCount}, input,
               output, handle, stream);
}

ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count,
                          ncclDataType_t type, ncclComm_t handle,
                          cudaStream_t stream) {
  return start({Kind::AllToAll, type, ncclSum, 0, count}, input, output, handle,
               stream);
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t handle, cudaStream_t stream) {
  return start({Kind::Transfer, type, ncclSum, 0, count}, input, nullptr,
               handle, stream, peer);
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t handle, cudaStream_t stream) {
  return start({Kind::Transfer, type, ncclSum, 0, count}, nullptr, output,
               handle, stream, peer);
}

ncclResult_t ncclGroupStart() {
  ++groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  std::lock_guard lock(driverMutex());
  if (groupDepth == 0)
    return reject(ncclInvalidUsage, "no group is open");
  return --groupDepth == 0 ? launch(std::exchange(grouped, {})) : ncclSuccess;
}
