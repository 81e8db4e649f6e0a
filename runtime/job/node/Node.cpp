// Coordinates, or waits while another host does.

#include "runtime/job/node/Node.h"

#include "runtime/job/node/Agent.h"

namespace raddle::runtime {

using namespace std::chrono_literals;

namespace {
class Node {
public:
  Node(const NodeSettings &settings, Agent &agent, Switchboard &switchboard,
       Membership &membership, TrainingObserver &observer)
      : settings(settings), agent(agent), switchboard(switchboard),
        membership(membership), observer(observer) {}
  Node(Node &&) = delete;
  ~Node() { agent.stop(); }

  Result<int64_t> run(const Coordinate &coordinate) {
    RADDLE_TRY(agent.start(switchboard, membership));
    for (int64_t lastTerm = 0;; std::this_thread::sleep_for(20ms)) {
      Membership::View view = membership.view();
      if (view.ending)
        return *view.ending;
      if (view.coordinator && view.coordinator->term != lastTerm) {
        lastTerm = view.coordinator->term;
        if (!view.coordinator->isSelf)
          observer.notice(view.coordinator->name + " coordinates the job");
        else if (std::optional ending = serve(lastTerm, coordinate))
          return *ending;
        continue;
      }
      RADDLE_TRY(checkAgent(view));
    }
  }

private:
  /// Gives how the job ended, unless the term did first.
  std::optional<Result<int64_t>> serve(int64_t number,
                                       const Coordinate &coordinate) {
    Term term = {settings, membership, switchboard, number};
    Result<int64_t> ending = coordinate(term);
    if (!term.isLost) {
      auto write = [&] { return membership.writeEnding(number, ending); };
      // Whatever kept the store away for so long may be why the job failed.
      Result<bool> wasWritten = ending.ok() || membership.view().trouble.empty()
                                    ? term.persist(write)
                                    : write();
      if (!wasWritten.ok())
        observer.notice("warning: the other hosts cannot be told that the job "
                        "has ended: " +
                        wasWritten.error().message());
      if (!wasWritten.ok() || *wasWritten)
        return ending;
    }
    observer.notice("this host no longer coordinates the job");
    return std::nullopt;
  }

  Status checkAgent(const Membership::View &view) {
    Agent::State state = agent.state();
    RADDLE_TRY(state.failure);
    bool wantsStop = observer.wantsStop();
    if (wantsStop)
      agent.requestStop();
    if (!state.aloneSince)
      return {};
    // An election takes a lease's time, and a host that resigned waits another.
    std::chrono::duration<double> limit = 3 * settings.lease;
    if (!wantsStop)
      limit += settings.patience;
    if (std::chrono::steady_clock::now() - *state.aloneSince < limit)
      return {};
    std::string trouble = view.trouble.empty() ? state.trouble : view.trouble;
    return Error(Code::PeerLost, "this host has had no coordinator for ",
                 limit.count(), " s", trouble.empty() ? "" : ": ", trouble);
  }

  const NodeSettings &settings;
  Agent &agent;
  Switchboard &switchboard;
  Membership &membership;
  TrainingObserver &observer;
};
} // namespace

Result<int64_t> takePart(const format::PlanFile &plan,
                         const TrainOptions &options,
                         TrainingObserver &observer,
                         const Coordinate &coordinate) {
  RADDLE_ASSIGN(NodeSettings settings, NodeSettings::of(plan, options));
  RADDLE_ASSIGN(std::unique_ptr<Store> store,
                settings.etcd ? createEtcdStore(*settings.etcd)
                              : createEmbeddedStore());
  Agent agent(plan, options, settings);
  Switchboard switchboard(settings);
  RADDLE_TRY(switchboard.open(std::bind_front(&Agent::serveFetch, &agent)));
  Membership membership(settings, *store, switchboard.endpoint());
  return Node(settings, agent, switchboard, membership, observer)
      .run(coordinate);
}

} // namespace raddle::runtime
