// Transfers as UCX's tagged sends and receives.

#include "runtime/comm/UcxTransport.h"

#include "runtime/device/Backoff.h"

#include <algorithm>
#include <map>
#include <random>
#include <ucp/api/ucp.h>

namespace raddle::runtime {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

static Status check(ucs_status_t status, const char *action) {
  if (status == UCS_OK)
    return {};
  return Error(Code::Io, "UCX cannot ", action, ": ", ucs_status_string(status),
               "; set UCX_LOG_LEVEL=warn for details, or UCX_TLS=tcp,self to "
               "do without shared memory");
}

/// Numbering the messages of each route makes matching independent of the order
/// in which they arrive. The number wraps.
static ucp_tag_t makeTag(int sender, uint32_t lane, uint64_t sequence) {
  constexpr int kFieldBits = 20;
  return (sequence << kFieldBits | lane) << kFieldBits | sender;
}

namespace {
/// What a rank tells its peers.
struct Card {
  /// Scrambles the tags of the messages to this rank, so that one from an
  /// earlier epoch, which a network may deliver late, matches no receive.
  ucp_tag_t salt = 0;
  std::string hostName;
  std::string address;
  /// Without shared memory, for the ranks of other hosts.
  std::string networkAddress;

  std::string encode() const {
    Head head = {salt, hostName.size(), address.size()};
    return std::string(reinterpret_cast<const char *>(&head), sizeof(head)) +
           hostName + address + networkAddress;
  }

  static Result<Card> decode(const std::string &text) {
    Head head;
    text.copy(reinterpret_cast<char *>(&head), sizeof(head));
    size_t addressStart = sizeof(head) + head.nameBytes;
    if (head.addressBytes == 0 ||
        text.size() < addressStart + head.addressBytes)
      return Error(Code::Corrupt, "a rank's address is cut short");
    return Card{head.salt, text.substr(sizeof(head), head.nameBytes),
                text.substr(addressStart, head.addressBytes),
                text.substr(addressStart + head.addressBytes)};
  }

private:
  struct Head {
    ucp_tag_t salt = 0;
    uint64_t nameBytes = 0;
    uint64_t addressBytes = 0;
  };
};

class UcxTransport final : public Transport {
public:
  UcxTransport(int rank, std::chrono::milliseconds timeout,
               FlightRecorder *flight)
      : rank(rank), timeout(timeout), flight(flight) {}

  ~UcxTransport() override {
    disconnect();
    if (context)
      ucp_cleanup(context);
  }

  Status open(const AddressExchange &exchange, const std::string &hostName) {
    ucp_params_t contextParams = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                  .features = UCP_FEATURE_TAG};
    RADDLE_TRY(check(ucp_init(&contextParams, nullptr, &context), "start"));
    ucp_worker_params_t workerParams = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    RADDLE_TRY(check(ucp_worker_create(context, &workerParams, &worker),
                     "create a worker"));

    std::random_device entropy;
    own = {std::uniform_int_distribution<ucp_tag_t>()(entropy), hostName};
    RADDLE_ASSIGN(own.address, findAddress(/*flags=*/0));
    RADDLE_ASSIGN(own.networkAddress,
                  findAddress(UCP_WORKER_ADDRESS_FLAG_NET_ONLY));

    RADDLE_ASSIGN(std::vector<std::string> cards, exchange(own.encode()));
    for (const std::string &text : cards) {
      RADDLE_ASSIGN(Card card, Card::decode(text));
      peers.push_back(
          {card.hostName == hostName ? card.address : card.networkAddress,
           card.salt});
    }
    return {};
  }

  void send(Route route, std::span<const std::byte> bytes,
            Pending &pending) override {
    ++pending.count;
    if (!connect(route.peer))
      return;
    Peer &peer = peers[route.peer];
    ucp_request_param_t params = {};
    ucp_tag_t tag = makeTag(rank, route.lane, peer.sent[route.lane]++);
    track({ucp_tag_send_nbx(peer.endpoint, bytes.data(), bytes.size(),
                            tag ^ peer.salt, &params),
           route.peer, &pending});
  }

