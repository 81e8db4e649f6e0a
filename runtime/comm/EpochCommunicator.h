// The communicator of a rank that outlives its peers.

#ifndef RADDLE_RUNTIME_COMM_EPOCHCOMMUNICATOR_H
#define RADDLE_RUNTIME_COMM_EPOCHCOMMUNICATOR_H

#include "runtime/comm/Communicator.h"
#include "runtime/comm/FlightRecorder.h"

namespace raddle::runtime {

/// Passes each call to the communicator of the current epoch, and notes it in
/// the flight recorder. Between epochs, only steps that need no peer can run.
class EpochCommunicator final : public Communicator {
public:
  /// A device that defers its steps begins no operation when it is handed one.
  EpochCommunicator(FlightRecorder &flight, bool notesOperations)
      : flight(flight), notesOperations(notesOperations) {}

  /// Null ends the epoch.
  void reset(std::unique_ptr<Communicator> next = nullptr) {
    current = std::move(next);
  }

  Status start(const CollectiveCall &call) override {
    RADDLE_TRY(begin({static_cast<Operation::Kind>(call.kind), call.group.size,
                      std::max(call.inputBytes(), call.outputBytes())}));
    return current->start(call);
  }
  Status wait() override { return current->wait(); }

  Status send(const TransferCall &call) override {
    RADDLE_TRY(begin({Operation::Kind::Send, call.peer, call.bytes.size()}));
    return current->send(call);
  }
  Status receive(const TransferCall &call) override {
    RADDLE_TRY(begin({Operation::Kind::Receive, call.peer, call.bytes.size()}));
    return current->receive(call);
  }
  Status flush() override { return current ? current->flush() : Status(); }

  void carryOn() override {
    flight.noteProgress();
    if (current)
      current->carryOn();
  }
  void abandon() override {
    if (current)
      current->abandon();
  }
  void recordTo(Recorder *recorder) override {
    if (current)
      current->recordTo(recorder);
  }

private:
  Status begin(const Operation &operation) {
    if (!current)
      return Error(Code::PeerLost, "a step needs its peers between two epochs");
    if (notesOperations)
      flight.begin(operation);
    return {};
  }

  FlightRecorder &flight;
  bool notesOperations;
  std::unique_ptr<Communicator> current;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_EPOCHCOMMUNICATOR_H
