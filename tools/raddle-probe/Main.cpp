// raddle-probe: tries one device or link for `raddle doctor`.

#include "runtime/comm/Communicator.h"
#include "runtime/comm/UcxTransport.h"
#include "runtime/job/Channel.h"
#include "runtime/job/Process.h"
#include "tools/raddle-probe/Probe.h"

#include <csignal>
#include <sys/prctl.h>
#include <ucp/api/ucp.h>

using namespace raddle;
using namespace raddle::runtime;

namespace raddle::probe {

/// Enough for the protocols of large messages.
constexpr size_t kTermCount = (1 << 20) + 1;

static float termOf(int rank, size_t index) {
  return static_cast<float>((index * 31 + static_cast<size_t>(rank) * 7) % 251);
}

std::vector<float> Probe::terms() const {
  std::vector<float> values(kTermCount);
  for (size_t index = 0; index < kTermCount; ++index)
    values[index] = termOf(group.self, index);
  return values;
}

Status Probe::checkSum(std::span<const float> sum) const {
  for (size_t index = 0; index < kTermCount; ++index) {
    float expected = 0;
    for (int rank = 0; rank < group.size; ++rank)
      expected += termOf(rank, index);
    if (sum[index] != expected)
      return Error(Code::Corrupt, "an all-reduce gave rank ", group.self, " ",
                   sum[index], " in place of ", expected,
                   "; take the host out of service");
  }
  return {};
}

static Result<std::string> tryUcx(const Probe &probe) {
  RADDLE_ASSIGN(auto transport,
                createUcxTransport(probe.group.self, probe.exchange, kTimeout));
  std::unique_ptr<Communicator> peers =
      createCommunicator(std::move(transport));
  std::vector<float> values = probe.terms();
  auto *bytes = reinterpret_cast<std::byte *>(values.data());
  RADDLE_TRY(peers->start({.group = probe.group,
                           .rows = 1,
                           .columns = std::ssize(values),
                           .input = bytes,
                           .output = bytes}));
  RADDLE_TRY(peers->wait());
  RADDLE_TRY(peers->flush());
  RADDLE_TRY(probe.checkSum(values));
  // No probe disconnects while a peer is still receiving.
  RADDLE_TRY(probe.exchange(""));
  return ucp_get_version_string();
}

static Result<std::string> run(char **arguments, const Channel &doctor) {
  std::string_view task = arguments[1];
  Probe probe = {.group = {.size = std::atoi(arguments[3]),
                           .self = std::atoi(arguments[2])}};
  probe.exchange =
      [&](const std::string &own) -> Result<std::vector<std::string>> {
    doctor.send({Message::Kind::Address, own});
    std::vector<std::string> addresses(probe.group.size);
    for (std::string &address : addresses) {
      std::optional<Message> message = doctor.receive();
      if (!message)
        return Error(Code::Interrupted, "the doctor has gone");
      address = std::move(message->text);
    }
    return addresses;
  };
  if (task == kUcx)
    return tryUcx(probe);
#ifdef RADDLE_HAS_CUDA
  if (*arguments[4]) {
    RADDLE_ASSIGN(probe.plan, format::PlanFile::open(arguments[4]));
  }
  for (auto [name, function] :
       {std::pair(kDriver, &tryDriver), {kGpu, &tryGpu}, {kNccl, &tryNccl}})
    if (task == name)
      return function(probe);
#endif
  return Error(Code::Unsupported, kProgram, " has no task '", task,
               "'; install it together with raddle");
}

} // namespace raddle::probe

int main(int argc, char **argv) {
  if (argc != 5) {
    std::fputs("raddle-probe is started by `raddle doctor`\n", stderr);
    return 2;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Channel doctor{format::FileDescriptor(Process::kFirstDescriptor)};
  Result<std::string> answer = probe::run(argv, doctor);
  doctor.send(answer.ok() ? Message{Message::Kind::Done, *answer}
                          : Message::failure(answer.error()));
}
