// Writes a nameless file, and then gives it its name.

#include "runtime/format/OutputFile.h"

#include "runtime/format/Tensor.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace raddle::format {

constexpr int kWriteFlags = O_WRONLY | O_CLOEXEC;
constexpr mode_t kDefaultMode = 0666;

static fs::path folderOf(const fs::path &path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

void OutputFile::Unlink::operator()(const std::string *path) const {
  unlink(path->c_str());
  delete path;
}

template <typename Claim> bool OutputFile::claimTemporaryName(Claim claim) {
  for (int attempt = 0;; ++attempt) {
    std::string name =
        folderOf(destination) / joinText(".raddle-", getpid(), "-", attempt);
    if (claim(name.c_str())) {
      temporaryPath.reset(new std::string(name));
      return true;
    }
    if (errno != EEXIST)
      return false;
  }
}

Error OutputFile::fail() {
  int cause = errno;
  const char *remedy = "";
  if (cause == ENOSPC || cause == EDQUOT)
    remedy = "; the disk is full, so free some space or write elsewhere";
  else if (cause == EFBIG)
    remedy = "; raise the file size limit (ulimit -f) or write elsewhere";
  else if (cause == ENOENT)
    remedy = "; create its folder first";
  else if (cause == EISDIR)
    remedy = "; name a file";
  else if (cause == EACCES || cause == EROFS)
    remedy = "; choose a folder that you can write to";
  file = {};
  temporaryPath.reset();
  state = Error(Code::Io, "cannot write ", shownPath, ": ",
                std::generic_category().message(cause), remedy);
  return state.error();
}

Result<OutputFile> OutputFile::create(const std::string &path) {
  if (path.empty())
    return Error(Code::InvalidArgument, "the name of the output file is empty");
  OutputFile output;
  output.shownPath = path;
  struct stat existing = {};
  bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    output.file = FileDescriptor(open(path.c_str(), kWriteFlags));
    if (!output.file)
      return output.fail();
    return output;
  }

  std::error_code unresolved;
  output.destination = fs::weakly_canonical(path, unresolved);
  if (unresolved) {
    errno = unresolved.value();
    return output.fail();
  }
  output.file = FileDescriptor(open(folderOf(output.destination).c_str(),
                                    O_TMPFILE | kWriteFlags, kDefaultMode));
  // Some file systems, such as NFS, have no nameless files.
  auto createNamed = [&](const char *name) {
    output.file = FileDescriptor(
        open(name, O_CREAT | O_EXCL | kWriteFlags, kDefaultMode));
    return static_cast<bool>(output.file);
  };
  if (!output.file && !output.claimTemporaryName(createNamed))
    return output.fail();
  if (exists)
    fchmod(output.file.get(), existing.st_mode & ACCESSPERMS);
  return output;
}

Status OutputFile::checkRoomFor(uint64_t addedBytes) {
  RADDLE_TRY(state);
  // Writing past the limit would kill the process with SIGXFSZ.
  rlimit limit = {};
  if (!destination.empty() && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
      writtenBytes + addedBytes > limit.rlim_cur) {
    errno = EFBIG;
    return fail();
  }
  return {};
}

Status OutputFile::write(std::span<const std::byte> bytes) {
  RADDLE_TRY(checkRoomFor(bytes.size()));
  if (!file.writeAll(bytes))
    return fail();
  writtenBytes += bytes.size();
  return {};
}

Status OutputFile::writeUncached(std::span<const std::byte> bytes) {
  RADDLE_TRY(checkRoomFor(bytes.size()));
  size_t directBytes = bytes.size() - bytes.size() % getpagesize();
  if (!destination.empty() && fcntl(file.get(), F_SETFL, O_DIRECT) == 0) {
    // The ordinary write takes what this one leaves, and reports any failure.
    ssize_t written =
        std::max<ssize_t>(::write(file.get(), bytes.data(), directBytes), 0);
    fcntl(file.get(), F_SETFL, 0);
    writtenBytes += written;
    bytes = bytes.subspan(written);
  }
  return write(bytes);
}

Status OutputFile::padTo(uint64_t alignmentBytes) {
  return write(std::vector<std::byte>(alignUp(writtenBytes, alignmentBytes) -
                                      writtenBytes));
}

Status OutputFile::rewindTo(uint64_t keptBytes) {
  RADDLE_TRY(state);
  if (destination.empty())
    return {};
  auto end = static_cast<off_t>(keptBytes);
  if (ftruncate(file.get(), end) != 0 || lseek(file.get(), end, SEEK_SET) < 0)
    return fail();
  writtenBytes = keptBytes;
  return {};
}

Status OutputFile::commit() {
  RADDLE_TRY(state);
  // A network file system reports a failed write only on a close.
  if (close(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)) != 0)
    return fail();
  if (destination.empty())
    return {};

  std::string source = file.procPath();
  auto link = [&](const char *name) {
    return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name,
                  AT_SYMLINK_FOLLOW) == 0;
  };
  // A link cannot replace a file, so then it takes a rename as well.
  if (!temporaryPath && !link(destination.c_str()) &&
      (errno != EEXIST || !claimTemporaryName(link)))
    return fail();
  if (temporaryPath && rename(temporaryPath->c_str(), destination.c_str()) != 0)
    return fail();
  // The name is free again, and may already be another file's.
  delete temporaryPath.release();
  file = {};
  return {};
}

Status writeFile(const std::string &path, std::span<const std::byte> bytes) {
  RADDLE_ASSIGN(OutputFile file, OutputFile::create(path));
  RADDLE_TRY(file.write(bytes));
  return file.commit();
}

} // namespace raddle::format
