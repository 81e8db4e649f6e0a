// Starts `raddle-probe`s, passes their addresses round, and awaits them.

#include "tools/raddle/doctor/Probes.h"

#include "runtime/job/Siblings.h"
#include "runtime/job/WorkerProcess.h"
#include "runtime/storage/Transfer.h"

#include <poll.h>

namespace raddle::cli {

using namespace runtime;

static Result<WorkerProcess> startProbe(const char *task, int rank, int count,
                                        const std::string &planPath) {
  RADDLE_ASSIGN(std::string program, findSiblingProgram(probe::kProgram));
  RADDLE_ASSIGN(auto defaults, communicationDefaults());
  RADDLE_ASSIGN(auto ends, Channel::createPair());
  Process::Command command = {
      .arguments = {program, task, joinText(rank), joinText(count), planPath},
      .defaults = std::move(defaults),
      .descriptors = {ends.second.descriptor().get()}};
  RADDLE_ASSIGN(Process process, Process::spawn(command));
  return WorkerProcess{std::move(ends.first), std::move(process)};
}

/// One message from each probe, in the order of their ranks.
static Result<std::vector<Message>> gather(std::vector<WorkerProcess> &probes) {
  std::vector<Message> messages(probes.size());
  std::vector<pollfd> awaited;
  for (const WorkerProcess &probe : probes)
    awaited.push_back({probe.channel.descriptor().get(), POLLIN});
  // A probe that waits for its peers gives up first, and says more.
  auto patience = 2 * probe::kTimeout;
  for (size_t left = probes.size(); left > 0;) {
    if (TEMP_FAILURE_RETRY(poll(awaited.data(), awaited.size(),
                                static_cast<int>(patience.count()))) <= 0)
      return Error(Code::PeerLost, left, " probe(s) gave no answer in ",
                   patience.count() / 1000, " s");
    for (size_t rank = 0; rank < probes.size(); ++rank) {
      if (awaited[rank].revents == 0)
        continue;
      std::optional<Message> message = probes[rank].channel.receive();
      if (!message)
        return Error(Code::PeerLost, "probe ", rank, " ",
                     probes[rank].process.end());
      if (message->kind == Message::Kind::Failed)
        return message->error();
      messages[rank] = *std::move(message);
      awaited[rank].fd = -1;
      --left;
    }
  }
  return messages;
}

Result<std::vector<std::string>> runProbes(const char *task, int count,
                                           const Demand &demand) {
  RADDLE_ASSIGN(std::string planPath,
                storage::localCopyOf(demand.plan ? demand.plan->path() : ""));
  std::vector<WorkerProcess> probes;
  for (int rank = 0; rank < count; ++rank) {
    RADDLE_ASSIGN(WorkerProcess probe, startProbe(task, rank, count, planPath));
    probes.push_back(std::move(probe));
  }
  RADDLE_ASSIGN(std::vector<Message> messages, gather(probes));
  while (messages.front().kind == Message::Kind::Address) {
    for (const WorkerProcess &probe : probes)
      for (const Message &address : messages)
        probe.channel.send(address);
    RADDLE_ASSIGN(messages, gather(probes));
  }
  std::vector<std::string> answers;
  for (Message &message : messages)
    answers.push_back(std::move(message.text));
  return answers;
}

} // namespace raddle::cli