  void receive(Route route, std::span<std::byte> bytes, Pending &pending,
               bool mayBeShorter) override {
    ++pending.count;
    // Only an endpoint notices that its peer is gone.
    if (!connect(route.peer))
      return;
    // Only a request tells how many bytes came.
    ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    constexpr ucp_tag_t kWholeTag = ~ucp_tag_t{0};
    uint64_t sequence = peers[route.peer].received[route.lane]++;
    track(
        {ucp_tag_recv_nbx(worker, bytes.data(), bytes.size(),
                          makeTag(route.peer, route.lane, sequence) ^ own.salt,
                          kWholeTag, &params),
         route.peer, &pending, mayBeShorter ? 0 : bytes.size()});
  }

  bool advance() override {
    if (!state.ok())
      return false;
    bool hasMoved = ucp_worker_progress(worker) != 0;
    return std::erase_if(transfers,
                         [&](const Transfer &transfer) {
                           return retire(transfer);
                         }) != 0 ||
           hasMoved;
  }

  Status await(const std::function<bool()> &isDone) override {
    while (state.ok() && !isDone()) {
      awaitMovement();
      if (!flight)
        continue;
      flight->noteProgress();
      // A failing connection may seem to move for ever.
      if (state.ok() && !isDone())
        state = flight->checkInterrupted();
    }
    if (!state.ok())
      disconnect();
    return state;
  }

  void close() override {
    if (state.ok())
      state = Error(Code::Interrupted, "rank ", rank,
                    " has given up its transfers");
    disconnect();
  }

  void drain() override {
    constexpr int kMaxRounds = 4096;
    for (int round = 0; round < kMaxRounds && worker; ++round)
      if (ucp_worker_progress(worker) == 0)
        return;
  }

private:
  struct Peer {
    std::string address;
    ucp_tag_t salt = 0;
    ucp_ep_h endpoint = nullptr;
    ucs_status_t health = UCS_OK;
    /// How many messages, by lane.
    std::map<uint32_t, uint64_t> sent;
    std::map<uint32_t, uint64_t> received;
  };

  struct Transfer {
    ucs_status_ptr_t request;
    int peer;
    Pending *pending;
    /// Set for a receive: the least that may come.
    std::optional<size_t> expectedBytes;
  };

  Result<std::string> findAddress(uint32_t flags) const {
    ucp_worker_attr_t attributes = {.field_mask =
                                        UCP_WORKER_ATTR_FIELD_ADDRESS |
                                        UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                                    .address_flags = flags};
    RADDLE_TRY(
        check(ucp_worker_query(worker, &attributes), "find its address"));
    std::string address(reinterpret_cast<const char *>(attributes.address),
                        attributes.address_length);
    ucp_worker_release_address(worker, attributes.address);
    return address;
  }

  void awaitMovement() {
    // On a shared core, the peer may answer only once this rank yields.
    Backoff backoff = sharesCore ? Backoff(/*spins=*/8) : Backoff();
    for (; !backoff.isYielding(); backoff.pause())
      if (advance())
        return;

    for (Clock::time_point start = Clock::now(); state.ok();) {
      Clock::time_point before = Clock::now();
      backoff.pause();
      // Read first, so that a rank that lost its core still looks once more.
      Clock::time_point after = Clock::now();
      sharesCore = after - before > 3us;
      if (advance())
        return;
      if (flight && state.ok())
        state = flight->keepWaiting(awaitedPeer());
      Clock::duration still = after - start;
      if (still > timeout)
        lose(awaitedPeer(),
             joinText("no answer in ",
                      std::chrono::duration<double>(timeout).count(), " s"));
      // The scheduler counts a rank that yields as busy, and so may leave two
      // that compute on one core. Short naps add little to a long wait.
      if (still > 1ms)
        std::this_thread::sleep_for(std::min<Clock::duration>(still / 64, 1ms));
    }
  }

