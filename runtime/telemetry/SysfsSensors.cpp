// The processors' sensors and clocks, as Linux shows them.

#include "runtime/telemetry/ClockGuard.h"
#include "runtime/telemetry/Sensors.h"

#include <algorithm>
#include <cmath>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <sys/file.h>

namespace raddle::telemetry {
namespace {
namespace fs = std::filesystem;

template <typename Value> std::optional<Value> readValue(const fs::path &file) {
  Value value = {};
  return std::ifstream(file) >> value ? std::optional(value) : std::nullopt;
}

std::vector<fs::path> listFolder(const fs::path &folder,
                                 std::string_view prefix) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (entry->path().filename().string().starts_with(prefix))
      paths.push_back(entry->path());
  std::ranges::sort(paths);
  return paths;
}

class SysfsSensors final : public Sensors {
public:
  explicit SysfsSensors(const fs::path &root)
      : policies(listFolder(root / "devices/system/cpu/cpufreq", "policy")) {
    // The cores are within a package's count, and the platform's is around it.
    for (const fs::path &zone :
         listFolder(root / "class/powercap", "intel-rapl:"))
      if (std::string name = readValue<std::string>(zone / "name").value_or("");
          name.starts_with("package") || name == "dram")
        counters.push_back({zone});
    for (const fs::path &chip : listFolder(root / "class/hwmon", "hwmon"))
      if (auto name = readValue<std::string>(chip / "name");
          name == "coretemp" || name == "k10temp")
        thermometers.push_back(chip / "temp1_input");
  }

  Reading read() override {
    Reading reading;
    bool isWhole = !counters.empty();
    for (Counter &counter : counters) {
      std::optional<uint64_t> now =
          readValue<uint64_t>(counter.zone / "energy_uj");
      if (now && counter.last)
        microjoules +=
            *now - *counter.last +
            (*now < *counter.last
                 ? readValue<uint64_t>(counter.zone / "max_energy_range_uj")
                       .value_or(*counter.last)
                 : 0);
      counter.last = now ? now : counter.last;
      isWhole &= now.has_value();
    }
    if (isWhole)
      reading.joules = 1e-6 * double(microjoules);
    // Reading a core's clock may wake it, so the first stands for all.
    if (auto kilohertz =
            policies.empty()
                ? std::nullopt
                : readValue<double>(policies[0] / "scaling_cur_freq"))
      reading.megahertz = *kilohertz / 1000;
    for (const fs::path &thermometer : thermometers)
      if (auto millidegrees = readValue<double>(thermometer))
        reading.celsius =
            std::max(reading.celsius.value_or(-273), *millidegrees / 1000);
    return reading;
  }

  Status limitClock(double clock) override {
    if (!guard)
      RADDLE_TRY(takeOver());
    for (size_t index = 0; index < policies.size(); ++index) {
      int64_t lowest =
          readValue<int64_t>(policies[index] / "scaling_min_freq").value_or(0);
      int64_t kilohertz = std::max<int64_t>(
          std::llround(clock * double(originals[index])), lowest);
      if (!(std::ofstream(policies[index] / kLimit)
            << kilohertz << std::endl)) {
        Error error = Error::fromErrno("cannot write ",
                                       (policies[index] / kLimit).string());
        restoreClock();
        return error;
      }
    }
    return {};
  }

  void restoreClock() override { guard.reset(); }

private:
  static constexpr const char *kLimit = "scaling_max_freq";

  struct Counter {
    fs::path zone;
    std::optional<uint64_t> last;
  };

  /// The lock lasts until the guard has restored the limits, so that nobody
  /// takes a lowered one for the original.
  Status takeOver() {
    if (policies.empty())
      return Error(Code::Unsupported, "this host has no cpufreq");
    format::FileDescriptor lock(
        open((policies[0] / kLimit).c_str(), O_WRONLY | O_CLOEXEC));
    if (!lock)
      return Error::fromErrno("cannot write ", (policies[0] / kLimit).string());
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
      return Error(Code::Interrupted, "another job sets this host's clocks");
    std::vector<std::string> orders = {"files"};
    originals.clear();
    for (const fs::path &policy : policies)
      if (std::optional<int64_t> limit = readValue<int64_t>(policy / kLimit)) {
        originals.push_back(*limit);
        orders.insert(orders.end(), {policy / kLimit, std::to_string(*limit)});
      } else {
        return Error(Code::Io, "cannot read ", (policy / kLimit).string());
      }
    RADDLE_ASSIGN(ClockGuard started, ClockGuard::start(orders, lock));
    guard.emplace(std::move(started));
    return {};
  }

  std::vector<Counter> counters;
  uint64_t microjoules = 0;
  std::vector<fs::path> thermometers, policies;
  std::vector<int64_t> originals;
  std::optional<ClockGuard> guard;
};
} // namespace

std::unique_ptr<Sensors> openSysfsSensors() {
  const char *root = std::getenv("RADDLE_SYSFS");
  return std::make_unique<SysfsSensors>(root ? root : "/sys");
}

} // namespace raddle::telemetry
