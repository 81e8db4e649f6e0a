// Checks the shape of YAML values, and suggests what a misspelt word meant.

#include "runtime/cluster/YamlEntry.h"

#include "runtime/cluster/Quantity.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <yaml-cpp/eventhandler.h>

namespace raddle::cluster {

namespace {

constexpr int kMaxDepth = 16;

/// Sees a file's outline before it is loaded, and throws if that is wrong.
class OutlineChecker : public YAML::EventHandler {
  using Mark = const YAML::Mark &;
  using Text = const std::string &;
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark) override { ++documents; }
  void OnDocumentEnd() override {}
  void OnNull(Mark, Anchor) override {}
  void OnAlias(Mark, Anchor) override {}
  void OnScalar(Mark mark, Text, Anchor, Text) override { check(mark); }
  void OnSequenceStart(Mark mark, Text, Anchor, Style) override { enter(mark); }
  void OnSequenceEnd() override { --depth; }
  void OnMapStart(Mark mark, Text, Anchor, Style) override { enter(mark); }
  void OnMapEnd() override { --depth; }

  void enter(Mark mark) {
    ++depth;
    check(mark);
  }
  void check(Mark mark) const {
    if (documents > 1)
      throw YAML::Exception(mark, "a second document starts here; keep one");
    if (depth > kMaxDepth)
      throw YAML::Exception(mark, "this is nested too deeply");
  }

  int documents = 0, depth = 0;
};

size_t editDistance(std::string_view lhs, std::string_view rhs) {
  std::vector<size_t> row(rhs.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : lhs) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at)
      diagonal = std::exchange(row[at],
                               std::min({row[at] + 1, row[at - 1] + 1,
                                         diagonal + (letter != rhs[at - 1])}));
  }
  return row.back();
}

std::string suggest(std::string_view word, const YamlEntry::Names &names) {
  auto distance = [&](std::string_view name) {
    return editDistance(word, name);
  };
  std::string_view nearest = std::ranges::min(names, {}, distance);
  if (distance(nearest) <= std::max<size_t>(word.size() / 3, 2))
    return joinText("did you mean '", nearest, "'?");
  std::string list;
  for (std::string_view name : names)
    list += joinText(list.empty() ? "" : ", ", name);
  return "the choices are " + list;
}

/// In lower case, with `joint` between the words.
std::string normalize(std::string_view word, char joint) {
  std::string normal = toLowerCase(word);
  std::ranges::replace_if(
      normal, [](char c) { return c == '-' || c == '_' || c == ' '; }, joint);
  return normal;
}

} // namespace

Result<YamlEntry> YamlEntry::parse(const std::string &text,
                                   std::string fileName) {
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    OutlineChecker checker;
    // A stray comma makes empty documents without end, so these are counted.
    for (int documents = 0; parser.HandleNextDocument(checker); ++documents)
      if (documents == 2)
        return Error(Code::InvalidArgument, fileName,
                     ": it is not one YAML document");
    return YamlEntry(fileName, 1, "", YAML::Load(text));
  } catch (const YAML::Exception &error) {
    return YamlEntry(fileName, error.mark.line + 1, "", {})
        .refuse("cannot read the YAML: ", error.msg,
                dynamic_cast<const YAML::ParserException *>(&error)
                    ? "; check the brackets, and that plain spaces indent each "
                      "line and follow each colon"
                    : "");
  }
}

Result<std::string> YamlEntry::asText(size_t maxBytes) const {
  if (!value.IsScalar() || value.Scalar().empty())
    return refuse("expected one value");
  const std::string &text = value.Scalar();
  auto isControl = [](unsigned char letter) {
    return letter != '\t' && (letter < ' ' || letter == 0x7f);
  };
  if (text.size() > maxBytes || std::ranges::any_of(text, isControl))
    return refuse("expected one line of at most ", maxBytes, " bytes");
  return text;
}

Result<size_t> YamlEntry::asOneOf(const Names &choices) const {
  RADDLE_ASSIGN(std::string text, asText());
  std::string word = normalize(text, '-');
  auto found = std::ranges::find(choices, word);
  if (found == choices.end())
    return refuse("'", text, "' is not known; ", suggest(word, choices));
  return size_t(found - choices.begin());
}

Result<std::vector<YamlEntry>> YamlEntry::asList() const {
  if (!value.IsSequence() || value.size() == 0)
    return refuse("expected a list, with '- ' before each item");
  std::vector<YamlEntry> items;
  for (const YAML::Node &item : value)
    items.push_back({fileName, item.Mark().line + 1, key, item});
  return items;
}

Result<std::vector<std::pair<std::string, YamlEntry>>>
YamlEntry::asPairs() const {
  if (!value.IsMap())
    return refuse("expected lines of the form 'name: value'");
  std::vector<std::pair<std::string, YamlEntry>> pairs;
  for (const auto &pair : value) {
    int ownLine = pair.first.Mark().line + 1;
    RADDLE_ASSIGN(
        std::string name,
        YamlEntry(fileName, ownLine, "", pair.first).asText(PATH_MAX));
    pairs.emplace_back(name, YamlEntry(fileName, ownLine, name, pair.second));
  }
  return pairs;
}

Result<YamlEntry::Map>
YamlEntry::asMap(const std::optional<Names> &keys) const {
  if (!value.IsMap())
    return refuse("expected lines of the form 'key: value'",
                  keys ? joinText(", such as '", keys->front(), ": ...'") : "");
  Map map;
  for (const auto &pair : value) {
    YamlEntry name(fileName, pair.first.Mark().line + 1, "", pair.first);
    RADDLE_ASSIGN(std::string text, name.asText());
    std::string word = normalize(text, '_');
    if (keys && std::ranges::find(*keys, word) == keys->end())
      return name.refuse("'", text, "' is not a key here; ",
                         suggest(word, *keys));
    auto [first, isNew] =
        map.emplace(word, YamlEntry(fileName, name.line, word, pair.second));
    if (!isNew)
      return name.refuse("'", text, "' is already given on line ",
                         first->second.line, "; remove one of the two");
  }
  return map;
}

} // namespace raddle::cluster
