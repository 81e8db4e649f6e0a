// Fetches blocks, and checks each against the version that was opened.

#include "runtime/storage/File.h"

#include "runtime/format/JsonLimits.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace raddle::storage {
namespace fs = std::filesystem;
using format::FileDescriptor;

constexpr uint64_t kBlockBytes = Cache::kBlockBytes;
constexpr uint64_t kBlocksAhead = 8;
/// A reader of rows goes through several parts of a file at once.
constexpr size_t kRememberedBlocks = 16;
/// How often a file may move while one read looks for it.
constexpr int kMaxMoves = 4;

static std::optional<fs::path> useMarkOf(const std::string &name) {
  Result<Cache *> cache = Cache::ofProcess();
  Result<std::vector<std::string>> locations = locationsOf(name);
  if (!cache.ok() || !locations.ok() || locations->size() < 2)
    return std::nullopt;
  return (*cache)->pathOf("uses", locations->front());
}

static void noteUse(const std::string &name) {
  std::error_code ignored;
  if (std::optional<fs::path> mark = useMarkOf(name)) {
    fs::create_directories(mark->parent_path(), ignored);
    std::ofstream(*mark).put('\n');
  }
}

double lastUseOf(const std::string &name) {
  std::optional<fs::path> mark = useMarkOf(name);
  struct stat status = {};
  if (mark)
    stat(mark->c_str(), &status);
  return double(status.st_mtim.tv_sec) + 1e-9 * double(status.st_mtim.tv_nsec);
}

Result<std::unique_ptr<File>> File::open(const std::string &name) {
  std::unique_ptr<File> file(new File);
  file->shownName = name;
  for (int moves = 0;; ++moves) {
    RADDLE_ASSIGN(std::optional<Found> found, find(name));
    if (!found && isUri(name))
      return Error(Code::Io, "cannot open ", name, ": there is no such file");
    file->source = found.value_or(Found{name});
    if (isUri(file->source.location)) {
      RADDLE_ASSIGN(file->cache, Cache::ofProcess());
      break;
    }
    Result<FileDescriptor> opened =
        FileDescriptor::openForReading(file->source.location);
    if (opened.ok()) {
      file->descriptor = *std::move(opened);
      break;
    }
    if (!found || moves == kMaxMoves)
      return opened.error();
  }
  const auto &[location, version] = file->source;
  std::error_code ignored;
  file->size = version.sizeBytes;
  file->identity = joinText(
      isUri(location) ? location : fs::absolute(location, ignored).string(),
      '\n', version.sizeBytes, '\n', version.tag);
  noteUse(name);
  return file;
}

Status File::fetch(uint64_t offsetBytes, std::span<std::byte> target) const {
  if (isLocal())
    return readAt(descriptor, shownName, offsetBytes, target);
  Found from = [&] {
    std::lock_guard lock(mutex);
    return source;
  }();
  for (int moves = 0; moves <= kMaxMoves; ++moves) {
    RADDLE_ASSIGN(FileSystem * store, fileSystemOf(from.location));
    Status status = store->read(from.location, offsetBytes, target);
    RADDLE_ASSIGN(std::optional<Version> version, store->find(from.location));
    if (version == from.version)
      return status;
    // Tiering has moved it, unless another has taken its place.
    RADDLE_ASSIGN(std::optional<Found> moved, find(shownName));
    if (!moved || moved->location == from.location ||
        moved->version.sizeBytes != size)
      break;
    std::lock_guard lock(mutex);
    source = from = *moved;
  }
  return Error(Code::Io, shownName,
               " has been changed or removed since it was opened");
}

Result<Cache::Handle> File::block(uint64_t index) const {
  std::string key = joinText(identity, '\n', index);
  return cache->get(key, key, /*depth=*/1, [&]() -> Result<Cache::Handle> {
    std::vector<std::byte> bytes(
        std::min(kBlockBytes, size - index * kBlockBytes));
    RADDLE_TRY(fetch(index * kBlockBytes, bytes));
    return cache->store(key, bytes);
  });
}

/// Starts on the blocks after `index`, if the one before it has just been read.
void File::readAhead(uint64_t index) const {
  std::lock_guard lock(mutex);
  if (std::ranges::count(latest, index) != 0)
    return;
  bool isInOrder = std::ranges::count(latest, index - 1) != 0;
  latest.push_front(index);
  latest.resize(std::min(latest.size(), kRememberedBlocks));
  std::erase_if(coming, [&](const auto &entry) {
    return (entry.first <= index || coming.size() > kRememberedBlocks) &&
           entry.second.wait_for(std::chrono::seconds(0)) ==
               std::future_status::ready;
  });
  for (uint64_t next = index + 1;
       isInOrder && next <= index + kBlocksAhead && next * kBlockBytes < size;
       ++next)
    if (!coming.contains(next) && coming.size() < 2 * kRememberedBlocks)
      // If it fails, so will the read that needs it.
      coming[next] = std::async(std::launch::async,
                                [this, next] { std::ignore = block(next); });
}

Status File::read(uint64_t offsetBytes, std::span<std::byte> target) const {
  if (offsetBytes > size || target.size() > size - offsetBytes)
    return Error(Code::Corrupt, shownName, " is truncated");
  if (isLocal())
    return fetch(offsetBytes, target);
  while (!target.empty()) {
    readAhead(offsetBytes / kBlockBytes);
    RADDLE_ASSIGN(Cache::Handle held, block(offsetBytes / kBlockBytes));
    Bytes rest = held->bytes.subspan(offsetBytes % kBlockBytes);
    size_t count = std::min(rest.size(), target.size());
    std::copy_n(rest.data(), count, target.data());
    target = target.subspan(count);
    offsetBytes += count;
  }
  return {};
}

Status File::streamUncached(const Sink &sink) const {
  std::vector<std::byte> chunk(
      std::min<uint64_t>(size, isLocal() ? 256 << 10 : 32 << 20));
  for (uint64_t done = 0; done < size; done += chunk.size()) {
    std::span<std::byte> part(chunk.data(),
                              std::min(chunk.size(), size - done));
    RADDLE_TRY(fetch(done, part));
    RADDLE_TRY(sink(part));
  }
  return {};
}

Result<format::Mapping> File::outline() const {
  if (isLocal())
    return format::Mapping::ofFile(descriptor);
  constexpr uint64_t kUsualBytes = 128 << 10;
  std::vector<std::byte> head(std::min(size, kUsualBytes));
  RADDLE_TRY(fetch(0, head));
  uint64_t stated = 0;
  std::memcpy(&stated, head.data(), std::min(head.size(), sizeof(stated)));
  if (stated <= format::kMaxIndexBytes &&
      stated + sizeof(stated) > head.size()) {
    head.resize(std::min(size, stated + sizeof(stated)));
    RADDLE_TRY(fetch(0, head));
  }
  FileDescriptor sparse(memfd_create("raddle-outline", MFD_CLOEXEC));
  if (!sparse || !sparse.writeAll(head) ||
      ftruncate(sparse.get(), off_t(size)) != 0)
    return Error::fromErrno("cannot hold the header of ", shownName);
  return format::Mapping::ofFile(sparse);
}

} // namespace raddle::storage
