// The mounts of this process.

#include "runtime/format/Mapping.h"
#include "runtime/storage/Plugin.h"
#include "runtime/storage/Storage.h"

#include <filesystem>
#include <mutex>

namespace raddle::storage {
namespace fs = std::filesystem;

constexpr std::string_view kScheme = "raddle://";
constexpr uint64_t kMaxFileBytes = 1 << 20;

static std::mutex mutex;
static Mounts mounts;

static bool isWithin(const std::string &inner, const std::string &outer) {
  return (inner + "/").starts_with(outer.ends_with('/') ? outer : outer + "/");
}

/// A relative path is from the mount file's folder.
static Status settle(std::vector<std::string> &stores, const fs::path &folder) {
  for (std::string &store : stores) {
    RADDLE_TRY(checkName(store));
    if (store.starts_with(kScheme))
      return Error(Code::InvalidArgument, store, " is a mount, not a store");
    std::error_code ignored;
    if (store = withoutFileScheme(store); !isUri(store))
      store = fs::weakly_canonical(folder / store, ignored);
    for (const std::string &other : std::span(stores.data(), &store))
      if (isWithin(store, other) || isWithin(other, store))
        return Error(Code::InvalidArgument, "its stores ", other, " and ",
                     store, " overlap");
  }
  return {};
}

Status addMounts(const std::string &path) {
  if (path.empty())
    return {};
  RADDLE_ASSIGN(auto file, format::Mapping::ofFile(path));
  if (file.sizeBytes() > kMaxFileBytes)
    return Error(Code::InvalidArgument, path,
                 " is over 1 MiB, so it is no mount file");
  RADDLE_ASSIGN(const ArrowPlugin *plugin, loadArrowPlugin(path));
  RADDLE_ASSIGN(Mounts added, plugin->parseMounts(
                                  {reinterpret_cast<const char *>(file.data()),
                                   file.sizeBytes()},
                                  path));
  std::error_code ignored;
  for (auto &[name, stores] : added)
    if (Status status =
            settle(stores, fs::absolute(path, ignored).parent_path());
        !status.ok())
      return status.error().within(path, ": ", name);
  std::lock_guard lock(mutex);
  added.merge(mounts);
  mounts = std::move(added);
  return {};
}

Result<std::vector<std::string>> locationsOf(const std::string &name) {
  RADDLE_TRY(checkName(name));
  if (!name.starts_with(kScheme))
    return std::vector{withoutFileScheme(name)};
  static const Status inherited = [] {
    const char *path = std::getenv("RADDLE_MOUNTS");
    std::unique_lock lock(mutex);
    bool hasOwn = !mounts.empty();
    lock.unlock();
    return addMounts(path && !hasOwn ? path : "");
  }();
  RADDLE_TRY(inherited);

  std::string path = fs::path(name.substr(kScheme.size())).lexically_normal(),
              known;
  std::lock_guard lock(mutex);
  // Backwards, a mount comes before any that it lies in.
  for (auto mount = mounts.rbegin(); mount != mounts.rend(); ++mount) {
    known += (known.empty() ? "" : ", ") + mount->first;
    if (!isWithin(path, mount->first))
      continue;
    std::string rest = path.substr(std::min(
        path.find_first_not_of('/', mount->first.size()), path.size()));
    std::vector<std::string> locations;
    for (const std::string &store : mount->second)
      locations.push_back(join(store, rest));
    return locations;
  }
  return Error(Code::InvalidArgument, name, " is in no mount; ",
               known.empty() ? "name a mount file with --mounts"
                             : "the mounts are " + known);
}

} // namespace raddle::storage
