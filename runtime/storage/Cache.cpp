// A block's file is its bytes, and then a checksum of them and of its key.

#include "runtime/storage/Cache.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/OutputFile.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace raddle::storage {
namespace fs = std::filesystem;
using format::FileDescriptor;

/// What a small block costs at least: a page, and its share of the mappings
/// that a process may have.
constexpr uint64_t kLeastBlockBytes = 64 << 10;

/// A whole copy is used by its path, so it stays for so long whatever its size.
constexpr std::chrono::minutes kCopyLease(30);

static Result<uint64_t> readLimit(const char *variable, uint64_t mebibytes) {
  const char *text = std::getenv(variable);
  // A number that is too large leaves this as it is, which is no limit.
  uint32_t given = UINT32_MAX;
  if (text &&
      (!*text ||
       *std::from_chars(text, text + std::strlen(text), given).ptr != 0))
    return Error(Code::InvalidArgument, variable, " is '", text,
                 "', but it must be a whole number of MiB");
  return (text ? given : mebibytes) << 20;
}

Result<Cache *> Cache::ofProcess() {
  static Result<std::unique_ptr<Cache>> cache =
      []() -> Result<std::unique_ptr<Cache>> {
    RADDLE_ASSIGN(uint64_t disk, readLimit("RADDLE_CACHE_MIB", 10 << 10));
    RADDLE_ASSIGN(uint64_t memory, readLimit("RADDLE_CACHE_MEMORY_MIB", 256));
    for (auto [variable, rest] : {std::pair("RADDLE_CACHE", ""),
                                  {"XDG_CACHE_HOME", "raddle/data"},
                                  {"HOME", ".cache/raddle/data"}})
      if (const char *folder = std::getenv(variable); folder && *folder)
        return std::make_unique<Cache>(fs::path(folder) / rest, disk, memory);
    return Error(
        Code::InvalidArgument,
        "there is no home folder; name one for the cache in RADDLE_CACHE");
  }();
  if (!cache.ok())
    return cache.error();
  return cache->get();
}

static uint64_t hashOf(std::string_view text) {
  return format::checksum(std::as_bytes(std::span(text)));
}

fs::path Cache::pathOf(const char *kind, const std::string &key) const {
  format::Hasher hasher;
  hasher.add(std::as_bytes(std::span(key)));
  return root / joinText("raddle-", kind) /
         joinText(std::hex, hasher.fingerprint().first, '-',
                  hasher.fingerprint().second);
}

void touch(const fs::path &file) {
  utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
}

Cache::Handle Cache::remember(const std::string &key, Handle block) {
  auto costOf = [](const Handle &each) {
    return std::max<uint64_t>(each->bytes.size(), kLeastBlockBytes);
  };
  std::lock_guard lock(mutex);
  if (places.contains(key))
    return block;
  places[key] = recent.emplace(recent.begin(), key, block);
  for (heldBytes += costOf(block); heldBytes > memoryBytes && recent.size() > 1;
       recent.pop_back()) {
    heldBytes -= costOf(recent.back().second);
    places.erase(recent.back().first);
  }
  return block;
}

Cache::Handle Cache::find(const std::string &key) {
  if (std::lock_guard lock(mutex); places.contains(key)) {
    recent.splice(recent.begin(), recent, places[key]);
    return recent.front().second;
  }
  fs::path path = pathOf("blocks", key);
  Result<format::Mapping> file = format::Mapping::ofFile(path);
  uint64_t stated = 0;
  // Reading it ahead turns a bad sector into an error, and not a signal.
  if (!file.ok() || file->sizeBytes() < sizeof(stated) ||
      (madvise(file->data(), file->sizeBytes(), MADV_POPULATE_READ) != 0 &&
       errno != EINVAL))
    return nullptr;
  Bytes bytes = file->bytes().first(file->sizeBytes() - sizeof(stated));
  std::memcpy(&stated, bytes.data() + bytes.size(), sizeof(stated));
  if (stated != (format::checksum(bytes) ^ hashOf(key)))
    return nullptr;
  touch(path);
  return remember(key, std::make_shared<Block>(*std::move(file), bytes));
}

Result<Cache::Handle> Cache::store(const std::string &key, Bytes bytes) {
  fs::path path = pathOf("blocks", key);
  auto write = [&]() -> Status {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    fs::permissions(path.parent_path(), fs::perms::owner_all, ignored);
    uint64_t sum = format::checksum(bytes) ^ hashOf(key);
    RADDLE_ASSIGN(auto file, format::OutputFile::create(path));
    RADDLE_TRY(file.write(bytes));
    RADDLE_TRY(file.write(std::as_bytes(std::span(&sum, 1))));
    return file.commit();
  };
  if (bytes.size() < diskBytes / 4 && write().ok()) {
    Handle block = find(key);
    makeRoom(bytes.size());
    if (block)
      return block;
  }
  RADDLE_ASSIGN(format::Mapping memory,
                format::Mapping::allocate(bytes.size()));
  Bytes copy(memory.data(), std::ranges::copy(bytes, memory.data()).out);
  return remember(key, std::make_shared<Block>(std::move(memory), copy));
}

Result<Cache::Handle> Cache::get(const std::string &key,
                                 const std::string &origin, int depth,
                                 const std::function<Result<Handle>()> &fill) {
  if (Handle block = find(key))
    return block;
  // A lock only saves work, so one that cannot be had is done without.
  std::error_code ignored;
  fs::create_directories(root, ignored);
  FileDescriptor locks(
      open((root / "raddle.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock range = {.l_type = F_WRLCK,
                        .l_whence = SEEK_SET,
                        .l_start =
                            off_t(uint64_t(depth) << 48 | hashOf(origin) >> 16),
                        .l_len = 1};
  fcntl(locks.get(), F_OFD_SETLKW, &range);
  if (Handle block = find(key))
    return block;
  return fill();
}

void Cache::makeRoom(uint64_t addedBytes) {
  {
    std::lock_guard lock(mutex);
    bool isDue = !unsweptBytes || *unsweptBytes + addedBytes > diskBytes / 32;
    unsweptBytes = addedBytes + (isDue ? 0 : *unsweptBytes);
    if (!isDue)
      return;
  }
  sweep();
}

/// Leaves a quarter free, for what eight processes write before they next look.
void Cache::sweep() const {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> files;
  uint64_t total = 0;
  std::error_code error, gone;
  for (const char *kind : {"raddle-blocks", "raddle-copies"})
    for (fs::recursive_directory_iterator entry(root / kind, error), end;
         !error && entry != end; entry.increment(error))
      if (uint64_t size = entry->file_size(gone); !gone) {
        files.emplace_back(entry->last_write_time(gone), size, entry->path());
        total += size;
      }
  std::ranges::sort(files);
  for (const auto &[time, size, path] : files) {
    if (total <= diskBytes / 4 * 3)
      break;
    if (path.parent_path() != root / "raddle-blocks" &&
        time > fs::file_time_type::clock::now() - kCopyLease)
      continue;
    fs::remove(path, gone);
    total -= size;
  }
}

} // namespace raddle::storage
