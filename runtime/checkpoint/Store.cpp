// Keeps checkpoints on a POSIX file system, or hands a URI on.

#include "runtime/checkpoint/Store.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/Safetensors.h"
#include "runtime/storage/File.h"
#include "runtime/storage/Transfer.h"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace raddle::checkpoint::store {

using format::FileDescriptor;

static Error failure(int cause, const char *action, const std::string &path) {
  bool isFull = cause == ENOSPC || cause == EDQUOT;
  return Error(Code::Io, "cannot ", action, " ", path, ": ",
               std::generic_category().message(cause),
               isFull
                   ? "; the disk is full, so free some space or write elsewhere"
                   : "");
}

bool renames(const std::string &path) { return !storage::isUri(path); }

bool isMissing(const std::string &path) {
  if (storage::isUri(path)) {
    auto file = storage::find(path);
    if (!file.ok() || *file)
      return false;
    auto entries = storage::list(path);
    return entries.ok() && entries->empty();
  }
  return access(path.c_str(), F_OK) != 0 &&
         (errno == ENOENT || errno == ENOTDIR);
}

Result<std::vector<std::string>> list(const std::string &folder) {
  std::vector<std::string> names;
  if (storage::isUri(folder)) {
    RADDLE_ASSIGN(std::vector<storage::Entry> entries, storage::list(folder));
    for (const storage::Entry &entry : entries)
      names.push_back(entry.name);
    return names;
  }
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    names.push_back(entry->path().filename());
  if (error)
    return failure(error.value(), "read the folder", folder);
  std::ranges::sort(names);
  return names;
}

static Result<struct stat> statusOf(const std::string &path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0)
    return failure(errno, "read", path);
  return status;
}

Result<uint64_t> sizeBytesOf(const std::string &path) {
  if (storage::isUri(path)) {
    RADDLE_ASSIGN(auto file, storage::File::open(path));
    return file->sizeBytes();
  }
  RADDLE_ASSIGN(struct stat status, statusOf(path));
  return status.st_size;
}

Result<uint64_t> stampOf(const std::string &folder) {
  format::Hasher hasher;
  if (storage::isUri(folder)) {
    RADDLE_ASSIGN(std::vector<storage::Entry> entries, storage::list(folder));
    for (const storage::Entry &entry : entries) {
      std::string facts = joinText(entry.location, entry.sizeBytes, std::fixed,
                                   entry.modifiedSeconds);
      hasher.add(std::as_bytes(std::span(facts)));
    }
    return hasher.checksum();
  }
  RADDLE_ASSIGN(std::vector<std::string> names, list(folder));
  for (const std::string &name : names) {
    RADDLE_ASSIGN(struct stat status, statusOf(folder + "/" + name));
    std::array<int64_t, 5> facts = {
        status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
        status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    hasher.add(std::as_bytes(std::span(name)));
    hasher.add(std::as_bytes(std::span(facts)));
  }
  return hasher.checksum();
}

Status read(const std::string &path, const format::ByteSink &sink) {
  if (storage::isUri(path)) {
    RADDLE_ASSIGN(auto file, storage::File::open(path));
    return file->streamUncached(sink);
  }
  // Through a mapping, a bad sector would be a signal instead of an error.
  RADDLE_ASSIGN(FileDescriptor file, FileDescriptor::openForReading(path));
  std::vector<std::byte> chunk(256 << 10);
  while (ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count > 0)
      RADDLE_TRY(sink(std::span(chunk).first(count)));
    else if (errno != EINTR)
      return failure(errno, "read", path);
  }
  return {};
}

Result<std::string> localPathOf(const std::string &path) {
  return storage::localCopyOf(path);
}

Result<std::vector<NamedTensor>> listTensors(const std::string &path) {
  RADDLE_ASSIGN(auto source, storage::File::open(path));
  RADDLE_ASSIGN(format::Mapping outline, source->outline());
  RADDLE_ASSIGN(auto file,
                format::SafetensorsFile::open(std::move(outline), path));
  std::vector<NamedTensor> tensors;
  for (const format::TensorView &tensor : file.tensors())
    tensors.push_back(
        {std::string(tensor.name),
         format::Recipe::file(path, file.offsetBytesOf(tensor), tensor.type,
                              {tensor.shape.begin(), tensor.shape.end()},
                              format::denseStrides(tensor.shape))});
  return tensors;
}

