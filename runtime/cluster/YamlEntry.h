// Reads YAML that people type: strict on meaning, and lenient on spelling.

#ifndef RADDLE_RUNTIME_CLUSTER_YAMLENTRY_H
#define RADDLE_RUNTIME_CLUSTER_YAMLENTRY_H

#include "runtime/format/Status.h"

#include <map>
#include <vector>
#include <yaml-cpp/yaml.h>

namespace raddle::cluster {

/// A value, with the key and the line at which the file gives it.
class YamlEntry {
public:
  /// By key, in lower case and with "_" between its words.
  using Map = std::map<std::string, YamlEntry, std::less<>>;
  using Names = std::vector<std::string_view>;

  /// `text` must be one document, which does not nest deeply.
  static Result<YamlEntry> parse(const std::string &text, std::string fileName);

  Result<std::string> asText(size_t maxBytes = 64) const;
  /// The index of the value among `choices`, in any letter case.
  Result<size_t> asOneOf(const Names &choices) const;
  Result<std::vector<YamlEntry>> asList() const;
  /// A map whose keys are names of the user's, as they are written.
  Result<std::vector<std::pair<std::string, YamlEntry>>> asPairs() const;
  /// Refuses a key that is repeated, or that is not one of `keys`, if given.
  Result<Map> asMap(const std::optional<Names> &keys) const;

  /// "FILE:LINE: KEY: " and the pieces.
  template <typename... Pieces> Error refuse(const Pieces &...pieces) const {
    return Error(Code::InvalidArgument, fileName, ':', line, ": ", key,
                 key.empty() ? "" : ": ", pieces...);
  }

private:
  YamlEntry(std::string fileName, int line, std::string key,
            const YAML::Node &value)
      : fileName(std::move(fileName)), line(line), key(std::move(key)),
        value(value) {}

  std::string fileName;
  int line;
  std::string key;
  /// To assign to a node would change the document.
  const YAML::Node value;
};

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_YAMLENTRY_H
