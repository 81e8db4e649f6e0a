// Reads `mounts: {/corpus: [URI, URI]}`.

#include "runtime/cluster/YamlEntry.h"
#include "runtime/storage/arrow/Exports.h"

#include <climits>
#include <filesystem>

namespace raddle::storage {
using cluster::YamlEntry;

Result<Mounts> parseMounts(const std::string &text,
                           const std::string &fileName) {
  RADDLE_ASSIGN(YamlEntry document, YamlEntry::parse(text, fileName));
  RADDLE_ASSIGN(YamlEntry::Map sections,
                document.asMap(YamlEntry::Names{"mounts"}));
  if (sections.empty())
    return document.refuse(
        "it has no mounts, such as `mounts: {/corpus: [s3://bucket/corpus]}`");
  RADDLE_ASSIGN(auto entries, sections.begin()->second.asPairs());
  Mounts mounts;
  for (const auto &[given, entry] : entries) {
    std::string name = std::filesystem::path("/" + given + "/")
                           .lexically_normal()
                           .parent_path();
    if (mounts.contains(name))
      return entry.refuse("this mount is given twice");
    std::vector<std::string> &stores = mounts[name];
    Result<std::vector<YamlEntry>> listed = entry.asList();
    for (const YamlEntry &store : listed.ok() ? *listed : std::vector{entry}) {
      RADDLE_ASSIGN(stores.emplace_back(), store.asText(PATH_MAX));
      if (stores.back().empty())
        return entry.refuse("one of its stores has no name");
    }
    if (stores.empty())
      return entry.refuse("give it at least one store");
  }
  return mounts;
}

} // namespace raddle::storage
