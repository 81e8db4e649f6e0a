// Checks that checkpoints can be written, have room, and suit the plan.

#include "tools/raddle/doctor/Checks.h"

#include "runtime/checkpoint/Catalog.h"
#include "runtime/format/Tensor.h"
#include "runtime/storage/Storage.h"

#include <fcntl.h>
#include <filesystem>
#include <linux/magic.h>
#include <random>
#include <sys/vfs.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace raddle::cli {

using format::printBytes;

/// The folder, or else the one that the job would create it in.
static fs::path nearestExisting(const std::string &folder) {
  fs::path path = fs::absolute(folder);
  std::error_code ignored;
  while (!fs::exists(fs::symlink_status(path, ignored)) &&
         path.has_relative_path())
    path = path.parent_path();
  return path;
}

/// Does to a scratch file what a job does: writes, syncs and locks.
static Status tryWriting(const fs::path &folder) {
  std::string path = folder / ".doctor-XXXXXX";
  format::FileDescriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (!file)
    return Error::fromErrno("cannot write to ", folder.string());
  unlink(path.c_str());
  if (!file.writeAll(std::as_bytes(std::span(path))) || fsync(file.get()) != 0)
    return Error::fromErrno("cannot write to ", folder.string());
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_OFD_SETLK, &whole) != 0)
    return Error::fromErrno("cannot lock a file in ", folder.string());
  return {};
}

/// Of the checkpoints and unfinished saves, whose room the job reuses.
static uint64_t findReusableBytes(const std::string &folder) {
  uint64_t sizeBytes = 0;
  std::error_code failure, ignored;
  for (fs::directory_iterator save(folder, failure), end;
       !failure && save != end; save.increment(failure)) {
    std::string name = save->path().filename();
    if (!name.starts_with("step-") && !name.starts_with(".staging-"))
      continue;
    // A running job may remove them meanwhile.
    for (fs::directory_iterator file(*save, ignored); file != end;
         file.increment(ignored))
      if (uint64_t fileBytes = file->file_size(ignored); !ignored)
        sizeBytes += fileBytes;
  }
  return sizeBytes;
}

static void checkRoom(const DoctorOptions &options, const Demand &demand,
                      const std::string &folder, Report &report) {
  fs::path existing = nearestExisting(folder);
  struct statfs disk = {};
  if (statfs(existing.c_str(), &disk) != 0)
    return report.add(Verdict::Warning, "disk",
                      Error::fromErrno("cannot measure ", existing.string()),
                      "see that it has room");
  uint64_t freeBytes = disk.f_bavail * disk.f_frsize;
  std::string detail = joinText(existing.string(), " is writable, with ",
                                printBytes(freeBytes), " free");
  if (demand.stateBytes != 0) {
    detail += joinText(" for ", options.keep, " checkpoint(s) of ",
                       printBytes(demand.stateBytes), " and one being written");
    uint64_t roomBytes = freeBytes + findReusableBytes(folder);
    if (std::cmp_less_equal(roomBytes / demand.stateBytes, options.keep))
      return report.add(Verdict::Failure, "disk", detail,
                        "free some room, or lower --keep");
  }
  report.add(disk.f_type == TMPFS_MAGIC ? Verdict::Warning : Verdict::Ok,
             "disk", detail,
             "it is held in memory, so choose a folder that outlives the host");
}

static void checkNewest(const std::string &folder,
                        const format::Training &training, Report &report) {
  using checkpoint::Checkpoint;
  auto entries = checkpoint::listCheckpoints(folder);
  if (!entries.ok() || entries->empty())
    return;
  Result<Checkpoint> newest =
      Checkpoint::open(entries->back().path, Checkpoint::Check::Structure);
  if (!newest.ok())
    return report.add(Verdict::Warning, "checkpoint", newest.error(),
                      "see with `raddle checkpoint verify` which are good");
  if (Status fits = newest->checkFits(training); !fits.ok())
    return report.add(Verdict::Failure, "checkpoint", fits.error(),
                      "choose another --checkpoint folder");
  report.add(Verdict::Ok, "checkpoint",
             joinText("step ", entries->back().step, " suits the plan"));
}

static Status tryStoring(const std::string &folder) {
  std::string name =
      storage::join(folder, joinText(".doctor-", std::random_device()()));
  RADDLE_TRY(storage::write(name, storage::Bytes()));
  return storage::remove(name);
}

void checkCheckpointFolder(const DoctorOptions &options, const Demand &demand,
                           Report &report) {
  std::string folder = storage::withoutFileScheme(options.checkpointFolder);
  bool isRemote = storage::isUri(folder);
  Status status =
      isRemote ? tryStoring(folder) : tryWriting(nearestExisting(folder));
  if (!status.ok())
    return report.add(Verdict::Failure, "disk", status.error(),
                      "choose a folder that this user can write and lock");
  if (!isRemote)
    checkRoom(options, demand, folder, report);
  if (demand.plan && demand.plan->manifest().has_training())
    checkNewest(folder, demand.plan->manifest().training(), report);
}

} // namespace raddle::cli
