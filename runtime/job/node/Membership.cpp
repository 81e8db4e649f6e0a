// Whoever first creates the coordinator's key has the term.

#include "runtime/job/node/Membership.h"

#include <nlohmann/json.hpp>

namespace raddle::runtime {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;

constexpr const char *kNodesKey = "nodes/";
constexpr const char *kCoordinatorKey = "job/coordinator";
constexpr const char *kEndingKey = "job/ending";
constexpr const char *kRosterKey = "roster";

static std::string print(const Json &value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

static Result<int64_t> parseEnding(const std::string &text) {
  Json ending = Json::parse(text);
  if (ending.contains("step"))
    return ending["step"].get<int64_t>();
  return Error(ending.at("code").get<Code>(), "the job has failed, says ",
               ending.at("node").get<std::string>(), ": ",
               ending.at("error").get<std::string>());
}

Membership::Membership(const NodeSettings &settings, Store &store,
                       Endpoint endpoint)
    : settings(settings), store(store), endpoint(endpoint) {
  look();
  if (!settings.hasPeers())
    return;
  keeper = std::jthread([this](const std::stop_token &stop) {
    auto interval = std::chrono::milliseconds(this->settings.lease) / 4;
    for (;; look()) {
      std::unique_lock lock(mutex);
      wake.wait_for(lock, stop, 100ms, [] { return false; });
      wake.wait_for(lock, stop, interval - 100ms, [this] { return isHurried; });
      if (stop.stop_requested() || current.ending)
        return;
    }
  });
}

Membership::~Membership() {
  keeper = {};
  // Otherwise the lease ends by itself.
  if (current.lease != 0)
    std::ignore = store.revoke(current.lease);
}

Membership::View Membership::view() const {
  std::lock_guard lock(mutex);
  return current;
}

void Membership::hurry() {
  std::lock_guard lock(mutex);
  isHurried = true;
  wake.notify_one();
}

void Membership::resign() {
  std::lock_guard lock(mutex);
  isHurried = isResigning = true;
  wake.notify_one();
}

std::string Membership::describeSelf(Store::Lease lease) const {
  return print({{"node", settings.name},
                {"address", endpoint.address()},
                {"port", endpoint.port},
                {"lease", lease}});
}

void Membership::look() {
  std::unique_lock lock(mutex);
  View next = current;
  isHurried = false;
  bool resigns = std::exchange(isResigning, false);
  lock.unlock();

  if (resigns) {
    std::ignore = store.revoke(std::exchange(next.lease, 0));
    abstainsUntil = Clock::now() + settings.lease;
  }
  Status status = renew(next);
  try {
    if (status.ok())
      status = readJob(next);
  } catch (const Json::exception &) {
    status = Error(Code::Corrupt, "the keys under ", settings.prefix,
                   " in etcd are not those of this version of Raddle; delete "
                   "them, or choose another --job");
  }
  next.trouble = status.ok() ? "" : status.error().message();
  if (!status.ok() && status.error().code() != Code::PeerLost)
    next.ending = status.error();
  lock.lock();
  current = std::move(next);
}

Status Membership::renew(View &next) {
  // A job on one machine has no rival, and may be suspended for any time.
  if (settings.hasPeers() && next.lease != 0) {
    RADDLE_ASSIGN(bool isAlive, store.renew(next.lease));
    if (!isAlive)
      next.lease = 0;
  }
  if (settings.hasPeers() && next.lease == 0) {
    isRegistered = false;
    next.coordinator.reset();
    RADDLE_ASSIGN(next.lease, store.grant(settings.lease));
  }
  if (isRegistered)
    return {};

  std::string self = describeSelf(next.lease);
  RADDLE_ASSIGN(auto entry,
                store.create(settings.prefix + kNodesKey + settings.name, self,
                             next.lease));
  isRegistered = entry && entry->value == self;
  if (isRegistered || !entry)
    nameTakenSince.reset();
  else if (!nameTakenSince) // By this host's last agent, perhaps.
    nameTakenSince = Clock::now();
  else if (Clock::now() - *nameTakenSince > 3 * settings.lease)
    return Error(Code::InvalidArgument, "the job already has a host called '",
                 settings.name, "'; give this one another --node-name");
  return {};
}

Status Membership::readJob(View &next) {
  RADDLE_ASSIGN(auto entries, store.list(settings.prefix + "job/"));
  std::optional<Coordinator> coordinator;
  std::string ending;
  for (const Store::Entry &entry : entries)
    if (entry.key == settings.prefix + kEndingKey) {
      ending = entry.value;
    } else if (entry.key == settings.prefix + kCoordinatorKey) {
      Json fields = Json::parse(entry.value);
      coordinator = {entry.revision, fields.at("node"),
                     Endpoint::of(fields.at("address"), fields.at("port")),
                     entry.value == describeSelf(next.lease)};
    }
  if (!staleEnding)
    staleEnding = ending;
  if (!ending.empty() && ending != staleEnding)
    next.ending = parseEnding(ending);
  if (!isRegistered || next.ending)
    return {};
  next.coordinator = coordinator;
  if (coordinator || Clock::now() < abstainsUntil)
    return {};

  RADDLE_ASSIGN(auto winner,
                store.create(settings.prefix + kCoordinatorKey,
                             describeSelf(next.lease), next.lease));
  // The last coordinator may have ended the job just before it left.
  return winner ? readJob(next) : Status();
}

Result<std::set<std::string>> Membership::listMembers() const {
  std::string prefix = settings.prefix + kNodesKey;
  RADDLE_ASSIGN(auto entries, store.list(prefix));
  std::set<std::string> names;
  for (const Store::Entry &entry : entries)
    names.insert(entry.key.substr(prefix.size()));
  return names;
}

Result<std::string> Membership::readRoster() const {
  RADDLE_ASSIGN(auto entries, store.list(settings.prefix + kRosterKey));
  return entries.empty() ? std::string() : entries.front().value;
}

Result<bool> Membership::write(int64_t term, const char *key,
                               const std::string &value) const {
  return store.putIf({settings.prefix + kCoordinatorKey, {}, term},
                     settings.prefix + key, value);
}

Result<bool> Membership::writeRoster(int64_t term,
                                     const std::string &roster) const {
  return write(term, kRosterKey, roster);
}

Result<bool> Membership::writeEnding(int64_t term,
                                     const Result<int64_t> &ending) const {
  Json fields = {{"term", term}, {"node", settings.name}};
  if (ending.ok())
    fields["step"] = *ending;
  else
    fields.update(
        {{"code", ending.error().code()}, {"error", ending.error().message()}});
  RADDLE_TRY(writeRoster(term, ""));
  return write(term, kEndingKey, print(fields));
}

} // namespace raddle::runtime