Status write(const std::string &path, std::span<const std::byte> bytes) {
  if (storage::isUri(path))
    return storage::write(path, bytes);
  // A process cannot die in the middle of a direct write, so each is short.
  constexpr size_t kChunkBytes = 16 << 20;
  RADDLE_ASSIGN(auto file, format::OutputFile::create(path));
  for (size_t done = 0; done < bytes.size(); done += kChunkBytes)
    RADDLE_TRY(file.writeUncached(
        bytes.subspan(done, std::min(kChunkBytes, bytes.size() - done))));
  RADDLE_TRY(file.commit());
  return sync(path);
}

Result<std::string> makeFolder(const std::string &path) {
  if (storage::isUri(path)) {
    RADDLE_TRY(storage::checkName(path));
    if (path.find('?') != path.npos)
      return Error(Code::InvalidArgument, path,
                   " has a query; for checkpoints, make it a mount's store");
    return path.substr(0, path.find_last_not_of('/') + 1);
  }
  std::error_code error;
  fs::path folder = fs::absolute(path, error);
  if (!error)
    folder = fs::weakly_canonical(folder, error);
  if (error)
    return failure(error.value(), "create the folder", path);
  if (!folder.has_filename())
    folder = folder.parent_path();
  if (fs::is_directory(folder, error))
    return folder.string();
  if (isMissing(folder.parent_path()))
    RADDLE_TRY(makeFolder(folder.parent_path()));
  fs::create_directory(folder, error);
  if (error)
    return failure(error.value(), "create the folder", path);
  RADDLE_TRY(sync(folder.parent_path()));
  return folder.string();
}

Status sync(const std::string &path) {
  if (storage::isUri(path))
    return {};
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // EINVAL comes from a file system that has nothing to do for a folder.
  if (!file || (fsync(file.get()) != 0 && errno != EINVAL))
    return failure(errno, "write", path);
  return {};
}

Status move(const std::string &from, const std::string &to) {
  if (rename(from.c_str(), to.c_str()) != 0)
    return failure(errno, "rename", from);
  return {};
}

Status remove(const std::string &path) {
  if (storage::isUri(path))
    return storage::remove(path);
  std::error_code error;
  fs::remove_all(path, error);
  if (error)
    return failure(error.value(), "remove", path);
  return {};
}

Result<FileDescriptor> lock(const std::string &folder, const std::string &job) {
  std::string path = folder + "/.lock";
  if (storage::isUri(folder)) {
    // No store has a conditional write, so this only shows that it can be
    // written.
    RADDLE_TRY(storage::write(path, std::as_bytes(std::span(job))));
    return FileDescriptor();
  }
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file)
    return failure(errno, "write to the folder", folder);
  // A lock of an open file works over NFS, and between two jobs of one process.
  // It records no owner, so the length of the locked range stands for one.
  struct flock range = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = getpid()};
  if (fcntl(file.get(), F_OFD_SETLK, &range) == 0) {
    if (ftruncate(file.get(), 0) != 0 ||
        !file.writeAll(std::as_bytes(std::span(job))))
      return failure(errno, "write", path);
    return file;
  }
  if (errno != EAGAIN && errno != EACCES)
    return failure(errno, "lock", path);
  // A host that is cut off or has lost power keeps its lock for a while.
  std::string holder(job.size() + 1, '\0');
  holder.resize(
      std::max<ssize_t>(pread(file.get(), holder.data(), holder.size(), 0), 0));
  if (!job.empty() && holder == job && unlink(path.c_str()) == 0)
    return lock(folder, job);
  bool knowsOwner =
      fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  return Error(Code::InvalidArgument, "the checkpoint folder ", folder,
               " is in use by another job",
               knowsOwner ? joinText(" (process ", range.l_len, ")") : "",
               "; stop that job, or choose another folder");
}

} // namespace raddle::checkpoint::store
