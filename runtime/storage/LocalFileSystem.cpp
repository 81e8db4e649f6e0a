// Files by path.

#include "runtime/format/OutputFile.h"
#include "runtime/storage/File.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

namespace raddle::storage {
namespace {
namespace fs = std::filesystem;
using format::FileDescriptor;

bool meansMissing(int cause) { return cause == ENOENT || cause == ENOTDIR; }

Status sync(const std::string &path) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL comes from what has nothing to flush, such as a device.
  if (!file || (fsync(file.get()) != 0 && errno != EINVAL))
    return Error::fromErrno("cannot write ", path);
  return {};
}

class LocalFileSystem final : public FileSystem {
  Result<std::optional<Version>> find(const std::string &path) override {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0 && !meansMissing(errno))
      return Error::fromErrno("cannot open ", path);
    if (!S_ISREG(status.st_mode))
      return std::nullopt;
    return Version{uint64_t(status.st_size),
                   joinText(status.st_ino, ' ', status.st_mtim.tv_sec, ' ',
                            status.st_mtim.tv_nsec, ' ', status.st_ctim.tv_sec,
                            ' ', status.st_ctim.tv_nsec)};
  }

  Result<std::vector<Entry>> list(const std::string &folder) override {
    std::vector<Entry> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end;
         !error && entry != end; entry.increment(error)) {
      struct stat status = {};
      // It may have been moved meanwhile, but a broken link is still reported.
      if (std::error_code gone;
          stat(entry->path().c_str(), &status) == 0 || entry->is_symlink(gone))
        entries.push_back({entry->path().filename(), S_ISDIR(status.st_mode),
                           uint64_t(status.st_size),
                           double(status.st_mtim.tv_sec) +
                               1e-9 * double(status.st_mtim.tv_nsec)});
    }
    if (error && !meansMissing(error.value()))
      return Error(Code::Io, "cannot list ", folder, ": ", error.message());
    return entries;
  }

  Status read(const std::string &path, uint64_t offsetBytes,
              std::span<std::byte> target) override {
    RADDLE_ASSIGN(FileDescriptor file, FileDescriptor::openForReading(path));
    return readAt(file, path, offsetBytes, target);
  }

  Status write(const std::string &path, const Producer &produce) override {
    std::error_code error;
    fs::path folder = fs::absolute(path, error).parent_path(),
             existing = folder;
    while (!fs::exists(existing, error) && existing.has_relative_path())
      existing = existing.parent_path();
    fs::create_directories(folder, error);
    if (error)
      return Error(Code::Io, "cannot create ", folder.string(), ": ",
                   error.message());
    RADDLE_ASSIGN(auto file, format::OutputFile::create(path));
    RADDLE_TRY(produce([&](Bytes bytes) { return file.write(bytes); }));
    RADDLE_TRY(file.commit());
    if (!fs::is_regular_file(path, error))
      return {};
    for (fs::path made = fs::absolute(path, error); made != existing;
         made = made.parent_path())
      RADDLE_TRY(sync(made));
    return sync(existing);
  }

  Status remove(const std::string &path) override {
    std::error_code error;
    fs::remove_all(path, error);
    if (error && !meansMissing(error.value()))
      return Error(Code::Io, "cannot remove ", path, ": ", error.message());
    return {};
  }
};
} // namespace

FileSystem &localFileSystem() {
  static LocalFileSystem files;
  return files;
}

Status readAt(const FileDescriptor &file, const std::string &path,
              uint64_t offsetBytes, std::span<std::byte> target) {
  while (!target.empty()) {
    ssize_t count =
        pread(file.get(), target.data(), target.size(), off_t(offsetBytes));
    if (count == 0)
      return Error(Code::Io, path, " has become shorter since it was opened");
    if (count < 0 && errno != EINTR)
      return Error::fromErrno("cannot read ", path);
    offsetBytes += std::max<ssize_t>(count, 0);
    target = target.subspan(std::max<ssize_t>(count, 0));
  }
  return {};
}

} // namespace raddle::storage
