// S3, Google Cloud Storage and HDFS, through Arrow's file systems.

#include "runtime/storage/arrow/Exports.h"

#include <arrow/filesystem/api.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <mutex>
#include <random>
#include <thread>

namespace raddle::storage {
namespace {
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

const char *variable(const char *name, const char *fallback) {
  const char *value = std::getenv(name);
  return value && *value ? value : fallback;
}

/// Arrow tells the causes apart only in its text.
bool mayPass(const arrow::Status &status) {
  std::string text = status.ToString();
  for (const char *lasting :
       {"ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH",
        "NO_SUCH_BUCKET", "NO_SUCH_KEY", "RESOURCE_NOT_FOUND", "does not exist",
        "PERMISSION_DENIED", "UNAUTHENTICATED", "NOT_FOUND", "libhdfs",
        "libjvm", "HTTP status 400"})
    if (text.find(lasting) != text.npos)
      return false;
  return status.IsIOError();
}

/// A file of one of Arrow's file systems.
struct Place {
  arrow::fs::FileSystem &files;
  std::string path;
};

class ObjectStores final : public FileSystem {
  Result<std::optional<Version>> find(const std::string &location) override {
    std::optional<Version> version;
    RADDLE_TRY(
        attempt("open", location, [&](const Place &place) -> arrow::Status {
          auto file = place.files.OpenInputFile(place.path);
          if (!file.ok()) {
            ARROW_ASSIGN_OR_RAISE(auto info,
                                  place.files.GetFileInfo(place.path));
            return info.IsFile() ? arrow::Status::IOError("it comes and goes")
                                 : arrow::Status::OK();
          }
          ARROW_ASSIGN_OR_RAISE(int64_t size, (*file)->GetSize());
          ARROW_ASSIGN_OR_RAISE(auto facts, (*file)->ReadMetadata());
          std::string tag;
          for (const char *key : {"ETag", "Last-Modified", "generation"})
            tag += facts ? facts->Get(key).ValueOr("") : "";
          if (tag.empty()) {
            ARROW_ASSIGN_OR_RAISE(auto info,
                                  place.files.GetFileInfo(place.path));
            tag = joinText(info.mtime().time_since_epoch().count());
          }
          // One URI may mean another file at another endpoint.
          version = {uint64_t(size),
                     tag + variable("AWS_ENDPOINT_URL_S3",
                                    variable("AWS_ENDPOINT_URL", ""))};
          return arrow::Status::OK();
        }));
    return version;
  }

  Result<std::vector<Entry>> list(const std::string &folder) override {
    std::vector<Entry> entries;
    RADDLE_TRY(
        attempt("list", folder, [&](const Place &place) -> arrow::Status {
          arrow::fs::FileSelector selector;
          selector.base_dir = place.path;
          selector.allow_not_found = true;
          ARROW_ASSIGN_OR_RAISE(auto infos, place.files.GetFileInfo(selector));
          for (const arrow::fs::FileInfo &info : infos)
            if (info.base_name() != "." && info.base_name() != ".." &&
                !info.base_name().empty())
              entries.push_back(
                  {info.base_name(), info.IsDirectory(),
                   uint64_t(std::max<int64_t>(info.size(), 0)),
                   Seconds(info.mtime().time_since_epoch()).count()});
          return arrow::Status::OK();
        }));
    return entries;
  }

  Status read(const std::string &location, uint64_t offsetBytes,
              std::span<std::byte> target) override {
    if (target.empty())
      return {};
    return attempt("read", location, [&](const Place &place) -> arrow::Status {
      // With a size, S3 needs no request to open it.
      arrow::fs::FileInfo info(place.path, arrow::fs::FileType::File);
      if (place.files.type_name() == "s3")
        info.set_size(int64_t(offsetBytes + target.size()));
      ARROW_ASSIGN_OR_RAISE(auto file, place.files.OpenInputFile(info));
      ARROW_ASSIGN_OR_RAISE(int64_t count,
                            file->ReadAt(int64_t(offsetBytes),
                                         std::ssize(target), target.data()));
      return count == std::ssize(target)
                 ? arrow::Status::OK()
                 : arrow::Status::IOError("it ended early");
    });
  }

  Status write(const std::string &location, const Producer &produce) override {
    Status own;
    Status sent =
        attempt("write", location, [&](const Place &place) -> arrow::Status {
          // An object appears when it is closed, but a file of HDFS at once.
          bool renames = place.files.type_name() == "hdfs";
          std::string path =
              renames ? joinText(place.path.substr(0, place.path.rfind('/')),
                                 "/.raddle-", std::random_device()())
                      : place.path;
          ARROW_ASSIGN_OR_RAISE(auto stream,
                                place.files.OpenOutputStream(path));
          arrow::Status status;
          own = produce([&](Bytes bytes) {
            status = stream->Write(bytes.data(), std::ssize(bytes));
            return status.ok() ? Status()
                               : Error(Code::Io, "the store refused it");
          });
          if (own.ok())
            status = stream->Close();
          // Its destructor would close it, and so publish what it has.
          if (!own.ok() || !status.ok())
            std::ignore = stream->Abort();
          return renames && own.ok() && status.ok()
                     ? place.files.Move(path, place.path)
                     : status;
        });
    return sent.ok() ? own : sent;
  }

