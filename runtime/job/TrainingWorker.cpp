// Halts, takes its orders, connects, and trains until the next fault.

#include "runtime/job/TrainingWorker.h"

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

using Kind = Message::Kind;

/// The supervisor keeps the deadlines, since only it knows who is still at
/// work.
constexpr std::chrono::years kNoTimeout(100);

Status TrainingWorker::serve(const format::FileDescriptor &snapshots) {
  RADDLE_TRY(takeSlot(snapshots));
  for (;;) {
    trainer->retell(link.enterNextEpoch().as<int64_t>());
    link.send(Message::of(Kind::Halted, trainer->standing()));
    Status status = serveEpoch();
    if (status.ok())
      continue;
    // A library may report the loss of a peer as a failure of its own.
    Code code = status.error().code();
    if (code == Code::Interrupted ||
        (code == Code::Internal && link.isHalted()))
      continue;
    // A save that is under way may yet commit.
    std::ignore = trainer->awaitSave();
    if (code != Code::PeerLost)
      return status;
    link.send({Kind::Stalled, status.error().message()});
  }
}

Status TrainingWorker::takeSlot(const format::FileDescriptor &snapshots) {
  RADDLE_ASSIGN(Message message, link.receive());
  RADDLE_ASSIGN(auto decoded, Assignment::decode(message));
  auto &[placement, assignment] = decoded;
  RADDLE_ASSIGN(assignment.options, assignment.options.localize());
  RADDLE_ASSIGN(plan, plan.layout(placement.layoutDevices));
  int rank = options.rank = placement.rank;
  options.ordinal = placement.device;
  options.hostDevices = placement.hostDevices;
  options.hangTimeout = kNoTimeout;
  options.exchange = std::bind_front(&TrainingWorker::exchangeAddresses, this);
  options.flight = &link.flight;
  if (deviceCount(plan.manifest()) > 1)
    options.createTransport = [this, host = assignment.options.nodeName] {
      auto transport = createTransport(options, host);
      link.transport = transport.ok() ? transport->get() : nullptr;
      return transport;
    };

  RADDLE_ASSIGN(UnconnectedBackend backend, openDevice(plan, options));
  connector = std::move(backend.connect);
  auto owned = std::make_unique<EpochCommunicator>(
      link.flight, /*notesOperations=*/!backend.device->defersSteps());
  communicator = owned.get();
  RADDLE_ASSIGN(executor,
                Executor::create(plan, rank, std::move(backend.device),
                                 std::move(owned),
                                 assignment.options.weightsPath));
  trainer.emplace(plan, placement, *executor, link, std::move(assignment));
  return trainer->open(snapshots);
}

Status TrainingWorker::serveEpoch() {
  RADDLE_ASSIGN(Message message, link.receive());
  // Every rank has halted by now, so none can take for a result what an aborted
  // collective leaves behind.
  link.transport = nullptr;
  communicator->reset();

  if (message.kind == Kind::Lend) {
    RADDLE_TRY(trainer->lend(Briefing::decode(message)));
    RADDLE_ASSIGN(message, link.receive());
  }
  Briefing briefing = Briefing::decode(message);
  RADDLE_TRY(trainer->restore(briefing));
  RADDLE_TRY(connect(briefing.order.isFirst));
  link.send({Kind::Ready});
  RADDLE_ASSIGN(Outcome outcome, trainer->run(briefing.order));
  link.send(Message::of(Kind::Done, outcome));
  return {};
}

Status TrainingWorker::connect(bool isFirst) {
  Result<std::unique_ptr<Communicator>> connected = connector();
  if (connected.ok()) {
    communicator->reset(*std::move(connected));
    return {};
  }
  const Error &error = connected.error();
  // After a first fault, another is likelier than a wrong setting.
  return isFirst || error.code() == Code::Interrupted
             ? error
             : Error(Code::PeerLost, error.message());
}

Result<std::vector<std::string>>
TrainingWorker::exchangeAddresses(const std::string &own) {
  link.send({Kind::Address, own});
  std::vector<std::string> addresses(deviceCount(plan.manifest()));
  for (std::string &address : addresses) {
    RADDLE_ASSIGN(Message message, link.receive());
    address = std::move(message.text);
  }
  return addresses;
}

} // namespace raddle::runtime
