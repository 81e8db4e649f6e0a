// A copy in the cache has a block beside it that holds its checksum.

#include "runtime/storage/Transfer.h"

#include "runtime/format/Checksum.h"
#include "runtime/storage/File.h"

#include <algorithm>
#include <random>

namespace raddle::storage {
namespace fs = std::filesystem;
using format::Fingerprint;

/// Also hands the bytes to `sink`, if there is one.
static Result<Fingerprint> fingerprintOf(const File &file,
                                         const Sink &sink = {}) {
  format::Hasher hasher;
  RADDLE_TRY(file.streamUncached([&](Bytes bytes) {
    hasher.add(bytes);
    return sink ? sink(bytes) : Status();
  }));
  return hasher.fingerprint();
}

static Result<Fingerprint> fingerprintOf(const std::string &name) {
  RADDLE_ASSIGN(auto file, File::open(name));
  return fingerprintOf(*file);
}

static Result<Fingerprint> send(const File &file, const std::string &to) {
  Fingerprint sent;
  RADDLE_TRY(write(to, [&](const Sink &sink) -> Status {
    RADDLE_ASSIGN(sent, fingerprintOf(file, sink));
    return {};
  }));
  return sent;
}

Status copyFile(const std::string &from, const std::string &to) {
  RADDLE_ASSIGN(auto source, File::open(from));
  RADDLE_ASSIGN(Fingerprint sent, send(*source, to));
  RADDLE_ASSIGN(Fingerprint arrived, fingerprintOf(to));
  if (sent != arrived)
    return Error(Code::Corrupt, to, " differs from ", from,
                 " after it was copied");
  return {};
}

Result<bool> areEqual(const std::string &first, const std::string &second) {
  RADDLE_ASSIGN(Fingerprint one, fingerprintOf(first));
  RADDLE_ASSIGN(Fingerprint other, fingerprintOf(second));
  return one == other;
}

static Status bringUpToDate(Cache &cache, const File &source,
                            const fs::path &copy) {
  std::string key = joinText("checksum of ", copy.string());
  touch(copy);
  if (Cache::Handle sum = cache.find(key))
    if (Result<Fingerprint> held = fingerprintOf(copy);
        held.ok() &&
        std::ranges::equal(std::as_bytes(std::span(&*held, 1)), sum->bytes))
      return {};
  RADDLE_ASSIGN(Fingerprint sent, send(source, copy));
  RADDLE_TRY(cache.store(key, std::as_bytes(std::span(&sent, 1))));
  return {};
}

Result<std::string> localCopyOf(const std::string &name) {
  if (!isUri(withoutFileScheme(name)))
    return withoutFileScheme(name);
  RADDLE_ASSIGN(std::optional<Found> found, find(name));
  std::string base = baseNameOf(name), folder = name;
  std::vector<Entry> entries = {{base}};
  if (found)
    folder.erase(folder.rfind(base, folder.find('?')), base.size());
  if (!found || base.ends_with(".onnx")) {
    RADDLE_ASSIGN(entries, list(folder));
  }

  std::vector<std::unique_ptr<File>> files;
  std::string versions;
  uint64_t totalBytes = 0;
  for (const Entry &entry : entries) {
    if (entry.isFolder || (found && !entry.name.starts_with(base)))
      continue;
    RADDLE_ASSIGN(files.emplace_back(), File::open(join(folder, entry.name)));
    versions += files.back()->key() + '\n';
    totalBytes += files.back()->sizeBytes();
  }
  if (files.empty())
    return Error(Code::Io, "cannot open ", name,
                 ": there is no such file or folder");
  RADDLE_ASSIGN(Cache * cache, Cache::ofProcess());

  fs::path place = cache->pathOf("copies", versions);
  std::error_code ignored;
  fs::create_directories(place, ignored);
  fs::permissions(place.parent_path(), fs::perms::owner_all, ignored);
  for (const auto &file : files)
    RADDLE_TRY(bringUpToDate(*cache, *file, place / baseNameOf(file->name())));
  cache->makeRoom(totalBytes);
  return (found ? place / base : place).string();
}

Result<Upload> Upload::prepare(const std::string &name) {
  Upload upload;
  upload.name = withoutFileScheme(name);
  if (!isUri(upload.name))
    return upload;
  // A store that cannot be reached is refused before the work is done.
  RADDLE_TRY(find(name));
  RADDLE_ASSIGN(Cache * cache, Cache::ofProcess());
  std::random_device random;
  fs::path path = cache->pathOf("copies", joinText(name, random(), random()));
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  upload.staged = path;
  return upload;
}

Upload::~Upload() {
  std::error_code ignored;
  fs::remove(staged, ignored);
}

Status Upload::finish() const {
  if (staged.empty())
    return {};
  RADDLE_ASSIGN(auto file, File::open(staged));
  RADDLE_TRY(send(*file, name));
  return {};
}

} // namespace raddle::storage
