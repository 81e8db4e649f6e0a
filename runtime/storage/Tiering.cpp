// At every instant of a move, one of the stores has the whole file.

#include "runtime/storage/Tiering.h"

#include "runtime/storage/File.h"
#include "runtime/storage/Transfer.h"

#include <random>
#include <set>

namespace raddle::storage {

Result<std::vector<Move>> planMoves(const std::string &name,
                                    const TieringPolicy &policy) {
  RADDLE_ASSIGN(std::vector<std::string> stores, locationsOf(name));
  if (stores.size() < 2)
    return Error(Code::InvalidArgument, name,
                 " has no tiers; name a mount of several stores, as in "
                 "raddle:///corpus");
  double since = std::chrono::duration<double>(
                     std::chrono::system_clock::now().time_since_epoch())
                     .count() -
                 policy.seconds;
  std::vector<Move> moves;
  std::set<std::string> seen;
  for (size_t tier = 0; tier < stores.size(); ++tier) {
    RADDLE_ASSIGN(std::vector<Entry> files, listFiles(stores[tier]));
    for (const Entry &file : files) {
      // An empty one may commit a checkpoint, and must not outlast its removal.
      if (!seen.insert(file.name).second || file.sizeBytes == 0 ||
          baseNameOf(file.name).starts_with('.'))
        continue;
      std::string whole = join(name, file.name);
      size_t next = policy.countsUse && lastUseOf(whole) > since ? 0
                    : file.modifiedSeconds <= since              ? tier + 1
                                                                 : tier;
      if (next != tier && next < stores.size())
        moves.push_back({whole, file.location, join(stores[next], file.name),
                         file.sizeBytes});
    }
  }
  return moves;
}

/// Two stores may be one under two names, as through a bind mount or a proxy.
/// Deleting the original would then delete the copy.
static Status checkAreTwoPlaces(const Move &move) {
  std::string probe = joinText(".raddle-probe-", std::random_device()());
  auto beside = [&](std::string location) {
    std::string base = baseNameOf(location);
    return location.replace(location.rfind(base, isUri(location)
                                                     ? location.find('?')
                                                     : location.npos),
                            base.size(), probe);
  };
  RADDLE_TRY(write(beside(move.to), Bytes()));
  Result<std::optional<Found>> echo = find(beside(move.from));
  RADDLE_TRY(remove(beside(move.to)));
  if (!echo.ok())
    return echo.error();
  if (*echo)
    return Error(Code::InvalidArgument, move.from, " and ", move.to,
                 " are one file; mend the mount");
  return {};
}

Status makeMove(const Move &move) {
  RADDLE_ASSIGN(std::optional<Found> before, find(move.from));
  if (!before)
    return {};
  RADDLE_ASSIGN(std::optional<Found> existing, find(move.to));
  if (existing) {
    RADDLE_ASSIGN(bool isSame, areEqual(move.from, move.to));
    if (!isSame)
      return Error(Code::InvalidArgument, move.from, " hides another file, ",
                   move.to, "; remove one of them");
    RADDLE_TRY(checkAreTwoPlaces(move));
  } else if (Status status = copyFile(move.from, move.to); !status.ok()) {
    if (status.error().code() == Code::Corrupt)
      RADDLE_TRY(remove(move.to));
    return status;
  }
  RADDLE_ASSIGN(std::optional<Found> after, find(move.from));
  // Another run of tiering may have removed it, so the copy stays.
  if (!after)
    return {};
  // If it was replaced meanwhile, the copy is of nothing that exists.
  return remove(after->version == before->version ? move.from : move.to);
}

} // namespace raddle::storage
