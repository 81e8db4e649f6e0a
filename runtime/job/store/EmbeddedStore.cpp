// The store of a job on one machine: a map behind a mutex.

#include "runtime/job/store/Store.h"

#include <map>
#include <mutex>

namespace raddle::runtime {
namespace {

class EmbeddedStore final : public Store {
public:
  Result<Lease> grant(std::chrono::seconds lifetime) override {
    std::unique_lock lock = enter();
    leases[++lastLease] = {lifetime, Clock::now()};
    return lastLease;
  }

  Result<bool> renew(Lease lease) override {
    std::unique_lock lock = enter();
    auto found = leases.find(lease);
    if (found == leases.end())
      return false;
    found->second.start = Clock::now();
    return true;
  }

  Status revoke(Lease lease) override {
    std::unique_lock lock = enter();
    end(lease);
    return {};
  }

  Result<std::vector<Entry>> list(const std::string &prefix) override {
    std::unique_lock lock = enter();
    std::vector<Entry> entries;
    for (auto found = records.lower_bound(prefix);
         found != records.end() && found->first.starts_with(prefix); ++found)
      entries.push_back(found->second.entry);
    return entries;
  }

  Result<std::optional<Entry>> create(const std::string &key,
                                      const std::string &value,
                                      Lease lease) override {
    std::unique_lock lock = enter();
    if (auto found = records.find(key); found != records.end())
      return found->second.entry;
    if (lease != 0 && !leases.contains(lease))
      return std::nullopt;
    return write(key, value, lease);
  }

  Result<bool> putIf(const Entry &fence, const std::string &key,
                     const std::string &value) override {
    std::unique_lock lock = enter();
    auto found = records.find(fence.key);
    if (found == records.end() ||
        found->second.entry.revision != fence.revision)
      return false;
    write(key, value, /*lease=*/0);
    return true;
  }

private:
  using Clock = std::chrono::steady_clock;

  struct Term {
    std::chrono::seconds lifetime;
    Clock::time_point start;
  };

  struct Record {
    Entry entry;
    Lease lease = 0;
  };

  /// Locks the store, and ends the leases that have run out.
  std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(mutex);
    for (auto next = leases.begin(); next != leases.end();)
      if (auto [lease, term] = *next++;
          Clock::now() - term.start >= term.lifetime)
        end(lease);
    return lock;
  }

  void end(Lease lease) {
    auto isBound = [&](const auto &pair) { return pair.second.lease == lease; };
    if (leases.erase(lease) && std::erase_if(records, isBound))
      ++revision;
  }

  Entry write(const std::string &key, const std::string &value, Lease lease) {
    ++revision;
    Record &record =
        records.try_emplace(key, Record{{key, "", revision}}).first->second;
    record.entry.value = value;
    record.lease = lease;
    return record.entry;
  }

  std::mutex mutex;
  std::map<std::string, Record> records;
  std::map<Lease, Term> leases;
  Lease lastLease = 0;
  int64_t revision = 0;
};

} // namespace

std::unique_ptr<Store> createEmbeddedStore() {
  return std::make_unique<EmbeddedStore>();
}

} // namespace raddle::runtime