  Status remove(const std::string &location) override {
    return attempt(
        "remove", location, [&](const Place &place) -> arrow::Status {
          ARROW_ASSIGN_OR_RAISE(auto info, place.files.GetFileInfo(place.path));
          return info.IsDirectory() ? place.files.DeleteDir(place.path)
                 : info.IsFile()    ? place.files.DeleteFile(place.path)
                                    : arrow::Status::OK();
        });
  }

  static arrow::Result<std::shared_ptr<arrow::fs::FileSystem>>
  connect(std::string uri) {
    if (!uri.starts_with("s3:"))
      return arrow::fs::FileSystemFromUri(uri);
    ARROW_RETURN_NOT_OK(arrow::fs::EnsureS3Initialized());
    if (const char *region =
            variable("AWS_REGION", variable("AWS_DEFAULT_REGION", nullptr));
        region && uri.find("region=") == uri.npos)
      uri += joinText(uri.find('?') == uri.npos ? '?' : '&', "region=", region);
    ARROW_ASSIGN_OR_RAISE(auto options, arrow::fs::S3Options::FromUri(uri));
    options.retry_strategy =
        arrow::fs::S3RetryStrategy::GetAwsStandardRetryStrategy(
            /*max_attempts=*/1);
    options.connect_timeout = 5;
    options.request_timeout = 30;
    options.allow_delayed_open = true;
    // Otherwise a fast writer's parts would pile up in memory.
    options.background_writes = false;
    auto files = arrow::fs::S3FileSystem::Make(options);
    // Only now: it must run before the destructors of what the first client
    // made.
    [[maybe_unused]] static const int finalizes =
        std::atexit([] { std::ignore = arrow::fs::EnsureS3Finalized(); });
    return files;
  }

  /// The path is taken as it is written, as the stores' own tools take it.
  arrow::Result<Place> locate(const std::string &location) {
    size_t host = location.find("://") + 3,
           query = std::min(location.find('?'), location.size());
    size_t folder = std::min(location.find('/', host), query),
           first = location.starts_with("hdfs") ? folder : host;
    std::string path = location.substr(first, query - first);
    path.erase(path.find_last_not_of('/') + 1);
    std::string store = location.substr(0, folder) + location.substr(query);
    std::lock_guard lock(mutex);
    std::shared_ptr<arrow::fs::FileSystem> &files = connected[store];
    if (!files) {
      ARROW_ASSIGN_OR_RAISE(files, connect(store));
    }
    return Place{*files, path};
  }

  /// Tries again, for as long as RADDLE_STORE_TIMEOUT says, what may pass.
  Status attempt(const char *action, const std::string &location,
                 const std::function<arrow::Status(const Place &)> &act) {
    const char *given = variable("RADDLE_STORE_TIMEOUT", "60");
    char *end = nullptr;
    Seconds patience(std::strtod(given, &end)), pause(0.05);
    if (*end != 0 || !(patience.count() >= 0))
      return Error(Code::InvalidArgument, "RADDLE_STORE_TIMEOUT is '", given,
                   "', but it must be a number of seconds");
    for (Clock::time_point start = Clock::now();;
         pause = std::min(2 * pause, Seconds(1))) {
      arrow::Result<Place> place = locate(location);
      arrow::Status status = place.ok() ? act(*place) : place.status();
      if (status.ok())
        return {};
      if (!mayPass(status) || !(Clock::now() - start < patience))
        return Error(Code::Io, "cannot ", action, " ", location, ": ",
                     withoutSecrets(status.message()));
      std::this_thread::sleep_for(pause);
    }
  }

  /// A server may quote the request.
  static std::string withoutSecrets(std::string text) {
    for (const char *name :
         {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"})
      if (std::string_view secret = variable(name, ""); !secret.empty())
        for (size_t at = text.find(secret); at != text.npos;
             at = text.find(secret, at + 3))
          text.replace(at, secret.size(), "***");
    return text;
  }

  std::mutex mutex;
  std::map<std::string, std::shared_ptr<arrow::fs::FileSystem>> connected;
};
} // namespace

FileSystem &objectStores() {
  // Never freed: its clients may not be destroyed once S3 is finalized.
  static auto *stores = new ObjectStores;
  return *stores;
}

} // namespace raddle::storage
