// Reads names, and finds, lists and writes files across a mount's stores.

#include "runtime/storage/Storage.h"

#include "runtime/storage/Plugin.h"

#include <algorithm>
#include <charconv>

namespace raddle::storage {

constexpr std::string_view kFileScheme = "file://";

static std::string_view schemeOf(std::string_view name) {
  size_t end = name.find("://");
  bool isScheme = end != name.npos &&
                  std::ranges::all_of(name.substr(0, end), [](unsigned char c) {
                    return std::isalnum(c);
                  });
  return isScheme ? name.substr(0, end) : "";
}

bool isUri(std::string_view name) { return !schemeOf(name).empty(); }

std::string withoutFileScheme(const std::string &name) {
  if (!name.starts_with("file:///"))
    return name;
  std::string path;
  for (const char *at = &name[kFileScheme.size()],
                  *end = name.data() + name.size();
       at < end; ++at) {
    uint8_t code = 0;
    bool isEscape = *at == '%' && end - at > 2 &&
                    std::from_chars(at + 1, at + 3, code, 16).ptr == at + 3;
    path += isEscape ? char(code) : *at;
    at += isEscape ? 2 : 0;
  }
  return path;
}

Status checkName(const std::string &name) {
  std::string_view scheme = schemeOf(name);
  if (scheme.empty())
    return {};
  std::string_view rest = std::string_view(name).substr(scheme.size() + 3);
  // A secret key may have a slash in it, and so may end the authority early.
  if (size_t at = rest.find('@');
      at != rest.npos &&
      std::min(at, scheme == "hdfs" ? at : rest.find(':')) < rest.find('/'))
    return Error(Code::InvalidArgument, "a ", scheme,
                 ":// URI has credentials in it, which would reach logs and "
                 "process lists; give them in the usual variables, such as "
                 "AWS_ACCESS_KEY_ID");
  if (scheme == "file" || scheme == "raddle")
    return rest.starts_with('/')
               ? Status()
               : Error(Code::InvalidArgument, name, " names a host; write ",
                       scheme, ":///", rest);
  if (scheme != "s3" && scheme != "gs" && scheme != "hdfs")
    return Error(Code::InvalidArgument, "the scheme ", scheme,
                 ":// is unknown; use file, s3, gs, hdfs or raddle");
  return {};
}

static size_t queryStartOf(const std::string &name) {
  return isUri(name) ? std::min(name.find('?'), name.size()) : name.size();
}

std::string join(const std::string &folder, std::string_view name) {
  std::string head = folder.substr(0, queryStartOf(folder));
  return joinText(head, head.ends_with('/') || name.empty() ? "" : "/", name,
                  folder.substr(head.size()));
}

std::string baseNameOf(const std::string &name) {
  std::string head = name.substr(0, queryStartOf(name));
  head.erase(head.find_last_not_of('/') + 1);
  return head.substr(head.rfind('/') + 1);
}

Result<FileSystem *> fileSystemOf(const std::string &location) {
  if (!isUri(location))
    return &localFileSystem();
  RADDLE_ASSIGN(const ArrowPlugin *plugin, loadArrowPlugin(location));
  return &plugin->objectStores();
}

/// A move copies and then deletes, so a file that one pass misses, because it
/// moves towards the hot store, is there for a second.
static Result<std::vector<std::string>> searchOrderOf(const std::string &name) {
  RADDLE_ASSIGN(std::vector<std::string> locations, locationsOf(name));
  for (size_t index = 0, count = locations.size(); index + 1 < count; ++index)
    locations.push_back(locations[index]);
  return locations;
}

Result<std::optional<Found>> find(const std::string &name) {
  RADDLE_ASSIGN(std::vector<std::string> locations, searchOrderOf(name));
  for (const std::string &location : locations) {
    RADDLE_ASSIGN(FileSystem * store, fileSystemOf(location));
    RADDLE_ASSIGN(std::optional<Version> version, store->find(location));
    if (version)
      return Found{location, *version};
  }
  return std::nullopt;
}

Result<std::vector<Entry>> list(const std::string &folder) {
  RADDLE_ASSIGN(std::vector<std::string> locations, searchOrderOf(folder));
  std::map<std::string, Entry> byName;
  for (const std::string &location : locations) {
    RADDLE_ASSIGN(FileSystem * store, fileSystemOf(location));
    RADDLE_ASSIGN(std::vector<Entry> entries, store->list(location));
    for (Entry &entry : entries) {
      entry.location = join(location, entry.name);
      byName.emplace(entry.name, entry);
    }
  }
  std::vector<Entry> entries;
  for (auto &[name, entry] : byName)
    entries.push_back(std::move(entry));
  return entries;
}

Result<std::vector<Entry>> listFiles(const std::string &folder) {
  RADDLE_ASSIGN(std::vector<Entry> entries, list(folder));
  std::vector<Entry> files;
  for (const Entry &entry : entries) {
    if (!entry.isFolder) {
      files.push_back(entry);
      continue;
    }
    RADDLE_ASSIGN(std::vector<Entry> inner,
                  listFiles(join(folder, entry.name)));
    for (Entry &file : inner) {
      file.name = entry.name + "/" + file.name;
      files.push_back(file);
    }
  }
  return files;
}

Status write(const std::string &name, const Producer &produce) {
  RADDLE_ASSIGN(std::vector<std::string> locations, locationsOf(name));
  RADDLE_ASSIGN(FileSystem * hot, fileSystemOf(locations.front()));
  return hot->write(locations.front(), produce);
}

Status write(const std::string &name, Bytes bytes) {
  return write(name, [&](const Sink &sink) { return sink(bytes); });
}

Status remove(const std::string &name) {
  RADDLE_ASSIGN(std::vector<std::string> locations, locationsOf(name));
  for (const std::string &location : locations) {
    RADDLE_ASSIGN(FileSystem * store, fileSystemOf(location));
    RADDLE_TRY(store->remove(location));
  }
  return {};
}

} // namespace raddle::storage
