// Reads a whole archive with libzip.

#include "runtime/data/zip/Zip.h"

#include <memory>
#include <zip.h>

namespace raddle::runtime {

static Result<std::vector<ZipPlugin::Member>> unpack(const std::string &path,
                                                     uint64_t mostBytes) {
  auto damaged = [](const char *cause) {
    return Error(Code::Corrupt, "the archive cannot be read: ", cause,
                 "; save it again");
  };
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive)
    return damaged("it is truncated or damaged");

  std::vector<zip_stat_t> entries(zip_get_num_entries(archive.get(), 0));
  uint64_t roomBytes = mostBytes;
  for (size_t index = 0; index < entries.size(); ++index) {
    if (zip_stat_index(archive.get(), index, 0, &entries[index]) != 0)
      return damaged(zip_strerror(archive.get()));
    if (__builtin_sub_overflow(roomBytes, entries[index].size, &roomBytes))
      return Error(Code::OutOfMemory, "it unpacks to more than the ", mostBytes,
                   " bytes of memory that there are");
  }

  std::vector<ZipPlugin::Member> members;
  for (const zip_stat_t &entry : entries) {
    std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(archive.get(), entry.index, 0), zip_fclose);
    if (!file)
      return damaged(zip_strerror(archive.get()));
    // Only a read past the end checks the checksum.
    std::vector<std::byte> bytes(entry.size + 1);
    zip_int64_t count = zip_fread(file.get(), bytes.data(), bytes.size());
    if (count != static_cast<zip_int64_t>(entry.size) ||
        zip_fread(file.get(), &bytes.back(), 1) != 0)
      return damaged("a member does not match its size or its checksum");
    bytes.pop_back();
    members.push_back({entry.name, std::move(bytes)});
  }
  return members;
}

extern "C" [[gnu::visibility("default")]] const ZipPlugin raddleZipPlugin = {
    RADDLE_VERSION, unpack};

} // namespace raddle::runtime