  /// A send may be waiting only because its receiver is busy.
  int awaitedPeer() const {
    for (const Transfer &transfer : transfers)
      if (transfer.expectedBytes)
        return transfer.peer;
    return transfers.empty() ? rank : transfers.front().peer;
  }

  void lose(int peer, const std::string &reason) {
    if (state.ok())
      state = Error(Code::PeerLost, "rank ", rank, " lost contact with rank ",
                    peer, ": ", reason)
                  .blame(peer);
  }

  /// Connects on first use, since a rank talks only to its own groups.
  bool connect(int peer) {
    if (!state.ok() || peers[peer].endpoint)
      return state.ok();
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address =
            reinterpret_cast<const ucp_address_t *>(peers[peer].address.data()),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {[](void *lost, ucp_ep_h, ucs_status_t status) {
                          static_cast<Peer *>(lost)->health = status;
                        },
                        &peers[peer]}};
    ucp_ep_h endpoint = nullptr;
    if (ucs_status_t status = ucp_ep_create(worker, &params, &endpoint);
        status != UCS_OK)
      lose(peer, ucs_status_string(status));
    else
      peers[peer].endpoint = endpoint;
    return state.ok();
  }

  void track(const Transfer &transfer) {
    if (UCS_PTR_IS_ERR(transfer.request))
      lose(transfer.peer, ucs_status_string(UCS_PTR_STATUS(transfer.request)));
    else if (transfer.request)
      transfers.push_back(transfer);
    else
      --transfer.pending->count;
  }

  /// Frees the request if it is over, and notes any failure.
  bool retire(const Transfer &transfer) {
    ucp_tag_recv_info_t arrived = {};
    ucs_status_t status =
        transfer.expectedBytes
            ? ucp_tag_recv_request_test(transfer.request, &arrived)
            : ucp_request_check_status(transfer.request);
    if (status == UCS_INPROGRESS) {
      if (ucs_status_t health = peers[transfer.peer].health; health != UCS_OK)
        lose(transfer.peer, ucs_status_string(health));
      return false;
    }
    if (status != UCS_OK)
      lose(transfer.peer, ucs_status_string(status));
    else if (transfer.expectedBytes && arrived.length < *transfer.expectedBytes)
      lose(transfer.peer,
           joinText("it sent ", arrived.length, " bytes instead of ",
                    *transfer.expectedBytes));
    else
      --transfer.pending->count;
    ucp_request_free(transfer.request);
    return true;
  }

  /// Waits for no peer. Afterwards UCX touches none of the transfers' buffers.
  void disconnect() {
    if (!worker)
      return;
    std::vector<void *> requests;
    for (const Transfer &transfer : std::exchange(transfers, {})) {
      ucp_request_cancel(worker, transfer.request);
      requests.push_back(transfer.request);
    }
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    for (Peer &peer : peers)
      if (peer.endpoint)
        if (ucs_status_ptr_t closing = ucp_ep_close_nbx(peer.endpoint, &force);
            UCS_PTR_IS_PTR(closing))
          requests.push_back(closing);

    Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(20);
    for (void *request : requests) {
      while (ucp_request_check_status(request) == UCS_INPROGRESS &&
             Clock::now() < deadline)
        ucp_worker_progress(worker);
      ucp_request_free(request);
    }
    ucp_worker_destroy(std::exchange(worker, nullptr));
  }

  int rank;
  std::chrono::milliseconds timeout;
  FlightRecorder *flight;
  ucp_context_h context = nullptr;
  ucp_worker_h worker = nullptr;
  Card own;
  std::vector<Peer> peers;
  std::vector<Transfer> transfers;
  Status state;
  /// Whether the last yield took long enough for another thread to have run.
  bool sharesCore = false;
};
} // namespace

Result<std::unique_ptr<Transport>>
createUcxTransport(int rank, const AddressExchange &exchange,
                   std::chrono::milliseconds timeout, FlightRecorder *flight,
                   const std::string &hostName) {
  auto transport = std::make_unique<UcxTransport>(rank, timeout, flight);
  RADDLE_TRY(transport->open(exchange, hostName));
  return transport;
}

} // namespace raddle::runtime
