// raddle-worker: runs one rank of a plan for the session or the training job
// that started it.

#include "runtime/comm/UcxTransport.h"
#include "runtime/exec/Executor.h"
#include "runtime/format/Manifest.h"
#include "runtime/job/Backend.h"
#include "runtime/job/Mailbox.h"
#include "runtime/job/SupervisorLink.h"
#include "runtime/job/TrainingWorker.h"
#include "runtime/job/WorkerProtocol.h"

#include <csignal>
#include <cstdio>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

using namespace raddle;
using namespace raddle::runtime;
using format::FileDescriptor;

/// Exits as soon as the session is gone, even in the middle of a kernel.
[[noreturn]] static void exitWithSession(pid_t session) {
  // This also fires when the thread that started us ends, so it cannot kill. It
  // wakes a worker that is stopped, which could not see the session go.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  // The channel alone would stay open in any child that the host had forked.
  std::array<pollfd, 2> watched = {
      {{kChannelDescriptor, POLLRDHUP},
       {static_cast<int>(syscall(SYS_pidfd_open, session, 0)), POLLIN}}};
  if (getppid() == session)
    TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
  _exit(EXIT_SUCCESS);
}

namespace {
class Worker {
public:
  explicit Worker(char **arguments)
      : arguments(arguments), rank(number(kRankArgument)) {}

  /// Returns only with a failure, which it has reported.
  void serve() {
    Status status;
    try {
      status = rank == kNoRank ? train() : runOnRequest();
    } catch (const std::exception &exception) {
      status = Error(Code::Internal, "a worker failed: ", exception.what());
    }
    link.send(Message::failure(status.error()));
  }

  int number(WorkerArgument argument) const {
    return std::atoi(arguments[argument]);
  }

private:
  Result<std::vector<std::string>>
  exchangeAddresses(const std::string &own) const {
    link.send({Message::Kind::Address, own});
    std::vector<std::string> addresses(deviceCount(plan->manifest()));
    for (std::string &address : addresses) {
      RADDLE_ASSIGN(Message message, link.receive());
      address = std::move(message.text);
    }
    return addresses;
  }

  Status openPlan() {
    if (std::string_view(arguments[kVersionArgument]) != RADDLE_VERSION)
      return Error(Code::Unsupported, arguments[0],
                   " is version " RADDLE_VERSION
                   ", but the library is version ",
                   arguments[kVersionArgument], "; install the two together");
    RADDLE_ASSIGN(plan, format::PlanFile::open(FileDescriptor(kPlanDescriptor),
                                               arguments[kPlanNameArgument]));
    return {};
  }

  Status load() {
    RADDLE_TRY(openPlan());
    BackendOptions options = {
        .rank = rank,
        .threads = number(kThreadsArgument),
        .hangTimeout = hangTimeout,
        .exchange = std::bind_front(&Worker::exchangeAddresses, this)};
    if (deviceCount(plan->manifest()) > 1)
      options.createTransport = [&] {
        auto ucx =
            createUcxTransport(rank, options.exchange, options.hangTimeout);
        link.transport = ucx.ok() ? ucx->get() : nullptr;
        return ucx;
      };
    RADDLE_ASSIGN(Backend backend, openBackend(*plan, options));
    RADDLE_ASSIGN(executor,
                  Executor::create(*plan, rank, std::move(backend.device),
                                   std::move(backend.communicator),
                                   arguments[kWeightsArgument]));
    return {};
  }

  Status train() {
    // A scheduler may signal every process of a job. What Ctrl-C means is the
    // supervisor's to decide.
    std::signal(SIGTERM, [](int) { TrainingLink::requestStop(); });
    std::signal(SIGINT, SIG_IGN);
    trainingLink.emplace(channel, hangTimeout);
    RADDLE_TRY(openPlan());
    trainingWorker.emplace(
        *plan, *trainingLink, number(kThreadsArgument),
        [](const BackendOptions &options, const std::string &hostName) {
          return createUcxTransport(options.rank, options.exchange,
                                    options.hangTimeout, options.flight,
                                    hostName);
        });
    return trainingWorker->serve(FileDescriptor(kMemoryDescriptor));
  }

  Status runOnRequest() {
    RADDLE_TRY(load());
    Mailbox mailbox{FileDescriptor(kMemoryDescriptor)};
    Binding binding(plan->manifest(), rank);
    std::vector<const std::byte *> inputs(plan->manifest().inputs_size());
    for (;;) {
      link.send({Message::Kind::Done, encodeReport(executor->report())});
      RADDLE_ASSIGN(Message request, link.receive());
      bool isTraced = request.kind == Message::Kind::TracedRun;
      executor->recordTo(isTraced ? &recorder : nullptr);
      RADDLE_TRY(mailbox.collect(binding, inputs));
      RADDLE_TRY(executor->run(binding, inputs,
                               rank == outputRankOf(plan->manifest())
                                   ? mailbox.outputBlock(binding)
                                   : nullptr));
      if (isTraced)
        link.sendSpans(recorder);
    }
  }

  char **arguments;
  int rank;
  std::chrono::milliseconds hangTimeout{number(kTimeoutArgument)};
  Channel channel{FileDescriptor(kChannelDescriptor)};
  SupervisorLink link{channel, hangTimeout};
  Recorder recorder{rank};
  std::optional<format::PlanFile> plan;
  std::unique_ptr<Executor> executor;
  std::optional<TrainingLink> trainingLink;
  std::optional<TrainingWorker> trainingWorker;
};
} // namespace

int main(int argc, char **argv) {
  if (argc != kWorkerArgumentCount) {
    std::fputs(
        "raddle-worker is started by Raddle's runtime; use `raddle run`\n",
        stderr);
    return 2;
  }
  // Both become errors that can be reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  Worker worker(argv);
  std::thread watchdog(exitWithSession, worker.number(kSessionPidArgument));
  worker.serve();
  // Leaving now would give the peers errors of their own, which hide the cause.
  watchdog.join();
}
